//! What is happening in a sandbox, in a line and a badge. Steps come by push, with no read of the list.

use leptos::prelude::*;
use pols_api::{AgentState, Change, LatestStep, Status, event_title};

use super::{Row, data::Now};
use crate::{format::visible, live::use_live, pages::agents, paths, ui::*};

/// The row's latest step and its count of changed files, or what has been pushed since.
pub(super) fn follow_work(row: Memo<Row>) -> (Memo<Option<LatestStep>>, RwSignal<Option<u32>>) {
    let (id, pushed) = (row.read_untracked().lifecycle.id.clone(), RwSignal::new(None::<LatestStep>));
    let pushed_count = RwSignal::new(None);
    if let Some(live) = use_live() {
        live.on_change(move |change| match change {
            Change::Step { id: of, step } if *of == id => pushed.set(Some(step.clone())),
            Change::ChangedFiles { id: of, count, for_watchers }
                if *of == id && *for_watchers != row.read_untracked().lifecycle.can_control =>
            {
                pushed_count.set(Some(*count))
            }
            Change::Everything if pushed_count.read_untracked().is_some() => pushed_count.set(None),
            _ => {}
        });
    }
    let later = move |_: Option<&_>| {
        pushed.get().into_iter().chain(row.read().step.clone()).max_by_key(|step| step.as_of)
    };
    (Memo::new(later), pushed_count)
}

/// An agent's state says more than that its sandbox runs.
pub(super) fn badge(status: Status, now: &Now) -> AnyView {
    match (&now.need, &now.agent) {
        (Some(_), _) => agents::state_badge(AgentState::NeedsYou),
        (_, Some((state, ..))) if status == Status::Running => agents::state_badge(*state),
        _ => status_badge(status),
    }
}

fn code(text: &str) -> AnyView {
    view! { <code>{visible(&text.replace('\n', " "))}</code> }.into_any()
}

fn in_words(step: &LatestStep) -> AnyView {
    let failed = step.exit_code.filter(|code| *code != 0).map(|code| format!("Exit {code} · "));
    let is_command = matches!(step.operation.as_str(), "command.run" | "command.start" | "command.exit");
    let title = (!is_command).then(|| format!("{} ", event_title(&step.operation)));
    (failed, title, code(&step.text)).into_any()
}

/// Two lines: the present, over the agent's task or else the last step.
pub(super) fn lines(address: &str, status: Status, now: &Now, step: Option<&LatestStep>) -> AnyView {
    let task = now.agent.as_ref().map(|(_, task, _)| task.clone().into_any());
    let since = |words: &'static str, at| {
        view! { <span class="text-muted">{words} {relative_time(at)}</span> }.into_any()
    };
    let (first, second) = match (&now.need, &now.agent, step) {
        (Some(need), ..) => {
            let href = if need.is_approval { paths::INBOX.to_owned() } else { paths::sandbox(address) };
            let asked = view! { <a class="font-medium hover:underline" href=href>{need.text.clone()}</a> };
            (asked.into_any(), Some(("Asked ", relative_time(need.since), task.map(|task| (" · ", task))).into_any()))
        }
        _ if status != Status::Running => {
            let reason = now.reason.as_ref().map(|reason| format!(" · {reason}"));
            ((since("Since ", now.since), reason).into_any(), task)
        }
        (_, _, Some(step)) if step.is_running => (
            view! { {icon("icon-[loader-circle] mr-1.5 animate-spin align-[-2px] text-accent")} {code(&step.text)} }.into_any(),
            Some(task.unwrap_or_else(|| since("Started ", step.at))),
        ),
        (_, Some((AgentState::Working, ..)), step) => (step.map_or_else(|| "Starting".into_any(), in_words), task),
        (_, Some((.., words)), _) if !words.is_empty() => (words.clone().into_any(), task),
        (_, _, step) => (
            since("Idle since ", step.map_or(now.since, |step| step.at.max(now.since))),
            task.or(step.map(in_words)),
        ),
    };
    view! { <p class="truncate leading-6">{first}</p> <p class="h-4 truncate text-xs text-muted">{second}</p> }.into_any()
}
