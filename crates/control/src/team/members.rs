//! The people in an org, and their roles.

use pols_api::{Member, Membership, Org, OrgId, Person, Role, Timestamp, UserId};
use sqlx::{FromRow, SqliteExecutor};

use crate::{
    Actor, Control, Error, Result,
    access::{Operation, Permit},
    accounts::{
        logins,
        users::{self, UserRow},
    },
    store::{Transaction, run_each},
};

#[derive(FromRow)]
struct MemberRow {
    #[sqlx(flatten)]
    user: UserRow,
    #[sqlx(try_from = "String")]
    role: Role,
    #[sqlx(try_from = "i64")]
    joined_at: Timestamp,
}

#[derive(FromRow)]
struct MembershipRow {
    #[sqlx(try_from = "String")]
    id: OrgId,
    name: String,
    #[sqlx(try_from = "String")]
    role: Role,
}

/// Whether someone in role `manager` may give or take away `role`. Admins manage those below them.
pub(super) fn manages(manager: Role, role: Role) -> bool {
    manager == Role::Owner || (manager == Role::Admin && role < Role::Admin)
}

pub(super) fn check_manages(actor: &Actor, role: Role) -> Result<()> {
    if manages(actor.role, role) {
        Ok(())
    } else {
        Err(Error::forbidden("Only an owner can manage admins and owners. Ask one."))
    }
}

impl Control {
    /// By name.
    pub async fn list_members(&self, actor: &Actor) -> Result<Vec<Member>> {
        self.permit(actor, Operation::ReadTeam)?;
        let query = sqlx::query_as(
            "SELECT u.*, m.role, m.joined_at FROM members m JOIN users u ON u.id = m.user_id WHERE m.org_id = $1 ORDER BY lower(u.name)",
        );
        let rows: Vec<MemberRow> = query.bind(actor.org.as_str()).fetch_all(self.store.read()).await?;
        let member = |MemberRow { user, role, joined_at }| Member {
            has_totp: user.has_totp(),
            user: Person { id: user.id, name: user.name },
            email: user.email,
            role,
            joined_at,
            can_manage: manages(actor.role, role),
        };
        Ok(rows.into_iter().map(member).collect())
    }

    /// Their keys, links and open connections follow the new role at once.
    pub async fn set_role(&self, actor: &Actor, user: &UserId, role: Role) -> Result<()> {
        let actor =
            &actor.about(format!("{} {}", self.member_in_words(actor, user).await?, with_article(role)));
        let permit = self.permit(actor, Operation::SetRole)?;
        let mut transaction = self.store.begin().await?;
        let name = managed(&mut transaction, actor, user).await?;
        check_manages(actor, role)?;
        let update = ["UPDATE members SET role = $3 WHERE org_id = $1 AND user_id = $2"];
        run_each(&mut transaction, &update, &[actor.org.as_str(), user.as_str(), role.as_str()]).await?;
        check_has_owner(&mut transaction, &actor.org).await?;
        super::invitations::end_beyond_role(&mut transaction, &actor.org, user, role).await?;
        permit.commit(transaction, &format!("{name}: {role}")).await
    }

    pub async fn remove_member(&self, actor: &Actor, user: &UserId) -> Result<()> {
        let actor = &actor.about(self.member_in_words(actor, user).await?);
        let permit = self.permit(actor, Operation::RemoveMember)?;
        let mut transaction = self.store.begin().await?;
        let name = managed(&mut transaction, actor, user).await?;
        self.finish_departure(&permit, transaction, user, &name).await
    }

    /// The actor's login moves to another of their orgs, if they have one.
    pub async fn leave_org(&self, actor: &Actor) -> Result<()> {
        let permit = self.permit(actor, Operation::LeaveOrg)?;
        let mut transaction = self.store.begin().await?;
        move_login_away(&mut transaction, actor).await?;
        self.finish_departure(&permit, transaction, &actor.user.id, "").await
    }

    /// By name.
    pub async fn list_memberships(&self, actor: &Actor) -> Result<Vec<Membership>> {
        self.permit(actor, Operation::ReadOwnAccount)?;
        orgs_of(self.store.read(), &actor.user.id).await
    }

    /// Takes the actor's login, in all of its tabs, to another of their orgs.
    pub async fn switch_org(&self, actor: &Actor, org: &OrgId) -> Result<()> {
        self.permit(actor, Operation::SwitchOrg)?;
        let mut transaction = self.store.begin().await?;
        if role_of(&mut *transaction, org, &actor.user.id).await?.is_none() {
            return Err(Error::not_found(
                "You are not in that org. Ask one of its admins for an invitation.",
            ));
        }
        logins::move_to(&mut transaction, actor, org).await?;
        self.commit_and_recheck_access(transaction).await
    }

    /// The id itself for someone who is not in the actor's org.
    async fn member_in_words(&self, actor: &Actor, user: &UserId) -> Result<String> {
        if role_of(self.store.read(), &actor.org, user).await?.is_none() {
            return Ok(user.to_string());
        }
        let UserRow { name, email, .. } = users::load(self.store.read(), user).await?;
        Ok(format!("{name} ({email})"))
    }

    async fn finish_departure(
        &self,
        permit: &Permit<'_>,
        mut transaction: Transaction,
        user: &UserId,
        detail: &str,
    ) -> Result<()> {
        depart(&mut transaction, &permit.actor.org, user).await?;
        check_operator_has_org(&mut transaction).await?;
        permit.commit(transaction, detail).await
    }
}

fn with_article(role: Role) -> String {
    format!("{} {role}", if role >= Role::Admin { "an" } else { "a" })
}

/// The name of a member whom the actor may manage.
async fn managed(transaction: &mut Transaction, actor: &Actor, user: &UserId) -> Result<String> {
    let role = role_of(&mut **transaction, &actor.org, user).await?;
    check_manages(
        actor,
        role.ok_or_else(|| {
            Error::not_found(format!("The org has no member {user}. The Team page lists them."))
        })?,
    )?;
    Ok(users::load(&mut **transaction, user).await?.name)
}

pub(crate) async fn role_of(
    database: impl SqliteExecutor<'_>,
    org: &OrgId,
    user: &UserId,
) -> Result<Option<Role>> {
    let query = sqlx::query_scalar("SELECT role FROM members WHERE org_id = $1 AND user_id = $2");
    let role: Option<String> = query.bind(org.as_str()).bind(user.as_str()).fetch_optional(database).await?;
    role.map(|role| role.parse().map_err(Error::internal)).transpose()
}

pub(crate) async fn orgs_of(database: impl SqliteExecutor<'_>, user: &UserId) -> Result<Vec<Membership>> {
    let query = sqlx::query_as(
        "SELECT o.id, o.name, m.role FROM members m JOIN orgs o ON o.id = m.org_id WHERE m.user_id = $1 ORDER BY lower(o.name)",
    );
    let rows: Vec<MembershipRow> = query.bind(user.as_str()).fetch_all(database).await?;
    Ok(rows
        .into_iter()
        .map(|MembershipRow { id, name, role }| Membership { org: Org { id, name }, role })
        .collect())
}

pub(super) async fn insert(
    transaction: &mut Transaction,
    org: &OrgId,
    user: &UserId,
    role: Role,
) -> Result<()> {
    sqlx::query("INSERT INTO members (org_id, user_id, role, joined_at) VALUES ($1, $2, $3, $4)")
        .bind(org.as_str())
        .bind(user.as_str())
        .bind(role.as_str())
        .bind(Timestamp::now().millis())
        .execute(&mut **transaction)
        .await?;
    Ok(())
}

pub(crate) async fn depart(transaction: &mut Transaction, org: &OrgId, user: &UserId) -> Result<()> {
    end_membership(transaction, org, user).await?;
    check_has_owner(transaction, org).await
}

/// Ends what a person holds in an org, so that none of it returns if they are invited again. Their
/// sandboxes stay, without their personal secrets.
pub(super) async fn end_membership(transaction: &mut Transaction, org: &OrgId, user: &UserId) -> Result<()> {
    let statements = [
        "DELETE FROM members WHERE org_id = $1 AND user_id = $2",
        "DELETE FROM logins WHERE org_id = $1 AND user_id = $2",
        "DELETE FROM invitations WHERE org_id = $1 AND user_id = $2",
        "DELETE FROM vault_entries WHERE org_id = $1 AND owner_id = $2",
        "DELETE FROM vault_users WHERE entry_id IN (SELECT id FROM vault_entries WHERE org_id = $1) AND user_id = $2",
        "UPDATE api_keys SET revoked_at = CAST($3 AS BIGINT) WHERE org_id = $1 AND user_id = $2 AND revoked_at IS NULL",
        "UPDATE links SET revoked_at = CAST($3 AS BIGINT) WHERE org_id = $1 AND user_id = $2 AND revoked_at IS NULL",
    ];
    run_each(
        transaction,
        &statements,
        &[org.as_str(), user.as_str(), &Timestamp::now().millis().to_string()],
    )
    .await?;
    crate::takeover::cancel_help_of_revoked_keys(transaction).await
}

pub(super) async fn move_login_away(transaction: &mut Transaction, actor: &Actor) -> Result<()> {
    match orgs_of(&mut **transaction, &actor.user.id).await?.iter().find(|other| other.org.id != actor.org) {
        Some(other) => logins::move_to(transaction, actor, &other.org.id).await,
        None => Ok(()),
    }
}

async fn check_has_owner(transaction: &mut Transaction, org: &OrgId) -> Result<()> {
    let ownerless: Option<String> = sqlx::query_scalar(
        "SELECT name FROM orgs WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM members WHERE org_id = $1 AND role = 'owner')",
    )
    .bind(org.as_str())
    .fetch_optional(&mut **transaction)
    .await?;
    ownerless.map_or(Ok(()), |name| {
        Err(Error::conflict(format!(
            "{name} would have no owner. Make someone else an owner first, or delete the org."
        )))
    })
}

/// A login belongs to an org, so an operator with none could never log in again.
pub(super) async fn check_operator_has_org(transaction: &mut Transaction) -> Result<()> {
    let query = sqlx::query_scalar(
        "SELECT EXISTS (SELECT 1 FROM members m JOIN users u ON u.id = m.user_id WHERE u.operator)",
    );
    if query.fetch_one(&mut **transaction).await? {
        return Ok(());
    }
    Err(Error::conflict(
        "This is the operator's only org, and they need one to log in. They can create another on the System page.",
    ))
}
