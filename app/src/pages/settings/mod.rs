//! The org's settings, all on one page.

mod invitations;
mod members;
mod org;
mod recording;
mod rules;
mod webhook;

use leptos::{prelude::*, server_fn::codec::Json};
#[cfg(feature = "ssr")]
pub(super) use org::read_policy;
use pols_api::{ApiKey, Change, Identity, Invitation, Member, OrgEgress, QuotaStatus, Role, ToolPolicy};
pub(super) use rules::{RULES_HINT, RULES_PLACEHOLDER};
use serde::{Deserialize, Serialize};

use super::{keys, quota};
use crate::{error::Error, format, load::load, ui::*};

#[derive(Serialize, Deserialize)]
pub struct Settings {
    identity: Identity,
    members: Vec<Member>,
    /// Like the webhook, only for admins.
    invitations: Vec<Invitation>,
    webhook: Option<String>,
    /// The visitor's own.
    keys: Vec<ApiKey>,
    policy: ToolPolicy,
    quota: QuotaStatus,
    egress: OrgEgress,
    recording: pols_api::RecordingStatus,
}

impl Settings {
    fn only_for(&self, role: Role) -> Option<&'static str> {
        let reason =
            if role == Role::Owner { "Only an owner can." } else { "Only an admin or an owner can." };
        (self.identity.role < role).then_some(reason)
    }
}

#[server(prefix = "/fn", endpoint = "settings_page", input = Json)]
async fn settings_page() -> Result<Settings, Error> {
    crate::server::run(|control, actor| async move {
        let identity = control.accounts.identity(&actor).await?;
        let is_admin = identity.role >= Role::Admin;
        Ok(Settings {
            identity,
            members: control.team.list_members(&actor).await?,
            invitations: if is_admin { control.team.list_invitations(&actor).await? } else { Vec::new() },
            webhook: if is_admin { control.webhooks.webhook_url(&actor).await? } else { None },
            keys: control.keys.list_keys(&actor).await?,
            policy: control.policies.tool_policy(&actor).await?,
            quota: control.quotas.quota_status(&actor).await?,
            egress: control.egress.org_egress(&actor).await?,
            recording: control.recordings.recording_status(&actor).await?,
        })
    })
    .await
}

#[component]
pub fn SettingsPage() -> impl IntoView {
    load(
        settings_page,
        |change| matches!(change, Change::Events | Change::Sandbox { .. } | Change::Agents | Change::Inbox),
        page,
    )
}

fn page(data: ReadSignal<Settings>) -> AnyView {
    let people = (
        members::card(data),
        when(move || !data.read().invitations.is_empty(), move || invitations::card(data)),
    );
    let quota = view! {
        <Card title="Quota" about="Set by the server's operator. Sandboxes count at their full size, whatever they use.">
            <div class="border-t p-4">{move || quota::meters(&data.read().quota, true)}</div>
        </Card>
    };
    let parts = vec![
        ("members", "Members", people.into_any()),
        ("keys", "Keys and tool policy", (keys::card(data, |data| &data.keys), rules::card(data)).into_any()),
        ("network", "Network", org::network(data)),
        ("recording", "Recording", recording::card(data)),
        ("webhook", "Webhook", webhook::card(data)),
        ("quota", "Quota", quota.into_any()),
        (
            "organization",
            "Organization",
            keyed(move || data.read().identity.org.name.clone(), move || org::card(data)),
        ),
    ];
    view! {
        <div class="page">
            <PageHeader title="Org settings" about="Who is in this organization, and what its agents may do." />
            {sections(parts)}
            {invitations::dialog(data)}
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
fn role_field(org: ReadSignal<Settings>, chosen: Role) -> AnyView {
    let is_owner = org.read().identity.role == Role::Owner;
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
