use http::StatusCode;
use pols_api::{CreateSandbox, ForkSandbox, Page, Sandbox, SandboxQuery, UpdateSandbox, Wait};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, IdempotencyKey, Json, Path, Query, Waiting},
};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_sandboxes, create_sandbox))
        .routes(routes!(get_sandbox, update_sandbox, delete_sandbox))
        .routes(routes!(fork_sandbox))
        .routes(routes!(stop_sandbox))
        .routes(routes!(resume_sandbox))
        .routes(routes!(open_workspace))
}

/// List the org's sandboxes
#[utoipa::path(get, path = "/sandboxes", tag = "sandboxes", params(SandboxQuery),
    responses((status = 200, description = "One page", body = Page<Sandbox>)))]
async fn list_sandboxes(
    Caller(control, actor): Caller,
    Query(query): Query<SandboxQuery>,
) -> Result<Json<Page<Sandbox>>> {
    Ok(Json(control.sandboxes.list_sandboxes(&actor, query).await?))
}

/// Create a sandbox
#[utoipa::path(post, path = "/sandboxes", tag = "sandboxes", request_body = CreateSandbox,
    params(Wait, IdempotencyKey),
    responses((status = 201, description = "The sandbox", body = Sandbox)))]
async fn create_sandbox(
    Caller(control, actor): Caller,
    Waiting(wait): Waiting,
    IdempotencyKey(key): IdempotencyKey,
    Json(request): Json<CreateSandbox>,
) -> Result<(StatusCode, Json<Sandbox>)> {
    let sandbox = control.sandboxes.create_sandbox(&actor, request, key.as_deref()).await?;
    Ok((StatusCode::CREATED, Json(control.sandboxes.settled(&actor, sandbox, wait).await?)))
}

/// Get a sandbox. A deleted one is found by its id.
#[utoipa::path(get, path = "/sandboxes/{sb}", tag = "sandboxes", params(Wait),
    responses((status = 200, description = "The sandbox", body = Sandbox)))]
async fn get_sandbox(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Waiting(wait): Waiting,
) -> Result<Json<Sandbox>> {
    let sandbox = control.sandboxes.get_sandbox(&actor, &sb).await?;
    Ok(Json(control.sandboxes.settled(&actor, sandbox, wait).await?))
}

/// Fork a running or stopped sandbox into a new running one
#[utoipa::path(post, path = "/sandboxes/{sb}/fork", tag = "sandboxes", request_body = ForkSandbox, params(Wait, IdempotencyKey),
    responses((status = 201, description = "The fork", body = Sandbox)))]
async fn fork_sandbox(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Waiting(wait): Waiting,
    IdempotencyKey(key): IdempotencyKey,
    Json(request): Json<ForkSandbox>,
) -> Result<(StatusCode, Json<Sandbox>)> {
    let fork = control.sandboxes.fork_sandbox(&actor, &sb, request, key.as_deref()).await?;
    Ok((StatusCode::CREATED, Json(control.sandboxes.settled(&actor, fork, wait).await?)))
}

/// Change a sandbox's idle stop or maximum life
#[utoipa::path(patch, path = "/sandboxes/{sb}", tag = "sandboxes", request_body = UpdateSandbox,
    responses((status = 200, description = "The sandbox", body = Sandbox)))]
async fn update_sandbox(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Json(request): Json<UpdateSandbox>,
) -> Result<Json<Sandbox>> {
    Ok(Json(control.sandboxes.update_sandbox(&actor, &sb, request, None).await?))
}

/// Delete a sandbox and its disk
#[utoipa::path(delete, path = "/sandboxes/{sb}", tag = "sandboxes", params(Wait),
    responses((status = 200, description = "The sandbox", body = Sandbox)))]
async fn delete_sandbox(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Waiting(wait): Waiting,
) -> Result<Json<Sandbox>> {
    let sandbox = control.sandboxes.delete_sandbox(&actor, &sb).await?;
    Ok(Json(control.sandboxes.settled(&actor, sandbox, wait).await?))
}

/// Stop a sandbox and keep its disk
#[utoipa::path(post, path = "/sandboxes/{sb}/stop", tag = "sandboxes", params(Wait),
    responses((status = 200, description = "The sandbox", body = Sandbox)))]
async fn stop_sandbox(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Waiting(wait): Waiting,
) -> Result<Json<Sandbox>> {
    let sandbox = control.sandboxes.stop_sandbox(&actor, &sb).await?;
    Ok(Json(control.sandboxes.settled(&actor, sandbox, wait).await?))
}

/// Start a stopped sandbox, or restart one that has failed
#[utoipa::path(post, path = "/sandboxes/{sb}/resume", tag = "sandboxes", params(Wait),
    responses((status = 200, description = "The sandbox", body = Sandbox)))]
async fn resume_sandbox(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Waiting(wait): Waiting,
) -> Result<Json<Sandbox>> {
    let sandbox = control.sandboxes.resume_sandbox(&actor, &sb).await?;
    Ok(Json(control.sandboxes.settled(&actor, sandbox, wait).await?))
}

/// Get this key's own workspace, running, and make it if there is none
#[utoipa::path(post, path = "/workspace", tag = "workspaces",
    responses((status = 200, description = "The workspace", body = Sandbox)))]
async fn open_workspace(Caller(control, actor): Caller) -> Result<Json<Sandbox>> {
    Ok(Json(control.workspaces.open_workspace(&actor).await?))
}
