//! The address at which an org's own server hears that an agent is waiting for a person.

use base64::{Engine, prelude::BASE64_STANDARD};
use pols_store as store;
use pols_store::{Store, orgs::Webhook, tokens};
use pols_supervisor::Supervisor;
use serde_json::json;
use url::Url;

use crate::{
    Actor, Error, Result,
    authz::{Authz, operations::Operation},
    checks::check_unchanged,
};

const URL_BYTES: usize = 2000;

#[derive(Clone)]
pub struct Webhooks {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
}

impl Webhooks {
    pub async fn webhook_url(&self, actor: &Actor) -> Result<Option<String>> {
        self.authz.permit(actor, Operation::ReadWebhook).await?;
        Ok(store::orgs::webhook_url(&mut self.store.read(), &actor.org).await?)
    }

    /// Returns the new signing secret, which is not shown again.
    pub async fn set_webhook(
        &self,
        actor: &Actor,
        url: Option<&str>,
        seen: Option<&Option<String>>,
    ) -> Result<Option<String>> {
        let permit = self.authz.permit(actor, Operation::SetWebhook).await?;
        let (url, secret) = (url.map(checked_url).transpose()?, tokens::random::<32>());
        let mut tx = self.store.begin().await?;
        check_unchanged(seen, &store::orgs::webhook_url(&mut tx, &actor.org).await?, |url| {
            url.clone().unwrap_or_else(|| "no webhook".to_owned())
        })?;
        let webhook = url.as_ref().map(|url| Webhook { url: url.to_string(), secret: secret.to_vec() });
        store::orgs::set_webhook(&mut tx, &actor.org, webhook.as_ref()).await?;
        // The rest of the address often is a secret.
        permit.commit(tx, url.as_ref().and_then(Url::host_str).unwrap_or("none")).await?;
        Ok(url.map(|_| format!("whsec_{}", BASE64_STANDARD.encode(secret))))
    }

    pub async fn test_webhook(&self, actor: &Actor) -> Result<()> {
        self.authz.permit(actor, Operation::ReadWebhook).await?;
        let webhook = store::orgs::webhook(&mut self.store.read(), &actor.org)
            .await?
            .ok_or_else(|| Error::conflict("Set a webhook first."))?;
        self.supervisor
            .jobs
            .post_webhook(&webhook, &tokens::new_token(), &store::jobs::webhook_body("test", &json!({})))
            .await
            .map_err(|error| Error::conflict(format!("The webhook failed: {error}")))
    }
}

fn checked_url(text: &str) -> Result<Url> {
    let is_usable = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
            && text.len() <= URL_BYTES
    };
    Url::parse(text).ok().filter(is_usable).ok_or_else(|| {
        Error::invalid(
            "A webhook is an http or https address without a login, such as https://example.com/hooks/pols.",
        )
    })
}
