//! A folder's entries.

use leptos::{html, prelude::*};
use pols_api::{FileInfo, FileKind, FilePage};

use super::{Files, Place, address, dialogs, transfer::picked_files};
use crate::{
    browser, format,
    ui::{Button, EmptyState, Kind, amount, each, icon, keyed, pager, relative_time, table_head, when},
};

const COLUMNS: &[(&str, &str)] = &[
    ("Name", ""),
    ("Size", "w-24 text-right"),
    ("Modified", "w-36 @max-xl:hidden"),
    ("Owner", "w-28 @max-3xl:hidden"),
    ("Mode", "w-16 @max-3xl:hidden"),
    (" Actions", "w-28"),
];

pub fn actions(files: Files, folder: String) -> AnyView {
    let unavailable = files.unavailable();
    let dialogs = files.can_control.then(|| dialogs::for_folder(&files.target.read_value(), &folder));
    let download = address::download_folder(&files.target.read_value(), &folder);
    let folder = StoredValue::new(folder);
    let words = |text: &'static str| view! { <span class="@max-4xl:sr-only">{text}</span> };
    let upload = move |kind: Kind, icon: &'static str, text: &'static str, of_folder: bool| {
        let picker = NodeRef::<html::Input>::new();
        let pick = move |_| {
            if let Some(picker) = picker.get_untracked().filter(|_| files.can_control) {
                picker.set_webkitdirectory(of_folder);
                picker.click();
            }
        };
        let picked = move |event| {
            files.uploads.get_value().add(&folder.read_value(), picked_files(&event_target(&event)))
        };
        view! {
            <span class="needs-script flex"><Button kind icon unavailable attr:title=text on:click=pick>{words(text)}</Button></span>
            <input type="file" multiple hidden node_ref=picker on:change=picked />
        }
    };
    view! {
        <Button icon="icon-[file-plus]" opens=dialogs::NEW_FILE palette="New file" unavailable attr:title="New file">{words("New file")}</Button>
        <Button icon="icon-[folder-plus]" opens=dialogs::NEW_FOLDER palette="New folder" unavailable attr:title="New folder">{words("New folder")}</Button>
        <a class="btn" href=download download="" title="Download folder">{icon("icon-[folder-down]")} <span class="sr-only">"Download folder"</span></a>
        {upload(Kind::Plain, "icon-[folder-up]", "Upload folder", true)}
        {upload(Kind::Primary, "icon-[upload]", "Upload", false)}
        {dialogs}
    }
    .into_any()
}

fn page(place: &Option<Place>) -> Option<&FilePage> {
    if let Some(Place::Folder(page)) = place { Some(page) } else { None }
}

fn entries(place: &Option<Place>) -> &[FileInfo] {
    page(place).map_or(&[], |page| &page.items)
}

/// A row is built anew when any of this changes.
fn key(entry: &FileInfo) -> String {
    let FileInfo { name, size_bytes, modified_at, mode, owner, .. } = entry;
    format!("{name}/{size_bytes}/{}/{}/{owner}", modified_at.millis(), mode.bits())
}

pub fn listing(files: Files) -> AnyView {
    let chosen = RwSignal::new(None::<FileInfo>);
    let is_empty = move || entries(&files.place.read()).is_empty();
    let (listed, set_listed) = signal(entries(&files.place.read_untracked()).to_vec());
    Effect::new(move || set_listed.set(entries(&files.place.read()).to_vec()));
    let rows = move || {
        let rows = each(listed, |all| all, key, move |entry| row(files, entry, chosen));
        view! {
            <table class="table table-fixed border-t [&_td]:h-10" aria-label="Files">
                {table_head(COLUMNS)}
                <tbody>{rows}</tbody>
            </table>
        }
        .into_any()
    };
    let withheld = move || page(&files.place.read()).map_or(0, |page| page.withheld_items);
    let withheld_note = move || {
        let count = format::count(withheld() as usize, "entry is", "entries are");
        let text = format!("{count} not shown. Those who only watch see nothing that may hold a credential.");
        (withheld() > 0)
            .then(|| view! { <p class="row flex-nowrap text-muted">{icon("icon-[lock]")} {text}</p> })
    };
    let empty = move || {
        if withheld() > 0 {
            return ().into_any();
        }
        let text = if files.can_control {
            "Drop files or folders here to upload them."
        } else {
            "There is nothing in it yet."
        };
        view! { <div class="border-t"><EmptyState icon="icon-[folder-open]" title="This folder is empty" text /></div> }.into_any()
    };
    let pages = move || {
        let place = files.place.read();
        let page =
            page(&place).filter(|page| page.next_cursor.is_some() || !files.cursor.read().is_empty())?;
        let at = |cursor: &str| address::page(&page.path, cursor);
        let count = format!("{} of {} entries", page.items.len(), page.total_items);
        let links =
            pager((!files.cursor.read().is_empty()).then(|| at("")), page.next_cursor.as_deref().map(at));
        Some(view! { <div class="row justify-between"><span class="text-muted">{count}</span>{links}</div> })
    };
    let dialogs = move || {
        chosen
            .get_untracked()
            .map(|entry| dialogs::for_entry(&files.target.read_value(), entry, false))
            .into_any()
    };
    view! {
        {when(move || !is_empty(), rows)}
        {when(is_empty, empty)}
        {withheld_note}
        {pages}
        {keyed(move || format!("{:?}", chosen.get()), dialogs)}
    }
    .into_any()
}

fn row(files: Files, entry: &FileInfo, chosen: RwSignal<Option<FileInfo>>) -> AnyView {
    let FileInfo { path, name, kind, size_bytes, mode, modified_at, owner, link_target, links_to_directory } =
        entry.clone();
    let (target, name, is_folder) =
        (files.target.get_value(), format::visible(&name), kind == FileKind::Directory || links_to_directory);
    let symbol = match kind {
        FileKind::Directory => "icon-[folder] text-accent",
        FileKind::Symlink if links_to_directory => "icon-[folder-symlink] text-accent",
        FileKind::Symlink => "icon-[file-symlink] text-faint",
        FileKind::File => "icon-[file] text-faint",
        FileKind::Other => "icon-[file-cog] text-faint",
    };
    let ask = |symbol, verb: &str, dialog| {
        let entry = entry.clone();
        let open = move |_| {
            if !files.can_control {
                return;
            }
            chosen.set(Some(entry.clone()));
            // By then the dialog is this entry's.
            request_animation_frame(move || browser::open_dialog(dialog));
        };
        view! { <span class="needs-script flex"><Button kind=Kind::Quiet icon=symbol label=format!("{verb} {name}") unavailable=files.unavailable() on:click=open /></span> }
    };
    let changes =
        (ask("icon-[pencil]", "Rename", dialogs::RENAME), ask("icon-[trash-2]", "Remove", dialogs::REMOVE));
    let download = (kind == FileKind::File || is_folder).then(|| {
        let href = if is_folder { address::download_folder(&target, &path) } else { address::download(&target, &path) };
        let label = format!("Download {name}");
        view! { <a class="btn btn-quiet" data-icon-only href=href download="" aria-label=label>{icon("icon-[download]")}</a> }
    });
    let href = address::page(&path, "");
    view! {
        <tr data-drop=is_folder.then_some(path)>
            <td>
                <div class="flex items-center gap-2.5">
                    {icon(symbol)}
                    <a class="truncate font-mono text-xs/6 whitespace-pre hover:underline" href=href>{name}</a>
                    {link_target.map(|target| view! { <span class="min-w-0 flex-1 truncate font-mono text-xs text-muted">{format!("→ {}", format::visible(&target))}</span> })}
                </div>
            </td>
            <td class="text-right">{(kind == FileKind::File).then(|| amount(format::bytes(size_bytes)))}</td>
            <td class="text-muted @max-xl:hidden">{relative_time(modified_at)}</td>
            <td class="truncate text-muted @max-3xl:hidden">{owner}</td>
            <td class="font-mono text-xs text-muted @max-3xl:hidden">{mode.to_string()}</td>
            <td><div class="flex justify-end">{download} {changes}</div></td>
        </tr>
    }
    .into_any()
}
