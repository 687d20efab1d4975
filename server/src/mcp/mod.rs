//! MCP over Streamable HTTP. The tools call this server's own REST API with the caller's key, just as they do
//! from `pols mcp`.

mod endpoint;
mod sse;

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use axum::{
    Router,
    extract::{FromRequestParts, Request, State},
    response::Response,
    routing::{get, post},
};
use endpoint::Endpoint;
use http::{HeaderMap, header};
use parking_lot::Mutex;
use pols_api::{ErrorCode, McpTransport};
use pols_client::Client;
use pols_control::{Control, Ended};
use pols_mcp::{Server, Toolset};

use crate::{
    api::extract::{Caller, Query, bearer},
    host_router::header_text,
    problem::{Refusal, Result},
};

const PATH: &str = "/mcp";

struct Mcp {
    control: Control,
    /// Where this server reaches itself.
    address: SocketAddr,
    /// Each key has its own, so a session's id is of no use to another key.
    endpoints: Mutex<HashMap<(String, Toolset), Arc<Endpoint>>>,
    /// `None` unless the operator allows that transport.
    sse: Option<sse::Sessions>,
}

#[derive(serde::Deserialize)]
struct Choice {
    toolset: Option<String>,
}

impl Choice {
    fn or(self, default: Toolset) -> Result<Toolset> {
        self.toolset.map_or(Ok(default), |name| name.parse().map_err(Refusal::invalid))
    }
}

/// For the server that listens at `address`. It also answers MCP from inside its sandboxes.
pub fn router(control: Control, address: SocketAddr, allow_sse: bool) -> Router {
    control.agents.relay_mcp_to(Box::new(move |sandbox, ticket, request| {
        let api = move || Client::on_this_host(address, &ticket).map_err(|error| error.to_string());
        Box::pin(async move { Server::inside(sandbox, api).answer(&request).await })
    }));
    let mcp = Mcp { control, address, endpoints: Mutex::default(), sse: allow_sse.then(Default::default) };
    Router::new()
        .route(PATH, post(serve).get(serve).delete(serve))
        .route(sse::STREAM, get(sse::open))
        .route(sse::MESSAGES, post(sse::receive))
        .with_state(Arc::new(mcp))
}

pub fn route_list() -> Vec<String> {
    let routes =
        [("POST", PATH), ("GET", PATH), ("DELETE", PATH), ("GET", sse::STREAM), ("POST", sse::MESSAGES)];
    routes.map(|(method, path)| format!("{method} {path}")).into()
}

async fn serve(
    State(mcp): State<Arc<Mcp>>,
    Query(choice): Query<Choice>,
    request: Request,
) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    mcp.check_origin(&head.headers)?;
    let Caller(control, actor) = Caller::from_request_parts(&mut head, &mcp.control).await?;
    let toolset = choice.or(Toolset::Pols)?;
    let key_ended = control.authz.until_grant_ends(&actor).await?;
    let endpoint = mcp.endpoint(bearer(&head.headers).unwrap_or_default(), toolset, key_ended);
    Ok(endpoint.serve(Request::from_parts(head, body)).await)
}

impl Mcp {
    /// MCP asks for this on every method, though no cookie counts here.
    fn check_origin(&self, headers: &HeaderMap) -> Result<()> {
        let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
        let host = header_text(headers, header::HOST).unwrap_or_default();
        if self.control.site().is_console_origin(origin.to_str().unwrap_or_default(), host) {
            return Ok(());
        }
        Err(Refusal::new(ErrorCode::Forbidden, "MCP takes no requests from pages of other origins."))
    }

    /// It is made on first use, and closed when its key ends.
    fn endpoint(self: Arc<Self>, key: &str, toolset: Toolset, key_ended: Ended) -> Arc<Endpoint> {
        let place = (key.to_owned(), toolset);
        let mut endpoints = self.endpoints.lock();
        let endpoint = endpoints.entry(place.clone()).or_insert_with(|| {
            let mcp = self.clone();
            tokio::spawn(async move {
                key_ended.await;
                let endpoint = mcp.endpoints.lock().remove(&place);
                if let Some(endpoint) = endpoint {
                    endpoint.close().await;
                }
            });
            Arc::new(Endpoint::new(self.server(key, toolset, McpTransport::Http)))
        });
        endpoint.clone()
    }

    fn server(&self, key: &str, toolset: Toolset, transport: McpTransport) -> Server {
        let api = Client::on_this_host(self.address, key).map_err(|error| error.to_string());
        Server::new(toolset, transport, move || api.clone())
    }
}
