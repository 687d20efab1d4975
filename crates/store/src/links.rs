//! Links to sandboxes, and the viewers who were removed from them. A revoked link keeps its row.

use std::collections::HashMap;

use pols_api::{Audience, KeyId, LinkId, LinkScope, OrgId, SandboxId, Timestamp, UserId};
use sqlx::{FromRow, types::Json};

use crate::{
    Db, Result, Transaction,
    members::{JOIN_MAKER, Maker},
    sql::{CommaList, comma_list},
};

const SELECT: &str = "SELECT g.*, u.name AS user_name FROM links g JOIN users u ON u.id = g.user_id";

#[derive(FromRow)]
pub struct LinkRow {
    pub id: LinkId,
    pub org_id: OrgId,
    pub sandbox_id: SandboxId,
    pub user_id: UserId,
    pub user_name: String,
    pub key_id: Option<KeyId>,
    #[sqlx(try_from = "CommaList<LinkScope>")]
    pub scopes: Vec<LinkScope>,
    #[sqlx(try_from = "CommaList<u16>")]
    pub ports: Vec<u16>,
    pub control: bool,
    pub audience: Audience,
    pub password_hash: Option<String>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
}

#[derive(FromRow)]
pub struct LinkGrant {
    #[sqlx(flatten)]
    pub link: LinkRow,
    #[sqlx(flatten)]
    pub maker: Maker,
}

/// Also one that has ended.
pub async fn find(db: &mut Db, id: &LinkId) -> Result<Option<LinkRow>> {
    db.optional(sql!([SELECT, " WHERE g.id = $1"], id)).await
}

/// Unless it was revoked. It may have expired.
pub async fn find_grant(db: &mut Db, id: &LinkId) -> Result<Option<LinkGrant>> {
    let select = "SELECT g.*, u.name AS user_name, m.role, u.operator FROM links g";
    db.optional(sql!([select, JOIN_MAKER, " WHERE g.id = $1 AND g.revoked_at IS NULL"], id)).await
}

pub async fn has_lost_sandbox(db: &mut Db, id: &LinkId) -> Result<bool> {
    let select = "SELECT EXISTS (SELECT 1 FROM links g JOIN sandboxes s ON s.id = g.sandbox_id
                      WHERE g.id = $1 AND s.desired_state = 'deleted')";
    db.value(sql!(select, id)).await
}

/// Those that still work, newest first.
pub async fn list_live(db: &mut Db, sandbox: &SandboxId) -> Result<Vec<LinkRow>> {
    let live =
        " WHERE g.sandbox_id = $1 AND g.expires_at > $2 AND g.revoked_at IS NULL ORDER BY g.created_at DESC";
    db.all(sql!([SELECT, live], sandbox, Timestamp::now())).await
}

pub async fn count_live(db: &mut Db, sandboxes: &[&SandboxId]) -> Result<HashMap<SandboxId, u32>> {
    let select = "SELECT sandbox_id, COUNT(*) FROM links
                  WHERE sandbox_id IN (SELECT value FROM json_each($1)) AND expires_at > $2 AND revoked_at IS NULL
                  GROUP BY sandbox_id";
    Ok(db.all(sql!(select, Json(sandboxes), Timestamp::now())).await?.into_iter().collect())
}

pub async fn insert(tx: &mut Transaction, link: &LinkRow) -> Result<()> {
    tx.run(sql!(
        "INSERT INTO links (id, org_id, sandbox_id, user_id, key_id, scopes, ports, control, audience, password_hash,
             created_at, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
        &link.id,
        &link.org_id,
        &link.sandbox_id,
        &link.user_id,
        &link.key_id,
        comma_list(&link.scopes),
        comma_list(&link.ports),
        link.control,
        link.audience,
        &link.password_hash,
        link.created_at,
        link.expires_at,
    ))
    .await
    .map(drop)
}

/// Says whether the link still works.
pub async fn set_ports(tx: &mut Transaction, id: &LinkId, ports: &[u16]) -> Result<bool> {
    let update = "UPDATE links SET ports = $2 WHERE id = $1 AND revoked_at IS NULL AND expires_at > $3";
    Ok(tx.run(sql!(update, id, comma_list(ports), Timestamp::now())).await? > 0)
}

pub async fn revoke(tx: &mut Transaction, id: &LinkId) -> Result<()> {
    tx.run(sql!(
        "UPDATE links SET revoked_at = $2 WHERE id = $1 AND revoked_at IS NULL",
        id,
        Timestamp::now()
    ))
    .await
    .map(drop)
}

/// `viewer` is the id of a browser or, on a link for the org, of a member.
pub async fn remove_viewer(tx: &mut Transaction, id: &LinkId, viewer: &str) -> Result<()> {
    tx.run(sql!(
        "INSERT INTO removed_viewers (link_id, viewer) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        id,
        viewer
    ))
    .await
    .map(drop)
}

pub async fn is_removed(db: &mut Db, id: &LinkId, viewer: &str) -> Result<bool> {
    db.value(sql!(
        "SELECT EXISTS (SELECT 1 FROM removed_viewers WHERE link_id = $1 AND viewer = $2)",
        id,
        viewer
    ))
    .await
}

pub async fn was_made_by_key(db: &mut Db, id: &LinkId) -> Result<bool> {
    db.value(sql!("SELECT key_id IS NOT NULL FROM links WHERE id = $1", id)).await
}
