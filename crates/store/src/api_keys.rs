//! API keys, stored as hashes. A revoked one keeps its row.

use pols_api::{ApiKey, KeyId, KeyScope, OrgId, Timestamp, UserId};
use sqlx::FromRow;

use crate::{
    Db, Result, Topic, Transaction,
    members::{JOIN_MAKER, Lookup, MAKER_COLUMNS, Maker},
    outbox::Notice,
    sql::{CommaList, comma_list},
    tokens,
};

#[derive(FromRow)]
pub struct KeyRow {
    pub id: KeyId,
    pub name: String,
    scopes: Option<CommaList<KeyScope>>,
    pub read_only: bool,
    pub tool_rules: String,
    pub created_at: Timestamp,
    pub last_used_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
}

impl KeyRow {
    /// `None` for a key that has them all.
    pub fn scopes(&self) -> Option<Vec<KeyScope>> {
        self.scopes.as_ref().map(|scopes| scopes.0.clone())
    }
}

impl From<KeyRow> for ApiKey {
    fn from(row: KeyRow) -> Self {
        Self {
            scopes: row.scopes(),
            id: row.id,
            name: row.name,
            created_at: row.created_at,
            last_used_at: row.last_used_at,
            read_only: row.read_only,
            rules: row.tool_rules,
            expires_at: row.expires_at,
        }
    }
}

#[derive(FromRow)]
pub struct KeyGrant {
    #[sqlx(flatten)]
    pub key: KeyRow,
    #[sqlx(flatten)]
    pub maker: Maker,
    pub org_rules: String,
    pub approval_seconds: u32,
}

pub struct NewKey<'a> {
    pub org: &'a OrgId,
    pub user: &'a UserId,
    pub name: &'a str,
    pub secret: &'a str,
    pub scopes: Option<&'a [KeyScope]>,
    pub read_only: bool,
    pub rules: &'a str,
    pub expires_at: Option<Timestamp>,
}

/// Unless it was revoked. It may have expired.
pub async fn find(db: &mut Db, lookup: Lookup<'_>) -> Result<Option<KeyGrant>> {
    let (condition, value) = lookup.condition();
    let select = "SELECT g.id, g.name, g.scopes, g.read_only, g.tool_rules, g.created_at, g.last_used_at, g.expires_at,
                      o.tool_rules AS org_rules, o.approval_seconds, ";
    let from = " FROM api_keys g JOIN orgs o ON o.id = g.org_id";
    db.optional(sql!(
        [select, MAKER_COLUMNS, from, JOIN_MAKER, condition, " AND g.revoked_at IS NULL"],
        value
    ))
    .await
}

/// Also one that was revoked.
pub async fn owned(db: &mut Db, org: &OrgId, user: &UserId, id: &KeyId) -> Result<Option<KeyRow>> {
    db.optional(sql!("SELECT * FROM api_keys WHERE org_id = $1 AND user_id = $2 AND id = $3", org, user, id))
        .await
}

/// Newest first, with those that have expired.
pub async fn list(db: &mut Db, org: &OrgId, user: &UserId) -> Result<Vec<KeyRow>> {
    let select = "SELECT * FROM api_keys WHERE org_id = $1 AND user_id = $2 AND revoked_at IS NULL ORDER BY created_at DESC";
    db.all(sql!(select, org, user)).await
}

/// The org's keys that still work.
pub async fn live_ids(db: &mut Db, org: &OrgId) -> Result<Vec<KeyId>> {
    let select = "SELECT id FROM api_keys WHERE org_id = $1 AND revoked_at IS NULL AND COALESCE(expires_at > $2, TRUE)";
    db.values(sql!(select, org, Timestamp::now())).await
}

pub async fn insert(tx: &mut Transaction, key: NewKey<'_>) -> Result<KeyRow> {
    let NewKey { org, user, name, secret, scopes, read_only, rules, expires_at } = key;
    let id = KeyId::from_entropy(tokens::random());
    let insert = "INSERT INTO api_keys (id, org_id, user_id, name, secret_hash, scopes, read_only, tool_rules, created_at, expires_at)
                  VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) RETURNING *";
    let (hash, scopes) = (tokens::hash(secret), scopes.map(comma_list));
    tx.one(sql!(insert, id, org, user, name, hash, scopes, read_only, rules, Timestamp::now(), expires_at))
        .await
}

pub async fn mark_used(tx: &mut Transaction, id: &KeyId) -> Result<()> {
    tx.run(sql!("UPDATE api_keys SET last_used_at = $2 WHERE id = $1", id, Timestamp::now())).await.map(drop)
}

pub async fn set_rules(tx: &mut Transaction, id: &KeyId, rules: &str) -> Result<()> {
    tx.run(sql!("UPDATE api_keys SET tool_rules = $2 WHERE id = $1", id, rules)).await.map(drop)
}

/// Also ends the links that it made, and what it waits for.
pub async fn revoke(tx: &mut Transaction, id: &KeyId) -> Result<()> {
    let now = Timestamp::now();
    tx.run(sql!("UPDATE api_keys SET revoked_at = $2 WHERE id = $1 AND revoked_at IS NULL", id, now)).await?;
    tx.run(sql!("UPDATE links SET revoked_at = $2 WHERE key_id = $1 AND revoked_at IS NULL", id, now))
        .await?;
    cancel_requests_of_revoked(tx).await
}

/// Their requests for help, and their calls that wait for approval.
pub(crate) async fn cancel_requests_of_revoked(tx: &mut Transaction) -> Result<()> {
    tx.notify(Notice::Topic(Topic::Approvals));
    let cancel = "UPDATE help_requests SET status = 'cancelled' WHERE status = 'waiting'
                  AND EXISTS (SELECT 1 FROM api_keys k WHERE k.id = grant_id AND k.revoked_at IS NOT NULL)";
    tx.run(sql!(cancel)).await.map(drop)
}
