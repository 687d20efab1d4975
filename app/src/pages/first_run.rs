//! The checklist that leads an empty org to a working agent.

use leptos::{prelude::*, server_fn::ServerFn};
use serde::{Deserialize, Serialize};

use super::{agents, connections::CLAUDE_CODE_SET_UP, create};
use crate::{error::Error, paths, ui::*};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    done: [bool; 3],
    origin: String,
}

/// `None` once an agent has had a sandbox, or if this person cannot or will not set that up.
#[cfg(feature = "ssr")]
pub async fn read(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
) -> pols_control::Result<Option<Progress>> {
    if crate::server::is_checklist_hidden()
        || control.accounts.identity(actor).await?.role < pols_api::Role::Member
    {
        return Ok(None);
    }
    let reached = control.timeline.milestones(actor).await?;
    let reached = reached
        .filter(|reached| !(reached.made_sandbox && (reached.started_agent || reached.connected_agent)));
    Ok(reached.map(|reached| Progress {
        done: [reached.started_agent, reached.made_sandbox, reached.connected_agent],
        origin: control.site().origin().to_owned(),
    }))
}

#[server(prefix = "/fn", endpoint = "hide_checklist")]
async fn hide_checklist(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |_, _, _| async move {
        crate::server::hide_checklist();
        Ok(Done::default())
    })
    .await
}

pub(super) fn checklist(progress: Memo<Option<Progress>>) -> AnyView {
    (move || progress.get().map(card)).into_any()
}

fn card(Progress { done, origin }: Progress) -> AnyView {
    let start = view! { <Button kind=Kind::Primary icon="icon-[bot]" opens=agents::START_DIALOG>"Start your first agent"</Button> };
    let create = view! { <Button icon="icon-[plus]" opens=create::DIALOG>"Create a sandbox"</Button> };
    let connect = view! {
        <CopyField label="Install command" text=format!("curl -fsSL {origin}/install.sh | sh") />
        <CopyField label="Claude Code command" text=CLAUDE_CODE_SET_UP />
        <a class="link text-xs/6" href=paths::CONNECTIONS>"Connect Cursor, Codex and others"</a>
    };
    let ways = [
        (
            "Start an agent",
            "Give Claude Code or Codex a task. It gets a sandbox of its own, and asks when it needs you.",
            start.into_any(),
        ),
        (
            "Look around a sandbox",
            "A Linux machine with a desktop, a browser and Docker, live in this page.",
            create.into_any(),
        ),
        (
            "Connect your own agent",
            "Run these on its computer. This ticks when it connects.",
            connect.into_any(),
        ),
    ];
    let steps =
        ways.into_iter().zip(done).map(|((title, text, action), is_done)| step(title, text, is_done, action));
    let hide = view! {
        <Form action=HideChecklist::PATH><Button kind=Kind::Quiet icon="icon-[x]" label="Hide this checklist" submit=true /></Form>
    };
    view! {
        <Card title="Get started" about="Three ways in. The first needs only a key for the model." action=hide.into_any()>
            <ul class="grid grid-cols-1 gap-px overflow-hidden rounded-b-lg border-t bg-line @3xl:grid-cols-[1fr_1fr_1.4fr]">{steps.collect_view()}</ul>
        </Card>
    }
    .into_any()
}

fn step(title: &'static str, text: &'static str, is_done: bool, action: AnyView) -> AnyView {
    let mark = if is_done {
        view! { <span class="icon-[circle-check] size-5 text-good" role="img" aria-label="Done"></span> }
            .into_any()
    } else {
        icon("icon-[circle] size-5 text-line-strong")
    };
    view! {
        <li class="flex min-w-0 gap-3 bg-surface p-4">
            {mark}
            <div class="min-w-0 flex-1">
                <h3 class="font-medium">{title}</h3>
                <p class="text-muted">{text}</p>
                <div class="mt-3 flex flex-col items-start gap-1.5 [&>.copy-field]:w-full">{action}</div>
            </div>
        </li>
    }
    .into_any()
}
