//! The tree beside a folder or a file.

use leptos::prelude::*;

use super::{
    Files, address,
    browse::{Branch, BranchKind, Browsed},
};
use crate::{format, ui::*};

pub fn tree(files: Files, browsed: Memo<Option<Browsed>>) -> AnyView {
    let read = move || browsed.read().as_ref().map(|browsed| browsed.tree.clone());
    let (rows, set_rows) = signal(untrack(read).unwrap_or_default());
    Effect::new(move || read().into_iter().for_each(|now| set_rows.set(now)));
    let row = move |first: &Branch| {
        let Branch { depth, name, path, kind } = first.clone();
        let now = follow(rows, first, |rows, first| {
            rows.iter().find(|row| row.path == first.path && row.name == first.name)
        });
        let symbol = move || match now.read().kind {
            BranchKind::File => "icon-[file] text-faint",
            BranchKind::Folder => "icon-[folder] text-accent",
            BranchKind::OpenFolder => "icon-[folder-open] text-accent",
            BranchKind::More => "icon-[ellipsis] text-faint",
        };
        let (href, name, drop_folder) = (
            address::page(&path, ""),
            format::visible(&name),
            (kind != BranchKind::File).then(|| path.clone()),
        );
        let is_current = move || {
            kind != BranchKind::More && files.place.read().as_ref().is_some_and(|place| place.path() == path)
        };
        view! {
            <li>
                <a class="tree-row" style=format!("--depth:{depth}") href=href data-noscroll data-drop=drop_folder aria-current=move || is_current().then_some("true")>
                    <span class=symbol aria-hidden="true"></span>
                    <span class="truncate whitespace-pre">{name}</span>
                </a>
            </li>
        }
        .into_any()
    };
    let key = |row: &Branch| format!("{} {} {}", row.depth, row.path, row.name);
    view! { <nav class="min-h-0 flex-1 overflow-y-auto p-1.5 @max-3xl:hidden" aria-label="Tree"><ul>{each(rows, Vec::as_slice, key, row)}</ul></nav> }.into_any()
}
