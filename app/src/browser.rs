//! Small services of the browser. Call them only from effects and event handlers.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Element, HtmlDialogElement, HtmlElement};

use crate::paths;

#[wasm_bindgen(raw_module = "./glue.js")]
extern "C" {
    pub fn recall(name: &str) -> String;
    pub fn remember(name: &str, value: &str);

    #[wasm_bindgen(js_name = isPointerMoving)]
    fn is_pointer_moving() -> bool;

    #[wasm_bindgen(catch, js_name = isUpgraded)]
    pub async fn is_upgraded() -> Result<JsValue, JsValue>;

    /// True if the page is out of date, and waits with the reload because that would lose something.
    #[wasm_bindgen(catch, js_name = reloadIfUpgraded)]
    pub async fn reload_if_upgraded() -> Result<JsValue, JsValue>;
}

static LEAVING: AtomicBool = AtomicBool::new(false);

pub async fn sleep(duration: Duration) {
    let (done, wait) = futures::channel::oneshot::channel();
    set_timeout(move || _ = done.send(()), duration);
    _ = wait.await;
}

/// Waits, for some seconds at most, so that nothing moves under a pointer on its way to a click.
pub async fn until_pointer_rests() {
    for _ in (0..50).take_while(|_| is_pointer_moving()) {
        sleep(Duration::from_millis(100)).await;
    }
}

/// Off, unless this browser last had it on. Components may call this.
pub fn remembered_switch(name: &'static str) -> RwSignal<bool> {
    let on = RwSignal::new(false);
    Effect::new(move |earlier: Option<()>| {
        if earlier.is_none() && recall(name) == "on" {
            on.set(true);
        }
        remember(name, if on.get() { "on" } else { "off" });
    });
    on
}

/// Whether the window is as small as a phone's, either way up.
pub fn is_small() -> bool {
    let found = window().match_media("(max-width: 40rem), (max-height: 30rem)");
    found.ok().flatten().is_some_and(|query| query.matches())
}

/// What this browser's clock read when the page arrived, which may be long before the WASM did.
pub fn clock_at_response_millis() -> i64 {
    let get = |object, name: &str| js_sys::Reflect::get(&object, &name.into()).ok();
    let arrived = get(window().into(), "performance")
        .and_then(|performance| get(performance, "timing"))
        .and_then(|timing| get(timing, "responseStart")?.as_f64());
    arrived.unwrap_or_else(js_sys::Date::now) as i64
}

/// Leaves the app and loads `path` afresh.
pub fn go_to(path: &str) {
    LEAVING.store(true, Ordering::Relaxed);
    _ = window().location().assign(path);
}

/// Goes to the login page, which comes back here. A form that is being answered may itself have ended
/// the login, and knows better where to go.
pub fn log_in_again() {
    leptos::task::spawn_local(async {
        for _ in 0..50 {
            if find("form[aria-busy]").is_none() {
                break;
            }
            sleep(Duration::from_millis(100)).await;
        }
        if !LEAVING.load(Ordering::Relaxed) {
            let location = window().location();
            let here = location.pathname().unwrap_or_default() + &location.search().unwrap_or_default();
            go_to(&paths::login(&here));
        }
    });
}

pub fn find(selector: &str) -> Option<HtmlElement> {
    document().query_selector(selector).ok()??.dyn_into().ok()
}

pub fn closest(element: &Element, selector: &str) -> Option<HtmlElement> {
    element.closest(selector).ok()??.dyn_into().ok()
}

fn dialog(id: &str) -> Option<HtmlDialogElement> {
    document().get_element_by_id(id)?.dyn_into().ok()
}

pub fn open_dialog(id: &str) {
    if let Some(dialog) = dialog(id).filter(|dialog| !dialog.open()) {
        _ = dialog.show_modal();
    }
}

/// For a dialog that the server may have rendered open, and so without a backdrop.
pub fn open_as_modal(id: &str) {
    if let Some(dialog) = dialog(id).filter(|dialog| dialog.matches(":modal") != Ok(true)) {
        dialog.set_open(false);
        _ = dialog.show_modal();
    }
}

pub fn close_dialog(id: &str) {
    if let Some(dialog) = dialog(id) {
        dialog.close();
    }
}

pub fn close_menus() {
    if let Some(menu) = find(":popover-open") {
        _ = menu.hide_popover();
    }
}

/// False where the page may not write the clipboard, as over plain HTTP beyond loopback.
pub async fn copy(text: &str) -> bool {
    let clipboard = window().navigator().clipboard();
    !clipboard.is_undefined() && JsFuture::from(clipboard.write_text(text)).await.is_ok()
}

pub fn find_all(selector: &str) -> Vec<HtmlElement> {
    let Ok(found) = document().query_selector_all(selector) else { return Vec::new() };
    (0..found.length()).filter_map(|index| found.get(index)?.dyn_into().ok()).collect()
}

/// Scrolls as little as it takes to show `element`.
pub fn reveal(element: &Element) {
    let options = js_sys::JSON::parse(r#"{"block":"nearest"}"#).unwrap_or_default();
    if let Ok(scroll) = js_sys::Reflect::get(element, &"scrollIntoView".into()) {
        _ = scroll.unchecked_into::<js_sys::Function>().call1(element, &options);
    }
}

/// Brings the current link of a row into view, since on a phone the row is wider than the page.
pub fn reveal_current(row: &'static str) {
    request_animation_frame(move || {
        let Some((row, link)) = find(row).zip(find(&format!("{row} [aria-current]"))) else { return };
        let offset = link.get_bounding_client_rect().left() - row.get_bounding_client_rect().left();
        row.scroll_by_with_x_and_y(offset - f64::from(row.client_width() - link.client_width()) / 2.0, 0.0);
    });
}
