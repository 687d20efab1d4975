//! Embedenv's routes, with its paths and shapes, over pols's workspaces.

mod socket;

use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use pols_api::{CodeResult, ExecuteCode, WorkspaceCreated};
use pols_control::Control;
use utoipa_axum::routes;

use crate::api::{
    Routes,
    extract::{Caller, IdempotencyKey, Json, Path, Query, Upgrade},
};
use crate::problem::{Refusal, Result};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(create_workspace)).routes(routes!(execute_code)).routes(routes!(stream_code))
}

/// A problem document that also has the `ok` that these routes' clients look at.
struct NotOk(Refusal);

impl<T: Into<Refusal>> From<T> for NotOk {
    fn from(refusal: T) -> Self {
        Self(refusal.into())
    }
}

impl IntoResponse for NotOk {
    fn into_response(self) -> Response {
        let mut body = serde_json::json!(self.0.0);
        (body["ok"], body["error"]) = (false.into(), self.0.0.detail.as_str().into());
        self.0.into_response().map(|_| body.to_string().into())
    }
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Ticket {
    /// As `ws_url` has it. Without one, send a key.
    ticket: Option<String>,
}

/// Create a workspace: a small sandbox with no way to root, which is deleted when it is idle
#[utoipa::path(post, path = "/sandbox/create/", tag = "workspaces", params(IdempotencyKey),
    responses((status = 200, description = "It is starting", body = WorkspaceCreated)))]
async fn create_workspace(
    caller: Result<Caller>,
    IdempotencyKey(key): IdempotencyKey,
) -> Result<Json<WorkspaceCreated>, NotOk> {
    let Caller(control, actor) = caller?;
    let (id, ticket) = control.workspaces.create_workspace(&actor, key.as_deref()).await?;
    Ok(Json(WorkspaceCreated {
        ok: true,
        status: "building".to_owned(),
        ws_url: format!("{}/api/v1/sandbox/ws/{id}?ticket={ticket}", control.site().websocket_origin()),
        message: "The workspace is starting. Code that you send now runs once it is up.".to_owned(),
        sandbox_id: id,
    }))
}

/// Run Python, JavaScript or Bash in a workspace
#[utoipa::path(post, path = "/sandbox/execute/", tag = "workspaces", request_body = ExecuteCode,
    responses((status = 200, description = "The code has ended", body = CodeResult)))]
async fn execute_code(
    caller: Result<Caller>,
    request: Result<Json<ExecuteCode>>,
) -> Result<Json<CodeResult>, NotOk> {
    let (Caller(control, actor), Json(ExecuteCode { sandbox_id, language, code })) = (caller?, request?);
    let id = control.workspaces.running_workspace(&actor, &sandbox_id).await?;
    let result = control.commands.exec(&actor, id.as_str(), language.command(code)).await?;
    Ok(Json(CodeResult {
        ok: result.exit_code == 0,
        stdout: result.stdout,
        stderr: result.stderr,
        exit_code: result.exit_code,
        credits_remaining: control.quotas.credits_remaining(&actor).await?,
    }))
}

/// Run code in a workspace over a WebSocket
///
/// Send a `RunCode`, or a Bash command as plain text. `CodeOutput` messages come back as it runs.
#[utoipa::path(get, path = "/sandbox/ws/{sb}", tag = "workspaces", params(Ticket),
    responses((status = 101, description = "A WebSocket")))]
async fn stream_code(
    State(control): State<Control>,
    caller: Result<Caller>,
    Path(sb): Path<String>,
    Query(Ticket { ticket }): Query<Ticket>,
    upgrade: Result<Upgrade>,
) -> Result<Response, NotOk> {
    let actor = match ticket {
        Some(ticket) => control.workspaces.redeem_workspace_ticket(&sb, &ticket).await?,
        None => caller?.1,
    };
    let (id, Upgrade(upgrade)) = (control.workspaces.running_workspace(&actor, &sb).await?, upgrade?);
    let ended = control.authz.until_grant_ends(&actor).await?;
    Ok(upgrade.on_upgrade(move |socket| socket::run(socket, control, actor, id, ended)))
}
