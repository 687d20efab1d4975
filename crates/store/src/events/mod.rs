//! The timeline: who did what. It is only appended to, redacted or expired, and outlives its sandboxes.

mod read;
pub(crate) mod search_index;
pub mod steps;

use pols_api::{Change, EventType, OrgId, Point, SandboxId, Timestamp, UserId, text::spelled_out};
pub use read::{EventRow, Filter, count_early, list};
use serde::{Deserialize, Serialize};
use sqlx::FromRow;

use crate::{Db, Result, Transaction, agents, help, outbox::Notice, sql::signed};

/// Longer than any path or list of rules. Only a command that runs is kept whole beyond it.
const DETAIL_BYTES: usize = 32 << 10;
/// How much of a detail stands beside the desktop.
pub const BRIEF_CHARS: usize = 2000;

#[derive(Clone, Serialize, Deserialize)]
pub struct NewEvent {
    pub org: OrgId,
    pub sandbox: Option<SandboxId>,
    pub at: Timestamp,
    pub operation: EventType,
    /// `None` for what pols does by itself.
    pub author: Option<Author>,
    pub detail: String,
    pub exit_code: Option<i32>,
    pub output: Option<String>,
    pub point: Option<Point>,
    pub cwd: Option<String>,
    pub stdin_bytes: Option<u64>,
    /// For a command's end, which takes its detail and folder from that event. Its own detail has a line for each notice.
    pub start_id: Option<u64>,
    /// Its sandbox said this of itself.
    #[serde(default)]
    pub reported: bool,
    /// Left out of a job, which is not sealed.
    #[serde(skip)]
    pub restricted: Option<Restricted>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Author {
    pub user: UserId,
    /// The id of their login, key or link.
    pub grant: String,
    /// In words, as they were named at the time.
    pub label: String,
}

/// The part of an event that only those who control its sandbox may read. It is stored sealed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Restricted {
    pub stdin: String,
    /// Set if it repeats the input.
    pub output: Option<String>,
}

/// What a redaction needs to know of an event.
#[derive(FromRow)]
pub struct Redactable {
    pub id: u64,
    pub sandbox_id: Option<SandboxId>,
    pub operation: String,
    pub grant_id: Option<String>,
    pub detail: String,
}

impl NewEvent {
    pub fn new(org: &OrgId, sandbox: Option<&SandboxId>, operation: EventType, detail: &str) -> Self {
        let (kept, rest) = detail.split_at(detail.floor_char_boundary(DETAIL_BYTES));
        let remark = if rest.is_empty() { String::new() } else { format!("… ({} more bytes)", rest.len()) };
        Self {
            org: org.clone(),
            sandbox: sandbox.cloned(),
            at: Timestamp::now(),
            operation,
            author: None,
            detail: spelled_out(kept) + &remark,
            exit_code: None,
            output: None,
            point: None,
            cwd: None,
            stdin_bytes: None,
            start_id: None,
            reported: false,
            restricted: None,
        }
    }

    pub fn by(self, author: impl Into<Author>) -> Self {
        Self { author: Some(author.into()), ..self }
    }
}

/// Returns its id.
pub async fn insert(tx: &mut Transaction, event: &NewEvent) -> Result<u64> {
    let author = event.author.as_ref();
    let insert = sql!(
        "INSERT INTO events (org_id, sandbox_id, at, kind, operation, user_id, grant_id, actor, detail, exit_code,
             output, x, y, cwd, stdin_bytes, start_id, reported)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17) RETURNING id",
        &event.org,
        &event.sandbox,
        event.at,
        event.operation.kind(),
        event.operation.as_str(),
        author.map(|author| &author.user),
        author.map(|author| &author.grant),
        author.map_or("pols", |author| &author.label),
        &event.detail,
        event.exit_code,
        &event.output,
        event.point.map(|point| point.x),
        event.point.map(|point| point.y),
        &event.cwd,
        event.stdin_bytes.map(signed),
        event.start_id.map(signed),
        event.reported,
    );
    let id: u64 = tx.value(insert).await?;
    if let Some(restricted) = &event.restricted {
        let sealed = tx.store.keyring().seal(&id.to_string(), &serde_json::to_vec(restricted)?)?;
        tx.run(sql!(
            "INSERT INTO restricted_texts (event_id, sealed_text) VALUES ($1, $2)",
            signed(id),
            sealed
        ))
        .await?;
    }
    tx.publish(&event.org, Change::Events);
    if let Some(id) = event.sandbox.clone() {
        tx.notify(Notice::Step(id.clone()));
        tx.publish(&event.org, Change::Feed { id });
    }
    Ok(id)
}

/// For a command's end, its start.
pub async fn find_redactable(db: &mut Db, org: &OrgId, id: u64) -> Result<Option<Redactable>> {
    let select = "SELECT * FROM events WHERE org_id = $1 AND id = (SELECT COALESCE(start_id, id) FROM events WHERE id = $2)";
    db.optional(sql!(select, org, signed(id))).await
}

/// Also erases the text of a command's end, and of an agent or a request for help that has the same words.
pub async fn redact(tx: &mut Transaction, event: &Redactable) -> Result<()> {
    for statement in [
        "UPDATE events SET redacted = TRUE, detail = '', output = NULL, cwd = NULL WHERE id = $1 OR start_id = $1",
        "UPDATE commands SET sealed_command = NULL, sealed_stdout = NULL, sealed_stderr = NULL WHERE start_id = $1",
        "DELETE FROM restricted_texts WHERE event_id IN (SELECT id FROM events WHERE id = $1 OR start_id = $1)",
    ] {
        tx.run(sql!(statement, signed(event.id))).await?;
    }
    let Some(sandbox) = &event.sandbox_id else { return Ok(()) };
    agents::redact(tx, sandbox, &event.detail).await?;
    help::redact(tx, sandbox, &event.detail).await
}

/// Deletes up to `limit` of the events before `time`, and returns whether there may be more. A command's
/// start stays as long as its end or its row does, and the newest event always, so that no id is used again.
pub async fn expire(tx: &mut Transaction, time: Timestamp, limit: u32) -> Result<bool> {
    let select = "SELECT id FROM events e WHERE at < $1 AND id < (SELECT MAX(id) FROM events)
        AND NOT EXISTS (SELECT 1 FROM events ended WHERE ended.start_id = e.id)
        AND NOT EXISTS (SELECT 1 FROM commands WHERE start_id = e.id) ORDER BY at LIMIT $2";
    let ids: Vec<i64> = tx.values(sql!(select, time, limit)).await?;
    let list = serde_json::to_string(&ids)?;
    for statement in [
        "INSERT INTO expiring_events (id) SELECT value FROM json_each($1)",
        "DELETE FROM restricted_texts WHERE event_id IN (SELECT value FROM json_each($1))",
        "DELETE FROM events WHERE id IN (SELECT value FROM json_each($1))",
        "DELETE FROM expiring_events WHERE id IN (SELECT value FROM json_each($1))",
    ] {
        tx.run(sql!(statement, &list)).await?;
    }
    Ok(!ids.is_empty())
}
