//! The timeline, of the org and of one sandbox.

mod command;
mod redact;
mod step;
mod words;

use leptos::prelude::*;
use leptos_router::hooks::use_location;
use pols_api::{Event, EventKind, Page};
pub use step::{StepActions, step_actions};
pub use words::describe;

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
        let actions = move || step_actions(latest.read().as_ref()?, &steps);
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

/// `state` is whether there are no rows, and the cursor of the next page.
fn around(rows: AnyView, state: Signal<(bool, Option<String>)>, target: Option<Target>) -> AnyView {
    let query = use_location().search;
    let value = move |name| paths::query_value(&query.read(), name);
    let filtered = move |path: &str| {
        FILTERS
            .iter()
            .fold(path.to_owned(), |address, name| paths::with_query(&address, &[(name, &value(name))]))
    };
    let path = target.as_ref().map_or_else(|| paths::ACTIVITY.to_owned(), |target| target.tab("timeline"));
    let first_page = path.clone();
    let pages = move || {
        let first = filtered(&first_page);
        let next = state.get().1.map(|cursor| paths::with_query(&first, &[("cursor", &cursor)]));
        pager((!value("cursor").is_empty()).then_some(first), next)
    };
    let of_org = target.is_none();
    let export = target.map_or_else(
        || paths::TIMELINE_EXPORT.to_owned(),
        |target| paths::with_query(&target.request(paths::TIMELINE_EXPORT), &[("sandbox", &target.sandbox)]),
    );
    let download = |format: &'static str, text: &'static str| {
        let address = paths::with_query(&export, &[("format", format)]);
        view! { <a class="menu-item" href=move || filtered(&address) download>{text}</a> }
    };
    let downloads = (download("csv", "CSV, for a spreadsheet"), download("jsonl", "JSON Lines"));
    let mut kinds = options(&[("", "All kinds")]);
    kinds.extend(EventKind::ALL.iter().map(|kind| (kind.to_string(), format::capitalized(kind.as_str()))));
    let actors = options(&[("", "Anyone"), ("true", "Agents"), ("false", "People and pols")]);
    let [_, kind, by_agent, _] = untrack(move || FILTERS.map(value));
    let none = move || {
        let text = match FILTERS.map(value).concat() {
            filter if filter.is_empty() => "Commands, links and changes of state appear as they happen.",
            _ => "No event fits. Search for less, or choose all kinds.",
        };
        state.read().0.then(|| view! { <EmptyState icon="icon-[history]" title="Nothing here" text /> })
    };
    view! {
        <FilterForm path names=&FILTERS label="Search the timeline" placeholder="Search commands, output, people">
            {of_org.then(label_filter)}
            <Select label="Filter by who did it" name="by_agent" options=actors value=by_agent hide_label=true />
            <Select label="Filter by kind" name="kind" options=kinds value=kind hide_label=true />
            <Menu id="export" label="Export" class="btn" face=(icon("icon-[download]"), "Export").into_any()>{downloads}</Menu>
        </FilterForm>
        <div class="card">
            <ol class="*:first:border-t-0" aria-label="Events">{rows}</ol>
            {none}
        </div>
        {pages}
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
    let Event { id, at, operation, sandbox_id, sandbox_name, actor, detail, redacted, .. } = event.clone();
    let (symbol, what) = describe(&operation);
    let time = match sandbox_id.as_ref().filter(|_| !by_link) {
        Some(sandbox) => view! {
            <a class="group flex min-h-6 items-center justify-end gap-1 hover:text-accent" href=paths::moment(sandbox.as_str(), id) aria-description="Replay this moment">
                {icon("icon-[circle-play] opacity-0 group-hover:opacity-100 group-focus-visible:opacity-100")}
                {relative_time(at)}
            </a>
        }
        .into_any(),
        None => view! { <span class="leading-6">{relative_time(at)}</span> }.into_any(),
    };
    let sandbox = sandbox_id.zip(sandbox_name).map(|(id, name)| {
        view! { <a class="hover:underline" href=paths::sandbox_tab(id.as_str(), "timeline")>{name}</a> }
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
                <p class="text-muted @max-4xl:text-xs @4xl:w-60">
                    {(event.by_agent && !event.reported).then(|| view! { <span class="text-ink">"Agent"</span> " of " })}
                    {event.reported.then(|| view! { <span class="text-ink" title="The sandbox said this of itself.">"Reported"</span> " by " })}
                    {actor}
                </p>
            </div>
            <span class="shrink-0 pt-0.5 text-right text-xs text-muted @4xl:w-24">{time}</span>
            {may_redact.then(|| redact::button(event))}
        </li>
    }
    .into_any()
}

/// An event in a narrow column. `time` stands at its right.
pub fn brief(event: &Event, time: AnyView) -> AnyView {
    let (symbol, what) = describe(&event.operation);
    let who = if event.reported {
        "Reported".to_owned()
    } else if event.by_agent {
        "Agent".to_owned()
    } else {
        event.actor.split(" (").next().unwrap_or_default().to_owned()
    };
    view! {
        <span class="mt-0.5 flex text-muted">{icon(symbol)}</span>
        <span class="grid min-w-0 flex-1 grid-cols-1 gap-0.5">
            <span class="flex items-baseline gap-2">
                <span class="font-medium">{what}</span>
                {exit_badge(event)}
                <span class="ml-auto max-w-24 truncate text-xs text-muted" title=event.actor.clone()>{who}</span>
                <span class="shrink-0 text-xs text-muted tabular-nums">{time}</span>
            </span>
            <span class="line-clamp-3 font-mono text-xs whitespace-pre-wrap text-muted wrap-anywhere empty:hidden">{event.detail.clone()}</span>
            {command::notices(event)}
            {event.output.as_deref().map(last_lines)}
        </span>
    }
    .into_any()
}

pub fn last_lines(output: &str) -> AnyView {
    let lines = output.trim_end().to_owned();
    view! { <span class="output flex max-h-28 flex-col justify-end overflow-hidden">{lines}</span> }
        .into_any()
}
