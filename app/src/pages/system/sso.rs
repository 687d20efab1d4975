use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::SsoProvider;

use super::System;
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, ui::*};

#[server(prefix = "/fn", endpoint = "configure_sso")]
async fn configure_sso(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let [name, issuer, client_id] =
            ["name", "issuer", "client_id"].map(|field| fields.text(field).to_owned());
        control
            .accounts
            .configure_sso(&actor, SsoProvider { name, issuer, client_id }, fields.text("hidden_secret"))
            .await?;
        Ok(Done::saying("The provider answered, and single sign-on is on."))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "remove_sso")]
async fn remove_sso(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, _| async move {
        control.accounts.remove_sso(&actor).await?;
        Ok(Done::saying("Single sign-on is off."))
    })
    .await
}

pub(super) fn item(data: ReadSignal<System>) -> AnyView {
    let state = move || {
        data.read()
            .sso
            .as_ref()
            .map(|sso| format!("{} {} {}", sso.name, sso.issuer, sso.client_id))
            .unwrap_or_default()
    };
    keyed(state, move || data.with(|data| settings(data.sso.clone(), data.sso_redirect_url.clone())))
}

fn settings(provider: Option<SsoProvider>, redirect_url: String) -> AnyView {
    let is_on = provider.is_some();
    let (name, issuer, client_id) =
        provider.map(|sso| (sso.name, sso.issuer, sso.client_id)).unwrap_or_default();
    let detail = if is_on {
        format!("{name}, at {issuer}")
    } else {
        "Let people log in through an OpenID Connect provider.".to_owned()
    };
    let badges = is_on.then(|| view! { <Badge tone=Tone::Good>"On"</Badge> }).into_any();
    let turn_off = is_on.then(|| view! {
        <ActionDialog id="remove-sso" text="Turn off" title="Turn single sign-on off?" action=RemoveSso::PATH confirm="Turn it off" danger=true>
            <p>"People who have no password will need a reset link from you."</p>
        </ActionDialog>
    });
    view! {
        <Item symbol=icon("icon-[building-2]") title="Single sign-on" badges detail=detail.into_any()>
            <ActionDialog id="configure-sso" text="Configure" object="single sign-on" title="Single sign-on" action=ConfigureSso::PATH confirm="Check and save">
                <div class="grid gap-1.5">
                    <p class="text-muted">"Register pols with your provider as a web application, with this redirect URL."</p>
                    <CopyField label="Redirect URL" text=redirect_url />
                </div>
                <Field label="Name" name="name" value=name hint="For the login button." required=true autofocus=true />
                <Field label="Issuer" name="issuer" kind="url" value=issuer placeholder="https://id.example.com" mono=true required=true />
                <Field label="Client id" name="client_id" value=client_id mono=true required=true />
                <Field label="Client secret" name="hidden_secret" kind="password" autocomplete="new-password" hint="Give it each time you save. Leave it empty for a public client." />
            </ActionDialog>
            {turn_off}
        </Item>
    }
    .into_any()
}
