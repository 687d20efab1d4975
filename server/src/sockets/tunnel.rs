//! A byte stream. An empty message ends its direction, as a half-close does in TCP.

use axum::extract::ws::{Message, WebSocket};
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use pols_api::ErrorCode;
use pols_channel::{CHUNK_BYTES, Tunnel};
use pols_control::Ended;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf},
    sync::mpsc,
};
use tokio_stream::wrappers::ReceiverStream;

use super::pump::{Pump, SILENCE};
use crate::problem::{Refusal, Result};

pub async fn run(socket: WebSocket, tunnel: Tunnel, ended: Ended) {
    let (reader, writer) = tokio::io::split(tunnel);
    let ((input, from_client), (to_client, output)) = (mpsc::channel(2), mpsc::channel(2));
    let parse = |message: Message| Ok(message.into_data());
    let pump = Pump {
        parse,
        input,
        output: ReceiverStream::new(output).boxed(),
        ended,
        heartbeat: None,
        error_message: |_| None,
    };
    let carried = async move {
        // The socket closes when this ends and drops the sender, so only once both directions have.
        tokio::join!(upstream(from_client, writer), downstream(reader, &to_client));
    };
    tokio::pin!(carried);
    let pump = pump.run(socket);
    tokio::pin!(pump);
    tokio::select! {
        () = &mut carried => { pump.await; }
        // What a client sent just before it left still goes to the guest.
        _ = &mut pump => drop(tokio::time::timeout(SILENCE, carried).await),
    }
}

async fn upstream(mut from_client: mpsc::Receiver<Bytes>, mut writer: WriteHalf<Tunnel>) {
    while let Some(data) = from_client.recv().await.filter(|data| !data.is_empty()) {
        if writer.write_all(&data).await.is_err() {
            return;
        }
    }
    let _ = writer.shutdown().await;
}

async fn downstream(mut reader: ReadHalf<Tunnel>, to_client: &mpsc::Sender<Result<Message>>) {
    let mut buffer = BytesMut::new();
    loop {
        buffer.reserve(CHUNK_BYTES);
        let read = tokio::select! {
            read = reader.read_buf(&mut buffer) => read,
            () = to_client.closed() => return,
        };
        let is_last = !matches!(read, Ok(1..));
        let message = read
            .map(|_| Message::Binary(buffer.split().freeze()))
            .map_err(|_| Refusal::new(ErrorCode::GuestFailed, "The connection in the sandbox was cut."));
        if to_client.send(message).await.is_err() || is_last {
            return;
        }
    }
}
