use axum::response::Response;
use http::StatusCode;
use pols_api::{OpenTerminal, Page, RenameTerminal, Terminal, TerminalId};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path, Upgrade},
};
use crate::{problem::Result, sockets};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_terminals, open_terminal))
        .routes(routes!(rename_terminal, close_terminal))
        .routes(routes!(attach_terminal))
}

/// List a sandbox's terminals
#[utoipa::path(get, path = "/sandboxes/{sb}/terminals", tag = "terminals",
    responses((status = 200, description = "Oldest first", body = Page<Terminal>)))]
async fn list_terminals(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
) -> Result<Json<Page<Terminal>>> {
    Ok(Json(Page::whole(control.terminals.list_terminals(&actor, &sb).await?)))
}

/// Open a terminal with a login shell
#[utoipa::path(post, path = "/sandboxes/{sb}/terminals", tag = "terminals", request_body = OpenTerminal,
    responses((status = 201, description = "The terminal", body = Terminal)))]
async fn open_terminal(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Json(request): Json<OpenTerminal>,
) -> Result<(StatusCode, Json<Terminal>)> {
    Ok((StatusCode::CREATED, Json(control.terminals.open_terminal(&actor, &sb, request).await?)))
}

/// Rename a terminal
#[utoipa::path(patch, path = "/sandboxes/{sb}/terminals/{terminal}", tag = "terminals", request_body = RenameTerminal,
    responses((status = 200, description = "The terminal", body = Terminal)))]
async fn rename_terminal(
    Caller(control, actor): Caller,
    Path((sb, terminal)): Path<(String, TerminalId)>,
    Json(request): Json<RenameTerminal>,
) -> Result<Json<Terminal>> {
    Ok(Json(control.terminals.rename_terminal(&actor, &sb, &terminal, &request.name).await?))
}

/// Close a terminal and hang up its shell
#[utoipa::path(delete, path = "/sandboxes/{sb}/terminals/{terminal}", tag = "terminals",
    responses((status = 204, description = "Closed")))]
async fn close_terminal(
    Caller(control, actor): Caller,
    Path((sb, terminal)): Path<(String, TerminalId)>,
) -> Result<StatusCode> {
    control.terminals.close_terminal(&actor, &sb, &terminal).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Attach to a terminal over a WebSocket
///
/// Binary messages are keystrokes one way and output the other. Text messages are `TerminalControl`
/// and `TerminalEvent`. Acknowledge each message of output, or it pauses.
#[utoipa::path(get, path = "/sandboxes/{sb}/terminals/{terminal}/stream", tag = "terminals",
    responses((status = 101, description = "A WebSocket")))]
async fn attach_terminal(
    Caller(control, actor): Caller,
    Path((sb, terminal)): Path<(String, TerminalId)>,
    Upgrade(upgrade): Upgrade,
) -> Result<Response> {
    let session = control.terminals.attach_terminal(&actor, &sb, &terminal).await?;
    Ok(upgrade.on_upgrade(|socket| sockets::terminal::run(socket, Ok(session))))
}
