//! One file: what it is, and a preview of it.

use leptos::prelude::*;
use pols_api::{FileInfo, FileKind};

use super::{Files, Place, address, dialogs, editor::editor};
use crate::{
    format,
    ui::{Button, EmptyState, amount, icon, relative_time},
};

/// Formats that hold no script. An SVG is shown as its text.
const PICTURES: &[&str] = &["avif", "bmp", "gif", "ico", "jpeg", "jpg", "png", "webp"];
const PICTURE_BYTES: u64 = 32 << 20;

pub fn actions(files: Files, file: FileInfo) -> AnyView {
    let (target, unavailable) = (files.target.get_value(), files.unavailable());
    let href = address::download(&target, &file.path);
    view! {
        <Button icon="icon-[pencil]" opens=dialogs::RENAME unavailable>"Rename"</Button>
        <Button icon="icon-[trash-2]" opens=dialogs::REMOVE unavailable>"Remove"</Button>
        {(file.kind == FileKind::File).then(|| view! { <a class="btn" href=href download="">{icon("icon-[download]")} "Download"</a> })}
        {files.can_control.then(|| dialogs::for_entry(&target, file, true))}
    }
    .into_any()
}

pub fn preview(files: Files, file: FileInfo) -> AnyView {
    let facts = move || {
        let Some(Place::File(file)) = files.place.get() else { return None };
        Some(view! {
            <p class="flex flex-wrap gap-x-4 border-t px-4 py-2 text-xs text-muted">
                {amount(format::bytes(file.size_bytes))}
                <span>"Modified " {relative_time(file.modified_at)}</span>
                <span>{file.owner}</span>
                <span class="font-mono">{file.mode.to_string()}</span>
            </p>
        })
    };
    let extension =
        file.name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).unwrap_or_default();
    let content = if file.kind != FileKind::File {
        no_preview("This is a device, a socket or a pipe, so it has no content to show.")
    } else if PICTURES.contains(&extension.as_str()) && file.size_bytes <= PICTURE_BYTES {
        let address = address::download(&files.target.read_value(), &file.path);
        let source = move || match &*files.place.read() {
            Some(Place::File(now)) => Some(format!("{address}&at={}", now.modified_at.millis())),
            _ => None,
        };
        view! { <div class="grid place-items-center border-t bg-subtle p-4"><img class="max-h-[70dvh]" src=source alt=file.name /></div> }
            .into_any()
    } else {
        editor(files, file.path)
    };
    (facts, content).into_any()
}

pub fn no_preview(text: &str) -> AnyView {
    view! { <div class="border-t"><EmptyState icon="icon-[file-question-mark]" title="No preview" text /></div> }.into_any()
}
