//! The page that a shared link opens: what the link grants, and nothing of the org around it.

mod data;
mod notices;
mod tabs;

use leptos::prelude::*;
use leptos_router::hooks::{use_location, use_params_map};
use pols_api::{Change, LinkScope, Problem, SharedView, Status, Viewer};
use serde::{Deserialize, Serialize};

use self::data::{Opened, read_shared_view};
pub use self::tabs::scope_names;
use crate::{
    error::Error,
    live::{Connection, provide_live},
    load::load,
    presence::presence,
    target::Target,
    ui::{PageTitle, TabLink, keyed, pane, relative_time, status_badge, when},
};

/// They stay connected on every tab.
const SCREENS: [LinkScope; 2] = [LinkScope::Desktop, LinkScope::Terminal];

#[derive(Serialize, Deserialize)]
enum Link {
    Open(Box<Opened>),
    Refused(Problem),
}

impl Link {
    fn opened(&self) -> Option<&Opened> {
        if let Self::Open(opened) = self { Some(opened) } else { None }
    }

    fn viewers(&self) -> &[Viewer] {
        self.opened().map_or(&[], |opened| &opened.viewers)
    }
}

#[component]
pub fn SharedViewPage() -> impl IntoView {
    let params = use_params_map();
    let param = move |name| params.read().get(name).unwrap_or_default();
    let query = use_location().search;
    let changed = Trigger::new();
    let fetch = move || {
        changed.track();
        let opened = read_shared_view(param("link"), param("tab"), query.get());
        async move {
            match opened.await {
                Err(Error(problem)) if problem.status < 500 => Ok(Link::Refused(problem)),
                other => other.map(|opened| Link::Open(opened.into())),
            }
        }
    };
    let page = move |link: ReadSignal<Link>| {
        let kind = move || match &*link.read() {
            Link::Open(opened) => format!("{} {}", opened.view.link_id, opened.view.control),
            Link::Refused(problem) => problem.code.to_string(),
        };
        keyed(kind, move || {
            let first = match &*link.read_untracked() {
                Link::Open(opened) => Ok(opened.view.clone()),
                Link::Refused(problem) => Err(problem.clone()),
            };
            first.map_or_else(
                |problem| notices::refused(problem, param("link")),
                |view| open_link(link, view, changed),
            )
        })
    };
    view! { <main class="@container flex h-dvh flex-col">{load(fetch, |_| false, page)}</main> }
}

/// Keeps its last value once the link has ended, while the page is being replaced.
fn while_open<T>(link: ReadSignal<Link>, first: T, read: fn(&Opened) -> T) -> Memo<T>
where
    T: Copy + PartialEq + Send + Sync + 'static,
{
    Memo::new(move |last| link.read().opened().map(read).or(last.copied()).unwrap_or(first))
}

fn open_link(link: ReadSignal<Link>, view: SharedView, changed: Trigger) -> AnyView {
    let SharedView { link_id, sandbox_id, sandbox_name: name, scopes, expires_at, .. } = view.clone();
    let status = while_open(link, view.status, |opened| opened.view.status);
    let tab = while_open(link, LinkScope::Desktop, |opened| opened.tab);

    // Only an open link has a socket, so that a page that was left on a dead one does not keep knocking.
    let live = provide_live(format!("/ws/links/{link_id}/live"));
    live.on_change(move |change| {
        let shows_it = match change {
            Change::Samples => tab.get_untracked() == LinkScope::Stats,
            Change::Feed { .. } => tab.get_untracked() == LinkScope::Timeline,
            _ => true,
        };
        if shows_it {
            changed.notify();
        }
    });
    Effect::new(move || {
        if matches!(live.connection(), Connection::Ended(_)) {
            changed.notify();
        }
    });

    let control = view.control.then(|| link_id.clone());
    let target = Target { sandbox: sandbox_id.to_string(), link: Some(link_id) };
    let tabs = (scopes.len() > 1).then(|| {
        let links = scopes.iter().map(|&scope| {
            let (text, icon) = scope_names(scope);
            let current = Signal::derive(move || tab.get() == scope);
            view! { <TabLink href=target.tab(scope.as_str()) icon text current /> }
        });
        view! { <nav class="tabs max-w-full shadow-none max-lg:order-last max-lg:w-full" aria-label="Shared">{links.collect_view()}</nav> }
    });
    let waiting_on = move || {
        let needs_it = matches!(tab.get(), LinkScope::Desktop | LinkScope::Terminal | LinkScope::Files);
        Some(status.get()).filter(|status| needs_it && *status != Status::Running)
    };
    let content = StoredValue::new(move |tab| tabs::content(tab, link, &view, target.clone()));
    let screens = move || {
        let screen = |scope| {
            let shown = Memo::new(move |_| tab.get() == scope);
            pane("flex min-h-0 flex-1 flex-col gap-3", shown, move || content.read_value()(scope))
        };
        SCREENS.map(screen).into_any()
    };
    let body = move || match waiting_on() {
        Some(status) => notices::not_running(status, control.clone()),
        None if SCREENS.contains(&tab.get()) => ().into_any(),
        None => content.read_value()(tab.get()),
    };
    let name =
        Memo::new(move |_| link.read().opened().map_or(&name, |opened| &opened.view.sandbox_name).clone());
    let lost = move || live.connection() == Connection::Lost;
    view! {
        <PageTitle text=move || name.get() />
        <header class="flex min-h-10 shrink-0 flex-wrap items-center gap-x-2.5 border-b px-3 max-sm:pt-1.5 short:min-h-0 short:not-has-[nav]:not-focus-within:sr-only">
            <h1 class="truncate text-base font-semibold">{move || name.get()}</h1>
            <span class="flex" role="status" aria-label="State">{move || status_badge(status.get())}</span>
            {tabs}
            <span class="mr-auto text-xs text-warn" role="status" aria-label="Connection">
                {move || lost().then_some("Reconnecting…")}
            </span>
            <p class="text-xs whitespace-nowrap text-muted">"Link expires " {relative_time(expires_at)}</p>
            <div class="flex min-w-0 text-xs max-sm:w-full sm:ml-2">{presence(link, Link::viewers, None)}</div>
        </header>
        <div class="shared-content" data-whole=move || SCREENS.contains(&tab.get()) && waiting_on().is_none()>
            {when(move || status.get() == Status::Running, screens)}
            {keyed(move || format!("{} {:?}", tab.get(), waiting_on()), body)}
        </div>
    }
    .into_any()
}
