//! What binds a key, what it waits for, and its MCP clients.

use http::StatusCode;
use pols_api::{Approval, ApprovalId, McpClient, McpClientReport, Page, ToolPolicy, Wait};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path, Waiting},
};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_tool_policy))
        .routes(routes!(list_approvals))
        .routes(routes!(get_approval))
        .routes(routes!(list_mcp_clients, report_mcp_client))
}

/// The rules that bind this key
#[utoipa::path(get, path = "/tool-policy", tag = "agents",
    responses((status = 200, description = "The org's and its own", body = ToolPolicy)))]
async fn get_tool_policy(Caller(control, actor): Caller) -> Result<Json<ToolPolicy>> {
    Ok(Json(control.policies.tool_policy(&actor).await?))
}

/// List this key's calls that wait for a person
#[utoipa::path(get, path = "/approvals", tag = "agents",
    responses((status = 200, description = "Oldest first", body = Page<Approval>)))]
async fn list_approvals(Caller(control, actor): Caller) -> Result<Json<Page<Approval>>> {
    Ok(Json(Page::whole(control.policies.list_approvals(&actor).await?)))
}

/// Get an approval, or wait for its answer
///
/// Once it is no longer `waiting`, send the same request again: it passes, or says why not.
#[utoipa::path(get, path = "/approvals/{approval}", tag = "agents", params(Wait),
    responses((status = 200, description = "The approval", body = Approval)))]
async fn get_approval(
    Caller(control, actor): Caller,
    Path(approval): Path<ApprovalId>,
    Waiting(wait): Waiting,
) -> Result<Json<Approval>> {
    Ok(Json(control.policies.get_approval(&actor, &approval, wait).await?))
}

/// List the org's connected MCP clients
#[utoipa::path(get, path = "/mcp-clients", tag = "agents",
    responses((status = 200, description = "In the order in which they connected", body = Page<McpClient>)))]
async fn list_mcp_clients(Caller(control, actor): Caller) -> Result<Json<Page<McpClient>>> {
    Ok(Json(Page::whole(control.mcp_clients.list_mcp_clients(&actor).await?)))
}

/// Say that an MCP client uses this key, as `pols mcp` does
#[utoipa::path(post, path = "/mcp-clients", tag = "agents", request_body = McpClientReport,
    responses((status = 204, description = "Noted")))]
async fn report_mcp_client(
    Caller(control, actor): Caller,
    Json(report): Json<McpClientReport>,
) -> Result<StatusCode> {
    control.mcp_clients.report_mcp_client(&actor, report).await?;
    Ok(StatusCode::NO_CONTENT)
}
