//! Letting the holder of a link in.
//!
//! A browser swaps the link's token for a pass: a signed cookie that names the link, gives the
//! browser an id of its own, and says whether it has given the link's password.

use std::{net::IpAddr, time::Instant};

use http::HeaderMap;
use pols_api::{Audience, ErrorCode, LinkId, SharedView, Timestamp, ViewerId};
use sqlx::{AssertSqlSafe, FromRow};

use super::Terms;
use crate::{
    Actor, Control, Error, Result,
    access::{Grant, Holder, Maker, Operation, subscriber},
    accounts::{Attempt, passwords},
    cookies,
    secrets::{self, Purpose},
    store::split_words,
    team::members,
};

#[derive(FromRow)]
struct HeldLink {
    #[sqlx(flatten)]
    maker: Maker,
    #[sqlx(flatten)]
    terms: Terms,
    revoked: bool,
}

struct Pass {
    viewer: ViewerId,
    unlocked: bool,
}

impl Control {
    /// Swaps a token for the link's id and a Set-Cookie value, also when the link has ended, so
    /// that its page can say how.
    pub async fn enter_link(&self, token: &str, headers: &HeaderMap) -> Result<(LinkId, String)> {
        let id = self.link_of_token(token)?;
        let pass = match self.pass(headers, &id) {
            Ok(pass) => pass,
            Err(_) => Pass { viewer: ViewerId::from_entropy(secrets::random()?), unlocked: false },
        };
        let cookie = self.pass_cookie(&self.terms(&id).await?, &pass);
        Ok((id, cookie))
    }

    /// Takes the link's password, and returns a Set-Cookie value.
    pub async fn unlock_link(
        &self,
        headers: &HeaderMap,
        id: &LinkId,
        password: &str,
        from: IpAddr,
    ) -> Result<String> {
        let (pass, terms) = (self.pass(headers, id)?, self.terms(id).await?);
        let attempt = Attempt::LinkPassword { from: subscriber(from), link: id.clone() };
        self.throttle.count(&attempt, Instant::now())?;
        if !passwords::matches(password, terms.password_hash.clone()).await? {
            return Err(Error::forbidden("That is not this link's password. Ask whoever sent you the link."));
        }
        self.throttle.refund(&attempt);
        Ok(self.pass_cookie(&terms, &Pass { unlocked: true, ..pass }))
    }

    pub async fn link_actor(&self, headers: &HeaderMap, id: &LinkId) -> Result<Actor> {
        let Pass { viewer, unlocked } = self.pass(headers, id)?;
        self.holder(id, viewer, self.console_actor(headers).await.ok(), unlocked).await
    }

    pub async fn shared_view(&self, actor: &Actor) -> Result<SharedView> {
        let (Some(holder), Some(expires_at)) = (actor.holder(), actor.expires_at) else {
            return Err(unknown_link());
        };
        let (_, sandbox) = self.permit_on(actor, Operation::ReadPresence, holder.sandbox.as_str()).await?;
        Ok(SharedView {
            link_id: holder.link.clone(),
            control: holder.control && actor.controls(&sandbox.owner_id),
            sandbox_id: sandbox.id,
            sandbox_name: sandbox.name,
            status: sandbox.status,
            scopes: holder.scopes.clone(),
            expires_at,
        })
    }

    pub(crate) async fn holder_of_token(&self, token: &str) -> Result<Actor> {
        self.holder(&self.link_of_token(token)?, ViewerId::from_entropy(secrets::random()?), None, false)
            .await
    }

    /// `login` is whoever the same browser is logged in as.
    pub(crate) async fn holder(
        &self,
        id: &LinkId,
        viewer: ViewerId,
        login: Option<Actor>,
        unlocked: bool,
    ) -> Result<Actor> {
        let columns =
            "g.id, g.sandbox_id, g.scopes, g.ports, g.control, g.audience, g.password_hash, g.expires_at,
                       g.revoked_at IS NOT NULL AS revoked";
        let query =
            sqlx::query_as(AssertSqlSafe(format!("{} WHERE g.id = $1", Maker::select("links", columns))));
        let held: Option<HeldLink> = query.bind(id.as_str()).fetch_optional(self.store.read()).await?;
        let HeldLink { maker, terms, .. } = held
            .filter(|held| !held.revoked)
            .ok_or_else(|| Error::new(ErrorCode::LinkRevoked, "This link was revoked. Ask for a new one."))?;
        if terms.expires_at <= Timestamp::now() {
            return Err(Error::new(ErrorCode::LinkExpired, "This link has expired. Ask for a new one."));
        }
        let member = match (terms.audience, login) {
            (Audience::Anyone, _) => None,
            (Audience::Org, Some(Actor { user, grant: Grant::Login(login), .. })) => {
                if members::role_of(self.store.read(), maker.org(), &user.id).await?.is_none() {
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
        if terms.password_hash.is_some() && !unlocked {
            return Err(Error::new(
                ErrorCode::PasswordRequired,
                "This link has a password. Open it in a browser and give it.",
            ));
        }
        let barred = member.as_ref().map_or(viewer.as_str(), |(person, _)| person.id.as_str());
        let removed = sqlx::query_scalar(
            "SELECT EXISTS (SELECT 1 FROM removed_viewers WHERE link_id = $1 AND viewer = $2)",
        );
        if removed.bind(id.as_str()).bind(barred).fetch_one(self.store.read()).await? {
            return Err(Error::new(
                ErrorCode::ViewerRemoved,
                "You were removed from this view. Ask for a new link.",
            ));
        }
        let holder = Holder {
            link: terms.id,
            viewer,
            member,
            sandbox: terms.sandbox_id,
            scopes: split_words(&terms.scopes),
            ports: split_words(&terms.ports),
            control: terms.control,
        };
        Ok(maker.through(Grant::Link(holder), Some(terms.expires_at)))
    }

    fn link_of_token(&self, token: &str) -> Result<LinkId> {
        self.signer.message_of(Purpose::Link, token).and_then(|id| id.parse().ok()).ok_or_else(unknown_link)
    }

    async fn terms(&self, id: &LinkId) -> Result<Terms> {
        let query = sqlx::query_as("SELECT * FROM links WHERE id = $1").bind(id.as_str());
        query.fetch_optional(self.store.read()).await?.ok_or_else(unknown_link)
    }

    fn pass(&self, headers: &HeaderMap, id: &LinkId) -> Result<Pass> {
        let read = || {
            let cookie = cookies::link_pass(&self.site, headers, id)?;
            let (viewer, unlocked) = self
                .signer
                .message_of(Purpose::Viewer, &cookie)?
                .strip_prefix(&format!("{id}~"))?
                .split_once('~')?;
            Some(Pass { viewer: viewer.parse().ok()?, unlocked: unlocked.parse().ok()? })
        };
        read().ok_or_else(|| {
            Error::new(ErrorCode::Unauthenticated, "Open the link that you were given, with cookies on.")
        })
    }

    fn pass_cookie(&self, terms: &Terms, Pass { viewer, unlocked }: &Pass) -> String {
        let pass = self.signer.token(Purpose::Viewer, &format!("{}~{viewer}~{unlocked}", terms.id));
        cookies::link(&self.site, &terms.id, &pass, terms.expires_at)
    }
}

fn unknown_link() -> Error {
    Error::new(
        ErrorCode::Unauthenticated,
        "This link is not valid. Check that it was copied whole, or ask for a new one.",
    )
}
