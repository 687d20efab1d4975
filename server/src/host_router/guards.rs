//! What keeps other pages and slow clients from the console's origin.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    extract::Request,
};
use futures::StreamExt;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use pols_api::ErrorCode;
use pols_control::Site;

use crate::{
    api, plain_routes,
    problem::{Refusal, Result},
};

const BODY_WAIT: Duration = Duration::from_secs(30);
const HTTPS_FOR_A_YEAR: &str = "max-age=31536000";

/// Set on every answer that has not chosen its own.
const DEFAULT_HEADERS: [(HeaderName, &str); 7] = [
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
    // A published port's page can neither reach into a console tab nor load the console's pictures.
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

pub fn add_default_headers(site: &Site, headers: &mut HeaderMap) {
    let strict = (site.is_https() && !site.is_local())
        .then_some((header::STRICT_TRANSPORT_SECURITY, HTTPS_FOR_A_YEAR));
    for (name, value) in DEFAULT_HEADERS.into_iter().chain(strict) {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    // Browsers ignore it over plain HTTP, and complain.
    if !site.is_https() && !site.is_local() {
        headers.remove("cross-origin-opener-policy");
    }
}

/// Makes the body fail unless it is whole in time. Files come by PUT, and have a bound of their own.
pub fn with_body_deadline(request: Request) -> Request {
    if request.method() == Method::GET || is_upload(&request) {
        return request;
    }
    let deadline = tokio::time::Instant::now() + BODY_WAIT;
    request.map(|body| {
        Body::from_stream(futures::stream::try_unfold(body.into_data_stream(), move |mut rest| async move {
            let late = |_| {
                axum::Error::new(format!("the body took more than {} seconds to arrive", BODY_WAIT.as_secs()))
            };
            let piece = tokio::time::timeout_at(deadline, rest.next()).await.map_err(late)?.transpose()?;
            Ok::<_, axum::Error>(piece.map(|piece| (piece, rest)))
        }))
    })
}

/// How much of the body is read whole. One of unknown length may be of any.
pub fn buffered_bytes(request: &Request) -> usize {
    let length = request.body().size_hint().upper().and_then(|bytes| usize::try_from(bytes).ok());
    if is_upload(request) { 0 } else { length.unwrap_or(usize::MAX) }
}

fn is_upload(request: &Request) -> bool {
    request.method() == Method::PUT && request.uri().path().split('/').any(|segment| segment == "files")
}

/// A published port can be same-site with the console, so SameSite cookies alone would let its page act.
pub fn check_origin(site: &Site, host: &str, request: &Request) -> Result<()> {
    let path = request.uri().path();
    let ignores_cookies = path == plain_routes::WEBSOCKIFY
        || [api::PREFIX, "/devtools"]
            .iter()
            .any(|start| path.strip_prefix(start).is_some_and(|rest| rest.starts_with('/')));
    let only_reads = request.method().is_safe() && !request.headers().contains_key(header::UPGRADE);
    // Browsers always send it with these requests, and only browsers add cookies by themselves.
    let Some(origin) = request.headers().get(header::ORIGIN).filter(|_| !ignores_cookies && !only_reads)
    else {
        return Ok(());
    };
    let origin = String::from_utf8_lossy(origin.as_bytes());
    if site.is_console_origin(&origin, host) {
        return Ok(());
    }
    let detail = format!(
        "This request came from a page at {origin}, and the console is at {}. If that page is the console, its \
         operator must set --public-url to match.",
        site.origin()
    );
    Err(Refusal::new(ErrorCode::Forbidden, detail))
}
