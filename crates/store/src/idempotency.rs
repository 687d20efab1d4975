//! What each Idempotency-Key has made.

use pols_api::{OrgId, Timestamp, UserId};
use sqlx::FromRow;

use crate::{Result, Transaction};

const KEPT_SECONDS: u64 = 24 * 3600;

#[derive(FromRow)]
pub struct KeyUse {
    pub request_hash: String,
    pub created_id: String,
}

/// Stores `wanted` unless the key was used before, and returns what the key stands for now.
pub async fn claim(
    tx: &mut Transaction,
    org: &OrgId,
    user: &UserId,
    key: &str,
    wanted: &KeyUse,
) -> Result<KeyUse> {
    let now = Timestamp::now();
    tx.run(sql!("DELETE FROM idempotency_keys WHERE created_at < $1", now.minus_seconds(KEPT_SECONDS)))
        .await?;
    let upsert = "INSERT INTO idempotency_keys (org_id, user_id, key, request_hash, created_id, created_at)
                  VALUES ($1, $2, $3, $4, $5, $6)
                  ON CONFLICT (org_id, user_id, key) DO UPDATE SET key = excluded.key
                  RETURNING request_hash, created_id";
    tx.one(sql!(upsert, org, user, key, &wanted.request_hash, &wanted.created_id, now)).await
}

/// So that a creation that failed can be repeated under its key.
pub(crate) async fn release(tx: &mut Transaction, created_id: &str) -> Result<()> {
    tx.run(sql!("DELETE FROM idempotency_keys WHERE created_id = $1", created_id)).await.map(drop)
}
