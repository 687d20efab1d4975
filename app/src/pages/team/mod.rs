//! The org: its people, its quota and its settings.

mod invitations;
mod members;
mod org;
mod recording;

use leptos::{prelude::*, server_fn::codec::Json};
#[cfg(feature = "ssr")]
pub(super) use org::read_policy;
use pols_api::{Change, Identity, Invitation, Member, OrgEgress, QuotaStatus, Role};
use serde::{Deserialize, Serialize};

use super::quota;
use crate::{error::Error, format, load::load, ui::*};

#[derive(Serialize, Deserialize)]
pub struct Team {
    identity: Identity,
    members: Vec<Member>,
    /// Empty for those who may not invite.
    invitations: Vec<Invitation>,
    quota: QuotaStatus,
    egress: OrgEgress,
    recording: pols_api::RecordingStatus,
}

impl Team {
    fn only_for(&self, role: Role) -> Option<&'static str> {
        let reason =
            if role == Role::Owner { "Only an owner can." } else { "Only an admin or an owner can." };
        (self.identity.role < role).then_some(reason)
    }
}

#[server(prefix = "/fn", endpoint = "team_page", input = Json)]
async fn team_page() -> Result<Team, Error> {
    crate::server::run(|control, actor| async move {
        let identity = control.accounts.identity(&actor).await?;
        Ok(Team {
            invitations: if identity.role >= Role::Admin {
                control.team.list_invitations(&actor).await?
            } else {
                Vec::new()
            },
            identity,
            members: control.team.list_members(&actor).await?,
            quota: control.quotas.quota_status(&actor).await?,
            egress: control.egress.org_egress(&actor).await?,
            recording: control.recordings.recording_status(&actor).await?,
        })
    })
    .await
}

#[component]
pub fn TeamPage() -> impl IntoView {
    load(team_page, |change| matches!(change, Change::Events | Change::Sandbox { .. }), page)
}

fn page(team: ReadSignal<Team>) -> AnyView {
    let unavailable = team.read().only_for(Role::Admin);
    view! {
        <div class="page *:max-w-4xl">
            <PageHeader title="Team" about="Who is in this organization, and what it may use.">
                <Button kind=Kind::Primary icon="icon-[user-plus]" opens=invitations::DIALOG palette="Invite someone" unavailable>"Invite"</Button>
            </PageHeader>
            {when(move || !team.read().invitations.is_empty(), move || invitations::card(team))}
            {members::card(team)}
            <Card title="Quota" about="Set by the server's operator. Sandboxes count at their full size, whatever they use.">
                <div class="border-t p-4">{move || quota::meters(&team.read().quota, true)}</div>
            </Card>
            {org::network(team)}
            {recording::card(team)}
            {keyed(move || team.read().identity.org.name.clone(), move || org::card(team))}
            {invitations::dialog(team)}
        </div>
    }
    .into_any()
}

pub(super) fn role_rights(role: Role) -> &'static str {
    match role {
        Role::Viewer => "Viewers watch every sandbox.",
        Role::Member => "Members watch every sandbox, and make and control their own.",
        Role::Admin => "Admins control every sandbox, and manage people, policy and the vault.",
        Role::Owner => "Owners also manage admins and the organization itself.",
    }
}

/// The roles that the person at the keyboard may give.
fn role_field(team: ReadSignal<Team>, chosen: Role) -> AnyView {
    let is_owner = team.read().identity.role == Role::Owner;
    let roles = Role::ALL.iter().filter(|role| is_owner || **role < Role::Admin);
    let choices = roles
        .map(|role| Choice::new(role.as_str(), &format::capitalized(role.as_str()), role_rights(*role)))
        .collect();
    view! { <Choices label="Role" name="role" choices value=chosen.as_str() /> }.into_any()
}

#[cfg(feature = "ssr")]
fn read_role(fields: &Fields) -> Result<Role, pols_api::Problem> {
    fields.parse("role", "viewer, member, admin or owner")
}
