//! WebSockets, opened through the HTTP client so that they share its TLS, proxy and name rules.

use std::time::Duration;

use bytes::Bytes;
use futures::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use pols_api::{ErrorCode, Problem, limits};
use reqwest::{Upgraded, header};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{sync::mpsc, task::JoinHandle, time::timeout};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        handshake::{client::generate_key, derive_accept_key},
        protocol::{CloseFrame, Role},
    },
};

use crate::{Client, Error, Result, ServerUrl, call::Call, error::root_cause};

const PIECE_BYTES: usize = 64 << 10;
const QUEUED_MESSAGES: usize = 8;

type Stream = WebSocketStream<Upgraded>;

/// An open WebSocket. Turn it into the input and output of what it carries.
#[derive(Debug)]
pub struct Socket {
    pub(crate) sender: Sender,
    pub(crate) receiver: Receiver,
}

impl Client {
    pub(crate) async fn socket(&self, call: Call<'_>) -> Result<Socket> {
        let key = generate_key();
        let call = call.with(|request| {
            request
                .header(header::CONNECTION, "upgrade")
                .header(header::UPGRADE, "websocket")
                .header(header::SEC_WEBSOCKET_VERSION, "13")
                .header(header::SEC_WEBSOCKET_KEY, &key)
        });
        let response = call.send().await?;
        let accept = response.headers().get(header::SEC_WEBSOCKET_ACCEPT);
        if accept.is_none_or(|accept| *accept != derive_accept_key(key.as_bytes())) {
            return Err(self.not_pols(format!("it answered a WebSocket request with {}", response.status())));
        }
        let upgraded = response.upgrade().await.map_err(|error| self.failure(&error))?;
        let (sink, stream) = Stream::from_raw_socket(upgraded, Role::Client, None).await.split();
        let (queue, queued) = mpsc::channel(QUEUED_MESSAGES);
        let writer = tokio::spawn(write(sink, queued));
        let sender = Sender(queue.clone());
        Ok(Socket {
            sender,
            receiver: Receiver { stream, writer, server: self.server().clone(), _open: queue },
        })
    }
}

/// A caller that has stopped reading answers no pings, so unasked pongs show that it is still there.
async fn write(mut sink: SplitSink<Stream, Message>, mut queued: mpsc::Receiver<Message>) {
    let heartbeat = Duration::from_secs(limits::HEARTBEAT_SECONDS);
    while let Some(message) =
        timeout(heartbeat, queued.recv()).await.unwrap_or(Some(Message::Pong(Bytes::new())))
    {
        if sink.send(message).await.is_err() {
            return;
        }
    }
}

/// Sending waits while the server is behind. It does not fail: the receiver tells how the socket ended.
#[derive(Debug, Clone)]
pub(crate) struct Sender(mpsc::Sender<Message>);

impl Sender {
    pub(crate) async fn bytes(&self, mut data: Bytes) {
        while !data.is_empty() {
            let piece = data.split_to(data.len().min(PIECE_BYTES));
            self.0.send(Message::Binary(piece)).await.ok();
        }
    }

    pub(crate) async fn empty_message(&self) {
        self.0.send(Message::Binary(Bytes::new())).await.ok();
    }

    /// Cancel-safe.
    pub(crate) async fn json(&self, value: &impl Serialize) {
        let text = serde_json::to_string(value).expect("wire types have string keys");
        self.0.send(Message::text(text)).await.ok();
    }
}

pub(crate) enum Received<T> {
    Bytes(Bytes),
    Json(T),
}

/// Dropping it closes the socket.
#[derive(Debug)]
pub(crate) struct Receiver {
    stream: SplitStream<Stream>,
    writer: JoinHandle<()>,
    server: ServerUrl,
    /// Keeps the writer's heartbeat going after the last sender has gone.
    _open: mpsc::Sender<Message>,
}

impl Receiver {
    /// Cancel-safe. Every protocol has its own last message, so the socket's end is an error.
    pub(crate) async fn next<T: DeserializeOwned>(&mut self) -> Result<Received<T>> {
        let silence = limits::SOCKET_SILENCE_SECONDS;
        let reason = loop {
            match timeout(Duration::from_secs(silence), self.stream.next()).await {
                Ok(Some(Ok(Message::Binary(data)))) => return Ok(Received::Bytes(data)),
                Ok(Some(Ok(Message::Text(text)))) => {
                    return serde_json::from_str(&text).map(Received::Json).map_err(|error| Error::NotPols {
                        server: self.server.clone(),
                        reason: format!("in a WebSocket message, {error}"),
                    });
                }
                Ok(Some(Ok(Message::Close(Some(frame))))) if u16::from(frame.code) >= 4000 => {
                    return Err(problem(&frame).into());
                }
                Ok(Some(Ok(Message::Close(_))) | None) => break "the server closed it".to_owned(),
                Ok(Some(Ok(_))) => {}
                Ok(Some(Err(error))) => break root_cause(&error),
                Err(_) => break format!("the server was silent for {silence} seconds"),
            }
        };
        Err(Error::Disconnected { server: self.server.clone(), reason })
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.writer.abort();
    }
}

/// The server closes with 4000 plus an HTTP status.
fn problem(frame: &CloseFrame) -> Problem {
    let code = match u16::from(frame.code) - 4000 {
        400 => ErrorCode::InvalidRequest,
        401 => ErrorCode::Unauthenticated,
        403 => ErrorCode::Forbidden,
        404 => ErrorCode::NotFound,
        409 => ErrorCode::NotRunning,
        413 => ErrorCode::TooLarge,
        423 => ErrorCode::HumanInControl,
        502 => ErrorCode::GuestFailed,
        503 => ErrorCode::Unavailable,
        _ => ErrorCode::Internal,
    };
    Problem::new(code, frame.reason.as_str())
}
