//! Whether a visitor's requests arrive, found by sending some to the server's own public names.

use std::{error::Error, net::Ipv4Addr, time::Duration};

use http::{StatusCode, header};
use pols_api::{Check, SandboxId};
use reqwest::{Client, RequestBuilder};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{PortAddress, Result, Site, site::Destination};

/// Answered with a [`ProbeResult`] under every name.
pub const PROBE_PATH: &str = "/.pols/probe";
const PROBE_WAIT: Duration = Duration::from_secs(4);

/// How a request looked when it reached the server.
#[derive(Serialize, Deserialize)]
pub struct ProbeResult {
    pub public_url: String,
    pub host: String,
    /// It had an X-Forwarded-For header from a proxy that is not trusted.
    pub untrusted_proxy: bool,
}

pub async fn check_reach(site: &Site) -> Vec<Check> {
    let (console, ports) = tokio::join!(check_console(site), check_ports(site));
    [console, vec![ports]].concat()
}

async fn check_console(site: &Site) -> Vec<Check> {
    const NAME: &str = "public URL";
    let origin = site.origin();
    let seen = match send_probe(site, origin).await {
        Ok(seen) => seen,
        Err(cause) => {
            let fix = "point its DNS record at this host, open its port in the firewall, and check the proxy and its \
                       certificate; or correct --public-url";
            return vec![Check::fail(NAME, format!("{origin} does not lead to this server: {cause}"), fix)];
        }
    };
    let named_rightly = Url::parse(origin).is_ok_and(|url| url.host_str() == name_in(&seen.host).as_deref());
    let mut checks = vec![match named_rightly {
        true => Check::ok(NAME, format!("{origin} leads to this server")),
        false => changed_host(NAME, &seen),
    }];
    checks.push(check_websockets(origin).await);
    if seen.untrusted_proxy {
        checks.push(Check::warn(
            "proxy",
            "requests come through a proxy that is not trusted, so all visitors share one address and its limits",
            "give the proxy's address as --trusted-proxy",
        ));
    }
    checks
}

async fn check_websockets(origin: &str) -> Check {
    const NAME: &str = "WebSockets";
    let opened = async {
        let request =
            probe(origin)?.header(header::CONNECTION, "upgrade").header(header::UPGRADE, "websocket");
        let request = request.header(header::SEC_WEBSOCKET_VERSION, "13");
        let reply = request.header(header::SEC_WEBSOCKET_KEY, "cG9scyBjaGVja3MgdGhpcw==").send().await;
        match reply.map_err(|error| root_cause(&error))?.status() {
            StatusCode::SWITCHING_PROTOCOLS => Ok(()),
            status => Err(format!("the answer was {status}")),
        }
    };
    match opened.await {
        Ok(()) => Check::ok(NAME, "they open through the public URL"),
        Err(cause) => Check::fail(
            NAME,
            format!("terminals, desktops and streamed commands cannot connect: {cause}"),
            "have the proxy speak HTTP/1.1 and pass on the Upgrade and Connection headers",
        ),
    }
}

async fn check_ports(site: &Site) -> Check {
    const NAME: &str = "ports domain";
    let domain = site.ports_domain();
    if !site.ports_are_reachable() {
        return Check::warn(
            NAME,
            "there is none, so no port can be published",
            "point a wildcard DNS name at this server and give it as --ports-domain",
        );
    }
    let address = PortAddress { sandbox: SandboxId::from_entropy(Default::default()), port: 1 };
    let mut origin = site.port_origin(&address);
    if site.has_certificates_by_name() {
        // This name has none. The server's own listener also answers a probe in plain HTTP.
        origin = format!("http://{address}.{domain}:{}", site.port());
    }
    match send_probe(site, &origin).await {
        Ok(seen) if site.destination(&seen.host) == Some(Destination::Port(address)) => {
            Check::ok(NAME, format!("*.{domain} leads to this server"))
        }
        Ok(seen) => changed_host(NAME, &seen),
        Err(cause) => Check::fail(
            NAME,
            format!("*.{domain} does not lead to this server: {cause}"),
            format!("make a DNS record for *.{domain}, and cover that name in the proxy and its certificate"),
        ),
    }
}

fn changed_host(name: &str, seen: &ProbeResult) -> Check {
    Check::fail(
        name,
        format!("the proxy changes the Host header to {:?}", seen.host),
        "have it pass the header on; in nginx, `proxy_set_header Host $http_host`",
    )
}

fn name_in(host_header: &str) -> Option<String> {
    Some(host_header.parse::<http::uri::Authority>().ok()?.host().to_ascii_lowercase())
}

async fn send_probe(site: &Site, origin: &str) -> Result<ProbeResult, String> {
    let reply = probe(origin)?.send().await.map_err(|error| root_cause(&error))?;
    let status = reply.status();
    let seen: ProbeResult =
        reply.json().await.map_err(|_| format!("something else answered, with {status}"))?;
    if seen.public_url != site.origin() {
        return Err(format!("the pols server that answered has the public URL {:?}", seen.public_url));
    }
    Ok(seen)
}

fn probe(origin: &str) -> Result<RequestBuilder, String> {
    let url = Url::parse(&format!("{origin}{PROBE_PATH}")).map_err(|error| error.to_string())?;
    pols_gateway::install_crypto_provider();
    let mut client =
        Client::builder().timeout(PROBE_WAIT).redirect(reqwest::redirect::Policy::none()).no_proxy();
    // Browsers know that these names are loopback, and many resolvers do not.
    if let Some(name) = url.host_str().filter(|name| name.ends_with(".localhost")) {
        client = client.resolve(name, (Ipv4Addr::LOCALHOST, 0).into());
    }
    Ok(client.build().map_err(|error| root_cause(&error))?.get(url))
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
