//! What changes in headers on their way to a sandbox's app and back.

use axum::extract::Request;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use pols_app::cookies;
use pols_control::{ClientAddress, is_api_key};

use super::source::{Caller, Source};
use crate::{api::extract::bearer, host_router::header_text};

const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// Each header that names the app gives the same name, since apps compare them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Name {
    Public,
    /// The same, but its Origin has `http`, for an app that does not believe X-Forwarded-Proto.
    PublicOverHttp,
    /// X-Forwarded-Host still has the public name in a request without an Origin to compare it with.
    Localhost,
    /// The same, but never with the public name, for an app that checks X-Forwarded-Host too, as Rails does.
    OnlyLocalhost,
}

#[derive(Clone)]
pub struct Hop {
    /// What the visitor calls the port.
    pub origin: String,
    /// On the guest's loopback.
    pub port: u16,
    pub name: Name,
    pub caller: Option<Caller>,
    /// By default the same as the app's own.
    pub caller_name: Option<Name>,
    /// The page is in the console's frame, and on another site than the console.
    pub is_partitioned: bool,
}

impl Name {
    pub fn is_local(self) -> bool {
        matches!(self, Self::Localhost | Self::OnlyLocalhost)
    }

    fn origin(self, public: &str, port: u16) -> String {
        match self {
            Self::Public => public.to_owned(),
            Self::PublicOverHttp => public.replacen("https:", "http:", 1),
            Self::Localhost | Self::OnlyLocalhost => format!("http://localhost:{port}"),
        }
    }
}

impl Hop {
    pub fn new(origin: String, port: u16, source: Source) -> Self {
        Self {
            origin,
            port,
            name: Name::Public,
            caller: source.caller().cloned(),
            caller_name: None,
            is_partitioned: false,
        }
    }

    pub fn to_app(&self, request: &mut Request, upgrading: bool) {
        let visitor = request.extensions().get::<ClientAddress>().map(|address| address.0.to_string());
        if let Some(path) = request.uri().path_and_query() {
            *request.uri_mut() = path.clone().into();
        }
        let headers = request.headers_mut();
        let chunked = headers.contains_key(header::TRANSFER_ENCODING);
        remove_hop_by_hop(headers, upgrading);
        if chunked {
            // Without it, hyper takes a GET of unknown length to have no body.
            set(headers, header::TRANSFER_ENCODING, "chunked");
        }
        remove_credentials(headers);

        // Another site's Origin stays, so that the app can refuse it.
        let (page, port, name) = match &self.caller {
            Some(caller) => (&caller.origin, caller.port, self.caller_name.unwrap_or(self.name)),
            None => (&self.origin, self.port, self.name),
        };
        for header in [header::ORIGIN, header::REFERER].into_iter().filter(|_| name != Name::Public) {
            if let Some(path) = header_text(headers, &header).and_then(|url| after_origin(url, page)) {
                let renamed = format!("{}{path}", name.origin(page, port));
                set(headers, header, &renamed);
            }
        }
        let local = format!("localhost:{}", self.port);
        let public = self.origin.split_once("://").unwrap_or_default();
        let forwards_local = self.name == Name::OnlyLocalhost
            || (self.name.is_local() && headers.contains_key(header::ORIGIN));
        let (scheme, host) = if forwards_local { ("http", local.as_str()) } else { public };
        headers.remove(header::FORWARDED);
        // A proxy in front of pols may have set it, and it would no longer agree.
        headers.remove("x-forwarded-port");
        set(headers, header::HOST, if self.name.is_local() { &local } else { public.1 });
        set(headers, HeaderName::from_static("x-forwarded-proto"), scheme);
        set(headers, HeaderName::from_static("x-forwarded-host"), host);
        set(headers, HeaderName::from_static("x-forwarded-for"), &visitor.unwrap_or_default());
        set(headers, HeaderName::from_static("x-pols-origin"), &self.origin);
    }

    pub fn to_visitor(&self, headers: &mut HeaderMap, upgrading: bool) {
        remove_hop_by_hop(headers, upgrading);
        // It would clear the console's cookies too, where both are on one site.
        headers.remove("clear-site-data");
        for cookie in take_all(headers, header::SET_COOKIE) {
            if !cookies::is_ours(cookie.as_bytes()) {
                headers.append(header::SET_COOKIE, self.public_cookie(&cookie).unwrap_or(cookie));
            }
        }
        for header in [header::LOCATION, header::ACCESS_CONTROL_ALLOW_ORIGIN] {
            if let Some(public) = header_text(headers, &header).and_then(|url| self.public_url(url)) {
                set(headers, header, &public);
            }
        }
    }

    /// For a URL with another name of the app, or of the port that calls it.
    fn public_url(&self, url: &str) -> Option<String> {
        let rest = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://"))?;
        let caller = self.caller.as_ref().map(|caller| (&caller.origin, caller.port));
        [(&self.origin, self.port)].into_iter().chain(caller).find_map(|(origin, port)| {
            let hosts =
                [&format!("localhost:{port}"), &format!("127.0.0.1:{port}"), origin.split_once("://")?.1];
            Some(format!("{origin}{}", hosts.iter().find_map(|host| after_origin(rest, host))?))
        })
    }

    /// A browser would drop a cookie that is for localhost, or that another site's call sets in the usual way.
    fn public_cookie(&self, cookie: &HeaderValue) -> Option<HeaderValue> {
        let cookie = without_attributes(cookie.to_str().ok()?, &["domain=localhost", "domain=.localhost"]);
        let is_cross_site = self.caller.as_ref().is_some_and(|caller| caller.is_cross_site);
        if is_cross_site || self.is_partitioned { partitioned(&cookie) } else { cookie }.parse().ok()
    }
}

/// The same Set-Cookie, for all calls from the site in the address bar, and from no other.
pub fn partitioned(cookie: &str) -> String {
    let replaced = ["samesite=lax", "samesite=strict", "samesite=none", "secure", "partitioned"];
    without_attributes(cookie, &replaced) + "; SameSite=None; Secure; Partitioned"
}

fn without_attributes(cookie: &str, unwanted: &[&str]) -> String {
    let is_kept = |attribute: &&str| !unwanted.iter().any(|one| attribute.trim().eq_ignore_ascii_case(one));
    let mut parts = cookie.split(';');
    parts.next().into_iter().chain(parts.filter(is_kept)).collect::<Vec<_>>().join(";")
}

fn after_origin<'a>(url: &'a str, origin: &str) -> Option<&'a str> {
    url.strip_prefix(origin).filter(|path| path.is_empty() || path.starts_with(['/', '?', '#']))
}

fn set(headers: &mut HeaderMap, name: HeaderName, value: &str) {
    if let Ok(value) = HeaderValue::from_str(value) {
        headers.insert(name, value);
    }
}

fn take_all(headers: &mut HeaderMap, name: HeaderName) -> Vec<HeaderValue> {
    match headers.entry(name) {
        header::Entry::Occupied(entry) => entry.remove_entry_mult().1.collect(),
        header::Entry::Vacant(_) => Vec::new(),
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap, upgrading: bool) {
    let upgrade = headers.remove(header::UPGRADE).filter(|_| upgrading);
    for named in take_all(headers, header::CONNECTION) {
        named.to_str().unwrap_or_default().split(',').for_each(|name| drop(headers.remove(name.trim())));
    }
    HOP_BY_HOP.iter().for_each(|name| drop(headers.remove(*name)));
    if let Some(protocol) = upgrade {
        headers.insert(header::UPGRADE, protocol);
        set(headers, header::CONNECTION, "Upgrade");
    }
}

/// Takes out what is pols's, and leaves the app's own cookies and tokens.
fn remove_credentials(headers: &mut HeaderMap) {
    if bearer(headers).is_some_and(is_api_key) {
        headers.remove(header::AUTHORIZATION);
    }
    let sent = take_all(headers, header::COOKIE);
    let pairs =
        sent.iter().flat_map(|header| header.as_bytes().split(|byte| *byte == b';')).map(<[u8]>::trim_ascii);
    let kept: Vec<&[u8]> = pairs.filter(|pair| !pair.is_empty() && !cookies::is_ours(pair)).collect();
    if let Some(cookies) =
        HeaderValue::from_bytes(&kept.join(&b"; "[..])).ok().filter(|cookies| !cookies.is_empty())
    {
        headers.insert(header::COOKIE, cookies);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hop() -> Hop {
        Hop::new("https://3000-x.apps.example".into(), 3000, Source::Own)
    }

    #[test]
    fn an_app_cannot_set_a_cookie_of_ours_however_it_spells_the_name() {
        let mut headers = HeaderMap::new();
        for cookie in ["pols_login=x", "__Host-pols_port=x; Secure", "=pols_login=x", "theme=pols_dark"] {
            headers.append(header::SET_COOKIE, HeaderValue::from_static(cookie));
        }
        hop().to_visitor(&mut headers, false);
        assert_eq!(headers.get_all(header::SET_COOKIE).iter().collect::<Vec<_>>(), ["theme=pols_dark"]);
    }

    #[test]
    fn only_redirects_to_the_app_itself_are_rewritten() {
        for own in ["http://localhost:3000", "https://127.0.0.1:3000", "http://3000-x.apps.example"] {
            assert_eq!(hop().public_url(&format!("{own}/a?b")).unwrap(), "https://3000-x.apps.example/a?b");
        }
        for elsewhere in ["http://localhost:30001/", "http://localhost:3000@other.example/", "/a"] {
            assert_eq!(hop().public_url(elsewhere), None);
        }
    }

    #[test]
    fn a_cookie_keeps_its_value_and_loses_only_what_a_browser_would_drop_it_for() {
        let cookie = HeaderValue::from_static("a=secure; Domain=localhost; Path=/; SameSite=Lax");
        assert_eq!(hop().public_cookie(&cookie).unwrap(), "a=secure; Path=/; SameSite=Lax");
        assert_eq!(partitioned("a=b; samesite=Strict; Secure"), "a=b; SameSite=None; Secure; Partitioned");
    }
}
