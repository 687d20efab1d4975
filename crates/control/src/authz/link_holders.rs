//! Letting the holder of a link in.
//!
//! A browser swaps the link's token for a pass: a signed cookie that names the link, gives the
//! browser an id of its own, and says whether it has given the link's password.

use std::{net::IpAddr, time::Instant};

use pols_api::{Audience, ErrorCode, LINKED_SANDBOX_IS_DELETED, LinkId, Timestamp, ViewerId};
use pols_store as store;
use pols_store::{
    links::{LinkGrant, LinkRow},
    tokens,
    tokens::Purpose,
};

use crate::{
    Actor, BrowserToken, BrowserTokens, Error, Result,
    authz::{
        Authz,
        actor::{Grant, LinkHolder},
        passwords,
        rate_limits::subscriber,
        throttle::Attempt,
    },
};

struct Pass {
    viewer: ViewerId,
    unlocked: bool,
}

impl Authz {
    /// Swaps a token for the link's id and a pass, also when the link has ended, so
    /// that its page can say how.
    pub async fn enter_link(&self, token: &str, browser: &BrowserTokens) -> Result<(LinkId, BrowserToken)> {
        let id = self.link_of_token(token)?;
        let pass = match self.pass(browser, &id) {
            Ok(pass) => pass,
            Err(_) => Pass { viewer: ViewerId::from_entropy(tokens::random()), unlocked: false },
        };
        let pass = self.signed_pass(&self.find_link(&id).await?, &pass);
        Ok((id, pass))
    }

    /// Takes the link's password, and returns a new pass.
    pub async fn unlock_link(
        &self,
        browser: &BrowserTokens,
        id: &LinkId,
        password: &str,
        from: IpAddr,
    ) -> Result<BrowserToken> {
        let (pass, link) = (self.pass(browser, id)?, self.find_link(id).await?);
        let attempt = Attempt::LinkPassword { from: subscriber(from), link: id.clone() };
        self.throttle.count(&attempt, Instant::now())?;
        if !passwords::matches(password, link.password_hash.clone()).await? {
            return Err(Error::forbidden("That is not this link's password. Ask whoever sent you the link."));
        }
        self.throttle.refund(&attempt);
        Ok(self.signed_pass(&link, &Pass { unlocked: true, ..pass }))
    }

    pub async fn link_actor(&self, browser: &BrowserTokens, id: &LinkId) -> Result<Actor> {
        let Pass { viewer, unlocked } = self.pass(browser, id)?;
        self.holder(id, viewer, self.console_actor(browser).await.ok(), unlocked).await
    }

    pub(crate) async fn holder_of_token(&self, token: &str) -> Result<Actor> {
        self.holder(&self.link_of_token(token)?, ViewerId::from_entropy(tokens::random()), None, false).await
    }

    /// `login` is whoever the same browser is logged in as.
    pub(crate) async fn holder(
        &self,
        id: &LinkId,
        viewer: ViewerId,
        login: Option<Actor>,
        unlocked: bool,
    ) -> Result<Actor> {
        let Some(LinkGrant { link, maker }) = store::links::find_grant(&mut self.store.read(), id).await?
        else {
            let detail = match store::links::has_lost_sandbox(&mut self.store.read(), id).await? {
                true => LINKED_SANDBOX_IS_DELETED,
                false => "This link was revoked. Ask for a new one.",
            };
            return Err(Error::new(ErrorCode::LinkRevoked, detail));
        };
        if link.expires_at <= Timestamp::now() {
            return Err(Error::new(ErrorCode::LinkExpired, "This link has expired. Ask for a new one."));
        }
        let member = match (link.audience, login) {
            (Audience::Anyone, _) => None,
            (Audience::Org, Some(Actor { user, grant: Grant::Login(login), .. })) => {
                if store::members::role_of(&mut self.store.read(), &maker.org_id, &user.id).await?.is_none() {
                    return Err(Error::forbidden(
                        "This link is for the members of another org. Ask for one that anyone can open.",
                    ));
                }
                Some((user, login))
            }
            (Audience::Org, _) => {
                return Err(Error::new(
                    ErrorCode::LoginRequired,
                    "This link is for the members of its org. Open it in a browser and log in.",
                ));
            }
        };
        if link.password_hash.is_some() && !unlocked {
            return Err(Error::new(
                ErrorCode::PasswordRequired,
                "This link has a password. Open it in a browser and give it.",
            ));
        }
        let barred = member.as_ref().map_or(viewer.as_str(), |(person, _)| person.id.as_str());
        if store::links::is_removed(&mut self.store.read(), id, barred).await? {
            return Err(Error::new(
                ErrorCode::ViewerRemoved,
                "You were removed from this view. Ask for a new link.",
            ));
        }
        let holder = LinkHolder {
            link: link.id,
            viewer,
            member,
            sandbox: link.sandbox_id,
            scopes: link.scopes,
            ports: link.ports,
            control: link.control,
        };
        Ok(Actor::new(maker, Grant::Link(holder), Some(link.expires_at)))
    }

    fn link_of_token(&self, token: &str) -> Result<LinkId> {
        self.store
            .signer()
            .message_of(Purpose::Link, token)
            .and_then(|id| id.parse().ok())
            .ok_or_else(unknown_link)
    }

    async fn find_link(&self, id: &LinkId) -> Result<LinkRow> {
        store::links::find(&mut self.store.read(), id).await?.ok_or_else(unknown_link)
    }

    fn pass(&self, browser: &BrowserTokens, id: &LinkId) -> Result<Pass> {
        let read = || {
            let token = browser.link_passes.get(id)?;
            let (viewer, unlocked) = self
                .store
                .signer()
                .message_of(Purpose::Viewer, token)?
                .strip_prefix(&format!("{id}~"))?
                .split_once('~')?;
            Some(Pass { viewer: viewer.parse().ok()?, unlocked: unlocked.parse().ok()? })
        };
        read().ok_or_else(|| {
            Error::new(ErrorCode::Unauthenticated, "Open the link that you were given, with cookies on.")
        })
    }

    fn signed_pass(&self, link: &LinkRow, Pass { viewer, unlocked }: &Pass) -> BrowserToken {
        let pass = self.store.signer().token(Purpose::Viewer, &format!("{}~{viewer}~{unlocked}", link.id));
        BrowserToken { secret: pass, expires_at: link.expires_at }
    }
}

pub(crate) fn unknown_link() -> Error {
    Error::new(
        ErrorCode::Unauthenticated,
        "This link is not valid. Check that it was copied whole, or ask for a new one.",
    )
}
