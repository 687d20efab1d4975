//! Who has control of a sandbox, and private entries. A stop ends the first, and only a person the second.

use std::collections::HashMap;

use pols_api::{HandBack, HelpId, OrgId, SandboxId, Timestamp, UserId};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, types::Json};

use crate::{Db, Result, Transaction};

/// The part of a lease that outlasts the server. A lease that was taken by a click lasts seconds, and is not kept.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredLease {
    pub holder: Option<StoredHolder>,
    pub last_hand_back: Option<HandBack>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredHolder {
    pub id: String,
    pub name: String,
    pub holds_commands: bool,
    pub help: Option<HelpId>,
}

#[derive(Clone, Deserialize)]
pub struct StoredEntry {
    /// A user or, for the holder of a link, a viewer.
    pub holder_id: String,
    pub holder_name: String,
    /// The request that handing back answers.
    pub help_id: Option<HelpId>,
}

#[derive(FromRow)]
pub struct PrivateEntryRow {
    pub sandbox_id: SandboxId,
    pub sandbox_name: String,
    pub owner_id: UserId,
    pub holder_id: String,
    pub holder_name: String,
    pub started_at: Timestamp,
}

pub async fn all(db: &mut Db) -> Result<HashMap<SandboxId, StoredLease>> {
    let rows: Vec<(SandboxId, Json<StoredLease>)> =
        db.all(sql!("SELECT sandbox_id, lease FROM leases")).await?;
    Ok(rows.into_iter().map(|(id, lease)| (id, lease.0)).collect())
}

/// Does nothing once the sandbox has been asked to stop.
pub async fn set(tx: &mut Transaction, sandbox: &SandboxId, lease: &StoredLease) -> Result<()> {
    let upsert = "INSERT INTO leases (sandbox_id, lease)
                  SELECT id, $2 FROM sandboxes WHERE id = $1 AND status IN ('starting', 'running', 'failed')
                  ON CONFLICT (sandbox_id) DO UPDATE SET lease = $2";
    tx.run(sql!(upsert, sandbox, Json(lease))).await.map(drop)
}

/// Oldest first.
pub async fn private_entries(db: &mut Db, org: &OrgId) -> Result<Vec<PrivateEntryRow>> {
    let select = "SELECT p.*, s.name AS sandbox_name, s.owner_id FROM private_entries p JOIN sandboxes s ON s.id = p.sandbox_id
                  WHERE s.org_id = $1 AND s.desired_state <> 'deleted' ORDER BY p.started_at";
    db.all(sql!(select, org)).await
}

pub async fn begin_private_entry(
    tx: &mut Transaction,
    sandbox: &SandboxId,
    entry: &StoredEntry,
) -> Result<()> {
    let insert = "INSERT INTO private_entries (sandbox_id, holder_id, holder_name, help_id, started_at) VALUES ($1, $2, $3, $4, $5)";
    tx.run(sql!(insert, sandbox, &entry.holder_id, &entry.holder_name, &entry.help_id, Timestamp::now()))
        .await
        .map(drop)
}

pub async fn set_help_of_private_entry(
    tx: &mut Transaction,
    sandbox: &SandboxId,
    help: &HelpId,
) -> Result<()> {
    tx.run(sql!("UPDATE private_entries SET help_id = $2 WHERE sandbox_id = $1", sandbox, help))
        .await
        .map(drop)
}

pub async fn end_private_entry(tx: &mut Transaction, sandbox: &SandboxId, holder_id: &str) -> Result<()> {
    tx.run(sql!("DELETE FROM private_entries WHERE sandbox_id = $1 AND holder_id = $2", sandbox, holder_id))
        .await
        .map(drop)
}
