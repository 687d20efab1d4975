//! Mounts the console: its pages, server functions and assets.

mod files;
mod moved;
mod rendering;
mod static_files;

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Redirect, Response},
    routing::{any, get},
};
use http::{HeaderValue, StatusCode, header};
use http_body_util::Limited;
use leptos::{nonce::use_nonce, prelude::*};
use leptos_axum::ResponseOptions;
use pols_api::limits::JSON_BODY_BYTES;
use pols_control::Control;

use crate::assets;

const ASSET_ROUTE: &str = "/assets/{hash}/{*name}";
const FILE_ROUTE: &str = "/files/{sb}";
const FOLDER_ROUTE: &str = "/folders/{sb}";

/// Takes every path that no other route has, since the app's own router knows its pages.
pub fn router(control: Control) -> Router {
    Router::new()
        .route(ASSET_ROUTE, get(static_files::asset))
        .route(FILE_ROUTE, get(files::download).put(files::upload))
        .route(FOLDER_ROUTE, get(files::download_folder))
        .route("/fn/{name}", any(server_function))
        .fallback(get(page))
        .with_state(control)
}

/// The routes behind `router`: the assets, file transfers, each page and each server function.
pub fn route_list() -> Vec<String> {
    let pages = leptos_axum::generate_route_list(pols_app::App);
    let pages = pages.iter().map(|page| format!("GET {}", page.path()));
    let functions =
        leptos::server_fn::axum::server_fn_paths().map(|(path, method)| format!("{method} {path}"));
    pages
        .chain(functions)
        .chain([ASSET_ROUTE, FILE_ROUTE, FOLDER_ROUTE].map(|route| format!("GET {route}")))
        .chain([format!("PUT {FILE_ROUTE}")])
        .collect()
}

async fn page(State(control): State<Control>, request: Request) -> Response {
    if let Some(address) = moved::new_address(request.uri()) {
        return Redirect::to(&address).into_response();
    }
    let page = move || {
        provide_contexts(&control);
        set_content_security_policy(&control);
        pols_app::shell(assets::BASE)
    };
    uncached(rendering::render(request, page).await.unwrap_or_else(|refusal| refusal.render(true)))
}

async fn server_function(State(control): State<Control>, request: Request) -> Response {
    let length = request.headers().get(header::CONTENT_LENGTH).and_then(|v| v.to_str().ok()?.parse().ok());
    if length.is_some_and(|length: usize| length > JSON_BODY_BYTES) {
        let reason = format!("The request is larger than the limit of {} MiB.", JSON_BODY_BYTES >> 20);
        return (StatusCode::PAYLOAD_TOO_LARGE, reason).into_response();
    }
    let request = request.map(|body| Body::new(Limited::new(body, JSON_BODY_BYTES)));
    let context = move || provide_contexts(&control);
    uncached(leptos_axum::handle_server_fns_with_context(context, request).await.into_response())
}

fn provide_contexts(control: &Control) {
    provide_context(control.clone());
    provide_context(pols_app::PartFiles(assets::files_of_part));
    provide_context(pols_app::ApiDocument(crate::api::document));
}

fn uncached(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// The nonce admits the scripts in which Leptos hands over data. xterm.js needs inline styles, and
/// noVNC draws images and cursors from data URLs.
fn set_content_security_policy(control: &Control) {
    let ports = control.site().any_port_origin();
    let (Some(nonce), Some(response)) = (use_nonce(), use_context::<ResponseOptions>()) else { return };
    let policy = format!(
        "default-src 'self'; script-src 'self' 'nonce-{nonce}' 'wasm-unsafe-eval'; \
         style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; \
         frame-src {ports}; object-src 'none'; base-uri 'none'; frame-ancestors 'none'"
    );
    if let Ok(policy) = policy.try_into() {
        response.insert_header(header::CONTENT_SECURITY_POLICY, policy);
    }
}
