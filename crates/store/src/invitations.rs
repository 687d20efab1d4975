//! Invitations to an org. A row goes when it is used.

use pols_api::{Invitation, InvitationId, OrgId, Role, Timestamp, UserId};
use sqlx::FromRow;

use crate::{Db, Result, Transaction};

const SELECT: &str = "
    SELECT i.*, o.name AS org_name, u.name AS user_name
    FROM invitations i JOIN orgs o ON o.id = i.org_id JOIN users u ON u.id = i.user_id
    WHERE i.expires_at > $1";

#[derive(FromRow)]
pub struct InvitationRow {
    pub id: InvitationId,
    pub org_id: OrgId,
    pub org_name: String,
    pub user_id: UserId,
    pub user_name: String,
    pub role: Role,
    pub note: String,
    pub expires_at: Timestamp,
}

/// Unless it has expired.
pub async fn find(db: &mut Db, id: &str) -> Result<Option<InvitationRow>> {
    db.optional(sql!([SELECT, " AND i.id = $2"], Timestamp::now(), id)).await
}

/// The soonest to expire first.
pub async fn list(db: &mut Db, org: &OrgId) -> Result<Vec<InvitationRow>> {
    db.all(sql!([SELECT, " AND i.org_id = $2 ORDER BY i.expires_at"], Timestamp::now(), org)).await
}

pub async fn insert(tx: &mut Transaction, org: &OrgId, invitation: &Invitation) -> Result<()> {
    let Invitation { id, role, note, created_by, expires_at, .. } = invitation;
    let insert = "INSERT INTO invitations (id, org_id, user_id, role, note, expires_at) VALUES ($1, $2, $3, $4, $5, $6)";
    tx.run(sql!(insert, id, org, &created_by.id, role, note, expires_at)).await.map(drop)
}

pub async fn delete(tx: &mut Transaction, id: &InvitationId) -> Result<()> {
    tx.run(sql!("DELETE FROM invitations WHERE id = $1", id)).await.map(drop)
}

/// Those that a member made for one role.
pub async fn delete_for_role(tx: &mut Transaction, org: &OrgId, maker: &UserId, role: Role) -> Result<()> {
    tx.run(sql!("DELETE FROM invitations WHERE org_id = $1 AND user_id = $2 AND role = $3", org, maker, role))
        .await
        .map(drop)
}
