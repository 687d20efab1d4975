//! Finding entries, and who may see, use and manage each.

use std::collections::HashMap;

use pols_api::{NextOperation, Person, Role, SecretAccess, VaultEntry, text::quoted};
use pols_store as store;
use pols_store::{Db, Store, vault::EntryRow};

use crate::{
    Actor, Error, Result,
    authz::{Authz, operations::Operation},
};

pub(crate) fn is_usable_by(entry: &EntryRow, actor: &Actor) -> bool {
    // Nobody is shown another's personal entries.
    actor.role >= Role::Member
        && (entry.access != SecretAccess::Restricted
            || actor.role >= Role::Admin
            || entry.allowed_users.iter().any(|allowed| allowed.id == actor.user.id))
}

pub(super) fn seen_by(entry: EntryRow, actor: &Actor) -> VaultEntry {
    VaultEntry {
        can_use: is_usable_by(&entry, actor),
        can_manage: setting(entry.is_personal()).check(actor, None).is_ok(),
        allowed_users: entry.allowed_users,
        sandboxes: entry.sandbox_names,
        id: entry.id,
        name: entry.name,
        kind: entry.kind,
        path: entry.path,
        hosts: entry.hosts.iter().map(ToString::to_string).collect(),
        access: entry.access,
        changed_by: Person { id: entry.changed_by, name: entry.changed_by_name },
        changed_at: entry.changed_at,
    }
}

pub(super) fn setting(personal: bool) -> Operation {
    if personal { Operation::SetOwnSecret } else { Operation::SetOrgSecret }
}

pub(super) fn deleting(personal: bool) -> Operation {
    if personal { Operation::DeleteOwnSecret } else { Operation::DeleteOrgSecret }
}

#[derive(Clone)]
pub struct Vault {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
}

impl Vault {
    /// The org's entries and the actor's own, by name. Nobody sees another's personal entries.
    pub async fn list_secrets(&self, actor: &Actor) -> Result<Vec<VaultEntry>> {
        self.authz.permit(actor, Operation::ListSecrets).await?;
        let rows = store::vault::visible(&mut self.store.read(), &actor.org, &actor.user.id, None).await?;
        Ok(rows.into_iter().map(|row| seen_by(row, actor)).collect())
    }

    /// Seals everything under a new key and retires the old.
    pub async fn rotate_vault_key(&self, actor: &Actor) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::RotateVaultKey).await?;
        Ok(self.store.rotate_key(permit.event("")).await?)
    }
}

/// The entries that a request names, read in one query.
pub(super) struct Named(HashMap<String, Vec<EntryRow>>);

impl Named {
    pub async fn read(db: &mut Db, actor: &Actor, ids_or_names: &[&str]) -> Result<Self> {
        let mut entries = HashMap::<String, Vec<EntryRow>>::new();
        for row in store::vault::visible(db, &actor.org, &actor.user.id, Some(ids_or_names)).await? {
            entries.insert(row.id.to_string(), vec![row.clone()]);
            entries.entry(row.name.clone()).or_default().push(row);
        }
        Ok(Self(entries))
    }

    /// Where the person's entry and the org's share a name, the person's comes first.
    pub fn all(&self, id_or_name: &str) -> &[EntryRow] {
        self.0.get(id_or_name).map_or(&[], Vec::as_slice)
    }

    pub fn first(&self, id_or_name: &str) -> Result<&EntryRow> {
        self.all(id_or_name).first().ok_or_else(|| {
            Error::not_found(format!("There is no vault entry {}. Check the name.", quoted(id_or_name)))
                .next(NextOperation::ListSecrets)
        })
    }
}
