//! One client of a browser's DevTools. Its commands are read, so that each can be refused by itself.

use std::time::Duration;

use axum::{
    body::Bytes,
    extract::{
        State,
        ws::{Message, WebSocket},
    },
    response::Response,
};
use futures::{SinkExt, StreamExt};
use pols_api::ErrorCode;
use pols_channel::Tunnel;
use pols_control::{Control, DEVTOOLS_PORT, DevToolsGate, DevToolsSession, Ended};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_tungstenite::{
    WebSocketStream, client_async_with_config,
    tungstenite::{self, protocol::WebSocketConfig},
};

use super::pump::Pump;
use crate::{
    api::extract::{Path, Upgrade},
    problem::{Refusal, Result},
};

/// Screenshots, PDFs and uploads travel whole, in base64.
const MESSAGE_BYTES: usize = 128 << 20;
const HANDSHAKE_WAIT: Duration = Duration::from_secs(30);

pub async fn for_ticket(
    State(control): State<Control>,
    Path(ticket): Path<String>,
    upgrade: Result<Upgrade>,
) -> Result<Response> {
    let DevToolsSession { tunnel, path, gate, ended } = control.desktops.connect_devtools(&ticket).await?;
    let upgrade = upgrade?.0.max_message_size(MESSAGE_BYTES).max_frame_size(MESSAGE_BYTES);
    let config =
        WebSocketConfig::default().max_message_size(Some(MESSAGE_BYTES)).max_frame_size(Some(MESSAGE_BYTES));
    let opening =
        client_async_with_config(format!("ws://localhost:{DEVTOOLS_PORT}{path}"), tunnel, Some(config));
    let Ok(Ok((browser, _))) = tokio::time::timeout(HANDSHAKE_WAIT, opening).await else {
        return Err(Refusal::new(
            ErrorCode::GuestFailed,
            "The browser refused the connection. Ask for a new address.",
        ));
    };
    Ok(upgrade.on_upgrade(move |socket| run(socket, browser, gate, ended)))
}

async fn run(socket: WebSocket, browser: WebSocketStream<Tunnel>, gate: DevToolsGate, ended: Ended) {
    let (mut to_browser, from_browser) = browser.split();
    let ((input, mut commands), (answer, answers)) = (mpsc::channel::<String>(1), mpsc::channel(1));
    let from_browser = from_browser.filter_map(async |message| match message {
        Ok(tungstenite::Message::Text(text)) => {
            Some(Bytes::from(text).try_into().ok().map(Message::Text).map(Ok))
        }
        Ok(_) => None,
        Err(_) => Some(None),
    });
    // The output ends with the browser's, though refusals could still come.
    let output = futures::stream::select(
        from_browser.chain(futures::stream::iter([None])),
        ReceiverStream::new(answers).map(Some),
    );
    let output = output.scan((), |(), message| std::future::ready(message)).boxed();
    let parse = |message: Message| Ok(String::from_utf8_lossy(&message.into_data()).into_owned());
    let pump = Pump { parse, input, output, ended, heartbeat: None, error_message: |_| None };
    let relay = async {
        while let Some(command) = commands.recv().await {
            match gate.refusal(&command).transpose() {
                None => drop(to_browser.send(tungstenite::Message::text(command)).await),
                Some(reply) => drop(answer.send(reply.map(Message::text).map_err(Into::into)).await),
            }
        }
        std::future::pending().await
    };
    tokio::select! {
        _ = pump.run(socket) => {}
        () = relay => {}
    }
}
