use http::StatusCode;
use pols_api::{CreateLink, Link, LinkId, Page, UpdateLink, Viewer, ViewerId};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path},
};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_links, create_link))
        .routes(routes!(update_link, revoke_link))
        .routes(routes!(list_viewers))
        .routes(routes!(remove_viewer))
}

/// List a sandbox's live links
#[utoipa::path(get, path = "/sandboxes/{sb}/links", tag = "links",
    responses((status = 200, description = "Newest first", body = Page<Link>)))]
async fn list_links(Caller(control, actor): Caller, Path(sb): Path<String>) -> Result<Json<Page<Link>>> {
    Ok(Json(Page::whole(control.links.list_links(&actor, &sb).await?)))
}

/// Make a link that opens part of a sandbox
#[utoipa::path(post, path = "/sandboxes/{sb}/links", tag = "links", request_body = CreateLink,
    responses((status = 201, description = "The link", body = Link)))]
async fn create_link(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Json(request): Json<CreateLink>,
) -> Result<(StatusCode, Json<Link>)> {
    Ok((StatusCode::CREATED, Json(control.links.create_link(&actor, &sb, request).await?)))
}

/// Choose the ports that a link opens
#[utoipa::path(patch, path = "/links/{link}", tag = "links", request_body = UpdateLink,
    responses((status = 200, description = "The link", body = Link)))]
async fn update_link(
    Caller(control, actor): Caller,
    Path(link): Path<LinkId>,
    Json(request): Json<UpdateLink>,
) -> Result<Json<Link>> {
    Ok(Json(control.links.update_link(&actor, &link, request).await?))
}

/// Revoke a link and close its connections
#[utoipa::path(delete, path = "/links/{link}", tag = "links", responses((status = 204, description = "Revoked")))]
async fn revoke_link(Caller(control, actor): Caller, Path(link): Path<LinkId>) -> Result<StatusCode> {
    control.links.revoke_link(&actor, &link).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List who has the sandbox's desktop, a terminal or a link open
#[utoipa::path(get, path = "/sandboxes/{sb}/viewers", tag = "links",
    responses((status = 200, description = "In the order in which they came", body = Page<Viewer>)))]
async fn list_viewers(Caller(control, actor): Caller, Path(sb): Path<String>) -> Result<Json<Page<Viewer>>> {
    Ok(Json(Page::whole(control.viewers.list_viewers(&actor, &sb).await?)))
}

/// Remove one holder from their link, and close their connections
#[utoipa::path(delete, path = "/sandboxes/{sb}/viewers/{viewer}", tag = "links", responses((status = 204, description = "Removed")))]
async fn remove_viewer(
    Caller(control, actor): Caller,
    Path((sb, viewer)): Path<(String, ViewerId)>,
) -> Result<StatusCode> {
    control.viewers.remove_viewer(&actor, &sb, &viewer).await?;
    Ok(StatusCode::NO_CONTENT)
}
