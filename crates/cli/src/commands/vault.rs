use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use clap::{Args, Subcommand};
use pols_api::{EmptyValues, Hidden, ImportSecrets, SecretAccess, SecretKind, SetSecret, VaultEntry};
use pols_client::Client;
use serde::Serialize;

use super::{lifecycle::Confirmation, team};
use crate::{environment::Expansion, format, output::Output, parse, secret_input, table::cell};

/// Keep secrets that sandboxes can use and nobody can read back
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols vault set ANTHROPIC_API_KEY
  pols vault set GITHUB_TOKEN --kind bound --host api.github.com --org < token.txt
  pols vault set deploy-key --kind file --path '~/.ssh/id_ed25519' < id_ed25519
  pols vault import .env --dry-run
  pols new --secret ANTHROPIC_API_KEY")]
pub enum Vault {
    Set(Set),
    Import(Import),
    /// List the org's entries and your own
    Ls,
    /// Delete an entry, and withdraw it from the sandboxes that have it
    Rm {
        /// The entry's name or id; a name means your own entry before the org's
        name: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

impl Vault {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let entries = client.list_secrets().await?;
        match self {
            Self::Set(command) => command.run(client, &entries, out).await,
            Self::Import(command) => command.run(client, &entries, out).await,
            Self::Ls => out.list(
                &entries,
                "The vault is empty. Add to it with `pols vault set NAME`.",
                ["NAME", "KIND", "ACCESS", "SANDBOXES", "CHANGED", "ID"],
                |entry| {
                    let place = entry.path.clone().unwrap_or_else(|| entry.hosts.join(","));
                    [
                        cell(&entry.name),
                        cell(format!("{} {place}", entry.kind).trim_end()),
                        cell(entry.access),
                        cell(if entry.sandboxes.is_empty() { "-".into() } else { entry.sandboxes.join(",") }),
                        cell(format!("{} by {}", format::ago(entry.changed_at), entry.changed_by.name)),
                        cell(&entry.id).dim(),
                    ]
                },
            ),
            Self::Rm { name, confirmation } => {
                let entry = entries.iter().find(|entry| is_named(entry, &name));
                let entry = entry.with_context(|| {
                    format!("There is no vault entry {name:?}. `pols vault ls` lists them.")
                })?;
                let whose = if entry.access == SecretAccess::Personal { "your" } else { "the org's" };
                confirmation.ask(&format!("Delete {whose} vault entry {}?", entry.name))?;
                client.delete_secret(entry.id.as_str()).await?;
                out.done(entry, &format!("{} is deleted.", entry.name))
            }
        }
    }
}

fn is_named(entry: &VaultEntry, name: &str) -> bool {
    entry.name == name || entry.id.as_str() == name
}

#[derive(Args)]
struct Ownership {
    /// Set the org's entry, which all members may use if it is new
    #[arg(long, conflicts_with = "access")]
    org: bool,
    /// Who may attach it; restricted means admins [default: as before, or personal]
    #[arg(long, value_parser = parse::one_of(SecretAccess::ALL, SecretAccess::as_str))]
    access: Option<SecretAccess>,
}

impl Ownership {
    /// The entry that setting `name` would change.
    fn existing<'a>(&self, entries: &'a [VaultEntry], name: &str) -> Option<&'a VaultEntry> {
        let access = if self.org { Some(SecretAccess::Members) } else { self.access };
        entries.iter().find(|entry| is_named(entry, name) && entry.is_set_at(access))
    }

    /// `--org` never opens a restricted entry to all members.
    fn access(&self, existing: Option<&VaultEntry>) -> Option<SecretAccess> {
        if self.org {
            Some(existing.map_or(SecretAccess::Members, |entry| entry.access))
        } else {
            self.access
        }
    }
}

/// Make or change an entry, with its value from stdin
#[derive(Args)]
pub struct Set {
    /// The variable's or file's name, or an entry's id
    name: String,
    /// A variable, a file, or a placeholder that becomes the value in HTTPS requests to its hosts
    #[arg(long, value_parser = parse::one_of(SecretKind::ALL, SecretKind::as_str))]
    kind: Option<SecretKind>,
    /// For a bound entry: a host that gets the value, such as api.example.com or *.example.com
    #[arg(long, value_delimiter = ',')]
    host: Vec<String>,
    /// For a file: where the sandbox sees it
    #[arg(long)]
    path: Option<String>,
    #[command(flatten)]
    ownership: Ownership,
    /// Restrict the org's entry to admins and the members given
    #[arg(long, value_name = "EMAIL", value_delimiter = ',', conflicts_with = "access")]
    allow: Vec<String>,
    /// Change only who may use it
    #[arg(long)]
    keep_value: bool,
}

impl Set {
    async fn run(mut self, client: &Client, entries: &[VaultEntry], out: Output) -> Result<()> {
        let mut allowed_users = None;
        if !self.allow.is_empty() {
            self.ownership = Ownership { org: false, access: Some(SecretAccess::Restricted) };
            let members = client.list_members().await?;
            let ids = self.allow.iter().map(|email| Ok(team::find(&members, email)?.user.id.clone()));
            allowed_users = Some(ids.collect::<Result<_>>()?);
        }
        let existing = self.ownership.existing(entries, &self.name);
        let kind = self.kind.or(existing.map(|entry| entry.kind));
        let is_file = kind.map_or(self.path.is_some(), |kind| kind == SecretKind::File);
        let what = format!("The value of {}", format::inert(&self.name));
        let value = match (self.keep_value, is_file) {
            (true, _) => None,
            (false, true) => Some(Hidden(STANDARD.encode(secret_input::bytes(&what)?))),
            (false, false) => Some(Hidden(secret_input::text(&what)?)),
        };
        let request = SetSecret {
            value,
            base64: is_file,
            kind: self.kind,
            path: self.path,
            hosts: Some(self.host).filter(|hosts| !hosts.is_empty()),
            access: self.ownership.access(existing),
            allowed_users,
        };
        let entry = client.set_secret(&self.name, &request).await?;
        let next = match entry.sandboxes.as_slice() {
            [] => format!("Attach it with `pols new --secret {}`.", entry.name),
            sandboxes => format!("It is attached to {}.", sandboxes.join(", ")),
        };
        out.done(&entry, &format!("{} is set ({}, {}). {next}", entry.name, entry.kind, entry.access))
    }
}

/// Set an entry for each variable of a .env file: all of them, or none
#[derive(Args)]
pub struct Import {
    /// A .env file
    file: PathBuf,
    #[command(flatten)]
    ownership: Ownership,
    #[command(flatten)]
    expansion: Expansion,
    /// What NAME= does to a value that the vault has [default: refuse the import]
    #[arg(long, value_parser = parse::one_of(EmptyValues::ALL, EmptyValues::as_str))]
    empty: Option<EmptyValues>,
    /// Only show the names that would be set
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    confirmation: Confirmation,
}

#[derive(Serialize)]
struct Preview<'a> {
    name: &'a str,
    /// The access of the entry whose value would be replaced.
    replaces: Option<SecretAccess>,
    empty: bool,
}

impl Preview<'_> {
    fn change(&self, empty: Option<EmptyValues>) -> String {
        match (self.replaces, self.empty, empty) {
            (None, ..) => "new".to_owned(),
            (Some(access), false, _) => format!("replaces ({access})"),
            (Some(access), true, Some(EmptyValues::Overwrite)) => format!("empties ({access})"),
            (Some(_), true, Some(EmptyValues::Skip)) => "empty, skipped".to_owned(),
            (Some(access), true, None) => {
                format!("empty ({access}): choose with --empty skip or --empty overwrite")
            }
        }
    }
}

impl Import {
    async fn run(self, client: &Client, entries: &[VaultEntry], out: Output) -> Result<()> {
        let values = self.expansion.read_file(&self.file)?;
        ensure!(!values.is_empty(), "{} sets no variables.", self.file.display());
        let replaces = |name| self.ownership.existing(entries, name).map(|entry| entry.access);
        let preview: Vec<_> = values
            .iter()
            .map(|(name, value)| Preview { name, replaces: replaces(name), empty: value.is_empty() })
            .collect();
        if let Some(restricted) = preview.iter().find(|item| item.replaces == Some(SecretAccess::Restricted))
        {
            ensure!(
                !self.ownership.org,
                "The org's {} is restricted. Choose with --access in place of --org.",
                restricted.name
            );
        }
        if self.dry_run || !out.json {
            out.list(&preview, "", ["NAME", "CHANGE"], |item| {
                [cell(item.name), cell(item.change(self.empty))]
            })?;
        }
        if self.dry_run {
            return Ok(());
        }
        self.confirmation.ask(&format!("Set {} in the vault?", values.len()))?;
        let values = values.into_iter().map(|(name, value)| (name, Hidden(value))).collect();
        let imported = client
            .import_secrets(&ImportSecrets { values, access: self.ownership.access(None), empty: self.empty })
            .await?;
        out.done(&imported, &format!("Imported {}.", imported.len()))
    }
}
