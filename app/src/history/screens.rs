//! The recorded screens, through app/js/replay/screens.ts.

use std::ops::Deref;

use serde::Deserialize;
use wasm_bindgen::prelude::*;
use web_sys::HtmlElement;

use crate::screen::{Listener, listener};

#[wasm_bindgen(raw_module = "./glue.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = loadReplay)]
    async fn load() -> Result<JsValue, JsValue>;
}

#[wasm_bindgen]
extern "C" {
    type Module;

    #[wasm_bindgen(method)]
    fn open(
        this: &Module,
        desktop: &HtmlElement,
        terminal: &HtmlElement,
        address: &str,
        on_event: &Listener,
    ) -> Screens;

    #[derive(Clone)]
    pub type Screens;

    /// Takes the terminals' recordings as JSON.
    #[wasm_bindgen(method, js_name = setCasts)]
    pub fn set_casts(this: &Screens, json: &str);

    /// Times are milliseconds since the epoch.
    #[wasm_bindgen(method)]
    pub fn seek(this: &Screens, at: f64);

    /// When either screen next changes. The present while one is still loading.
    #[wasm_bindgen(method, js_name = nextChange)]
    pub fn next_change(this: &Screens) -> f64;

    #[wasm_bindgen(method)]
    fn dispose(this: &Screens);
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Desktop { shown: bool },
    Terminal { name: String },
    Failed,
}

/// The screens on the page, until this is dropped.
pub struct Mounted(Screens, #[expect(dead_code, reason = "the script calls it")] Listener);

impl Mounted {
    /// None if the script cannot be loaded.
    pub async fn new(
        desktop: &HtmlElement,
        terminal: &HtmlElement,
        address: &str,
        on_event: impl Fn(Event) + 'static,
    ) -> Option<Self> {
        let (module, on_event): (Module, _) = (load().await.ok()?.unchecked_into(), listener(on_event));
        Some(Self(module.open(desktop, terminal, address, &on_event), on_event))
    }
}

impl Deref for Mounted {
    type Target = Screens;

    fn deref(&self) -> &Screens {
        &self.0
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        self.0.dispose();
    }
}
