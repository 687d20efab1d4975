//! One page of steps. A row is one line of what was done, and leads to the whole of it.

use leptos::prelude::*;
use leptos_router::hooks::use_location;
use pols_api::{Event, event_title};

use super::{History, Past};
use crate::{
    browser,
    changes::file::short,
    format, paths,
    timeline::{self, is_command, step_id},
    ui::*,
    zone::use_zone,
};

pub(super) fn list(history: History) -> AnyView {
    let History { past, path, clock, .. } = history;
    let query = use_location().search;
    let filtered = Memo::new(move |_| timeline::with_filters(&path.read(), &query.read()));
    // A row keeps the page that it is on.
    let page = Memo::new(move |_| {
        paths::with_query(&filtered.read(), &[("cursor", &paths::query_value(&query.read(), "cursor"))])
    });
    Effect::new(move |before: Option<()>| {
        clock.current.track();
        // On a phone the list scrolls with the page, which must not jump when it opens.
        if before.is_some() || !query.read_untracked().is_empty() {
            request_animation_frame(|| {
                browser::find("#steps [aria-current]").iter().for_each(|row| browser::reveal(row))
            });
        }
    });
    let more = move |text: &'static str, pair: fn(&Past) -> Option<(&'static str, u64)>| {
        move || {
            let (name, id) = pair(&past.read())?;
            let href = paths::with_query(&filtered.read(), &[(name, &id.to_string())]);
            Some(view! { <a class="moment link justify-center" href=href data-noscroll>{text}</a> })
        }
    };
    view! {
        {more("Newer steps", |past| Some(("event", past.steps.first().filter(|_| past.has_newer)?.id)))}
        <ol aria-label="Steps">{each(past, |past| &past.steps, |step| step_id(step).to_string(), move |first| row(history, first, page))}</ol>
        {more("Older steps", |past| Some(("cursor", past.steps.last().filter(|_| past.has_older)?.id)))}
        {move || past.read().steps.is_empty().then(|| timeline::no_events(&query.read()))}
    }
    .into_any()
}

fn row(History { past, clock, .. }: History, first: &Event, page: Memo<String>) -> AnyView {
    let (id, zone) = (step_id(first), use_zone());
    let step =
        follow(past, first, |past, first| past.steps.iter().find(|other| step_id(other) == step_id(first)));
    // The actor and the day are named where they differ from those of the row above.
    let heading = Memo::new(move |_| {
        let (past, step) = (past.read(), step.read());
        let above = past.steps.iter().take_while(|other| step_id(other) != id).last();
        let day = Some(zone.day(step.at)).filter(|day| above.is_none_or(|above| zone.day(above.at) != *day));
        (day.is_some() || above.is_some_and(|above| above.actor != step.actor)).then_some(day)
    });
    let heading = move || {
        heading.get().map(|day| view! { <p class="step-actor"><span class="truncate">{timeline::actor(&step.read_untracked())}</span> <span>{day}</span></p> })
    };
    let is_running = Memo::new(move |_| past.read().running.contains(&id));
    let href = move || paths::with_query(&page.read(), &[("event", &id.to_string())]);
    view! {
        <li>
            {heading}
            <a class="step-row" href=href data-noscroll aria-current=move || (clock.current.get() == Some(id)).then_some("true")>
                {move || line(&step.read(), is_running.get())}
            </a>
        </li>
    }
    .into_any()
}

fn line(step: &Event, is_running: bool) -> AnyView {
    let title = (!is_command(step)).then(|| format!("{} ", event_title(&step.operation)));
    let symbol = if is_command(step) { "icon-[chevron-right]" } else { timeline::icon_of(&step.operation) };
    let took = step.started_at.map(|start| format::elapsed(step.at.since(start).as_millis() as u64));
    let facts: Vec<_> = step.cwd.iter().map(|cwd| format::visible(&short(cwd))).chain(took).collect();
    let end = match is_running {
        true => Some(view! { <Badge tone=Tone::Accent>"Running"</Badge> }.into_any()),
        false => timeline::exit_badge(step),
    };
    let wrote = step.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.steps > 0);
    let text =
        if step.redacted { "Redacted".to_owned() } else { format::visible(&step.detail.replace('\n', " ")) };
    view! {
        <span class="text-xs text-muted">{clock_time(step.started_at.unwrap_or(step.at))}</span>
        <span class="flex text-muted">{icon(symbol)}</span>
        <span class="min-w-0 flex-1 truncate">{title} <code class=(!is_command(step)).then_some("text-muted")>{text}</code></span>
        <span class="max-w-1/4 truncate text-xs text-muted tabular-nums empty:hidden max-sm:hidden">{facts.join(" · ")}</span>
        {wrote.then(|| view! { <span class="icon-[git-commit-horizontal] text-faint" role="img" aria-label="Has a checkpoint"></span> })}
        {end}
    }
    .into_any()
}
