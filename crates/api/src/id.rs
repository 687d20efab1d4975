//! Identifiers. Each is a prefix, a dash and twelve base-32 characters, so it is safe in a path,
//! a host name and a shell word, and a value of these types is always well formed.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

/// How many random bytes make an id.
pub const ID_ENTROPY_BYTES: usize = 12;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InvalidId {
    prefix: &'static str,
}

impl fmt::Display for InvalidId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "expected an id such as {}-7k2m9x4qh0vd", self.prefix)
    }
}

impl std::error::Error for InvalidId {}

fn is_id(prefix: &str, text: &str) -> bool {
    text.strip_prefix(prefix)
        .and_then(|rest| rest.strip_prefix('-'))
        .is_some_and(|body| body.len() == ID_ENTROPY_BYTES && body.bytes().all(|b| ALPHABET.contains(&b)))
}

macro_rules! ids {
    ($($name:ident = $prefix:literal;)*) => {$(
        #[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        #[cfg_attr(feature = "sql", derive(sqlx::Type), sqlx(transparent))]
        pub struct $name(String);

        impl $name {
            pub fn from_entropy(entropy: [u8; ID_ENTROPY_BYTES]) -> Self {
                let body = entropy.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)]));
                Self(concat!($prefix, "-").chars().chain(body).collect())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidId;

            fn try_from(text: String) -> Result<Self, InvalidId> {
                if is_id($prefix, &text) { Ok(Self(text)) } else { Err(InvalidId { prefix: $prefix }) }
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

ids! {
    SandboxId = "sbx";
    TemplateId = "tpl";
    VolumeId = "vol";
    OrgId = "org";
    UserId = "usr";
    LoginId = "lgn";
    KeyId = "key";
    LinkId = "lnk";
    TerminalId = "trm";
    CommandId = "cmd";
    InvitationId = "inv";
    SecretId = "sec";
    ViewerId = "vwr";
    ApprovalId = "apr";
    HelpId = "hlp";
    CheckpointId = "cpt";
}

impl CheckpointId {
    /// Of the checkpoint that a driver makes together with a sandbox's disk.
    pub fn first_of(sandbox: &SandboxId) -> Self {
        Self(sandbox.0.replacen("sbx", "cpt", 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generated_id_parses_back() {
        let id = SandboxId::from_entropy([0, 1, 31, 32, 255, 9, 10, 11, 12, 13, 14, 15]);
        assert_eq!(id.as_str(), "sbx-01z0z9abcdef");
        assert_eq!(id.as_str().parse(), Ok(id));
    }

    #[test]
    fn deserializing_refuses_what_is_not_an_id() {
        for text in
            ["", "sbx-", "sbx-../../../etc", "lnk-01z0z9abcdef", "sbx-01Z0Z9ABCDEF", "sbx-01z0z9abcdef0"]
        {
            assert!(serde_json::from_value::<SandboxId>(text.into()).is_err(), "{text}");
        }
    }
}
