use anyhow::{Context, Result};
use clap::Subcommand;
use pols_api::{CreateInvitation, InvitationId, Member, QuotaStatus, Role};
use pols_client::Client;

use super::lifecycle::Confirmation;
use crate::{
    format::{self, bytes, money},
    output::Output,
    parse,
    table::{Table, cell},
};

/// List the org's members, invite people, change their roles and remove them
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols team ls
  pols team role member@example.com admin
  pols team invite new@example.com --role viewer

Invitations need a key for administration, which is made in the console, on the Account page.")]
pub enum Team {
    /// List the members
    Ls,
    /// Change a member's role
    Role {
        /// The member's email address or id
        member: String,
        #[arg(value_parser = parse::one_of(Role::ALL, Role::as_str))]
        role: Role,
    },
    /// Remove a member: their logins, keys and links end, and their sandboxes stay
    Rm {
        /// The member's email address or id
        member: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
    /// Print a link that admits one person; no mail is sent
    Invite {
        /// Who it is meant for; whoever opens the link can use it
        #[arg(default_value = "", hide_default_value = true)]
        note: String,
        /// The role that they get
        #[arg(long, default_value = "member", value_parser = parse::one_of(Role::ALL, Role::as_str))]
        role: Role,
        /// End it after this long [default: 7d]
        #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
        expires: Option<u64>,
    },
    /// List the invitations that can still be used
    Invitations,
    /// Withdraw an invitation
    Uninvite {
        /// Its id, from `pols team invitations`
        id: InvitationId,
    },
}

impl Team {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Invite { note, role, expires } => {
                let invitation = client
                    .create_invitation(&CreateInvitation { role, note, expires_in_seconds: expires })
                    .await?;
                out.show(&invitation, || format::inert(invitation.url.as_deref().unwrap_or_default()))?;
                out.note(&format!(
                    "It admits one person as {role}, and expires {}.",
                    format::until(invitation.expires_at)
                ));
                Ok(())
            }
            Self::Invitations => out.list(
                &client.list_invitations().await?,
                "There are no invitations. Make one with `pols team invite`.",
                ["FOR", "ROLE", "BY", "EXPIRES", "ID"],
                |one| {
                    [
                        cell(&one.note),
                        cell(one.role),
                        cell(&one.created_by.name),
                        cell(format::until(one.expires_at)),
                        cell(&one.id).dim(),
                    ]
                },
            ),
            Self::Uninvite { id } => {
                client.revoke_invitation(&id).await?;
                out.note("The invitation is withdrawn.");
                Ok(())
            }
            Self::Ls => out.list(
                &client.list_members().await?,
                "",
                ["NAME", "EMAIL", "ROLE", "JOINED", "ID"],
                |member| {
                    [
                        cell(&member.user.name),
                        cell(&member.email),
                        cell(member.role),
                        cell(format::ago(member.joined_at)),
                        cell(&member.user.id).dim(),
                    ]
                },
            ),
            Self::Role { member, role } => {
                let member = Member { role, ..find(&client.list_members().await?, &member)?.clone() };
                client.set_role(&member.user.id, &pols_api::SetRole { role }).await?;
                out.done(&member, &format!("{} now has the role {role}.", member.email))
            }
            Self::Rm { member, confirmation } => {
                let members = client.list_members().await?;
                let member = find(&members, &member)?;
                confirmation.ask(&format!("Remove {} from the org?", member.email))?;
                client.remove_member(&member.user.id).await?;
                out.done(member, &format!("{} is removed.", member.email))
            }
        }
    }
}

pub fn find<'a>(members: &'a [Member], email_or_id: &str) -> Result<&'a Member> {
    let wanted = email_or_id.trim().to_lowercase();
    let found = members.iter().find(|member| member.email == wanted || member.user.id.as_str() == wanted);
    found.with_context(|| format!("The org has no member {email_or_id:?}. `pols team ls` lists them."))
}

pub async fn quota(client: &Client, out: Output) -> Result<()> {
    let status = client.get_quota().await?;
    out.show(&status, || quota_table(&status))
}

pub fn quota_table(status: &QuotaStatus) -> String {
    let row = |name, used, limit: Option<u64>, show: &dyn Fn(u64) -> String| {
        [cell(name), cell(show(used)), cell(limit.map_or("none".into(), show))]
    };
    let (quota, cost) = (status.quota, |micros| format!("{} {}", money(micros), status.currency));
    let rows = [
        row("Running sandboxes", status.running_sandboxes, quota.running_sandboxes, &|count| {
            count.to_string()
        }),
        row("Memory", status.memory_bytes, quota.memory_bytes, &bytes),
        row("Disk", status.disk_bytes, quota.disk_bytes, &bytes),
        [cell("  for checkpoints"), cell(bytes(status.checkpoint_bytes)), cell("")],
        row("Cost this month", status.spent_micros, quota.monthly_budget_micros, &cost),
    ];
    Table::new(["QUOTA", "USED", "LIMIT"], rows).to_string()
}
