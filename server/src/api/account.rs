use axum::{Extension, extract::State};
use http::StatusCode;
use pols_api::{CollectDeviceLogin, DeviceLogin, DeviceLoginOutcome, Identity, StartDeviceLogin};
use pols_control::{ClientAddress, Control};
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json},
};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_identity))
        .routes(routes!(revoke_current_key))
        .routes(routes!(start_device_login))
        .routes(routes!(collect_device_login))
}

/// Who this key acts as
#[utoipa::path(get, path = "/me", tag = "account", responses((status = 200, description = "The caller", body = Identity)))]
async fn get_identity(Caller(control, actor): Caller) -> Result<Json<Identity>> {
    Ok(Json(control.accounts.identity(&actor).await?))
}

/// Revoke this key, and the links that it made
#[utoipa::path(delete, path = "/keys/current", tag = "account", responses((status = 204, description = "Revoked")))]
async fn revoke_current_key(Caller(control, actor): Caller) -> Result<StatusCode> {
    control.accounts.log_out(&actor).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Ask for a key that a person confirms in the browser
#[utoipa::path(post, path = "/device-logins", tag = "account", security(()), request_body = StartDeviceLogin,
    responses((status = 201, description = "Waiting for a person", body = DeviceLogin)))]
async fn start_device_login(
    State(control): State<Control>,
    Extension(ClientAddress(from)): Extension<ClientAddress>,
    Json(request): Json<StartDeviceLogin>,
) -> Result<(StatusCode, Json<DeviceLogin>)> {
    Ok((StatusCode::CREATED, Json(control.keys.start_device_login(&request.client_name, from)?)))
}

/// Collect the key, once it is confirmed
#[utoipa::path(post, path = "/device-logins/collect", tag = "account", security(()), request_body = CollectDeviceLogin,
    responses((status = 200, description = "The answer so far", body = DeviceLoginOutcome)))]
async fn collect_device_login(
    State(control): State<Control>,
    Json(request): Json<CollectDeviceLogin>,
) -> Result<Json<DeviceLoginOutcome>> {
    Ok(Json(control.keys.collect_device_login(&request.device_code).await?))
}
