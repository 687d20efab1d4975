use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use pols_api::{NameOrg, OrgOverview, Quota, SetWebhook};
use pols_client::Client;

use super::team::quota_table;
use crate::{
    format::{bytes, inert},
    output::Output,
    parse,
    table::cell,
};

/// Rename the org, and as the operator list orgs, create them and set their quotas
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols org ls
  pols org create Research
  pols org quota Research --running 10 --memory 64GiB --budget none")]
pub enum Orgs {
    /// List the server's orgs (operator only)
    Ls,
    /// Create an org, with yourself as its owner (operator only)
    Create {
        /// The org's name
        name: String,
    },
    /// Rename this key's org
    Rename {
        /// The new name
        name: String,
    },
    /// Show an org's quota, or change the parts that are given; none removes one (operator only)
    Quota {
        /// The org's name or id
        org: String,
        /// Running sandboxes
        #[arg(long, value_name = "N", value_parser = |text: &str| or_none(text, parse::count))]
        running: Option<Limit>,
        /// Memory of those that run, such as 64GiB
        #[arg(long, value_name = "SIZE", value_parser = |text: &str| or_none(text, parse::bytes))]
        memory: Option<Limit>,
        /// Disks, templates and volumes, such as 1TiB
        #[arg(long, value_name = "SIZE", value_parser = |text: &str| or_none(text, parse::bytes))]
        disk: Option<Limit>,
        /// Cost in each month, such as 250.00
        #[arg(long, value_name = "AMOUNT", value_parser = |text: &str| or_none(text, parse::micros))]
        budget: Option<Limit>,
    },
}

#[derive(Clone)]
pub struct Limit(Option<u64>);

fn or_none(text: &str, read: fn(&str) -> Result<u64, String>) -> Result<Limit, String> {
    (text != "none").then(|| read(text)).transpose().map(Limit).map_err(|expected| expected + ", or none")
}

impl Orgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Ls => out.list(
                &client.list_orgs().await?,
                "",
                ["NAME", "MEMBERS", "RUNNING", "MEMORY", "DISK", "ID"],
                |one| {
                    let OrgOverview { org, members, usage } = one;
                    let (memory, disk) = (bytes(usage.memory_bytes), bytes(usage.disk_bytes));
                    [
                        cell(&org.name),
                        cell(members),
                        cell(usage.running_sandboxes),
                        cell(memory),
                        cell(disk),
                        cell(&org.id).dim(),
                    ]
                },
            ),
            Self::Create { name } => {
                let org = client.create_org(&NameOrg { name }).await?;
                out.show(&org, || org.id.to_string())
            }
            Self::Rename { name } => {
                let org = client.rename_org(&NameOrg { name }).await?;
                out.done(&org, &format!("The org is now {}.", org.name))
            }
            Self::Quota { org, running, memory, disk, budget } => {
                let OrgOverview { org, mut usage, .. } = find(client, &org).await?;
                let part = |given: Option<Limit>, present| given.map_or(present, |given| given.0);
                let quota = Quota {
                    running_sandboxes: part(running, usage.quota.running_sandboxes),
                    memory_bytes: part(memory, usage.quota.memory_bytes),
                    disk_bytes: part(disk, usage.quota.disk_bytes),
                    monthly_budget_micros: part(budget, usage.quota.monthly_budget_micros),
                };
                if quota != usage.quota {
                    usage = client.set_quota(&org.id, &quota).await?;
                }
                out.show(&usage, || quota_table(&usage))
            }
        }
    }
}

async fn find(client: &Client, id_or_name: &str) -> Result<OrgOverview> {
    let mut orgs = client.list_orgs().await?;
    orgs.retain(|one| one.org.id.as_str() == id_or_name || one.org.name == id_or_name);
    ensure!(orgs.len() < 2, "Several orgs are named {id_or_name:?}. Give an id from `pols org ls`.");
    orgs.pop().with_context(|| format!("There is no org {id_or_name:?}. `pols org ls` lists them."))
}

/// Set where the org hears that an agent waits for a person (needs a key for administration)
#[derive(Subcommand)]
#[command(after_help = "Examples:\n  pols webhook set https://example.com/hooks/pols\n  pols webhook test")]
pub enum Webhook {
    /// Print its address
    Get,
    /// Set its address, and print its new signing secret
    Set {
        /// An http or https address
        url: String,
    },
    /// Send it a test message
    Test,
    /// Remove it
    Rm,
}

impl Webhook {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let note = match self {
            Self::Get => {
                let webhook = client.get_webhook().await?;
                return match &webhook.url {
                    Some(url) => out.show(&webhook, || inert(url)),
                    None => {
                        out.done(&webhook, "The org has no webhook. Set one with `pols webhook set URL`.")
                    }
                };
            }
            Self::Set { url } => {
                let webhook = client.set_webhook(&SetWebhook { url }).await?;
                out.show(&webhook, || webhook.secret.clone().unwrap_or_default())?;
                "Deliveries are signed with this secret, which is not shown again."
            }
            Self::Test => client.test_webhook().await.map(|()| "The webhook accepted the test message.")?,
            Self::Rm => client.remove_webhook().await.map(|()| "The webhook is removed.")?,
        };
        out.note(note);
        Ok(())
    }
}
