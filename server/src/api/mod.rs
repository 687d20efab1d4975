//! The REST API, made from the declarations of `pols_api::endpoint`.

mod adapters;
mod call;
mod endpoints;
pub mod extract;
mod inputs;
mod openapi;
mod replies;
mod unknown_input;

use std::sync::LazyLock;

use axum::{Router, routing::get};
use http::Uri;
use pols_api::ErrorCode;
use pols_control::Control;
use utoipa_axum::router::OpenApiRouter;

use crate::problem::Refusal;

pub const PREFIX: &str = "/api/v1";
const DOCUMENT: &str = "/openapi.json";

pub type Routes = OpenApiRouter<Control>;

fn routes() -> Routes {
    endpoints::routes().merge(crate::compat::embedenv::routes())
}

/// The OpenAPI document.
pub fn document() -> &'static serde_json::Value {
    static MADE: LazyLock<serde_json::Value> =
        LazyLock::new(|| serde_json::json!(openapi::complete(routes().into_openapi())));
    &MADE
}

pub fn router(control: Control) -> Router<Control> {
    Router::from(routes())
        .route_layer(axum::middleware::from_fn_with_state(control, call::identify))
        .route(DOCUMENT, get(async || axum::Json(document())))
        .method_not_allowed_fallback(async || {
            Refusal::new(
                ErrorCode::MethodNotAllowed,
                "This route does not take that method. The Allow header lists those it does.",
            )
        })
        .fallback(async |uri: Uri| {
            Refusal::new(
                ErrorCode::NotFound,
                format!("There is no route {PREFIX}{}. {PREFIX}{DOCUMENT} lists them.", uri.path()),
            )
        })
}

pub fn route_list() -> Vec<String> {
    let mut described = routes().into_openapi();
    let routes =
        openapi::operations(&mut described).map(|(method, path, _)| format!("{method} {PREFIX}{path}"));
    routes.chain([format!("GET {PREFIX}{DOCUMENT}")]).collect()
}
