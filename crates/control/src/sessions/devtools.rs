//! The DevTools of the browser on a sandbox's desktop.

use pols_api::{DevTools, EventType, Timestamp, tool_names};
use pols_channel::{Target, Tunnel, proto};
use pols_store::{Store, tokens::Purpose};
use pols_supervisor::{Handle, guest};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Actor, Ended, Error, Result,
    authz::operations::Operation,
    sessions::{computer::ACTION_TIMEOUT, desktop::Desktops, takeover::agent_acts},
};

const TICKET_SECONDS: u64 = 300;
/// A client sends these by itself when a person opens a tab or a page loads. Refused, they would hang it.
const HOUSEKEEPING: [&str; 8] = [
    "Runtime.runIfWaitingForDebugger",
    "Runtime.enable",
    "Page.enable",
    "Page.getFrameTree",
    "Fetch.continueRequest",
    "Fetch.continueResponse",
    "Target.setAutoAttach",
    "Target.detachFromTarget",
];
/// What the protocol calls a server error.
const REFUSED: i32 = -32_000;

pub struct DevToolsSession {
    pub tunnel: Tunnel,
    /// Of the browser's own WebSocket.
    pub path: String,
    pub gate: DevToolsGate,
    pub ended: Ended,
}

/// Every command must pass it.
pub struct DevToolsGate {
    handle: Handle,
    store: Store,
    actor: Actor,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Command {
    id: i64,
    method: String,
    session_id: Option<String>,
    #[serde(default)]
    params: Value,
}

impl Desktops {
    /// Starts the browser on the desktop if need be.
    pub async fn open_devtools(&self, actor: &Actor, sandbox: &str) -> Result<DevTools> {
        let actor = &actor.with_tools(tool_names::of_devtools());
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::OpenDevTools, sandbox).await?;
        guest::reply_within(ACTION_TIMEOUT, permit.client(&sandbox).await?.open_browser(proto::Empty {}))
            .await?;
        permit.record("").await?;
        let expires_at = Timestamp::now().plus_seconds(TICKET_SECONDS);
        let ticket = self.authz.ticket(Purpose::DevTools, actor, &sandbox.id, expires_at);
        Ok(DevTools {
            websocket_url: format!("{}/devtools/{ticket}", self.site.websocket_origin()),
            expires_at,
        })
    }

    pub async fn connect_devtools(&self, ticket: &str) -> Result<DevToolsSession> {
        let (actor, sandbox) = self.authz.redeem(Purpose::DevTools, ticket).await?;
        let actor = actor.approved();
        let (permit, sandbox) =
            self.authz.permit_on(&actor, Operation::ConnectDevTools, sandbox.as_str()).await?;
        let guest = self.supervisor.connection(&sandbox).await?;
        let browser =
            guest::reply_within(ACTION_TIMEOUT, guest.client().open_browser(proto::Empty {})).await?;
        let tunnel =
            guest::dial(&guest, Target::Port(pols_channel::DEVTOOLS_PORT)).await?.ok_or_else(guest::lost)?;
        permit.record("").await?;
        let gate = DevToolsGate {
            handle: self.supervisor.running(&sandbox)?,
            store: self.store.clone(),
            actor: actor.clone(),
        };
        Ok(DevToolsSession { tunnel, path: browser.websocket_path, gate, ended: permit.watch_revocation()? })
    }
}

impl DevToolsGate {
    /// The reply to give in the browser's stead, if the command may not reach it.
    pub fn refusal(&self, message: &str) -> Result<Option<String>> {
        let command: Command = serde_json::from_str(message)
            .map_err(|_| Error::invalid("A DevTools command is a JSON object with one id and one method."))?;
        if HOUSEKEEPING.contains(&command.method.as_str()) {
            return Ok(None);
        }
        if let Err(refusal) = agent_acts(&self.handle, &self.actor) {
            let mut reply =
                json!({ "id": command.id, "error": { "code": REFUSED, "message": refusal.detail } });
            if let Some(session) = command.session_id {
                reply["sessionId"] = session.into();
            }
            return Ok(Some(reply.to_string()));
        }
        if let Some(words) = in_words(&command) {
            self.store.queue_event_unless_behind(
                self.handle.event(EventType::DevtoolsCommand, &words).by(&self.actor),
            );
        }
        Ok(None)
    }
}

pub(super) fn without_query(url: &url::Url) -> String {
    let place = url.host_str().map(|_| &url[url::Position::BeforeHost..url::Position::AfterPath]);
    format!("{}://{}", url.scheme(), place.unwrap_or("…"))
}

/// For the commands that a watcher would see happen. Typed text and queries stay out, since they often hold secrets.
fn in_words(Command { method, params, .. }: &Command) -> Option<String> {
    match method.as_str() {
        "Page.navigate" => Some(format!("go to {}", without_query(&params["url"].as_str()?.parse().ok()?))),
        "Input.insertText" => Some(format!("type {} characters", params["text"].as_str()?.chars().count())),
        "Input.dispatchMouseEvent" if params["type"] == "mousePressed" => {
            Some("click in the page".to_owned())
        }
        _ => None,
    }
}
