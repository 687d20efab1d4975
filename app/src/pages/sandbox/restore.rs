//! Going back to a checkpoint, in this sandbox or in forks of it. Any tab can open these dialogs.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Checkpoint, restore_notices};

use super::{Shown, copies};
use crate::{
    changes::{asked, described},
    error::Error,
    pages::use_query_value,
    paths,
    ui::*,
};

#[server(prefix = "/fn", endpoint = "restore_sandbox")]
async fn restore_sandbox(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let request = pols_api::RestoreSandbox {
            checkpoint: fields.text("checkpoint").to_owned(),
            ..Default::default()
        };
        let name =
            control.checkpoints.restore_sandbox(&actor, fields.text("sandbox"), request).await?.sandbox.name;
        Ok(asked::done(
            &fields,
            format!("Restored {name}. To undo it, restore “Before a restore” under History."),
        ))
    })
    .await
}

/// The checkpoint that the address's dialog is about.
#[cfg(feature = "ssr")]
pub(super) async fn chosen(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    sandbox: &str,
    query: &str,
) -> pols_control::Result<Option<(String, Option<Checkpoint>)>> {
    let mut ids = [asked::RESTORE, asked::FORK].map(|name| paths::query_value(query, name)).into_iter();
    let Some(id) = ids.find(|id| !id.is_empty()) else { return Ok(None) };
    let all = control.checkpoints.list_checkpoints(actor, sandbox).await?;
    let found = all.into_iter().find(|checkpoint| checkpoint.id.as_str() == id);
    Ok(Some((id, found)))
}

pub(super) fn dialogs(shown: Shown) -> AnyView {
    let open = move |dialog, build: fn(Shown, &Checkpoint) -> AnyView| {
        let wanted = use_query_value(dialog);
        let chosen = move || shown.detail.read().chosen.clone().filter(|(id, _)| *id == *wanted.read());
        let show = move |(_, found): (String, Option<Checkpoint>)| {
            match found {
            Some(checkpoint) => build(shown, &checkpoint),
            None => view! { <Notice tone=Tone::Warn>"That checkpoint no longer exists. The others are listed under History."</Notice> }.into_any(),
        }
        };
        keyed(move || chosen().map(|(id, _)| id).unwrap_or_default(), move || chosen().map(show).into_any())
    };
    (open(asked::RESTORE, restore), open(asked::FORK, fork)).into_any()
}

fn restore(shown: Shown, checkpoint: &Checkpoint) -> AnyView {
    let notices = restore_notices(&shown.summary.read().sandbox, true);
    let since =
        paths::with_query(&paths::sandbox_tab(&shown.name(), "changes"), &[("from", checkpoint.id.as_str())]);
    let body = view! {
        {hidden("sandbox", shown.id())}
        {described(checkpoint)}
        <p>"Its whole disk goes back to this checkpoint. Another is taken first, so this can be undone. " <a class="link" href=since>"See what it would undo"</a></p>
        <ul class="grid list-disc gap-1 pl-4 text-muted">{notices.into_iter().map(|notice| view! { <li>{notice}</li> }).collect_view()}</ul>
    };
    let form = (RestoreSandbox::PATH, "Restore sandbox", Kind::Danger);
    asked::dialog(asked::RESTORE, format!("Restore {}?", shown.name()), form, body.into_any())
}

fn fork(shown: Shown, checkpoint: &Checkpoint) -> AnyView {
    let body = (described(checkpoint), copies::fork_fields(shown, "at this checkpoint"));
    let form = (copies::ForkSandbox::PATH, "Fork sandbox", Kind::Primary);
    asked::dialog(asked::FORK, format!("Fork {} from here", shown.name()), form, body.into_any())
}
