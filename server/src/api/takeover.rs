//! An agent's side of working with people.

use http::StatusCode;
use pols_api::{AskForHelp, ControlState, HelpId, HelpRequest, Page, PrivateEntry, Wait};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path, Waiting},
};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_control))
        .routes(routes!(list_private_entries))
        .routes(routes!(ask_for_help))
        .routes(routes!(list_help))
        .routes(routes!(get_help, cancel_help))
}

/// See who has control of a sandbox, or wait until no person has
#[utoipa::path(get, path = "/sandboxes/{sb}/control", tag = "takeover", params(Wait),
    responses((status = 200, description = "Who has it, and the last note", body = ControlState)))]
async fn get_control(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Waiting(wait): Waiting,
) -> Result<Json<ControlState>> {
    Ok(Json(control.takeover.control_state(&actor, &sb, wait).await?))
}

/// List the org's private entries, each of which lasts until a person ends it in the console
#[utoipa::path(get, path = "/private-entries", tag = "takeover",
    responses((status = 200, description = "Oldest first", body = Page<PrivateEntry>)))]
async fn list_private_entries(Caller(control, actor): Caller) -> Result<Json<Page<PrivateEntry>>> {
    Ok(Json(Page::whole(control.takeover.list_private_entries(&actor).await?)))
}

/// Ask for a person
///
/// A sandbox has one open request. The same reason returns it, or its answer if this key has not read that
/// yet. Another reason replaces it.
#[utoipa::path(post, path = "/sandboxes/{sb}/help-requests", tag = "takeover", request_body = AskForHelp,
    responses((status = 201, description = "The request", body = HelpRequest)))]
async fn ask_for_help(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Json(request): Json<AskForHelp>,
) -> Result<(StatusCode, Json<HelpRequest>)> {
    Ok((StatusCode::CREATED, Json(control.takeover.ask_for_help(&actor, &sb, request).await?)))
}

/// List the org's open requests for help
#[utoipa::path(get, path = "/help-requests", tag = "takeover",
    responses((status = 200, description = "Oldest first", body = Page<HelpRequest>)))]
async fn list_help(Caller(control, actor): Caller) -> Result<Json<Page<HelpRequest>>> {
    Ok(Json(Page::whole(control.takeover.list_help(&actor).await?)))
}

/// Get a request for help, or wait for its answer
#[utoipa::path(get, path = "/help-requests/{request}", tag = "takeover", params(Wait),
    responses((status = 200, description = "The request", body = HelpRequest)))]
async fn get_help(
    Caller(control, actor): Caller,
    Path(request): Path<HelpId>,
    Waiting(wait): Waiting,
) -> Result<Json<HelpRequest>> {
    Ok(Json(control.takeover.get_help(&actor, &request, wait).await?))
}

/// Withdraw a request for help
#[utoipa::path(delete, path = "/help-requests/{request}", tag = "takeover",
    responses((status = 200, description = "The request", body = HelpRequest)))]
async fn cancel_help(
    Caller(control, actor): Caller,
    Path(request): Path<HelpId>,
) -> Result<Json<HelpRequest>> {
    Ok(Json(control.takeover.cancel_help(&actor, &request).await?))
}
