use pols_api::{EgressConnection, OrgEgress, Page, SandboxEgress, SetEgress};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path},
};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_egress, set_egress))
        .routes(routes!(list_connections))
        .routes(routes!(get_org_egress))
}

/// What a sandbox may reach
#[utoipa::path(get, path = "/sandboxes/{sb}/egress", tag = "egress",
    responses((status = 200, description = "Its policy and its org's ceiling", body = SandboxEgress)))]
async fn get_egress(Caller(control, actor): Caller, Path(sb): Path<String>) -> Result<Json<SandboxEgress>> {
    Ok(Json(control.egress.egress(&actor, &sb).await?))
}

/// Change a sandbox's policy, and close the connections that it no longer allows
#[utoipa::path(put, path = "/sandboxes/{sb}/egress", tag = "egress", request_body = SetEgress,
    responses((status = 200, description = "Its policy and its org's ceiling", body = SandboxEgress)))]
async fn set_egress(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Json(request): Json<SetEgress>,
) -> Result<Json<SandboxEgress>> {
    Ok(Json(control.egress.set_egress(&actor, &sb, request.policy, None).await?))
}

/// List a sandbox's open and recent outgoing connections
#[utoipa::path(get, path = "/sandboxes/{sb}/egress/connections", tag = "egress",
    responses((status = 200, description = "Newest first", body = Page<EgressConnection>)))]
async fn list_connections(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
) -> Result<Json<Page<EgressConnection>>> {
    Ok(Json(Page::whole(control.egress.list_connections(&actor, &sb).await?)))
}

/// The org's default policy and ceiling, which an admin sets in the console
#[utoipa::path(get, path = "/org/egress", tag = "egress", responses((status = 200, description = "Both", body = OrgEgress)))]
async fn get_org_egress(Caller(control, actor): Caller) -> Result<Json<OrgEgress>> {
    Ok(Json(control.egress.org_egress(&actor).await?))
}
