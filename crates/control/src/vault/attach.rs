//! Which entries a sandbox has, and their values on the way into it.

use pols_api::{ErrorCode, HostPattern, SandboxId, SecretKind, limits};
use sqlx::SqliteExecutor;

use super::entry::{self, EntryRow};
use crate::{
    Actor, Control, Error, Result,
    access::Operation,
    keyring::Keyring,
    sandboxes::{SandboxRow, Variables},
    secrets,
    store::{Transaction, run_each, split_words},
};

#[derive(Clone, PartialEq)]
pub(crate) struct Secret {
    pub name: String,
    pub kind: SecretKind,
    pub path: Option<String>,
    pub hosts: Vec<HostPattern>,
    /// What the sandbox sees of a bound entry. It outlasts a change of value, and tells nothing of it.
    pub placeholder: String,
    pub value: Vec<u8>,
}

/// The attached entries, without those that the sandbox's owner may no longer use.
pub(crate) async fn held_by(
    database: impl SqliteExecutor<'_>,
    keyring: &Keyring,
    sandbox: &SandboxId,
) -> Result<Vec<Secret>> {
    let query = sqlx::query_as(
        "SELECT e.id, e.name, e.kind, e.path, e.hosts, e.sealed_value
         FROM held_secrets held JOIN vault_entries e ON e.id = held.entry_id WHERE held.sandbox_id = $1 ORDER BY e.name",
    );
    let rows: Vec<(String, String, String, Option<String>, String, String)> =
        query.bind(sandbox.as_str()).fetch_all(database).await?;
    let mut held = Vec::new();
    for (id, name, kind, path, hosts, sealed) in rows {
        held.push(Secret {
            name,
            kind: kind.parse().map_err(Error::internal)?,
            path,
            hosts: split_words(&hosts),
            placeholder: format!("pols-bound-{:.32}", secrets::hash(&id)),
            value: keyring.unseal(&id, &sealed)?,
        });
    }
    Ok(held)
}

pub(crate) async fn attached_ids(transaction: &mut Transaction, sandbox: &SandboxId) -> Result<Vec<String>> {
    let query = sqlx::query_scalar("SELECT entry_id FROM sandbox_secrets WHERE sandbox_id = $1")
        .bind(sandbox.as_str());
    Ok(query.fetch_all(&mut **transaction).await?)
}

impl Control {
    /// For a new sandbox. A fork's `inherited` entries come through here too, so its maker must be allowed each.
    pub(crate) async fn attach_secrets(
        &self,
        transaction: &mut Transaction,
        actor: &Actor,
        sandbox: &SandboxId,
        (inherited, added): (&[String], &[String]),
        variables: &Variables,
    ) -> Result<()> {
        let too_much = || {
            let (count, kib) = (limits::SECRETS_PER_SANDBOX, limits::SECRET_BYTES_PER_SANDBOX >> 10);
            Error::new(
                ErrorCode::LimitExceeded,
                format!("A sandbox can have {count} vault entries, of {kib} KiB in all. Attach fewer."),
            )
        };
        let (mut chosen, mut bytes): (Vec<EntryRow>, usize) = (Vec::new(), 0);
        for id_or_name in inherited.iter().chain(added) {
            Operation::UseSecret.check(actor, None)?;
            let entry = entry::find(&mut **transaction, actor, id_or_name).await.map_err(|error| {
                let is_inherited = error.code == ErrorCode::NotFound && id_or_name.parse::<pols_api::SecretId>().is_ok();
                if is_inherited { Error::forbidden(format!("The vault entry {id_or_name} is not yours to use. If the source has it, ask its owner to fork.")) } else { error }
            })?;
            if !entry.is_usable_by(&actor.user.id, actor.role) {
                return Err(Error::forbidden(format!(
                    "You may not use the vault entry {}. Ask an admin to allow you.",
                    entry.name
                )));
            }
            match chosen
                .iter()
                .find(|other| other.name == entry.name || (other.path.is_some() && other.path == entry.path))
            {
                Some(other) if other.id == entry.id => continue,
                Some(other) => {
                    return Err(Error::conflict(format!(
                        "The vault entries {} and {} would take the same place. Attach one.",
                        other.name, entry.name
                    )));
                }
                None => {}
            }
            let is_variable = entry.kind != SecretKind::File && variables.contains_key(&entry.name);
            if is_variable && !inherited.contains(id_or_name) {
                return Err(Error::conflict(format!(
                    "{} is both one of the sandbox's variables and a vault entry. Leave one of them out.",
                    entry.name
                )));
            }
            bytes += self.keyring.unseal(entry.id.as_str(), &entry.sealed_value)?.len();
            if chosen.len() == limits::SECRETS_PER_SANDBOX || bytes > limits::SECRET_BYTES_PER_SANDBOX {
                return Err(too_much());
            }
            let insert = ["INSERT INTO sandbox_secrets (sandbox_id, entry_id) VALUES ($1, $2)"];
            run_each(transaction, &insert, &[sandbox.as_str(), entry.id.as_str()]).await?;
            chosen.push(entry);
        }
        Ok(())
    }

    pub(crate) async fn secrets_of(&self, sandbox: &SandboxRow) -> Result<Vec<Secret>> {
        held_by(self.store.read(), &self.keyring, &sandbox.id).await
    }
}
