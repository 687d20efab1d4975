//! A way back in for someone who lost their password or their authenticator.

use std::path::Path;

use pols_api::{AccountOverview, EventType, Person, Timestamp, UserId};
use pols_store as store;
use pols_store::{
    Db, Store, Transaction,
    events::NewEvent,
    tokens,
    users::{UserOverview, UserRow},
};

use crate::{
    Actor, Error, Result,
    authz::{operations::Operation, passwords},
    identity::{logins::Accounts, users},
    validate,
};

const RESET_SECONDS: u64 = 24 * 3600;

impl Accounts {
    /// Every account on the server, by name.
    pub async fn list_accounts(&self, actor: &Actor) -> Result<Vec<AccountOverview>> {
        self.authz.permit(actor, Operation::ReadServer).await?;
        let users = store::users::list(&mut self.store.read()).await?;
        let overview = |UserOverview { user, orgs }| AccountOverview {
            orgs,
            has_totp: user.has_totp(),
            user: Person { id: user.id, name: user.name },
            email: user.email,
            operator: user.operator,
        };
        Ok(users.into_iter().map(overview).collect())
    }

    /// A link that works once, for a day, and replaces any earlier one.
    pub async fn issue_reset_link(&self, actor: &Actor, user: &UserId) -> Result<String> {
        let permit = self.authz.permit(actor, Operation::IssueResetLink).await?;
        let token = tokens::new_token();
        let mut tx = self.store.begin().await?;
        let user = users::load(&mut tx, user).await?;
        if user.operator {
            // It would let a stolen login take the account, with no password asked.
            return Err(Error::conflict(
                "Change your own password on the Account page, or with `pols-server reset-password`.",
            ));
        }
        store::users::set_reset_token(
            &mut tx,
            &user.id,
            &token,
            Timestamp::now().plus_seconds(RESET_SECONDS),
        )
        .await?;
        permit.commit(tx, &user.name).await?;
        Ok(format!("{}/reset?token={token}", self.site.origin()))
    }

    /// The email of the account that a reset link is for.
    pub async fn reset_offer(&self, token: &str) -> Result<String> {
        Ok(by_reset_token(&mut self.store.read(), token).await?.email)
    }

    /// Sets a new password, turns TOTP off and ends the account's logins.
    pub async fn use_reset_link(&self, token: &str, password: &str) -> Result<()> {
        by_reset_token(&mut self.store.read(), token).await?;
        validate::password(password)?;
        let hash = passwords::hash(password).await?;
        let mut tx = self.store.begin().await?;
        let user = by_reset_token(&mut tx, token).await?;
        reset(&mut tx, &user, &hash).await?;
        Ok(tx.commit().await?)
    }
}

/// The same from the server's own command line, whether or not a server is running.
pub async fn reset_password(state_dir: &Path, email: &str, password: &str) -> Result<()> {
    let email = validate::email(email)?;
    validate::password(password)?;
    let (database, hash) = (Store::open(state_dir).await?, passwords::hash(password).await?);
    let mut tx = database.begin().await?;
    let user = store::users::by_email(&mut tx, &email).await?;
    let user = user.ok_or_else(|| {
        Error::not_found(format!("There is no account for {email}. Check --email and --data-dir."))
    })?;
    reset(&mut tx, &user, &hash).await?;
    Ok(tx.commit().await?)
}

async fn by_reset_token(db: &mut Db, token: &str) -> Result<UserRow> {
    store::users::by_reset_token(db, token).await?.ok_or_else(|| {
        Error::not_found("This reset link has expired or was used. Ask the server's operator for a new one.")
    })
}

async fn reset(tx: &mut Transaction, user: &UserRow, password_hash: &str) -> Result<()> {
    store::logins::delete_all(tx, &user.id, None).await?;
    store::users::set_password(tx, &user.id, password_hash).await?;
    store::users::remove_totp(tx, &user.id).await?;
    for membership in store::members::orgs_of(tx, &user.id).await? {
        store::events::insert(
            tx,
            &NewEvent::new(&membership.org.id, None, EventType::AccountReset, &user.name),
        )
        .await?;
    }
    Ok(())
}
