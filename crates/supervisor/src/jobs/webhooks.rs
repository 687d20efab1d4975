//! Delivers webhooks, signed as Standard Webhooks asks.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, header};
use pols_api::{EventType, Timestamp};
use pols_store as store;
use pols_store::{events::NewEvent, jobs::JobRow, orgs::Webhook};
use sha2::Sha256;

use crate::{Error, Jobs, Result};

/// Before each attempt but the first.
const PAUSES_SECONDS: [u64; 3] = [2, 15, 60];

impl Jobs {
    /// One attempt, whose error says what went wrong.
    pub async fn post_webhook(&self, webhook: &Webhook, id: &str, body: &str) -> Result<()> {
        let url = webhook.url.parse().map_err(Error::internal)?;
        let body = Bytes::from(body.to_owned());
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
        match self.gateway.post(&url, headers, body).await {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(Error::conflict(format!("it answered {status}."))),
            Err(error) => Err(Error::conflict(format!("{error:#}."))),
        }
    }

    /// After the last attempt, the failure goes on the timeline.
    pub(super) async fn deliver(&self, job: &JobRow, id: &str, kind: &str, body: &str) -> Result<()> {
        let delivery = async {
            match store::orgs::webhook(&mut self.store.read(), &job.org_id).await? {
                Some(webhook) => self.post_webhook(&webhook, id, body).await,
                None => Ok(()),
            }
        };
        let outcome = delivery.await;
        let mut tx = self.store.begin().await?;
        match (outcome, PAUSES_SECONDS.get(job.attempts as usize)) {
            (Ok(()), _) => store::jobs::succeed(&mut tx, job.id).await?,
            (Err(error), Some(pause)) => {
                store::jobs::fail(&mut tx, job.id, &error, Some(Timestamp::now().plus_seconds(*pause)))
                    .await?
            }
            (Err(error), None) => {
                store::jobs::fail(&mut tx, job.id, &error, None).await?;
                let event =
                    NewEvent::new(&job.org_id, None, EventType::WebhookFail, &format!("{kind}: {error}"));
                store::events::insert(&mut tx, &event).await?;
            }
        }
        Ok(tx.commit().await?)
    }
}

fn signature(secret: &[u8], id: &str, seconds: i64, body: &[u8]) -> Result<String> {
    let mac = Hmac::<Sha256>::new_from_slice(secret).map_err(Error::internal)?;
    let signed = mac.chain_update(format!("{id}.{seconds}.")).chain_update(body).finalize();
    Ok(format!("v1,{}", BASE64_STANDARD.encode(signed.into_bytes())))
}
