//! Checks an action whole, and turns it into what the guest is to do and what the timeline is to say.

use std::time::Duration;

use pols_api::{BrowserAction, ComputerAction, MouseButton, PictureFormat, ScrollDirection, limits};
use pols_channel::{
    HOLD_TIME, keys,
    proto::{self, PictureSize, computer_action::Action},
};

use super::{
    picture_request,
    scale::{self, Mapping},
};
use crate::{Error, Result, sessions::browser};

const MAX_DRAG_POINTS: usize = 200;
const MAX_REPEATS: u32 = 100;

pub(super) enum Step {
    Input(Input),
    Wait(Duration),
    Position,
    Picture(proto::ScreenshotRequest, PictureFormat),
    Browser(BrowserAction),
    OpenBrowser,
    PageUrl,
}

pub(super) struct Input {
    pub action: proto::ComputerAction,
    /// What ends it, and how much later.
    pub end: Option<(Duration, proto::ComputerAction)>,
    /// Typed text stays out, since it is often a password.
    pub words: String,
    pub point: Option<proto::Point>,
}

pub(super) fn check_amount(actions: &[ComputerAction]) -> Result<()> {
    let (count, most) = (actions.len(), limits::ACTIONS_PER_CALL);
    if !(1..=most).contains(&count) {
        return Err(Error::invalid(format!("Give from 1 to {most} actions, not {count}.")));
    }
    let waited = actions.iter().map(|action| match action {
        ComputerAction::Wait { seconds } | ComputerAction::HoldKey { seconds, .. } => seconds.max(0.0),
        _ => 0.0,
    });
    if waited.sum::<f64>() > limits::DESKTOP_WAIT_SECONDS as f64 {
        let most = limits::DESKTOP_WAIT_SECONDS;
        return Err(Error::invalid(format!("One call can wait for {most} seconds in all. Wait in several.")));
    }
    Ok(())
}

/// Whether it has nothing that a guest which has run since before an upgrade would ignore.
pub(super) fn is_basic(action: &ComputerAction) -> bool {
    match action {
        ComputerAction::Click { x, button, hold, .. }
        | ComputerAction::DoubleClick { x, button, hold, .. } => {
            x.is_some() && hold.is_none() && *button <= MouseButton::Right
        }
        ComputerAction::Scroll { x, hold, .. } => x.is_some() && hold.is_none(),
        ComputerAction::Drag { via, hold, .. } => via.is_empty() && hold.is_none(),
        ComputerAction::Type { .. } | ComputerAction::Key { .. } => true,
        _ => false,
    }
}

pub(super) fn step(action: ComputerAction, mapping: &Mapping) -> Result<Step> {
    let place = |x: Option<u32>, y: Option<u32>| match (x, y) {
        (Some(x), Some(y)) => mapping.to_desktop(x, y).map(Some),
        (None, None) => Ok(None),
        _ => Err(Error::invalid("Give both x and y, or neither to act where the pointer is.")),
    };
    let input = match action {
        ComputerAction::Click { x, y, button, count, hold } => {
            click(place(x, y)?, button, count.unwrap_or(1))?.holding(hold)?
        }
        ComputerAction::DoubleClick { x, y, button, hold } => {
            click(place(x, y)?, button, 2)?.holding(hold)?
        }
        ComputerAction::Move { x, y } => {
            let to = mapping.to_desktop(x, y)?;
            Input { point: Some(to), ..Input::new(Action::Move(to), format!("move to {}, {}", to.x, to.y)) }
        }
        ComputerAction::Down { x, y, button } => change_button(place(x, y)?, button, true),
        ComputerAction::Up { x, y, button } => change_button(place(x, y)?, button, false),
        ComputerAction::Drag { x, y, to_x, to_y, via, hold } => {
            in_range("The number of points on the way", via.len(), 0, MAX_DRAG_POINTS)?;
            let via = via.iter().map(|point| mapping.to_desktop(point.x, point.y)).collect::<Result<_>>()?;
            let (from, to) = (mapping.to_desktop(x, y)?, mapping.to_desktop(to_x, to_y)?);
            let words = format!("drag from {}, {} to {}, {}", from.x, from.y, to.x, to.y);
            let drag = Action::Drag(proto::Drag { from: Some(from), to: Some(to), via });
            Input { point: Some(from), ..Input::new(drag, words) }.holding(hold)?
        }
        ComputerAction::Scroll { x, y, direction, clicks, hold } => {
            scroll(place(x, y)?, direction, clicks)?.holding(hold)?
        }
        ComputerAction::Type { text } => typing(text)?,
        ComputerAction::Key { keys, repeat } => press(&keys, repeat.unwrap_or(1))?,
        ComputerAction::KeyDown { keys } => {
            Input::new(Action::KeysDown(chord(&keys)?), format!("hold down {keys}"))
        }
        ComputerAction::KeyUp { keys } => {
            Input::new(Action::KeysUp(chord(&keys)?), format!("let go of {keys}"))
        }
        ComputerAction::HoldKey { keys, seconds } => Input {
            end: Some((duration(seconds, HOLD_TIME.as_secs())?, for_guest(Action::KeysUp(keys.clone())))),
            ..Input::new(Action::KeysDown(chord(&keys)?), format!("hold {keys} for {seconds} s"))
        },
        ComputerAction::Wait { seconds } => {
            return duration(seconds, limits::DESKTOP_WAIT_SECONDS).map(Step::Wait);
        }
        ComputerAction::Position {} => return Ok(Step::Position),
        ComputerAction::Screenshot { max_width, format } => {
            let width = max_width.map(scale::checked_width).transpose()?.unwrap_or(u32::MAX);
            let size = scale::fitted(mapping.picture, PictureSize { width, ..mapping.picture });
            return Ok(picture(None, size, format));
        }
        ComputerAction::Zoom { x, y, width, height, format } => {
            let area = mapping.area(x, y, width, height)?;
            let size = scale::fitted(PictureSize { width: area.width, height: area.height }, mapping.picture);
            return Ok(picture(Some(area), size, format));
        }
        ComputerAction::Navigate { url } => {
            return browser::address(&url).map(|_| Step::Browser(BrowserAction::Navigate { url }));
        }
        ComputerAction::OpenBrowser {} => return Ok(Step::OpenBrowser),
        ComputerAction::GoBack {} => return Ok(Step::Browser(BrowserAction::Back {})),
        ComputerAction::GoForward {} => return Ok(Step::Browser(BrowserAction::Forward {})),
        ComputerAction::PageUrl {} => return Ok(Step::PageUrl),
    };
    Ok(Step::Input(input))
}

impl Input {
    fn new(action: Action, words: String) -> Self {
        Self { action: for_guest(action), end: None, words, point: None }
    }

    fn at(self, point: Option<proto::Point>) -> Self {
        let place = point.map(|point| format!(" at {}, {}", point.x, point.y)).unwrap_or_default();
        Self { words: self.words + &place, point, ..self }
    }

    fn holding(mut self, hold: Option<String>) -> Result<Self> {
        if let Some(keys) = hold {
            self.action.hold = chord(&keys)?;
            self.words += &format!(", holding {keys}");
        }
        Ok(self)
    }

    pub fn holds_down(&self) -> bool {
        matches!(
            self.action.action,
            Some(Action::KeysDown(_) | Action::Button(proto::ButtonChange { down: true, .. }))
        )
    }
}

fn for_guest(action: Action) -> proto::ComputerAction {
    proto::ComputerAction { action: Some(action), hold: String::new() }
}

fn click(at: Option<proto::Point>, button: MouseButton, count: u32) -> Result<Input> {
    in_range("count", count, 1, 3)?;
    let words = format!("{button} {}click", ["", "double ", "triple "][count as usize - 1]);
    Ok(Input::new(Action::Click(proto::Click { at, button: number_of(button), count }), words).at(at))
}

fn change_button(at: Option<proto::Point>, button: MouseButton, down: bool) -> Input {
    let change = proto::ButtonChange { at, button: number_of(button), down };
    Input::new(Action::Button(change), format!("{button} button {}", if down { "down" } else { "up" })).at(at)
}

fn number_of(button: MouseButton) -> i32 {
    i32::from(match button {
        MouseButton::Left => proto::MouseButton::Left,
        MouseButton::Middle => proto::MouseButton::Middle,
        MouseButton::Right => proto::MouseButton::Right,
        MouseButton::Back => proto::MouseButton::Back,
        MouseButton::Forward => proto::MouseButton::Forward,
    })
}

fn scroll(at: Option<proto::Point>, direction: ScrollDirection, clicks: u32) -> Result<Input> {
    in_range("clicks", clicks, 1, limits::SCROLL_CLICKS)?;
    let towards = match direction {
        ScrollDirection::Up => proto::ScrollDirection::Up,
        ScrollDirection::Down => proto::ScrollDirection::Down,
        ScrollDirection::Left => proto::ScrollDirection::Left,
        ScrollDirection::Right => proto::ScrollDirection::Right,
    };
    let scroll = Action::Scroll(proto::Scroll { at, direction: towards.into(), clicks });
    Ok(Input::new(scroll, format!("scroll {direction} {clicks}")).at(at))
}

fn typing(text: String) -> Result<Input> {
    let (count, max) = (text.chars().count(), limits::TYPED_CHARS);
    if count > max {
        return Err(Error::invalid(format!(
            "The text has {count} characters, and at most {max} can be typed. Nothing was typed; send it in parts."
        )));
    }
    keys::for_text(&text)?;
    Ok(Input::new(Action::Text(text), format!("type {count} characters")))
}

fn press(names: &str, repeat: u32) -> Result<Input> {
    in_range("repeat", repeat, 1, MAX_REPEATS)?;
    keys::for_names(names)?;
    let repeated = vec![Vec::from_iter(names.split_whitespace()).join(" "); repeat as usize].join(" ");
    keys::for_names(&repeated)?;
    let times = if repeat > 1 { format!(" {repeat} times") } else { String::new() };
    Ok(Input::new(Action::Keys(repeated), format!("press {names}{times}")))
}

fn picture(area: Option<proto::Area>, size: PictureSize, format: PictureFormat) -> Step {
    Step::Picture(proto::ScreenshotRequest { area, size: Some(size), ..picture_request(format) }, format)
}

fn chord(names: &str) -> Result<String> {
    keys::for_chord(names)?;
    Ok(names.to_owned())
}

fn duration(seconds: f64, most: u64) -> Result<Duration> {
    in_range("seconds", seconds, 0.0, most as f64).map(|()| Duration::from_secs_f64(seconds.abs()))
}

fn in_range<T: PartialOrd + std::fmt::Display>(name: &str, value: T, least: T, most: T) -> Result<()> {
    if value >= least && value <= most {
        return Ok(());
    }
    Err(Error::invalid(format!("{name} must be from {least} to {most}, not {value}.")))
}
