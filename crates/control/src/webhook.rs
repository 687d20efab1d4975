//! Tells an org's own server that an agent is waiting for a person, signed as Standard Webhooks asks.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, header};
use pols_api::{OrgId, Timestamp};
use serde::Serialize;
use serde_json::json;
use sha2::Sha256;
use url::Url;

use crate::{Actor, Control, Error, Result, access::Operation, secrets, timeline::Entry};

const PAUSES_SECONDS: [u64; 4] = [0, 2, 15, 60];
const URL_BYTES: usize = 2000;

struct Webhook {
    url: Url,
    secret: Vec<u8>,
}

impl Control {
    pub async fn webhook_url(&self, actor: &Actor) -> Result<Option<String>> {
        self.permit(actor, Operation::ReadWebhook)?;
        Ok(self.webhook(&actor.org).await?.map(|webhook| webhook.url.into()))
    }

    /// Returns the new signing secret, which is not shown again.
    pub async fn set_webhook(
        &self,
        actor: &Actor,
        url: Option<&str>,
        seen: Option<&Option<String>>,
    ) -> Result<Option<String>> {
        let permit = self.permit(actor, Operation::SetWebhook)?;
        let (url, secret) = (url.map(checked_url).transpose()?, secrets::random::<32>()?);
        let mut transaction = self.store.begin().await?;
        let stored =
            sqlx::query_scalar("SELECT webhook_url FROM orgs WHERE id = $1").bind(actor.org.as_str());
        crate::store::check_unchanged(seen, &stored.fetch_one(&mut *transaction).await?, |url| {
            url.clone().unwrap_or_else(|| "no webhook".to_owned())
        })?;
        let sealed = url.as_ref().map(|_| self.keyring.seal(actor.org.as_str(), &secret)).transpose()?;
        let update = sqlx::query("UPDATE orgs SET webhook_url = $1, webhook_secret = $2 WHERE id = $3");
        update
            .bind(url.as_ref().map(Url::as_str))
            .bind(sealed)
            .bind(actor.org.as_str())
            .execute(&mut *transaction)
            .await?;
        // The rest of the address often is a secret.
        permit.commit(transaction, url.as_ref().and_then(Url::host_str).unwrap_or("none")).await?;
        Ok(url.map(|_| format!("whsec_{}", BASE64_STANDARD.encode(secret))))
    }

    pub async fn test_webhook(&self, actor: &Actor) -> Result<()> {
        self.permit(actor, Operation::ReadWebhook)?;
        let webhook =
            self.webhook(&actor.org).await?.ok_or_else(|| Error::conflict("Set a webhook first."))?;
        self.post(&webhook, &secrets::new_token()?, message("test", &json!({})))
            .await
            .map_err(|error| Error::conflict(format!("The webhook failed: {error}")))
    }

    /// Does nothing for an org that has none. A failure goes on the timeline.
    pub(crate) fn call_webhook(&self, org: &OrgId, kind: &'static str, data: &impl Serialize) {
        let (control, org, body) = (self.clone(), org.clone(), message(kind, data));
        tokio::spawn(async move {
            if let Err(error) = control.deliver(&org, body).await {
                control.note(Entry::new(&org, None, "webhook.fail", &format!("{kind}: {error}")));
            }
        });
    }

    async fn deliver(&self, org: &OrgId, body: Bytes) -> Result<()> {
        let (id, mut outcome) = (secrets::new_token()?, Ok(()));
        for seconds in PAUSES_SECONDS {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            let Some(webhook) = self.webhook(org).await? else { return Ok(()) };
            outcome = self.post(&webhook, &id, body.clone()).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    async fn post(&self, webhook: &Webhook, id: &str, body: Bytes) -> Result<()> {
        let (id, seconds) = (format!("msg_{id}"), Timestamp::now().millis() / 1000);
        let headers = [
            (header::CONTENT_TYPE.as_str(), "application/json".to_owned()),
            ("webhook-signature", signature(&webhook.secret, &id, seconds, &body)?),
            ("webhook-id", id),
            ("webhook-timestamp", seconds.to_string()),
        ];
        let headers: HeaderMap = headers
            .into_iter()
            .filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)))
            .collect();
        match self.gateway.post(&webhook.url, headers, body).await {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(Error::conflict(format!("it answered {status}."))),
            Err(error) => Err(Error::conflict(format!("{error:#}."))),
        }
    }

    async fn webhook(&self, org: &OrgId) -> Result<Option<Webhook>> {
        let query = sqlx::query_as(
            "SELECT webhook_url, webhook_secret FROM orgs WHERE id = $1 AND webhook_url IS NOT NULL",
        );
        let row: Option<(String, String)> =
            query.bind(org.as_str()).fetch_optional(self.store.read()).await?;
        row.map(|(url, sealed)| {
            Ok(Webhook { url: checked_url(&url)?, secret: self.keyring.unseal(org.as_str(), &sealed)? })
        })
        .transpose()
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

fn message(kind: &str, data: &impl Serialize) -> Bytes {
    json!({ "type": kind, "timestamp": Timestamp::now(), "data": data }).to_string().into()
}

fn signature(secret: &[u8], id: &str, seconds: i64, body: &[u8]) -> Result<String> {
    let mac = Hmac::<Sha256>::new_from_slice(secret).map_err(Error::internal)?;
    let signed = mac.chain_update(format!("{id}.{seconds}.")).chain_update(body).finalize();
    Ok(format!("v1,{}", BASE64_STANDARD.encode(signed.into_bytes())))
}
