//! Trying a command that waits for approval in a fork, and what came of that.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{ApprovalId, Rehearsal, Rehearsed, limits::REHEARSAL_SECONDS};

use super::Inbox;
use crate::{changes::file, error::Error, format, ui::*};

#[server(prefix = "/fn", endpoint = "rehearse")]
async fn rehearse(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        control.policies.rehearse(&actor, &fields.parse("approval", "the id of an approval")?).await?;
        Ok(Done::default())
    })
    .await
}

/// Nothing for a call that cannot be rehearsed. It stands below the buttons that answer, so that they never move.
pub(super) fn section(inbox: ReadSignal<Inbox>, id: ApprovalId) -> AnyView {
    let field = hidden("approval", &id);
    let rehearsal =
        Memo::new(move |_| Some(inbox.read().rehearsals.iter().find(|(of, _)| *of == id)?.1.clone()));
    let unavailable =
        Signal::derive(move || (rehearsal.get() == Some(Rehearsal::Running)).then_some("It is running."));
    let state = move || match rehearsal.get() {
        Some(Rehearsal::Running) => {
            view! { {icon("icon-[loader-circle] animate-spin")} " Rehearsing in a fork…" }.into_any()
        }
        Some(Rehearsal::Done(_)) => "It ran in a fork, which has been thrown away.".into_any(),
        _ => "Try it first in a throwaway fork, with no network and no secrets.".into_any(),
    };
    let result = move || match rehearsal.get()? {
        Rehearsal::Done(rehearsed) => Some(outcome(rehearsed)),
        Rehearsal::Failed { error } => {
            Some(view! { <Notice tone=Tone::Bad>{prose(&error)}</Notice> }.into_any())
        }
        Rehearsal::NotRun | Rehearsal::Running => None,
    };
    view! {
        <div role="group" aria-label="Rehearsal" hidden=move || rehearsal.read().is_none()>
            <Form action=Rehearse::PATH class="row">
                {field}
                <p class="mr-auto flex items-center gap-1.5 text-muted" role="status">{state}</p>
                <Button icon="icon-[flask-conical]" submit=true unavailable>"Rehearse"</Button>
            </Form>
            <div class="grid grid-cols-1 gap-3 px-4 not-empty:pb-4">{result}</div>
        </div>
    }
    .into_any()
}

fn outcome(Rehearsed { exit_code, timed_out, output, changes, notices, is_outdated }: Rehearsed) -> AnyView {
    file::use_highlighting();
    let (tone, ending) = match (timed_out, exit_code) {
        (true, _) => (Tone::Warn, format!("Cut off within {}", format::span(REHEARSAL_SECONDS))),
        (_, code) => (if code == 0 { Tone::Good } else { Tone::Bad }, format!("Exit {code}")),
    };
    let count = format::count(
        changes.iter().filter(|change| change.folded.is_none()).count(),
        "changed file",
        "changed files",
    );
    let outdated = "The sandbox has changed since this rehearsal, so the command may now do something else. Rehearse it again.";
    view! {
        {is_outdated.then(|| view! { <Notice tone=Tone::Warn>{outdated}</Notice> })}
        <p class="flex items-center gap-3"><Badge tone>{ending}</Badge> {count}</p>
        {(!output.is_empty()).then(|| view! { <pre class="output max-h-72 overflow-y-auto" tabindex="0" role="group" aria-label="Output"><code>{output}</code></pre> })}
        <Notice>
            <p class="font-medium">"What it could not show"</p>
            <ul class="list-disc pl-4 text-muted">{notices.into_iter().map(|notice| view! { <li>{notice}</li> }).collect_view()}</ul>
        </Notice>
        {file::list(changes.iter())}
    }
    .into_any()
}
