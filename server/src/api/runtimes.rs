use pols_api::{ChooseRuntime, Runtimes};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json},
};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_runtimes)).routes(routes!(choose_runtime))
}

/// What can run sandboxes on this server, and what runs new ones
#[utoipa::path(get, path = "/runtimes", tag = "runtimes",
    responses((status = 200, description = "The runtimes", body = Runtimes)))]
async fn list_runtimes(Caller(control, actor): Caller) -> Result<Json<Runtimes>> {
    Ok(Json(control.runtimes.list_runtimes(&actor).await?))
}

/// Choose what runs new sandboxes (operator only)
#[utoipa::path(put, path = "/runtime", tag = "runtimes", request_body = ChooseRuntime,
    responses((status = 200, description = "The runtimes", body = Runtimes)))]
async fn choose_runtime(
    Caller(control, actor): Caller,
    Json(request): Json<ChooseRuntime>,
) -> Result<Json<Runtimes>> {
    Ok(Json(control.runtimes.choose_default_runtime(&actor, request.runtime).await?))
}
