//! MCP's older transport: an event stream for what the server says, and a POST for each thing the client does.

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use axum::{
    extract::State,
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures::{SinkExt, StreamExt, channel::mpsc};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use pols_api::{ErrorCode, McpTransport};
use pols_control::{Credential, Error};
use pols_mcp::Toolset;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use serde::Deserialize;

use super::{Choice, Mcp};
use crate::{
    api::extract::{Json, Query, bearer},
    problem::{Refusal, Result},
};

pub const STREAM: &str = "/api/mcp/sse";
pub const MESSAGES: &str = "/api/mcp/messages";
const SESSIONS_PER_KEY: usize = 100;
const QUEUED_MESSAGES: usize = 8;

/// By id, which is a secret and all that a POST needs. Each has its key, and the way to its server.
pub type Sessions = Mutex<HashMap<String, (String, mpsc::Sender<ClientJsonRpcMessage>)>>;

#[derive(Deserialize)]
pub struct Addressed {
    token: Option<String>,
    #[serde(default)]
    session: String,
}

/// Ends its session when the stream is dropped.
struct Open(Arc<Mcp>, String);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.sse.iter().for_each(|sessions| drop(sessions.lock().remove(&self.1)));
    }
}

impl Mcp {
    fn sessions(&self, headers: &HeaderMap) -> Result<&Sessions> {
        let off = "This server does not offer HTTP+SSE. Use /mcp, or ask its operator for --allow-mcp-sse.";
        self.check_origin(headers)?;
        self.sse.as_ref().ok_or_else(|| Refusal::new(ErrorCode::NotFound, off))
    }
}

pub async fn open(
    State(mcp): State<Arc<Mcp>>,
    Query(address): Query<Addressed>,
    Query(choice): Query<Choice>,
    headers: HeaderMap,
) -> Result<Response> {
    let (sessions, key) =
        (mcp.sessions(&headers)?, address.token.as_deref().or(bearer(&headers)).unwrap_or_default());
    let key_ended = mcp
        .control
        .authz
        .until_grant_ends(&mcp.control.authz.authenticate(Credential::Key(key)).await?)
        .await?;
    let server = mcp.server(key, choice.or(Toolset::Embedenv)?, McpTransport::Sse);
    let mut entropy = [0; 24];
    getrandom::fill(&mut entropy).map_err(Error::internal)?;
    let (id, (to_server, from_client)) = (hex::encode(entropy), mpsc::channel(QUEUED_MESSAGES));
    {
        let mut sessions = sessions.lock();
        if sessions.values().filter(|(other, _)| other == key).count() >= SESSIONS_PER_KEY {
            let detail = format!("A key can have {SESSIONS_PER_KEY} of these streams open. Close one.");
            return Err(Refusal::new(ErrorCode::RateLimited, detail));
        }
        sessions.insert(id.clone(), (key.to_owned(), to_server));
    }
    let (to_client, from_server) = mpsc::channel::<ServerJsonRpcMessage>(QUEUED_MESSAGES);
    tokio::spawn(server.serve_connection((to_client, from_client)));

    let endpoint = Event::default().event("endpoint").data(format!("{MESSAGES}?session={id}"));
    let session = Open(mcp.clone(), id);
    let messages = from_server.take_until(key_ended).map(move |message| {
        let _while_streaming = &session;
        Event::default().event("message").data(serde_json::to_string(&message).unwrap_or_default())
    });
    let events = futures::stream::iter([endpoint]).chain(messages).map(Ok::<_, Infallible>);
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

pub async fn receive(
    State(mcp): State<Arc<Mcp>>,
    Query(address): Query<Addressed>,
    headers: HeaderMap,
    message: Result<Json<ClientJsonRpcMessage>>,
) -> Result<StatusCode> {
    let ended = || Refusal::new(ErrorCode::NotFound, format!("That session has ended. Open {STREAM} again."));
    let (_, mut to_server) =
        mcp.sessions(&headers)?.lock().get(&address.session).cloned().ok_or_else(ended)?;
    to_server.send(message?.0).await.map_err(|_| ended())?;
    Ok(StatusCode::ACCEPTED)
}
