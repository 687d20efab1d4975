//! The coding agent inside a sandbox. A fork gets a copy of its source's, since its disk holds the conversation.

pub mod commands;
pub mod inputs;

use pols_api::{
    AgentKind, AgentNeed, AgentQuestion, AgentState, Change, CheckpointId, Labels, OrgId, Origin, SandboxId,
    Status, Timestamp,
};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, types::Json};

use crate::{Db, Result, Transaction, sandboxes::labels};

const COLUMNS: &str = "
    SELECT a.*, s.name AS sandbox_name, s.status AS sandbox_status, s.last_error AS sandbox_error,
        (SELECT id FROM checkpoints WHERE id = a.base_checkpoint) AS present_base,
        (SELECT summary FROM approvals WHERE org_id = a.org_id AND status = 'waiting' AND grant_id = s.id) AS approval,
        (SELECT reason FROM help_requests
         WHERE org_id = a.org_id AND sandbox_id = s.id AND status = 'waiting' AND grant_id = s.id) AS help, ";
const FROM: &str =
    " FROM agents a JOIN sandboxes s ON s.id = a.sandbox_id WHERE s.desired_state <> 'deleted'";

#[derive(Clone, Serialize, Deserialize)]
pub struct AgentSpec {
    pub kind: AgentKind,
    pub folder: String,
    pub model: Option<String>,
    /// The name of the vault entry. `None` for a subscription login.
    pub key_name: Option<String>,
    pub repository: Option<Repository>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Repository {
    pub url: String,
    /// Its scheme, host and port.
    pub origin: String,
    pub branch: Option<String>,
    pub token_name: Option<String>,
}

/// As the guest last reported it. What has become of its sandbox is not in it.
#[derive(Clone, PartialEq, FromRow)]
pub struct StoredState {
    pub state: AgentState,
    pub needs: Option<AgentNeed>,
    pub detail: String,
    #[sqlx(json(nullable))]
    pub question: Option<AgentQuestion>,
}

#[derive(Clone, FromRow)]
pub struct AgentRow {
    pub sandbox_id: SandboxId,
    pub org_id: OrgId,
    pub run: i64,
    #[sqlx(json)]
    pub spec: AgentSpec,
    pub task: String,
    pub started_by: String,
    pub started_at: Timestamp,
    pub forks_due: u32,
    pub prepared: bool,
    /// Unless it was deleted.
    #[sqlx(rename = "present_base")]
    pub base_checkpoint: Option<CheckpointId>,
    #[sqlx(flatten)]
    pub stored: StoredState,
    pub state_changed_at: Timestamp,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub skipped_events: u64,
    pub last_batch: i64,
    pub sandbox_name: String,
    pub sandbox_status: Status,
    pub sandbox_error: Option<String>,
    #[sqlx(json)]
    pub labels: Labels,
    /// The summary of a call from inside that waits for approval.
    pub approval: Option<String>,
    /// The reason of an open request for help from inside.
    pub help: Option<String>,
}

pub struct NewAgent<'a> {
    pub org: &'a OrgId,
    pub sandbox: &'a SandboxId,
    pub spec: &'a AgentSpec,
    pub started_by: &'a str,
    pub forks_due: u32,
    /// If it has nothing to prepare.
    pub base_checkpoint: Option<CheckpointId>,
}

impl StoredState {
    pub fn new(state: AgentState, detail: &str) -> Self {
        Self { state, needs: None, detail: detail.into(), question: None }
    }

    pub fn needing(need: AgentNeed, detail: &str) -> Self {
        Self { needs: Some(need), ..Self::new(AgentState::NeedsYou, detail) }
    }
}

pub async fn find(db: &mut Db, sandbox: &SandboxId) -> Result<Option<AgentRow>> {
    db.optional(sql!([COLUMNS, labels::COLUMN, FROM, " AND a.sandbox_id = $1"], sandbox)).await
}

/// Newest first.
pub async fn list(db: &mut Db, org: &OrgId) -> Result<Vec<AgentRow>> {
    db.all(sql!([COLUMNS, labels::COLUMN, FROM, " AND a.org_id = $1 ORDER BY a.run DESC, s.serial"], org))
        .await
}

/// Those whose guests last said that they work or need a person.
pub async fn list_active(db: &mut Db, org: &OrgId) -> Result<Vec<AgentRow>> {
    let rest = " AND a.org_id = $1 AND a.state IN ('working', 'needs_you')";
    db.all(sql!([COLUMNS, labels::COLUMN, FROM, rest], org)).await
}

pub async fn list_in(db: &mut Db, sandboxes: &[&SandboxId]) -> Result<Vec<AgentRow>> {
    let rest = " AND a.sandbox_id IN (SELECT value FROM json_each($1))";
    db.all(sql!([COLUMNS, labels::COLUMN, FROM, rest], serde_json::to_string(sandboxes)?)).await
}

/// Replaces the sandbox's agent. The new one waits for a prompt.
pub async fn insert(tx: &mut Transaction, new: NewAgent<'_>) -> Result<()> {
    let earlier: Option<i64> =
        tx.value(sql!("SELECT MAX(run) FROM agents WHERE sandbox_id = $1", new.sandbox)).await?;
    let now = Timestamp::now();
    erase(tx, new.sandbox).await?;
    announce(tx, new.org, new.sandbox);
    tx.run(sql!(
        "INSERT INTO agents (sandbox_id, org_id, run, spec, task, started_by, started_at, forks_due, prepared,
             base_checkpoint, state, needs, detail, state_changed_at)
         VALUES ($1, $2, $3, $4, '', $5, $6, $7, $8 IS NOT NULL, $8, 'needs_you', 'prompt',
             'It waits for its first prompt.', $6)",
        new.sandbox,
        new.org,
        now.millis().max(earlier.unwrap_or(0) + 1),
        Json(new.spec),
        new.started_by,
        now,
        new.forks_due,
        new.base_checkpoint,
    ))
    .await
    .map(drop)
}

/// Also updates `row`.
pub async fn set_state(tx: &mut Transaction, row: &mut AgentRow, stored: StoredState) -> Result<()> {
    if stored == row.stored {
        return Ok(());
    }
    (row.stored, row.state_changed_at) = (stored, Timestamp::now());
    announce(tx, &row.org_id, &row.sandbox_id);
    let StoredState { state, needs, detail, question } = &row.stored;
    let update = "UPDATE agents SET state = $2, needs = $3, detail = $4, question = $5, state_changed_at = $6 WHERE sandbox_id = $1";
    tx.run(sql!(
        update,
        &row.sandbox_id,
        state,
        needs,
        detail,
        question.as_ref().map(Json),
        row.state_changed_at
    ))
    .await
    .map(drop)
}

/// Does nothing once it has one.
pub async fn set_task(tx: &mut Transaction, sandbox: &SandboxId, task: &str) -> Result<()> {
    tx.run(sql!("UPDATE agents SET task = $2 WHERE sandbox_id = $1 AND task = ''", sandbox, task))
        .await
        .map(drop)
}

/// Stores the row's counts and its last batch.
pub async fn set_counts(tx: &mut Transaction, row: &AgentRow) -> Result<()> {
    let update = "UPDATE agents SET input_tokens = $2, output_tokens = $3, skipped_events = $4, last_batch = $5 WHERE sandbox_id = $1";
    let [input, output, skipped] =
        [row.input_tokens, row.output_tokens, row.skipped_events].map(crate::sql::signed);
    tx.run(sql!(update, &row.sandbox_id, input, output, skipped, row.last_batch)).await.map(drop)
}

/// Stores the row's base checkpoint, the forks that are due and whether it is prepared, unless another run has begun.
pub async fn set_preparation(tx: &mut Transaction, row: &AgentRow) -> Result<()> {
    announce(tx, &row.org_id, &row.sandbox_id);
    let update = "UPDATE agents SET base_checkpoint = $3, forks_due = $4, prepared = $5 WHERE sandbox_id = $1 AND run = $2";
    tx.run(sql!(update, &row.sandbox_id, row.run, &row.base_checkpoint, row.forks_due, row.prepared))
        .await
        .map(drop)
}

/// One of the forks that are due is another try: it gets the prompts too, and its disk is its base.
pub(crate) async fn copy(tx: &mut Transaction, origin: &Origin, fork: &SandboxId) -> Result<()> {
    let Ok(id) = origin.id.parse() else { return Ok(()) };
    let Some(source) = find(tx, &id).await? else { return Ok(()) };
    let is_try =
        source.forks_due > 0 && origin.checkpoint.is_some() && origin.checkpoint == source.base_checkpoint;
    let StoredState { state, needs, detail, .. } = match is_try {
        true => StoredState::new(AgentState::Working, ""),
        false => StoredState::needing(
            AgentNeed::Prompt,
            "This is a fork. Its conversation goes on with the next prompt.",
        ),
    };
    announce(tx, &source.org_id, fork);
    let copy = "INSERT INTO agents (sandbox_id, org_id, run, spec, task, started_by, started_at, forks_due, prepared,
                    base_checkpoint, state, needs, detail, state_changed_at)
                SELECT $2, org_id, run, spec, task, started_by, started_at, 0, prepared OR $3 IS NOT NULL, $3, $4, $5, $6, $7
                FROM agents WHERE sandbox_id = $1";
    let base = is_try.then(|| CheckpointId::first_of(fork));
    tx.run(sql!(copy, &id, fork, base, state, needs, detail, Timestamp::now())).await?;
    // Its conversation goes on under the same rules, unless another person or a key has made the fork.
    let keep_key = "UPDATE sandboxes SET inside_key_id = source.inside_key_id FROM sandboxes source
                    WHERE sandboxes.id = $2 AND source.id = $1 AND sandboxes.inside_key_id IS NULL
                        AND sandboxes.owner_id = COALESCE(source.inside_user_id, source.owner_id)";
    tx.run(sql!(keep_key, &id, fork)).await?;
    if is_try { inputs::copy(tx, &id, fork).await } else { Ok(()) }
}

pub(crate) async fn erase(tx: &mut Transaction, sandbox: &SandboxId) -> Result<()> {
    for table in ["agents", "agent_inputs", "agent_commands"] {
        tx.run(sql!(["DELETE FROM ", table, " WHERE sandbox_id = $1"], sandbox)).await?;
    }
    Ok(())
}

/// Erases a task or a detail that is the start of an event's `detail`.
pub(crate) async fn redact(tx: &mut Transaction, sandbox: &SandboxId, detail: &str) -> Result<()> {
    for column in ["task", "detail"] {
        // Its forks have the same run.
        let rest = " = '(redacted)' WHERE run = (SELECT run FROM agents WHERE sandbox_id = $1) AND ";
        tx.run(sql!(
            [
                "UPDATE agents SET ",
                column,
                rest,
                column,
                " <> '' AND instr($2, rtrim(",
                column,
                ", '…')) = 1"
            ],
            sandbox,
            detail
        ))
        .await?;
    }
    Ok(())
}

fn announce(tx: &mut Transaction, org: &OrgId, sandbox: &SandboxId) {
    tx.publish(org, Change::Inbox);
    tx.publish(org, Change::Sandbox { id: sandbox.clone() });
}
