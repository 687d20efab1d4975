//! Orgs and their settings. A deleted org keeps its row.

use pols_api::{
    Change, KeyId, Org, OrgEgress, OrgId, Quota, RecordingSettings, Role, Timestamp, ToolPolicy, UserId,
};
use sqlx::FromRow;

use crate::{Db, Error, Result, Topic, Transaction, members, outbox::Notice, sql::signed, tokens};

#[derive(FromRow)]
pub struct OrgRow {
    pub id: OrgId,
    pub name: String,
    pub members: u32,
}

#[derive(FromRow)]
pub struct DiskCounts {
    pub sandboxes: u32,
    pub templates: u32,
    pub volumes: u32,
}

#[derive(FromRow)]
pub struct Retention {
    pub id: OrgId,
    pub recording_days: u64,
    pub recording_bytes: u64,
    pub is_deleted: bool,
}

pub struct Webhook {
    pub url: String,
    pub secret: Vec<u8>,
}

/// `None` for a deleted org.
pub async fn name(db: &mut Db, id: &OrgId) -> Result<Option<String>> {
    Ok(db.values(sql!("SELECT name FROM orgs WHERE id = $1 AND deleted_at IS NULL", id)).await?.pop())
}

/// By name.
pub async fn list(db: &mut Db) -> Result<Vec<OrgRow>> {
    db.all(sql!(
        "SELECT id, name, (SELECT COUNT(*) FROM members WHERE org_id = orgs.id) AS members
         FROM orgs WHERE deleted_at IS NULL ORDER BY lower(name)"
    ))
    .await
}

pub async fn insert(tx: &mut Transaction, name: &str, owner: &UserId) -> Result<Org> {
    let id = OrgId::from_entropy(tokens::random());
    tx.run(sql!("INSERT INTO orgs (id, name, created_at) VALUES ($1, $2, $3)", &id, name, Timestamp::now()))
        .await?;
    members::insert(tx, &id, owner, Role::Owner).await?;
    Ok(Org { id, name: name.to_owned() })
}

pub async fn rename(tx: &mut Transaction, id: &OrgId, name: &str) -> Result<()> {
    tx.run(sql!("UPDATE orgs SET name = $2 WHERE id = $1", id, name)).await.map(drop)
}

pub async fn count_disks(db: &mut Db, id: &OrgId) -> Result<DiskCounts> {
    let select = "SELECT (SELECT COUNT(*) FROM sandboxes WHERE org_id = $1 AND desired_state <> 'deleted') AS sandboxes,
                      (SELECT COUNT(*) FROM templates WHERE org_id = $1) AS templates,
                      (SELECT COUNT(*) FROM volumes WHERE org_id = $1) AS volumes";
    db.one(sql!(select, id)).await
}

/// With its members and its vault.
pub async fn delete(tx: &mut Transaction, id: &OrgId) -> Result<()> {
    for member in members::list(tx, id).await? {
        members::remove(tx, id, &member.user.id).await?;
    }
    tx.run(sql!("DELETE FROM vault_entries WHERE org_id = $1", id)).await?;
    tx.run(sql!("UPDATE orgs SET deleted_at = $2 WHERE id = $1", id, Timestamp::now())).await.map(drop)
}

pub async fn egress(db: &mut Db, id: &OrgId) -> Result<OrgEgress> {
    let (default, ceiling) =
        db.one(sql!("SELECT egress_default, egress_ceiling FROM orgs WHERE id = $1", id)).await?;
    let parse = |text: Option<String>| text.map(|text| text.parse().map_err(Error::failed)).transpose();
    Ok(OrgEgress { default: parse(default)?, ceiling: parse(ceiling)? })
}

pub async fn set_egress(tx: &mut Transaction, id: &OrgId, egress: &OrgEgress) -> Result<()> {
    let [default, ceiling] =
        [&egress.default, &egress.ceiling].map(|policy| policy.as_ref().map(ToString::to_string));
    tx.run(sql!(
        "UPDATE orgs SET egress_default = $2, egress_ceiling = $3 WHERE id = $1",
        id,
        default,
        ceiling
    ))
    .await
    .map(drop)
}

/// `key_rules` is empty without a key.
pub async fn tool_policy(db: &mut Db, id: &OrgId, key: Option<&KeyId>) -> Result<ToolPolicy> {
    let select =
        "SELECT tool_rules, COALESCE((SELECT tool_rules FROM api_keys WHERE id = $2), ''), approval_seconds
                  FROM orgs WHERE id = $1";
    let (org_rules, key_rules, approval_seconds) = db.one(sql!(select, id, key)).await?;
    Ok(ToolPolicy { org_rules, key_rules, approval_seconds })
}

pub async fn set_rules(tx: &mut Transaction, id: &OrgId, rules: &str, approval_seconds: u32) -> Result<()> {
    let update = "UPDATE orgs SET tool_rules = $2, approval_seconds = $3 WHERE id = $1";
    tx.run(sql!(update, id, rules, approval_seconds)).await.map(drop)
}

pub async fn recording(db: &mut Db, id: &OrgId) -> Result<RecordingSettings> {
    let select = "SELECT records, recording_days, recording_bytes FROM orgs WHERE id = $1";
    let (enabled, max_days, max_bytes) = db.one(sql!(select, id)).await?;
    Ok(RecordingSettings { enabled, max_days, max_bytes })
}

pub async fn set_recording(tx: &mut Transaction, id: &OrgId, settings: RecordingSettings) -> Result<()> {
    tx.notify(Notice::Topic(Topic::Recordings));
    let update = "UPDATE orgs SET records = $2, recording_days = $3, recording_bytes = $4 WHERE id = $1";
    tx.run(sql!(update, id, settings.enabled, settings.max_days, signed(settings.max_bytes))).await.map(drop)
}

/// Of every org, deleted or not.
pub async fn retentions(db: &mut Db) -> Result<Vec<Retention>> {
    db.all(sql!("SELECT id, recording_days, recording_bytes, deleted_at IS NOT NULL AS is_deleted FROM orgs"))
        .await
}

pub async fn webhook_url(db: &mut Db, id: &OrgId) -> Result<Option<String>> {
    db.value(sql!("SELECT webhook_url FROM orgs WHERE id = $1", id)).await
}

pub async fn webhook(db: &mut Db, id: &OrgId) -> Result<Option<Webhook>> {
    let select = "SELECT webhook_url, webhook_secret FROM orgs WHERE id = $1 AND webhook_url IS NOT NULL";
    let Some((url, sealed)) = db.optional::<(String, String)>(sql!(select, id)).await? else {
        return Ok(None);
    };
    Ok(Some(Webhook { url, secret: db.store.keyring().unseal(id.as_str(), &sealed)? }))
}

pub async fn set_webhook(tx: &mut Transaction, id: &OrgId, webhook: Option<&Webhook>) -> Result<()> {
    let sealed = webhook.map(|webhook| tx.store.keyring().seal(id.as_str(), &webhook.secret)).transpose()?;
    let update = "UPDATE orgs SET webhook_url = $2, webhook_secret = $3 WHERE id = $1";
    tx.run(sql!(update, id, webhook.map(|webhook| &webhook.url), sealed)).await.map(drop)
}

pub async fn quota(db: &mut Db, id: &OrgId) -> Result<Quota> {
    let select = "SELECT quota_running, quota_memory_bytes, quota_disk_bytes, monthly_budget_micros FROM orgs WHERE id = $1";
    let (running_sandboxes, memory_bytes, disk_bytes, monthly_budget_micros) =
        db.one(sql!(select, id)).await?;
    Ok(Quota { running_sandboxes, memory_bytes, disk_bytes, monthly_budget_micros })
}

pub async fn set_quota(tx: &mut Transaction, id: &OrgId, quota: Quota) -> Result<()> {
    tx.publish(id, Change::Everything);
    tx.run(sql!(
        "UPDATE orgs SET quota_running = $2, quota_memory_bytes = $3, quota_disk_bytes = $4, monthly_budget_micros = $5
         WHERE id = $1 AND deleted_at IS NULL",
        id,
        quota.running_sandboxes.map(signed),
        quota.memory_bytes.map(signed),
        quota.disk_bytes.map(signed),
        quota.monthly_budget_micros.map(signed),
    ))
    .await
    .map(drop)
}
