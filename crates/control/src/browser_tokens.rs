//! The secrets that a browser keeps between its requests. The console carries them in cookies.

use std::collections::HashMap;

use pols_api::{LinkId, Timestamp};

/// One for the browser to keep.
pub struct BrowserToken {
    pub secret: String,
    pub expires_at: Timestamp,
}

/// Those that came with a request.
#[derive(Default)]
pub struct BrowserTokens {
    pub login: Option<String>,
    /// Each says who the browser is to that link, and whether it gave the link's password.
    pub link_passes: HashMap<LinkId, String>,
    /// Ties a single sign-on that is under way to the browser that began it.
    pub sso_flow: Option<String>,
}
