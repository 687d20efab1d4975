//! Logins to the console. Each belongs to one org at a time.

use std::net::IpAddr;

use pols_api::{Change, LoginId, OrgId, Timestamp, UserId};
use sqlx::FromRow;

use crate::{
    Db, Result, Transaction,
    members::{JOIN_MAKER, Lookup, MAKER_COLUMNS, Maker},
    outbox::Notice,
    tokens,
};

#[derive(FromRow)]
pub struct LoginGrant {
    #[sqlx(flatten)]
    pub maker: Maker,
    pub id: LoginId,
    pub last_used_at: Timestamp,
    pub expires_at: Timestamp,
}

#[derive(FromRow)]
pub struct LoginRow {
    pub id: LoginId,
    pub address: String,
    pub user_agent: String,
    pub created_at: Timestamp,
    pub last_used_at: Timestamp,
}

pub struct NewLogin<'a> {
    pub org: &'a OrgId,
    pub user: &'a UserId,
    pub secret: &'a str,
    pub address: IpAddr,
    pub user_agent: &'a str,
    pub expires_at: Timestamp,
}

/// Unless it has expired.
pub async fn find(db: &mut Db, lookup: Lookup<'_>) -> Result<Option<LoginGrant>> {
    let (condition, value) = lookup.condition();
    let select = "SELECT g.id, g.last_used_at, g.expires_at, ";
    db.optional(sql!(
        [select, MAKER_COLUMNS, " FROM logins g", JOIN_MAKER, condition, " AND g.expires_at > $2"],
        value,
        Timestamp::now()
    ))
    .await
}

/// The latest used first.
pub async fn list(db: &mut Db, user: &UserId) -> Result<Vec<LoginRow>> {
    let select = "SELECT * FROM logins WHERE user_id = $1 AND expires_at > $2 ORDER BY last_used_at DESC";
    db.all(sql!(select, user, Timestamp::now())).await
}

/// Without a login, the org that they joined first.
pub async fn last_used_org(db: &mut Db, user: &UserId) -> Result<Option<OrgId>> {
    let select =
        "SELECT m.org_id FROM members m LEFT JOIN logins l ON l.org_id = m.org_id AND l.user_id = m.user_id
                  WHERE m.user_id = $1 ORDER BY l.last_used_at DESC NULLS LAST, m.joined_at LIMIT 1";
    Ok(db.values(sql!(select, user)).await?.pop())
}

pub async fn insert(tx: &mut Transaction, login: NewLogin<'_>) -> Result<()> {
    let NewLogin { org, user, secret, address, user_agent, expires_at } = login;
    let (id, now) = (LoginId::from_entropy(tokens::random()), Timestamp::now());
    tx.run(sql!("DELETE FROM logins WHERE expires_at <= $1", now)).await?;
    announce(tx, user).await?;
    let insert = "INSERT INTO logins (id, org_id, user_id, secret_hash, address, user_agent, created_at, last_used_at, expires_at)
                  VALUES ($1, $2, $3, $4, $5, $6, $7, $7, $8)";
    tx.run(sql!(
        insert,
        id,
        org,
        user,
        tokens::hash(secret),
        address.to_string(),
        user_agent,
        now,
        expires_at
    ))
    .await
    .map(drop)
}

pub async fn mark_used(tx: &mut Transaction, id: &LoginId) -> Result<()> {
    tx.run(sql!("UPDATE logins SET last_used_at = $2 WHERE id = $1", id, Timestamp::now())).await.map(drop)
}

pub async fn move_to(tx: &mut Transaction, user: &UserId, id: &str, org: &OrgId) -> Result<()> {
    tx.notify(Notice::Rights(user.to_string()));
    tx.run(sql!("UPDATE logins SET org_id = $2 WHERE id = $1", id, org)).await.map(drop)
}

/// Says whether the person had it.
pub async fn delete(tx: &mut Transaction, user: &UserId, id: &str) -> Result<bool> {
    tx.notify(Notice::Rights(user.to_string()));
    announce(tx, user).await?;
    Ok(tx.run(sql!("DELETE FROM logins WHERE id = $1 AND user_id = $2", id, user)).await? > 0)
}

pub async fn delete_all(tx: &mut Transaction, user: &UserId, except: Option<&str>) -> Result<()> {
    tx.notify(Notice::Rights(user.to_string()));
    announce(tx, user).await?;
    tx.run(sql!("DELETE FROM logins WHERE user_id = $1 AND id IS DISTINCT FROM $2", user, except))
        .await
        .map(drop)
}

/// To the orgs in which the person may have a page open.
async fn announce(tx: &mut Transaction, user: &UserId) -> Result<()> {
    let orgs: Vec<OrgId> =
        tx.values(sql!("SELECT DISTINCT org_id FROM logins WHERE user_id = $1", user)).await?;
    orgs.iter().for_each(|org| tx.publish(org, Change::Logins));
    Ok(())
}
