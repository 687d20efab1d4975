//! Pausing, stopping, resuming and deleting, and the one place that says when each is possible.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{DesiredState, SandboxSummary, Status};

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

/// Why the person cannot change this sandbox, if they cannot.
pub(super) fn cannot_change(summary: &SandboxSummary) -> Option<&'static str> {
    if summary.sandbox.desired_state == DesiredState::Deleted {
        Some("It has been deleted.")
    } else {
        (!summary.can_control).then_some("Only its owner or an admin can.")
    }
}

pub(super) fn why_not_change(summary: Memo<SandboxSummary>) -> Signal<Option<&'static str>> {
    Signal::derive(move || cannot_change(&summary.read()))
}

/// Stop or Resume, whichever applies. It is one button, so that it keeps the focus when it changes.
pub(super) fn power_button(summary: Memo<SandboxSummary>, kind: Kind, in_palette: bool) -> AnyView {
    let sandbox = summary.read_untracked().sandbox.id.clone();
    let resumes = move || {
        let sandbox = &summary.read().sandbox;
        sandbox.desired_state == DesiredState::Stopped || sandbox.status == Status::Failed
    };
    let pick = move |resume: &'static str, stop: &'static str| move || if resumes() { resume } else { stop };
    let palette = pick("Resume this sandbox", "Stop this sandbox");
    view! {
        <Form action=Signal::derive(pick(ResumeSandbox::PATH, StopSandbox::PATH))>
            {hidden("sandbox", sandbox)}
            <Button kind submit=true unavailable=why_not_change(summary) attr:data-palette=move || in_palette.then(palette)>
                <span class=pick("icon-[play]", "icon-[circle-stop]") aria-hidden="true"></span>
                {pick("Resume", "Stop")}
            </Button>
        </Form>
    }
    .into_any()
}

/// Pause or Resume, for as long as the sandbox has processes to keep.
pub(super) fn pause_button(summary: Memo<SandboxSummary>, kind: Kind, in_palette: bool) -> AnyView {
    let has_processes = move || {
        let sandbox = &summary.read().sandbox;
        matches!(sandbox.desired_state, DesiredState::Running | DesiredState::Paused)
            && (sandbox.status == Status::Running || sandbox.status.is_within_pause())
    };
    let resumes = move || summary.read().sandbox.desired_state == DesiredState::Paused;
    let pick =
        move |resume: &'static str, pause: &'static str| move || if resumes() { resume } else { pause };
    let palette = pick("Resume this sandbox", "Pause this sandbox");
    let button = move || {
        view! {
            <Form action=Signal::derive(pick(ResumeSandbox::PATH, PauseSandbox::PATH))>
                {hidden("sandbox", &summary.read_untracked().sandbox.id)}
                <Button kind submit=true unavailable=why_not_change(summary) attr:data-palette=move || in_palette.then(palette)>
                    <span class=pick("icon-[play]", "icon-[pause]") aria-hidden="true"></span>
                    {pick("Resume", "Pause")}
                </Button>
            </Form>
        }
        .into_any()
    };
    when(has_processes, button)
}

pub(super) fn delete_dialog_id(summary: Memo<SandboxSummary>) -> String {
    format!("delete-{}", summary.read_untracked().sandbox.id)
}

/// `leave` is for the sandbox's own page, which has nothing to show afterwards.
pub(super) fn delete_dialog(summary: Memo<SandboxSummary>, leave: bool) -> AnyView {
    let sandbox = summary.read_untracked().sandbox.clone();
    view! {
        <FormDialog
            id=delete_dialog_id(summary)
            title=Signal::derive(move || format!("Delete {}?", summary.read().sandbox.name))
            action=DeleteSandbox::PATH
            confirm="Delete sandbox"
            kind=Kind::Danger
        >
            {hidden("sandbox", sandbox.id)}
            {hidden("leave", leave)}
            <p>"Its disk is erased, and its links and published ports end. This cannot be undone. Its timeline and replay are kept."</p>
        </FormDialog>
    }
    .into_any()
}

/// The next step on a page that needs the sandbox to run.
pub(super) fn resume_button(summary: Memo<SandboxSummary>, text: &'static str) -> AnyView {
    let sandbox = summary.read_untracked().sandbox.id.clone();
    view! {
        <Form action=ResumeSandbox::PATH>
            {hidden("sandbox", sandbox)}
            <Button icon="icon-[play]" submit=true unavailable=why_not_change(summary)>{text}</Button>
        </Form>
    }
    .into_any()
}
