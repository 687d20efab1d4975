//! Clicking and filling an element, with real input events, as a person would.

use std::time::Duration;

use pols_api::{
    Point,
    text::{quoted, shortened},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    cdp::{Cdp, LINE_CHARS},
    page::{Page, text},
};
use crate::{Error, Result};

const CHOOSER_WAIT: Duration = Duration::from_secs(3);

/// Each of these runs with `element`, and returns part of a `Report`.
const DESCRIBE: &str = r#"
    if (!element?.isConnected) return { gone: true };
    const label = element.ariaLabel || element.labels?.[0]?.innerText || element.placeholder || element.alt
        || (element.isContentEditable ? "" : element.innerText) || "";
    const words = `${element.localName} ${JSON.stringify(label.trim().slice(0, 60).toWellFormed())}`;
    return { words, problem: element.matches(":disabled") ? "is disabled" : null };"#;
const AIM: &str = r#"
    const aim = () => {
        const box = [...element.getClientRects()].find((box) => box.width > 0 && box.height > 0);
        if (!box) return { problem: "is not visible" };
        const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
        const hit = element.getRootNode().elementFromPoint(x, y);
        if (!element.contains(hit) && !element.getRootNode().host?.contains(hit) && hit?.closest("label")?.control !== element)
            return { problem: hit ? `is covered by a ${hit.localName}; close that first` : "is outside the window" };
        return { bars: [screenX, screenY + outerHeight - innerHeight * devicePixelRatio, devicePixelRatio] };
    };
    if (aim().problem) element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
    // Input finds its frame by what was last drawn.
    await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)) && setTimeout(drawn, 500));
    return aim();"#;
const FILL: &str = r#"
    const changed = () => {
        for (const type of ["input", "change"]) element.dispatchEvent(new Event(type, { bubbles: true }));
        return {};
    };
    element.focus();
    if (element.localName === "select") {
        const options = [...element.options].filter((option) => !option.disabled);
        const option = options.find((option) => option.label === value) ?? options.find((option) => option.value === value);
        if (!option) return { problem: `has no such option; it has ${JSON.stringify(options.map((option) => option.label))}` };
        element.selectedIndex = option.index;
        return changed();
    }
    if (element.type === "checkbox" || element.type === "radio") {
        if (value !== "true" && value !== "false") return { problem: "takes true or false" };
        if (String(element.checked) !== value) element.click();
        return { problem: String(element.checked) === value ? null : `cannot be set to ${value}` };
    }
    if (element.readOnly) return { problem: "is read-only" };
    if (["color", "date", "datetime-local", "month", "range", "time", "week"].includes(element.type)) {
        const [before, { set }] = [element.value, Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value")];
        set.call(element, value);
        if (element.value.toLowerCase() === value.toLowerCase()) return changed();
        set.call(element, before);
        return { problem: `takes a ${element.type} in HTML's form, such as 2030-01-31 or 09:30` };
    }
    if (!element.matches(":read-write")) return { problem: "takes no text; click it instead" };
    if (element.type === "number" && Number.isNaN(Number(value))) return { problem: "takes a number" };
    if (element.maxLength >= 0 && value.length > element.maxLength) return { problem: `takes ${element.maxLength} characters at most` };
    if (element.isContentEditable) getSelection().selectAllChildren(element);
    else element.select();
    const focused = element.getRootNode().activeElement;
    return focused?.contains(element) ? { wants_text: true } : { problem: "does not take the focus" };"#;

#[derive(Deserialize, Default)]
#[serde(default)]
struct Report {
    gone: bool,
    words: String,
    problem: Option<String>,
    /// Where the page starts on the desktop, and its zoom.
    bars: Option<[f64; 3]>,
    wants_text: bool,
}

pub(super) struct Element<'a> {
    cdp: &'a mut Cdp,
    session: String,
    object: String,
    /// Only there are its positions those of the tab.
    is_in_main_document: bool,
    /// Such as `button "Log in"`.
    pub words: String,
}

impl<'a> Element<'a> {
    pub async fn find(page: &'a mut Page<'_>, reference: &str) -> Result<Self> {
        let stale = || {
            Error::invalid(format!(
                "The reference {} is stale or unknown: the page has changed, or another tab is in front. Read the tree again.",
                quoted(reference)
            ))
        };
        let (tag, node) = reference.split_once('-').ok_or_else(stale)?;
        let node: u32 = node.parse().map_err(|_| stale())?;
        let documents = page.documents().await?;
        let index = documents.iter().position(|document| document.tag == tag).ok_or_else(stale)?;
        let session = documents[index].session.clone();
        let resolved = page
            .cdp
            .call(&session, "DOM.resolveNode", json!({"backendNodeId": node}))
            .await
            .map_err(|_| stale())?;
        let object = text(&resolved["object"]["objectId"]);
        let mut element =
            Self { cdp: page.cdp, session, object, is_in_main_document: index == 0, words: "element".into() };
        if element.run(DESCRIBE, "").await?.gone { Err(stale()) } else { Ok(element) }
    }

    /// Returns where that was on the desktop, if it is known.
    pub async fn click(&mut self) -> Result<Option<Point>> {
        // It fails for what is not drawn, which the next step says more plainly.
        let _ = self.call("DOM.scrollIntoViewIfNeeded", json!({"objectId": self.object})).await;
        let bars = self.run(AIM, "").await?.bars.filter(|_| self.is_in_main_document);
        let reply = self.call("DOM.getContentQuads", json!({"objectId": self.object})).await?;
        let quads: Vec<[f64; 8]> = serde_json::from_value(reply["quads"].clone()).unwrap_or_default();
        let quad = quads
            .iter()
            .find(|quad| quad[0] != quad[4] && quad[1] != quad[5])
            .ok_or_else(|| self.refusal("is not visible"))?;
        let (x, y) = ((quad[0] + quad[4]) / 2.0, (quad[1] + quad[5]) / 2.0);
        self.call("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y})).await?;
        let button = |kind: &str| json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
        self.cdp
            .call_both(
                &self.session,
                "Input.dispatchMouseEvent",
                ["mousePressed", "mouseReleased"].map(button),
            )
            .await?;
        Ok(bars.map(|[left, top, zoom]| Point { x: (left + x * zoom) as u32, y: (top + y * zoom) as u32 }))
    }

    pub async fn fill(&mut self, value: &str, submit: bool) -> Result<()> {
        match self.run(FILL, value).await?.wants_text {
            true if value.is_empty() => {
                self.press(json!({"key": "Delete", "windowsVirtualKeyCode": 46})).await?
            }
            true => drop(self.call("Input.insertText", json!({"text": value})).await?),
            false => {}
        }
        if submit {
            self.press(json!({"key": "Enter", "code": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"}))
                .await?;
        }
        Ok(())
    }

    /// Pages often hide the file field behind a button, so this answers whatever chooser the click opens.
    pub async fn upload(&mut self, paths: &[String]) -> Result<Option<Point>> {
        self.call("Page.enable", json!({})).await?;
        self.call("Page.setInterceptFileChooserDialog", json!({"enabled": true})).await?;
        let point = self.click().await?;
        let opened = self
            .cdp
            .event(Instant::now() + CHOOSER_WAIT, |event| event.method == "Page.fileChooserOpened")
            .await?;
        match opened.map(|event| event.params) {
            None => self.cdp.note(format!(
                "Nothing was uploaded: the {} was clicked, and opened no file chooser.",
                self.words
            )),
            Some(chooser) if chooser["mode"] == "selectSingle" && paths.len() > 1 => {
                return Err(self.refusal("takes one file"));
            }
            Some(chooser) => {
                self.call(
                    "DOM.setFileInputFiles",
                    json!({"files": paths, "backendNodeId": chooser["backendNodeId"]}),
                )
                .await?;
            }
        }
        Ok(point)
    }

    async fn press(&mut self, key: Value) -> Result<()> {
        let event = |kind: &str| {
            let mut event = key.clone();
            event["type"] = kind.into();
            event
        };
        self.cdp.call_both(&self.session, "Input.dispatchKeyEvent", ["keyDown", "keyUp"].map(event)).await
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.cdp.call(&self.session, method, params).await
    }

    async fn run(&mut self, script: &str, value: &str) -> Result<Report> {
        let function = format!(
            "async function (value) {{ const element = this.nodeType === 1 ? this : this.parentElement; {script} }}"
        );
        let call = json!({"objectId": self.object, "functionDeclaration": function, "arguments": [{"value": value}], "returnByValue": true, "awaitPromise": true});
        let returned = self.call("Runtime.callFunctionOn", call).await?["result"]["value"].take();
        let report: Report = serde_json::from_value(returned).map_err(|_| self.refusal("cannot be used"))?;
        if !report.words.is_empty() {
            self.words = shortened(&report.words, LINE_CHARS);
        }
        report.problem.as_deref().map_or(Ok(()), |problem| Err(self.refusal(problem))).map(|()| report)
    }

    fn refusal(&self, problem: &str) -> Error {
        Error::invalid(format!("The {} {}.", self.words, shortened(problem, LINE_CHARS)))
    }
}
