//! People's accounts, with their second factors and reset links. A deleted account keeps its row.

use pols_api::{Timestamp, UserId};
use sqlx::FromRow;

use crate::{Db, Result, Store, Transaction, tokens};

#[derive(FromRow)]
pub struct UserRow {
    pub id: UserId,
    pub email: String,
    pub name: String,
    pub password_hash: Option<String>,
    totp_secret: Option<String>,
    /// Of the latest code that was used.
    pub totp_step: Option<i64>,
    pub sso_issuer: Option<String>,
    pub operator: bool,
}

impl UserRow {
    pub fn has_totp(&self) -> bool {
        self.totp_step.is_some()
    }

    pub fn totp_secret(&self, store: &Store) -> Result<Option<Vec<u8>>> {
        self.totp_secret.as_ref().map(|sealed| store.keyring().unseal(self.id.as_str(), sealed)).transpose()
    }
}

#[derive(FromRow)]
pub struct UserOverview {
    #[sqlx(flatten)]
    pub user: UserRow,
    pub orgs: u32,
}

pub async fn any_exists(db: &mut Db) -> Result<bool> {
    db.value(sql!("SELECT EXISTS (SELECT 1 FROM users)")).await
}

pub async fn find(db: &mut Db, id: &UserId) -> Result<Option<UserRow>> {
    db.optional(sql!("SELECT * FROM users WHERE id = $1 AND email IS NOT NULL", id)).await
}

pub async fn by_email(db: &mut Db, email: &str) -> Result<Option<UserRow>> {
    db.optional(sql!("SELECT * FROM users WHERE email = $1", email)).await
}

pub async fn by_sso(db: &mut Db, issuer: &str, subject: &str) -> Result<Option<UserRow>> {
    db.optional(sql!("SELECT * FROM users WHERE sso_issuer = $1 AND sso_subject = $2", issuer, subject)).await
}

pub async fn by_reset_token(db: &mut Db, token: &str) -> Result<Option<UserRow>> {
    let select = "SELECT * FROM users WHERE reset_hash = $1 AND reset_expires_at > $2";
    db.optional(sql!(select, tokens::hash(token), Timestamp::now())).await
}

/// By name.
pub async fn list(db: &mut Db) -> Result<Vec<UserOverview>> {
    db.all(sql!(
        "SELECT u.*, COUNT(m.org_id) AS orgs FROM users u LEFT JOIN members m ON m.user_id = u.id
         WHERE u.email IS NOT NULL GROUP BY u.id ORDER BY u.name"
    ))
    .await
}

/// The server's first account is its operator's.
pub async fn insert(
    tx: &mut Transaction,
    email: &str,
    name: &str,
    password_hash: Option<&str>,
) -> Result<UserId> {
    let id = UserId::from_entropy(tokens::random());
    let insert = "INSERT INTO users (id, email, name, password_hash, operator, created_at)
                  VALUES ($1, $2, $3, $4, NOT EXISTS (SELECT 1 FROM users), $5)";
    tx.run(sql!(insert, &id, email, name, password_hash, Timestamp::now())).await?;
    Ok(id)
}

pub async fn set_profile(tx: &mut Transaction, id: &UserId, name: &str, email: &str) -> Result<()> {
    tx.run(sql!("UPDATE users SET name = $2, email = $3 WHERE id = $1", id, name, email)).await.map(drop)
}

/// Ends any reset link.
pub async fn set_password(tx: &mut Transaction, id: &UserId, hash: &str) -> Result<()> {
    tx.run(sql!("UPDATE users SET password_hash = $2, reset_hash = NULL WHERE id = $1", id, hash))
        .await
        .map(drop)
}

pub async fn set_reset_token(
    tx: &mut Transaction,
    id: &UserId,
    token: &str,
    expires_at: Timestamp,
) -> Result<()> {
    let update = "UPDATE users SET reset_hash = $2, reset_expires_at = $3 WHERE id = $1";
    tx.run(sql!(update, id, tokens::hash(token), expires_at)).await.map(drop)
}

/// `identity` is an issuer and a subject.
pub async fn set_sso(tx: &mut Transaction, id: &UserId, identity: Option<(&str, &str)>) -> Result<()> {
    let (issuer, subject) = identity.unzip();
    tx.run(sql!("UPDATE users SET sso_issuer = $2, sso_subject = $3 WHERE id = $1", id, issuer, subject))
        .await
        .map(drop)
}

pub async fn set_totp_secret(tx: &mut Transaction, id: &UserId, secret: &[u8]) -> Result<()> {
    let sealed = tx.store.keyring().seal(id.as_str(), secret)?;
    tx.run(sql!("UPDATE users SET totp_secret = $2 WHERE id = $1", id, sealed)).await.map(drop)
}

pub async fn set_totp_step(tx: &mut Transaction, id: &UserId, step: i64) -> Result<()> {
    tx.run(sql!("UPDATE users SET totp_step = $2 WHERE id = $1", id, step)).await.map(drop)
}

pub async fn remove_totp(tx: &mut Transaction, id: &UserId) -> Result<()> {
    tx.run(sql!("UPDATE users SET totp_secret = NULL, totp_step = NULL WHERE id = $1", id)).await?;
    set_recovery_codes(tx, id, &[]).await
}

pub async fn count_recovery_codes(db: &mut Db, id: &UserId) -> Result<u32> {
    db.value(sql!("SELECT COUNT(*) FROM recovery_codes WHERE user_id = $1", id)).await
}

pub async fn set_recovery_codes(tx: &mut Transaction, id: &UserId, codes: &[String]) -> Result<()> {
    tx.run(sql!("DELETE FROM recovery_codes WHERE user_id = $1", id)).await?;
    for code in codes {
        tx.run(sql!(
            "INSERT INTO recovery_codes (user_id, code_hash) VALUES ($1, $2)",
            id,
            tokens::hash(code)
        ))
        .await?;
    }
    Ok(())
}

/// Says whether it was one of theirs.
pub async fn use_recovery_code(tx: &mut Transaction, id: &UserId, code: &str) -> Result<bool> {
    let delete = "DELETE FROM recovery_codes WHERE user_id = $1 AND code_hash = $2";
    Ok(tx.run(sql!(delete, id, tokens::hash(code))).await? > 0)
}

pub async fn erase(tx: &mut Transaction, id: &UserId) -> Result<()> {
    remove_totp(tx, id).await?;
    let update = "UPDATE users SET email = NULL, name = 'Deleted account', password_hash = NULL,
                      sso_issuer = NULL, sso_subject = NULL, reset_hash = NULL
                  WHERE id = $1";
    tx.run(sql!(update, id)).await.map(drop)
}
