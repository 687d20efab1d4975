//! People, their orgs, their logins and their API keys.

pub(crate) mod device_logins;
pub(crate) mod first_account;
pub(crate) mod invitations;
pub(crate) mod keys;
pub(crate) mod logins;
pub(crate) mod members;
pub(crate) mod orgs;
pub(crate) mod profile;
pub(crate) mod resets;
pub(crate) mod sso;
pub(crate) mod totp;
pub(crate) mod users;
