//! One tab: its navigation, its documents, and what it says of itself.

use std::time::Duration;

use pols_api::text::shortened;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::cdp::{Cdp, Event, LINE_CHARS};
use crate::{Error, Result};

/// How long after an action a load may begin and still count as its effect.
const REACTION: Duration = Duration::from_millis(300);
const LOAD_WAIT: Duration = Duration::from_secs(15);
const MAX_DOCUMENTS: usize = 64;
/// Enough of a document's id to tell it from the others that the tab has shown.
const TAG_CHARS: usize = 5;

const READ_TEXT: &str =
    "(document.body?.innerText ?? document.documentElement.textContent).slice(0, 4e6).toWellFormed()";
const READ_REQUESTS: &str = "[...performance.getEntriesByType('navigation'), ...performance.getEntriesByType('resource')]
    .map((request) => [request.responseStatus || '-', request.initiatorType, Math.round(request.duration) + 'ms', request.name.slice(0, 500)].join(' '))
    .join('\\n')";

pub(super) struct Page<'a> {
    pub cdp: &'a mut Cdp,
    pub session: String,
    /// Which is also the id of its main frame.
    target: String,
}

/// The main one, or that of a frame.
#[derive(Clone)]
pub(super) struct Document {
    /// A frame from another site has its own.
    pub session: String,
    pub frame: String,
    /// The first part of its references. Node numbers alone repeat from one page to the next.
    pub tag: String,
}

impl<'a> Page<'a> {
    pub async fn attach(cdp: &'a mut Cdp, target: &str) -> Result<Self> {
        let attached =
            cdp.call("", "Target.attachToTarget", json!({"targetId": target, "flatten": true})).await?;
        let mut page = Self { cdp, session: text(&attached["sessionId"]), target: target.to_owned() };
        page.call("Page.enable", json!({})).await?;
        Ok(page)
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.cdp.call(&self.session, method, params).await
    }

    pub async fn navigate(&mut self, url: &url::Url) -> Result<()> {
        let reply = self.call("Page.navigate", json!({"url": url.as_str()})).await?;
        if reply["isDownload"] == true {
            self.cdp.note("The address is a download, which goes to ~/Downloads.".into());
        } else if let Some(cause) = reply["errorText"].as_str() {
            self.cdp.note(format!("The page did not load: {}.", shortened(cause, LINE_CHARS)));
        } else if let Some(loader) = reply["loaderId"].as_str() {
            // An earlier load, such as a new tab's blank page, may have ended meanwhile.
            let is_shown = |event: &Event| {
                event.method == "Page.frameNavigated" && event.params["frame"]["loaderId"] == loader
            };
            let deadline = Instant::now() + LOAD_WAIT;
            self.cdp.skip_to(deadline, is_shown).await?;
            return self.wait_until_loaded(deadline).await;
        }
        self.wait_for_load().await
    }

    /// `step` is -1 for back and 1 for forward.
    pub async fn go_through_history(&mut self, step: i64) -> Result<()> {
        let history = self.call("Page.getNavigationHistory", json!({})).await?;
        let at = history["currentIndex"].as_i64().and_then(|at| usize::try_from(at.checked_add(step)?).ok());
        let Some(entry) = at.and_then(|at| history["entries"].get(at)) else {
            return Err(Error::invalid("The tab's history has no page in that direction."));
        };
        self.call("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]})).await?;
        self.wait_for_load().await
    }

    /// For a load that the last command has begun, if it has.
    pub async fn wait_for_load(&mut self) -> Result<()> {
        match self.cdp.event(Instant::now() + REACTION, self.is("Page.frameStartedLoading")).await? {
            Some(_) => self.wait_until_loaded(Instant::now() + LOAD_WAIT).await,
            None => Ok(()),
        }
    }

    async fn wait_until_loaded(&mut self, deadline: Instant) -> Result<()> {
        if self.cdp.event(deadline, self.is("Page.frameStoppedLoading")).await?.is_none() {
            self.cdp.note("The page is still loading.".into());
        }
        Ok(())
    }

    /// Matches that event of the main frame.
    fn is(&self, method: &'static str) -> impl Fn(&Event) -> bool + use<> {
        let frame = self.target.clone();
        move |event| event.method == method && event.params["frameId"] == *frame
    }

    pub async fn text(&mut self) -> Result<String> {
        self.evaluate(READ_TEXT).await
    }

    /// From the page's own record, so it covers the time before pols was asked.
    pub async fn requests(&mut self) -> Result<String> {
        self.evaluate(READ_REQUESTS).await
    }

    /// The browser repeats the messages that it has kept to each new client.
    pub async fn console(&mut self) -> Result<String> {
        self.call("Runtime.enable", json!({})).await?;
        self.call("Log.enable", json!({})).await?;
        let mut lines = Vec::from_iter(self.cdp.events.iter().filter_map(console_line));
        lines.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(Vec::from_iter(lines.iter().map(|(_, line)| shortened(line, LINE_CHARS))).join("\n"))
    }

    /// The main one is first.
    pub async fn documents(&mut self) -> Result<Vec<Document>> {
        let (mut documents, mut sessions) = (Vec::new(), vec![self.session.clone()]);
        for _ in 0..MAX_DOCUMENTS {
            let Some(session) = sessions.pop() else { break };
            let reply = match self.cdp.call(&session, "Page.getFrameTree", json!({})).await {
                // A frame can go at any moment.
                Err(_) if session != self.session => continue,
                reply => reply?,
            };
            let mut trees = vec![&reply["frameTree"]];
            while let Some(tree) = trees.pop().filter(|_| documents.len() < MAX_DOCUMENTS) {
                let tag = text(&tree["frame"]["loaderId"]).to_lowercase().chars().take(TAG_CHARS).collect();
                documents.push(Document { session: session.clone(), frame: text(&tree["frame"]["id"]), tag });
                trees.extend(tree["childFrames"].as_array().into_iter().flatten());
            }
            let frames = json!({"autoAttach": true, "waitForDebuggerOnStart": false, "flatten": true, "filter": [{"type": "iframe"}]});
            self.cdp.call(&session, "Target.setAutoAttach", frames).await?;
            let attached = self
                .cdp
                .events
                .iter()
                .filter(|event| event.method == "Target.attachedToTarget" && event.session_id == session);
            sessions.extend(attached.map(|event| text(&event.params["sessionId"])));
        }
        Ok(documents)
    }

    async fn evaluate(&mut self, expression: &str) -> Result<String> {
        let reply =
            self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true})).await?;
        Ok(text(&reply["result"]["value"]))
    }
}

/// Empty for anything but a string.
pub(super) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// With its time.
fn console_line(Event { method, params, .. }: &Event) -> Option<(f64, String)> {
    let (entry, line) = match method.as_str() {
        "Runtime.consoleAPICalled" => {
            let values = Vec::from_iter(params["args"].as_array()?.iter().map(printed));
            (params, format!("{}: {}", text(&params["type"]), values.join(" ")))
        }
        "Runtime.exceptionThrown" => {
            let details = &params["exceptionDetails"];
            (params, format!("error: {} {}", text(&details["text"]), printed(&details["exception"])))
        }
        "Log.entryAdded" => {
            let entry = &params["entry"];
            (entry, format!("{}: {} {}", text(&entry["level"]), text(&entry["text"]), text(&entry["url"])))
        }
        _ => return None,
    };
    Some((entry["timestamp"].as_f64()?, line.trim_end().to_owned()))
}

fn printed(object: &Value) -> String {
    let parts = [&object["value"], &object["description"], &object["subtype"], &object["type"]];
    let shown = parts.into_iter().find(|part| !part.is_null());
    shown.map(|part| part.as_str().map_or_else(|| part.to_string(), str::to_owned)).unwrap_or_default()
}
