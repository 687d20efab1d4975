//! What the agent is doing, beside the picture and on it.

use leptos::prelude::*;
use pols_api::{Event, RunningCommand};

use super::Controls;
use crate::{
    paths,
    screen::ScreenState,
    timeline::{brief, last_lines},
    ui::{each, follow, icon, relative_time, splitter},
};

fn events(screen_state: &ScreenState) -> &[Event] {
    screen_state.feed.as_ref().map_or(&[], |feed| &feed.events)
}

fn running(screen_state: &ScreenState) -> &[RunningCommand] {
    screen_state.feed.as_ref().map_or(&[], |feed| &feed.running)
}

/// Marks each click that comes after the page has opened.
pub fn mark_clicks(screen_state: ReadSignal<ScreenState>, controls: Controls) {
    Effect::new(move |seen: Option<Option<u64>>| {
        let screen_state = screen_state.read();
        let events = &screen_state.feed.as_ref()?.events;
        let fresh = events.iter().take_while(|event| seen.flatten().is_some_and(|seen| event.id > seen));
        for point in fresh.filter_map(|event| event.point) {
            controls.with(|viewer| viewer.mark(point.x, point.y));
        }
        Some(events.first().map_or(0, |newest| newest.id))
    });
}

pub fn feed(screen_state: ReadSignal<ScreenState>, is_member: bool) -> AnyView {
    let command = move |first: &RunningCommand| {
        let now = follow(screen_state, first, |screen_state, first| {
            running(screen_state).iter().find(|other| other.event_id == first.event_id)
        });
        view! {
            <li class="moment">
                <span class="mt-0.5 flex text-accent">{icon("icon-[loader-circle] animate-spin")}</span>
                <span class="grid min-w-0 flex-1 grid-cols-1 gap-0.5">
                    <span class="font-medium">"Command running"</span>
                    <span class="line-clamp-3 font-mono text-xs whitespace-pre-wrap text-muted wrap-anywhere">{first.line.clone()}</span>
                    {move || Some(now.get().output).filter(|output| !output.is_empty()).as_deref().map(last_lines)}
                </span>
            </li>
        }
        .into_any()
    };
    // A command is above while it runs, and has its own event once it has ended.
    let event = |event: &Event| {
        let is_start = matches!(event.operation.as_str(), "command.run" | "command.start");
        (!is_start)
            .then(|| view! { <li class="moment">{brief(event, relative_time(event.at))}</li> })
            .into_any()
    };
    let is_empty = move || screen_state.read().feed.is_some() && events(&screen_state.read()).is_empty();
    view! {
        {splitter("feed", "Size of the picture")}
        <div class="min-h-0 min-w-0 flex-[var(--pane-feed,0.4)_1_0] overflow-y-auto short:hidden" role="group" aria-label="Activity" tabindex="0">
            <ol>
                {each(screen_state, running, |command| command.event_id.to_string(), command)}
                {each(screen_state, events, crate::timeline::key, event)}
            </ol>
            <p class="p-4 text-center text-muted" hidden=move || !is_empty()>
                "What an agent does here appears as it happens. "
                {is_member.then(|| view! { <a class="link" href=paths::CONNECTIONS>"Connect an agent"</a> })}
            </p>
        </div>
    }
    .into_any()
}
