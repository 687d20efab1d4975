//! `computer_call` items of the Responses API.

use pols_api::{ActionResult, ComputerAction, MouseButton, Point, ScrollDirection};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Dialect, Parsed, SCREENSHOT, chord, read, scroll_by_pixels};

pub(super) const DIALECT: Dialect = Dialect { parse, afterwards: &[SCREENSHOT], reply, unconfirmed };

const WAIT_SECONDS: f64 = 2.0;

#[derive(Deserialize)]
struct Action {
    #[serde(flatten)]
    kind: Kind,
    /// Pressed by `keypress`, and held by the others.
    #[serde(default)]
    keys: Vec<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Kind {
    Click { x: u32, y: u32, button: Option<String> },
    DoubleClick { x: u32, y: u32 },
    Drag { path: Vec<Point> },
    Keypress,
    Move { x: u32, y: u32 },
    Screenshot,
    Scroll { x: u32, y: u32, scroll_x: i64, scroll_y: i64 },
    Type { text: String },
    Wait,
}

fn parse(item: &Value) -> Option<Parsed> {
    if item["type"] != "computer_call" {
        return None;
    }
    let written = match item["actions"].as_array().filter(|several| !several.is_empty()) {
        Some(several) => several.as_slice(),
        None => std::slice::from_ref(&item["action"]),
    };
    Some(
        written
            .iter()
            .map(|one| read(one).and_then(actions))
            .collect::<Result<Vec<_>, _>>()
            .map(|all| all.concat()),
    )
}

fn actions(Action { kind, keys }: Action) -> Parsed {
    let hold = Some(chord(&keys)).filter(|keys| !keys.is_empty());
    Ok(vec![match kind {
        Kind::Click { x, y, button } => {
            let button = match button.as_deref() {
                None => MouseButton::Left,
                Some("wheel") => MouseButton::Middle,
                Some(name) => name.parse().map_err(|error| format!("The button is not valid: {error}."))?,
            };
            ComputerAction::Click { x: Some(x), y: Some(y), button, count: None, hold }
        }
        Kind::DoubleClick { x, y } => {
            ComputerAction::DoubleClick { x: Some(x), y: Some(y), button: MouseButton::Left, hold }
        }
        Kind::Drag { path } => match &path[..] {
            [from, via @ .., to] => {
                ComputerAction::Drag { x: from.x, y: from.y, to_x: to.x, to_y: to.y, via: via.to_vec(), hold }
            }
            _ => return Err("A drag's path needs at least two points.".into()),
        },
        Kind::Keypress => ComputerAction::Key { keys: chord(&keys), repeat: None },
        Kind::Move { x, y } => match hold {
            Some(keys) => {
                let down = ComputerAction::KeyDown { keys: keys.clone() };
                return Ok(vec![down, ComputerAction::Move { x, y }, ComputerAction::KeyUp { keys }]);
            }
            None => ComputerAction::Move { x, y },
        },
        // Every turn ends with one.
        Kind::Screenshot => return Ok(Vec::new()),
        Kind::Scroll { x, y, scroll_x, scroll_y } => {
            use ScrollDirection::{Down, Left, Right, Up};
            let axes = [(scroll_x, Left, Right), (scroll_y, Up, Down)]
                .into_iter()
                .filter(|(pixels, ..)| *pixels != 0);
            let scroll = |(pixels, back, on): (i64, _, _)| {
                scroll_by_pixels(
                    Some(x),
                    Some(y),
                    if pixels < 0 { back } else { on },
                    pixels.unsigned_abs(),
                    hold.clone(),
                )
            };
            return Ok(axes.map(scroll).collect());
        }
        Kind::Type { text } => ComputerAction::Type { text },
        Kind::Wait => ComputerAction::Wait { seconds: WAIT_SECONDS },
    }])
}

fn safety_checks(item: &Value) -> Option<&Vec<Value>> {
    item["pending_safety_checks"].as_array().filter(|checks| !checks.is_empty())
}

fn unconfirmed(item: &Value) -> Option<String> {
    let messages = safety_checks(item)?.iter().filter_map(|check| check["message"].as_str());
    Some(Vec::from_iter(messages).join(" "))
}

/// The output has no place for an error, so a message follows it.
fn reply(item: &Value, answer: Answer<'_>, afterwards: &[ActionResult]) -> Vec<Value> {
    let picture = afterwards.iter().find_map(|result| result.picture.as_ref());
    let url = picture.map(|picture| format!("data:{};base64,{}", picture.format.media_type(), picture.data));
    let mut output = json!({
        "type": "computer_call_output",
        "call_id": item["call_id"],
        "output": {"type": "computer_screenshot", "image_url": url},
    });
    if let Some(checks) = safety_checks(item) {
        output["acknowledged_safety_checks"] = json!(checks);
    }
    let failure = answer
        .err()
        .map(|cause| json!({"role": "user", "content": format!("The computer call failed: {cause}")}));
    [output].into_iter().chain(failure).collect()
}
