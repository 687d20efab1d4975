//! Gives each request an id, a line in the log and a place in the metrics.
//!
//! Paths and queries can hold tokens, so only the pattern of the route is ever written.

use std::time::Instant;

use axum::{
    extract::{MatchedPath, Request},
    middleware::Next,
    response::Response,
};
use http::Method;
use tracing::Instrument;

use crate::metrics::Metrics;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// On a response, what made it.
#[derive(Clone)]
pub enum Route {
    Matched(MatchedPath),
    Page,
    PublishedPort,
}

pub async fn mark_route(request: Request, next: Next) -> Response {
    let route = request.extensions().get().cloned().map_or(Route::Page, Route::Matched);
    let mut response = next.run(request).await;
    response.extensions_mut().insert(route);
    response
}

pub async fn observe(
    metrics: &Metrics,
    method: Method,
    client: std::net::IpAddr,
    answer: impl Future<Output = Response>,
) -> Response {
    let (began, id) = (Instant::now(), format!("{:016x}", getrandom::u64().unwrap_or_default()));
    // At this level, so that every line that the request causes has the id.
    let span = tracing::error_span!("request", id);
    let mut response = answer.instrument(span.clone()).await;

    let (status, seconds) = (response.status(), began.elapsed().as_secs_f64());
    let method = METHODS.into_iter().find(|known| *known == method.as_str()).unwrap_or("other");
    let route = response.extensions_mut().remove();
    let name = match &route {
        Some(Route::Matched(path)) => path.as_str(),
        Some(Route::Page) => "page",
        Some(Route::PublishedPort) => "published port",
        None => "none",
    };
    metrics.count_request(method, name, status.as_u16(), seconds);
    tracing::debug!(parent: &span, method, route = name, status = status.as_u16(), seconds, %client, "answered");
    if let Ok(id) = id.try_into() {
        response.headers_mut().entry("x-request-id").or_insert(id);
    }
    response
}
