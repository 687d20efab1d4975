//! Logging in to the console, and out.

use std::{net::IpAddr, sync::Arc, time::Instant};

use pols_api::{ErrorCode, Login, LoginId, OrgId, Timestamp, UserId, text::shortened};
use pols_store as store;
use pols_store::{
    Store, Transaction,
    logins::{LoginRow, NewLogin},
    tokens,
    tokens::Purpose,
    users::UserRow,
};

use crate::{
    Actor, BrowserToken, Error, Result, Site,
    authz::{
        Authz, actor::Grant, operations::Operation, passwords, rate_limits::subscriber, throttle::Attempt,
    },
    identity::{invitations, keys, users},
    validate,
};

const LOGIN_SECONDS: u64 = 30 * 24 * 3600;
/// How long someone has to find their authenticator.
const CHALLENGE_SECONDS: u64 = 600;
const USER_AGENT_CHARS: usize = 300;

/// Where a login is made from, for the person's list of logins and for rate limits.
pub struct Browser {
    pub(crate) address: IpAddr,
    user_agent: String,
}

impl Browser {
    pub fn new(address: IpAddr, user_agent: &str) -> Self {
        Self { address, user_agent: shortened(user_agent, USER_AGENT_CHARS) }
    }
}

pub enum LoginStep {
    Done(BrowserToken),
    /// Pass `challenge` to `finish_login` with a TOTP or recovery code.
    NeedsCode {
        challenge: String,
    },
}

/// People's accounts, and the ways to log in to them.
#[derive(Clone)]
pub struct Accounts {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) site: Arc<Site>,
}

impl Accounts {
    /// With an invitation's token, also accepts it, which is how someone who is in no org gets back in.
    pub async fn log_in(
        &self,
        email: &str,
        password: &str,
        invitation: Option<&str>,
        browser: &Browser,
    ) -> Result<LoginStep> {
        let (email, from) = (validate::email(email)?, browser.address);
        let from = subscriber(from);
        let attempts = [Attempt::AnyPassword { from }, Attempt::Password { from, email: email.clone() }];
        for attempt in &attempts {
            self.authz.throttle.count(attempt, Instant::now())?;
        }
        let user = store::users::by_email(&mut self.store.read(), &email).await?;
        let matches =
            passwords::matches(password, user.as_ref().and_then(|user| user.password_hash.clone())).await?;
        let user = user.filter(|_| matches).ok_or_else(|| {
            Error::new(
                ErrorCode::Unauthenticated,
                "That email and password do not match. Check both and try again.",
            )
        })?;
        attempts.iter().for_each(|attempt| self.authz.throttle.refund(attempt));
        self.after_first_factor(&user, invitation, browser).await
    }

    pub async fn finish_login(
        &self,
        challenge: &str,
        code: &str,
        invitation: Option<&str>,
        browser: &Browser,
    ) -> Result<BrowserToken> {
        let stale =
            || Error::new(ErrorCode::Unauthenticated, "That took too long. Log in again from the start.");
        let message = self.store.signer().message_of(Purpose::SecondFactor, challenge).ok_or_else(stale)?;
        let mut parts = message.split('~');
        let user = users::load(
            &mut self.store.read(),
            &parts.next().and_then(|id| id.parse().ok()).ok_or_else(stale)?,
        )
        .await?;
        let expires_at = parts.next().and_then(|millis| millis.parse::<i64>().ok()).ok_or_else(stale)?.into();
        if expires_at <= Timestamp::now() || message != challenge_message(&user, expires_at) {
            return Err(stale());
        }
        let mut tx = self.store.begin().await?;
        self.use_code(&mut tx, &user.id, code).await?;
        enter(&self.store, tx, &user.id, invitation, browser).await
    }

    /// Ends the login or key that the actor is using.
    pub async fn log_out(&self, actor: &Actor) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::EndOwnGrant).await?;
        let mut tx = self.store.begin().await?;
        if let Grant::Key { id, .. } = &actor.grant {
            keys::revoke(&mut tx, actor, id).await?;
        } else {
            store::logins::delete(&mut tx, &actor.user.id, actor.grant.id()).await?;
        }
        permit.commit(tx, "").await
    }

    /// The person's logins to every org, the latest used first.
    pub async fn list_logins(&self, actor: &Actor) -> Result<Vec<Login>> {
        self.authz.permit(actor, Operation::ReadOwnAccount).await?;
        let rows = store::logins::list(&mut self.store.read(), &actor.user.id).await?;
        let login = |row: LoginRow| Login {
            current: row.id.as_str() == actor.grant.id(),
            id: row.id,
            address: row.address,
            user_agent: row.user_agent,
            created_at: row.created_at,
            last_used_at: row.last_used_at,
        };
        Ok(rows.into_iter().map(login).collect())
    }

    pub async fn end_login(&self, actor: &Actor, id: &LoginId) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::EndLogin).await?;
        let mut tx = self.store.begin().await?;
        if !store::logins::delete(&mut tx, &actor.user.id, id.as_str()).await? {
            return Err(Error::not_found("That login has already ended."));
        }
        permit.commit(tx, "").await
    }

    pub(super) async fn after_first_factor(
        &self,
        user: &UserRow,
        invitation: Option<&str>,
        browser: &Browser,
    ) -> Result<LoginStep> {
        if user.has_totp() {
            let message = challenge_message(user, Timestamp::now().plus_seconds(CHALLENGE_SECONDS));
            return Ok(LoginStep::NeedsCode {
                challenge: self.store.signer().token(Purpose::SecondFactor, &message),
            });
        }
        Ok(LoginStep::Done(
            enter(&self.store, self.store.begin().await?, &user.id, invitation, browser).await?,
        ))
    }
}

/// Logs in someone who has proved who they are, to the org that invited them or that they last used.
pub(super) async fn enter(
    database: &Store,
    mut tx: Transaction,
    user: &UserId,
    invitation: Option<&str>,
    browser: &Browser,
) -> Result<BrowserToken> {
    let org = match invitation {
        Some(token) => invitations::redeem(database, &mut tx, token, user).await?,
        None => store::logins::last_used_org(&mut tx, user).await?.ok_or_else(|| {
            Error::forbidden("You are not in any org. Ask for an invitation, and log in from its link.")
        })?,
    };
    let login = insert(&mut tx, &org, user, browser).await?;
    tx.commit().await?;
    Ok(login)
}

/// It names the password that was given, so that changing the password ends it.
fn challenge_message(user: &UserRow, expires_at: Timestamp) -> String {
    format!(
        "{}~{}~{:.16}",
        user.id,
        expires_at.millis(),
        tokens::hash(user.password_hash.as_deref().unwrap_or_default())
    )
}

pub(super) async fn insert(
    tx: &mut Transaction,
    org: &OrgId,
    user: &UserId,
    browser: &Browser,
) -> Result<BrowserToken> {
    let now = Timestamp::now();
    let login = BrowserToken { secret: tokens::new_token(), expires_at: now.plus_seconds(LOGIN_SECONDS) };
    let Browser { address, user_agent } = browser;
    let new = NewLogin {
        org,
        user,
        secret: &login.secret,
        address: *address,
        user_agent,
        expires_at: login.expires_at,
    };
    store::logins::insert(tx, new).await?;
    Ok(login)
}

/// Takes the actor's login to another of their orgs.
pub(crate) async fn move_to(tx: &mut Transaction, actor: &Actor, org: &OrgId) -> Result<()> {
    Ok(store::logins::move_to(tx, &actor.user.id, actor.grant.id(), org).await?)
}
