use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Invitation, Role};

use super::{Settings, role_field};
#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, format, ui::*};

pub(super) const DIALOG: &str = "invite";

#[server(prefix = "/fn", endpoint = "create_invitation")]
async fn create_invitation(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let request = pols_api::CreateInvitation {
            role: super::read_role(&fields)?,
            note: fields.text("note").to_owned(),
            expires_in_seconds: fields.optional("expiry", "a number of seconds")?,
        };
        let value = control.team.create_invitation(&actor, request).await?.url;
        Ok(Done { value, ..Done::saying("Made the invitation. Copy its link and pass it on.") })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "revoke_invitation")]
async fn revoke_invitation(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control
            .team
            .revoke_invitation(&actor, &fields.parse("invitation", "the id of an invitation")?)
            .await?;
        Ok(Done::saying("Withdrew the invitation."))
    })
    .await
}

pub(super) fn dialog(org: ReadSignal<Settings>) -> AnyView {
    let lifetimes =
        options(&[("3600", "1 hour"), ("86400", "1 day"), ("604800", "7 days"), ("2592000", "30 days")]);
    view! {
        <FormDialog id=DIALOG title="Invite someone" action=CreateInvitation::PATH confirm="Create invitation">
            <Field label="Who it is for" name="note" hint="A note for you. No mail is sent, and whoever opens the link can use it, once." autofocus=true />
            {role_field(org, Role::Member)}
            <Select label="Expires after" name="expiry" options=lifetimes value="604800" />
        </FormDialog>
    }
    .into_any()
}

pub(super) fn card(org: ReadSignal<Settings>) -> AnyView {
    view! {
        <Card title="Invitations" about="Each link admits one person.">
            <ul>{each(org, |org| &org.invitations, |invitation| invitation.id.to_string(), row)}</ul>
        </Card>
    }
    .into_any()
}

fn row(invitation: &Invitation) -> AnyView {
    let Invitation { id, role, note, url, created_by, expires_at } = invitation.clone();
    let name = if note.is_empty() { "whoever has the link".to_owned() } else { note };
    let (title, question) = (format!("For {name}"), format!("Withdraw the invitation for {name}?"));
    let badges = view! { <Badge>{format::capitalized(role.as_str())}</Badge> }.into_any();
    let detail =
        view! { {format!("From {} · Expires ", created_by.name)} {relative_time(expires_at)} }.into_any();
    let (dialog, unavailable) = (format!("withdraw-{id}"), url.is_none().then_some("Only an owner can."));
    view! {
        <Item symbol=icon("icon-[mail]") title badges detail>
            {url.map(|text| view! { <div class="w-52 @2xl:w-72"><CopyField label="Invitation link" text /></div> })}
            <ActionDialog id=dialog text="Withdraw" title=question action=RevokeInvitation::PATH confirm="Withdraw invitation" danger=true unavailable>
                {hidden("invitation", id)}
                <p>"Its link stops working."</p>
            </ActionDialog>
        </Item>
    }
    .into_any()
}
