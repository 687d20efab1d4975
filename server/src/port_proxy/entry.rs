//! The redirects that take a browser into a private port: to the console for a ticket, and back.

use axum::{
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use http::{HeaderMap, Uri, header};
use pols_api::ErrorCode;
use pols_control::{Control, PortAddress, Site};
use serde::Deserialize;

use crate::{
    api::extract::{ByLink, Path, Query, Tokens},
    problem::{Refusal, Result},
};

/// On the console's origin.
pub const TICKET_ROUTE: &str = "/ports/{address}";
/// On the port's origin, where it is the one path that the app does not get.
pub const REDEEM_PATH: &str = "/.pols/enter";

#[derive(Deserialize)]
pub struct Onward {
    #[serde(default)]
    ticket: String,
    /// The path and query that the visitor first asked for.
    #[serde(default)]
    path: String,
}

fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn redirect(to: &str) -> Response {
    ([(header::CACHE_CONTROL, "no-store"), (header::REFERRER_POLICY, "no-referrer")], Redirect::to(to))
        .into_response()
}

pub fn fetch_ticket(site: &Site, address: &PortAddress, wanted: &Uri) -> Response {
    let path = wanted.path_and_query().map_or("/", |path| path.as_str());
    redirect(&format!("{}/ports/{address}?path={}", site.origin(), encoded(path)))
}

pub async fn issue_ticket(
    State(control): State<Control>,
    Path(address): Path<String>,
    Query(onward): Query<Onward>,
    Query(by): Query<ByLink>,
    uri: Uri,
    Tokens(tokens): Tokens,
    headers: HeaderMap,
) -> Response {
    let issued = async {
        let (actor, address) =
            (control.authz.browser_actor(&tokens, by.link.as_ref()).await?, address.parse()?);
        let (origin, ticket) =
            (control.site().port_origin(&address), control.ports.issue_port_ticket(&actor, &address).await?);
        Ok::<_, pols_control::Error>(format!(
            "{origin}{REDEEM_PATH}?ticket={ticket}&path={}",
            encoded(&onward.path)
        ))
    };
    match issued.await {
        Ok(url) => redirect(&url),
        Err(error) if error.code == ErrorCode::Unauthenticated && by.link.is_none() => {
            redirect(&format!("/login?next={}", encoded(&uri.to_string())))
        }
        Err(error) => Refusal::from(error).negotiate(&headers),
    }
}

pub fn redeem_ticket(control: &Control, address: &PortAddress, uri: &Uri) -> Result<Response> {
    let onward = axum::extract::Query::<Onward>::try_from_uri(uri)
        .map_err(|error| Refusal::invalid(error.body_text()))?;
    let pass = control.ports.redeem_port_ticket(address, &onward.ticket)?;
    let cookie = pols_app::cookies::port(control.site(), &pass);
    // After the origin and a slash, no path can lead to another host.
    let is_path = onward.path.starts_with('/') && onward.path.bytes().all(|byte| byte.is_ascii_graphic());
    let url = format!("{}{}", control.site().port_origin(address), if is_path { &onward.path } else { "/" });
    Ok(([(header::SET_COOKIE, cookie)], redirect(&url)).into_response())
}
