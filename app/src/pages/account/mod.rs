mod logins;
mod security;

use leptos::{
    prelude::*,
    server_fn::{ServerFn, codec::Json},
};
use pols_api::{ApiKey, Change, Identity, Login, Security, TotpEnrolment};
use serde::{Deserialize, Serialize};

use super::{keys, use_query_value};
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, load::load, ui::*};

#[derive(Serialize, Deserialize)]
pub struct Account {
    identity: Identity,
    security: Security,
    /// While two-step login is being set up.
    enrolment: Option<TotpEnrolment>,
    keys: Vec<ApiKey>,
    logins: Vec<Login>,
    origin: String,
}

#[server(prefix = "/fn", endpoint = "account_page", input = Json)]
async fn account_page(#[server(default)] enrol: bool) -> Result<Account, Error> {
    server::run(|control, actor| async move {
        let security = control.accounts.security(&actor).await?;
        Ok(Account {
            identity: control.accounts.identity(&actor).await?,
            enrolment: if enrol && !security.has_totp {
                Some(control.accounts.begin_totp(&actor).await?)
            } else {
                None
            },
            security,
            keys: control.keys.list_keys(&actor).await?,
            logins: control.accounts.list_logins(&actor).await?,
            origin: control.site().origin().to_owned(),
        })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "update_profile")]
async fn update_profile(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control
            .accounts
            .update_profile(&actor, fields.text("name"), fields.text("email"), fields.text(CURRENT))
            .await?;
        Ok(Done::saying("Saved."))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "delete_account")]
async fn delete_account(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.accounts.delete_account(&actor, fields.text(CURRENT)).await?;
        Ok(Done::leaving_for(crate::paths::LOGIN))
    })
    .await
}

#[component]
pub fn AccountPage() -> impl IntoView {
    let set_up = use_query_value("set-up");
    view! {
        <div class="page *:max-w-3xl">
            <PageHeader title="Account" />
            {load(move || account_page(set_up.get() == "two-step"), |change| *change == Change::Logins, account)}
        </div>
    }
}

const CURRENT: &str = "current_password";

/// Nothing for someone who has only single sign-on.
fn current_password(data: ReadSignal<Account>) -> AnyView {
    when(
        move || data.read().security.has_password,
        || {
            view! { <Field label="Current password" name=CURRENT kind="password" autocomplete="current-password" required=true /> }.into_any()
        },
    )
}

fn account(data: ReadSignal<Account>) -> AnyView {
    let login = format!("pols login --url {}", data.read().origin);
    let unavailable = data.read().identity.operator.then_some("The server needs its operator.");
    let delete = view! {
        <ActionDialog
            id="delete-account"
            text="Delete account"
            title=format!("Delete the account of {}?", data.read().identity.user.name)
            action=DeleteAccount::PATH
            confirm="Delete my account"
            danger=true
            unavailable
        >
            <p>"You leave every organization, and your logins, keys, links and personal secrets end. This cannot be undone."</p>
            {current_password(data)}
        </ActionDialog>
    };
    let names = move || data.with(|data| format!("{} {}", data.identity.user.name, data.identity.email));
    view! {
        {keyed(names, move || profile(data))}
        {keys::card(data, |data| &data.keys)}
        <Card title="Command line" about="The CLI asks for a key of its own, which you confirm in the browser.">
            <div class="px-4 pb-4"><CopyField label="Login command" text=login /></div>
        </Card>
        {security::card(data)}
        {logins::card(data)}
        <Card title="Delete your account" about="Your sandboxes stay with their organizations." action=delete.into_any() />
    }
    .into_any()
}

fn profile(data: ReadSignal<Account>) -> AnyView {
    let Identity { user, email, operator, .. } = data.read().identity.clone();
    let (name, address) = (user.name.clone(), email.clone());
    let edit = view! {
        <ActionDialog id="profile" text="Edit profile" title="Your profile" action=UpdateProfile::PATH confirm="Save">
            <Field label="Your name" name="name" value=name autocomplete="name" required=true />
            <Field label="Email" name="email" kind="email" value=address autocomplete="email" required=true />
            <Field label="Current password" name=CURRENT kind="password" autocomplete="current-password" hint="Needed only to change your email." />
        </ActionDialog>
    };
    view! {
        <Card title="Profile" action=edit.into_any()>
            <dl class="facts">
                {fact("Name", user.name)}
                {fact("Email", email)}
                {operator.then(|| fact("Server", "You are its operator."))}
            </dl>
        </Card>
    }
    .into_any()
}
