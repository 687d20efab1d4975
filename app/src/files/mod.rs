//! The Files tab. A sandbox's file reaches the browser only as text, as a picture in an `<img>`, as Markdown that
//! the server has made safe, or as a download; never as a page.

mod address;
mod browse;
mod code_mirror;
mod dialogs;
mod drafts;
mod drop_zone;
mod editor;
mod file;
mod folder;
mod functions;
#[cfg(feature = "ssr")]
mod markdown;
mod search;
mod text;
mod transfer;
mod tree;
mod uploads;

use leptos::{ev, prelude::*};
use pols_api::{Change, Problem};

use self::browse::Place;
#[cfg(feature = "ssr")]
pub use self::browse::browse;
pub use self::{
    browse::Browsed,
    drop_zone::DropZone,
    uploads::{Uploads, upload_status},
};
use crate::{
    browser, format,
    live::{Live, use_live},
    pages::use_query_value,
    screen::tool,
    target::Target,
    ui::{EmptyState, LinkButton, Notice, Tone, icon, keyed, when},
};

/// What every part of the tab reads.
#[derive(Clone, Copy)]
struct Files {
    target: StoredValue<Target>,
    can_control: bool,
    place: Memo<Option<Place>>,
    cursor: Memo<String>,
    uploads: StoredValue<Uploads>,
    live: Option<Live>,
    refreshes: RwSignal<()>,
    /// The paths that have unsaved edits.
    drafted: RwSignal<Vec<String>>,
}

impl Files {
    fn unavailable(self) -> Option<&'static str> {
        (!self.can_control).then_some("You may only watch this sandbox.")
    }

    /// The sandbox does not say when its files change.
    fn refresh(self) {
        self.refreshes.try_set(());
        if let Some(live) = self.live {
            live.announce(&Change::Everything);
        }
    }

    fn list_drafts(self) {
        if self.can_control {
            self.drafted.set(drafts::paths(&self.target.read_value().sandbox));
        }
    }

    fn folder(self) -> String {
        self.place.read().as_ref().map(|place| place.folder().to_owned()).unwrap_or_default()
    }

    /// Where a drop would go: into the folder whose row it is over, or else the one that is open.
    fn drop_target(self, event: &ev::DragEvent) -> Option<String> {
        let row = browser::closest(&event_target(event), "[data-drop]")
            .and_then(|row| row.get_attribute("data-drop"));
        let open =
            matches!(*self.place.read_untracked(), Some(Place::Folder(_))).then(|| untrack(|| self.folder()));
        row.or(open).filter(|_| self.can_control)
    }
}

/// `cursor` is the address's.
pub fn files(
    target: Target,
    can_control: bool,
    browsed: Memo<Option<Browsed>>,
    cursor: Memo<String>,
) -> AnyView {
    let place = Memo::new(move |_| browsed.read().as_ref().map(|browsed| browsed.place.clone()));
    let find = use_query_value(search::FIND);
    let is_searching = move || !find.read().is_empty();
    let uploads = StoredValue::new(Uploads::of(target.clone()));
    let files = Files {
        target: StoredValue::new(target),
        can_control,
        place,
        cursor,
        uploads,
        live: use_live(),
        refreshes: RwSignal::default(),
        drafted: RwSignal::default(),
    };
    let identity = move || place.read().as_ref().map(Place::identity).unwrap_or_default();
    let actions = move || match place.get_untracked() {
        Some(Place::Folder(page)) => folder::actions(files, page.path),
        Some(Place::File(file)) => file::actions(files, file),
        _ => ().into_any(),
    };
    let content = move || match place.get_untracked() {
        Some(Place::Folder(_)) => folder::listing(files),
        Some(Place::File(file)) => {
            file::preview(files, file, browsed.get_untracked().and_then(|browsed| browsed.content))
        }
        Some(Place::Refused { path, problem }) => refused(files, path, problem),
        None => ().into_any(),
    };

    Effect::new(move || {
        place.track();
        files.list_drafts();
    });
    let zone = DropZone::new(uploads);
    let results =
        move || search::results(files, find, browsed.get_untracked().and_then(|browsed| browsed.found));
    view! {
        <div class="files">
            <section
                class="card"
                aria-label="Files"
                data-dragging=move || zone.is_dragging.get()
                on:dragover=move |event| zone.drag_over(&event, files.drop_target(&event))
                on:dragleave=move |_| zone.is_dragging.set(false)
                on:drop=move |event| zone.drop(&event, files.drop_target(&event))
            >
                <div class="flex shrink-0 flex-col @max-3xl:border-b @3xl:w-64 @3xl:border-r">{search::form(files, find)} {tree::tree(files, browsed)}</div>
                <div class="@container flex min-h-0 min-w-0 flex-1 flex-col">
                    <div class="flex min-h-13 shrink-0 flex-wrap items-center gap-2 border-b py-2 pr-3 pl-2.5">
                        {move || place.read().as_ref().map(|place| breadcrumbs(place.path()))}
                        {tool("icon-[refresh-cw]", "Refresh", None, move || files.refresh())}
                        {keyed(identity, actions)}
                    </div>
                    <div class="-mt-px flex min-h-0 flex-1 flex-col overflow-y-auto *:shrink-0">
                        {upload_status(uploads)}
                        {move || other_drafts(files)}
                        {when(is_searching, results)}
                        {when(move || !is_searching(), move || keyed(identity, content))}
                    </div>
                </div>
            </section>
        </div>
    }
    .into_any()
}

fn breadcrumbs(path: &str) -> AnyView {
    let steps = address::steps(if path.starts_with('/') { path } else { "/" });
    let last = steps.len() - 1;
    let steps = steps.into_iter().enumerate().map(|(index, (name, path))| {
        let href = address::page(&path, "");
        view! {
            {(index > 0).then(|| icon("icon-[chevron-right] text-faint"))}
            <a
                class="max-w-64 min-w-6 truncate rounded px-1.5 py-1 text-center text-muted hover:bg-hover aria-[current]:font-medium aria-[current]:text-ink"
                href=href
                aria-current=(index == last).then_some("location")
            >
                {format::visible(&name)}
            </a>
        }
    });
    view! {
        <nav class="flex min-w-0 flex-1 basis-32 flex-wrap items-center font-mono text-xs" aria-label="Path">{steps.collect_view()}</nav>
    }
    .into_any()
}

fn other_drafts(files: Files) -> Option<AnyView> {
    let mut paths = files.drafted.get();
    paths.retain(|path| files.place.read().as_ref().map(Place::path) != Some(path));
    let link = |path: String| {
        let href = address::page(&path, "");
        view! { <a class="link font-mono text-xs/6 wrap-anywhere" href=href>{format::visible(&path)}</a> }
    };
    let links = (!paths.is_empty()).then(|| paths.into_iter().map(link).collect_view())?;
    Some(view! { <p class="row gap-y-0 bg-warn/8">{icon("icon-[file-pen] text-warn")} "Unsaved edits:" {links}</p> }.into_any())
}

/// Edits to a file that has gone are still there, and can be saved in its place.
fn refused(files: Files, path: String, problem: Problem) -> AnyView {
    let (path, detail) = (StoredValue::new(path), StoredValue::new(problem.detail));
    let has_draft = move || files.drafted.read().contains(&path.read_value());
    let draft = move || {
        view! {
            <div class="border-t p-3">
                <Notice tone=Tone::Warn>
                    <p>{detail.get_value()}</p>
                    <p>"Your unsaved edits are below. Saving writes them to this path."</p>
                </Notice>
            </div>
            {editor::editor(files, path.get_value(), None)}
        }
        .into_any()
    };
    let nothing = move || {
        view! {
            <div class="border-t">
                <EmptyState icon="icon-[folder-x]" title="This path cannot be opened" text=detail.get_value()>
                    <LinkButton href=address::page("", "")>"Go to the home folder"</LinkButton>
                </EmptyState>
            </div>
        }
        .into_any()
    };
    (when(has_draft, draft), when(move || !has_draft(), nothing)).into_any()
}
