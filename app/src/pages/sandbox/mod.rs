//! One sandbox: a header, and tabs that live in the address.

mod attached;
mod copies;
mod data;
mod header;
mod links;
mod network;
mod notices;
mod overview;
mod ports;
mod restore;
mod screens;
mod services;
mod settings;

use data::{Detail, Tab, sandbox_page};
use leptos::prelude::*;
use leptos_router::{
    NavigateOptions,
    hooks::{use_location, use_navigate, use_params_map},
};
use pols_api::{Change, SandboxId, SandboxSummary, Status};

use super::{first_run, image::image_progress, lifecycle};
use crate::{
    browser,
    changes::changes,
    load::load,
    paths,
    replay::replay,
    target::Target,
    timeline::{StepActions, timeline},
    ui::*,
};

/// What every part of the page reads.
#[derive(Clone, Copy)]
struct Shown {
    detail: ReadSignal<Detail>,
    summary: Memo<SandboxSummary>,
    name: Memo<String>,
}

impl Shown {
    fn id(self) -> SandboxId {
        self.summary.read_untracked().sandbox.id.clone()
    }

    fn name(self) -> String {
        self.name.get()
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
        move |change| match change {
            Change::Sandbox { id } | Change::Work { id } => found_id().is_none_or(|ours| ours == *id),
            Change::Samples => {
                [Tab::Overview, Tab::Settings].iter().any(|shows| *tab.read_untracked() == shows.segment())
            }
            Change::Feed { id } => {
                *tab.read_untracked() == Tab::Timeline.segment() && found_id().is_none_or(|ours| ours == *id)
            }
            Change::Network { id } => {
                *tab.read_untracked() == Tab::Network.segment() && found_id().is_none_or(|ours| ours == *id)
            }
            Change::Volumes => *tab.read_untracked() == Tab::Settings.segment(),
            Change::Image | Change::Vault | Change::Agents => true,
            _ => false,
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
                    let shown = Shown { detail, summary, name };
                    follow_rename(shown, address, found);
                    page(shown, address, tab)
                },
            )
        },
    )
}

/// Keeps the address, and unsaved edits of files, with a sandbox that anyone renames.
fn follow_rename(shown: Shown, address: Memo<String>, found: StoredValue<Option<(String, SandboxId)>>) {
    let (navigate, query) = (use_navigate(), use_location().search);
    Effect::new(move |before: Option<String>| {
        let name = shown.name();
        let Some(before) = before.filter(|before| *before != name) else { return name };
        crate::files::move_drafts(&before, &name);
        if *address.read_untracked() == before {
            found.set_value(Some((name.clone(), shown.id())));
            let path = paths::sandbox_tab(&name, shown.detail.read_untracked().tab.segment());
            let query = query.get_untracked();
            let address = if query.is_empty() { path } else { format!("{path}?{query}") };
            navigate(&address, NavigateOptions { replace: true, scroll: false, ..Default::default() });
        }
        name
    });
}

fn page(shown: Shown, address: Memo<String>, asked_tab: Memo<String>) -> AnyView {
    let link = move |tab: &'static Tab| {
        let href = Signal::derive(move || paths::sandbox_tab(&address.read(), tab.segment()));
        let current = Signal::derive(move || *asked_tab.read() == tab.segment());
        view! { <TabLink href icon=tab.icon() text=tab.title() current /> }
    };
    Effect::new(move || {
        asked_tab.track();
        browser::reveal_current("nav.tabs");
    });
    let title = move || match shown.tab() {
        Tab::Overview => shown.name(),
        tab => format!("{} · {}", tab.title(), shown.name()),
    };
    let steps = move || match shown.summary.read_untracked().can_control {
        true => StepActions::InPlace,
        false => StepActions::DiffOnly(Target::of_member(shown.id())),
    };
    let events = move || {
        timeline(
            shown.detail,
            |detail| &detail.events,
            Some(Target::of_member(shown.id())),
            |detail| detail.may_redact,
            steps(),
        )
    };
    let changes = move || {
        let (first, unavailable) =
            (shown.detail.read().changes.clone(), lifecycle::why_not_change(shown.summary));
        changes(Target::of_member(shown.id()), first, unavailable)
    };
    let player =
        move || replay(shown.id(), Memo::new(move |_| shown.detail.read().replay_data.clone()), steps());
    view! {
        <PageTitle text=title />
        <div class="page flex-1 has-[.screens:not([hidden])]:max-w-none" data-desktop=move || shown.tab() == Tab::Desktop>
            <div class="sandbox-head grid grid-cols-1 gap-3">
                {header::header(shown)}
                <nav class="tabs" aria-label="Sandbox">{Tab::ALL.iter().map(link).collect_view()}</nav>
            </div>
            {notices::notices(shown)}
            {restore::dialogs(shown)}
            {move || shown.detail.read().image.as_ref().map(image_progress)}
            {first_run::checklist(Memo::new(move |_| shown.detail.read().first_run.clone()))}
            {when(move || shown.tab() == Tab::Overview, move || overview::overview(shown))}
            {screens::screens(shown)}
            {when(move || shown.tab() == Tab::Changes, changes)}
            {when(move || shown.tab() == Tab::Network, move || network::network(shown))}
            {when(move || shown.tab() == Tab::Timeline, events)}
            {when(move || shown.tab() == Tab::Replay, player)}
            {when(move || shown.tab() == Tab::Settings, move || settings::settings(shown))}
        </div>
    }
    .into_any()
}
