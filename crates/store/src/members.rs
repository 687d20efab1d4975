//! Who is in which org, and in what role.

use pols_api::{AgentKind, Change, KeyId, Membership, Org, OrgId, Role, SandboxId, Timestamp, UserId};
use sqlx::FromRow;

use crate::{Db, Result, Transaction, api_keys, outbox::Notice, tokens, users::UserRow};

/// The member behind a login, key or link.
#[derive(FromRow)]
pub struct Maker {
    pub org_id: OrgId,
    pub user_id: UserId,
    pub user_name: String,
    pub role: Role,
    pub operator: bool,
}

pub(crate) const MAKER_COLUMNS: &str = "m.org_id, m.user_id, u.name AS user_name, m.role, u.operator";
/// For a table of grants, as `g`. A grant whose maker has left the org joins with nothing, and so ends.
pub(crate) const JOIN_MAKER: &str =
    " JOIN members m ON m.org_id = g.org_id AND m.user_id = g.user_id JOIN users u ON u.id = g.user_id";

/// Whom calls from inside a sandbox act for.
#[derive(FromRow)]
pub struct InsideGrant {
    #[sqlx(flatten)]
    pub maker: Maker,
    pub key_id: Option<KeyId>,
    pub agent_kind: Option<AgentKind>,
    pub org_rules: String,
    pub approval_seconds: u32,
}

/// How a login or key is looked up.
#[derive(Clone, Copy)]
pub enum Lookup<'a> {
    Secret(&'a str),
    Id(&'a str),
}

impl Lookup<'_> {
    /// The condition on `g`, and the value of its `$1`.
    pub(crate) fn condition(self) -> (&'static str, String) {
        match self {
            Self::Secret(secret) => (" WHERE g.secret_hash = $1", tokens::hash(secret)),
            Self::Id(id) => (" WHERE g.id = $1", id.to_owned()),
        }
    }
}

#[derive(FromRow)]
pub struct MemberRow {
    #[sqlx(flatten)]
    pub user: UserRow,
    pub role: Role,
    pub joined_at: Timestamp,
}

/// By name.
pub async fn list(db: &mut Db, org: &OrgId) -> Result<Vec<MemberRow>> {
    let select = "SELECT u.*, m.role, m.joined_at FROM members m JOIN users u ON u.id = m.user_id
                  WHERE m.org_id = $1 ORDER BY lower(u.name)";
    db.all(sql!(select, org)).await
}

/// `None` once they have left the org.
pub async fn inside_of(db: &mut Db, sandbox: &SandboxId) -> Result<Option<InsideGrant>> {
    let select =
        "SELECT g.key_id, a.spec ->> 'kind' AS agent_kind, o.tool_rules AS org_rules, o.approval_seconds, ";
    let from =
        " FROM (SELECT id, org_id, COALESCE(inside_user_id, owner_id) AS user_id, inside_key_id AS key_id
                       FROM sandboxes WHERE id = $1) g
                 JOIN orgs o ON o.id = g.org_id LEFT JOIN agents a ON a.sandbox_id = g.id";
    db.optional(sql!([select, MAKER_COLUMNS, from, JOIN_MAKER], sandbox)).await
}

pub async fn role_of(db: &mut Db, org: &OrgId, user: &UserId) -> Result<Option<Role>> {
    Ok(db.values(sql!("SELECT role FROM members WHERE org_id = $1 AND user_id = $2", org, user)).await?.pop())
}

/// By name.
pub async fn orgs_of(db: &mut Db, user: &UserId) -> Result<Vec<Membership>> {
    let select = "SELECT o.id, o.name, m.role FROM members m JOIN orgs o ON o.id = m.org_id
                  WHERE m.user_id = $1 ORDER BY lower(o.name)";
    let rows: Vec<(OrgId, String, Role)> = db.all(sql!(select, user)).await?;
    Ok(rows.into_iter().map(|(id, name, role)| Membership { org: Org { id, name }, role }).collect())
}

pub async fn has_owner(db: &mut Db, org: &OrgId) -> Result<bool> {
    db.value(sql!("SELECT EXISTS (SELECT 1 FROM members WHERE org_id = $1 AND role = 'owner')", org)).await
}

pub async fn operator_has_org(db: &mut Db) -> Result<bool> {
    db.value(sql!(
        "SELECT EXISTS (SELECT 1 FROM members m JOIN users u ON u.id = m.user_id WHERE u.operator)"
    ))
    .await
}

pub async fn insert(tx: &mut Transaction, org: &OrgId, user: &UserId, role: Role) -> Result<()> {
    tx.publish(org, Change::Everything);
    let insert = "INSERT INTO members (org_id, user_id, role, joined_at) VALUES ($1, $2, $3, $4)";
    tx.run(sql!(insert, org, user, role, Timestamp::now())).await.map(drop)
}

pub async fn set_role(tx: &mut Transaction, org: &OrgId, user: &UserId, role: Role) -> Result<()> {
    tx.run(sql!("UPDATE members SET role = $3 WHERE org_id = $1 AND user_id = $2", org, user, role))
        .await
        .map(drop)
}

/// Ends what a person holds in an org, so that none of it returns if they are invited again. Their
/// sandboxes stay, without their personal secrets.
pub async fn remove(tx: &mut Transaction, org: &OrgId, user: &UserId) -> Result<()> {
    for delete in [
        "DELETE FROM members WHERE org_id = $1 AND user_id = $2",
        // A login belongs to one org at a time, and goes on in another if they have one.
        "UPDATE logins SET org_id = other.org_id
         FROM (SELECT org_id FROM members WHERE user_id = $2 ORDER BY joined_at LIMIT 1) other
         WHERE logins.org_id = $1 AND logins.user_id = $2",
        "DELETE FROM logins WHERE org_id = $1 AND user_id = $2",
        "DELETE FROM invitations WHERE org_id = $1 AND user_id = $2",
        "DELETE FROM vault_entries WHERE org_id = $1 AND owner_id = $2",
        "DELETE FROM vault_users WHERE entry_id IN (SELECT id FROM vault_entries WHERE org_id = $1) AND user_id = $2",
    ] {
        tx.run(sql!(delete, org, user)).await?;
    }
    for table in ["api_keys", "links"] {
        let revoke = " SET revoked_at = $3 WHERE org_id = $1 AND user_id = $2 AND revoked_at IS NULL";
        tx.run(sql!(["UPDATE ", table, revoke], org, user, Timestamp::now())).await?;
    }
    tx.publish(org, Change::Everything);
    tx.notify(Notice::Rights(user.to_string()));
    api_keys::cancel_requests_of_revoked(tx).await
}
