//! What changes in headers on their way to a sandbox's app and back.

use axum::extract::Request;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use pols_app::cookies;
use pols_control::{ClientAddress, is_api_key};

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

/// The two names of a published port.
pub struct Hop {
    /// What the visitor calls it.
    pub origin: String,
    /// On the guest's loopback.
    pub port: u16,
}

impl Hop {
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

        // Development servers accept only their own name, and compare a WebSocket's Origin with it.
        let local = format!("localhost:{}", self.port);
        set(headers, header::HOST, &local);
        if upgrading && header_text(headers, header::ORIGIN) == Some(&self.origin) {
            set(headers, header::ORIGIN, &format!("http://{local}"));
        }
        let (scheme, host) = self.origin.split_once("://").unwrap_or_default();
        headers.remove(header::FORWARDED);
        set(headers, HeaderName::from_static("x-forwarded-proto"), scheme);
        set(headers, HeaderName::from_static("x-forwarded-host"), host);
        set(headers, HeaderName::from_static("x-forwarded-for"), &visitor.unwrap_or_default());
    }

    pub fn to_visitor(&self, headers: &mut HeaderMap, upgrading: bool) {
        remove_hop_by_hop(headers, upgrading);
        // It would clear the console's cookies too, where both are on one site.
        headers.remove("clear-site-data");
        for cookie in take_all(headers, header::SET_COOKIE) {
            if !cookies::is_ours(cookie.as_bytes()) {
                headers.append(header::SET_COOKIE, cookie);
            }
        }
        if let Some(public) =
            header_text(headers, header::LOCATION).and_then(|location| self.public_form(location))
        {
            set(headers, header::LOCATION, &public);
        }
    }

    /// For a URL that the app built from the Host that it was given.
    fn public_form(&self, url: &str) -> Option<String> {
        let rest = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://"))?;
        let path = rest.strip_prefix(&format!("localhost:{}", self.port))?;
        (path.is_empty() || path.starts_with(['/', '?', '#'])).then(|| format!("{}{path}", self.origin))
    }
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
        Hop { origin: "https://3000-x.apps.example".into(), port: 3000 }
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
        assert_eq!(
            hop().public_form("http://localhost:3000/a?b").unwrap(),
            "https://3000-x.apps.example/a?b"
        );
        for elsewhere in ["http://localhost:30001/", "http://localhost:3000@other.example/", "/a"] {
            assert_eq!(hop().public_form(elsewhere), None);
        }
    }
}
