//! Finds out when the focused program has handled the events sent to it.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::xproto::{
    ChangeWindowAttributesAux, ClientMessageEvent, ConnectionExt, EventMask, Window,
};

use super::display::{Display, wait_until};

const FOCUS_TIMEOUT: Duration = Duration::from_secs(5);
/// For a program that gives no sign.
const GUESS: Duration = Duration::from_millis(100);
const STILL_POLLS: u32 = 3;

pub fn wait_until_caught_up(display: &Display) -> Result<()> {
    let window = display.numbers(display.root, "_NET_ACTIVE_WINDOW")?.first().copied().unwrap_or(x11rb::NONE);
    let ping = display.atom("_NET_WM_PING")?;
    if display.numbers(window, "WM_PROTOCOLS")?.contains(&ping) {
        wait_for_pong(display, window, ping)
    } else if let Some(&pid) =
        display.numbers(window, "_NET_WM_PID")?.first().filter(|&&pid| activity(pid).is_some())
    {
        wait_until_asleep(display, pid)
    } else {
        sleep(GUESS);
        Ok(())
    }
}

pub fn wait_for_window_manager(display: &Display) -> Result<()> {
    display
        .numbers(display.root, "_OPENBOX_PID")?
        .first()
        .map_or(Ok(()), |&pid| wait_until_asleep(display, pid))
}

/// The ping queues behind the key events.
fn wait_for_pong(display: &Display, window: Window, ping: u32) -> Result<()> {
    let x = &display.x;
    x.change_window_attributes(
        display.root,
        &ChangeWindowAttributesAux::new().event_mask(EventMask::SUBSTRUCTURE_NOTIFY),
    )?;
    let message = [ping, x.generate_id()?, window, 0, 0];
    x.send_event(
        false,
        window,
        EventMask::NO_EVENT,
        ClientMessageEvent::new(32, window, display.atom("WM_PROTOCOLS")?, message),
    )?;
    x.flush()?;
    wait_until(FOCUS_TIMEOUT, || {
        while let Some(event) = x.poll_for_event()? {
            if matches!(event, Event::ClientMessage(pong) if pong.data.as_data32()[..2] == message[..2]) {
                return Ok(true);
            }
        }
        // The keys may have closed it.
        Ok(x.get_window_attributes(window)?.reply().is_err())
    })
}

/// For xterm and others that answer no ping. With events waiting, it would have been woken.
fn wait_until_asleep(display: &Display, pid: u32) -> Result<()> {
    let (mut last, mut still_polls) = (None, 0);
    wait_until(FOCUS_TIMEOUT, || {
        // If it sleeps only for want of the server's reply, this wakes it.
        display.sync()?;
        let now = activity(pid);
        still_polls =
            if now == last && now.as_ref().is_none_or(|now| now.asleep) { still_polls + 1 } else { 0 };
        last = now;
        Ok(still_polls >= STILL_POLLS)
    })
}

#[derive(PartialEq)]
struct Activity {
    asleep: bool,
    times_slept: String,
}

fn activity(pid: u32) -> Option<Activity> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    Some(Activity {
        asleep: field("State:")?.starts_with(['S', 'Z']),
        times_slept: field("voluntary_ctxt_switches:")?.into(),
    })
}
