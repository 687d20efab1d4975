//! Events as pages show them: the org's timeline, a link's, and the latest steps of a sandbox.

mod command;
mod feed;
mod icons;
mod redact;
mod step;

pub use command::{facts, notices};
pub use feed::feed;
pub use icons::icon_of;
use leptos::prelude::*;
use leptos_router::hooks::use_location;
use pols_api::{Event, EventKind, Page, event_title};
pub use redact::button as redact_button;
pub use step::{StepActions, remark};

use crate::{format, paths, target::Target, ui::*};

const FILTERS: [&str; 4] = ["search", "kind", "by_agent", "label"];

/// What the address's `query` asks for. A kind that is not known filters nothing.
#[cfg(feature = "ssr")]
pub fn asked(sandbox: Option<String>, query: &str) -> pols_control::Result<pols_api::EventQuery> {
    let [search, kind, by_agent, label] = FILTERS.map(|name| paths::query_value(query, name));
    Ok(pols_api::EventQuery {
        sandbox,
        label: read_selector(&label)?,
        search: Some(search),
        kind: kind.parse().ok(),
        by_agent: by_agent.parse().ok(),
        merge_commands: Some(true),
        cursor: Some(paths::query_value(query, "cursor")),
        ..Default::default()
    })
}

/// Without a target, it is the org's.
pub fn timeline<D: Send + Sync + 'static>(
    data: ReadSignal<D>,
    events: fn(&D) -> &Page<Event>,
    target: Option<Target>,
    may_redact: fn(&D) -> bool,
    steps: StepActions,
) -> AnyView {
    let (of_org, by_link) = (target.is_none(), target.as_ref().is_some_and(|target| target.link.is_some()));
    let row = move |event: &Event| {
        // A step's checkpoint comes later, and must not close what the reader has opened in the row.
        let (id, steps) = (event.id, steps.clone());
        let latest = Memo::new(move |_| events(&data.read()).items.iter().find(|now| now.id == id).cloned());
        let actions = move || step::links(latest.read().as_ref()?, &steps);
        row(event, of_org, by_link, may_redact(&data.read()), actions.into_any())
    };
    let rows = each(data, move |data| &events(data).items, key, row);
    let state = Signal::derive(move || {
        data.with(|data| (events(data).items.is_empty(), events(data).next_cursor.clone()))
    });
    around(rows, state, target)
}

/// An event's view lasts as long as this stays the same.
pub fn key(event: &Event) -> String {
    format!("{} {}", event.id, event.redacted)
}

/// `address`, with the filters that `query` has.
pub fn with_filters(address: &str, query: &str) -> String {
    let add =
        |address: String, name| paths::with_query(&address, &[(name, &paths::query_value(query, name))]);
    FILTERS.into_iter().fold(address.to_owned(), add)
}

/// The search field, the filters and the export, for the page at `path`.
pub fn filter_form(path: String, target: Option<&Target>) -> AnyView {
    let (query, of_org) = (use_location().search, target.is_none());
    let export = target.map_or_else(
        || paths::TIMELINE_EXPORT.to_owned(),
        |target| paths::with_query(&target.request(paths::TIMELINE_EXPORT), &[("sandbox", &target.sandbox)]),
    );
    let download = |format: &'static str, text: &'static str| {
        let address = paths::with_query(&export, &[("format", format)]);
        view! { <a class="menu-item" href=move || with_filters(&address, &query.read()) download>{text}</a> }
    };
    let downloads = (download("csv", "CSV, for a spreadsheet"), download("jsonl", "JSON Lines"));
    let mut kinds = options(&[("", "All kinds")]);
    kinds.extend(EventKind::ALL.iter().map(|kind| (kind.to_string(), format::capitalized(kind.as_str()))));
    let actors = options(&[("", "Anyone"), ("true", "Agents"), ("false", "People and pols")]);
    let [_, kind, by_agent, _] = FILTERS.map(|name| paths::query_value(&query.read_untracked(), name));
    view! {
        <FilterForm path names=&FILTERS label="Search the timeline" placeholder="Search commands, output, people">
            {of_org.then(label_filter)}
            <Select label="Filter by who did it" name="by_agent" options=actors value=by_agent hide_label=true />
            <Select label="Filter by kind" name="kind" options=kinds value=kind hide_label=true />
            <Menu id="export" label="Export" class="btn" face=(icon("icon-[download]"), "Export").into_any()>{downloads}</Menu>
        </FilterForm>
    }
    .into_any()
}

pub fn no_events(query: &str) -> AnyView {
    let text = match with_filters("", query).is_empty() {
        true => "Commands, links and changes of state appear as they happen.",
        false => "No event fits. Search for less, or choose all kinds.",
    };
    view! { <EmptyState icon="icon-[history]" title="Nothing here" text /> }.into_any()
}

/// `state` is whether there are no rows, and the cursor of the next page.
fn around(rows: AnyView, state: Signal<(bool, Option<String>)>, target: Option<Target>) -> AnyView {
    let query = use_location().search;
    let path = target.as_ref().map_or_else(|| paths::ACTIVITY.to_owned(), |target| target.tab("timeline"));
    let form = filter_form(path.clone(), target.as_ref());
    let pages = move || {
        let first = with_filters(&path, &query.read());
        let next = state.get().1.map(|cursor| paths::with_query(&first, &[("cursor", &cursor)]));
        pager((!paths::query_value(&query.read(), "cursor").is_empty()).then_some(first), next)
    };
    view! {
        {form}
        <div class="card">
            <ol class="*:first:border-t-0" aria-label="Events">{rows}</ol>
            {move || state.read().0.then(|| no_events(&query.read()))}
        </div>
        {pages}
    }
    .into_any()
}

pub fn is_command(event: &Event) -> bool {
    matches!(event.operation.as_str(), "command.run" | "command.start" | "command.exit")
}

/// Stays the same when a command ends.
pub fn step_id(event: &Event) -> u64 {
    event.start_id.unwrap_or(event.id)
}

/// Who did it, and whether pols has only the sandbox's word for that.
pub fn actor(event: &Event) -> AnyView {
    view! {
        {(event.by_agent && !event.reported).then(|| view! { <span class="text-ink">"Agent"</span> " of " })}
        {event.reported.then(|| view! { <span class="text-ink" title="The sandbox said this of itself.">"Reported"</span> " by " })}
        {event.actor.clone()}
    }
    .into_any()
}

/// How a command ended. `None` for any other event.
pub fn exit_badge(event: &Event) -> Option<AnyView> {
    let (tone, text) = match event.exit_code {
        Some(0) => (Tone::Good, "Exit 0".to_owned()),
        Some(code) => (Tone::Bad, format!("Exit {code}")),
        None if event.reported => (Tone::Neutral, "No exit code".to_owned()),
        None => (Tone::Warn, "Cut off".to_owned()),
    };
    (event.operation == "command.exit").then(|| view! { <Badge tone>{text}</Badge> }.into_any())
}

fn row(event: &Event, name_sandbox: bool, by_link: bool, may_redact: bool, actions: AnyView) -> AnyView {
    let Event { id, at, operation, sandbox_id, sandbox_name, detail, redacted, .. } = event.clone();
    let (symbol, what) = (icon_of(&operation), event_title(&operation).to_owned());
    let time = match sandbox_id.as_ref().filter(|_| !by_link) {
        Some(sandbox) => view! {
            <a class="group flex min-h-6 items-center justify-end gap-1 hover:text-accent" href=paths::moment(sandbox.as_str(), id) aria-description="Open this moment in its history">
                {icon("icon-[circle-play] opacity-0 group-hover:opacity-100 group-focus-visible:opacity-100")}
                {relative_time(at)}
            </a>
        }
        .into_any(),
        None => view! { <span class="leading-6">{relative_time(at)}</span> }.into_any(),
    };
    let sandbox = sandbox_id.zip(sandbox_name).map(|(id, name)| {
        view! { <a class="hover:underline" href=paths::sandbox_tab(id.as_str(), "history")>{name}</a> }
    });
    view! {
        <li class="row flex-nowrap items-start py-2.5">
            <span class="grid size-7 shrink-0 place-items-center rounded-full border bg-subtle text-muted">
                {icon(symbol)}
            </span>
            <div class="flex min-w-0 flex-1 gap-x-6 gap-y-0.5 pt-1 wrap-anywhere @max-4xl:flex-col">
                <div class="min-w-0 flex-1">
                    <p class="line-clamp-6 *:not-last:mr-2.5">
                        <span class="font-medium" title=operation>{what}</span>
                        {exit_badge(event)}
                        {redacted.then(|| view! { <Badge icon="icon-[eraser]">"Redacted"</Badge> })}
                        <span class="font-mono text-xs whitespace-pre-wrap text-muted">{detail}</span>
                    </p>
                    {command::details(event)}
                    {actions}
                </div>
                {name_sandbox.then(|| view! { <p class="truncate empty:hidden @4xl:w-48 @4xl:empty:block">{sandbox}</p> })}
                <p class="text-muted @max-4xl:text-xs @4xl:w-60">{actor(event)}</p>
            </div>
            <span class="shrink-0 pt-0.5 text-right text-xs text-muted @4xl:w-24">{time}</span>
            {may_redact.then(|| redact::button(event))}
        </li>
    }
    .into_any()
}
