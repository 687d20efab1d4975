//! Seals what the database must hold but never show: vault values, variables, commands' input, waiting
//! calls, and the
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

use crate::{Error, Result, tokens};

pub(crate) const FILE: &str = "vault.keys";
const NONCE_BYTES: usize = 24;

#[derive(Clone)]
struct Key {
    id: String,
    bytes: [u8; 32],
}

impl Key {
    fn new(bytes: [u8; 32]) -> Self {
        Self { id: format!("{:.8}", tokens::hash(&hex::encode(bytes))), bytes }
    }
}

pub struct Keyring {
    path: PathBuf,
    /// Retired keys stay here until the process ends, for reads that began before a rotation.
    keys: RwLock<Vec<Key>>,
    pub(crate) rotating: tokio::sync::Mutex<()>,
}

impl Keyring {
    pub(crate) fn open(state_dir: &Path) -> Result<Self> {
        let keyring =
            Self { path: state_dir.join(FILE), keys: RwLock::default(), rotating: Default::default() };
        match std::fs::read_to_string(&keyring.path) {
            Ok(lines) => {
                let keys = lines
                    .split_whitespace()
                    .map(|line| hex::decode(line).ok()?.try_into().ok().map(Key::new))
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
        let (key, nonce) = (self.newest()?, tokens::random::<NONCE_BYTES>());
        let payload = Payload { msg: value, aad: context.as_bytes() };
        let sealed = XChaCha20Poly1305::new(&key.bytes.into())
            .encrypt(&nonce.into(), payload)
            .map_err(Error::failed)?;
        Ok(format!("{}.{}", key.id, URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat())))
    }

    pub fn unseal(&self, context: &str, sealed: &str) -> Result<Vec<u8>> {
        self.try_unseal(context, sealed).ok_or_else(|| unusable(&"it lacks the key of a stored secret"))
    }

    pub fn try_unseal(&self, context: &str, sealed: &str) -> Option<Vec<u8>> {
        let (id, text) = sealed.split_once('.')?;
        let (key, bytes) =
            (self.keys.read().iter().find(|key| key.id == id)?.clone(), URL_SAFE_NO_PAD.decode(text).ok()?);
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        XChaCha20Poly1305::new(&key.bytes.into())
            .decrypt(&(*nonce).into(), Payload { msg, aad: context.as_bytes() })
            .ok()
    }

    fn newest(&self) -> Result<Key> {
        self.keys.read().last().cloned().ok_or_else(|| unusable(&"it is empty"))
    }

    /// The key is on disk before anything is sealed under it.
    pub(crate) fn add_key(&self) -> Result<()> {
        let keys = [self.keys.read().clone(), vec![Key::new(tokens::random())]].concat();
        self.store(&keys)?;
        *self.keys.write() = keys;
        Ok(())
    }

    /// Takes the older keys off the disk, once nothing is sealed under them.
    pub(crate) fn retire_old_keys(&self) -> Result<()> {
        self.store(&[self.newest()?])
    }

    fn store(&self, keys: &[Key]) -> Result<()> {
        let lines: String = keys.iter().map(|key| hex::encode(key.bytes) + "\n").collect();
        crate::replace_file(&self.path, lines.as_bytes()).map_err(|error| unusable(&error))
    }
}

fn unusable(cause: &dyn std::fmt::Display) -> Error {
    Error::Unusable(format!(
        "Cannot use state/vault.keys in the data folder: {cause}. Restore it from a backup."
    ))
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
