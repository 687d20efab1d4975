//! API keys: shown once, stored hashed.

use std::sync::Arc;

use pols_api::{ApiKey, CreateKey, CreatedApiKey, KeyId, KeyScope, OrgId, UserId, limits};
use pols_store as store;
use pols_store::{Store, Transaction, api_keys::NewKey, tokens};

use crate::{
    Actor, Error, Result, Site,
    authz::{Authz, operations::Operation, policy::settings::checked_rules},
    identity::device_logins::DeviceLogins,
    validate,
};

/// Lets secret scanners, and the port proxy, recognise a key.
const PREFIX: &str = "pols_";

pub fn is_api_key(text: &str) -> bool {
    text.starts_with(PREFIX)
}

#[derive(Clone)]
pub struct Keys {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) site: Arc<Site>,
    pub(crate) device_logins: Arc<DeviceLogins>,
}

impl Keys {
    /// The actor's own keys for this org, newest first, with those that have expired.
    pub async fn list_keys(&self, actor: &Actor) -> Result<Vec<ApiKey>> {
        self.authz.permit(actor, Operation::ListKeys).await?;
        let rows = store::api_keys::list(&mut self.store.read(), &actor.org, &actor.user.id).await?;
        Ok(rows.into_iter().map(ApiKey::from).collect())
    }

    pub async fn create_key(&self, actor: &Actor, request: CreateKey) -> Result<CreatedApiKey> {
        let permit = self.authz.permit(actor, Operation::CreateKey).await?;
        let manages = request.scopes.as_ref().is_some_and(|scopes| scopes.contains(&KeyScope::Manage));
        if manages && actor.key_id().is_some() {
            return Err(Error::forbidden(
                "Only a person can give a key the scope manage, on the Account page. Leave it out.",
            ));
        }
        // It could make itself a key that writes.
        if manages && request.read_only {
            return Err(Error::invalid(
                "A read-only key cannot have the scope manage. Choose one of the two.",
            ));
        }
        let mut tx = self.store.begin().await?;
        let created = insert(&mut tx, &actor.org, &actor.user.id, request).await?;
        permit.commit(tx, &created.key.name).await?;
        Ok(created)
    }

    pub async fn revoke_key(&self, actor: &Actor, id: &KeyId) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::RevokeKey).await?;
        let mut tx = self.store.begin().await?;
        let name = revoke(&mut tx, actor, id).await?;
        permit.commit(tx, &name).await
    }
}

pub(super) async fn insert(
    tx: &mut Transaction,
    org: &OrgId,
    user: &UserId,
    request: CreateKey,
) -> Result<CreatedApiKey> {
    let expiry = |seconds| validate::expiry("A key", seconds, limits::KEY_MAX_SECONDS);
    let secret = format!("{PREFIX}{}", tokens::new_token());
    let key = NewKey {
        org,
        user,
        name: validate::label("The key's name", &request.name)?,
        secret: &secret,
        scopes: request.scopes.as_deref(),
        read_only: request.read_only,
        expires_at: request.expires_in_seconds.map(expiry).transpose()?,
        rules: &checked_rules(&request.rules)?,
    };
    let row = store::api_keys::insert(tx, key).await?;
    Ok(CreatedApiKey { key: row.into(), secret })
}

/// Ends one of the actor's keys and the links that it made, and returns its name.
pub(super) async fn revoke(tx: &mut Transaction, actor: &Actor, id: &KeyId) -> Result<String> {
    let key = store::api_keys::owned(tx, &actor.org, &actor.user.id, id).await?;
    let key =
        key.ok_or_else(|| Error::not_found(format!("You have no key {id}. The Account page lists yours.")))?;
    store::api_keys::revoke(tx, id).await?;
    Ok(key.name)
}
