//! What the operator chooses in the console, for the whole server.

use pols_api::{Change, RuntimeKind, SsoProvider};

use crate::{Db, Error, Result, Topic, Transaction, outbox::Notice};

pub(crate) const DEFAULT_IMAGE: &str = "default_image";
const DEFAULT_RUNTIME: &str = "default_runtime";
const SSO_PROVIDER: &str = "sso_provider";
const SSO_SECRET: &str = "sso_client_secret";

pub async fn default_image(db: &mut Db) -> Result<Option<String>> {
    get(db, DEFAULT_IMAGE).await
}

pub async fn set_default_image(tx: &mut Transaction, name: &str) -> Result<()> {
    announce_default(tx);
    set(tx, DEFAULT_IMAGE, name).await
}

pub async fn default_runtime(db: &mut Db) -> Result<Option<RuntimeKind>> {
    get(db, DEFAULT_RUNTIME).await?.map(|name| name.parse().map_err(Error::failed)).transpose()
}

pub async fn set_default_runtime(tx: &mut Transaction, runtime: RuntimeKind) -> Result<()> {
    announce_default(tx);
    set(tx, DEFAULT_RUNTIME, runtime.as_str()).await
}

pub async fn sso_provider(db: &mut Db) -> Result<Option<SsoProvider>> {
    Ok(get(db, SSO_PROVIDER).await?.as_deref().map(serde_json::from_str).transpose()?)
}

pub async fn sso_client_secret(db: &mut Db) -> Result<Option<String>> {
    let Some(sealed) = get(db, SSO_SECRET).await? else { return Ok(None) };
    String::from_utf8(db.store.keyring().unseal(SSO_SECRET, &sealed)?).map(Some).map_err(Error::failed)
}

pub async fn set_sso(tx: &mut Transaction, provider: &SsoProvider, client_secret: &str) -> Result<()> {
    let sealed = tx.store.keyring().seal(SSO_SECRET, client_secret.as_bytes())?;
    set(tx, SSO_PROVIDER, &serde_json::to_string(provider)?).await?;
    set(tx, SSO_SECRET, &sealed).await
}

pub async fn remove_sso(tx: &mut Transaction) -> Result<()> {
    tx.run(sql!("DELETE FROM settings WHERE name IN ($1, $2)", SSO_PROVIDER, SSO_SECRET)).await.map(drop)
}

fn announce_default(tx: &mut Transaction) {
    tx.notify(Notice::Topic(Topic::Spares));
    tx.notify(Notice::Change(None, Change::Image));
}

async fn get(db: &mut Db, name: &str) -> Result<Option<String>> {
    Ok(db.values(sql!("SELECT value FROM settings WHERE name = $1", name)).await?.pop())
}

async fn set(tx: &mut Transaction, name: &str, value: &str) -> Result<()> {
    let upsert =
        "INSERT INTO settings (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
    tx.run(sql!(upsert, name, value)).await.map(drop)
}
