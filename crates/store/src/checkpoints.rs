//! Checkpoints, and which steps of the timeline each holds. A row is written after its disk and removed before it.

use pols_api::{
    Change, Checkpoint, CheckpointId, CheckpointKind, EventType, OrgId, SandboxId, Timestamp, limits,
    text::shortened,
};
use sqlx::FromRow;

use crate::{Db, Result, Transaction, sandboxes::SandboxRow, sql::signed};

const STEP_CHARS: usize = 120;

/// Whether the event `e` ends a step. It must agree with `EventType::STEPS`.
pub(crate) const IS_STEP: &str = "e.operation IN ('command.exit', 'file.write', 'file.mkdir', 'file.symlink', \
    'file.move', 'file.remove', 'file.restore', 'computer.input', 'browser.input')";

/// Whether a fork or a restore is about to copy the checkpoint `c`.
pub(crate) const IS_AWAITED: &str = "
    (EXISTS (SELECT 1 FROM sandboxes WHERE id = c.sandbox_id AND restore_to = c.id)
     OR EXISTS (SELECT 1 FROM sandboxes WHERE origin_checkpoint = c.id AND NOT disk_made
                AND status IN ('creating', 'stopping', 'starting')))";

#[derive(Clone, FromRow)]
pub struct CheckpointRow {
    serial: i64,
    pub id: CheckpointId,
    pub name: Option<String>,
    pub kind: CheckpointKind,
    pub created_at: Timestamp,
    created_by: Option<String>,
    after_event: i64,
    last_event: i64,
    steps: u32,
    unchanged_until: i64,
    pub restored_to: Option<CheckpointId>,
    pub disk_version: Option<String>,
    pub held_bytes: u64,
    pub measured_with: Option<CheckpointId>,
    pub is_awaited: bool,
}

pub struct NewCheckpoint<'a> {
    pub id: &'a CheckpointId,
    pub kind: CheckpointKind,
    pub name: Option<&'a str>,
    /// No later than the moment that it holds.
    pub created_at: Timestamp,
    pub created_by: Option<&'a str>,
    /// It holds all that was done up to this event.
    pub last_event: i64,
    pub restored_to: Option<&'a CheckpointId>,
    pub disk_version: Option<&'a str>,
}

/// What a sandbox's checkpoints hold.
#[derive(FromRow)]
pub struct Held {
    pub sandbox_id: SandboxId,
    pub manual_bytes: u64,
    pub automatic_bytes: u64,
}

impl Held {
    /// In the quota.
    pub fn counted_bytes(&self) -> u64 {
        self.manual_bytes + self.counted_automatic_bytes()
    }

    /// The part of the automatic ones that counts in the quota.
    pub fn counted_automatic_bytes(&self) -> u64 {
        self.automatic_bytes.saturating_sub(limits::CHECKPOINT_UNCOUNTED_BYTES)
    }
}

impl From<CheckpointRow> for Checkpoint {
    fn from(row: CheckpointRow) -> Self {
        Self {
            id: row.id,
            name: row.name,
            automatic: row.kind != CheckpointKind::Manual,
            kind: row.kind,
            created_at: row.created_at,
            created_by: row.created_by,
            steps: row.steps,
            last_step: None,
            held_bytes: row.held_bytes,
        }
    }
}

async fn select(db: &mut Db, sandbox: &SandboxId, rest: &'static str) -> Result<Vec<CheckpointRow>> {
    let from = " AS is_awaited FROM checkpoints c WHERE sandbox_id = $1 ";
    db.all(sql!(["SELECT c.*, ", IS_AWAITED, from, rest], sandbox)).await
}

/// Oldest first.
pub async fn list(db: &mut Db, sandbox: &SandboxId) -> Result<Vec<CheckpointRow>> {
    select(db, sandbox, "ORDER BY serial").await
}

pub async fn latest(db: &mut Db, sandbox: &SandboxId) -> Result<Option<CheckpointRow>> {
    Ok(select(db, sandbox, "ORDER BY serial DESC LIMIT 1").await?.pop())
}

/// The checkpoints between which a sandbox's work lies.
#[derive(PartialEq, FromRow)]
pub struct WorkRange {
    pub sandbox_id: SandboxId,
    /// The one before its agent's first prompt, or else that of its creation.
    start: Option<CheckpointId>,
    latest: CheckpointId,
}

/// For each of the sandboxes that has a checkpoint.
pub async fn work_ranges(db: &mut Db, sandboxes: &[&SandboxId]) -> Result<Vec<WorkRange>> {
    let select = "SELECT c.sandbox_id, c.id AS latest, COALESCE(
                      (SELECT base.id FROM agents a JOIN checkpoints base ON base.id = a.base_checkpoint
                       WHERE a.sandbox_id = c.sandbox_id),
                      (SELECT id FROM checkpoints WHERE sandbox_id = c.sandbox_id AND kind = $2 ORDER BY serial LIMIT 1)
                  ) AS start
                  FROM json_each($1) asked JOIN checkpoints c ON c.id = (
                      SELECT id FROM checkpoints WHERE sandbox_id = asked.value ORDER BY serial DESC LIMIT 1)";
    db.all(sql!(select, serde_json::to_string(sandboxes)?, CheckpointKind::Creation)).await
}

/// The last step that each checkpoint holds, in a line.
pub async fn last_steps(db: &mut Db, sandbox: &SandboxId) -> Result<Vec<(CheckpointId, String)>> {
    let select = "SELECT c.id, step.operation, substr(COALESCE(started.detail, step.detail), 1, 200)
                  FROM checkpoints c JOIN events step ON step.id = (SELECT e.id FROM events e
                      WHERE e.sandbox_id = $1 AND e.id > c.after_event AND e.id <= c.last_event AND ";
    let rest = " ORDER BY e.id DESC LIMIT 1)
                LEFT JOIN events started ON started.id = step.start_id WHERE c.sandbox_id = $1 AND c.steps > 0";
    let rows: Vec<(CheckpointId, String, String)> = db.all(sql!([select, IS_STEP, rest], sandbox)).await?;
    let line = |(id, operation, detail): (CheckpointId, String, String)| {
        let is_command = operation == EventType::CommandExit.as_str() && !detail.is_empty();
        (id, shortened(if is_command { detail } else { format!("{operation} {detail}") }.trim(), STEP_CHARS))
    };
    Ok(rows.into_iter().map(line).collect())
}

/// The id of the sandbox's newest event.
pub async fn latest_event(db: &mut Db, sandbox: &SandboxId) -> Result<i64> {
    db.value(sql!("SELECT COALESCE(MAX(id), 0) FROM events WHERE sandbox_id = $1", sandbox)).await
}

async fn count_steps(db: &mut Db, sandbox: &SandboxId, after: i64, last: i64) -> Result<u32> {
    let select = "SELECT COUNT(*) FROM events e WHERE e.sandbox_id = $1 AND e.id > $2 AND e.id <= $3 AND ";
    db.value(sql!([select, IS_STEP], sandbox, after, last)).await
}

/// For the checkpoint that a driver makes with the disk.
pub(crate) async fn insert_first(tx: &mut Transaction, sandbox: &SandboxId, org: &OrgId) -> Result<()> {
    let insert = "INSERT INTO checkpoints (id, sandbox_id, org_id, kind, created_at, after_event, last_event, steps, unchanged_until)
                  VALUES ($1, $2, $3, 'creation', $4, 0, 0, 0, 0) ON CONFLICT DO NOTHING";
    tx.run(sql!(insert, CheckpointId::first_of(sandbox), sandbox, org, Timestamp::now())).await.map(drop)
}

pub async fn insert(
    tx: &mut Transaction,
    sandbox: &SandboxRow,
    new: NewCheckpoint<'_>,
) -> Result<CheckpointRow> {
    let covered = latest(tx, &sandbox.id).await?.map_or(0, |latest| latest.unchanged_until);
    // A restore has undone the steps before it, even if the checkpoint that held them is gone.
    let restored = "SELECT COALESCE(MAX(id), $2) FROM events WHERE sandbox_id = $1 AND kind = 'lifecycle' AND id > $2 AND operation = $3";
    let after_event: i64 =
        tx.value(sql!(restored, &sandbox.id, covered, EventType::SandboxRestored.as_str())).await?;
    let last_event = new.last_event.max(after_event);
    let steps = count_steps(tx, &sandbox.id, after_event, last_event).await?;
    announce(tx, sandbox);
    tx.one(sql!(
        "INSERT INTO checkpoints (id, sandbox_id, org_id, name, kind, created_at, created_by, after_event, last_event,
             steps, unchanged_until, restored_to, disk_version)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $9, $11, $12) RETURNING *, FALSE AS is_awaited",
        new.id,
        &sandbox.id,
        &sandbox.org_id,
        new.name,
        new.kind,
        new.created_at,
        new.created_by,
        after_event,
        last_event,
        steps,
        new.restored_to,
        new.disk_version,
    ))
    .await
}

/// Notes that nothing was written from this checkpoint until that event.
pub async fn extend(tx: &mut Transaction, sandbox: &SandboxRow, id: &CheckpointId, event: i64) -> Result<()> {
    announce(tx, sandbox);
    let update = "UPDATE checkpoints SET unchanged_until = MAX(unchanged_until, $2) WHERE id = $1";
    tx.run(sql!(update, id, event)).await.map(drop)
}

pub async fn mark_before_restore(tx: &mut Transaction, id: &CheckpointId) -> Result<()> {
    tx.run(sql!("UPDATE checkpoints SET kind = 'before_restore' WHERE id = $1", id)).await.map(drop)
}

/// Its steps go to the next one, unless a restore lies between the two.
pub async fn delete(tx: &mut Transaction, sandbox: &SandboxRow, id: &CheckpointId) -> Result<()> {
    let delete = "DELETE FROM checkpoints WHERE id = $1 RETURNING *, FALSE AS is_awaited";
    let Some(gone) = tx.optional::<CheckpointRow>(sql!(delete, id)).await? else { return Ok(()) };
    announce(tx, sandbox);
    let next = "SELECT *, FALSE AS is_awaited FROM checkpoints WHERE sandbox_id = $1 AND serial > $2 ORDER BY serial LIMIT 1";
    let next: Option<CheckpointRow> = tx.optional(sql!(next, &sandbox.id, gone.serial)).await?;
    let follows =
        |next: &CheckpointRow| gone.restored_to.is_none() && next.after_event == gone.unchanged_until;
    if let Some(next) = next.filter(follows) {
        let idle_steps = count_steps(tx, &sandbox.id, gone.last_event, gone.unchanged_until).await?;
        let update = "UPDATE checkpoints SET after_event = $2, steps = steps + $3 WHERE id = $1";
        tx.run(sql!(update, &next.id, gone.after_event, gone.steps + idle_steps)).await?;
    }
    Ok(())
}

pub async fn set_held(
    tx: &mut Transaction,
    id: &CheckpointId,
    bytes: u64,
    measured_with: Option<&CheckpointId>,
) -> Result<()> {
    let update = "UPDATE checkpoints SET held_bytes = $2, measured_with = $3 WHERE id = $1";
    tx.run(sql!(update, id, signed(bytes), measured_with)).await.map(drop)
}

/// Of each of the org's sandboxes whose checkpoints hold anything.
pub async fn held(db: &mut Db, org: &OrgId) -> Result<Vec<Held>> {
    let select =
        "SELECT sandbox_id, COALESCE(SUM(held_bytes) FILTER (WHERE kind = 'manual'), 0) AS manual_bytes,
                      COALESCE(SUM(held_bytes) FILTER (WHERE kind <> 'manual'), 0) AS automatic_bytes
                  FROM checkpoints WHERE org_id = $1 AND held_bytes > 0 GROUP BY sandbox_id";
    db.all(sql!(select, org)).await
}

/// The sandboxes that have more than `least` checkpoints which may give way. Those that hold the most are first.
pub async fn sandboxes_with_automatic(db: &mut Db, least: u32) -> Result<Vec<SandboxId>> {
    let select = "SELECT sandbox_id FROM checkpoints WHERE kind IN ('automatic', 'before_restore')
                  GROUP BY sandbox_id HAVING COUNT(*) > $1 ORDER BY SUM(held_bytes) DESC";
    db.values(sql!(select, least)).await
}

pub async fn running_sandboxes(db: &mut Db) -> Result<Vec<SandboxId>> {
    db.values(sql!("SELECT sandbox_id FROM runs WHERE open AND NOT paused")).await
}

/// Stores why automatic checkpoints are not being taken, or that they are.
pub async fn set_error(tx: &mut Transaction, sandbox: &SandboxRow, error: Option<&str>) -> Result<()> {
    tx.publish(&sandbox.org_id, Change::Sandbox { id: sandbox.id.clone() });
    tx.run(sql!("UPDATE sandboxes SET checkpoint_error = $2 WHERE id = $1", &sandbox.id, error))
        .await
        .map(drop)
}

/// Stores the checkpoint to go back to and the id of the one to take first, or that no restore is under way.
pub async fn set_restore(
    tx: &mut Transaction,
    sandbox: &SandboxId,
    restore: Option<(&CheckpointId, &CheckpointId)>,
) -> Result<()> {
    let (to, undo) = restore.unzip();
    let update = "UPDATE sandboxes SET restore_to = $2, restore_undo = $3 WHERE id = $1";
    tx.run(sql!(update, sandbox, to, undo)).await.map(drop)
}

fn announce(tx: &mut Transaction, sandbox: &SandboxRow) {
    tx.publish(&sandbox.org_id, Change::Work { id: sandbox.id.clone() });
    tx.publish(&sandbox.org_id, Change::Feed { id: sandbox.id.clone() });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_query_and_the_event_types_name_the_same_steps() {
        let named: Vec<&str> = IS_STEP.split('\'').skip(1).step_by(2).collect();
        assert_eq!(named, EventType::STEPS.map(EventType::as_str));
    }
}
