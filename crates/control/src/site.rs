//! The addresses at which this server is known.

use url::{Host, Url};

use crate::{Error, PortAddress, Result};

#[derive(Debug, Clone)]
pub struct Site {
    url: Url,
    origin: String,
    ports_domain: String,
    certificates_by_name: bool,
}

/// What a request's Host header asks for.
#[derive(Debug, Clone, PartialEq)]
pub enum Destination {
    Console,
    Port(PortAddress),
}

impl Site {
    pub fn new(public_url: &str, ports_domain: &str) -> Result<Self> {
        let url = Url::parse(public_url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .filter(|url| url.as_str().strip_suffix('/') == Some(&url.origin().ascii_serialization()))
            .ok_or_else(|| {
                Error::invalid(format!(
                    "--public-url {public_url:?} is not valid. Give a scheme and a host with no path, such as \
                     https://pols.example.com."
                ))
            })?;
        let is_label =
            |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        match Host::parse(ports_domain) {
            Ok(Host::Domain(ports_domain)) if ports_domain.split('.').all(is_label) => Ok(Self {
                origin: url.origin().ascii_serialization(),
                url,
                ports_domain,
                certificates_by_name: false,
            }),
            _ => Err(Error::invalid(format!(
                "--ports-domain {ports_domain:?} is not a domain name. Give one such as apps.example.com, with no \
                 scheme, port or wildcard."
            ))),
        }
    }

    /// For a server that gets a certificate for each name, and so has none for a port that is not published.
    pub fn with_certificates_by_name(self) -> Self {
        Self { certificates_by_name: true, ..self }
    }

    pub(crate) fn has_certificates_by_name(&self) -> bool {
        self.certificates_by_name
    }

    pub fn console_name(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub fn ports_domain(&self) -> &str {
        &self.ports_domain
    }

    pub fn port(&self) -> u16 {
        self.url.port_or_known_default().unwrap_or_default()
    }

    /// The public URL, with no slash at its end.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn is_https(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// Whether the public URL can only be opened on the server's own machine.
    pub fn is_local(&self) -> bool {
        self.url.host().is_some_and(|host| match host {
            Host::Domain(name) if name.ends_with(".localhost") => true,
            host => is_loopback(&host),
        })
    }

    /// `None` for a name that is not this server's, which is how DNS rebinding arrives.
    pub fn destination(&self, host_header: &str) -> Option<Destination> {
        let authority: http::uri::Authority = host_header.parse().ok()?;
        let host = Host::parse(authority.host()).ok()?;
        if is_loopback(&host) || self.url.host().is_some_and(|public| public == host) {
            return Some(Destination::Console);
        }
        let Host::Domain(name) = host else { return None };
        name.strip_suffix(&self.ports_domain)?.strip_suffix('.')?.parse().ok().map(Destination::Port)
    }

    /// Whether a page at `origin` is the console, for a request that came to `host_header`.
    pub fn is_console_origin(&self, origin: &str, host_header: &str) -> bool {
        origin == self.origin || (!self.is_https() && origin.strip_prefix("http://") == Some(host_header))
    }

    pub fn port_origin(&self, address: &PortAddress) -> String {
        let port = self.url.port().map(|port| format!(":{port}")).unwrap_or_default();
        format!("{}://{address}.{}{port}", self.url.scheme(), self.ports_domain)
    }

    /// The origins of all ports, as a content security policy names them.
    pub fn any_port_origin(&self) -> String {
        let port = self.url.port().map(|port| format!(":{port}")).unwrap_or_default();
        format!("{}://*.{}{port}", self.url.scheme(), self.ports_domain)
    }

    pub fn websocket_origin(&self) -> String {
        self.origin.replacen("http", "ws", 1)
    }

    /// Names under `localhost` lead a remote browser to its own machine.
    pub(crate) fn ports_are_reachable(&self) -> bool {
        self.is_local() || self.ports_domain != "localhost"
    }
}

pub(crate) fn is_loopback(host: &Host<impl AsRef<str>>) -> bool {
    match host {
        Host::Domain(name) => name.as_ref() == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site() -> Site {
        Site::new("https://Pols.example.com:8443/", "apps.example.net").unwrap()
    }

    #[test]
    fn a_port_origin_leads_back_to_its_port() {
        let address: PortAddress = "3000-sbx-01z0z9abcdef".parse().unwrap();
        let origin = site().port_origin(&address);
        assert_eq!(origin, "https://3000-sbx-01z0z9abcdef.apps.example.net:8443");
        assert_eq!(site().destination(&origin["https://".len()..]), Some(Destination::Port(address)));
    }

    #[test]
    fn only_the_public_name_and_loopback_reach_the_console() {
        for host in
            ["pols.example.com:8443", "POLS.example.com", "localhost:1", "127.0.0.1:7657", "[::1]:7657"]
        {
            assert_eq!(site().destination(host), Some(Destination::Console), "{host}");
        }
        for host in [
            "",
            "other.example.com",
            "localhost.example.com",
            "apps.example.net",
            "03000-sbx-01z0z9abcdef.apps.example.net",
            "3000-sbx-01z0z9abcdefapps.example.net",
            "a.3000-sbx-01z0z9abcdef.apps.example.net",
        ] {
            assert_eq!(site().destination(host), None, "{host}");
        }
    }

    #[test]
    fn a_malformed_setting_is_named() {
        for url in ["pols.example.com", "ftp://a", "https://a/pols", "https://u@a", "https://a?x"] {
            assert!(Site::new(url, "localhost").unwrap_err().detail.contains("--public-url"), "{url}");
        }
        for domain in ["", "*.a.com", "a.com:80", "https://a.com", "127.0.0.1", ".a.com"] {
            assert!(
                Site::new("https://a", domain).unwrap_err().detail.contains("--ports-domain"),
                "{domain}"
            );
        }
    }

    proptest::proptest! {
        #[test]
        fn a_host_header_leads_to_a_port_only_under_that_ports_own_name(
            host in r"(0?[0-9]{1,5}-sbx-[0-9a-zA-Z]{12}|\PC{0,8})(\.apps\.example\.net|apps\.example\.net|\PC{0,3})(:[0-9]{0,6})?",
        ) {
            if let Some(Destination::Port(address)) = site().destination(&host) {
                let own = format!("{address}.apps.example.net");
                proptest::prop_assert!(host.to_lowercase().starts_with(&own));
            }
        }
    }
}
