//! Running time, and what an org's quota counts.

use pols_api::{Labels, OrgId, Resources, SandboxId, Status, Timestamp, UserId};
use sqlx::FromRow;
use time::OffsetDateTime;

use crate::{
    Db, Error, Result, Transaction,
    sandboxes::{SandboxRow, labels},
    sql::{CommaList, signed},
};

const HOUR_MILLIS: u128 = 3_600_000;

#[derive(FromRow)]
pub struct Run {
    pub sandbox_id: SandboxId,
    pub name: String,
    #[sqlx(json)]
    pub labels: Labels,
    #[sqlx(flatten)]
    pub resources: Resources,
    pub paused: bool,
    pub owner_id: UserId,
    pub owner_name: String,
    pub micros_per_hour: u64,
    /// In milliseconds since the epoch, as is `ended_at`, which is the present for an open run.
    pub started_at: i64,
    pub ended_at: i64,
}

/// Sandboxes count at their full size, whatever they use of it. A paused one counts the memory that it holds.
#[derive(FromRow)]
pub struct Allocated {
    pub running_sandboxes: u64,
    pub memory_bytes: u64,
    pub disk_bytes: u64,
}

/// Of running or of paused time, as its status says. Does nothing if a run is open.
pub async fn start_run(tx: &mut Transaction, sandbox: &SandboxRow, micros_per_hour: u64) -> Result<()> {
    let insert = "INSERT INTO runs (sandbox_id, org_id, micros_per_hour, started_at, last_at, open, paused)
                  VALUES ($1, $2, $3, $4, $4, TRUE, $5) ON CONFLICT DO NOTHING";
    let paused = sandbox.status == Status::Paused;
    tx.run(sql!(insert, &sandbox.id, &sandbox.org_id, signed(micros_per_hour), Timestamp::now(), paused))
        .await
        .map(drop)
}

/// Without a time, the run ends when its sandbox was last seen running.
pub async fn end_run(tx: &mut Transaction, sandbox: &SandboxId, at: Option<Timestamp>) -> Result<()> {
    let update =
        "UPDATE runs SET open = FALSE, last_at = COALESCE($2, last_at) WHERE sandbox_id = $1 AND open";
    tx.run(sql!(update, sandbox, at)).await.map(drop)
}

/// Paused sandboxes have no samples, which do this for the others.
pub async fn mark_paused_seen(tx: &mut Transaction) -> Result<()> {
    tx.run(sql!("UPDATE runs SET last_at = $1 WHERE open AND paused", Timestamp::now())).await.map(drop)
}

pub async fn has_open_run(db: &mut Db, sandbox: &SandboxId) -> Result<bool> {
    db.value(sql!("SELECT EXISTS (SELECT 1 FROM runs WHERE sandbox_id = $1 AND open)", sandbox)).await
}

/// Those that lie in this span at least in part.
pub async fn runs_between(db: &mut Db, org: &OrgId, start: Timestamp, end: Timestamp) -> Result<Vec<Run>> {
    let select = "SELECT r.sandbox_id, s.name, s.cpus, s.memory_bytes, s.disk_bytes, s.owner_id, u.name AS owner_name,
                      r.micros_per_hour, r.paused, r.started_at, CASE WHEN r.open THEN $4 ELSE r.last_at END AS ended_at, ";
    let from = " FROM runs r JOIN sandboxes s ON s.id = r.sandbox_id JOIN users u ON u.id = s.owner_id
                 WHERE r.org_id = $1 AND (r.open OR r.last_at >= $2) AND r.started_at < $3";
    db.all(sql!([select, labels::COLUMN, from], org, start, end, Timestamp::now())).await
}

/// In millionths of the currency's unit, since the start of the month in UTC.
pub async fn spent_this_month(db: &mut Db, org: &OrgId) -> Result<u64> {
    let first_day = OffsetDateTime::now_utc().date().replace_day(1).map_err(Error::failed)?;
    let start = Timestamp::from(first_day.midnight().assume_utc().unix_timestamp() * 1000);
    let select = "SELECT started_at, CASE WHEN open THEN $3 ELSE last_at END, micros_per_hour
                  FROM runs WHERE org_id = $1 AND (open OR last_at >= $2)";
    let runs: Vec<(Timestamp, Timestamp, u64)> = db.all(sql!(select, org, start, Timestamp::now())).await?;
    let cost = |(from, to, price): (Timestamp, Timestamp, u64)| {
        to.since(from.max(start)).as_millis() * u128::from(price)
    };
    let total: u128 = runs.into_iter().map(cost).sum();
    Ok(u64::try_from((total + HOUR_MILLIS / 2) / HOUR_MILLIS).unwrap_or(u64::MAX))
}

/// The sandboxes that are running, or paused at a cost, in orgs whose budget is spent.
pub async fn over_budget(db: &mut Db) -> Result<Vec<SandboxId>> {
    let select = "SELECT o.id, o.monthly_budget_micros, string_agg(r.sandbox_id, ',') FROM runs r JOIN orgs o ON o.id = r.org_id
                  WHERE r.open AND (NOT r.paused OR r.micros_per_hour > 0) AND o.monthly_budget_micros IS NOT NULL GROUP BY o.id";
    let mut over = Vec::new();
    for (org, budget, running) in db.all::<(OrgId, u64, CommaList<SandboxId>)>(sql!(select)).await? {
        if spent_this_month(db, &org).await? >= budget {
            over.extend(running.0);
        }
    }
    Ok(over)
}

pub async fn allocated(db: &mut Db, org: &OrgId) -> Result<Allocated> {
    // A machine that waits for a restart to shrink still has its earlier memory.
    let select = "SELECT COUNT(*) FILTER (WHERE desired_state = 'running') AS running_sandboxes,
                      COALESCE(SUM(CASE
                          WHEN status = 'paused' THEN held_memory_bytes
                          WHEN desired_state <> 'stopped'
                          THEN MAX(memory_bytes, COALESCE(booted ->> '$.resources.memory_bytes', 0))
                      END), 0) AS memory_bytes,
                      COALESCE(SUM(disk_bytes), 0)
                          + (SELECT COALESCE(SUM(disk_bytes), 0) FROM templates WHERE org_id = $1)
                          + (SELECT COALESCE(SUM(size_bytes), 0) FROM volumes WHERE org_id = $1) AS disk_bytes
                  FROM sandboxes WHERE org_id = $1 AND desired_state <> 'deleted'";
    db.one(sql!(select, org)).await
}
