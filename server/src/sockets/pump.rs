//! Moves messages both ways until one side ends, the peer falls silent or the grant is gone.

use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use bytes::Bytes;
use futures::{
    SinkExt, StreamExt,
    stream::{BoxStream, SplitSink, SplitStream},
};
use pols_api::{Problem, limits};
use pols_control::Ended;
use serde::Serialize;
use tokio::{sync::mpsc, time::timeout};

use crate::problem::{Refusal, Result};

const HEARTBEAT: Duration = Duration::from_secs(limits::HEARTBEAT_SECONDS);
pub const SILENCE: Duration = Duration::from_secs(limits::SOCKET_SILENCE_SECONDS);
/// How long a refused peer has to read the reason.
const REFUSAL_WAIT: Duration = Duration::from_secs(1);
/// A close frame has room for this much of a reason.
const REASON_BYTES: usize = 123;

pub struct Pump<I> {
    /// Reads a text or binary message.
    pub parse: fn(Message) -> Result<I>,
    pub input: mpsc::Sender<I>,
    pub output: BoxStream<'static, Result<Message>>,
    pub ended: Ended,
    /// Sent with each ping, for pages, which cannot see pings.
    pub heartbeat: Option<Message>,
    /// The protocol's own way to say what went wrong, if it has one.
    pub error_message: fn(&Problem) -> Option<Message>,
}

/// Which side finished.
enum Finished {
    Peer(Disconnect),
    Output,
}

/// How the peer left.
#[derive(Clone, Copy, PartialEq)]
pub enum Disconnect {
    Closed,
    /// Its network may be down, and it may come back.
    Silent,
}

impl<I> Pump<I> {
    pub async fn run(self, socket: WebSocket) -> Disconnect {
        let (mut sink, mut stream) = socket.split();
        let finished = tokio::select! {
            finished = read(&mut stream, self.parse, self.input) => finished,
            finished = write(&mut sink, self.output, self.heartbeat) => finished,
            reason = self.ended => Err(reason.into()),
        };
        let Ok(mut socket) = sink.reunite(stream) else { return Disconnect::Closed };
        match finished {
            Ok(Finished::Peer(disconnect)) => {
                let _ = timeout(REFUSAL_WAIT, socket.close()).await;
                disconnect
            }
            Ok(Finished::Output) => finish(socket).await,
            Err(refusal) => {
                refuse(socket, refusal, self.error_message).await;
                Disconnect::Closed
            }
        }
    }
}

pub fn json(value: &impl Serialize) -> Message {
    Message::text(serde_json::to_string(value).unwrap_or_default())
}

pub async fn refuse(
    mut socket: WebSocket,
    Refusal(problem): Refusal,
    error_message: fn(&Problem) -> Option<Message>,
) {
    let reason = problem.detail[..problem.detail.floor_char_boundary(REASON_BYTES)].into();
    let close = Message::Close(Some(CloseFrame { code: 4000 + problem.status, reason }));
    let said = async {
        for message in error_message(&problem).into_iter().chain([close]) {
            socket.send(message).await.ok()?;
        }
        Some(drain(&mut socket).await)
    };
    let _ = timeout(REFUSAL_WAIT, said).await;
}

async fn finish(mut socket: WebSocket) -> Disconnect {
    let close = Message::Close(Some(CloseFrame { code: close_code::NORMAL, reason: "".into() }));
    match timeout(SILENCE, socket.send(close)).await {
        Ok(Ok(())) => drain(&mut socket).await,
        Ok(Err(_)) => Disconnect::Closed,
        Err(_) => Disconnect::Silent,
    }
}

/// Waits for the peer to close. Closing first, with its messages unread, would reset the connection
/// and lose whatever it has not read of ours.
async fn drain(socket: &mut WebSocket) -> Disconnect {
    loop {
        match timeout(SILENCE, socket.recv()).await {
            Ok(Some(Ok(_))) => {}
            Ok(_) => return Disconnect::Closed,
            Err(_) => return Disconnect::Silent,
        }
    }
}

async fn read<I>(
    stream: &mut SplitStream<WebSocket>,
    parse: fn(Message) -> Result<I>,
    input: mpsc::Sender<I>,
) -> Result<Finished> {
    // Only time spent waiting for the peer counts as its silence, not time spent waiting for `input`.
    while let Ok(received) = timeout(SILENCE, stream.next()).await {
        match received {
            None | Some(Err(_) | Ok(Message::Close(_))) => return Ok(Finished::Peer(Disconnect::Closed)),
            Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
            // Input that nothing takes any more is dropped; the output says why.
            Some(Ok(message)) => drop(input.send(parse(message)?).await),
        }
    }
    Ok(Finished::Peer(Disconnect::Silent))
}

async fn write(
    sink: &mut SplitSink<WebSocket, Message>,
    mut output: BoxStream<'static, Result<Message>>,
    heartbeat: Option<Message>,
) -> Result<Finished> {
    let mut beats = tokio::time::interval_at(tokio::time::Instant::now() + HEARTBEAT, HEARTBEAT);
    beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let messages = tokio::select! {
            message = output.next() => match message {
                Some(message) => [Some(message?), None],
                None => return Ok(Finished::Output),
            },
            _ = beats.tick() => [Some(Message::Ping(Bytes::new())), heartbeat.clone()],
        };
        for message in messages.into_iter().flatten() {
            if sink.send(message).await.is_err() {
                return Ok(Finished::Peer(Disconnect::Closed));
            }
        }
    }
}
