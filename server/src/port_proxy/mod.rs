//! Serves a sandbox's published port on the port's own origin.

mod entry;
mod error_page;
mod forward;
mod headers;
mod naming;
mod other_ports;
mod preview;
mod source;
mod waking;

use axum::{extract::Request, response::Response};
pub use entry::{TICKET_ROUTE, issue_ticket};
use http::HeaderMap;
use pols_api::ErrorCode;
use pols_app::cookies;
use pols_control::{Control, PortAddress, PortVisitor, REDEEM_PATH, is_api_key};

use self::{forward::App, headers::Hop, naming::Names, source::Source};
use crate::{
    api::extract::bearer,
    host_router::header_text,
    problem::{Refusal, Result, wants_page},
};

pub struct PortProxy {
    control: Control,
    names: Names,
}

impl PortProxy {
    pub fn new(control: Control) -> Self {
        Self { control, names: Names::default() }
    }

    pub async fn serve(&self, address: PortAddress, request: Request) -> Response {
        let (as_page, wanted) = (wants_page(request.headers()), request.uri().clone());
        let is_framed = header_text(request.headers(), "sec-fetch-dest") == Some("iframe");
        self.respond(&address, request).await.unwrap_or_else(|refusal| match as_page {
            true => error_page::render(
                self.control.site(),
                &address,
                entry::path_of(&wanted),
                &refusal,
                is_framed,
            ),
            false => refusal.render(false),
        })
    }

    async fn respond(&self, address: &PortAddress, request: Request) -> Result<Response> {
        let (head, body) = request.into_parts();
        let (control, site, headers) = (&self.control, self.control.site(), &head.headers);
        if head.uri.path() == REDEEM_PATH {
            return entry::redeem_ticket(control, address, &head.uri, headers);
        }
        let origin = site.port_origin(address);
        let source = Source::of(site, address, &origin, headers);
        let caller = source.caller().map(|caller| caller.port);
        let visitor = self.visitor(headers, caller);
        let (is_preview, path) = (matches!(source, Source::Console), entry::path_of(&head.uri).to_owned());
        let (link, is_browser) = (visitor.link(), !matches!(visitor, PortVisitor::Key(_)));
        let (mut session, ended) = match control.ports.visit_port(address, visitor, caller).await {
            Ok(visit) => visit,
            Err(error) => {
                // The pass may be of a link or login that has ended, while the browser has another.
                let is_about_visitor = matches!(error.status, 401 | 403 | 410);
                if is_preview && error.code == ErrorCode::Unauthenticated {
                    return Ok(preview::in_place_of_app(site, address, &path, preview::COOKIES_REFUSED));
                }
                if is_about_visitor
                    && is_browser
                    && !is_preview
                    && head.method.is_safe()
                    && wants_page(headers)
                {
                    return Ok(entry::fetch_ticket(site, address, &head.uri, link));
                }
                let caller = source.caller().filter(|_| error.code == ErrorCode::Unauthenticated);
                let preflight = caller.and_then(|caller| other_ports::answer_preflight(caller, &head));
                return preflight.ok_or_else(|| error.into());
            }
        };
        if session.actor.is_some() && matches!(source, Source::Foreign) {
            let detail = "This port is not public, so only its own pages and those of its sandbox's other ports can \
                          call it. Open its address directly.";
            return Err(Refusal::new(ErrorCode::Forbidden, detail));
        }
        if let Some(page) = other_ports::hand_out_passes(control, address, &session, &head).await? {
            return Ok(page);
        }
        if let Some(page) = waking::wake(&mut session, &head).await? {
            return Ok(page);
        }
        let is_partitioned =
            [caller, None].iter().any(|caller| cookies::read_preview(site, headers, *caller).is_some());
        let hop = Hop { is_partitioned, ..Hop::new(origin, address.port, source) };
        let response = self.names.exchange(address, &App::new(session, ended), hop, head, body).await?;
        if is_preview
            && !response.status().is_redirection()
            && preview::refuses_frames(site, response.headers())
        {
            return Ok(preview::in_place_of_app(site, address, &path, preview::FRAMES_REFUSED));
        }
        Ok(response)
    }

    fn visitor(&self, headers: &HeaderMap, caller: Option<u16>) -> PortVisitor {
        if let Some(key) = bearer(headers).filter(|token| is_api_key(token)) {
            return PortVisitor::Key(key.to_owned());
        }
        let site = self.control.site();
        let read = |caller| {
            cookies::read_port(site, headers, caller).or_else(|| cookies::read_preview(site, headers, caller))
        };
        let pass = read(caller).or_else(|| caller.and_then(|_| read(None)));
        pass.map_or(PortVisitor::Anonymous, PortVisitor::Pass)
    }
}
