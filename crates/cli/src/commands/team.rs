use anyhow::{Context, Result};
use clap::Subcommand;
use pols_api::{Member, Role};
use pols_client::Client;

use super::lifecycle::Confirmation;
use crate::{
    format::{self, bytes, money},
    output::Output,
    parse,
    table::{Table, cell},
};

/// List the org's members, change their roles and remove them
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols team ls
  pols team role member@example.com admin

Invitations are made on the console's Team page.")]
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
}

impl Team {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let members = client.list_members().await?;
        match self {
            Self::Ls => out.list(&members, "", ["NAME", "EMAIL", "ROLE", "JOINED", "ID"], |member| {
                [
                    cell(&member.user.name),
                    cell(&member.email),
                    cell(member.role),
                    cell(format::ago(member.joined_at)),
                    cell(&member.user.id).dim(),
                ]
            }),
            Self::Role { member, role } => {
                let member = Member { role, ..find(&members, &member)?.clone() };
                client.set_role(&member.user.id, &pols_api::SetRole { role }).await?;
                out.done(&member, &format!("{} now has the role {role}.", member.email))
            }
            Self::Rm { member, confirmation } => {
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
        row("Cost this month", status.spent_micros, quota.monthly_budget_micros, &cost),
    ];
    out.show(&status, || Table::new(["QUOTA", "USED", "LIMIT"], rows).to_string())
}
