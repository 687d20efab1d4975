//! The redirects that take a browser into a private port: to the console for a ticket, and back.

use axum::{
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use http::{HeaderMap, Uri, header};
use pols_api::{ErrorCode, LinkId};
use pols_control::{Control, Error, PortAddress, REDEEM_PATH, Site};
use serde::Deserialize;

use super::{
    error_page,
    headers::partitioned,
    source::{is_console_frame, is_cross_site},
};
use crate::{
    api::extract::{ByLink, Path, Query, Tokens},
    problem::{Refusal, Result, wants_page},
};

/// On the console's origin.
pub const TICKET_ROUTE: &str = "/ports/{address}";

#[derive(Deserialize)]
pub struct Onward {
    #[serde(default)]
    ticket: String,
    /// The path and query that the visitor first asked for.
    #[serde(default)]
    path: String,
    /// The link by which they had got in before.
    earlier_link: Option<LinkId>,
    /// The other port whose pages the pass is for.
    caller: Option<u16>,
    /// That port's page is in the console's frame, and on another site than the console.
    #[serde(default)]
    preview: bool,
}

impl Onward {
    /// After an origin, it cannot lead to another host.
    fn safe_path(&self) -> &str {
        let is_path = self.path.starts_with('/') && self.path.bytes().all(|byte| byte.is_ascii_graphic());
        if is_path { &self.path } else { "/" }
    }
}

pub fn path_of(uri: &Uri) -> &str {
    uri.path_and_query().map(|path| path.as_str()).filter(|path| path.starts_with('/')).unwrap_or("/")
}

fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn redirect(to: &str) -> Response {
    ([(header::CACHE_CONTROL, "no-store"), (header::REFERRER_POLICY, "no-referrer")], Redirect::to(to))
        .into_response()
}

fn ticket_path(address: &PortAddress, path: &str) -> String {
    format!("/ports/{address}?path={}", encoded(path))
}

pub fn login_url(site: &Site, address: &PortAddress, path: &str) -> String {
    format!("{}/login?next={}", site.origin(), encoded(&ticket_path(address, path)))
}

pub fn fetch_ticket(site: &Site, address: &PortAddress, wanted: &Uri, link: Option<LinkId>) -> Response {
    let link = link.map(|link| format!("&earlier_link={link}")).unwrap_or_default();
    redirect(&format!("{}{}{link}", site.origin(), ticket_path(address, path_of(wanted))))
}

pub async fn issue_ticket(
    State(control): State<Control>,
    Path(address): Path<String>,
    Query(onward): Query<Onward>,
    Query(by): Query<ByLink>,
    Tokens(tokens): Tokens,
    headers: HeaderMap,
) -> Response {
    let (site, path) = (control.site(), onward.safe_path());
    let address: PortAddress = match address.parse() {
        Ok(address) => address,
        Err(error) => return Refusal::from(error).negotiate(&headers),
    };
    let ticket_for = async |link: Option<&LinkId>| {
        control.ports.issue_port_ticket(&control.authz.browser_actor(&tokens, link).await?, &address).await
    };
    let needs_login = |error: &Error| error.code == ErrorCode::Unauthenticated;
    let mut issued = ticket_for(by.link.as_ref()).await;
    // Unless a link is named, any that the browser holds will do as well as its login.
    for link in tokens.link_passes.keys().filter(|_| by.link.is_none()) {
        let Err(refusal) = &issued else { break };
        let by_link = ticket_for(Some(link)).await;
        // Who has no login is better told how their link ended than asked for one.
        if by_link.is_ok() || (needs_login(refusal) && onward.earlier_link.as_ref() == Some(link)) {
            issued = by_link;
        }
    }
    match issued {
        Ok(ticket) => redirect(&format!(
            "{}{REDEEM_PATH}?ticket={ticket}&path={}",
            site.port_origin(&address),
            encoded(path)
        )),
        Err(error) if needs_login(&error) && by.link.is_none() => {
            redirect(&format!("/login?next={}", encoded(&ticket_path(&address, path))))
        }
        Err(error) if wants_page(&headers) => error_page::render(site, &address, path, &error.into(), false),
        Err(error) => Refusal::from(error).into_response(),
    }
}

pub fn redeem_ticket(
    control: &Control,
    address: &PortAddress,
    uri: &Uri,
    headers: &HeaderMap,
) -> Result<Response> {
    let onward = axum::extract::Query::<Onward>::try_from_uri(uri)
        .map_err(|error| Refusal::invalid(error.body_text()))?;
    let pass = control.ports.redeem_port_ticket(address, &onward.ticket)?;
    let cookie = pols_app::cookies::port(control.site(), onward.caller, &pass);
    let for_preview = || partitioned(&pols_app::cookies::preview(control.site(), onward.caller, &pass));
    if onward.caller.is_some() {
        let cookie = match () {
            () if onward.preview => for_preview(),
            () if is_cross_site(headers) => partitioned(&cookie),
            () => cookie,
        };
        let empty_script = [(header::CONTENT_TYPE, "text/javascript"), (header::CACHE_CONTROL, "no-store")];
        return Ok((empty_script, [(header::SET_COOKIE, cookie)]).into_response());
    }
    let url = format!("{}{}", control.site().port_origin(address), onward.safe_path());
    if is_console_frame(control.site(), headers) {
        let cookie = if is_cross_site(headers) { for_preview() } else { cookie };
        // The referrer stays, since it shows that the frame is the console's.
        return Ok((
            [(header::SET_COOKIE, cookie), (header::CACHE_CONTROL, "no-store".into())],
            Redirect::to(&url),
        )
            .into_response());
    }
    Ok(([(header::SET_COOKIE, cookie)], redirect(&url)).into_response())
}
