//! Sandboxes' CPU, memory and disk use over the last hour.

use pols_api::{Sample, SandboxId, Timestamp};

use crate::{Db, Result, Transaction, sql::signed};

const KEPT_SECONDS: u64 = 3600;

/// Oldest first.
pub async fn list(db: &mut Db, sandbox: &SandboxId) -> Result<Vec<Sample>> {
    let select = "SELECT at, cpu_millicores, memory_bytes, disk_bytes FROM samples WHERE sandbox_id = $1 AND at >= $2 ORDER BY at";
    let rows = db.all(sql!(select, sandbox, Timestamp::now().minus_seconds(KEPT_SECONDS))).await?;
    let sample = |(at, cpu_millicores, memory_bytes, disk_bytes)| Sample {
        at,
        cpu_millicores,
        memory_bytes,
        disk_bytes,
    };
    Ok(rows.into_iter().map(sample).collect())
}

/// Also notes that the sandbox was seen running.
pub async fn insert(tx: &mut Transaction, sandbox: &SandboxId, sample: Sample) -> Result<()> {
    tx.run(sql!("UPDATE runs SET last_at = $2 WHERE sandbox_id = $1 AND open", sandbox, Timestamp::now()))
        .await?;
    let insert = "INSERT INTO samples (sandbox_id, at, cpu_millicores, memory_bytes, disk_bytes)
                  VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
    tx.run(sql!(
        insert,
        sandbox,
        sample.at,
        sample.cpu_millicores,
        signed(sample.memory_bytes),
        signed(sample.disk_bytes)
    ))
    .await
    .map(drop)
}

pub async fn delete_old(tx: &mut Transaction) -> Result<()> {
    tx.run(sql!("DELETE FROM samples WHERE at < $1", Timestamp::now().minus_seconds(KEPT_SECONDS)))
        .await
        .map(drop)
}
