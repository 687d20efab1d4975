use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use http::HeaderMap;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde::Serialize;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, protocol::Role},
};

use super::within;

/// A WebSocket. It answers pings only while a test reads from it.
pub struct Socket {
    stream: WebSocketStream<TokioIo<Upgraded>>,
    peeked: Option<Message>,
    /// Those of the reply that opened it.
    pub headers: HeaderMap,
}

impl Socket {
    pub(super) async fn new(io: TokioIo<Upgraded>, headers: HeaderMap) -> Self {
        Self { stream: WebSocketStream::from_raw_socket(io, Role::Client, None).await, peeked: None, headers }
    }

    pub async fn send(&mut self, message: Message) {
        within("room to send", self.stream.send(message)).await.unwrap();
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) {
        self.send(Message::binary(bytes.to_vec())).await;
    }

    pub async fn send_json(&mut self, value: impl Serialize) {
        self.send(Message::text(serde_json::to_string(&value).unwrap())).await;
    }

    /// What `next` will return.
    pub async fn peek(&mut self) -> Option<&Message> {
        self.peeked = self.next().await;
        self.peeked.as_ref()
    }

    /// The next text, binary or close message. None once the connection has gone.
    pub async fn next(&mut self) -> Option<Message> {
        if self.peeked.is_some() {
            return self.peeked.take();
        }
        within("a WebSocket message", async {
            loop {
                match self.stream.next().await?.ok()? {
                    Message::Ping(_) | Message::Pong(_) => {}
                    message => return Some(message),
                }
            }
        })
        .await
    }

    pub async fn next_bytes(&mut self) -> Bytes {
        match self.next().await {
            Some(Message::Binary(bytes)) => bytes,
            other => panic!("expected bytes, got {other:?}"),
        }
    }

    /// Discards messages until the socket ends, and returns the close code if there was one.
    pub async fn closed(mut self) -> Option<u16> {
        within("the WebSocket to close", async {
            loop {
                if let Message::Close(frame) = self.next().await? {
                    return frame.map(|frame| frame.code.into());
                }
            }
        })
        .await
    }
}
