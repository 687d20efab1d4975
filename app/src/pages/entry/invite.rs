//! Where an invitation leads.

use leptos::{
    prelude::*,
    server_fn::{ServerFn, codec::Json},
};
use pols_api::{InvitationOffer, Role};
use serde::{Deserialize, Serialize};

use super::{Panel, centred, new_password_field, sso_button};
#[cfg(feature = "ssr")]
use crate::server;
use crate::{
    error::Error,
    load::load,
    pages::{settings::role_rights, use_query_value},
    paths,
    ui::*,
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Invited {
    offer: InvitationOffer,
    /// The email of whoever is logged in.
    logged_in_as: Option<String>,
    /// Theirs, if they are in the org already.
    role: Option<Role>,
    sso_name: Option<String>,
}

#[server(prefix = "/fn", endpoint = "invite_page", input = Json)]
async fn invite_page(token: String) -> Result<Invited, Error> {
    let invited = async {
        let control = server::control()?;
        let offer = control.team.invitation_offer(&token).await?;
        let (mut logged_in_as, mut role) = (None, None);
        if let Ok(actor) = control.authz.console_actor(&server::tokens(&control)).await {
            logged_in_as = Some(control.accounts.identity(&actor).await?.email);
            let mut memberships = control.team.list_memberships(&actor).await?.into_iter();
            role = memberships
                .find(|membership| membership.org.id == offer.org_id)
                .map(|membership| membership.role);
        }
        Ok(Invited { offer, logged_in_as, role, sso_name: control.accounts.sso_name().await? })
    };
    server::answer(invited.await)
}

#[server(prefix = "/fn", endpoint = "accept_invitation")]
async fn accept_invitation(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.team.accept_invitation(&actor, fields.text("token")).await?;
        Ok(Done::leaving_for(paths::SANDBOXES))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "join")]
async fn join(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    let result = async {
        let control = server::control()?;
        let [name, email, password] =
            ["name", "email", "password"].map(|field| fields.text(field).to_owned());
        let member = pols_control::NewMember { name, email, password };
        super::begin_login(
            &control,
            &control.team.join(fields.text("token"), member, &server::browser()?).await?,
        );
        Ok(Done::leaving_for(paths::SANDBOXES))
    }
    .await;
    server::answer_form(fields, result)
}

#[component]
pub fn InvitePage() -> impl IntoView {
    let token = use_query_value("token");
    centred(load(
        move || invite_page(token.get()),
        |_| false,
        move |invited| panel(token.get(), invited.get()),
    ))
}

fn panel(token: String, Invited { offer, logged_in_as, role, sso_name }: Invited) -> AnyView {
    let about = format!("{} invited you as {}. {}", offer.invited_by, offer.role, role_rights(offer.role));
    let effect = role.map(|role| match role < offer.role {
        true => format!("You are in it already. Accepting changes your role from {role} to {}.", offer.role),
        false => {
            format!("You are in it already, as {role}. You keep that role, and the invitation stays unused.")
        }
    });
    let confirm = if role >= Some(offer.role) { "Open the organization" } else { "Accept invitation" };
    let way_in = match logged_in_as {
        Some(email) => view! {
            <Form action=AcceptInvitation::PATH name="accept" class="grid gap-4">
                {hidden("token", token)}
                <p class="wrap-anywhere">"You are logged in as " <span class="font-medium">{email}</span> "."</p>
                {effect.map(|effect| view! { <Notice>{effect}</Notice> })}
                <FormError />
                <Button kind=Kind::Primary submit=true>{confirm}</Button>
            </Form>
        }
        .into_any(),
        None => new_account(token, sso_name),
    };
    view! { <Panel title=format!("Join {}", offer.org_name) about>{way_in}</Panel> }.into_any()
}

fn new_account(token: String, sso_name: Option<String>) -> AnyView {
    let (sso, login) =
        (sso_button(sso_name, "", &token), paths::with_query(paths::LOGIN, &[("invitation", &token)]));
    view! {
        {sso}
        <Form action=Join::PATH name="join" class="grid gap-4">
            {hidden("token", token)}
            <Field label="Your name" name="name" autocomplete="name" required=true autofocus=true />
            <Field label="Email" name="email" kind="email" autocomplete="username" required=true />
            {new_password_field("Password")}
            <FormError />
            <Button kind=Kind::Primary submit=true>"Create account"</Button>
        </Form>
        <p class="text-center text-muted">"Already have an account? " <a class="link" href=login>"Log in"</a></p>
    }
    .into_any()
}
