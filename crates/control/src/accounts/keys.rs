//! API keys: shown once, stored hashed.

use pols_api::{ApiKey, CreateKey, CreatedApiKey, KeyId, OrgId, Timestamp, UserId, limits};
use sqlx::FromRow;

use crate::{
    Actor, Control, Error, Result,
    access::{Operation, checked_rules},
    secrets,
    store::{Transaction, join_words, split_words},
    validate,
};

/// Lets secret scanners, and the port proxy, recognise a key.
const PREFIX: &str = "pols_";

pub fn is_api_key(text: &str) -> bool {
    text.starts_with(PREFIX)
}

#[derive(FromRow)]
struct KeyRow {
    #[sqlx(try_from = "String")]
    id: KeyId,
    name: String,
    #[sqlx(try_from = "i64")]
    created_at: Timestamp,
    last_used_at: Option<i64>,
    scopes: Option<String>,
    read_only: bool,
    tool_rules: String,
    expires_at: Option<i64>,
}

impl From<KeyRow> for ApiKey {
    fn from(row: KeyRow) -> Self {
        Self {
            id: row.id,
            name: row.name,
            created_at: row.created_at,
            last_used_at: row.last_used_at.map(Timestamp::from),
            scopes: row.scopes.as_deref().map(split_words),
            read_only: row.read_only,
            rules: row.tool_rules,
            expires_at: row.expires_at.map(Timestamp::from),
        }
    }
}

impl Control {
    /// The actor's own keys for this org, newest first, with those that have expired.
    pub async fn list_keys(&self, actor: &Actor) -> Result<Vec<ApiKey>> {
        self.permit(actor, Operation::ListKeys)?;
        let rows: Vec<KeyRow> = sqlx::query_as(
            "SELECT * FROM api_keys WHERE org_id = $1 AND user_id = $2 AND revoked_at IS NULL ORDER BY created_at DESC",
        )
        .bind(actor.org.as_str())
        .bind(actor.user.id.as_str())
        .fetch_all(self.store.read())
        .await?;
        Ok(rows.into_iter().map(ApiKey::from).collect())
    }

    pub async fn create_key(&self, actor: &Actor, request: CreateKey) -> Result<CreatedApiKey> {
        let permit = self.permit(actor, Operation::CreateKey)?;
        let mut transaction = self.store.begin().await?;
        let created = insert(&mut transaction, &actor.org, &actor.user.id, request).await?;
        permit.commit(transaction, &created.key.name).await?;
        Ok(created)
    }

    pub async fn revoke_key(&self, actor: &Actor, id: &KeyId) -> Result<()> {
        let permit = self.permit(actor, Operation::RevokeKey)?;
        let mut transaction = self.store.begin().await?;
        let name = revoke(&mut transaction, actor, id).await?;
        permit.commit(transaction, &name).await
    }
}

pub(super) async fn insert(
    transaction: &mut Transaction,
    org: &OrgId,
    user: &UserId,
    request: CreateKey,
) -> Result<CreatedApiKey> {
    let expiry = |seconds| validate::expiry("A key", seconds, limits::KEY_MAX_SECONDS);
    let secret = format!("{PREFIX}{}", secrets::new_token()?);
    let row: KeyRow = sqlx::query_as(
        "INSERT INTO api_keys (id, org_id, user_id, name, secret_hash, scopes, read_only, created_at, expires_at,
                               tool_rules)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) RETURNING *",
    )
    .bind(KeyId::from_entropy(secrets::random()?).as_str())
    .bind(org.as_str())
    .bind(user.as_str())
    .bind(validate::label("The key's name", &request.name)?)
    .bind(secrets::hash(&secret))
    .bind(request.scopes.as_deref().map(join_words))
    .bind(request.read_only)
    .bind(Timestamp::now().millis())
    .bind(request.expires_in_seconds.map(expiry).transpose()?.map(Timestamp::millis))
    .bind(checked_rules(&request.rules)?)
    .fetch_one(&mut **transaction)
    .await?;
    Ok(CreatedApiKey { key: row.into(), secret })
}

/// Ends one of the actor's keys and the links that it made, and returns its name.
pub(super) async fn revoke(transaction: &mut Transaction, actor: &Actor, id: &KeyId) -> Result<String> {
    let now = Timestamp::now().millis();
    let name: Option<String> = sqlx::query_scalar(
        "UPDATE api_keys SET revoked_at = COALESCE(revoked_at, $1)
         WHERE id = $2 AND org_id = $3 AND user_id = $4 RETURNING name",
    )
    .bind(now)
    .bind(id.as_str())
    .bind(actor.org.as_str())
    .bind(actor.user.id.as_str())
    .fetch_optional(&mut **transaction)
    .await?;
    let name =
        name.ok_or_else(|| Error::not_found(format!("You have no key {id}. The Account page lists yours.")))?;
    sqlx::query("UPDATE links SET revoked_at = $1 WHERE key_id = $2 AND revoked_at IS NULL")
        .bind(now)
        .bind(id.as_str())
        .execute(&mut **transaction)
        .await?;
    crate::takeover::cancel_help_of_revoked_keys(transaction).await?;
    Ok(name)
}
