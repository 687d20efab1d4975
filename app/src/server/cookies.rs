//! The cookies that carry a login, a link, or entry to a private port.

use cookie::{Cookie, SameSite, time::Duration};
use http::{HeaderMap, header::COOKIE};
use pols_api::{LinkId, Timestamp, limits};

use pols_control::{BrowserToken, BrowserTokens, Site};

const HOST_PREFIX: &str = "__Host-";
const OUR_PREFIX: &str = "pols_";
const LOGIN: &str = "login";
const PORT: &str = "port";
const PREVIEW: &str = "preview";
const OTHER_PORTS: &str = "other_ports";
const SSO: &str = "sso";

/// A link's cookie outlives the link by this much, so that its page can say that it expired.
const LINK_GRACE_SECONDS: u64 = 24 * 3600;

/// A browser that missed a pass for another port gets it again after this long.
const OTHER_PORTS_SECONDS: u64 = 3600;

fn all(headers: &HeaderMap) -> impl Iterator<Item = Cookie<'_>> {
    // Another program on the same host name may have set a cookie that is not ASCII.
    let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    lines.flat_map(Cookie::split_parse).flatten()
}

fn find(site: &Site, headers: &HeaderMap, name: &str) -> Option<String> {
    let name = full_name(site, name);
    all(headers).find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
}

/// Where a name comes twice, the first counts.
pub fn read(site: &Site, headers: &HeaderMap) -> BrowserTokens {
    let (prefix, mut tokens) = (full_name(site, ""), BrowserTokens::default());
    for cookie in all(headers) {
        let secret = || cookie.value().to_owned();
        match cookie.name().strip_prefix(&prefix) {
            Some(LOGIN) => tokens.login.get_or_insert_with(secret),
            Some(SSO) => tokens.sso_flow.get_or_insert_with(secret),
            name => match name.and_then(|name| name.parse().ok()) {
                Some(link) => tokens.link_passes.entry(link).or_insert_with(secret),
                None => continue,
            },
        };
    }
    tokens
}

/// The value of a Set-Cookie header, as for the rest of these.
pub fn login(site: &Site, token: &BrowserToken) -> String {
    set(site, LOGIN, &token.secret, seconds_until(token.expires_at))
}

pub fn forget_login(site: &Site) -> String {
    set(site, LOGIN, "", 0)
}

pub fn link(site: &Site, id: &LinkId, pass: &BrowserToken) -> String {
    set(site, id.as_str(), &pass.secret, seconds_until(pass.expires_at) + LINK_GRACE_SECONDS)
}

pub fn sso(site: &Site, flow: &BrowserToken) -> String {
    set(site, SSO, &flow.secret, seconds_until(flow.expires_at))
}

/// With `caller`, it serves only the calls of that other port's pages.
pub fn port(site: &Site, caller: Option<u16>, pass: &str) -> String {
    set(site, &for_caller(PORT, caller), pass, limits::LINK_MAX_SECONDS)
}

pub fn read_port(site: &Site, headers: &HeaderMap, caller: Option<u16>) -> Option<String> {
    find(site, headers, &for_caller(PORT, caller))
}

/// A port's pass for the console's frame, where that is on another site.
pub fn preview(site: &Site, caller: Option<u16>, pass: &str) -> String {
    set(site, &for_caller(PREVIEW, caller), pass, limits::LINK_MAX_SECONDS)
}

pub fn read_preview(site: &Site, headers: &HeaderMap, caller: Option<u16>) -> Option<String> {
    find(site, headers, &for_caller(PREVIEW, caller))
}

fn for_caller(name: &str, caller: Option<u16>) -> String {
    caller.map_or_else(|| name.into(), |caller| format!("{name}_{caller}"))
}

/// Notes which other ports the browser has been given passes for.
pub fn other_ports(site: &Site, digest: &str) -> String {
    set(site, OTHER_PORTS, digest, OTHER_PORTS_SECONDS)
}

pub fn read_other_ports(site: &Site, headers: &HeaderMap) -> Option<String> {
    find(site, headers, OTHER_PORTS)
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
