//! Parts with a function call of the Computer Use tool, under its present and its earlier names.

use pols_api::{ActionResult, ComputerAction, MouseButton, ScrollDirection};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Dialect, Parsed, SCREENSHOT, chord, read, scroll_by_pixels};

pub(super) const DIALECT: Dialect =
    Dialect { parse, afterwards: &[SCREENSHOT, ComputerAction::PageUrl {}], reply, unconfirmed };

const SEARCH_PAGE: &str = "https://www.google.com";
/// In thousandths of the screen, which are about as long as pixels.
const USUAL_SCROLL: u64 = 800;
const MIDDLE: u32 = 500;

#[derive(Deserialize, strum::VariantNames)]
#[serde(tag = "name", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Call {
    Click(Place),
    ClickAt(Place),
    DoubleClick(Place),
    TripleClick(Place),
    MiddleClick(Place),
    RightClick(Place),
    MouseDown(Place),
    MouseUp(Place),
    Move {
        x: u32,
        y: u32,
    },
    HoverAt {
        x: u32,
        y: u32,
    },
    Type {
        text: String,
        press_enter: Option<bool>,
    },
    TypeTextAt {
        x: u32,
        y: u32,
        text: String,
        press_enter: Option<bool>,
        clear_before_typing: Option<bool>,
    },
    DragAndDrop {
        #[serde(alias = "start_x")]
        x: u32,
        #[serde(alias = "start_y")]
        y: u32,
        #[serde(alias = "end_x")]
        destination_x: u32,
        #[serde(alias = "end_y")]
        destination_y: u32,
    },
    Scroll(Scroll),
    ScrollAt(Scroll),
    ScrollDocument(Scroll),
    PressKey {
        key: String,
    },
    KeyDown {
        key: String,
    },
    KeyUp {
        key: String,
    },
    Hotkey {
        keys: Vec<String>,
    },
    KeyCombination {
        keys: String,
    },
    Wait {
        seconds: Option<f64>,
    },
    #[serde(rename = "wait_5_seconds")]
    #[strum(serialize = "wait_5_seconds")]
    Wait5Seconds,
    TakeScreenshot,
    OpenWebBrowser,
    Navigate {
        url: String,
    },
    Search,
    GoBack,
    GoForward,
}

#[derive(Deserialize)]
struct Place {
    x: Option<u32>,
    y: Option<u32>,
}

#[derive(Deserialize)]
struct Scroll {
    x: Option<u32>,
    y: Option<u32>,
    direction: ScrollDirection,
    #[serde(alias = "magnitude_in_pixels")]
    magnitude: Option<u64>,
}

/// The Python SDK spells it one way, and the REST API the other.
fn call_of(part: &Value) -> &Value {
    [&part["function_call"], &part["functionCall"]].into_iter().find(|call| call.is_object()).unwrap_or(part)
}

fn parse(part: &Value) -> Option<Parsed> {
    let call = call_of(part);
    // Any other function is the caller's own.
    let name = call["name"].as_str().filter(|name| <Call as strum::VariantNames>::VARIANTS.contains(name))?;
    let mut input = call["args"].as_object().cloned().unwrap_or_default();
    // Its numbers are all floating point.
    for value in input.values_mut() {
        if let Some(whole) = value.as_f64().filter(|number| number.fract() == 0.0) {
            *value = json!(whole as i64);
        }
    }
    input.insert("name".into(), name.into());
    Some(read(&input.into()).map(actions))
}

fn actions(call: Call) -> Vec<ComputerAction> {
    use ComputerAction as Action;
    let click =
        |Place { x, y }, button, count| Action::Click { x, y, button, count: Some(count), hold: None };
    let press = |keys: &str| Action::Key { keys: keys.into(), repeat: None };
    let typing = |text, enter: Option<bool>| {
        [Action::Type { text }].into_iter().chain((enter == Some(true)).then(|| press("Return")))
    };
    let button = MouseButton::Left;
    vec![match call {
        Call::Click(at) | Call::ClickAt(at) => click(at, button, 1),
        Call::DoubleClick(at) => click(at, button, 2),
        Call::TripleClick(at) => click(at, button, 3),
        Call::MiddleClick(at) => click(at, MouseButton::Middle, 1),
        Call::RightClick(at) => click(at, MouseButton::Right, 1),
        Call::MouseDown(Place { x, y }) => Action::Down { x, y, button },
        Call::MouseUp(Place { x, y }) => Action::Up { x, y, button },
        Call::Move { x, y } | Call::HoverAt { x, y } => Action::Move { x, y },
        Call::Type { text, press_enter } => return typing(text, press_enter).collect(),
        Call::TypeTextAt { x, y, text, press_enter, clear_before_typing } => {
            let clear = (clear_before_typing != Some(false)).then(|| press("ctrl+a Delete"));
            let focus = click(Place { x: Some(x), y: Some(y) }, button, 1);
            return [focus].into_iter().chain(clear).chain(typing(text, press_enter)).collect();
        }
        Call::DragAndDrop { x, y, destination_x: to_x, destination_y: to_y } => {
            Action::Drag { x, y, to_x, to_y, via: Vec::new(), hold: None }
        }
        Call::Scroll(scroll) | Call::ScrollAt(scroll) | Call::ScrollDocument(scroll) => {
            let [x, y] = [scroll.x, scroll.y].map(|at| at.or(Some(MIDDLE)));
            scroll_by_pixels(x, y, scroll.direction, scroll.magnitude.unwrap_or(USUAL_SCROLL), None)
        }
        Call::PressKey { key } | Call::KeyCombination { keys: key } => press(&chord(&[key])),
        Call::KeyDown { key } => Action::KeyDown { keys: chord(&[key]) },
        Call::KeyUp { key } => Action::KeyUp { keys: chord(&[key]) },
        Call::Hotkey { keys } => press(&chord(&keys)),
        Call::Wait { seconds } => Action::Wait { seconds: seconds.unwrap_or(1.0) },
        Call::Wait5Seconds => Action::Wait { seconds: 5.0 },
        // Every turn ends with one.
        Call::TakeScreenshot => return Vec::new(),
        Call::OpenWebBrowser => Action::OpenBrowser {},
        Call::Navigate { url } => Action::Navigate { url },
        Call::Search => Action::Navigate { url: SEARCH_PAGE.into() },
        Call::GoBack => Action::GoBack {},
        Call::GoForward => Action::GoForward {},
    }]
}

fn unconfirmed(part: &Value) -> Option<String> {
    let decision = &call_of(part)["args"]["safety_decision"];
    (decision["decision"] == "require_confirmation")
        .then(|| decision["explanation"].as_str().unwrap_or_default().to_owned())
}

fn reply(part: &Value, answer: Answer<'_>, afterwards: &[ActionResult]) -> Vec<Value> {
    let call = call_of(part);
    let mut response =
        json!({"url": afterwards.iter().find_map(|result| result.url.as_deref()).unwrap_or("about:blank")});
    if let Err(cause) = answer {
        response["error"] = cause.into();
    }
    if unconfirmed(part).is_some() {
        response["safety_acknowledgement"] = "true".into();
    }
    let pictures = afterwards.iter().filter_map(|result| result.picture.as_ref());
    let parts = pictures.map(
        |picture| json!({"inlineData": {"mimeType": picture.format.media_type(), "data": picture.data}}),
    );
    let mut reply = json!({"name": call["name"], "response": response, "parts": Vec::from_iter(parts)});
    if call["id"].is_string() {
        reply["id"] = call["id"].clone();
    }
    vec![json!({"functionResponse": reply})]
}
