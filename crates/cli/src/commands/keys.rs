use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use pols_api::{ApiKey, CreateKey, KeyScope};
use pols_client::Client;

use super::{lifecycle::Confirmation, policy::read_rules};
use crate::{format, output::Output, parse, table::cell};

/// Make, list and revoke your API keys (needs a key for administration)
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols key create nightly --scope sandboxes --scope commands --expires 30d
  pols key ls
  pols key revoke nightly

A key for administration is made in the console, on the Account page.")]
pub enum Keys {
    /// Make a key and print it; it is not shown again
    Create {
        /// The timeline shows it beside all that the key does
        name: String,
        /// What it may use [default: all but manage]
        #[arg(long, value_parser = parse::one_of(KeyScope::ALL, KeyScope::as_str))]
        scope: Vec<KeyScope>,
        /// Let it do only what a viewer can
        #[arg(long)]
        read_only: bool,
        /// Give it the rules of tool policy in this file
        #[arg(long, value_name = "FILE")]
        rules: Option<std::path::PathBuf>,
        /// End it after this long, such as 30d [default: never]
        #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
        expires: Option<u64>,
    },
    /// List your keys, newest first
    Ls,
    /// Revoke a key, and the links that it made
    Revoke {
        /// The key's id or name
        key: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

impl Keys {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Create { name, scope, read_only, rules, expires } => {
                let request = CreateKey {
                    name,
                    scopes: Some(scope).filter(|scopes| !scopes.is_empty()),
                    read_only,
                    rules: rules.as_deref().map(read_rules).transpose()?.unwrap_or_default(),
                    expires_in_seconds: expires,
                };
                let created = client.create_key(&request).await?;
                out.show(&created, || created.secret.clone())?;
                out.note(&format!("Copy it now, since it is not shown again. Its id is {}.", created.key.id));
                Ok(())
            }
            Self::Ls => out.list(
                &client.list_keys().await?,
                "",
                ["NAME", "SCOPES", "LAST USED", "EXPIRES", "ID"],
                |key| {
                    let names = |scopes: &Vec<KeyScope>| {
                        Vec::from_iter(scopes.iter().map(|scope| scope.as_str())).join(",")
                    };
                    let scopes = key.scopes.as_ref().map_or("all".into(), names);
                    [
                        cell(&key.name),
                        cell(if key.read_only { scopes + " (read only)" } else { scopes }),
                        cell(key.last_used_at.map_or("never".into(), format::ago)),
                        cell(key.expires_at.map_or("never".into(), format::moment)),
                        cell(&key.id).dim(),
                    ]
                },
            ),
            Self::Revoke { key, confirmation } => {
                let key = find(client, &key).await?;
                confirmation.ask(&format!("Revoke the key {}?", key.name))?;
                client.revoke_key(&key.id).await?;
                out.done(&key, &format!("The key {} is revoked.", key.name))
            }
        }
    }
}

pub async fn find(client: &Client, id_or_name: &str) -> Result<ApiKey> {
    let mut keys = client.list_keys().await?;
    keys.retain(|key| key.id.as_str() == id_or_name || key.name == id_or_name);
    ensure!(keys.len() < 2, "Several of your keys are named {id_or_name:?}. Give an id from `pols key ls`.");
    keys.pop().with_context(|| format!("You have no key {id_or_name:?}. `pols key ls` lists yours."))
}
