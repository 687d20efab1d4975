use axum::response::Response;
use http::StatusCode;
use pols_api::{ComputerAction, DevTools, ScreenshotQuery};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path, Query},
    files::FileContent,
};
use crate::{download, problem::Result};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(take_screenshot)).routes(routes!(send_input)).routes(routes!(open_devtools))
}

/// Picture the desktop, starting it if need be
#[utoipa::path(get, path = "/sandboxes/{sb}/computer/screenshot", tag = "computer", params(ScreenshotQuery),
    responses((status = 200, description = "The picture", content((FileContent = "image/png"), (FileContent = "image/jpeg")))))]
async fn take_screenshot(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Query(query): Query<ScreenshotQuery>,
) -> Result<Response> {
    let format = query.format.unwrap_or_default();
    Ok(download::inert(format.media_type(), control.desktops.screenshot(&actor, &sb, query).await?))
}

/// Click, drag, type, press keys or scroll
#[utoipa::path(post, path = "/sandboxes/{sb}/computer/input", tag = "computer", request_body = ComputerAction,
    responses((status = 204, description = "Done")))]
async fn send_input(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Json(action): Json<ComputerAction>,
) -> Result<StatusCode> {
    control.desktops.act(&actor, &sb, action).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get an address, valid for 5 minutes, of the DevTools of the browser on the desktop
#[utoipa::path(post, path = "/sandboxes/{sb}/computer/devtools", tag = "computer",
    responses((status = 200, description = "The address", body = DevTools)))]
async fn open_devtools(Caller(control, actor): Caller, Path(sb): Path<String>) -> Result<Json<DevTools>> {
    Ok(Json(control.desktops.open_devtools(&actor, &sb).await?))
}
