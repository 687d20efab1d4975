use pols_api::ServerStatus;
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json},
};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_server))
}

/// The host's capacity, and what `pols-server doctor` checks (operator only)
#[utoipa::path(get, path = "/server", tag = "server", responses((status = 200, description = "Its state", body = ServerStatus)))]
async fn get_server(Caller(control, actor): Caller) -> Result<Json<ServerStatus>> {
    Ok(Json(control.health.server_status(&actor).await?))
}
