//! The Files tab. A sandbox's file reaches the browser only as text in a field, as a picture in an
//! `<img>`, or as a download; never as a page.

mod address;
mod dialogs;
mod drafts;
mod drop_zone;
mod editor;
mod file;
mod folder;
mod functions;
mod text;
mod transfer;
mod uploads;

pub use drafts::move_drafts;
use leptos::prelude::*;
use pols_api::{Change, FileInfo, FilePage, Problem};
use serde::{Deserialize, Serialize};

#[cfg(feature = "ssr")]
pub use self::functions::look;
pub use self::{
    drop_zone::DropZone,
    uploads::{Uploads, upload_status},
};
use crate::{
    live::{Live, use_live},
    screen::tool,
    target::Target,
    ui::{EmptyState, LinkButton, Notice, Tone, icon, keyed, when},
};

/// What the address leads to.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Place {
    Folder(FilePage),
    File(FileInfo),
    Refused { path: String, problem: Problem },
}

impl Place {
    fn path(&self) -> &str {
        match self {
            Self::Folder(FilePage { path, .. })
            | Self::File(FileInfo { path, .. })
            | Self::Refused { path, .. } => path,
        }
    }

    /// A view lasts as long as this stays the same.
    fn identity(&self) -> String {
        match self {
            Self::Folder(page) => format!("folder {}", page.path),
            Self::File(file) => format!("file {}", file.path),
            Self::Refused { path, problem } => format!("refused {path} {}", problem.detail),
        }
    }
}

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

    /// Where a drop would go.
    fn drop_target(self) -> Option<String> {
        match &*self.place.read_untracked() {
            Some(Place::Folder(page)) if self.can_control => Some(page.path.clone()),
            _ => None,
        }
    }
}

/// `cursor` is the address's.
pub fn files(target: Target, can_control: bool, place: Memo<Option<Place>>, cursor: Memo<String>) -> AnyView {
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
        Some(Place::File(file)) => file::preview(files, file),
        Some(Place::Refused { path, problem }) => refused(files, path, problem),
        None => ().into_any(),
    };

    Effect::new(move || {
        place.track();
        files.list_drafts();
    });
    let zone = DropZone::new(uploads);
    view! {
        <section
            class="card @container flex-1 outline-accent data-dragging:bg-accent/5 data-dragging:outline-2 data-dragging:outline-dashed"
            aria-label="Files"
            data-dragging=move || zone.is_dragging.get()
            on:dragover=move |event| zone.drag_over(&event, files.drop_target())
            on:dragleave=move |_| zone.is_dragging.set(false)
            on:drop=move |event| zone.drop(&event, files.drop_target())
        >
            <div class="flex flex-wrap items-center gap-2 py-2.5 pr-3 pl-2.5">
                {move || place.read().as_ref().map(|place| breadcrumbs(place.path()))}
                {tool("icon-[refresh-cw]", "Refresh", None, move || files.refresh())}
                {keyed(identity, actions)}
            </div>
            {upload_status(uploads)}
            {move || other_drafts(files)}
            {keyed(identity, content)}
        </section>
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
                {name}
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
        view! { <a class="link font-mono text-xs/6 wrap-anywhere" href=href>{path}</a> }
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
            {editor::editor(files, path.get_value())}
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
