//! The cookies that carry a login, a link, or entry to a private port.

use cookie::{Cookie, SameSite, time::Duration};
use http::{HeaderMap, header::COOKIE};
use pols_api::{LinkId, Timestamp, limits};

use crate::Site;

const HOST_PREFIX: &str = "__Host-";
const OUR_PREFIX: &str = "pols_";
const LOGIN: &str = "login";
const PORT: &str = "port";
const SSO: &str = "sso";

/// A link's cookie outlives the link by this much, so that its page can say that it expired.
const LINK_GRACE_SECONDS: u64 = 24 * 3600;

pub struct LoginToken {
    pub secret: String,
    pub expires_at: Timestamp,
}

/// The value of a Set-Cookie header, as for the rest of these.
pub fn login(site: &Site, token: &LoginToken) -> String {
    set(site, LOGIN, &token.secret, seconds_until(token.expires_at))
}

pub(crate) fn login_secret(site: &Site, headers: &HeaderMap) -> Option<String> {
    get(site, headers, LOGIN)
}

pub fn forget_login(site: &Site) -> String {
    set(site, LOGIN, "", 0)
}

pub(crate) fn link(site: &Site, id: &LinkId, pass: &str, expires_at: Timestamp) -> String {
    set(site, id.as_str(), pass, seconds_until(expires_at) + LINK_GRACE_SECONDS)
}

pub(crate) fn link_pass(site: &Site, headers: &HeaderMap, id: &LinkId) -> Option<String> {
    get(site, headers, id.as_str())
}

/// Ties a single sign-on that is under way to the browser that began it.
pub(crate) fn sso(site: &Site, sealed_flow: &str, seconds: u64) -> String {
    set(site, SSO, sealed_flow, seconds)
}

pub(crate) fn sso_flow(site: &Site, headers: &HeaderMap) -> Option<String> {
    get(site, headers, SSO)
}

pub(crate) fn port(site: &Site, pass: &str) -> String {
    set(site, PORT, pass, limits::LINK_MAX_SECONDS)
}

pub fn port_pass(site: &Site, headers: &HeaderMap) -> Option<String> {
    get(site, headers, PORT)
}

/// Whether `pair`, which starts `name=value`, is one of pols's cookies.
pub fn is_ours(pair: &[u8]) -> bool {
    // A browser sends the nameless cookie `=pols_login=x` as `pols_login=x`.
    let name =
        pair.iter().position(|b| !b.is_ascii_whitespace() && *b != b'=').map_or(&[][..], |at| &pair[at..]);
    name.strip_prefix(HOST_PREFIX.as_bytes()).unwrap_or(name).starts_with(OUR_PREFIX.as_bytes())
}

fn seconds_until(moment: Timestamp) -> u64 {
    moment.since(Timestamp::now()).as_secs()
}

/// Under HTTPS the prefix makes browsers refuse a cookie of this name from any other host.
fn full_name(site: &Site, name: &str) -> String {
    format!("{}{OUR_PREFIX}{name}", if site.is_https() { HOST_PREFIX } else { "" })
}

fn set(site: &Site, name: &str, value: &str, seconds: u64) -> String {
    Cookie::build((full_name(site, name), value))
        .path("/")
        .http_only(true)
        .secure(site.is_https())
        .same_site(SameSite::Lax)
        .max_age(Duration::seconds(i64::try_from(seconds).unwrap_or(i64::MAX)))
        .to_string()
}

fn get(site: &Site, headers: &HeaderMap, name: &str) -> Option<String> {
    let name = full_name(site, name);
    headers
        .get_all(COOKIE)
        .iter()
        // Another program on the same host name may have set a cookie that is not ASCII.
        .flat_map(|header| Cookie::split_parse(String::from_utf8_lossy(header.as_bytes())).flatten())
        .find(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().to_owned())
}
