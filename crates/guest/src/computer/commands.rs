//! `pols-computer` and `pols-browser`: this same binary under other names, for use inside the sandbox.

use std::fs;
use std::io::{IsTerminal, Write, stdout};
use std::os::unix::fs::symlink;

use anyhow::{Context as _, anyhow, bail, ensure};
use pols_channel::proto::computer_action::Action;
use pols_channel::proto::*;
use tonic::Status;

use super::{Computer, browser};
use crate::error::{Context, Result};
use crate::machine::Machine;

const COMPUTER_USAGE: &str = "\
Takes screenshots of the desktop, and works its mouse and keyboard.

Usage: pols-computer screenshot FILE [MAX_WIDTH]    PNG, or JPEG for .jpg; - is standard output
       pols-computer click X Y [left|middle|right]
       pols-computer double-click X Y
       pols-computer move X Y
       pols-computer drag X Y TO_X TO_Y
       pols-computer scroll X Y up|down|left|right [CLICKS]
       pols-computer type TEXT
       pols-computer key KEY...                     such as ctrl+l, or Escape Tab Tab";

const BROWSER_USAGE: &str = "\
Starts the desktop's browser with DevTools, unless it is running, and prints its WebSocket URL.

Usage: pols-browser [URL...]";

/// Leaves alone any program of the user's that has the name.
pub fn link_commands(machine: &Machine) -> Result<()> {
    let directory = machine.path("/usr/local/bin");
    for link in ["pols", "pols-computer", "pols-browser"].map(|name| directory.join(name)) {
        if link.symlink_metadata().is_err() {
            fs::create_dir_all(&directory)
                .and_then(|()| symlink(crate::PROGRAM, &link))
                .cannot_on("create", &link)?;
        }
    }
    Ok(())
}

pub async fn computer_command(arguments: &[&str]) -> anyhow::Result<()> {
    let computer = Computer::new(Machine::new("/".into(), None).into());
    let action = match *arguments {
        ["-h" | "--help"] => return Ok(writeln!(stdout(), "{COMPUTER_USAGE}")?),
        ["screenshot", file] => return save_screenshot(&computer, file, 0).await,
        ["screenshot", file, max_width] => return save_screenshot(&computer, file, number(max_width)?).await,
        ["click", x, y] => click(x, y, "left", 1)?,
        ["click", x, y, button] => click(x, y, button, 1)?,
        ["double-click", x, y] => click(x, y, "left", 2)?,
        ["move", x, y] => Action::Move(Point { x: number(x)?, y: number(y)? }),
        ["drag", x, y, to_x, to_y] => {
            Action::Drag(Drag { from: point(x, y)?, to: point(to_x, to_y)?, via: Vec::new() })
        }
        ["scroll", x, y, direction] => scroll(x, y, direction, 3)?,
        ["scroll", x, y, direction, clicks] => scroll(x, y, direction, number(clicks)?)?,
        ["type", text] | ["type", "--", text] => Action::Text(text.into()),
        ["key", ref keys @ ..] => Action::Keys(keys.join(" ")),
        _ => bail!(COMPUTER_USAGE),
    };
    computer.act(ComputerAction { action: Some(action), hold: String::new() }).await.map_err(plain)
}

pub async fn browser_command(urls: &[&str]) -> anyhow::Result<()> {
    if let ["-h" | "--help"] = urls {
        return Ok(writeln!(stdout(), "{BROWSER_USAGE}")?);
    }
    ensure!(!urls.iter().any(|url| url.starts_with('-')), BROWSER_USAGE);
    let Browser { port, websocket_path } =
        browser::open(&Machine::new("/".into(), None), urls).await.map_err(plain)?;
    Ok(writeln!(stdout(), "ws://127.0.0.1:{port}{websocket_path}")?)
}

async fn save_screenshot(computer: &Computer, file: &str, max_width: u32) -> anyhow::Result<()> {
    ensure!(file != "-" || !stdout().is_terminal(), "a picture would garble the terminal; name a file");
    let jpeg = file.ends_with(".jpg") || file.ends_with(".jpeg");
    let request =
        ScreenshotRequest { max_width, jpeg, start_desktop: true, settle: true, ..Default::default() };
    let image = computer.screenshot(request).await.map_err(plain)?;
    let written = if file == "-" { stdout().write_all(&image) } else { fs::write(file, image) };
    written.cannot_on("write", file).map_err(plain)
}

fn click(x: &str, y: &str, button: &str, count: u32) -> anyhow::Result<Action> {
    let button = MouseButton::from_str_name(&format!("MOUSE_BUTTON_{}", button.to_uppercase()));
    let button = button.context("the button is left, middle or right")?.into();
    Ok(Action::Click(Click { at: point(x, y)?, button, count }))
}

fn scroll(x: &str, y: &str, direction: &str, clicks: u32) -> anyhow::Result<Action> {
    let direction = ScrollDirection::from_str_name(&format!("SCROLL_DIRECTION_{}", direction.to_uppercase()));
    let direction = direction.context("the direction is up, down, left or right")?.into();
    Ok(Action::Scroll(Scroll { at: point(x, y)?, direction, clicks }))
}

fn point(x: &str, y: &str) -> anyhow::Result<Option<Point>> {
    Ok(Some(Point { x: number(x)?, y: number(y)? }))
}

fn number(word: &str) -> anyhow::Result<u32> {
    word.parse().map_err(|_| anyhow!("{word:?} is not a whole number from 0 up"))
}

fn plain(status: Status) -> anyhow::Error {
    anyhow!("{}", status.message())
}
