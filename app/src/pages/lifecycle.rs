//! Pausing, stopping, resuming and deleting, and the one place that says when each is possible.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{DesiredState, Sandbox, SandboxId, SandboxSummary, Status};
use serde::{Deserialize, Serialize};

#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, ui::*};

#[server(prefix = "/fn", endpoint = "stop_sandbox")]
async fn stop_sandbox(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.sandboxes.stop_sandbox(&actor, fields.text("sandbox")).await?;
        Ok(Done::default())
    })
    .await
}

#[server(prefix = "/fn", endpoint = "pause_sandbox")]
async fn pause_sandbox(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.sandboxes.pause_sandbox(&actor, fields.text("sandbox")).await?;
        Ok(Done::default())
    })
    .await
}

#[server(prefix = "/fn", endpoint = "resume_sandbox")]
async fn resume_sandbox(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.sandboxes.resume_sandbox(&actor, fields.text("sandbox")).await?;
        Ok(Done::default())
    })
    .await
}

#[server(prefix = "/fn", endpoint = "delete_sandbox")]
async fn delete_sandbox(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let sandbox = control.sandboxes.delete_sandbox(&actor, fields.text("sandbox")).await?;
        let location = fields.is_on("leave").then(|| crate::paths::SANDBOXES.to_owned());
        Ok(Done { location, ..Done::saying(format!("Deleted {}.", sandbox.name)) })
    })
    .await
}

/// What the buttons here need to know of a sandbox.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Lifecycle {
    pub id: SandboxId,
    pub name: String,
    pub status: Status,
    desired_state: DesiredState,
    pub can_control: bool,
}

impl From<&SandboxSummary> for Lifecycle {
    fn from(SandboxSummary { sandbox, can_control, .. }: &SandboxSummary) -> Self {
        let Sandbox { id, name, status, desired_state, .. } = sandbox;
        Self {
            id: id.clone(),
            name: name.clone(),
            status: *status,
            desired_state: *desired_state,
            can_control: *can_control,
        }
    }
}

/// Why the person cannot change this sandbox, if they cannot.
pub(super) fn cannot_change(state: &Lifecycle) -> Option<&'static str> {
    if state.desired_state == DesiredState::Deleted {
        Some("It has been deleted.")
    } else {
        (!state.can_control).then_some("Only its owner or an admin can.")
    }
}

pub(super) fn why_not_change(state: Memo<Lifecycle>) -> Signal<Option<&'static str>> {
    Signal::derive(move || cannot_change(&state.read()))
}

/// Stop or Resume, whichever applies. It is one button, so that it keeps the focus when it changes.
pub(super) fn power_button(state: Memo<Lifecycle>, kind: Kind, in_palette: bool) -> AnyView {
    let sandbox = state.read_untracked().id.clone();
    let resumes = move || {
        let sandbox = state.read();
        sandbox.desired_state == DesiredState::Stopped || sandbox.status == Status::Failed
    };
    let pick = move |resume: &'static str, stop: &'static str| move || if resumes() { resume } else { stop };
    let palette = pick("Resume this sandbox", "Stop this sandbox");
    view! {
        <Form action=Signal::derive(pick(ResumeSandbox::PATH, StopSandbox::PATH))>
            {hidden("sandbox", sandbox)}
            <Button kind submit=true unavailable=why_not_change(state) attr:data-palette=move || in_palette.then(palette)>
                <span class=pick("icon-[play]", "icon-[circle-stop]") aria-hidden="true"></span>
                {pick("Resume", "Stop")}
            </Button>
        </Form>
    }
    .into_any()
}

/// Pause or Resume, for as long as the sandbox has processes to keep.
pub(super) fn pause_button(state: Memo<Lifecycle>, kind: Kind, in_palette: bool) -> AnyView {
    let has_processes = move || {
        let sandbox = state.read();
        matches!(sandbox.desired_state, DesiredState::Running | DesiredState::Paused)
            && (sandbox.status == Status::Running || sandbox.status.is_within_pause())
    };
    let resumes = move || state.read().desired_state == DesiredState::Paused;
    let pick =
        move |resume: &'static str, pause: &'static str| move || if resumes() { resume } else { pause };
    let palette = pick("Resume this sandbox", "Pause this sandbox");
    let button = move || {
        view! {
            <Form action=Signal::derive(pick(ResumeSandbox::PATH, PauseSandbox::PATH))>
                {hidden("sandbox", &state.read_untracked().id)}
                <Button kind submit=true unavailable=why_not_change(state) attr:data-palette=move || in_palette.then(palette)>
                    <span class=pick("icon-[play]", "icon-[pause]") aria-hidden="true"></span>
                    {pick("Resume", "Pause")}
                </Button>
            </Form>
        }
        .into_any()
    };
    when(has_processes, button)
}

pub(super) fn delete_dialog_id(state: Memo<Lifecycle>) -> String {
    format!("delete-{}", state.read_untracked().id)
}

/// `leave` is for the sandbox's own page, which has nothing to show afterwards.
pub(super) fn delete_dialog(state: Memo<Lifecycle>, leave: bool) -> AnyView {
    let sandbox = state.get_untracked();
    view! {
        <FormDialog
            id=delete_dialog_id(state)
            title=Signal::derive(move || format!("Delete {}?", state.read().name))
            action=DeleteSandbox::PATH
            confirm="Delete sandbox"
            kind=Kind::Danger
        >
            {hidden("sandbox", sandbox.id)}
            {hidden("leave", leave)}
            <p>"Its disk is erased, and its links and published ports end. This cannot be undone. Its history is kept."</p>
        </FormDialog>
    }
    .into_any()
}

/// The next step on a page that needs the sandbox to run.
pub(super) fn resume_button(state: Memo<Lifecycle>, text: &'static str) -> AnyView {
    let sandbox = state.read_untracked().id.clone();
    view! {
        <Form action=ResumeSandbox::PATH>
            {hidden("sandbox", sandbox)}
            <Button icon="icon-[play]" submit=true unavailable=why_not_change(state)>{text}</Button>
        </Form>
    }
    .into_any()
}
