//! A sandbox's latest steps with their output, in a narrow column.

use leptos::prelude::*;
use pols_api::{Event, event_title};

use super::{exit_badge, icon_of, is_command, notices, step_id};
use crate::{
    paths,
    screen::ScreenState,
    ui::{clock_time, each, follow, icon, when},
};

fn events(screen_state: &ScreenState) -> &[Event] {
    screen_state.feed.as_ref().map_or(&[], |feed| &feed.events)
}

/// With `has_history`, each step leads to its place there.
pub fn feed(
    screen_state: ReadSignal<ScreenState>,
    has_history: bool,
    empty: impl Fn() -> AnyView + Send + Sync + 'static,
) -> AnyView {
    let row = move |first: &Event| {
        let id = step_id(first);
        let event = follow(screen_state, first, |now, first| {
            events(now).iter().find(|other| step_id(other) == step_id(first))
        });
        let so_far = Memo::new(move |_| {
            let now = screen_state.read();
            Some(now.feed.as_ref()?.running.iter().find(|command| command.event_id == id)?.output.clone())
        });
        view! { <li class="moment">{move || step(&event.read(), so_far.get(), has_history)}</li> }.into_any()
    };
    let is_empty = move || screen_state.read().feed.is_some() && events(&screen_state.read()).is_empty();
    view! { <ol>{each(screen_state, events, |event| step_id(event).to_string(), row)}</ol> {when(is_empty, empty)} }.into_any()
}

/// `so_far` is the output of a command that is running.
fn step(event: &Event, so_far: Option<String>, has_history: bool) -> AnyView {
    let symbol = match so_far {
        Some(_) => view! { <span class="icon-[loader-circle] animate-spin text-accent" role="img" aria-label="Running"></span> }.into_any(),
        None if is_command(event) => icon("icon-[chevron-right]"),
        None => icon(icon_of(&event.operation)),
    };
    let text = |class: &'static str| view! { <span class=class>{event.detail.clone()}</span> };
    let (head, body) = match event.kind {
        _ if is_command(event) => {
            (text("line-clamp-4 font-mono text-xs/5 whitespace-pre-wrap").into_any(), None)
        }
        kind => {
            let is_prose = kind == pols_api::EventKind::Agent && event.operation != "agent.tool";
            let class = if is_prose {
                "line-clamp-4 whitespace-pre-line empty:hidden"
            } else {
                "line-clamp-3 font-mono text-xs whitespace-pre-wrap text-muted empty:hidden"
            };
            (
                view! { <span class="font-medium">{event_title(&event.operation).to_owned()}</span> }
                    .into_any(),
                Some(text(class)),
            )
        }
    };
    let time = clock_time(event.started_at.unwrap_or(event.at));
    let time = match event.sandbox_id.as_ref().filter(|_| has_history) {
        Some(sandbox) => view! { <a class="-my-0.5 block leading-6 hover:text-accent" href=paths::moment(sandbox.as_str(), event.id)>{time}</a> }.into_any(),
        None => time,
    };
    let output = so_far
        .or(event.output.clone())
        .map(|output| output.trim_end().to_owned())
        .filter(|output| !output.is_empty());
    view! {
        <span class="mt-0.75 flex text-muted">{symbol}</span>
        <span class="grid min-w-0 flex-1 grid-cols-1 gap-0.5 wrap-anywhere">
            <span class="flex items-start gap-2">
                <span class="min-w-0 flex-1" title=event.actor.clone()>{head}</span>
                {exit_badge(event).filter(|_| event.exit_code != Some(0))}
                <span class="shrink-0 text-xs/5 text-muted">{time}</span>
            </span>
            {body}
            {notices(event)}
            {output.map(|output| view! { <span class="output"><span class="flex max-h-24 flex-col justify-end overflow-hidden">{output}</span></span> })}
        </span>
    }
    .into_any()
}
