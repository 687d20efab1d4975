//! The computer tools of Anthropic, OpenAI and Gemini: calls as a model wrote them, and results as it reads them.
//!
//! All the calls of a turn become one list of actions, so they are checked, judged and approved together.

mod anthropic;
mod gemini;
mod openai;

use pols_api::{
    ActionResult, ComputerAction, ErrorCode, PictureFormat, ScrollDirection, ToolCallQuery, Vendor,
    VendorJson, limits,
};
use pols_control::{Actor, Control, Error, Outcome, Scale};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::problem::Result;

const SCREENSHOT: ComputerAction = ComputerAction::Screenshot { max_width: None, format: PictureFormat::Png };
/// What Chromium scrolls for one click of the wheel.
const PIXELS_PER_CLICK: u64 = 120;
const NOT_EXECUTED: &str = "Not executed, because another call of this turn failed.";

/// The actions of one call, or why the model must write it again.
type Parsed = std::result::Result<Vec<ComputerAction>, String>;
/// The results of one call's actions, or what to tell the model.
type Answer<'a> = std::result::Result<&'a [ActionResult], &'a str>;

struct Dialect {
    /// `None` for an item that is no call of the computer tool, such as text.
    parse: fn(&Value) -> Option<Parsed>,
    /// Done after each turn, and also after a refusal. Every reply is given their results.
    afterwards: &'static [ComputerAction],
    reply: fn(call: &Value, Answer<'_>, afterwards: &[ActionResult]) -> Vec<Value>,
    /// The vendor's warning, if a person must confirm the call first and the caller has not said that one did.
    unconfirmed: fn(&Value) -> Option<String>,
}

pub async fn answer_tool_calls(
    control: &Control,
    actor: &Actor,
    sandbox: &str,
    VendorJson(items): VendorJson,
    ToolCallQuery { vendor, scaled_to, confirmed }: ToolCallQuery,
) -> Result<VendorJson> {
    let pixels = scaled_to.map_or(Scale::ForModel, Scale::To);
    let (dialect, scale) = match vendor {
        Vendor::Anthropic => (anthropic::DIALECT, pixels),
        Vendor::Openai => (openai::DIALECT, pixels),
        Vendor::Gemini => (gemini::DIALECT, Scale::Thousandths),
    };
    let items = if let Value::Array(items) = items { items } else { vec![items] };
    let calls = Vec::from_iter(items.iter().filter_map(|item| Some((item, (dialect.parse)(item)?))));
    let run = |actions| control.desktops.try_actions(actor, sandbox, actions, scale);
    let warning =
        calls.iter().find_map(|(call, _)| (dialect.unconfirmed)(call)).filter(|_| confirmed != Some(true));
    if calls.is_empty() || warning.is_some() {
        control.desktops.check_may_act(actor, sandbox).await?;
        return warning.map_or(Ok(VendorJson(Value::Array(Vec::new()))), |warning| {
            Err(needs_a_person(&warning).into())
        });
    }

    // For each call, where its actions end among all of them.
    let (mut actions, mut ends) = (Vec::new(), Vec::new());
    for (_, parsed) in &calls {
        actions.extend(parsed.iter().flatten().cloned());
        ends.push(actions.len());
    }
    let mut failure =
        calls.iter().enumerate().find_map(|(index, (_, parsed))| Some((index, parsed.clone().err()?)));
    let mut results = Vec::new();
    if failure.is_none() {
        let outcome = run([&actions, dialect.afterwards].concat()).await?;
        results = outcome.results;
        if let Some((at, error)) = outcome.failure {
            // The model can mend its own call. Anything else is for the caller to wait out or fix.
            if error.code != ErrorCode::InvalidRequest && results.is_empty() {
                return Err(error.into());
            }
            failure = Some((ends.partition_point(|end| *end <= at), error.detail.clone()));
        }
    }
    let afterwards = match &failure {
        None => results.split_off(actions.len()),
        Some(_) if dialect.afterwards.is_empty() => {
            control.desktops.check_may_act(actor, sandbox).await.map(|()| Vec::new())?
        }
        Some(_) => match run(dialect.afterwards.to_vec()).await? {
            Outcome { failure: Some((_, error)), .. } => return Err(error.into()),
            Outcome { results, .. } => results,
        },
    };
    let replies = calls.iter().enumerate().flat_map(|(index, (call, _))| {
        let own = results.get(index.checked_sub(1).map_or(0, |before| ends[before])..ends[index]);
        let answer = match &failure {
            Some((failed, cause)) if *failed == index => Err(cause.as_str()),
            _ => own.filter(|own| failure.is_none() || !own.is_empty()).ok_or(NOT_EXECUTED),
        };
        (dialect.reply)(call, answer, &afterwards)
    });
    // What is not a tool's result must follow all that are.
    let (outputs, messages): (Vec<_>, Vec<_>) = replies.partition(|reply| reply.get("role").is_none());
    Ok(VendorJson([outputs, messages].concat().into()))
}

fn needs_a_person(warning: &str) -> Error {
    let warning = pols_api::text::shortened(warning, limits::NOTE_CHARS);
    Error::conflict(format!(
        "The model's vendor wants a person to confirm this call, so nothing was done: {warning:?}. Once one has, send it \
         again with confirmed=true."
    ))
}

/// SDKs and models write null for what they leave out.
fn read<T: DeserializeOwned>(input: &Value) -> std::result::Result<T, String> {
    let mut input = input.clone();
    input.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    serde_json::from_value(input).map_err(|error| {
        format!(
            "The input is not valid: {}.",
            pols_api::text::shortened(&error.to_string(), limits::NOTE_CHARS)
        )
    })
}

fn scroll_by_pixels(
    x: Option<u32>,
    y: Option<u32>,
    direction: ScrollDirection,
    pixels: u64,
    hold: Option<String>,
) -> ComputerAction {
    let clicks = (pixels.saturating_add(PIXELS_PER_CLICK / 2) / PIXELS_PER_CLICK)
        .clamp(1, limits::SCROLL_CLICKS.into());
    ComputerAction::Scroll { x, y, direction, clicks: clicks as u32, hold }
}

/// Keys that go down together. A name may have a space in it, as "Page Down" has.
fn chord(keys: &[String]) -> String {
    let name = |key: &String| if key == " " { "space".into() } else { key.replace(' ', "") };
    Vec::from_iter(keys.iter().map(name)).join("+")
}
