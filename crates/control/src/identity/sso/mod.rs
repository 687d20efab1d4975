//! Single sign-on. An account is matched by issuer and subject, never by email, which a provider
//! may let anyone claim. So it must be linked from inside, or be made by an invitation.

mod provider;

use pols_api::{ErrorCode, SsoProvider, Timestamp, text::shortened};
use pols_store as store;
use provider::{Provider, RequestState};
use serde::{Deserialize, Serialize};

use crate::{
    Actor, BrowserToken, BrowserTokens, Error, Result,
    authz::operations::Operation,
    identity::{
        logins,
        logins::{Accounts, Browser, LoginStep},
        users,
    },
    validate,
};

const FLOW_SECONDS: u64 = 600;
const FLOW_CONTEXT: &str = "sso-flow";

/// Why a person is sent to the provider.
#[derive(Serialize, Deserialize)]
pub enum SsoIntent {
    LogIn {
        next: String,
        invitation: Option<String>,
    },
    /// To link the account that is logged in.
    Link,
}

pub enum SsoOutcome {
    LoggedIn { step: LoginStep, next: String, invitation: Option<String> },
    Linked,
}

/// Sealed into a cookie.
#[derive(Serialize, Deserialize)]
struct Flow {
    intent: SsoIntent,
    proofs: RequestState,
    /// The login that asked to link.
    login: Option<String>,
    expires_at: Timestamp,
}

impl Accounts {
    /// The provider's name for the login page, if there is one.
    pub async fn sso_name(&self) -> Result<Option<String>> {
        Ok(store::settings::sso_provider(&mut self.store.read()).await?.map(|provider| provider.name))
    }

    /// The address to register with the provider.
    pub fn sso_redirect_url(&self) -> String {
        format!("{}/sso/callback", self.site.origin())
    }

    pub async fn sso_provider(&self, actor: &Actor) -> Result<Option<SsoProvider>> {
        self.authz.permit(actor, Operation::ConfigureSso).await?;
        Ok(store::settings::sso_provider(&mut self.store.read()).await?)
    }

    /// Stores the provider once it has answered. The secret is empty for a public client.
    pub async fn configure_sso(
        &self,
        actor: &Actor,
        provider: SsoProvider,
        client_secret: &str,
    ) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::ConfigureSso).await?;
        let name = validate::label("The provider's name", &provider.name)?.to_owned();
        let provider = SsoProvider {
            name,
            issuer: provider.issuer.trim().to_owned(),
            client_id: provider.client_id.trim().to_owned(),
        };
        let is_safe = |url: url::Url| {
            url.scheme() == "https"
                || (url.scheme() == "http" && url.host().is_some_and(|host| crate::site::is_loopback(&host)))
        };
        if !provider.issuer.parse().is_ok_and(is_safe) || provider.client_id.is_empty() {
            return Err(Error::invalid(
                "Give the provider's issuer as an https:// URL, and the client id that it gave you.",
            ));
        }
        Provider::discover(&provider, client_secret.to_owned(), self.sso_redirect_url()).await?;
        let mut tx = self.store.begin().await?;
        store::settings::set_sso(&mut tx, &provider, client_secret.trim()).await?;
        permit.commit(tx, &provider.issuer).await
    }

    /// People who have no password then need a reset link.
    pub async fn remove_sso(&self, actor: &Actor) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::ConfigureSso).await?;
        let mut tx = self.store.begin().await?;
        store::settings::remove_sso(&mut tx).await?;
        permit.commit(tx, "off").await
    }

    /// Where to send the browser, and what it must bring back.
    pub async fn begin_sso(&self, intent: SsoIntent) -> Result<(String, BrowserToken)> {
        self.send_to_provider(intent, None).await
    }

    /// The same, to add single sign-on to the actor's account.
    pub async fn begin_sso_link(&self, actor: &Actor, password: &str) -> Result<(String, BrowserToken)> {
        self.authz.permit(actor, Operation::LinkSso).await?;
        self.confirm_password(actor, password).await?;
        self.send_to_provider(SsoIntent::Link, Some(actor.grant.handle())).await
    }

    pub async fn finish_sso(
        &self,
        tokens: &BrowserTokens,
        state: &str,
        code: &str,
        browser: &Browser,
    ) -> Result<SsoOutcome> {
        let flow = tokens
            .sso_flow
            .as_ref()
            .and_then(|sealed| {
                serde_json::from_slice::<Flow>(&self.store.keyring().try_unseal(FLOW_CONTEXT, sealed)?).ok()
            })
            .filter(|flow| flow.proofs.state == state && flow.expires_at > Timestamp::now())
            .ok_or_else(|| {
                Error::forbidden("This sign-on has expired, or was begun in another browser. Start it again.")
            })?;
        let (issuer, provider) = self.discovered().await?;
        let claims = provider.claims(code, flow.proofs).await?;
        let known = store::users::by_sso(&mut self.store.read(), &issuer, &claims.subject).await?;
        let SsoIntent::LogIn { next, invitation } = flow.intent else {
            let actor = self.authz.actor_of_grant(&flow.login.unwrap_or_default()).await?;
            if known.is_some_and(|user| user.id != actor.user.id) {
                return Err(Error::conflict(
                    "That identity is linked to another pols account. Unlink it there first.",
                ));
            }
            let permit = self.authz.permit(&actor, Operation::LinkSso).await?;
            let mut tx = self.store.begin().await?;
            store::users::set_sso(&mut tx, &actor.user.id, Some((&issuer, &claims.subject))).await?;
            permit.commit(tx, "").await?;
            return Ok(SsoOutcome::Linked);
        };
        let step = match (known, invitation.as_deref()) {
            (Some(user), invitation) => self.after_first_factor(&user, invitation, browser).await?,
            (None, Some(invitation)) => {
                let email = validate::email(claims.email.as_deref().unwrap_or_default()).map_err(|_| {
                    Error::invalid(
                        "The provider gave no email address. Accept the invitation with a password instead.",
                    )
                })?;
                let name = shortened(claims.name.as_deref().unwrap_or(&email), pols_api::limits::LABEL_CHARS);
                let mut tx = self.store.begin().await?;
                let user = users::insert(&mut tx, &email, &name, None).await?;
                store::users::set_sso(&mut tx, &user, Some((&issuer, &claims.subject))).await?;
                LoginStep::Done(logins::enter(&self.store, tx, &user, Some(invitation), browser).await?)
            }
            (None, None) => {
                return Err(Error::forbidden(
                    "No pols account is linked to that identity. Log in with your password and link it on the Account \
                     page, or ask for an invitation.",
                ));
            }
        };
        Ok(SsoOutcome::LoggedIn { step, next, invitation })
    }

    pub async fn unlink_sso(&self, actor: &Actor, password: &str) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::UnlinkSso).await?;
        if self.confirm_password(actor, password).await?.password_hash.is_none() {
            return Err(Error::conflict("It is your only way to log in. Set a password first."));
        }
        let mut tx = self.store.begin().await?;
        store::users::set_sso(&mut tx, &actor.user.id, None).await?;
        permit.commit(tx, "").await
    }

    async fn send_to_provider(
        &self,
        intent: SsoIntent,
        login: Option<String>,
    ) -> Result<(String, BrowserToken)> {
        let (url, proofs) = self.discovered().await?.1.authorization_url();
        let flow = Flow { intent, proofs, login, expires_at: Timestamp::now().plus_seconds(FLOW_SECONDS) };
        let sealed =
            self.store.keyring().seal(FLOW_CONTEXT, &serde_json::to_vec(&flow).map_err(Error::internal)?)?;
        Ok((url, BrowserToken { secret: sealed, expires_at: flow.expires_at }))
    }

    /// The issuer, and its provider.
    async fn discovered(&self) -> Result<(String, Provider)> {
        let off = || {
            Error::new(ErrorCode::NotFound, "This server has no single sign-on. Log in with your password.")
        };
        let settings = store::settings::sso_provider(&mut self.store.read()).await?.ok_or_else(off)?;
        let secret = store::settings::sso_client_secret(&mut self.store.read()).await?.ok_or_else(off)?;
        let provider = Provider::discover(&settings, secret, self.sso_redirect_url()).await?;
        Ok((settings.issuer, provider))
    }
}
