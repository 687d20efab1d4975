use crate::{KeyId, LoginId, OrgId, Timestamp, UserId};

wire_enum! {
    /// In rising order of rights.
    pub enum Role {
        Viewer,
        Member,
        Admin,
        Owner,
    }
}

wire_enum! {
    /// A part of the product that a key may use. Every key may list and read sandboxes.
    pub enum KeyScope {
        /// Create, fork, change, pause, stop, resume and delete them.
        Sandboxes,
        /// Commands, terminals, SSH and forwarded ports.
        Commands,
        Files,
        Desktop,
        /// Links and published ports.
        Sharing,
        /// Templates and volumes.
        Storage,
        Vault,
        /// Stats, usage and the timeline.
        Records,
        /// Members, quotas, orgs and images.
        Admin,
        /// Invitations, keys, tool policy and the webhook, with all of `admin`. Only a key that a person made for
        /// it in the console has it.
        Manage,
    }
}

wire! {
    pub struct Person {
        pub id: UserId,
        pub name: String,
    }

    pub struct Org {
        pub id: OrgId,
        pub name: String,
    }

    /// Who a login or an API key acts as.
    pub struct Identity {
        pub user: Person,
        pub email: String,
        pub org: Org,
        pub role: Role,
        /// Whether this is the account that runs the server.
        pub operator: bool,
        /// The key in use, if any.
        pub key_id: Option<KeyId>,
    }

    pub struct ApiKey {
        pub id: KeyId,
        pub name: String,
        pub created_at: Timestamp,
        pub last_used_at: Option<Timestamp>,
        /// Null means all but `manage`.
        pub scopes: Option<Vec<KeyScope>>,
        pub read_only: bool,
        /// Its own rules of tool policy, one to a line.
        pub rules: String,
        pub expires_at: Option<Timestamp>,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct CreateKey {
        pub name: String,
        /// Null means all but `manage`.
        pub scopes: Option<Vec<KeyScope>>,
        /// It can then do only what a viewer can.
        #[serde(default)]
        pub read_only: bool,
        /// Its own rules of tool policy, one to a line.
        #[serde(default)]
        pub rules: String,
        pub expires_in_seconds: Option<u64>,
    }

    /// A browser in which a person is logged in.
    pub struct Login {
        pub id: LoginId,
        /// Whether it is the one that is asking.
        pub current: bool,
        pub address: String,
        pub user_agent: String,
        pub created_at: Timestamp,
        pub last_used_at: Timestamp,
    }

    /// How a person can log in.
    pub struct Security {
        pub has_password: bool,
        pub has_totp: bool,
        pub recovery_codes_left: u32,
        /// The name of the server's single sign-on provider, if it has one.
        pub sso_name: Option<String>,
        pub sso_linked: bool,
    }

    /// A TOTP secret that waits for its first code.
    pub struct TotpEnrolment {
        /// In base 32, for typing.
        pub secret: String,
        pub otpauth_url: String,
        /// The QR code of that URL, as the `d` of an SVG path in a square `qr_size` wide.
        pub qr_path: String,
        pub qr_size: u32,
    }

    /// The server's OpenID Connect provider. Its client secret is never shown.
    pub struct SsoProvider {
        /// For the login button, as in "Log in with NAME".
        pub name: String,
        pub issuer: String,
        pub client_id: String,
    }

    /// A key as it is shown once, when it is made.
    pub struct CreatedApiKey {
        pub key: ApiKey,
        pub secret: String,
    }

    #[serde(deny_unknown_fields)]
    pub struct StartDeviceLogin {
        /// Shown to the person who confirms, and the name of the key, such as "pols CLI on laptop".
        pub client_name: String,
    }

    /// A request for an API key that a person confirms in the browser.
    pub struct DeviceLogin {
        /// The client's secret, for collecting the key.
        pub device_code: String,
        /// Shown in both places, for the person to compare.
        pub user_code: String,
        pub verification_url: String,
        pub expires_at: Timestamp,
    }

    #[serde(deny_unknown_fields)]
    pub struct CollectDeviceLogin {
        pub device_code: String,
    }

    #[serde(tag = "state", rename_all = "snake_case")]
    pub enum DeviceLoginOutcome {
        /// Ask again in a second.
        Pending,
        Approved { api_key: String },
        Denied,
    }

    /// What the person who confirms a device login is shown.
    pub struct PendingDeviceLogin {
        pub user_code: String,
        pub client_name: String,
        pub client_address: String,
    }
}

#[macro_export]
macro_rules! account_endpoints {
    ($declare:ident) => {
        $declare! {
            /// Who this key acts as
            get_identity() -> Json<Identity> {
                route: GET "/me", tag: account, reply: "The caller",
                who: Viewer, scope: Any, by: accounts.identity,
            }

            /// List the keys of this key's maker
            list_keys() -> List<ApiKey> {
                route: GET "/keys", tag: account, reply: "Newest first",
                who: Viewer, scope: Manage, by: keys.list_keys,
            }

            /// Make a key that acts as this key's maker. It cannot have the scope `manage`.
            create_key(request: Json<CreateKey>) -> Created<CreatedApiKey> {
                route: POST "/keys", tag: account, reply: "The key, with its secret, which is not shown again",
                who: Viewer, scope: Manage, by: keys.create_key,
            }

            /// Revoke a key of this key's maker, and the links that it made
            revoke_key(key: Path<KeyId>) -> NoContent {
                route: DELETE "/keys/{key}", tag: account, reply: "Revoked",
                who: Viewer, scope: Manage, by: keys.revoke_key,
            }

            /// Revoke this key, and the links that it made
            revoke_current_key() -> NoContent {
                route: DELETE "/keys/current", tag: account, reply: "Revoked",
                who: Viewer, scope: Any, by: accounts.log_out,
            }

            /// Ask for a key that a person confirms in the browser
            start_device_login(request: Json<StartDeviceLogin>) -> Created<DeviceLogin> {
                route: POST "/device-logins", tag: account, reply: "Waiting for a person",
                who: Anyone, scope: Any, by: adapter,
            }

            /// Collect the key, once it is confirmed
            collect_device_login(request: Json<CollectDeviceLogin>) -> Json<DeviceLoginOutcome> {
                route: POST "/device-logins/collect", tag: account, reply: "The answer so far",
                who: Anyone, scope: Any, by: adapter,
            }
        }
    };
}
