//! Lets a client repeat a creation whose answer it lost, and get the same object.

use pols_store as store;
use pols_store::{Transaction, idempotency::KeyUse, tokens};
use serde::Serialize;

use crate::{Actor, Error, Result};

const MAX_KEY_BYTES: usize = 255;

pub(crate) struct Idempotency<'a> {
    actor: &'a Actor,
    key: Option<&'a str>,
    request_hash: String,
}

impl<'a> Idempotency<'a> {
    pub fn new(actor: &'a Actor, key: Option<&'a str>, request: &impl Serialize) -> Result<Self> {
        if key.is_some_and(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
            return Err(Error::invalid(format!(
                "Idempotency-Key must have 1 to {MAX_KEY_BYTES} bytes. Use a UUID."
            )));
        }
        Ok(Self {
            actor,
            key,
            request_hash: tokens::hash(&serde_json::to_string(request).map_err(Error::internal)?),
        })
    }

    /// The id of what an earlier request with this key made. Without one, claims the key for `new_id`.
    pub async fn earlier_or_claim(&self, tx: &mut Transaction, new_id: &str) -> Result<Option<String>> {
        let Some(key) = self.key else { return Ok(None) };
        let wanted = KeyUse { request_hash: self.request_hash.clone(), created_id: new_id.to_owned() };
        let KeyUse { request_hash, created_id } =
            store::idempotency::claim(tx, &self.actor.org, &self.actor.user.id, key, &wanted).await?;
        if request_hash != self.request_hash {
            return Err(Error::conflict(
                "That Idempotency-Key was used for a different request. Use a new key.",
            ));
        }
        Ok((created_id != new_id).then_some(created_id))
    }
}
