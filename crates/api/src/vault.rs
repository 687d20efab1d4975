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
        self.access.is_set_at(access, self.can_manage)
    }
}

impl SecretAccess {
    /// As [`VaultEntry::is_set_at`], for an entry that has this access.
    pub fn is_set_at(self, access: Option<Self>, can_manage: bool) -> bool {
        access.map_or(can_manage, |access| (access == Self::Personal) == (self == Self::Personal))
    }
}

#[macro_export]
macro_rules! vault_endpoints {
    ($declare:ident) => {
        $declare! {
            /// List the org's vault entries and your own. No route returns a value.
            list_secrets() -> List<VaultEntry> {
                route: GET "/secrets", tag: vault, reply: "By name",
                who: Viewer, scope: Vault, by: vault.list_secrets,
            }

            /// Set several entries: all of them, or none
            import_secrets(request: SecretJson<ImportSecrets>) -> List<VaultEntry> {
                route: POST "/secrets", tag: vault, reply: "The entries that were set",
                who: Member, scope: Vault, by: vault.import_secrets,
            }

            /// Make or change an entry
            set_secret(secret: Path<str>, request: SecretJson<SetSecret>) -> Json<VaultEntry> {
                route: PUT "/secrets/{secret}", tag: vault, reply: "The entry",
                who: Admin, scope: Vault, by: vault.set_secret,
            }

            /// Delete an entry, and withdraw it from the sandboxes that have it
            delete_secret(secret: Path<str>) -> NoContent {
                route: DELETE "/secrets/{secret}", tag: vault, reply: "Deleted",
                who: Admin, scope: Vault, by: vault.delete_secret,
            }

            /// Seal every stored secret under a new key (operator only)
            rotate_vault_key() -> NoContent {
                route: POST "/vault-key/rotate", tag: vault, reply: "Rotated",
                who: Operator, scope: Vault, by: vault.rotate_vault_key,
            }
        }
    };
}
