//! Randomness, hashes of tokens, and signatures under the server's key.

use std::{fs, io, path::Path};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::{Error, Result};

const KEY_BYTES: usize = 32;
const SIGNATURE_BYTES: usize = 24;

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("Linux always has randomness once it has booted");
    bytes
}

pub fn new_token() -> String {
    hex::encode(random::<24>())
}

/// Tokens are random, so a fast hash is enough to keep them out of the database.
pub fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

/// What a signature is for. One made for one purpose is worthless for another.
#[derive(Clone, Copy)]
pub enum Purpose {
    SetUp,
    Link,
    PortCookie,
    Viewer,
    Invitation,
    SecondFactor,
    DevTools,
    Workspace,
    MaskedValue,
    Approval,
    SavedMemory,
    Inside,
}

pub struct Signer(Hmac<Sha256>);

impl Signer {
    pub(crate) fn open(state_dir: &Path) -> Result<Self> {
        let unusable = |cause: &dyn std::fmt::Display| {
            let fix = "Restore it from a backup, or remove it, which ends every link";
            Error::Unusable(format!("Cannot use state/signing.key: {cause}. {fix}."))
        };
        let key = read_or_create(state_dir, random()).map_err(|error| unusable(&error))?;
        if key.len() != KEY_BYTES {
            return Err(unusable(&"it has the wrong length"));
        }
        Hmac::new_from_slice(&key).map(Self).map_err(|error| unusable(&error))
    }

    pub fn sign(&self, purpose: Purpose, message: &str) -> String {
        URL_SAFE_NO_PAD.encode(&self.mac(purpose, message).finalize().into_bytes()[..SIGNATURE_BYTES])
    }

    /// A key that only this server can derive.
    pub fn derive_key(&self, purpose: Purpose, message: &str) -> [u8; KEY_BYTES] {
        self.mac(purpose, message).finalize().into_bytes().into()
    }

    /// `message`, which has no underscore, with its signature.
    pub fn token(&self, purpose: Purpose, message: &str) -> String {
        format!("{message}_{}", self.sign(purpose, message))
    }

    /// The message of a token that this server made.
    pub fn message_of<'a>(&self, purpose: Purpose, token: &'a str) -> Option<&'a str> {
        let (message, signature) = token.split_once('_')?;
        self.verifies(purpose, message, signature).then_some(message)
    }

    pub fn verifies(&self, purpose: Purpose, message: &str, signature: &str) -> bool {
        URL_SAFE_NO_PAD.decode(signature).is_ok_and(|bytes| {
            bytes.len() == SIGNATURE_BYTES && self.mac(purpose, message).verify_truncated_left(&bytes).is_ok()
        })
    }

    fn mac(&self, purpose: Purpose, message: &str) -> Hmac<Sha256> {
        let label = match purpose {
            Purpose::SetUp => "set-up",
            Purpose::SavedMemory => "saved-memory",
            Purpose::Inside => "inside",
            Purpose::Link => "link",
            Purpose::PortCookie => "port-cookie",
            Purpose::DevTools => "devtools",
            Purpose::Workspace => "workspace",
            Purpose::MaskedValue => "masked-value",
            Purpose::Approval => "approval",
            Purpose::Viewer => "viewer",
            Purpose::Invitation => "invitation",
            Purpose::SecondFactor => "second-factor",
        };
        self.0.clone().chain_update(label).chain_update([0]).chain_update(message)
    }
}

fn read_or_create(state_dir: &Path, fresh: [u8; KEY_BYTES]) -> io::Result<Vec<u8>> {
    let path = state_dir.join("signing.key");
    if !path.try_exists()? {
        crate::replace_file(&path, &fresh)?;
    }
    fs::read(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_holds_for_its_own_purpose_and_message_alone_and_outlives_the_process() {
        let dir = tempfile::tempdir().unwrap();
        let signature = Signer::open(dir.path()).unwrap().sign(Purpose::Link, "a");
        let signer = Signer::open(dir.path()).unwrap();
        assert!(signer.verifies(Purpose::Link, "a", &signature));
        assert!(!signer.verifies(Purpose::Link, "b", &signature));
        assert!(!signer.verifies(Purpose::SetUp, "a", &signature));
        assert!(!signer.verifies(Purpose::Link, "a", &signature[..4]));
        assert!(!signer.verifies(Purpose::Link, "a", ""));
    }
}
