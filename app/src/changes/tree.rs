//! The changed files as a tree. A folder that holds only one other shares its row with it.

use leptos::prelude::*;
use pols_api::ChangeKind;
use serde::{Deserialize, Serialize};

use super::file::kind_mark;
use crate::{format::visible, ui::icon};

const DEEPEST_INDENT: usize = 12;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeRow {
    depth: usize,
    name: String,
    /// Of the file, or of a folder's first.
    anchor: String,
    /// None for a folder.
    kind: Option<ChangeKind>,
}

impl TreeRow {
    pub fn key(&self) -> String {
        format!("{} {} {} {}", self.anchor, self.depth, self.kind.map_or("", ChangeKind::as_str), self.name)
    }
}

/// The files of one folder stand together in `files`.
#[cfg(feature = "ssr")]
pub fn rows(files: &[super::data::Entry]) -> Vec<TreeRow> {
    let split = |path: &str| super::file::short(path).split('/').map(str::to_owned).collect::<Vec<_>>();
    let paths: Vec<_> = files.iter().map(|entry| (split(&entry.change.path), entry)).collect();
    // Each is some files that agree in so many names, with the depth of their rows. The last is next.
    let (mut rows, mut waiting) = (Vec::new(), Vec::new());
    let children = |files, agreed: usize, depth: usize| {
        let together = move |a: &(Vec<String>, _), b: &(Vec<String>, _)| {
            a.0.len().min(b.0.len()) > agreed + 1 && a.0[agreed] == b.0[agreed]
        };
        <[_]>::chunk_by(files, together).rev().map(move |child| (child, agreed, depth))
    };
    waiting.extend(children(&paths[..], 0, 0));
    while let Some((child, agreed, depth)) = waiting.pop() {
        let (names, entry): &(Vec<String>, &super::data::Entry) = &child[0];
        let is_shared = |place: &usize| {
            child.iter().all(|(other, _)| other.len() > place + 1 && other[*place] == names[*place])
        };
        let folders = (agreed..names.len()).take_while(is_shared).count();
        let name = Some(names[agreed..agreed + folders.max(1)].join("/")).filter(|name| !name.is_empty());
        let kind = (folders == 0).then_some(entry.change.change);
        rows.push(TreeRow {
            depth,
            name: name.unwrap_or_else(|| "/".into()),
            anchor: entry.anchor.clone(),
            kind,
        });
        if folders > 0 {
            waiting.extend(children(child, agreed + folders, depth + 1));
        }
    }
    rows
}

pub fn row(TreeRow { depth, name, anchor, kind }: &TreeRow) -> AnyView {
    let (name, indent) = (visible(name), format!("--depth:{}", depth.min(&DEEPEST_INDENT)));
    let title = name.clone();
    view! {
        <li>
            <a class="tree-row" style=indent href=format!("#{anchor}") target="_self" title=title data-folder=kind.is_none()>
                {kind.map_or_else(|| icon("icon-[folder] text-faint"), kind_mark)}
                <span class="truncate">{name}</span>
            </a>
        </li>
    }
    .into_any()
}

#[cfg(all(test, feature = "ssr"))]
mod tests {
    use super::*;

    #[test]
    fn a_chain_of_folders_is_one_row() {
        let entry = |path: &str| {
            let change = serde_json::json!({ "anchor": "", "version": "", "change": { "path": path, "change": "added" } });
            serde_json::from_value(change).unwrap()
        };
        let paths =
            ["/etc/hosts", "/home/user/app/src", "/home/user/app/src/a/1", "/home/user/app/src/b", "/x"];
        let shown: Vec<_> =
            rows(&paths.map(entry)).iter().map(|row| " ".repeat(row.depth) + &row.name).collect();
        assert_eq!(shown, ["/etc", " hosts", "~/app", " src", " src", "  a", "   1", "  b", "/", " x"]);
    }
}
