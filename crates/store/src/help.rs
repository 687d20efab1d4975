//! Agents' requests for a person. A sandbox has at most one that is open.

use pols_api::{HelpId, HelpStatus, OrgId, SandboxId, Timestamp};
use sqlx::FromRow;

use crate::{Db, Result, Transaction, sandboxes::SandboxRow, tokens};

const SELECT: &str =
    "SELECT h.*, s.name AS sandbox_name FROM help_requests h JOIN sandboxes s ON s.id = h.sandbox_id";

#[derive(FromRow)]
pub struct HelpRow {
    pub id: HelpId,
    pub sandbox_id: SandboxId,
    pub sandbox_name: String,
    pub asked_by: String,
    pub reason: String,
    pub status: HelpStatus,
    pub helper: Option<String>,
    pub note: Option<String>,
    pub created_at: Timestamp,
}

pub struct NewHelp<'a> {
    pub org: &'a OrgId,
    pub sandbox: &'a SandboxId,
    pub grant: &'a str,
    pub asked_by: &'a str,
    pub reason: &'a str,
}

pub async fn find(db: &mut Db, org: &OrgId, id: &HelpId) -> Result<Option<HelpRow>> {
    db.optional(sql!([SELECT, " WHERE h.org_id = $1 AND h.id = $2"], org, id)).await
}

/// Oldest first.
pub async fn list_open(db: &mut Db, org: &OrgId) -> Result<Vec<HelpRow>> {
    db.all(sql!([SELECT, " WHERE h.org_id = $1 AND h.status = 'waiting' ORDER BY h.created_at"], org)).await
}

pub async fn open_in(db: &mut Db, sandbox: &SandboxRow) -> Result<Option<HelpRow>> {
    db.optional(sql!(
        [SELECT, " WHERE h.org_id = $1 AND h.sandbox_id = $2 AND h.status = 'waiting'"],
        &sandbox.org_id,
        &sandbox.id
    ))
    .await
}

pub async fn count_since(db: &mut Db, sandbox: &SandboxId, since: Timestamp) -> Result<u32> {
    db.value(sql!(
        "SELECT COUNT(*) FROM help_requests WHERE sandbox_id = $1 AND created_at > $2",
        sandbox,
        since
    ))
    .await
}

/// Replaces the sandbox's open request. Answers that the asker has not read are no longer kept for them.
pub async fn insert(tx: &mut Transaction, help: &NewHelp<'_>) -> Result<HelpRow> {
    let NewHelp { org, sandbox, grant, asked_by, reason } = *help;
    let id = HelpId::from_entropy(tokens::random());
    cancel_open(tx, sandbox).await?;
    tx.run(sql!(
        "UPDATE help_requests SET unread_since = NULL WHERE sandbox_id = $1 AND grant_id = $2",
        sandbox,
        grant
    ))
    .await?;
    let insert =
        "INSERT INTO help_requests (id, org_id, sandbox_id, grant_id, asked_by, reason, status, created_at)
                  VALUES ($1, $2, $3, $4, $5, $6, 'waiting', $7)";
    tx.run(sql!(insert, &id, org, sandbox, grant, asked_by, reason, Timestamp::now())).await?;
    tx.one(sql!([SELECT, " WHERE h.id = $1"], id)).await
}

/// Marks as read an answer that was given to the same request after `since`, if there is one.
pub async fn take_unread(
    tx: &mut Transaction,
    help: &NewHelp<'_>,
    since: Timestamp,
) -> Result<Option<HelpId>> {
    let update = "UPDATE help_requests SET unread_since = NULL
                  WHERE sandbox_id = $1 AND grant_id = $2 AND reason = $3 AND unread_since > $4 RETURNING id";
    Ok(tx.values(sql!(update, help.sandbox, help.grant, help.reason, since)).await?.pop())
}

/// Does nothing unless `grant` asked.
pub async fn mark_read(tx: &mut Transaction, id: &HelpId, grant: &str) -> Result<()> {
    let update = "UPDATE help_requests SET unread_since = NULL WHERE id = $1 AND grant_id = $2 AND unread_since IS NOT NULL";
    tx.run(sql!(update, id, grant)).await.map(drop)
}

/// Does nothing to a request that is no longer open.
pub async fn answer(
    tx: &mut Transaction,
    id: &HelpId,
    status: HelpStatus,
    helper: &str,
    note: &str,
) -> Result<()> {
    let update = "UPDATE help_requests SET status = $2, helper = $3, note = NULLIF($4, ''), unread_since = $5
                  WHERE id = $1 AND status = 'waiting'";
    tx.run(sql!(update, id, status, helper, note, Timestamp::now())).await.map(drop)
}

pub async fn cancel_open(tx: &mut Transaction, sandbox: &SandboxId) -> Result<()> {
    tx.run(sql!(
        "UPDATE help_requests SET status = 'cancelled' WHERE sandbox_id = $1 AND status = 'waiting'",
        sandbox
    ))
    .await
    .map(drop)
}

/// Erases a reason or a note that is the same as an event's `detail`.
pub(crate) async fn redact(tx: &mut Transaction, sandbox: &SandboxId, detail: &str) -> Result<()> {
    for update in [
        "UPDATE help_requests SET reason = '(redacted)' WHERE sandbox_id = $1 AND reason = $2",
        "UPDATE help_requests SET note = NULL WHERE sandbox_id = $1 AND $2 IN (note, status || ': ' || note)",
    ] {
        tx.run(sql!(update, sandbox, detail)).await?;
    }
    Ok(())
}
