//! Gives a sandbox its entries.

use std::collections::HashSet;

use pols_api::{ErrorCode, SecretId, SecretKind, limits};
use pols_store as store;
use pols_store::{
    Store, Transaction,
    sandboxes::{SandboxRow, Variables},
    vault::EntryRow,
};

use crate::{
    Actor, Error, Result,
    authz::operations::Operation,
    vault::entry::{Named, is_usable_by},
};

/// A fork's `inherited` entries come through here too, so its maker must be allowed each. Those that the sandbox
/// has already stay.
pub(crate) async fn attach_secrets(
    database: &Store,
    tx: &mut Transaction,
    actor: &Actor,
    sandbox: &SandboxRow,
    (inherited, added): (&[String], &[String]),
    variables: &Variables,
) -> Result<()> {
    let mut seen = HashSet::new();
    let wanted: Vec<&str> =
        inherited.iter().chain(added).map(String::as_str).filter(|name| seen.insert(*name)).collect();
    if wanted.is_empty() {
        return Ok(());
    }
    Operation::UseSecret.check(actor, None)?;
    // Each may be given by its id and by its name.
    if wanted.len() > 2 * limits::SECRETS_PER_SANDBOX {
        return Err(too_many());
    }
    let named = Named::read(tx, actor, &wanted).await?;
    let present = store::vault::attached_to(tx, &sandbox.id).await?;
    let mut chosen: Vec<&EntryRow> = present.iter().collect();
    let mut bytes =
        present.iter().map(|entry| entry.value(database).map_or(0, |value| value.len())).sum::<usize>();
    for id_or_name in wanted {
        let entry = named.first(id_or_name).map_err(|error| match id_or_name.parse::<SecretId>() {
            Ok(id) => Error::forbidden(format!(
                "The vault entry {id} is not yours to use. If the source has it, ask its owner to fork."
            )),
            Err(_) => error,
        })?;
        if !is_usable_by(entry, actor) {
            return Err(Error::forbidden(format!(
                "You may not use the vault entry {}. Ask an admin to allow you.",
                entry.name
            )));
        }
        if entry.is_personal() && sandbox.owner_id != actor.user.id {
            return Err(Error::forbidden(format!(
                "{} is your personal entry, and {} is {}'s sandbox. Attach one of the org's.",
                entry.name, sandbox.name, sandbox.owner_name
            )));
        }
        match chosen
            .iter()
            .find(|other| other.name == entry.name || (other.path.is_some() && other.path == entry.path))
        {
            Some(other) if other.id == entry.id => continue,
            Some(other) => {
                return Err(Error::conflict(format!(
                    "The vault entries {} and {} have the same name or path. Attach one.",
                    other.name, entry.name
                )));
            }
            None => {}
        }
        let is_variable = entry.kind != SecretKind::File && variables.contains_key(&entry.name);
        if is_variable && !inherited.iter().any(|id| id == id_or_name) {
            return Err(both_variable_and_entry(&entry.name));
        }
        bytes += entry.value(database)?.len();
        if chosen.len() == limits::SECRETS_PER_SANDBOX || bytes > limits::SECRET_BYTES_PER_SANDBOX {
            return Err(too_many());
        }
        chosen.push(entry);
    }
    let ids: Vec<&SecretId> = chosen[present.len()..].iter().map(|entry| &entry.id).collect();
    Ok(store::vault::attach(tx, &sandbox.id, &ids).await?)
}

pub(crate) fn both_variable_and_entry(name: &str) -> Error {
    Error::conflict(format!(
        "{name} is both one of the sandbox's variables and a vault entry. Leave one of them out."
    ))
}

fn too_many() -> Error {
    let (count, kib) = (limits::SECRETS_PER_SANDBOX, limits::SECRET_BYTES_PER_SANDBOX >> 10);
    Error::new(
        ErrorCode::LimitExceeded,
        format!("A sandbox can have {count} vault entries, of {kib} KiB in all. Attach fewer."),
    )
}
