//! Whose page makes a request. Cookies alone would let any page use a private port through its visitor.

use http::{HeaderMap, header};
use pols_control::{Destination, PortAddress, Site};

use crate::host_router::header_text;

pub enum Source {
    /// The port's own page, a link that someone follows, or a program that is no browser.
    Own,
    /// The frame in which the console shows a preview.
    Console,
    OtherPort(Caller),
    Foreign,
}

/// Another port of the same sandbox.
#[derive(Clone)]
pub struct Caller {
    pub port: u16,
    pub origin: String,
    pub is_cross_site: bool,
}

impl Source {
    pub fn of(site: &Site, address: &PortAddress, own_origin: &str, headers: &HeaderMap) -> Self {
        if is_console_frame(site, headers) {
            return Self::Console;
        }
        let fetch_site = header_text(headers, "sec-fetch-site");
        let is_elsewhere = matches!(fetch_site, Some("same-site" | "cross-site"))
            && header_text(headers, "sec-fetch-dest") != Some("document");
        let page = match headers.get(header::ORIGIN) {
            // A page whose referrer policy is `no-referrer` posts its own forms so.
            Some(origin) if origin == "null" && fetch_site == Some("same-origin") => return Self::Own,
            Some(origin) if origin != own_origin => origin.to_str().ok(),
            // Pictures, scripts and frames are fetched without an Origin.
            _ if is_elsewhere => header_text(headers, header::REFERER),
            _ => return Self::Own,
        };
        let caller = page.and_then(|page| port_of(site, page));
        match caller.filter(|(other, _)| other.sandbox == address.sandbox && other.port != address.port) {
            Some((PortAddress { port, .. }, origin)) => {
                Self::OtherPort(Caller { port, origin, is_cross_site: is_cross_site(headers) })
            }
            None => Self::Foreign,
        }
    }

    pub fn caller(&self) -> Option<&Caller> {
        if let Self::OtherPort(caller) = self { Some(caller) } else { None }
    }
}

/// The console names itself as the referrer of that frame alone. Over plain HTTP, browsers say no more than that.
pub fn is_console_frame(site: &Site, headers: &HeaderMap) -> bool {
    header_text(headers, header::REFERER).and_then(|page| page.strip_suffix('/')) == Some(site.origin())
        && header_text(headers, "sec-fetch-dest").is_none_or(|destination| destination == "iframe")
        && !headers.contains_key(header::ORIGIN)
}

/// Two ports are one site to a browser under most domains, but not directly under `localhost`.
pub fn is_cross_site(headers: &HeaderMap) -> bool {
    header_text(headers, "sec-fetch-site") == Some("cross-site")
}

/// The published port that a URL belongs to, and its origin.
fn port_of(site: &Site, url: &str) -> Option<(PortAddress, String)> {
    let url = url::Url::parse(url).ok()?;
    let Destination::Port(address) = site.destination(url.host_str()?)? else { return None };
    let origin = site.port_origin(&address);
    (origin == url.origin().ascii_serialization()).then_some((address, origin))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: &str = "https://8000-sbx-01z0z9abcdef.apps.example";
    const OTHER_PORT: &str = "https://5173-sbx-01z0z9abcdef.apps.example";

    fn source(sent: &[(&'static str, &str)]) -> String {
        let site = Site::new("https://pols.example", "apps.example").unwrap();
        let headers =
            sent.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        match Source::of(&site, &"8000-sbx-01z0z9abcdef".parse().unwrap(), OWN, &headers) {
            Source::Own => "own".into(),
            Source::Console => "console".into(),
            Source::OtherPort(caller) => caller.port.to_string(),
            Source::Foreign => "foreign".into(),
        }
    }

    #[test]
    fn a_null_origin_is_the_ports_own_only_if_the_browser_says_so() {
        assert_eq!(source(&[("origin", "null"), ("sec-fetch-site", "same-origin")]), "own");
        assert_eq!(source(&[("origin", "null")]), "foreign");
        assert_eq!(
            source(&[("origin", "null"), ("sec-fetch-site", "same-site"), ("referer", OTHER_PORT)]),
            "foreign"
        );
    }

    #[test]
    fn only_the_exact_origin_of_a_port_of_the_same_sandbox_is_a_caller() {
        assert_eq!(source(&[("origin", OTHER_PORT)]), "5173");
        assert_eq!(
            source(&[("sec-fetch-site", "same-site"), ("referer", &format!("{OTHER_PORT}/a"))]),
            "5173"
        );
        for origin in [
            "https://5173-sbx-01z0z9abcdeg.apps.example",
            "http://5173-sbx-01z0z9abcdef.apps.example",
            "https://5173-sbx-01z0z9abcdef.apps.example:8443",
            "https://pols.example",
        ] {
            assert_eq!(source(&[("origin", origin)]), "foreign", "{origin}");
        }
    }

    #[test]
    fn only_the_consoles_own_origin_makes_a_preview() {
        let framed_by = |page| {
            source(&[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "iframe"), ("referer", page)])
        };
        assert_eq!(framed_by("https://pols.example/"), "console");
        for page in ["https://pols.example.net/", "http://pols.example/", "https://pols.example:8443/"] {
            assert_eq!(framed_by(page), "foreign", "{page}");
        }
    }

    #[test]
    fn another_page_may_link_to_a_port_but_not_frame_it_or_post_to_it() {
        let from_elsewhere = |more| source(&[("sec-fetch-site", "cross-site"), more]);
        assert_eq!(from_elsewhere(("sec-fetch-dest", "document")), "own");
        assert_eq!(from_elsewhere(("sec-fetch-dest", "iframe")), "foreign");
        assert_eq!(source(&[("origin", "https://a.example"), ("sec-fetch-dest", "document")]), "foreign");
    }
}
