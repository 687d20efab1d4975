//! xterm.js, through app/js/terminal/emulator.ts.

use std::ops::Deref;

use pols_api::WindowSize;
use serde::Deserialize;
use wasm_bindgen::prelude::*;
use web_sys::HtmlElement;

use crate::screen::{Listener, listener};

type InputListener = Closure<dyn Fn(Vec<u8>)>;

#[wasm_bindgen(raw_module = "./glue.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = loadEmulator)]
    async fn load() -> Result<JsValue, JsValue>;
}

#[wasm_bindgen]
extern "C" {
    type Module;

    #[wasm_bindgen(method)]
    fn open(
        this: &Module,
        host: &HtmlElement,
        control: bool,
        on_input: &InputListener,
        on_event: &Listener,
    ) -> Emulator;

    #[derive(Clone)]
    pub type Emulator;

    /// Call it before the first message of each connection.
    #[wasm_bindgen(method)]
    pub fn attach(this: &Emulator);

    /// The bytes are drawn later, so they cannot be a view of WASM memory.
    #[wasm_bindgen(method)]
    pub fn write(this: &Emulator, bytes: &js_sys::Uint8Array);

    #[wasm_bindgen(method)]
    pub fn resize(this: &Emulator, cols: u16, rows: u16, clear: bool);

    /// An empty text ends the search.
    #[wasm_bindgen(method)]
    pub fn find(this: &Emulator, text: &str, backwards: bool);

    #[wasm_bindgen(method)]
    pub fn focus(this: &Emulator);

    #[wasm_bindgen(method, js_name = pressKey)]
    pub fn press_key(this: &Emulator, name: &str);

    #[wasm_bindgen(method, js_name = setCtrl)]
    pub fn set_ctrl(this: &Emulator, on: bool);

    #[wasm_bindgen(method, js_name = announceOutput)]
    pub fn announce_output(this: &Emulator);

    #[wasm_bindgen(method)]
    fn dispose(this: &Emulator);
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Drawn {
        bytes: u32,
    },
    WantsSize(WindowSize),
    /// `position` counts from one, and is zero among too many matches to tell.
    Found {
        position: u32,
        count: u32,
    },
    Find,
    Leave,
    CtrlUsed,
}

/// An emulator on the page, until this is dropped.
pub struct Mounted {
    emulator: Emulator,
    _listeners: (InputListener, Listener),
}

impl Mounted {
    /// None if the script cannot be loaded.
    pub async fn new(
        host: &HtmlElement,
        control: bool,
        on_input: impl Fn(Vec<u8>) + 'static,
        on_event: impl Fn(Event) + 'static,
    ) -> Option<Self> {
        let module: Module = load().await.ok()?.unchecked_into();
        let (on_input, on_event) = (Closure::new(on_input), listener(on_event));
        let emulator = module.open(host, control, &on_input, &on_event);
        Some(Self { emulator, _listeners: (on_input, on_event) })
    }
}

impl Deref for Mounted {
    type Target = Emulator;

    fn deref(&self) -> &Emulator {
        &self.emulator
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        self.emulator.dispose();
    }
}
