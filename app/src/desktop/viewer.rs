//! noVNC, through app/js/desktop/viewer.ts.

use std::ops::Deref;

use serde::Deserialize;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{CloseEvent, HtmlElement};

use crate::screen::{Listener, State, listener};

#[wasm_bindgen(raw_module = "./glue.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = loadViewer)]
    async fn load() -> Result<JsValue, JsValue>;
}

#[wasm_bindgen]
extern "C" {
    type Module;

    #[wasm_bindgen(method)]
    fn open(this: &Module, host: &HtmlElement, control: bool, on_event: &Listener) -> Viewer;

    #[derive(Clone)]
    pub type Viewer;

    #[wasm_bindgen(method, js_name = connect)]
    fn start_connection(this: &Viewer, url: &str) -> js_sys::Promise;

    /// `fit`, `fill` or `actual`.
    #[wasm_bindgen(method)]
    pub fn zoom(this: &Viewer, size: &str);

    #[wasm_bindgen(method, js_name = zoomBy)]
    pub fn zoom_by(this: &Viewer, factor: f64);

    #[wasm_bindgen(method, js_name = setTrackpad)]
    pub fn set_trackpad(this: &Viewer, on: bool);

    #[wasm_bindgen(method, js_name = pressKey)]
    pub fn press_key(this: &Viewer, name: &str);

    #[wasm_bindgen(method, js_name = setCtrl)]
    pub fn set_ctrl(this: &Viewer, on: bool);

    /// Presses these X11 keysyms in order, then releases them.
    #[wasm_bindgen(method)]
    pub fn press(this: &Viewer, keysyms: &[u32]);

    #[wasm_bindgen(method, js_name = setClipboard)]
    pub fn set_clipboard(this: &Viewer, text: &str);

    /// Shows for a moment where on the desktop the agent pointed.
    #[wasm_bindgen(method)]
    pub fn mark(this: &Viewer, x: u32, y: u32);

    /// On a phone, this also raises the on-screen keyboard.
    #[wasm_bindgen(method)]
    pub fn focus(this: &Viewer);

    #[wasm_bindgen(method, js_name = focusUnlessTouch)]
    pub fn focus_unless_touch(this: &Viewer);

    #[wasm_bindgen(method, js_name = saveScreenshot)]
    pub fn save_screenshot(this: &Viewer, file_name: &str);

    #[wasm_bindgen(method)]
    fn dispose(this: &Viewer);
}

impl Viewer {
    /// Shows the desktop over a new connection, and returns the state that its end leaves.
    pub async fn connect(&self, url: &str) -> State {
        let closed = JsFuture::from(self.start_connection(url)).await.map(CloseEvent::unchecked_from_js);
        closed.map_or(State::lost(), |closed| State::after_close(closed.code(), closed.reason()))
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Live,
    Stale,
    /// This was copied on the desktop.
    Clipboard {
        text: String,
    },
    /// A paste was more than the desktop takes.
    TooLarge,
    Leave,
    /// The person pressed a key or a button, or turned the wheel.
    Input,
    CtrlUsed,
    Zoom(Zoom),
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub struct Zoom {
    pub percent: u32,
    pub fits: bool,
}

/// A viewer on the page, until this is dropped.
pub struct Mounted {
    viewer: Viewer,
    _listener: Listener,
}

impl Mounted {
    /// None if the script cannot be loaded.
    pub async fn new(host: &HtmlElement, control: bool, on_event: impl Fn(Event) + 'static) -> Option<Self> {
        let module: Module = load().await.ok()?.unchecked_into();
        let on_event = listener(on_event);
        Some(Self { viewer: module.open(host, control, &on_event), _listener: on_event })
    }
}

impl Deref for Mounted {
    type Target = Viewer;

    fn deref(&self) -> &Viewer {
        &self.viewer
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        self.viewer.dispose();
    }
}
