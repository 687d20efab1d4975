//! Saved disks. One that is not ready has a job that is making or removing it.

use pols_api::{
    Labels, OrgId, Resources, RuntimeKind, SandboxId, SaveTemplate, TemplateId, Timestamp, UserId,
};
use sqlx::{FromRow, types::Json};

use crate::{
    Db, Result, Transaction, idempotency, masked_values, sandboxes::SandboxRow, services, sql::signed,
};

const SELECT: &str = "
    SELECT t.*, s.name AS source_name, s.image, s.runtime, u.name AS owner_name
    FROM templates t JOIN sandboxes s ON s.id = t.source_id JOIN users u ON u.id = t.owner_id
    WHERE t.org_id = $1 AND t.ready";

#[derive(FromRow)]
pub struct TemplateRow {
    pub id: TemplateId,
    pub name: String,
    #[sqlx(json)]
    pub labels: Labels,
    #[sqlx(flatten)]
    pub resources: Resources,
    pub image: String,
    pub runtime: RuntimeKind,
    pub source_id: SandboxId,
    pub source_name: String,
    pub owner_id: UserId,
    pub owner_name: String,
    /// It is shared with the org.
    pub org: bool,
    pub created_at: Timestamp,
}

/// By name.
pub async fn list(db: &mut Db, org: &OrgId) -> Result<Vec<TemplateRow>> {
    db.all(sql!([SELECT, " ORDER BY t.name"], org)).await
}

pub async fn find(db: &mut Db, org: &OrgId, id_or_name: &str) -> Result<Option<TemplateRow>> {
    db.optional(sql!([SELECT, " AND $2 IN (t.id, t.name)"], org, id_or_name)).await
}

pub async fn is_name_taken(db: &mut Db, org: &OrgId, name: &str) -> Result<bool> {
    db.value(sql!("SELECT EXISTS (SELECT 1 FROM templates WHERE org_id = $1 AND name = $2)", org, name)).await
}

/// Whether or not it is ready.
pub async fn runtime_of(db: &mut Db, id: &TemplateId) -> Result<RuntimeKind> {
    db.value(sql!(
        "SELECT s.runtime FROM templates t JOIN sandboxes s ON s.id = t.source_id WHERE t.id = $1",
        id
    ))
    .await
}

/// It is not ready.
pub async fn insert(
    tx: &mut Transaction,
    id: &TemplateId,
    owner: &UserId,
    source: &SandboxRow,
    request: &SaveTemplate,
) -> Result<()> {
    tx.run(sql!(
        "INSERT INTO templates (id, org_id, owner_id, name, source_id, org, ready, created_at, labels, cpus,
             memory_bytes, disk_bytes)
         VALUES ($1, $2, $3, $4, $5, $6, FALSE, $7, $8, $9, $10, $11)",
        id,
        &source.org_id,
        owner,
        &request.name,
        &source.id,
        request.org,
        Timestamp::now(),
        Json(&request.labels),
        source.resources.cpus,
        signed(source.resources.memory_bytes),
        signed(source.resources.disk_bytes),
    ))
    .await?;
    services::copy(tx, source.id.as_str(), id.as_str()).await?;
    masked_values::copy(tx, source.id.as_str(), id.as_str()).await
}

pub async fn update(tx: &mut Transaction, id: &TemplateId, is_shared: bool, labels: &Labels) -> Result<()> {
    tx.run(sql!("UPDATE templates SET org = $2, labels = $3 WHERE id = $1", id, is_shared, Json(labels)))
        .await
        .map(drop)
}

pub async fn set_ready(tx: &mut Transaction, id: &TemplateId, ready: bool) -> Result<()> {
    tx.run(sql!("UPDATE templates SET ready = $2 WHERE id = $1", id, ready)).await.map(drop)
}

pub async fn delete(tx: &mut Transaction, id: &TemplateId) -> Result<()> {
    tx.run(sql!("DELETE FROM templates WHERE id = $1", id)).await?;
    masked_values::erase(tx, id.as_str()).await?;
    services::erase(tx, id.as_str()).await?;
    idempotency::release(tx, id.as_str()).await
}
