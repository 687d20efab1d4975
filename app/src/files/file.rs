//! One file: what it is, and a preview of it.

use leptos::prelude::*;
use pols_api::{FileInfo, FileKind};

use super::{Files, Place, address, dialogs, editor::editor, text::Content};
use crate::{
    format,
    ui::{Button, EmptyState, amount, icon, relative_time},
};

/// Formats that hold no script. An SVG is shown as its text.
const PICTURES: &[&str] = &["avif", "bmp", "gif", "ico", "jpeg", "jpg", "png", "webp"];
const PICTURE_BYTES: u64 = 32 << 20;

pub fn is_picture(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| PICTURES.contains(&extension.to_lowercase().as_str()))
}

pub fn actions(files: Files, file: FileInfo) -> AnyView {
    let (target, unavailable) = (files.target.get_value(), files.unavailable());
    let href = address::download(&target, &file.path);
    view! {
        <Button icon="icon-[pencil]" opens=dialogs::RENAME unavailable><span class="@max-xl:sr-only">"Rename"</span></Button>
        <Button icon="icon-[trash-2]" opens=dialogs::REMOVE unavailable><span class="@max-xl:sr-only">"Remove"</span></Button>
        {(file.kind == FileKind::File).then(|| view! { <a class="btn" href=href download="">{icon("icon-[download]")} <span class="@max-xl:sr-only">"Download"</span></a> })}
        {files.can_control.then(|| dialogs::for_entry(&target, file, true))}
    }
    .into_any()
}

/// `first` is what the server has read, if it rendered this page.
pub fn preview(files: Files, file: FileInfo, first: Option<Content>) -> AnyView {
    let facts = move || {
        let Some(Place::File(file)) = files.place.get() else { return None };
        Some(view! {
            <p class="mt-auto flex flex-wrap gap-x-4 border-t px-4 py-1.5 text-xs text-muted">
                {amount(format::bytes(file.size_bytes))}
                <span>"Modified " {relative_time(file.modified_at)}</span>
                <span>{file.owner}</span>
                <span class="font-mono">{file.mode.to_string()}</span>
            </p>
        })
    };
    let content = if file.kind != FileKind::File {
        no_preview("This is a device, a socket or a pipe, so it has no content to show.")
    } else if is_picture(&file.name) && file.size_bytes <= PICTURE_BYTES {
        let address = address::download(&files.target.read_value(), &file.path);
        let source = move || match &*files.place.read() {
            Some(Place::File(now)) => Some(format!("{address}&at={}", now.modified_at.millis())),
            _ => None,
        };
        view! { <div class="grid flex-1 place-items-center border-t bg-subtle p-4"><img class="max-h-[70dvh]" src=source alt=file.name /></div> }
            .into_any()
    } else {
        editor(files, file.path, first)
    };
    (content, facts).into_any()
}

pub fn no_preview(text: &str) -> AnyView {
    view! { <div class="border-t"><EmptyState icon="icon-[file-question-mark]" title="No preview" text /></div> }.into_any()
}
