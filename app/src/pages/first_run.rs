//! The checklist that leads a new org to a live desktop and a connected agent.

use leptos::{prelude::*, server_fn::ServerFn};
use serde::{Deserialize, Serialize};

use super::{connections::CLAUDE_CODE_SET_UP, create};
use crate::{error::Error, paths, ui::*};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    done: [bool; 3],
    /// The one whose desktop to offer.
    sandbox: Option<String>,
    origin: String,
}

/// `None` if there is nothing left to do, or this person cannot or will not do it.
#[cfg(feature = "ssr")]
pub async fn read(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    sandbox: Option<&pols_api::SandboxSummary>,
) -> pols_control::Result<Option<Progress>> {
    if crate::server::is_checklist_hidden()
        || control.accounts.identity(actor).await?.role < pols_api::Role::Member
    {
        return Ok(None);
    }
    let progress = control.timeline.milestones(actor).await?.map(|reached| Progress {
        // One that was deleted has no desktop to open.
        done: [
            reached.made_sandbox && (sandbox.is_some() || reached.opened_desktop),
            reached.opened_desktop,
            reached.connected_agent,
        ],
        sandbox: sandbox.map(|summary| summary.sandbox.name.clone()),
        origin: control.site().origin().to_owned(),
    });
    Ok(progress.filter(|progress| progress.done.contains(&false)))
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

fn card(Progress { done, sandbox, origin }: Progress) -> AnyView {
    let desktop = sandbox.map(|name| {
        let kind = if done[0] { Kind::Primary } else { Kind::Plain };
        view! { <LinkButton kind icon="icon-[monitor]" href=paths::sandbox_tab(&name, "desktop")>"Open the desktop"</LinkButton> }
    });
    let agent = view! {
        <CopyField label="Login command" text=format!("pols login --url {origin}") />
        <CopyField label="Claude Code command" text=CLAUDE_CODE_SET_UP />
        <a class="link text-xs/6" href=paths::CONNECTIONS>"Get the CLI, or connect Cursor, Codex and others"</a>
    };
    let create = view! { <Button kind=Kind::Primary icon="icon-[plus]" opens=create::DIALOG>"Create your first sandbox"</Button> };
    let steps = [
        ("Create a sandbox", "A Linux machine with a desktop, a browser and Docker.", create.into_any()),
        (
            "Open its desktop",
            "It is live in this page, and you can take over at any time.",
            desktop.into_any(),
        ),
        (
            "Connect an agent",
            "Run these on the agent's computer. This ticks when it connects.",
            agent.into_any(),
        ),
    ];
    let steps = (1..)
        .zip(steps)
        .zip(done)
        .map(|((number, (title, text, action)), is_done)| step(number, title, text, is_done, action));
    let hide = view! {
        <Form action=HideChecklist::PATH><Button kind=Kind::Quiet icon="icon-[x]" label="Hide this checklist" submit=true /></Form>
    };
    view! {
        <Card title="Get started" about="Three steps, from here to watching an agent work." action=hide.into_any()>
            <ol class="grid grid-cols-1 gap-px overflow-hidden rounded-b-lg border-t bg-line @3xl:grid-cols-[1fr_1fr_1.4fr]">{steps.collect_view()}</ol>
        </Card>
    }
    .into_any()
}

fn step(number: u8, title: &'static str, text: &'static str, is_done: bool, action: AnyView) -> AnyView {
    let mark = if is_done {
        view! { <span class="icon-[circle-check] size-5 text-good" role="img" aria-label="Done"></span> }
            .into_any()
    } else {
        view! { <span class="grid size-5 shrink-0 place-items-center rounded-full border border-line-strong text-xs text-muted">{number}</span> }.into_any()
    };
    view! {
        <li class="flex min-w-0 gap-3 bg-surface p-4">
            {mark}
            <div class="min-w-0 flex-1">
                <h3 class="font-medium">{title}</h3>
                <p class="text-muted">{text}</p>
                {(!is_done).then(|| view! { <div class="mt-3 flex flex-col items-start gap-1.5 empty:hidden [&>.copy-field]:w-full">{action}</div> })}
            </div>
        </li>
    }
    .into_any()
}
