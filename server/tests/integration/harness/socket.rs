use bytes::Bytes;
use futures::{
    FutureExt, SinkExt, StreamExt,
    stream::{BoxStream, SplitSink},
};
use http::HeaderMap;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde::Serialize;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{self, Message, protocol::Role},
};

use super::within;

/// A WebSocket. It answers pings only while a test reads from it, unless it is `reading_ahead`.
pub struct Socket {
    sink: SplitSink<WebSocketStream<TokioIo<Upgraded>>, Message>,
    stream: BoxStream<'static, tungstenite::Result<Message>>,
    peeked: Option<Message>,
    /// Those of the reply that opened it.
    pub headers: HeaderMap,
}

impl Socket {
    pub(super) async fn new(io: TokioIo<Upgraded>, headers: HeaderMap) -> Self {
        let (sink, stream) = WebSocketStream::from_raw_socket(io, Role::Client, None).await.split();
        Self { sink, stream: stream.boxed(), peeked: None, headers }
    }

    /// Reads all the time, as a browser does, so that it stays open however long the test's other steps take.
    pub fn reading_ahead(self) -> Self {
        let (sender, receiver) = futures::channel::mpsc::unbounded();
        let (reading, stops_when_dropped) = self.stream.map(Ok).forward(sender).remote_handle();
        tokio::spawn(reading);
        let stream = receiver.inspect(move |_| {
            let _owned = &stops_when_dropped;
        });
        Self { stream: stream.boxed(), ..self }
    }

    pub async fn send(&mut self, message: Message) {
        within("room to send", self.sink.send(message)).await.unwrap();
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
