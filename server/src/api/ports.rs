use http::StatusCode;
use pols_api::{Listener, Page, Port, PublishPort};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path},
};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_ports, publish_port))
        .routes(routes!(unpublish_port))
        .routes(routes!(list_listeners))
}

/// List a sandbox's published ports
#[utoipa::path(get, path = "/sandboxes/{sb}/ports", tag = "ports",
    responses((status = 200, description = "By number", body = Page<Port>)))]
async fn list_ports(Caller(control, actor): Caller, Path(sb): Path<String>) -> Result<Json<Page<Port>>> {
    Ok(Json(Page::whole(control.ports.list_ports(&actor, &sb).await?)))
}

/// Publish a port on an origin of its own, or change who may use it
#[utoipa::path(post, path = "/sandboxes/{sb}/ports", tag = "ports", request_body = PublishPort,
    responses((status = 200, description = "The port", body = Port)))]
async fn publish_port(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Json(request): Json<PublishPort>,
) -> Result<Json<Port>> {
    Ok(Json(control.ports.publish_port(&actor, &sb, request).await?))
}

/// Unpublish a port and close its connections
#[utoipa::path(delete, path = "/sandboxes/{sb}/ports/{port}", tag = "ports", responses((status = 204, description = "Unpublished")))]
async fn unpublish_port(
    Caller(control, actor): Caller,
    Path((sb, port)): Path<(String, u16)>,
) -> Result<StatusCode> {
    control.ports.unpublish_port(&actor, &sb, port).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the TCP ports on which something in the sandbox listens
#[utoipa::path(get, path = "/sandboxes/{sb}/listeners", tag = "ports",
    responses((status = 200, description = "By number", body = Page<Listener>)))]
async fn list_listeners(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
) -> Result<Json<Page<Listener>>> {
    Ok(Json(Page::whole(control.ports.list_listeners(&actor, &sb).await?)))
}
