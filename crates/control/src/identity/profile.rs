//! A person's own account: name, email, password, and its end.

use std::time::Instant;

use pols_api::{ErrorCode, Identity, Org, Security, UserId};
use pols_store as store;
use pols_store::users::UserRow;

use crate::{
    Actor, Error, Result,
    authz::{operations::Operation, passwords, permit::Permit, throttle::Attempt},
    identity::{logins::Accounts, members, users},
    validate,
};

impl Accounts {
    pub async fn identity(&self, actor: &Actor) -> Result<Identity> {
        self.authz.permit(actor, Operation::ReadIdentity).await?;
        let db = &mut self.store.read();
        let email = users::load(db, &actor.user.id).await?.email;
        let org_name = store::orgs::name(db, &actor.org).await?.unwrap_or_default();
        Ok(Identity {
            user: actor.user.clone(),
            email,
            org: Org { id: actor.org.clone(), name: org_name },
            role: actor.role,
            operator: actor.operator,
            key_id: actor.key_id().cloned(),
        })
    }

    pub async fn security(&self, actor: &Actor) -> Result<Security> {
        self.authz.permit(actor, Operation::ReadOwnAccount).await?;
        let db = &mut self.store.read();
        let user = users::load(db, &actor.user.id).await?;
        let provider = store::settings::sso_provider(db).await?;
        Ok(Security {
            has_password: user.password_hash.is_some(),
            has_totp: user.has_totp(),
            recovery_codes_left: store::users::count_recovery_codes(db, &user.id).await?,
            sso_linked: provider
                .as_ref()
                .is_some_and(|provider| user.sso_issuer.as_ref() == Some(&provider.issuer)),
            sso_name: provider.map(|provider| provider.name),
        })
    }

    /// The password is needed only to change the email.
    pub async fn update_profile(&self, actor: &Actor, name: &str, email: &str, password: &str) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::UpdateProfile).await?;
        let (name, email) = (validate::label("Your name", name)?, validate::email(email)?);
        if users::load(&mut self.store.read(), &actor.user.id).await?.email != email {
            self.confirm_password(actor, password).await?;
        }
        let mut tx = self.store.begin().await?;
        if store::users::by_email(&mut tx, &email).await?.is_some_and(|other| other.id != actor.user.id) {
            return Err(Error::new(
                ErrorCode::NameTaken,
                format!("Another account has {email}. Give a different address."),
            ));
        }
        store::users::set_profile(&mut tx, &actor.user.id, name, &email).await?;
        permit.commit(tx, name).await
    }

    /// Ends the person's other logins.
    pub async fn change_password(&self, actor: &Actor, current: &str, new: &str) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::ChangePassword).await?;
        validate::password(new)?;
        self.confirm_password(actor, current).await?;
        let hash = passwords::hash(new).await?;
        let mut tx = self.store.begin().await?;
        store::logins::delete_all(&mut tx, &actor.user.id, Some(actor.grant.id())).await?;
        store::users::set_password(&mut tx, &actor.user.id, &hash).await?;
        permit.commit(tx, "").await
    }

    /// Their sandboxes stay with their orgs.
    pub async fn delete_account(&self, actor: &Actor, password: &str) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::DeleteAccount).await?;
        self.confirm_password(actor, password).await?;
        self.erase_account(&permit, &actor.user.id).await
    }

    /// For the operator, who can also reach someone who is in no org.
    pub async fn delete_any_account(&self, actor: &Actor, user: &UserId) -> Result<()> {
        self.erase_account(&self.authz.permit(actor, Operation::DeleteAnyAccount).await?, user).await
    }

    /// Shows that the person is at the keyboard, unless they have no password to show it with.
    pub(super) async fn confirm_password(&self, actor: &Actor, password: &str) -> Result<UserRow> {
        let (user, attempt) = (
            users::load(&mut self.store.read(), &actor.user.id).await?,
            Attempt::Confirmation { user: actor.user.id.clone() },
        );
        self.authz.throttle.count(&attempt, Instant::now())?;
        if user.password_hash.is_some() && !passwords::matches(password, user.password_hash.clone()).await? {
            return Err(Error::forbidden("That is not your present password. Check it and try again."));
        }
        self.authz.throttle.refund(&attempt);
        Ok(user)
    }

    async fn erase_account(&self, permit: &Permit<'_>, id: &UserId) -> Result<()> {
        let mut tx = self.store.begin().await?;
        let user = users::load(&mut tx, id).await?;
        if user.operator {
            return Err(Error::conflict(
                "The operator's account cannot be deleted, since the server needs one.",
            ));
        }
        for membership in store::members::orgs_of(&mut tx, id).await? {
            members::depart(&mut tx, &membership.org.id, id).await?;
        }
        store::users::erase(&mut tx, id).await?;
        permit.commit(tx, &user.name).await
    }
}
