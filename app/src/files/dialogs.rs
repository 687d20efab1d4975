//! The forms that make, rename and remove files.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{FileInfo, FileKind};

use super::{
    drafts,
    functions::{MakeFile, MakeFolder, RemoveFile, RenameFile},
};
use crate::{
    format::visible,
    target::Target,
    ui::{Done, Field, FormDialog, Kind, hidden},
};

pub const NEW_FOLDER: &str = "new-folder";
pub const NEW_FILE: &str = "new-file";
pub const RENAME: &str = "rename-file";
pub const REMOVE: &str = "remove-file";

pub fn for_folder(target: &Target, folder: &str) -> AnyView {
    let dialog = |id, title, action, confirm| {
        let place = (target.fields(), hidden("folder", folder));
        view! {
            <FormDialog id title action confirm>
                {place}
                <Field label="Name" name="name" required=true autofocus=true mono=true />
            </FormDialog>
        }
    };
    (
        dialog(NEW_FOLDER, "New folder", MakeFolder::PATH, "Create folder"),
        dialog(NEW_FILE, "New file", MakeFile::PATH, "Create file"),
    )
        .into_any()
}

/// `shown` says that the page is this file's own, rather than its folder's.
pub fn for_entry(target: &Target, FileInfo { path, name, kind, .. }: FileInfo, shown: bool) -> AnyView {
    let names_it = || (target.fields(), hidden("path", &path), hidden("shown", shown));
    let (to_rename, to_remove) = (names_it(), names_it());
    let (rename, remove) = (format!("Rename {}", visible(&name)), format!("Remove {}?", visible(&name)));
    let consequence = match kind {
        FileKind::Directory => "This removes the folder and everything in it. It cannot be undone.",
        FileKind::Symlink => "This removes the link, and leaves what it points to.",
        FileKind::File | FileKind::Other => "This cannot be undone.",
    };
    let (sandbox, from) = (target.sandbox.clone(), path.clone());
    let on_done = Callback::new(move |done: Done| {
        drafts::follow_move(&sandbox, &from, &done.value.unwrap_or_default())
    });
    view! {
        <FormDialog id=RENAME title=rename action=RenameFile::PATH confirm="Rename" on_done>
            {to_rename}
            <Field label="Name" name="name" value=name hint="A path moves it: src/ into that folder, ~/notes.txt to the home." required=true autofocus=true mono=true />
        </FormDialog>
        <FormDialog id=REMOVE title=remove action=RemoveFile::PATH confirm="Remove" kind=Kind::Danger>
            {to_remove}
            {hidden("recursive", kind == FileKind::Directory)}
            <p>{consequence}</p>
        </FormDialog>
    }
    .into_any()
}
