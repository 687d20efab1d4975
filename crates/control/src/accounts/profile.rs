//! A person's own account: name, email, password, and its end.

use std::time::Instant;

use pols_api::{ErrorCode, Identity, Org, Security, UserId};

use super::{
    Attempt, passwords,
    users::{self, UserRow},
};
use crate::{
    Actor, Control, Error, Result,
    access::{Operation, Permit},
    store::run_each,
    team::members,
    validate,
};

impl Control {
    pub async fn identity(&self, actor: &Actor) -> Result<Identity> {
        self.permit(actor, Operation::ReadIdentity)?;
        let (email, org_name) =
            sqlx::query_as("SELECT u.email, o.name FROM users u, orgs o WHERE u.id = $1 AND o.id = $2")
                .bind(actor.user.id.as_str())
                .bind(actor.org.as_str())
                .fetch_one(self.store.read())
                .await?;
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
        self.permit(actor, Operation::ReadOwnAccount)?;
        let (user, provider) =
            (users::load(self.store.read(), &actor.user.id).await?, self.stored_sso_provider().await?);
        let codes = sqlx::query_scalar("SELECT COUNT(*) FROM recovery_codes WHERE user_id = $1")
            .bind(user.id.as_str());
        Ok(Security {
            has_password: user.password_hash.is_some(),
            has_totp: user.has_totp(),
            recovery_codes_left: codes.fetch_one(self.store.read()).await?,
            sso_linked: provider
                .as_ref()
                .is_some_and(|provider| user.sso_issuer.as_ref() == Some(&provider.issuer)),
            sso_name: provider.map(|provider| provider.name),
        })
    }

    /// The password is needed only to change the email.
    pub async fn update_profile(&self, actor: &Actor, name: &str, email: &str, password: &str) -> Result<()> {
        let permit = self.permit(actor, Operation::UpdateProfile)?;
        let (name, email) = (validate::label("Your name", name)?, validate::email(email)?);
        if users::load(self.store.read(), &actor.user.id).await?.email != email {
            self.confirm_password(actor, password).await?;
        }
        let mut transaction = self.store.begin().await?;
        if users::by_email(&mut *transaction, &email).await?.is_some_and(|other| other.id != actor.user.id) {
            return Err(Error::new(
                ErrorCode::NameTaken,
                format!("Another account has {email}. Give a different address."),
            ));
        }
        let update = ["UPDATE users SET name = $2, email = $3 WHERE id = $1"];
        run_each(&mut transaction, &update, &[actor.user.id.as_str(), name, &email]).await?;
        permit.commit(transaction, name).await
    }

    /// Ends the person's other logins.
    pub async fn change_password(&self, actor: &Actor, current: &str, new: &str) -> Result<()> {
        let permit = self.permit(actor, Operation::ChangePassword)?;
        validate::password(new)?;
        self.confirm_password(actor, current).await?;
        let hash = passwords::hash(new).await?;
        let mut transaction = self.store.begin().await?;
        let statements = [
            "DELETE FROM logins WHERE user_id = $1 AND id <> $2",
            "UPDATE users SET password_hash = $3, reset_hash = NULL WHERE id = $1",
        ];
        run_each(&mut transaction, &statements, &[actor.user.id.as_str(), actor.grant.id(), &hash]).await?;
        permit.commit(transaction, "").await
    }

    /// Their sandboxes stay with their orgs.
    pub async fn delete_account(&self, actor: &Actor, password: &str) -> Result<()> {
        let permit = self.permit(actor, Operation::DeleteAccount)?;
        self.confirm_password(actor, password).await?;
        self.erase_account(&permit, &actor.user.id).await
    }

    /// For the operator, who can also reach someone who is in no org.
    pub async fn delete_any_account(&self, actor: &Actor, user: &UserId) -> Result<()> {
        self.erase_account(&self.permit(actor, Operation::DeleteAnyAccount)?, user).await
    }

    /// Shows that the person is at the keyboard, unless they have no password to show it with.
    pub(super) async fn confirm_password(&self, actor: &Actor, password: &str) -> Result<UserRow> {
        let (user, attempt) = (
            users::load(self.store.read(), &actor.user.id).await?,
            Attempt::Confirmation { user: actor.user.id.clone() },
        );
        self.throttle.count(&attempt, Instant::now())?;
        if user.password_hash.is_some() && !passwords::matches(password, user.password_hash.clone()).await? {
            return Err(Error::forbidden("That is not your present password. Check it and try again."));
        }
        self.throttle.refund(&attempt);
        Ok(user)
    }

    async fn erase_account(&self, permit: &Permit<'_>, id: &UserId) -> Result<()> {
        let mut transaction = self.store.begin().await?;
        let user = users::load(&mut *transaction, id).await?;
        if user.operator {
            return Err(Error::conflict(
                "The operator's account cannot be deleted, since the server needs one.",
            ));
        }
        let orgs = members::orgs_of(&mut *transaction, id).await?;
        for membership in &orgs {
            members::depart(&mut transaction, &membership.org.id, id).await?;
        }
        let statements = [
            "DELETE FROM recovery_codes WHERE user_id = $1",
            "UPDATE users SET email = NULL, name = 'Deleted account', password_hash = NULL, totp_secret = NULL, totp_step = NULL,
                              sso_issuer = NULL, sso_subject = NULL, reset_hash = NULL WHERE id = $1",
        ];
        run_each(&mut transaction, &statements, &[id.as_str()]).await?;
        permit.commit(transaction, &user.name).await?;
        for membership in orgs {
            self.changes.publish(&membership.org.id, pols_api::Change::Everything);
        }
        Ok(())
    }
}
