//! Serves a sandbox's published port on the port's own origin.

mod entry;
mod forward;
mod headers;

use axum::{extract::Request, response::Response};
pub use entry::{TICKET_ROUTE, issue_ticket};
use http::{HeaderMap, header};
use pols_api::ErrorCode;
use pols_app::cookies;
use pols_control::{Control, PortAddress, PortVisitor, is_api_key};

use crate::{
    api::extract::bearer,
    host_router::header_text,
    problem::{Refusal, Result, wants_page},
};

pub async fn serve(control: &Control, address: PortAddress, request: Request) -> Response {
    let headers = request.headers().clone();
    respond(control, &address, request).await.unwrap_or_else(|refusal| refusal.negotiate(&headers))
}

async fn respond(control: &Control, address: &PortAddress, request: Request) -> Result<Response> {
    if request.uri().path() == entry::REDEEM_PATH {
        return entry::redeem_ticket(control, address, request.uri());
    }
    let (site, headers) = (control.site(), request.headers());
    let visitor = match bearer(headers).filter(|token| is_api_key(token)) {
        Some(key) => PortVisitor::Key(key.to_owned()),
        None => cookies::read(site, headers).port_pass.map_or(PortVisitor::Anonymous, PortVisitor::Pass),
    };
    let (session, ended) = match control.ports.visit_port(address, visitor).await {
        Err(error)
            if error.code == ErrorCode::Unauthenticated
                && request.method().is_safe()
                && wants_page(headers) =>
        {
            return Ok(entry::fetch_ticket(site, address, request.uri()));
        }
        visit => visit?,
    };
    let origin = site.port_origin(address);
    if !session.public && is_from_another_page(headers, &origin) {
        let detail = "This port is private, so pages at other origins cannot call it. Publish it with --public to allow that.";
        return Err(Refusal::new(ErrorCode::Forbidden, detail));
    }
    forward::exchange(session.dial().await?, ended, request, headers::Hop { origin, port: address.port })
        .await
}

/// Ports are same-site with each other, so their cookies alone would let one's page use another.
/// Following a link from elsewhere is fine; framing, fetching and posting are not.
fn is_from_another_page(headers: &HeaderMap, own_origin: &str) -> bool {
    let foreign_origin = headers.get(header::ORIGIN).is_some_and(|origin| origin != own_origin);
    let foreign_site = matches!(header_text(headers, "sec-fetch-site"), Some("same-site" | "cross-site"));
    foreign_origin || (foreign_site && header_text(headers, "sec-fetch-dest") != Some("document"))
}
