//! What the holder of a link sees in place of what it opens.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{ErrorCode, LINKED_SANDBOX_IS_DELETED, LinkId, Problem, Status};

use super::data::{UnlockLink, WakeByLink};
use crate::{
    paths,
    ui::{Button, EmptyState, Field, Form, FormError, Kind, LinkButton, PageTitle, hidden, icon},
};

pub fn refused(Problem { code, detail, .. }: Problem, link: String) -> AnyView {
    let (symbol, title, text) = match code {
        ErrorCode::PasswordRequired => {
            ("icon-[key-round]", "This link has a password", "The person who shared it can tell you.")
        }
        ErrorCode::LoginRequired => {
            ("icon-[lock]", "Log in to open this link", "It is for the members of its org.")
        }
        ErrorCode::ViewerRemoved => (
            "icon-[user-x]",
            "You were removed from this view",
            "Ask the person who shared it for a new link.",
        ),
        ErrorCode::Forbidden => ("icon-[lock]", "You cannot open this link", detail.as_str()),
        ErrorCode::LinkExpired => {
            ("icon-[clock]", "This link has expired", "Ask the person who shared it for a new one.")
        }
        ErrorCode::LinkRevoked if detail == LINKED_SANDBOX_IS_DELETED => {
            ("icon-[trash-2]", "This sandbox was deleted", "There is nothing left for this link to show.")
        }
        ErrorCode::LinkRevoked => (
            "icon-[link-2-off]",
            "This link was revoked",
            "If you still need access, ask the person who shared it for a new one.",
        ),
        ErrorCode::Unauthenticated => (
            "icon-[lock]",
            "Open the link that you were sent",
            "This address works only in a browser that has opened the link itself, and that keeps cookies.",
        ),
        _ => (
            "icon-[search-x]",
            "There is no such link",
            "Check that you have the whole address, or ask the person who shared it for a new one.",
        ),
    };
    let text = text.to_owned();
    let next_step = match code {
        ErrorCode::PasswordRequired => password_form(link),
        ErrorCode::LoginRequired => {
            view! { <div class="mt-5"><LinkButton kind=Kind::Primary href=paths::login(&format!("/view/{link}"))>"Log in"</LinkButton></div> }.into_any()
        }
        _ => ().into_any(),
    };
    view! {
        <PageTitle text=title />
        <div class="empty my-auto">
            <div class="empty-icon">{icon(symbol)}</div>
            <h1>{title}</h1>
            <p>{text}</p>
            {next_step}
        </div>
    }
    .into_any()
}

fn password_form(link: String) -> AnyView {
    view! {
        <Form action=UnlockLink::PATH name="unlock" class="mt-5 grid w-72 max-w-full gap-3 text-left">
            {hidden("link", link)}
            <Field label="Password" name="password" kind="password" required=true autofocus=true />
            <FormError />
            <Button kind=Kind::Primary submit=true>"Open"</Button>
        </Form>
    }
    .into_any()
}

/// `control` is the link, if it may wake the sandbox.
pub fn not_running(status: Status, control: Option<LinkId>) -> AnyView {
    const ASK: &str = "Ask the person who shared it to resume it. This page will then open by itself.";
    let (icon, title, text) = match status {
        Status::Creating | Status::Starting | Status::Resuming | Status::Running => (
            "icon-[loader-circle] animate-spin",
            "This sandbox is starting",
            "This page opens by itself as soon as it is ready.",
        ),
        Status::Pausing | Status::Paused if control.is_some() => {
            ("icon-[pause]", "This sandbox is paused", "Its programs go on when it wakes.")
        }
        Status::Pausing | Status::Paused => (
            "icon-[pause]",
            "This sandbox is paused",
            "Watching does not wake it. This page opens by itself when it goes on.",
        ),
        Status::Stopping | Status::Stopped => ("icon-[power]", "This sandbox is stopped", ASK),
        Status::Failed => ("icon-[triangle-alert]", "This sandbox could not run", ASK),
        Status::Deleting | Status::Deleted => {
            ("icon-[trash-2]", "This sandbox was deleted", "There is nothing left for this link to show.")
        }
    };
    let wake = control.filter(|_| status == Status::Paused).map(|link| {
        view! { <Form action=WakeByLink::PATH>{hidden("link", link)} <Button icon="icon-[play]" submit=true>"Wake it"</Button></Form> }
    });
    view! {
        <div class="card grid flex-1 place-items-center">
            <EmptyState icon title text>{wake}</EmptyState>
        </div>
    }
    .into_any()
}
