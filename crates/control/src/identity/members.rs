//! The people in an org, and their roles.

use std::sync::Arc;

use pols_api::{Member, Membership, OrgId, Person, Role, UserId};
use pols_store as store;
use pols_store::{Store, Transaction, members::MemberRow, users::UserRow};

use crate::{
    Actor, Error, Result, Site,
    authz::{Authz, operations::Operation, permit::Permit},
    identity::{logins, users},
};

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

/// Orgs, their members and their invitations.
#[derive(Clone)]
pub struct Team {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) site: Arc<Site>,
}

impl Team {
    /// By name.
    pub async fn list_members(&self, actor: &Actor) -> Result<Vec<Member>> {
        self.authz.permit(actor, Operation::ReadTeam).await?;
        let rows = store::members::list(&mut self.store.read(), &actor.org).await?;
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
        let actor = &actor.with_object(format!(
            "{} {}",
            self.member_in_words(actor, user).await?,
            with_article(role)
        ));
        let permit = self.authz.permit(actor, Operation::SetRole).await?;
        let mut tx = self.store.begin().await?;
        let name = managed(&mut tx, actor, user).await?;
        check_manages(actor, role)?;
        store::members::set_role(&mut tx, &actor.org, user, role).await?;
        check_has_owner(&mut tx, &actor.org).await?;
        super::invitations::end_beyond_role(&mut tx, &actor.org, user, role).await?;
        permit.commit(tx, &format!("{name}: {role}")).await
    }

    pub async fn remove_member(&self, actor: &Actor, user: &UserId) -> Result<()> {
        let actor = &actor.with_object(self.member_in_words(actor, user).await?);
        let permit = self.authz.permit(actor, Operation::RemoveMember).await?;
        let mut tx = self.store.begin().await?;
        let name = managed(&mut tx, actor, user).await?;
        self.finish_departure(&permit, tx, user, &name).await
    }

    /// The actor's login moves to another of their orgs, if they have one.
    pub async fn leave_org(&self, actor: &Actor) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::LeaveOrg).await?;
        self.finish_departure(&permit, self.store.begin().await?, &actor.user.id, "").await
    }

    /// By name.
    pub async fn list_memberships(&self, actor: &Actor) -> Result<Vec<Membership>> {
        self.authz.permit(actor, Operation::ReadOwnAccount).await?;
        Ok(store::members::orgs_of(&mut self.store.read(), &actor.user.id).await?)
    }

    /// Takes the actor's login, in all of its tabs, to another of their orgs.
    pub async fn switch_org(&self, actor: &Actor, org: &OrgId) -> Result<()> {
        self.authz.permit(actor, Operation::SwitchOrg).await?;
        let mut tx = self.store.begin().await?;
        if store::members::role_of(&mut tx, org, &actor.user.id).await?.is_none() {
            return Err(Error::not_found(
                "You are not in that org. Ask one of its admins for an invitation.",
            ));
        }
        logins::move_to(&mut tx, actor, org).await?;
        Ok(tx.commit().await?)
    }

    /// The id itself for someone who is not in the actor's org.
    async fn member_in_words(&self, actor: &Actor, user: &UserId) -> Result<String> {
        if store::members::role_of(&mut self.store.read(), &actor.org, user).await?.is_none() {
            return Ok(user.to_string());
        }
        let UserRow { name, email, .. } = users::load(&mut self.store.read(), user).await?;
        Ok(format!("{name} ({email})"))
    }

    async fn finish_departure(
        &self,
        permit: &Permit<'_>,
        mut tx: Transaction,
        user: &UserId,
        detail: &str,
    ) -> Result<()> {
        depart(&mut tx, &permit.actor.org, user).await?;
        check_operator_has_org(&mut tx).await?;
        permit.commit(tx, detail).await
    }
}

fn with_article(role: Role) -> String {
    format!("{} {role}", if role >= Role::Admin { "an" } else { "a" })
}

/// The name of a member whom the actor may manage.
async fn managed(tx: &mut Transaction, actor: &Actor, user: &UserId) -> Result<String> {
    let role = store::members::role_of(tx, &actor.org, user).await?;
    check_manages(
        actor,
        role.ok_or_else(|| {
            Error::not_found(format!("The org has no member {user}. The org's settings list them."))
        })?,
    )?;
    Ok(users::load(tx, user).await?.name)
}

pub(crate) async fn depart(tx: &mut Transaction, org: &OrgId, user: &UserId) -> Result<()> {
    store::members::remove(tx, org, user).await?;
    check_has_owner(tx, org).await
}

pub(super) async fn move_login_away(tx: &mut Transaction, actor: &Actor) -> Result<()> {
    match store::members::orgs_of(tx, &actor.user.id).await?.iter().find(|other| other.org.id != actor.org) {
        Some(other) => logins::move_to(tx, actor, &other.org.id).await,
        None => Ok(()),
    }
}

async fn check_has_owner(tx: &mut Transaction, org: &OrgId) -> Result<()> {
    if store::members::has_owner(tx, org).await? {
        return Ok(());
    }
    let name = store::orgs::name(tx, org).await?.unwrap_or_default();
    Err(Error::conflict(format!(
        "{name} would have no owner. Make someone else an owner first, or delete the org."
    )))
}

/// A login belongs to an org, so an operator with none could never log in again.
pub(super) async fn check_operator_has_org(tx: &mut Transaction) -> Result<()> {
    if store::members::operator_has_org(tx).await? {
        return Ok(());
    }
    Err(Error::conflict(
        "This is the operator's only org, and they need one to log in. They can create another on the System page.",
    ))
}
