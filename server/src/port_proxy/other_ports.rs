//! Lets the page of a port that is not public call its sandbox's other such ports.
//!
//! A call cannot go by way of the console for a pass, so the browser gets those beforehand. It has to fetch them
//! from the calling page's origin, since it may keep separate cookies for each site in its address bar.

use axum::response::{Html, IntoResponse, Response};
use http::{HeaderMap, Method, StatusCode, header, request::Parts};
use pols_app::cookies;
use pols_control::{Control, PortAddress, PortSession, REDEEM_PATH};
use sha2::{Digest, Sha256};

use super::{
    headers::partitioned,
    source::{Caller, is_console_frame},
};
use crate::{host_router::header_text, problem::Result};

/// A page that fetches the passes and loads its address again, if the browser lacks any of them.
pub async fn hand_out_passes(
    control: &Control,
    address: &PortAddress,
    session: &PortSession,
    head: &Parts,
) -> Result<Option<Response>> {
    let (site, headers) = (control.site(), &head.headers);
    let is_first_page =
        head.method == Method::GET && (opens_a_tab(headers) || is_console_frame(site, headers));
    let preview_pass = cookies::read_preview(site, headers, None);
    let pass = cookies::read_port(site, headers, None).or(preview_pass.clone());
    let Some((actor, pass)) = session.actor.as_ref().filter(|_| is_first_page).zip(pass) else {
        return Ok(None);
    };
    let ports = control.ports.other_closed_ports(session).await?;
    let digest = hex::encode(&Sha256::digest(format!("{pass} {ports:?}"))[..8]);
    if ports.is_empty() || cookies::read_other_ports(site, headers).as_ref() == Some(&digest) {
        return Ok(None);
    }
    let (mut scripts, preview) = (String::new(), preview_pass.is_some());
    for port in ports {
        let other = PortAddress { port, ..address.clone() };
        // A port that the visitor cannot use is no reason to keep them from this one.
        if let Ok(ticket) = control.ports.issue_port_ticket(actor, &other).await {
            let (origin, caller) = (site.port_origin(&other), address.port);
            scripts += &format!(
                r#"<script src="{origin}{REDEEM_PATH}?ticket={ticket}&amp;caller={caller}&amp;preview={preview}"></script>"#
            );
        }
    }
    let cookie = cookies::other_ports(site, &digest);
    let headers = [
        (header::SET_COOKIE, if preview { partitioned(&cookie) } else { cookie }),
        (header::CACHE_CONTROL, "no-store".into()),
    ];
    Ok(Some((headers, Html(include_str!("other_ports.html").replace("{scripts}", &scripts))).into_response()))
}

/// Over plain HTTP, browsers send no `Sec-Fetch-Dest` except to localhost.
fn opens_a_tab(headers: &HeaderMap) -> bool {
    match header_text(headers, "sec-fetch-dest") {
        Some(destination) => destination == "document",
        None => headers.contains_key(header::UPGRADE_INSECURE_REQUESTS),
    }
}

/// A preflight has no cookies, so it must not reach the app. The call that follows does have them, and the app's
/// answer to that decides what the page may read.
pub fn answer_preflight(caller: &Caller, head: &Parts) -> Option<Response> {
    let asked = |name| header_text(&head.headers, name);
    let method = asked(header::ACCESS_CONTROL_REQUEST_METHOD).filter(|_| head.method == Method::OPTIONS)?;
    let allowed = [
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, caller.origin.as_str()),
        (header::ACCESS_CONTROL_ALLOW_CREDENTIALS, "true"),
        (header::ACCESS_CONTROL_ALLOW_METHODS, method),
        (
            header::ACCESS_CONTROL_ALLOW_HEADERS,
            asked(header::ACCESS_CONTROL_REQUEST_HEADERS).unwrap_or_default(),
        ),
        (header::ACCESS_CONTROL_MAX_AGE, "600"),
    ];
    Some((StatusCode::NO_CONTENT, allowed).into_response())
}
