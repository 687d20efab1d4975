use std::ops::RangeInclusive;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use pols_channel::proto::{ButtonChange, Click, Drag, MouseButton, Point, Scroll, ScrollDirection};
use tonic::Status;
use x11rb::protocol::xproto::{BUTTON_PRESS_EVENT, BUTTON_RELEASE_EVENT, MOTION_NOTIFY_EVENT};
use x11rb::protocol::xtest::ConnectionExt;

use super::display::Display;

const LEFT_BUTTON: u8 = 1;
const LAST_BUTTON: u8 = 9;
/// Programs tell a click from a drag, and one click from two, by time and by the path between.
const PAUSE: Duration = Duration::from_millis(15);
/// For a whole drag, unless its path has more points.
const DRAG_STEPS: usize = 16;

pub fn click(display: &Display, click: Click) -> Result<()> {
    tap(display, click.at, number_of(click.button()), click.count.max(1), 1..=3)
}

pub fn scroll(display: &Display, scroll: Scroll) -> Result<()> {
    let button = match scroll.direction() {
        ScrollDirection::Up => 4,
        ScrollDirection::Down => 5,
        ScrollDirection::Left => 6,
        ScrollDirection::Right => 7,
    };
    tap(display, scroll.at, button, scroll.clicks, 1..=50)
}

/// While a button is down it goes by steps, as a drag does.
pub fn go_to(display: &Display, point: Option<Point>) -> Result<()> {
    let Some(point) = point else { return Ok(()) };
    let (to, (from, is_dragging)) = (on_screen(display, point)?, display.pointer()?);
    if is_dragging {
        glide(display, [from.x as i32, from.y as i32], to, DRAG_STEPS)
    } else {
        move_to(display, to)
    }
}

pub fn change_button(display: &Display, change: ButtonChange) -> Result<()> {
    go_to(display, change.at)?;
    display.input(
        if change.down { BUTTON_PRESS_EVENT } else { BUTTON_RELEASE_EVENT },
        number_of(change.button()),
    )?;
    pause(display)
}

pub fn drag(display: &Display, Drag { from, via, to }: Drag) -> Result<()> {
    let ends = from.zip(to).ok_or_else(|| Status::invalid_argument("give both ends of the drag"))?;
    let path = [ends.0].into_iter().chain(via).chain([ends.1]).map(|point| on_screen(display, point));
    let path = path.collect::<Result<Vec<_>>>()?;
    move_to(display, path[0])?;
    display.input(BUTTON_PRESS_EVENT, LEFT_BUTTON)?;
    pause(display)?;
    for leg in path.windows(2).take_while(|_| !display.is_abandoned()) {
        glide(display, leg[0], leg[1], DRAG_STEPS.div_ceil(path.len() - 1))?;
    }
    display.input(BUTTON_RELEASE_EVENT, LEFT_BUTTON)?;
    display.sync()
}

/// The X server ignores this for a button that is up, or that a viewer holds.
pub fn release_all(display: &Display) -> Result<()> {
    (LEFT_BUTTON..=LAST_BUTTON).try_for_each(|button| display.input(BUTTON_RELEASE_EVENT, button))
}

fn number_of(button: MouseButton) -> u8 {
    match button {
        MouseButton::Left => LEFT_BUTTON,
        MouseButton::Middle => 2,
        MouseButton::Right => 3,
        MouseButton::Back => 8,
        MouseButton::Forward => LAST_BUTTON,
    }
}

fn tap(
    display: &Display,
    at: Option<Point>,
    button: u8,
    times: u32,
    allowed: RangeInclusive<u32>,
) -> Result<()> {
    let (least, most) = (allowed.start(), allowed.end());
    ensure!(
        allowed.contains(&times),
        Status::invalid_argument(format!("give from {least} to {most} clicks, not {times}"))
    );
    go_to(display, at)?;
    for _ in 0..times {
        display.input(BUTTON_PRESS_EVENT, button)?;
        display.input(BUTTON_RELEASE_EVENT, button)?;
        pause(display)?;
    }
    Ok(())
}

fn on_screen(display: &Display, Point { x, y }: Point) -> Result<[i32; 2]> {
    let Display { width, height, .. } = *display;
    let outside =
        format!("({x}, {y}) is outside the desktop, which is {width}x{height} and starts at (0, 0)");
    ensure!(x < width.into() && y < height.into(), Status::invalid_argument(outside));
    Ok([x as i32, y as i32])
}

fn glide(display: &Display, from: [i32; 2], to: [i32; 2], steps: usize) -> Result<()> {
    let steps = steps as i32;
    let at = |step| [0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * step / steps);
    (1..=steps).try_for_each(|step| move_to(display, at(step)))
}

fn move_to(display: &Display, [x, y]: [i32; 2]) -> Result<()> {
    display.x.xtest_fake_input(MOTION_NOTIFY_EVENT, 0, 0, display.root, x as i16, y as i16, 0)?;
    pause(display)
}

fn pause(display: &Display) -> Result<()> {
    display.sync()?;
    sleep(PAUSE);
    Ok(())
}
