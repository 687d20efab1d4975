//! What an event holds beyond its first lines: a long command, its folder, its input and its output.

use leptos::prelude::*;
use pols_api::Event;

use crate::{format, ui::icon};

/// A row shows six lines, each of which holds about this much on a phone.
const SHOWN_LINES: usize = 6;
const LINE_CHARS: usize = 30;

/// Its folder, how long it took and how much input it had, as far as those are known.
pub fn facts(event: &Event) -> String {
    let facts = [
        event.cwd.as_ref().map(|cwd| format!("In {}", format::visible(cwd))),
        event.started_at.map(|start| format::elapsed(event.at.since(start).as_millis() as u64)),
        event.stdin_bytes.map(|count| format!("{} on stdin", format::bytes(count))),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

pub(super) fn details(event: &Event) -> AnyView {
    let Event { detail, stdin, output, .. } = event.clone();
    let lines: usize = detail.lines().map(|line| line.chars().count() / LINE_CHARS + 1).sum();
    let facts = facts(event);
    view! {
        {(!facts.is_empty()).then(|| view! { <p class="text-xs text-muted">{facts}</p> })}
        {notices(event)}
        {(lines > SHOWN_LINES).then(|| folded("Whole text", detail))}
        {stdin.map(|stdin| folded("Start of stdin", stdin))}
        {output.map(|output| folded("Output", output))}
    }
    .into_any()
}

pub fn notices(event: &Event) -> AnyView {
    let notice = |text: &String| {
        view! { <span class="mt-1 flex gap-1.5 text-xs">{icon("icon-[triangle-alert] mt-px shrink-0 text-warn")} {text.clone()}</span> }
    };
    event.notices.iter().map(notice).collect_view().into_any()
}

fn folded(title: &'static str, text: String) -> AnyView {
    view! {
        <details class="disclosure mt-1 text-xs">
            <summary>{icon("icon-[chevron-right]")} {title}</summary>
            <pre class="output mt-1"><code>{text}</code></pre>
        </details>
    }
    .into_any()
}
