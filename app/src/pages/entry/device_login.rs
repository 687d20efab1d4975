//! Where a person confirms `pols login`.

use leptos::{
    prelude::*,
    server_fn::{ServerFn, codec::Json},
};
use pols_api::PendingDeviceLogin;

use super::{Panel, centred};
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, load::load, pages::use_query_value, paths, ui::*};

const FORM: &str = "device-login";

/// None when there is no code to ask about.
#[server(prefix = "/fn", endpoint = "device_login_page", input = Json)]
async fn device_login_page(code: String) -> Result<Option<PendingDeviceLogin>, Error> {
    server::run(|control, actor| async move {
        Ok(if code.is_empty() { None } else { Some(control.keys.device_login(&actor, &code).await?) })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "answer_device_login")]
async fn answer_device_login(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let approve = fields.text("intent") == "approve";
        control.keys.answer_device_login(&actor, fields.text("code"), approve).await?;
        let answer = if approve { "approved" } else { "denied" };
        Ok(Done::going_to(paths::with_query(paths::DEVICE_LOGIN, &[("answer", answer)])))
    })
    .await
}

#[component]
pub fn DeviceLoginPage() -> impl IntoView {
    let (code, answer) = (use_query_value("code"), use_query_value("answer"));
    centred(load(
        move || device_login_page(code.get()),
        |_| false,
        move |pending| match (pending.get(), answer.get().as_str()) {
            (Some(pending), _) => question(pending),
            (None, "approved") => {
                answered("The CLI is logged in", "Return to your terminal. You can close this tab.")
            }
            (None, "denied") => answered("Login denied", "The CLI was given no key. You can close this tab."),
            (None, _) => code_form(),
        },
    ))
}

fn question(PendingDeviceLogin { user_code, client_name, client_address }: PendingDeviceLogin) -> AnyView {
    let code = hidden("code", &user_code);
    view! {
        <Panel
            title="Log in the CLI?"
            about="Approve only if you just ran pols login and your terminal shows this code. It gets an API key that acts as you."
        >
            <div class="rounded-lg border bg-subtle">
                <p class="py-4 text-center font-mono text-2xl font-semibold tracking-widest">{user_code}</p>
                <dl class="facts">{fact("Client", client_name)} {fact("Address", client_address)}</dl>
            </div>
            <Form action=AnswerDeviceLogin::PATH name=FORM class="grid gap-4">
                {code}
                <FormError />
                <div class="grid grid-cols-2 gap-2">
                    <Button intent="deny">"Deny"</Button>
                    <Button kind=Kind::Primary intent="approve">"Approve"</Button>
                </div>
            </Form>
        </Panel>
    }
    .into_any()
}

fn answered(title: &'static str, about: &'static str) -> AnyView {
    view! { <Panel title about><LinkButton href=paths::SANDBOXES>"Go to sandboxes"</LinkButton></Panel> }
        .into_any()
}

fn code_form() -> AnyView {
    view! {
        <Panel title="Log in the CLI" about="Run pols login, then enter the code that it shows.">
            <form class="grid gap-4" action=paths::DEVICE_LOGIN>
                <Field label="Code" name="code" mono=true required=true autofocus=true />
                <Button kind=Kind::Primary submit=true>"Continue"</Button>
            </form>
        </Panel>
    }
    .into_any()
}
