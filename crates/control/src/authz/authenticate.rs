//! Turns a credential into an actor with the rights that it has at this moment.

use pols_api::{ErrorCode, KeyId, LinkId, NextOperation, Role, Timestamp};
use pols_store as store;
use pols_store::{api_keys::KeyGrant, members::Lookup};

use crate::{
    Actor, BrowserTokens, Error, Result,
    authz::{Authz, actor::Grant, inside},
};

/// A grant's last use is stored at most this often, which keeps a write off most requests.
const LAST_USE_SECONDS: u64 = 60;

pub enum Credential<'a> {
    Login(&'a str),
    Key(&'a str),
    /// A link's token alone, as a stock VNC client has it: no login and no password.
    Link(&'a str),
}

impl Authz {
    pub async fn authenticate(&self, credential: Credential<'_>) -> Result<Actor> {
        let actor = match credential {
            Credential::Login(secret) => self.login_actor(Lookup::Secret(secret)).await?,
            Credential::Key(secret) if secret.starts_with(inside::TICKET_PREFIX) => {
                self.holder_of_ticket(secret).await?
            }
            Credential::Key(secret) => self.key_actor(Lookup::Secret(secret)).await?,
            Credential::Link(token) => self.holder_of_token(token).await?,
        };
        self.admit_request_of(&actor).await.map(|()| actor)
    }

    /// The same actor making the same call, with the rights and rules that they have now.
    pub async fn refreshed(&self, actor: &Actor) -> Result<Actor> {
        self.actor_of_grant(&actor.grant.handle()).await?.continuing(actor).await
    }

    /// For the handle of a grant whose holder has already proved that they hold it.
    pub(crate) async fn actor_of_grant(&self, handle: &str) -> Result<Actor> {
        if let [link, viewer, login] = handle.split('~').collect::<Vec<_>>()[..] {
            let member =
                if login.is_empty() { None } else { Some(self.login_actor(Lookup::Id(login)).await?) };
            let (link, viewer) =
                (link.parse().map_err(Error::internal)?, viewer.parse().map_err(Error::internal)?);
            self.holder(&link, viewer, member, true).await
        } else if handle.parse::<KeyId>().is_ok() {
            self.key_actor(Lookup::Id(handle)).await
        } else if let Ok(sandbox) = handle.parse() {
            self.inside_actor(&sandbox).await
        } else {
            self.login_actor(Lookup::Id(handle)).await
        }
    }

    async fn login_actor(&self, lookup: Lookup<'_>) -> Result<Actor> {
        let login = store::logins::find(&mut self.store.read(), lookup).await?;
        let login = login
            .ok_or_else(|| Error::new(ErrorCode::Unauthenticated, "Your login has ended. Log in again."))?;
        let actor = Actor::new(login.maker, Grant::Login(login.id), Some(login.expires_at));
        self.note_use(&actor, lookup, Some(login.last_used_at)).await;
        Ok(actor)
    }

    pub(super) async fn key_actor(&self, lookup: Lookup<'_>) -> Result<Actor> {
        let found = store::api_keys::find(&mut self.store.read(), lookup).await?;
        let refuse = |fault| {
            Error::new(
                ErrorCode::Unauthenticated,
                format!("This API key {fault}. Log in again, or make a key on the Account page."),
            )
            .next(NextOperation::StartDeviceLogin)
        };
        let KeyGrant { key, mut maker, org_rules, approval_seconds } =
            found.ok_or_else(|| refuse("is unknown or was revoked"))?;
        if key.expires_at.is_some_and(|at| at <= Timestamp::now()) {
            return Err(refuse("has expired"));
        }
        if key.read_only {
            (maker.role, maker.operator) = (Role::Viewer, false);
        }
        let policy = self.parsed_rules.policy(&org_rules, &key.tool_rules, approval_seconds)?;
        let grant = Grant::Key { scopes: key.scopes(), id: key.id, name: key.name, policy };
        let actor = Actor::new(maker, grant, key.expires_at);
        self.note_use(&actor, lookup, key.last_used_at).await;
        Ok(actor)
    }

    async fn note_use(&self, actor: &Actor, lookup: Lookup<'_>, last_used_at: Option<Timestamp>) {
        let is_recent =
            last_used_at.is_some_and(|used| used.plus_seconds(LAST_USE_SECONDS) >= Timestamp::now());
        if is_recent || matches!(lookup, Lookup::Id(_)) {
            return;
        }
        let noted = async {
            let mut tx = self.store.begin().await?;
            match &actor.grant {
                Grant::Login(id) => store::logins::mark_used(&mut tx, id).await?,
                Grant::Key { id, .. } => store::api_keys::mark_used(&mut tx, id).await?,
                Grant::Link(_) | Grant::Inside(_) => {}
            }
            tx.commit().await
        };
        // A full disk must not lock out whoever would delete something.
        if let Err(error) = noted.await {
            tracing::warn!("cannot note the use of {}: {:#}", actor.grant.id(), Error::from(error));
        }
    }
}

impl Authz {
    pub async fn console_actor(&self, browser: &BrowserTokens) -> Result<Actor> {
        match &browser.login {
            Some(secret) => self.authenticate(Credential::Login(secret)).await,
            None => Err(Error::new(ErrorCode::Unauthenticated, "Log in to continue.")),
        }
    }

    /// The holder of `link` if one is named, and otherwise whoever is logged in.
    pub async fn browser_actor(&self, browser: &BrowserTokens, link: Option<&LinkId>) -> Result<Actor> {
        match link {
            Some(link) => self.link_actor(browser, link).await,
            None => self.console_actor(browser).await,
        }
    }
}
