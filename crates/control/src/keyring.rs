//! Seals what the database must hold but never show: vault values, variables, commands' input, and the
//! secrets of TOTP, SSO and webhooks.
//!
//! The keys lie in `state/vault.keys`, one to a line with the newest last. A sealed value is
//! `KEY_ID.BASE64`: a random nonce and XChaCha20-Poly1305, bound to the row that it belongs to.

use std::path::{Path, PathBuf};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, KeyInit, Payload},
};
use parking_lot::RwLock;
use pols_api::ErrorCode;
use sqlx::AssertSqlSafe;

use crate::{Actor, Control, Error, Result, access::Operation, secrets, store::Transaction};

pub(crate) const SSO_SECRET_SETTING: &str = "sso_client_secret";
pub(crate) const FILE: &str = "vault.keys";
const NONCE_BYTES: usize = 24;
const ROWS_PER_BATCH: u32 = 500;

/// Every place that holds sealed values: table, the column that is their context, theirs, and which rows.
const SEALED: [[&str; 4]; 7] = [
    ["sandboxes", "id", "sealed_env", "sealed_env IS NOT NULL"],
    ["masked_values", "digest", "sealed_value", "TRUE"],
    ["restricted_texts", "event_id", "sealed_text", "TRUE"],
    ["vault_entries", "id", "sealed_value", "TRUE"],
    ["users", "id", "totp_secret", "totp_secret IS NOT NULL"],
    ["orgs", "id", "webhook_secret", "webhook_secret IS NOT NULL"],
    ["settings", "name", "value", "name = 'sso_client_secret'"],
];

/// Nobody can replace these after the loss of a key, so they do not hold up a rotation.
const DISPENSABLE: [&str; 3] = ["sandboxes", "masked_values", "restricted_texts"];

type Key = [u8; 32];

pub(crate) struct Keyring {
    path: PathBuf,
    /// Retired keys stay here until the process ends, for reads that began before a rotation.
    keys: RwLock<Vec<Key>>,
    rotating: tokio::sync::Mutex<()>,
}

impl Keyring {
    pub fn open(state_dir: &Path) -> Result<Self> {
        let keyring =
            Self { path: state_dir.join(FILE), keys: RwLock::default(), rotating: Default::default() };
        match std::fs::read_to_string(&keyring.path) {
            Ok(lines) => {
                let keys = lines
                    .split_whitespace()
                    .map(|line| hex::decode(line).ok()?.try_into().ok())
                    .collect::<Option<Vec<Key>>>();
                *keyring.keys.write() =
                    keys.filter(|keys| !keys.is_empty()).ok_or_else(|| unusable(&"it is damaged"))?;
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => keyring.add_key()?,
            Err(error) => return Err(unusable(&error)),
        }
        Ok(keyring)
    }

    /// Call it inside the transaction that stores the result, so that no rotation can come between.
    pub fn seal(&self, context: &str, value: &[u8]) -> Result<String> {
        let (key, nonce) = (self.newest()?, secrets::random::<NONCE_BYTES>()?);
        let payload = Payload { msg: value, aad: context.as_bytes() };
        let sealed =
            XChaCha20Poly1305::new(&key.into()).encrypt(&nonce.into(), payload).map_err(Error::internal)?;
        Ok(format!("{}.{}", id_of(&key), URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat())))
    }

    pub fn unseal(&self, context: &str, sealed: &str) -> Result<Vec<u8>> {
        self.try_unseal(context, sealed).ok_or_else(|| unusable(&"it lacks the key of a stored secret"))
    }

    pub fn try_unseal(&self, context: &str, sealed: &str) -> Option<Vec<u8>> {
        let (id, text) = sealed.split_once('.')?;
        let (key, bytes) =
            (*self.keys.read().iter().find(|key| id_of(key) == id)?, URL_SAFE_NO_PAD.decode(text).ok()?);
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        XChaCha20Poly1305::new(&key.into())
            .decrypt(&(*nonce).into(), Payload { msg, aad: context.as_bytes() })
            .ok()
    }

    fn newest(&self) -> Result<Key> {
        self.keys.read().last().copied().ok_or_else(|| unusable(&"it is empty"))
    }

    /// The key is on disk before anything is sealed under it.
    fn add_key(&self) -> Result<()> {
        let keys = [self.keys.read().clone(), vec![secrets::random()?]].concat();
        self.store(&keys)?;
        *self.keys.write() = keys;
        Ok(())
    }

    fn store(&self, keys: &[Key]) -> Result<()> {
        let lines: String = keys.iter().map(|key| hex::encode(key) + "\n").collect();
        secrets::write_private(&self.path, lines.as_bytes()).map_err(|error| unusable(&error))
    }
}

fn id_of(key: &Key) -> String {
    format!("{:.8}", secrets::hash(&hex::encode(key)))
}

fn unusable(cause: &dyn std::fmt::Display) -> Error {
    Error::new(
        ErrorCode::Unavailable,
        format!("Cannot use state/vault.keys in the data folder: {cause}. Restore it from a backup."),
    )
}

impl Control {
    /// Seals everything under a new key and retires the old. At every step the file has each key
    /// that the database needs, so a crash loses nothing.
    pub async fn rotate_vault_key(&self, actor: &Actor) -> Result<()> {
        self.detached(actor, async |control, actor| {
            let permit = control.permit(&actor, Operation::RotateVaultKey)?;
            let _alone = control.keyring.rotating.lock().await;
            let mut transaction = control.store.begin().await?;
            control.keyring.add_key()?;
            for place in SEALED {
                control.reseal(&mut transaction, place).await?;
            }
            permit.commit(transaction, "").await?;
            control.keyring.store(&[control.keyring.newest()?])?;
            control.store.erase_old_pages().await
        })
        .await
    }

    async fn reseal(&self, transaction: &mut Transaction, place: [&str; 4]) -> Result<()> {
        let [table, context, column, rows] = place;
        let mut after = 0;
        loop {
            let select = sqlx::query_as(AssertSqlSafe(format!(
                "SELECT rowid, CAST({context} AS TEXT), {column} FROM {table} WHERE {rows} AND rowid > $1
                 ORDER BY rowid LIMIT {ROWS_PER_BATCH}"
            )));
            let batch: Vec<(i64, String, String)> = select.bind(after).fetch_all(&mut **transaction).await?;
            if batch.is_empty() {
                return Ok(());
            }
            for (row, context, sealed) in batch {
                after = row;
                let value = match self.keyring.unseal(&context, &sealed) {
                    Err(_) if DISPENSABLE.contains(&table) => continue,
                    value => value?,
                };
                let resealed = self.keyring.seal(&context, &value)?;
                let update =
                    sqlx::query(AssertSqlSafe(format!("UPDATE {table} SET {column} = $1 WHERE rowid = $2")));
                update.bind(resealed).bind(row).execute(&mut **transaction).await?;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_in_its_own_row_and_under_its_own_key() {
        let (home, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let sealed = Keyring::open(home.path()).unwrap().seal("row", b"value").unwrap();
        let reopened = Keyring::open(home.path()).unwrap();
        reopened.add_key().unwrap();
        assert_eq!(reopened.unseal("row", &sealed).unwrap(), b"value");
        assert!(reopened.unseal("other row", &sealed).is_err());
        assert!(Keyring::open(elsewhere.path()).unwrap().unseal("row", &sealed).is_err());
    }
}
