//! Private entry. It is a row, which only its holder or an admin removes; a lost connection, a stop and
//! a restart of the server leave it. The lease and the guest follow that row.

use pols_api::PrivateEntry;
use pols_store as store;
use pols_store::{
    leases::{PrivateEntryRow, StoredEntry},
    sandboxes::SandboxRow,
};
use pols_supervisor::lease::LeaseError;

use crate::{Actor, Error, Result, authz::operations::Operation, sessions::takeover::Takeover};

impl Takeover {
    /// The org's, oldest first.
    pub async fn list_private_entries(&self, actor: &Actor) -> Result<Vec<PrivateEntry>> {
        self.authz.permit(actor, Operation::ReadHelp).await?;
        let rows = store::leases::private_entries(&mut self.store.read(), &actor.org).await?;
        let listed = |row: PrivateEntryRow| PrivateEntry {
            abandoned: !self
                .supervisor
                .handle(&row.sandbox_id)
                .is_some_and(|handle| handle.lease().has_connected_holder()),
            can_end: ending(row.holder_id == actor.identity()).check(actor, Some(&row.owner_id)).is_ok(),
            sandbox_id: row.sandbox_id,
            sandbox_name: row.sandbox_name,
            holder: row.holder_name,
            started_at: row.started_at,
        };
        Ok(rows.into_iter().map(listed).collect())
    }

    /// Returns once others are cut off and the guest has frozen what agents started.
    pub(super) async fn begin_private_entry(&self, actor: &Actor, sandbox: &SandboxRow) -> Result<()> {
        let (permit, _) = self.authz.permit_on(actor, Operation::BeginPrivacy, sandbox.id.as_str()).await?;
        self.supervisor.running(sandbox)?.require_current_guest().await?;
        let help = self
            .change_lease(sandbox, |lease, _| lease.choose(actor.identity(), |_| ()))
            .await
            .map(|((), help)| help)?;
        let mut tx = self.store.begin().await?;
        match store::sandboxes::get(&mut tx, &sandbox.id).await?.private_entry {
            Some(entry) if entry.holder_id == actor.identity() => return Ok(()),
            Some(entry) => return Err(LeaseError::HeldBy(entry.holder_name).into()),
            None => {}
        }
        let entry =
            StoredEntry { holder_id: actor.identity().to_owned(), holder_name: actor.name(), help_id: help };
        store::leases::begin_private_entry(&mut tx, &sandbox.id, &entry).await?;
        permit.commit(tx, "").await
    }

    /// Returns once the guest has emptied the clipboard and thawed what was frozen.
    pub(super) async fn end_private_entry(&self, actor: &Actor, sandbox: &SandboxRow) -> Result<()> {
        let Some(entry) = sandbox.private_entry.clone() else { return Ok(()) };
        let operation = ending(entry.holder_id == actor.identity());
        operation.check(actor, Some(&sandbox.owner_id)).map_err(|_| {
            Error::forbidden(format!(
                "Only {} or an admin can end this private entry. Ask one.",
                entry.holder_name
            ))
        })?;
        let (permit, _) = self.authz.permit_on(actor, operation, sandbox.id.as_str()).await?;
        let mut tx = self.store.begin().await?;
        store::leases::end_private_entry(&mut tx, &sandbox.id, &entry.holder_id).await?;
        permit.commit(tx, &entry.holder_name).await
    }
}

fn ending(is_own: bool) -> Operation {
    if is_own { Operation::EndOwnPrivacy } else { Operation::EndAnyPrivacy }
}
