use axum::response::Response;
use pols_api::SshHostKeys;
use serde::Deserialize;
use utoipa_axum::routes;

use super::{
    Routes,
    extract::{Caller, Json, Path, Query, Upgrade},
};
use crate::{problem::Result, sockets};

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct SshQuery {
    /// The line of a .pub file. This connection accepts that key and no other.
    public_key: String,
}

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_ssh_host_keys)).routes(routes!(open_ssh)).routes(routes!(forward_port))
}

/// The sandbox's SSH host keys
#[utoipa::path(get, path = "/sandboxes/{sb}/ssh/host-keys", tag = "tunnels",
    responses((status = 200, description = "Its public keys", body = SshHostKeys)))]
async fn get_ssh_host_keys(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
) -> Result<Json<SshHostKeys>> {
    Ok(Json(control.tunnels.ssh_host_keys(&actor, &sb).await?))
}

/// Reach the sandbox's SSH server over a WebSocket
///
/// Binary messages carry the bytes each way. An empty one ends that direction.
#[utoipa::path(get, path = "/sandboxes/{sb}/ssh/stream", tag = "tunnels", params(SshQuery),
    responses((status = 101, description = "A WebSocket")))]
async fn open_ssh(
    Caller(control, actor): Caller,
    Path(sb): Path<String>,
    Query(query): Query<SshQuery>,
    Upgrade(upgrade): Upgrade,
) -> Result<Response> {
    let (tunnel, ended) = control.tunnels.open_ssh(&actor, &sb, &query.public_key).await?;
    Ok(upgrade.on_upgrade(|socket| sockets::tunnel::run(socket, tunnel, ended)))
}

/// Reach a TCP port on the sandbox's loopback over a WebSocket
///
/// Binary messages carry the bytes each way. An empty one ends that direction.
#[utoipa::path(get, path = "/sandboxes/{sb}/forward/{port}", tag = "tunnels", responses((status = 101, description = "A WebSocket")))]
async fn forward_port(
    Caller(control, actor): Caller,
    Path((sb, port)): Path<(String, u16)>,
    Upgrade(upgrade): Upgrade,
) -> Result<Response> {
    let (tunnel, ended) = control.tunnels.forward_port(&actor, &sb, port).await?;
    Ok(upgrade.on_upgrade(|socket| sockets::tunnel::run(socket, tunnel, ended)))
}
