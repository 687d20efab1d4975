//! One sandbox: a header, and tabs that live in the address.

mod attached;
mod copies;
mod data;
mod header;
mod links;
mod live;
mod network;
mod not_running;
mod notices;
mod ports;
mod restore;
mod services;
mod settings;

use data::{Detail, Tab, sandbox_page};
use leptos::prelude::*;
use leptos_router::{
    NavigateOptions,
    hooks::{use_location, use_navigate, use_params_map},
};
use pols_api::{Change, SandboxId, SandboxSummary, Status};

use super::{
    image::image_progress,
    lifecycle::{self, Lifecycle},
    use_query_value,
};
use crate::{browser, changes::changes, history::history, load::load, paths, target::Target, ui::*};

/// What every part of the page reads.
#[derive(Clone, Copy)]
struct Shown {
    detail: ReadSignal<Detail>,
    summary: Memo<SandboxSummary>,
    lifecycle: Memo<Lifecycle>,
    name: Memo<String>,
}

impl Shown {
    fn id(self) -> SandboxId {
        self.summary.read_untracked().sandbox.id.clone()
    }

    fn name(self) -> String {
        self.name.get()
    }

    /// How its pages' addresses name it. Once it is deleted, its name may be another's.
    fn address(self) -> String {
        if self.status() == Status::Deleted { self.id().to_string() } else { self.name() }
    }

    fn status(self) -> Status {
        self.summary.read().sandbox.status
    }

    fn tab(self) -> Tab {
        self.detail.read().tab
    }
}

#[component]
pub fn SandboxPage() -> impl IntoView {
    let (params, query) = (use_params_map(), use_location().search);
    let param = move |name| Memo::new(move |_| params.read().get(name).unwrap_or_default());
    let (address, tab) = (param("sandbox"), param("tab"));
    // Once found, a sandbox is followed by its id, since deleting it frees its name for another.
    let found = StoredValue::new(None::<(String, SandboxId)>);
    let found_id =
        move || found.get_value().filter(|(by, _)| *by == *address.read_untracked()).map(|(_, id)| id);
    load(
        move || {
            let address = address.get();
            sandbox_page(found_id().map_or(address, |id| id.to_string()), tab.get(), query.get())
        },
        move |change| {
            let (tab, is_ours) =
                (Tab::at(&tab.read_untracked()), |id: &SandboxId| found_id().is_none_or(|ours| ours == *id));
            match change {
                Change::Sandbox { id } | Change::Work { id } | Change::ChangedFiles { id, .. } => is_ours(id),
                Change::Samples => matches!(tab, Some(Tab::Live | Tab::Settings)),
                Change::Feed { id } => tab == Some(Tab::History) && is_ours(id),
                Change::Network { id } => tab == Some(Tab::Settings) && is_ours(id),
                Change::Volumes => tab == Some(Tab::Settings),
                Change::Image | Change::Vault | Change::Inbox => true,
                _ => false,
            }
        },
        move |detail| {
            keyed(
                move || detail.read().summary.sandbox.id.to_string(),
                move || {
                    let first = detail.read().summary.clone();
                    found.set_value(Some((address.get(), first.sandbox.id.clone())));
                    let summary = follow(detail, &first, |detail, first| {
                        Some(&detail.summary).filter(|now| now.sandbox.id == first.sandbox.id)
                    });
                    let name = Memo::new(move |_| summary.read().sandbox.name.clone());
                    let lifecycle = Memo::new(move |_| Lifecycle::from(&*summary.read()));
                    let shown = Shown { detail, summary, lifecycle, name };
                    follow_rename(shown, (address, tab), found);
                    page(shown, address, tab)
                },
            )
        },
    )
}

/// Keeps the address with a sandbox that anyone renames.
fn follow_rename(
    shown: Shown,
    (address, tab): (Memo<String>, Memo<String>),
    found: StoredValue<Option<(String, SandboxId)>>,
) {
    let (navigate, query) = (use_navigate(), use_location().search);
    // A link may lead from its id to its name.
    Effect::new(move || {
        let address = address.get();
        if address == untrack(|| shown.address()) {
            found.set_value(Some((address, shown.id())));
        }
    });
    Effect::new(move |before: Option<String>| {
        let name = shown.name();
        let Some(before) = before.filter(|before| *before != name) else { return name };
        if *address.read_untracked() == before {
            found.set_value(Some((name.clone(), shown.id())));
            let path = paths::sandbox_tab(&name, &tab.read_untracked());
            let query = query.get_untracked();
            let address = if query.is_empty() { path } else { format!("{path}?{query}") };
            navigate(&address, NavigateOptions { replace: true, scroll: false, ..Default::default() });
        }
        name
    });
}

fn page(shown: Shown, address: Memo<String>, segment: Memo<String>) -> AnyView {
    let path = move |segment: &str| paths::sandbox_tab(&address.read(), segment);
    let link = move |&tab: &Tab| {
        let (own, text, icon) = tab.names();
        let current = Signal::derive(move || Tab::at(&segment.read()) == Some(tab));
        let count = Signal::derive(move || {
            shown.detail.read().changed_files.filter(|count| tab == Tab::Changes && *count > 0)
        });
        view! { <TabLink href=Signal::derive(move || path(own)) icon text current count /> }
    };
    Effect::new(move || {
        segment.track();
        browser::reveal_current("nav.tabs");
    });
    let title = move || match shown.tab() {
        Tab::Live => shown.name(),
        tab => format!("{} · {}", tab.names().1, shown.name()),
    };
    let (on, unavailable) =
        (move |tab| move || shown.tab() == tab, lifecycle::why_not_change(shown.lifecycle));
    let changes =
        move || changes(Target::of_member(shown.id()), shown.detail.read().changes.clone(), unavailable);
    let history = move || {
        history(
            shown.id(),
            Memo::new(move |_| path("history")),
            Memo::new(move |_| shown.detail.read().past.clone()),
            unavailable,
        )
    };
    let layout = live::Layout::new(shown, segment);
    let is_running = move || shown.status() == Status::Running;
    view! {
        <PageTitle text=title />
        <div class="page sandbox-page" data-sandbox=shown.id().to_string() data-desktop=move || layout.is_only_desktop()>
            <div class="sandbox-head grid grid-cols-1 gap-2">
                {header::header(shown)}
                <div class="tab-line">
                    <nav class="tabs" aria-label="Sandbox">{Tab::ALL.iter().map(link).collect_view()}</nav>
                    {when(on(Tab::Live), move || layout.switches(Memo::new(move |_| path(""))))}
                </div>
            </div>
            {notices::notices(shown, layout)}
            {restore::dialogs(shown)}
            {move || shown.detail.read().image.as_ref().map(image_progress)}
            {live::live(shown, layout)}
            {when(on(Tab::Changes), changes)}
            {when(on(Tab::History), history)}
            {when(move || on(Tab::Files)() && is_running(), move || files(shown))}
            {when(move || on(Tab::Files)() && !is_running(), move || not_running::card(shown))}
            {when(on(Tab::Settings), move || settings::settings(shown))}
        </div>
    }
    .into_any()
}

fn files(shown: Shown) -> AnyView {
    let browsed = Memo::new(move |_| shown.detail.read().files.clone());
    let (can_control, cursor) = (shown.summary.read_untracked().can_control, use_query_value("cursor"));
    crate::files::files(Target::of_member(shown.id()), can_control, browsed, cursor)
}
