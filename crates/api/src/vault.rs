//! Secrets. Values go in, reach the sandboxes that they are attached to, and never come back out.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{Person, SecretId, Timestamp, UserId};

/// Text that stays out of logs and panic messages.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Hidden(pub String);

impl fmt::Debug for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

/// A variable's value as it was pasted or piped, without the byte order mark and the last line end that tools add.
pub fn pasted_value(text: &str) -> &str {
    let text = text.strip_prefix('\u{FEFF}').unwrap_or(text);
    text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text)
}

wire_enum! {
    /// What an import does with `NAME=` where the vault has a value for that name.
    pub enum EmptyValues {
        Skip,
        Overwrite,
    }
}

wire_enum! {
    #[derive(Default)]
    pub enum SecretKind {
        /// An environment variable of every command, terminal and SSH login.
        #[default]
        Env,
        /// A file that is kept in the sandbox's memory.
        File,
        /// A variable that holds only a placeholder. The gateway swaps it for the value in the
        /// headers of HTTPS requests to the entry's hosts.
        Bound,
    }
}

wire_enum! {
    /// Who may attach an entry. All but `personal` belong to the org, and its admins manage them.
    #[derive(Default)]
    pub enum SecretAccess {
        #[default]
        Personal,
        Members,
        /// Admins, and the members named in `allowed_users`.
        Restricted,
    }
}

wire! {
    pub struct VaultEntry {
        pub id: SecretId,
        pub name: String,
        pub kind: SecretKind,
        /// For a file: where the sandbox sees it.
        pub path: Option<String>,
        /// For a bound entry: who gets the value.
        pub hosts: Vec<String>,
        pub access: SecretAccess,
        pub allowed_users: Vec<Person>,
        pub changed_by: Person,
        pub changed_at: Timestamp,
        /// The names of the sandboxes that have it.
        pub sandboxes: Vec<String>,
        pub can_use: bool,
        pub can_manage: bool,
    }

    /// Makes an entry, or changes the one that the name means. What is left out stays as it is.
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct SetSecret {
        /// Up to 64 KiB. Needed for a new entry, and to change its kind, path or hosts.
        pub value: Option<Hidden>,
        /// Whether `value` is base64, for a file that is not text.
        pub base64: bool,
        pub kind: Option<SecretKind>,
        pub path: Option<String>,
        /// Names such as api.example.com or *.example.com.
        pub hosts: Option<Vec<String>>,
        /// With a name, also chooses between the caller's entry and the org's. A new entry is personal by default.
        pub access: Option<SecretAccess>,
        pub allowed_users: Option<Vec<UserId>>,
    }

    /// Sets several `env` entries: all of them, or none.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct ImportSecrets {
        pub values: BTreeMap<String, Hidden>,
        /// By default an entry keeps its access, and a new one is personal.
        pub access: Option<SecretAccess>,
        /// Needed if an empty value would replace a stored one.
        pub empty: Option<EmptyValues>,
    }
}

impl VaultEntry {
    /// Whether setting its name at this access would change this entry. Without an access, whoever cannot
    /// manage the org's entry gets one of their own.
    pub fn is_set_at(&self, access: Option<SecretAccess>) -> bool {
        let is_personal = |access| access == SecretAccess::Personal;
        access.map_or(self.can_manage, |access| is_personal(access) == is_personal(self.access))
    }
}
