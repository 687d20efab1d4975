use axum::response::Response;
use http::StatusCode;
use pols_api::{Command, CommandId, CommandOutput, CommandQuery, ExecRequest, ExecResult, Page};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path, Query, Upgrade},
};
use crate::{problem::Result, sockets};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(exec))
        .routes(routes!(exec_stream))
        .routes(routes!(list_commands, start_command))
        .routes(routes!(poll_command, kill_command))
}

/// Run a command and wait for its result
///
/// An exit code other than zero is a result, not an error. Hanging up kills the command.
#[utoipa::path(post, path = "/sandboxes/{sb}/exec", tag = "commands", request_body = ExecRequest,
    responses((status = 200, description = "The command has ended", body = ExecResult)))]
async fn exec(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Json(request): Json<ExecRequest>,
) -> Result<Json<ExecResult>> {
    Ok(Json(control.commands.exec(&actor, &sb, request).await?))
}

/// Run a command over a WebSocket
///
/// Send an `ExecRequest` as text, then stdin as binary and `ExecControl` as text. Binary comes back
/// whose first byte is 0 once it has started, 1 for stdout or 2 for stderr, then one `ExecEnd` as text.
#[utoipa::path(get, path = "/sandboxes/{sb}/exec/stream", tag = "commands", responses((status = 101, description = "A WebSocket")))]
async fn exec_stream(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Upgrade(upgrade): Upgrade,
) -> Result<Response> {
    let sandbox = control.sandboxes.get_sandbox(&actor, &sb).await?;
    Ok(upgrade.on_upgrade(move |socket| sockets::exec::run(socket, control, actor, sandbox.id)))
}

/// List the background commands
#[utoipa::path(get, path = "/sandboxes/{sb}/commands", tag = "commands",
    responses((status = 200, description = "Oldest first", body = Page<Command>)))]
async fn list_commands(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
) -> Result<Json<Page<Command>>> {
    Ok(Json(Page::whole(control.commands.list_commands(&actor, &sb).await?)))
}

/// Start a command in the background
///
/// It has no timeout unless one is given, and outlives a restart of the server.
#[utoipa::path(post, path = "/sandboxes/{sb}/commands", tag = "commands", request_body = ExecRequest,
    responses((status = 201, description = "The command has started", body = Command)))]
async fn start_command(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Json(request): Json<ExecRequest>,
) -> Result<(StatusCode, Json<Command>)> {
    Ok((StatusCode::CREATED, Json(control.commands.start_command(&actor, &sb, request).await?)))
}

/// Poll a background command's state and output
#[utoipa::path(get, path = "/sandboxes/{sb}/commands/{command}", tag = "commands", params(CommandQuery),
    responses((status = 200, description = "Its output from the offsets on", body = CommandOutput)))]
async fn poll_command(
    Caller(control, actor): Caller,
    Path((sb, command)): Path<(String, CommandId)>,
    Query(query): Query<CommandQuery>,
) -> Result<Json<CommandOutput>> {
    Ok(Json(control.commands.poll_command(&actor, &sb, &command, query).await?))
}

/// Kill a background command and all that it started
#[utoipa::path(delete, path = "/sandboxes/{sb}/commands/{command}", tag = "commands",
    responses((status = 200, description = "The command has ended", body = Command)))]
async fn kill_command(
    Caller(control, actor): Caller,
    Path((sb, command)): Path<(String, CommandId)>,
) -> Result<Json<Command>> {
    Ok(Json(control.commands.kill_command(&actor, &sb, &command).await?))
}
