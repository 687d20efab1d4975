//! `tool_use` blocks of the computer toolset, and of the earlier tool that is named `computer`.

use pols_api::{ActionResult, ComputerAction, MouseButton, PictureFormat, ScrollDirection};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Dialect, Parsed, SCREENSHOT, read};

pub(super) const DIALECT: Dialect = Dialect { parse, afterwards: &[], reply, unconfirmed: |_| None };

type Place = [u32; 2];

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Input {
    Screenshot,
    Zoom {
        region: [u32; 4],
    },
    CursorPosition,
    Wait {
        duration: f64,
    },
    Type {
        text: String,
    },
    Key {
        text: String,
        repeat: Option<u32>,
    },
    HoldKey {
        text: String,
        duration: f64,
    },
    MouseMove {
        coordinate: Place,
    },
    LeftMouseDown(Pointed),
    LeftMouseUp(Pointed),
    LeftClick(Pointed),
    RightClick(Pointed),
    MiddleClick(Pointed),
    DoubleClick(Pointed),
    TripleClick(Pointed),
    LeftClickDrag {
        start_coordinate: Option<Place>,
        coordinate: Place,
        text: Option<String>,
    },
    Scroll {
        scroll_direction: ScrollDirection,
        scroll_amount: u32,
        #[serde(flatten)]
        at: Pointed,
    },
}

#[derive(Deserialize)]
struct Pointed {
    coordinate: Option<Place>,
    /// Keys to hold.
    #[serde(alias = "key")]
    text: Option<String>,
}

impl Pointed {
    fn parts(self) -> (Option<u32>, Option<u32>, Option<String>) {
        let (x, y) = self.coordinate.map(|[x, y]| (x, y)).unzip();
        (x, y, self.text.filter(|keys| !keys.is_empty()))
    }
}

fn parse(block: &Value) -> Option<Parsed> {
    let is_of_toolset = block["toolset_name"] == "computer";
    if block["type"] != "tool_use" || !(is_of_toolset || block["name"] == "computer") {
        return None;
    }
    let mut input = block["input"].as_object().cloned().unwrap_or_default();
    if is_of_toolset {
        input.insert("action".into(), block["name"].clone());
    }
    let mut parsed = read(&input.into()).map(actions);
    // The earlier tool's models expect to see what each action did.
    if let Ok(actions) = &mut parsed
        && !is_of_toolset
        && !actions.iter().any(|action| action.only_reads() && !matches!(action, ComputerAction::Wait { .. }))
    {
        actions.push(SCREENSHOT);
    }
    Some(parsed)
}

fn actions(input: Input) -> Vec<ComputerAction> {
    use ComputerAction as Action;
    let click = |at: Pointed, button, count| {
        let (x, y, hold) = at.parts();
        Action::Click { x, y, button, count: Some(count), hold }
    };
    let button = MouseButton::Left;
    vec![match input {
        Input::Screenshot => SCREENSHOT,
        Input::Zoom { region: [x, y, right, bottom] } => Action::Zoom {
            x,
            y,
            width: right.saturating_sub(x),
            height: bottom.saturating_sub(y),
            format: PictureFormat::Png,
        },
        Input::CursorPosition => Action::Position {},
        Input::Wait { duration } => Action::Wait { seconds: duration },
        Input::Type { text } => Action::Type { text },
        Input::Key { text, repeat } => Action::Key { keys: text, repeat },
        Input::HoldKey { text, duration } => Action::HoldKey { keys: text, seconds: duration },
        Input::MouseMove { coordinate: [x, y] } => Action::Move { x, y },
        Input::LeftMouseDown(at) => {
            let (x, y, _) = at.parts();
            Action::Down { x, y, button }
        }
        Input::LeftMouseUp(at) => {
            let (x, y, _) = at.parts();
            Action::Up { x, y, button }
        }
        Input::LeftClick(at) => click(at, button, 1),
        Input::RightClick(at) => click(at, MouseButton::Right, 1),
        Input::MiddleClick(at) => click(at, MouseButton::Middle, 1),
        Input::DoubleClick(at) => click(at, button, 2),
        Input::TripleClick(at) => click(at, button, 3),
        Input::LeftClickDrag { start_coordinate: Some([x, y]), coordinate: [to_x, to_y], text } => {
            Action::Drag { x, y, to_x, to_y, via: Vec::new(), hold: text.filter(|keys| !keys.is_empty()) }
        }
        Input::LeftClickDrag { start_coordinate: None, coordinate: [x, y], .. } => {
            return vec![
                Action::Down { x: None, y: None, button },
                Action::Up { x: Some(x), y: Some(y), button },
            ];
        }
        Input::Scroll { scroll_direction: direction, scroll_amount: clicks, at } => {
            let (x, y, hold) = at.parts();
            Action::Scroll { x, y, direction, clicks, hold }
        }
    }]
}

fn reply(block: &Value, answer: Answer<'_>, _: &[ActionResult]) -> Vec<Value> {
    let text = |text: &str| json!({"type": "text", "text": text});
    let content = match answer.map(<[_]>::last) {
        Err(cause) => text(cause),
        Ok(Some(ActionResult { picture: Some(picture), .. })) => {
            json!({"type": "image", "source": {"type": "base64", "media_type": picture.format.media_type(), "data": picture.data}})
        }
        Ok(Some(ActionResult { position: Some(at), .. })) => text(&format!("X={},Y={}", at.x, at.y)),
        Ok(_) => text("OK"),
    };
    let mut result = json!({"type": "tool_result", "tool_use_id": block["id"], "content": [content], "is_error": answer.is_err()});
    if block["toolset_name"].is_string() {
        result["toolset_name"] = block["toolset_name"].clone();
    }
    vec![result]
}
