use leptos::{
    prelude::*,
    server_fn::{ServerFn, codec::Json},
};
use serde::{Deserialize, Serialize};

use super::{Panel, centred, setup_link_needed, sso_button};
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, load::load, pages::use_query_value, paths, ui::*};

#[derive(Clone, Serialize, Deserialize)]
pub struct LoginOptions {
    needs_setup: bool,
    sso_name: Option<String>,
}

/// Whoever is logged in goes straight on to `next`.
#[server(prefix = "/fn", endpoint = "login_page", input = Json)]
async fn login_page(next: String) -> Result<LoginOptions, Error> {
    let control = server::control()?;
    if control.authz.console_actor(&server::tokens(&control)).await.is_ok() {
        server::redirect_page(paths::local_or_home(&next));
    }
    let http = async {
        Ok(LoginOptions {
            needs_setup: control.accounts.needs_setup().await?,
            sso_name: control.accounts.sso_name().await?,
        })
    };
    server::answer(http.await)
}

#[server(prefix = "/fn", endpoint = "log_in")]
async fn log_in(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    use pols_control::LoginStep;
    let result = async {
        let (control, browser, invitation) =
            (server::control()?, server::browser()?, fields.filled("invitation"));
        let next = paths::local_or_home(fields.text("next"));
        match control
            .accounts
            .log_in(fields.text("email"), fields.text("password"), invitation.as_deref(), &browser)
            .await?
        {
            LoginStep::Done(token) => {
                super::begin_login(&control, &token);
                Ok(Done::going_to(next))
            }
            LoginStep::NeedsCode { challenge } => {
                let query = [
                    ("challenge", challenge.as_str()),
                    ("next", next),
                    ("invitation", fields.text("invitation")),
                ];
                Ok(Done::going_to(paths::with_query(paths::LOGIN_CODE, &query)))
            }
        }
    }
    .await;
    server::answer_form(fields, result)
}

#[server(prefix = "/fn", endpoint = "finish_login")]
async fn finish_login(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    let result = async {
        let (control, browser, invitation) =
            (server::control()?, server::browser()?, fields.filled("invitation"));
        let (challenge, code) = (fields.text("challenge"), fields.text("hidden_code"));
        super::begin_login(
            &control,
            &control.accounts.finish_login(challenge, code, invitation.as_deref(), &browser).await?,
        );
        Ok(Done::going_to(paths::local_or_home(fields.text("next"))))
    }
    .await;
    server::answer_form(fields, result)
}

#[component]
pub fn LoginPage() -> impl IntoView {
    let [next, invitation, after] = ["next", "invitation", "after"].map(use_query_value);
    centred(load(
        move || login_page(next.get()),
        |_| false,
        move |http| match http.get() {
            LoginOptions { needs_setup: true, .. } => setup_link_needed(),
            LoginOptions { sso_name, .. } => {
                form(sso_name, next.get(), invitation.get(), after.get() == "reset")
            }
        },
    ))
}

fn form(sso_name: Option<String>, next: String, invitation: String, after_reset: bool) -> AnyView {
    let sso = sso_button(sso_name, &next, &invitation);
    let about = if invitation.is_empty() {
        "Watch, take over and share your agents' sandboxes."
    } else {
        "Logging in accepts the invitation."
    };
    view! {
        <Panel title="Log in" about>
            {after_reset.then(|| view! { <Notice tone=Tone::Good>"Your new password is set."</Notice> })}
            {sso}
            <Form action=LogIn::PATH name="login" class="grid gap-4">
                {hidden("next", next)}
                {hidden("invitation", invitation)}
                <Field label="Email" name="email" kind="email" autocomplete="username" required=true autofocus=true />
                <Field label="Password" name="password" kind="password" autocomplete="current-password" required=true />
                <FormError />
                <Button kind=Kind::Primary submit=true>"Log in"</Button>
            </Form>
            <p class="text-center text-xs text-muted">"Locked out? Ask this server's operator for a reset link."</p>
        </Panel>
    }
    .into_any()
}

#[component]
pub fn CodePage() -> impl IntoView {
    let [challenge, next, invitation] =
        ["challenge", "next", "invitation"].map(|name| use_query_value(name).get_untracked());
    let again = paths::with_query(paths::LOGIN, &[("next", &next), ("invitation", &invitation)]);
    let panel = view! {
        <Panel title="Enter your code" about="The six digits from your authenticator, or one of your recovery codes.">
            <Form action=FinishLogin::PATH name="code" class="grid gap-4">
                {hidden("challenge", challenge)}
                {hidden("next", next)}
                {hidden("invitation", invitation)}
                <Field label="Code" name="hidden_code" autocomplete="one-time-code" mono=true required=true autofocus=true />
                <FormError />
                <Button kind=Kind::Primary submit=true>"Continue"</Button>
            </Form>
            <a class="link mx-auto" href=again>"Start again"</a>
        </Panel>
    };
    centred(panel.into_any())
}
