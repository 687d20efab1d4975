//! The first thing that every request meets. It sorts requests by Host and guards the console's origin.

mod guards;
mod observe;
mod proxies;

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use axum::{
    Router,
    extract::{DefaultBodyLimit, FromRequestParts, Request, WebSocketUpgrade},
    response::{IntoResponse, Redirect, Response},
};
use http::{HeaderMap, header, header::AsHeaderName};
use pols_api::{ErrorCode, limits};
use pols_control::{ClientAddress, Control, Destination, PROBE_PATH, ProbeResult};
use tower::ServiceExt;

use self::{
    observe::Route,
    proxies::{FORWARDED_FOR, TrustedProxies},
};
use crate::{
    api, console,
    drain::Drain,
    installer::{self, Installer},
    mcp,
    metrics::Metrics,
    plain_routes,
    port_proxy::PortProxy,
    problem::{Refusal, Result, wants_page},
    settings::Settings,
};

/// The other end of a connection.
#[derive(Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    /// It is on this machine.
    pub is_local: bool,
    /// It speaks plain HTTP to a server that has HTTPS.
    pub skipped_tls: bool,
}

pub struct HostRouter {
    pub control: Control,
    pub proxies: TrustedProxies,
    pub metrics: Arc<Metrics>,
    pub drain: Arc<Drain>,
    own_origin: Router,
    ports: PortProxy,
}

/// Every route, as a method and a path.
pub fn route_list() -> Vec<String> {
    let probe = vec![format!("GET {PROBE_PATH}")];
    [
        probe,
        plain_routes::route_list(),
        installer::route_list(),
        api::route_list(),
        mcp::route_list(),
        console::route_list(),
    ]
    .concat()
}

pub fn header_text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

impl HostRouter {
    /// For the server that listens at `address`.
    pub fn new(control: Control, address: SocketAddr, settings: &Settings, installer: Installer) -> Self {
        let own_origin = plain_routes::router()
            .nest(api::PREFIX, api::router(control.clone()))
            .with_state(control.clone())
            .merge(installer.router())
            .merge(mcp::router(control.clone(), address, settings.allows_mcp_sse()))
            .merge(console::router(control.clone()))
            .layer(DefaultBodyLimit::max(limits::JSON_BODY_BYTES))
            .layer(axum::middleware::from_fn(observe::mark_route));
        Self {
            ports: PortProxy::new(control.clone()),
            control,
            proxies: TrustedProxies(settings.trusted_proxies()),
            metrics: Arc::default(),
            drain: Arc::default(),
            own_origin,
        }
    }

    pub async fn answer(&self, peer: Peer, mut request: Request) -> Response {
        let client = self.proxies.client(peer.address, request.headers());
        request.extensions_mut().insert(ClientAddress(client));
        let (method, as_page) = (request.method().clone(), wants_page(request.headers()));
        let answer = async {
            let answered = async {
                let admitted = self.drain.admit(&request)?;
                self.dispatch(peer, client, request).await.map(|response| admitted.until_sent(response))
            };
            let mut response = answered.await.unwrap_or_else(|refusal| refusal.render(as_page));
            if !matches!(response.extensions().get(), Some(Route::PublishedPort)) {
                guards::add_default_headers(self.control.site(), response.headers_mut());
            }
            response
        };
        observe::observe(&self.metrics, method, client, answer).await
    }

    async fn dispatch(&self, peer: Peer, client: IpAddr, request: Request) -> Result<Response> {
        if !(peer.is_local && client == peer.address) {
            self.control.authz.admit_request_from(client).await?;
        }
        let (site, path) = (self.control.site(), request.uri().path());
        let host = header_text(request.headers(), header::HOST).unwrap_or_default();
        if path == PROBE_PATH {
            return Ok(self.probe(peer, request).await);
        }
        // The MCP tools call the API on this machine, under no name that a certificate could have.
        let calls_itself = peer.is_local && path.starts_with(api::PREFIX);
        let needs_tls = peer.skipped_tls && !calls_itself;
        match site.destination(host) {
            // Health checks come by address, and often in plain HTTP.
            None | Some(Destination::Console) if plain_routes::is_probe(path) => {}
            Some(Destination::Console) if needs_tls => return Ok(redirect(site.origin(), &request)),
            Some(Destination::Console) => guards::check_origin(site, host, &request)?,
            Some(Destination::Port(address)) if peer.skipped_tls => {
                return Ok(redirect(&site.port_origin(&address), &request));
            }
            Some(Destination::Port(address)) => {
                let mut response = self.ports.serve(address, request).await;
                response.extensions_mut().insert(Route::PublishedPort);
                return Ok(response);
            }
            None => {
                let detail = format!(
                    "This server is not known as {host:?}. If that is its address, its operator must set --public-url \
                     (or --ports-domain, for a published port) to match."
                );
                return Err(Refusal::new(ErrorCode::WrongHost, detail));
            }
        }
        let bytes = guards::buffered_bytes(&request);
        let answer = self.own_origin.clone().oneshot(guards::with_body_deadline(request));
        let Ok(response) = pols_control::with_input_of(bytes, answer).await;
        Ok(response)
    }

    /// Tells `doctor` how its request looked on arrival.
    async fn probe(&self, peer: Peer, request: Request) -> Response {
        let (mut head, _) = request.into_parts();
        if let Ok(upgrade) = WebSocketUpgrade::from_request_parts(&mut head, &()).await {
            return upgrade.on_upgrade(async |_| {});
        }
        let seen = ProbeResult {
            public_url: self.control.site().origin().to_owned(),
            host: header_text(&head.headers, header::HOST).unwrap_or_default().to_owned(),
            untrusted_proxy: head.headers.contains_key(FORWARDED_FOR) && !self.proxies.include(peer.address),
        };
        axum::Json(seen).into_response()
    }
}

fn redirect(origin: &str, request: &Request) -> Response {
    let target =
        request.uri().path_and_query().map(|target| target.as_str()).filter(|target| target.starts_with('/'));
    Redirect::permanent(&format!("{origin}{}", target.unwrap_or("/"))).into_response()
}
