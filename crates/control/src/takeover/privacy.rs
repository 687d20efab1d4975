//! Private entry. It is a row, which only its holder or an admin removes; a lost connection, a stop and
//! a restart of the server leave it. The lease and the guest follow that row.

use pols_api::{HelpId, PrivateEntry, SandboxId, Timestamp, UserId};
use serde::Deserialize;
use sqlx::FromRow;

use super::{
    Desk,
    lease::{Foul, Party},
};
use crate::{Actor, Control, Error, Result, access::Operation, sandboxes::SandboxRow, store::run_each};

#[derive(Default, Deserialize)]
pub(crate) struct StoredEntry {
    pub holder_id: String,
    pub holder_name: String,
    pub help_id: Option<HelpId>,
}

impl StoredEntry {
    pub fn is_held_by(&self, actor: &Actor) -> bool {
        self.holder_id == actor.identity()
    }

    pub(super) fn party(&self) -> Party {
        Party { id: self.holder_id.clone(), name: self.holder_name.clone() }
    }
}

#[derive(FromRow)]
struct ListedRow {
    #[sqlx(try_from = "String")]
    sandbox_id: SandboxId,
    sandbox_name: String,
    #[sqlx(try_from = "String")]
    owner_id: UserId,
    holder_id: String,
    holder_name: String,
    #[sqlx(try_from = "i64")]
    started_at: Timestamp,
}

impl Control {
    /// The org's, oldest first.
    pub async fn list_private_entries(&self, actor: &Actor) -> Result<Vec<PrivateEntry>> {
        self.permit(actor, Operation::ReadHelp)?;
        let query = sqlx::query_as(
            "SELECT p.*, s.name AS sandbox_name, s.owner_id FROM private_entries p JOIN sandboxes s ON s.id = p.sandbox_id
             WHERE s.org_id = $1 AND s.desired_state <> 'deleted' ORDER BY p.started_at",
        );
        let rows: Vec<ListedRow> = query.bind(actor.org.as_str()).fetch_all(self.store.read()).await?;
        let listed = |row: ListedRow| PrivateEntry {
            abandoned: !self.live.get(&row.sandbox_id).is_some_and(|live| live.lease.borrow().is_attended()),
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
        let (permit, _) = self.permit_on(actor, Operation::BeginPrivacy, sandbox.id.as_str()).await?;
        self.require_current_guest(sandbox).await?;
        let help = self
            .change_lease(sandbox, |lease, _| lease.choose(actor.identity(), |_| ()))
            .await
            .map(|((), help)| help)?;
        let mut transaction = self.store.begin().await?;
        let insert = sqlx::query(
            "INSERT INTO private_entries (sandbox_id, holder_id, holder_name, help_id, started_at)
             VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
        )
        .bind(sandbox.id.as_str())
        .bind(actor.identity())
        .bind(actor.name())
        .bind(help.as_ref().map(HelpId::as_str))
        .bind(Timestamp::now().millis());
        if insert.execute(&mut *transaction).await?.rows_affected() == 0 {
            let stored = crate::sandboxes::load(&mut *transaction, &sandbox.id).await?.private_entry();
            let other = stored.filter(|entry| !entry.is_held_by(actor));
            return other.map_or(Ok(()), |entry| Err(Foul::HeldBy(entry.holder_name).into()));
        }
        permit.commit(transaction, "").await
    }

    /// Returns once the guest has emptied the clipboard and thawed what was frozen.
    pub(super) async fn end_private_entry(&self, actor: &Actor, sandbox: &SandboxRow) -> Result<()> {
        let Some(entry) = sandbox.private_entry() else { return Ok(()) };
        let operation = ending(entry.is_held_by(actor));
        operation.check(actor, Some(&sandbox.owner_id)).map_err(|_| {
            Error::forbidden(format!(
                "Only {} or an admin can end this private entry. Ask one.",
                entry.holder_name
            ))
        })?;
        let (permit, _) = self.permit_on(actor, operation, sandbox.id.as_str()).await?;
        let mut transaction = self.store.begin().await?;
        let delete = ["DELETE FROM private_entries WHERE sandbox_id = $1 AND holder_id = $2"];
        run_each(&mut transaction, &delete, &[sandbox.id.as_str(), &entry.holder_id]).await?;
        permit.commit(transaction, &entry.holder_name).await
    }
}

fn ending(is_own: bool) -> Operation {
    if is_own { Operation::EndOwnPrivacy } else { Operation::EndAnyPrivacy }
}

impl Desk {
    /// Makes the lease private if the row is. Call it before the guest is told.
    pub fn hold_privacy(&self, sandbox: &SandboxRow) {
        if let Some(entry) = sandbox.private_entry() {
            self.change(|lease, now| lease.begin_privacy(&entry.party(), entry.help_id, now));
        }
    }

    /// Call it once the guest has been told of the same row, or can no longer be reached.
    pub fn settle_privacy(&self, sandbox: &SandboxRow) {
        let is_private = sandbox.private_entry().is_some();
        self.change(|lease, _| if is_private { lease.confirm_privacy() } else { lease.end_privacy() });
    }
}
