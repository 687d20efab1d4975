//! A way back in for someone who lost their password or their authenticator.

use std::path::Path;

use pols_api::{AccountOverview, Person, Timestamp, UserId};
use sqlx::SqliteExecutor;

use super::{
    passwords, totp,
    users::{self, UserRow},
};
use crate::{
    Actor, Control, Error, Result,
    access::Operation,
    secrets,
    store::{Store, Transaction, run_each},
    team::members,
    timeline::Entry,
    validate,
};

const RESET_SECONDS: u64 = 24 * 3600;

impl Control {
    /// Every account on the server, by name.
    pub async fn list_accounts(&self, actor: &Actor) -> Result<Vec<AccountOverview>> {
        self.permit(actor, Operation::ReadServer)?;
        let users: Vec<UserRow> = sqlx::query_as("SELECT * FROM users WHERE email IS NOT NULL ORDER BY name")
            .fetch_all(self.store.read())
            .await?;
        let memberships: Vec<(String, u32)> =
            sqlx::query_as("SELECT user_id, COUNT(*) FROM members GROUP BY user_id")
                .fetch_all(self.store.read())
                .await?;
        let overview = |user: UserRow| AccountOverview {
            orgs: memberships.iter().find(|(id, _)| id == user.id.as_str()).map_or(0, |(_, count)| *count),
            has_totp: user.has_totp(),
            user: Person { id: user.id, name: user.name },
            email: user.email,
            operator: user.operator,
        };
        Ok(users.into_iter().map(overview).collect())
    }

    /// A link that works once, for a day, and replaces any earlier one.
    pub async fn issue_reset_link(&self, actor: &Actor, user: &UserId) -> Result<String> {
        let permit = self.permit(actor, Operation::IssueResetLink)?;
        let token = secrets::new_token()?;
        let mut transaction = self.store.begin().await?;
        let user = users::load(&mut *transaction, user).await?;
        if user.operator {
            // It would let a stolen login take the account, with no password asked.
            return Err(Error::conflict(
                "Change your own password on the Account page, or with `pols-server reset-password`.",
            ));
        }
        sqlx::query("UPDATE users SET reset_hash = $1, reset_expires_at = $2 WHERE id = $3")
            .bind(secrets::hash(&token))
            .bind(Timestamp::now().plus_seconds(RESET_SECONDS).millis())
            .bind(user.id.as_str())
            .execute(&mut *transaction)
            .await?;
        permit.commit(transaction, &user.name).await?;
        Ok(format!("{}/reset?token={token}", self.site.origin()))
    }

    /// The email of the account that a reset link is for.
    pub async fn reset_offer(&self, token: &str) -> Result<String> {
        Ok(by_reset_token(self.store.read(), token).await?.email)
    }

    /// Sets a new password, turns TOTP off and ends the account's logins.
    pub async fn use_reset_link(&self, token: &str, password: &str) -> Result<()> {
        by_reset_token(self.store.read(), token).await?;
        validate::password(password)?;
        let hash = passwords::hash(password).await?;
        let mut transaction = self.store.begin().await?;
        let user = by_reset_token(&mut *transaction, token).await?;
        reset(&mut transaction, &user, &hash).await?;
        self.commit_and_recheck_access(transaction).await
    }
}

/// The same from the server's own command line, whether or not a server is running.
pub async fn reset_password(state_dir: &Path, email: &str, password: &str) -> Result<()> {
    let email = validate::email(email)?;
    validate::password(password)?;
    let (store, hash) = (Store::open(state_dir).await?, passwords::hash(password).await?);
    let mut transaction = store.begin().await?;
    let user = users::by_email(&mut *transaction, &email).await?;
    let user = user.ok_or_else(|| {
        Error::not_found(format!("There is no account for {email}. Check --email and --data-dir."))
    })?;
    reset(&mut transaction, &user, &hash).await?;
    Ok(transaction.commit().await?)
}

async fn by_reset_token(database: impl SqliteExecutor<'_>, token: &str) -> Result<UserRow> {
    let query = sqlx::query_as("SELECT * FROM users WHERE reset_hash = $1 AND reset_expires_at > $2");
    let user =
        query.bind(secrets::hash(token)).bind(Timestamp::now().millis()).fetch_optional(database).await?;
    user.ok_or_else(|| {
        Error::not_found("This reset link has expired or was used. Ask the server's operator for a new one.")
    })
}

async fn reset(transaction: &mut Transaction, user: &UserRow, password_hash: &str) -> Result<()> {
    let statements = [
        "DELETE FROM logins WHERE user_id = $1",
        "UPDATE users SET password_hash = $2, reset_hash = NULL WHERE id = $1",
    ];
    run_each(transaction, &statements, &[user.id.as_str(), password_hash]).await?;
    run_each(transaction, &totp::FORGET, &[user.id.as_str()]).await?;
    for membership in members::orgs_of(&mut **transaction, &user.id).await? {
        Entry::new(&membership.org.id, None, "account.reset", &user.name).insert(transaction).await?;
    }
    Ok(())
}
