//! Calls that wait for a person. A call's arguments are sealed, and erased when it is answered.

use pols_api::{
    Approval, ApprovalId, ApprovalStatus, Change, EventType, ExecRequest, KeyId, OrgId, Rehearsal, SandboxId,
    Timestamp, UserId,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sqlx::FromRow;

use crate::{
    Db, Error, Result, Store, Topic, Transaction, events,
    events::{Author, NewEvent},
    outbox::Notice,
    sql::signed,
};

/// How long an answer waits for its call to come again.
const ANSWER_SECONDS: u64 = 600;

const SELECT: &str = "
    SELECT a.*, s.name AS sandbox_name
    FROM approvals a LEFT JOIN api_keys k ON k.id = a.key_id LEFT JOIN sandboxes s ON s.id = a.sandbox_id";

#[derive(FromRow)]
pub struct ApprovalRow {
    pub id: ApprovalId,
    pub org_id: OrgId,
    pub grant_id: String,
    pub maker_id: UserId,
    pub status: ApprovalStatus,
    pub answered_by: Option<String>,
    pub rule: String,
    pub sandbox_id: Option<SandboxId>,
    sandbox_name: Option<String>,
    operation: String,
    pub summary: String,
    pub event_detail: String,
    asked_by: String,
    request: String,
    sealed_arguments: Option<String>,
    sealed_command: Option<String>,
    sealed_rehearsal: Option<String>,
    pub created_at: Timestamp,
    expires_at: Timestamp,
}

pub struct NewApproval<'a> {
    pub approval: &'a Approval,
    pub org: &'a OrgId,
    /// Its end withdraws the call.
    pub key: Option<&'a KeyId>,
    pub fingerprint: &'a str,
    /// The call as the timeline names it.
    pub event_detail: &'a str,
    /// The deletion of its sandbox withdraws it.
    pub needs_sandbox: bool,
    pub author: Author,
    /// For a call that can be rehearsed: its `ExecRequest`, as JSON.
    pub command: Option<&'a [u8]>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredRehearsal {
    pub rehearsal: Rehearsal,
    /// The driver's mark of the disk that was forked.
    pub disk_version: Option<String>,
}

impl ApprovalRow {
    /// `None` unless it is a command that is still waiting.
    pub fn command(&self, store: &Store) -> Option<ExecRequest> {
        self.unsealed(store, self.sealed_command.as_deref())
    }

    pub fn rehearsal(&self, store: &Store) -> Option<StoredRehearsal> {
        self.unsealed(store, self.sealed_rehearsal.as_deref())
    }

    fn unsealed<T: DeserializeOwned>(&self, store: &Store, sealed: Option<&str>) -> Option<T> {
        serde_json::from_slice(&store.keyring().try_unseal(self.id.as_str(), sealed?)?).ok()
    }

    pub fn into_approval(self, store: &Store) -> Result<Approval> {
        let arguments = self.sealed_arguments.map(|sealed| store.keyring().unseal(self.id.as_str(), &sealed));
        Ok(Approval {
            arguments: String::from_utf8(arguments.transpose()?.unwrap_or_default())
                .map_err(Error::failed)?,
            command: None,
            id: self.id,
            status: self.status,
            operation: self.operation,
            summary: self.summary,
            sandbox_id: self.sandbox_id,
            sandbox_name: self.sandbox_name,
            asked_by: self.asked_by,
            rule: self.rule,
            request: self.request,
            answered_by: self.answered_by,
            created_at: self.created_at,
            expires_at: self.expires_at,
        })
    }
}

pub async fn find(db: &mut Db, org: &OrgId, id: &ApprovalId) -> Result<Option<ApprovalRow>> {
    db.optional(sql!([SELECT, " WHERE a.org_id = $1 AND a.id = $2"], org, id)).await
}

/// The same call, if it is waiting or its caller has not had the answer yet.
pub async fn by_fingerprint(db: &mut Db, fingerprint: &str) -> Result<Option<ApprovalRow>> {
    db.optional(sql!([SELECT, " WHERE a.fingerprint = $1"], fingerprint)).await
}

/// Oldest first.
pub async fn list_waiting(db: &mut Db, org: &OrgId) -> Result<Vec<ApprovalRow>> {
    db.all(sql!([SELECT, " WHERE a.org_id = $1 AND a.status = 'waiting' ORDER BY a.created_at"], org)).await
}

pub async fn count_waiting(db: &mut Db, grant: &str) -> Result<u32> {
    db.value(sql!("SELECT COUNT(*) FROM approvals WHERE status = 'waiting' AND grant_id = $1", grant)).await
}

/// Also adds its event.
pub async fn insert(tx: &mut Transaction, new: NewApproval<'_>) -> Result<()> {
    let approval = new.approval;
    let sealed = tx.store.keyring().seal(approval.id.as_str(), approval.arguments.as_bytes())?;
    let command = new.command.map(|json| tx.store.keyring().seal(approval.id.as_str(), json)).transpose()?;
    tx.run(sql!(
        "INSERT INTO approvals (id, org_id, key_id, sandbox_id, needs_sandbox, fingerprint, status, operation, summary,
             event_detail, asked_by, rule, request, sealed_arguments, created_at, expires_at, sealed_command, grant_id, maker_id)
         VALUES ($1, $2, $3, $4, $5, $6, 'waiting', $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)",
        &approval.id,
        new.org,
        new.key,
        &approval.sandbox_id,
        new.needs_sandbox,
        new.fingerprint,
        &approval.operation,
        &approval.summary,
        new.event_detail,
        &approval.asked_by,
        &approval.rule,
        &approval.request,
        sealed,
        approval.created_at,
        approval.expires_at,
        command,
        &new.author.grant,
        &new.author.user,
    ))
    .await?;
    let row = tx.one(sql!([SELECT, " WHERE a.id = $1"], &approval.id)).await?;
    record(tx, &row, EventType::ApprovalAsk, Some(new.author)).await
}

/// For a person's answer. Also adds its event.
pub async fn answer(
    tx: &mut Transaction,
    row: &ApprovalRow,
    approve: bool,
    name: &str,
    author: Author,
) -> Result<()> {
    let (status, event) = match approve {
        true => (ApprovalStatus::Approved, EventType::ApprovalApproved),
        false => (ApprovalStatus::Denied, EventType::ApprovalDenied),
    };
    settle(tx, &row.id, status, Some(name)).await?;
    record(tx, row, event, Some(author)).await
}

/// The waiting calls from inside this sandbox, or only one of them.
pub async fn withdraw(tx: &mut Transaction, sandbox: &SandboxId, only: Option<&ApprovalId>) -> Result<()> {
    let condition = " WHERE a.status = 'waiting' AND a.grant_id = $1 AND COALESCE(a.id = $2, TRUE)";
    for row in tx.all::<ApprovalRow>(sql!([SELECT, condition], sandbox, only)).await? {
        settle(tx, &row.id, ApprovalStatus::Withdrawn, None).await?;
        // Nobody waits for the answer, and the same call may ask anew.
        mark_delivered(tx, &row.id).await?;
        record(tx, &row, EventType::ApprovalWithdrawn, None).await?;
    }
    Ok(())
}

/// Does nothing once the call is answered.
pub async fn set_rehearsal(
    tx: &mut Transaction,
    org: &OrgId,
    id: &ApprovalId,
    rehearsal: &StoredRehearsal,
) -> Result<()> {
    let sealed = tx.store.keyring().seal(id.as_str(), &serde_json::to_vec(rehearsal)?)?;
    tx.publish(org, Change::Inbox);
    let update = "UPDATE approvals SET sealed_rehearsal = $2 WHERE id = $1 AND status = 'waiting'";
    tx.run(sql!(update, id, sealed)).await.map(drop)
}

/// Its caller has had the answer, which uses an approval up.
pub async fn mark_delivered(tx: &mut Transaction, id: &ApprovalId) -> Result<()> {
    let update = "UPDATE approvals SET fingerprint = NULL, status = CASE status WHEN 'approved' THEN 'used' ELSE status END WHERE id = $1";
    tx.run(sql!(update, id)).await.map(drop)
}

/// Withdraws the calls whose key or sandbox has ended, denies those whose time is up, and removes old answers.
pub async fn settle_due(tx: &mut Transaction) -> Result<()> {
    let now = Timestamp::now();
    let withdrawn = " WHERE a.status = 'waiting' AND (k.revoked_at IS NOT NULL OR k.expires_at <= $1
                          OR (a.needs_sandbox AND s.desired_state = 'deleted'))";
    let expired = " WHERE a.status = 'waiting' AND a.expires_at <= $1";
    for (condition, status, event) in [
        (withdrawn, ApprovalStatus::Withdrawn, EventType::ApprovalWithdrawn),
        (expired, ApprovalStatus::Expired, EventType::ApprovalExpired),
    ] {
        for row in tx.all::<ApprovalRow>(sql!([SELECT, condition], now)).await? {
            settle(tx, &row.id, status, None).await?;
            record(tx, &row, event, None).await?;
        }
    }
    tx.run(sql!("DELETE FROM approvals WHERE answered_at <= $1", now.minus_seconds(ANSWER_SECONDS)))
        .await
        .map(drop)
}

/// When the passing of time next gives `settle_due` something to do.
pub async fn next_due(db: &mut Db) -> Result<Option<Timestamp>> {
    let select = "SELECT MIN(at) FROM (
                      SELECT COALESCE(answered_at + $1, expires_at) AS at FROM approvals
                      UNION ALL
                      SELECT k.expires_at FROM approvals a JOIN api_keys k ON k.id = a.key_id WHERE a.status = 'waiting'
                  )";
    db.value(sql!(select, signed(ANSWER_SECONDS * 1000))).await
}

async fn settle(
    tx: &mut Transaction,
    id: &ApprovalId,
    status: ApprovalStatus,
    by: Option<&str>,
) -> Result<()> {
    let update =
        "UPDATE approvals SET status = $2, answered_by = $3, answered_at = $4, sealed_arguments = NULL,
                      sealed_command = NULL, sealed_rehearsal = NULL WHERE id = $1";
    tx.run(sql!(update, id, status, by, Timestamp::now())).await.map(drop)
}

async fn record(
    tx: &mut Transaction,
    row: &ApprovalRow,
    event: EventType,
    author: Option<Author>,
) -> Result<()> {
    tx.publish(&row.org_id, Change::Inbox);
    tx.notify(Notice::Topic(Topic::Approvals));
    let event = NewEvent::new(
        &row.org_id,
        row.sandbox_id.as_ref(),
        event,
        &format!("{} ({})", row.event_detail, row.id),
    );
    events::insert(tx, &NewEvent { author, ..event }).await.map(drop)
}
