//! Work that a transaction leaves for later, and that survives a restart. The supervisor does it.

use pols_api::{ApprovalId, OrgId, Problem, SandboxId, TemplateId, Timestamp, VolumeId};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, types::Json};

use crate::{Db, Result, Topic, Transaction, events::NewEvent, orgs, outbox::Notice, tokens};

/// How long a job that has failed for good is kept, for whoever waits for it.
const FAILED_SECONDS: u64 = 24 * 3600;

/// Each can be repeated. It is stored as JSON, so renaming a variant or a field takes a migration.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Job {
    /// `event` is added when the template is ready.
    SaveTemplate {
        id: TemplateId,
        source: SandboxId,
        event: NewEvent,
    },
    DeleteTemplate {
        id: TemplateId,
    },
    CreateVolume {
        id: VolumeId,
        size_bytes: u64,
        event: NewEvent,
    },
    DeleteVolume {
        id: VolumeId,
    },
    /// Removes the disks of the sandbox's checkpoints that have no row.
    PruneCheckpoints {
        sandbox: SandboxId,
    },
    /// `machine` is the fork, which has no row.
    Rehearse {
        approval: ApprovalId,
        sandbox: SandboxId,
        machine: SandboxId,
    },
    DeliverWebhook {
        id: String,
        kind: String,
        body: String,
    },
}

#[derive(FromRow)]
pub struct JobRow {
    pub id: i64,
    pub org_id: OrgId,
    #[sqlx(json, rename = "work")]
    pub job: Job,
    /// Those that have failed.
    pub attempts: u32,
    /// Why the last attempt failed.
    #[sqlx(json(nullable))]
    pub problem: Option<Problem>,
}

impl Job {
    fn subject(&self) -> &str {
        match self {
            Self::SaveTemplate { id, .. } | Self::DeleteTemplate { id } => id.as_str(),
            Self::CreateVolume { id, .. } | Self::DeleteVolume { id } => id.as_str(),
            Self::PruneCheckpoints { sandbox } => sandbox.as_str(),
            Self::Rehearse { approval, .. } => approval.as_str(),
            Self::DeliverWebhook { id, .. } => id,
        }
    }
}

pub async fn enqueue(tx: &mut Transaction, org: &OrgId, job: &Job) -> Result<()> {
    let now = Timestamp::now();
    tx.notify(Notice::Topic(Topic::Jobs));
    tx.run(sql!(
        "DELETE FROM jobs WHERE run_at IS NULL AND created_at < $1",
        now.minus_seconds(FAILED_SECONDS)
    ))
    .await?;
    let insert = "INSERT INTO jobs (org_id, subject, work, run_at, created_at) VALUES ($1, $2, $3, $4, $4)";
    tx.run(sql!(insert, org, job.subject(), Json(job), now)).await.map(drop)
}

/// Tells the org's own server, if it has a webhook.
pub async fn enqueue_webhook(
    tx: &mut Transaction,
    org: &OrgId,
    kind: &str,
    data: &impl Serialize,
) -> Result<()> {
    if orgs::webhook_url(tx, org).await?.is_none() {
        return Ok(());
    }
    let body = webhook_body(kind, data);
    enqueue(tx, org, &Job::DeliverWebhook { id: tokens::new_token(), kind: kind.to_owned(), body }).await
}

pub fn webhook_body(kind: &str, data: &impl Serialize) -> String {
    serde_json::json!({ "type": kind, "timestamp": Timestamp::now(), "data": data }).to_string()
}

/// The oldest whose time has come by `now`, without those that are `running`.
pub async fn due(db: &mut Db, now: Timestamp, running: &[i64], limit: u32) -> Result<Vec<JobRow>> {
    let select = "SELECT * FROM jobs WHERE run_at <= $1 AND id NOT IN (SELECT value FROM json_each($2)) ORDER BY run_at LIMIT $3";
    db.all(sql!(select, now, Json(running), limit)).await
}

pub async fn next_due_after(db: &mut Db, now: Timestamp) -> Result<Option<Timestamp>> {
    db.value(sql!("SELECT MIN(run_at) FROM jobs WHERE run_at > $1", now)).await
}

/// The oldest job about this template or volume that has not succeeded.
pub async fn unfinished(db: &mut Db, subject: &str) -> Result<Option<JobRow>> {
    db.optional(sql!("SELECT * FROM jobs WHERE subject = $1 ORDER BY id LIMIT 1", subject)).await
}

pub async fn count_rehearsals(db: &mut Db, org: &OrgId) -> Result<u32> {
    db.value(sql!("SELECT COUNT(*) FROM jobs WHERE org_id = $1 AND work ->> 'type' = 'rehearse'", org)).await
}

pub async fn succeed(tx: &mut Transaction, id: i64) -> Result<()> {
    tx.run(sql!("DELETE FROM jobs WHERE id = $1", id)).await.map(drop)
}

/// Without `retry_at`, it has failed for good.
pub async fn fail(
    tx: &mut Transaction,
    id: i64,
    problem: &Problem,
    retry_at: Option<Timestamp>,
) -> Result<()> {
    let update = "UPDATE jobs SET attempts = attempts + 1, problem = $2, run_at = $3 WHERE id = $1";
    tx.run(sql!(update, id, Json(problem), retry_at)).await.map(drop)
}
