//! One connection to the browser's DevTools, for the length of one action. Whatever it says is untrusted.

use std::{collections::VecDeque, time::Duration};

use futures::{SinkExt, StreamExt};
use pols_api::{ErrorCode, text::shortened};
use pols_channel::{DEVTOOLS_PORT, Tunnel};
use pols_supervisor::guest;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_tungstenite::{
    WebSocketStream, client_async_with_config,
    tungstenite::{Message, Utf8Bytes, protocol::WebSocketConfig},
};

use crate::{Error, Result, with_input_of};

/// The accessibility tree of a long article takes about 15 MB.
const MESSAGE_BYTES: usize = 48 << 20;
const EVENT_BYTES: usize = 64 << 10;
const KEPT_EVENTS: usize = 256;
const MAX_NOTES: usize = 8;
pub(super) const LINE_CHARS: usize = 1000;
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Cdp {
    socket: WebSocketStream<Tunnel>,
    last_id: u64,
    /// The latest that nothing has taken yet, oldest first.
    pub events: VecDeque<Event>,
    /// The answer to a page's dialog, which would otherwise block it.
    pub confirms: bool,
    pub notes: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Event {
    pub method: String,
    #[serde(default)]
    pub session_id: String,
    pub params: Value,
}

#[derive(Deserialize)]
struct Head {
    id: Option<u64>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    message: String,
}

#[derive(Deserialize)]
struct Reply<T> {
    result: T,
}

impl Cdp {
    pub async fn connect(tunnel: Tunnel, path: &str) -> Result<Self> {
        let config = WebSocketConfig::default()
            .max_message_size(Some(MESSAGE_BYTES))
            .max_frame_size(Some(MESSAGE_BYTES));
        let opening =
            client_async_with_config(format!("ws://localhost:{DEVTOOLS_PORT}{path}"), tunnel, Some(config));
        let (socket, _) = timeout(REPLY_TIMEOUT, opening).await.ok().and_then(Result::ok).ok_or_else(gone)?;
        Ok(Self { socket, last_id: 0, events: VecDeque::new(), confirms: false, notes: Vec::new() })
    }

    /// An empty `session` means the browser itself.
    pub async fn call(&mut self, session: &str, method: &str, params: Value) -> Result<Value> {
        self.call_for(session, method, params).await
    }

    /// What the browser refuses is an invalid request.
    pub async fn call_for<T: DeserializeOwned>(
        &mut self,
        session: &str,
        method: &str,
        params: Value,
    ) -> Result<T> {
        let id = self.send(session, method, params).await?;
        self.reply(id).await
    }

    /// For a press and its release, which are sent together so that nothing can come between.
    pub async fn call_both(
        &mut self,
        session: &str,
        method: &str,
        [press, release]: [Value; 2],
    ) -> Result<()> {
        self.send(session, method, press).await?;
        let id = self.send(session, method, release).await?;
        self.reply::<Value>(id).await.map(drop)
    }

    async fn reply<T: DeserializeOwned>(&mut self, id: u64) -> Result<T> {
        let deadline = Instant::now() + REPLY_TIMEOUT;
        loop {
            let (head, text) = timeout_at(deadline, self.receive()).await.map_err(|_| unresponsive())??;
            if head.id != Some(id) {
                continue;
            }
            if let Some(Refusal { message }) = head.error {
                return Err(Error::invalid(format!(
                    "The browser refused it: {}.",
                    shortened(&message, LINE_CHARS)
                )));
            }
            return Ok(parse::<Reply<T>>(text).await?.result);
        }
    }

    /// Takes the first event that fits, if one has come by the deadline.
    pub async fn event(&mut self, deadline: Instant, fits: impl Fn(&Event) -> bool) -> Result<Option<Event>> {
        Ok(self.position(deadline, fits).await?.and_then(|at| self.events.remove(at)))
    }

    /// Drops the events before the first that fits, or all if none has come by the deadline.
    pub async fn skip_to(&mut self, deadline: Instant, fits: impl Fn(&Event) -> bool) -> Result<()> {
        let at = self.position(deadline, fits).await?;
        self.events.drain(..at.unwrap_or(self.events.len()));
        Ok(())
    }

    async fn position(&mut self, deadline: Instant, fits: impl Fn(&Event) -> bool) -> Result<Option<usize>> {
        loop {
            if let Some(at) = self.events.iter().position(&fits) {
                return Ok(Some(at));
            }
            match timeout_at(deadline, self.receive()).await {
                Ok(received) if Instant::now() < deadline => drop(received?),
                _ => return Ok(None),
            }
        }
    }

    pub fn note(&mut self, note: String) {
        if self.notes.len() < MAX_NOTES {
            self.notes.push(note);
        }
    }

    async fn send(&mut self, session: &str, method: &str, params: Value) -> Result<u64> {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        if !session.is_empty() {
            command["sessionId"] = session.into();
        }
        self.socket.send(Message::text(command.to_string())).await.map_err(|_| gone())?;
        Ok(self.last_id)
    }

    async fn receive(&mut self) -> Result<(Head, Utf8Bytes)> {
        let text =
            self.socket.next().await.and_then(|message| message.ok()?.into_text().ok()).ok_or_else(gone)?;
        let head: Head = parse(text.clone()).await?;
        if head.id.is_none()
            && text.len() <= EVENT_BYTES
            && let Ok(event) = serde_json::from_str::<Event>(&text)
        {
            if event.method == "Page.javascriptDialogOpening" {
                self.answer_dialog(&event).await?;
            }
            self.events.drain(..self.events.len().saturating_sub(KEPT_EVENTS - 1));
            self.events.push_back(event);
        }
        Ok((head, text))
    }

    async fn answer_dialog(&mut self, Event { session_id, params, .. }: &Event) -> Result<()> {
        let accept = self.confirms || params["type"] == "alert";
        let message = shortened(params["message"].as_str().unwrap_or_default(), LINE_CHARS);
        let answer = if accept { "OK" } else { "Cancel. To answer OK, click again with `confirm`" };
        self.note(format!("The page opened a dialog that said {message:?}, and the answer was {answer}."));
        self.send(session_id, "Page.handleJavaScriptDialog", json!({"accept": accept})).await.map(drop)
    }
}

async fn parse<T: DeserializeOwned>(text: Utf8Bytes) -> Result<T> {
    with_input_of(text.len(), async { serde_json::from_str(&text) }).await.map_err(|_| guest::malformed())
}

pub(super) fn gone() -> Error {
    let detail = "The browser closed the connection, or the page is too large to read. Try again, or take a screenshot.";
    Error::new(ErrorCode::GuestFailed, detail)
}

fn unresponsive() -> Error {
    let detail = "The page does not answer. It may be busy, or showing a dialog: take a screenshot to see.";
    Error::new(ErrorCode::GuestFailed, detail)
}
