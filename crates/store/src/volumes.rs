//! Volumes, and the sandboxes that have them. One that is not ready has a job that is making or removing it.

use pols_api::{Labels, OrgId, RuntimeKind, SandboxId, Timestamp, UserId, VolumeId};
use sqlx::{FromRow, types::Json};

use crate::{
    Db, Result, Transaction, idempotency,
    sql::{CommaList, signed},
};

const SELECT: &str = "
    SELECT v.*, u.name AS owner_name,
        (SELECT COALESCE(string_agg(s.name, ','), '')
         FROM volume_users a JOIN sandboxes s ON s.id = a.sandbox_id WHERE a.volume_id = v.id) AS sandbox_names
    FROM volumes v JOIN users u ON u.id = v.owner_id
    WHERE v.org_id = $1 AND v.ready";

#[derive(FromRow)]
pub struct VolumeRow {
    pub id: VolumeId,
    pub name: String,
    #[sqlx(json)]
    pub labels: Labels,
    pub size_bytes: u64,
    pub runtime: RuntimeKind,
    #[sqlx(try_from = "CommaList<String>")]
    pub sandbox_names: Vec<String>,
    pub owner_id: UserId,
    pub owner_name: String,
    pub created_at: Timestamp,
}

pub struct NewVolume<'a> {
    pub id: &'a VolumeId,
    pub org: &'a OrgId,
    pub owner: &'a UserId,
    pub name: &'a str,
    pub labels: &'a Labels,
    pub size_bytes: u64,
    pub runtime: RuntimeKind,
}

/// By name.
pub async fn list(db: &mut Db, org: &OrgId) -> Result<Vec<VolumeRow>> {
    db.all(sql!([SELECT, " ORDER BY v.name"], org)).await
}

pub async fn find(db: &mut Db, org: &OrgId, id_or_name: &str) -> Result<Option<VolumeRow>> {
    db.optional(sql!([SELECT, " AND $2 IN (v.id, v.name)"], org, id_or_name)).await
}

pub async fn is_name_taken(db: &mut Db, org: &OrgId, name: &str) -> Result<bool> {
    db.value(sql!("SELECT EXISTS (SELECT 1 FROM volumes WHERE org_id = $1 AND name = $2)", org, name)).await
}

/// Whether or not it is ready.
pub async fn runtime_of(db: &mut Db, id: &VolumeId) -> Result<RuntimeKind> {
    db.value(sql!("SELECT runtime FROM volumes WHERE id = $1", id)).await
}

/// It is not ready.
pub async fn insert(tx: &mut Transaction, volume: NewVolume<'_>) -> Result<()> {
    let NewVolume { id, org, owner, name, labels, size_bytes, runtime } = volume;
    let insert =
        "INSERT INTO volumes (id, org_id, owner_id, name, size_bytes, runtime, ready, created_at, labels)
                  VALUES ($1, $2, $3, $4, $5, $6, FALSE, $7, $8)";
    tx.run(sql!(insert, id, org, owner, name, signed(size_bytes), runtime, Timestamp::now(), Json(labels)))
        .await
        .map(drop)
}

pub async fn set_labels(tx: &mut Transaction, id: &VolumeId, labels: &Labels) -> Result<()> {
    tx.run(sql!("UPDATE volumes SET labels = $2 WHERE id = $1", id, Json(labels))).await.map(drop)
}

pub async fn set_ready(tx: &mut Transaction, id: &VolumeId, ready: bool) -> Result<()> {
    tx.run(sql!("UPDATE volumes SET ready = $2 WHERE id = $1", id, ready)).await.map(drop)
}

pub async fn delete(tx: &mut Transaction, id: &VolumeId) -> Result<()> {
    tx.run(sql!("DELETE FROM volumes WHERE id = $1", id)).await?;
    idempotency::release(tx, id.as_str()).await
}

pub async fn attach(tx: &mut Transaction, sandbox: &SandboxId, volume: &VolumeId, path: &str) -> Result<()> {
    tx.run(sql!(
        "INSERT INTO attachments (sandbox_id, volume_id, path) VALUES ($1, $2, $3)",
        sandbox,
        volume,
        path
    ))
    .await
    .map(drop)
}

pub async fn detach_all(tx: &mut Transaction, sandbox: &SandboxId) -> Result<()> {
    tx.run(sql!("DELETE FROM attachments WHERE sandbox_id = $1", sandbox)).await.map(drop)
}

/// The names of one of the sandbox's volumes and of another sandbox that has it and is not stopped.
pub async fn in_use_elsewhere(db: &mut Db, sandbox: &SandboxId) -> Result<Option<(String, String)>> {
    let select = "SELECT v.name, s.name FROM attachments own
                  JOIN volume_users other ON other.volume_id = own.volume_id AND other.sandbox_id <> own.sandbox_id
                  JOIN sandboxes s ON s.id = other.sandbox_id JOIN volumes v ON v.id = own.volume_id
                  WHERE own.sandbox_id = $1 AND s.status NOT IN ('stopped', 'deleted') LIMIT 1";
    db.optional(sql!(select, sandbox)).await
}
