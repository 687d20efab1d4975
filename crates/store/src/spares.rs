//! The warm pool. A spare's id becomes that of the sandbox that claims it.

use pols_api::{RuntimeKind, SandboxId, Size};
use sqlx::FromRow;

use crate::{Db, Result, Topic, Transaction, outbox::Notice};

#[derive(FromRow)]
pub struct Spare {
    pub id: SandboxId,
    pub size: Size,
    pub runtime: RuntimeKind,
    pub image_digest: String,
    /// One that is not ready is being booted or removed.
    pub ready: bool,
}

pub async fn list(db: &mut Db) -> Result<Vec<Spare>> {
    db.all(sql!("SELECT * FROM spares")).await
}

pub async fn insert(tx: &mut Transaction, spare: &Spare) -> Result<()> {
    let insert = "INSERT INTO spares (id, size, runtime, image_digest, ready) VALUES ($1, $2, $3, $4, $5)";
    tx.run(sql!(insert, &spare.id, spare.size, spare.runtime, &spare.image_digest, spare.ready))
        .await
        .map(drop)
}

pub async fn mark_ready(tx: &mut Transaction, id: &SandboxId) -> Result<()> {
    tx.run(sql!("UPDATE spares SET ready = TRUE WHERE id = $1", id)).await.map(drop)
}

/// The spare stays in the pool unless the transaction commits.
pub async fn claim(
    tx: &mut Transaction,
    runtime: RuntimeKind,
    size: Size,
    digest: &str,
) -> Result<Option<Spare>> {
    let delete = "DELETE FROM spares
                  WHERE id = (SELECT MIN(id) FROM spares WHERE ready AND runtime = $1 AND size = $2 AND image_digest = $3)
                  RETURNING *";
    tx.notify(Notice::Topic(Topic::Spares));
    tx.optional(sql!(delete, runtime, size, digest)).await
}

/// Keeps all but the ready spares of this runtime and image from being claimed, and returns them.
pub async fn withdraw_except(
    tx: &mut Transaction,
    runtime: RuntimeKind,
    digest: Option<&str>,
) -> Result<Vec<Spare>> {
    let update = "UPDATE spares SET ready = FALSE WHERE NOT ready OR runtime <> $1 OR image_digest IS DISTINCT FROM $2 RETURNING *";
    tx.all(sql!(update, runtime, digest)).await
}

pub async fn delete(tx: &mut Transaction, id: &SandboxId) -> Result<()> {
    tx.run(sql!("DELETE FROM spares WHERE id = $1", id)).await.map(drop)
}
