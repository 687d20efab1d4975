//! What each scope of a link shows.

use leptos::prelude::*;
use pols_api::{Event, LinkScope, Page, Port, SharedView};

use super::Link;
use crate::{
    changes::changes,
    desktop::desktop,
    files::files,
    pages::use_query_value,
    target::Target,
    terminal::terminals,
    timeline::{StepActions, timeline},
    ui::{Chart, EmptyState, Metric, Notice, Tone, each, icon, when},
};

/// Its title and its icon.
pub fn scope_names(scope: LinkScope) -> (&'static str, &'static str) {
    match scope {
        LinkScope::Desktop => ("Desktop", "icon-[monitor]"),
        LinkScope::Terminal => ("Terminal", "icon-[square-terminal]"),
        LinkScope::Files => ("Files", "icon-[folder]"),
        LinkScope::Ports => ("Ports", "icon-[globe]"),
        LinkScope::Stats => ("Stats", "icon-[gauge]"),
        LinkScope::Timeline => ("Timeline", "icon-[history]"),
        LinkScope::Changes => ("Changes", "icon-[file-diff]"),
    }
}

pub(super) fn content(tab: LinkScope, link: ReadSignal<Link>, view: &SharedView, target: Target) -> AnyView {
    match tab {
        LinkScope::Desktop => {
            let picture = link.read_untracked().opened().and_then(|opened| opened.picture.clone());
            screen(desktop(target, view.sandbox_name.clone(), view.control, picture))
        }
        LinkScope::Terminal => {
            let first = link.read_untracked().opened().and_then(|opened| opened.terminals.clone());
            screen(terminals(target, view.sandbox_id.clone(), view.control, Signal::stored(None), first))
        }
        LinkScope::Files => {
            let browsed = Memo::new(move |_| link.read().opened()?.files.clone());
            files(target, view.control, browsed, use_query_value("cursor"))
        }
        LinkScope::Ports => ports(link, target),
        LinkScope::Stats => charts(link),
        LinkScope::Timeline => {
            let has_changes = view.scopes.contains(&LinkScope::Changes);
            let steps = if has_changes { StepActions::DiffOnly(target.clone()) } else { StepActions::None };
            timeline(link, events, Some(target), |_| false, steps)
        }
        LinkScope::Changes => {
            let first = link.read_untracked().opened().and_then(|opened| opened.changes.clone());
            changes(target, first, Signal::stored(Some("A link cannot.")))
        }
    }
}

fn screen(content: AnyView) -> AnyView {
    view! {
        <div class="hidden noscript:block"><Notice tone=Tone::Warn>"A live view needs JavaScript."</Notice></div>
        <div class="min-h-0 flex-1">{content}</div>
    }
    .into_any()
}

fn events(link: &Link) -> &Page<Event> {
    static NONE: Page<Event> = Page { items: Vec::new(), next_cursor: None };
    link.opened().map_or(&NONE, |opened| &opened.events)
}

fn published(link: &Link) -> &[Port] {
    link.opened().map_or(&[], |opened| &opened.ports)
}

fn ports(link: ReadSignal<Link>, target: Target) -> AnyView {
    let row = move |Port { port, url, .. }: &Port| {
        // The port's own address would ask for a login; this one gets the holder a ticket.
        let href = target.request(&format!("/ports/{port}-{}", target.sandbox));
        view! {
            <li class="row first:border-t-0">
                {icon("icon-[globe] text-faint")}
                <a class="link font-medium" href=href target="_blank" rel="noopener">{format!("Open port {port}")}</a>
                <span class="truncate font-mono text-xs text-muted">{url.clone()}</span>
            </li>
        }
        .into_any()
    };
    let none = || {
        view! { <EmptyState icon="icon-[globe]" title="This link opens no port" text="A port appears here once it is published, and picked for this link." /> }
            .into_any()
    };
    view! {
        <section class="card" aria-label="Ports">
            <ul>{each(link, published, |port| port.port.to_string(), row)}</ul>
            {when(move || published(&link.read()).is_empty(), none)}
        </section>
    }
    .into_any()
}

fn charts(link: ReadSignal<Link>) -> AnyView {
    let [cpu, memory, disk] = link.read_untracked().opened().map_or([0; 3], |opened| opened.limits);
    let history =
        Signal::derive(move || link.read().opened().map(|opened| opened.history.clone()).unwrap_or_default());
    let pointed = RwSignal::new(None);
    view! {
        <div class="grid grid-cols-1 gap-3 @3xl:grid-cols-3">
            <Chart metric=Metric::Cpu limit=cpu history pointed />
            <Chart metric=Metric::Memory limit=memory history pointed />
            <Chart metric=Metric::Disk limit=disk history pointed />
        </div>
    }
    .into_any()
}
