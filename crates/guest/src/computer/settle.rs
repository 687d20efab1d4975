//! Waits until the screen shows what the last action did.

use std::time::{Duration, Instant};

use anyhow::Result;
use x11rb::protocol::screensaver::ConnectionExt as _;

use super::damage::Damage;
use super::display::Display;

/// Shorter than the blink of a caret.
const QUIET: Duration = Duration::from_millis(250);
/// How long a program gets to begin drawing after an input.
const REACTION: Duration = Duration::from_millis(500);
const RECENT_INPUT: Duration = Duration::from_secs(2);
/// A screen that never rests is taken as it is after this long.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// A screen that has been left alone costs no wait: it is taken at once, and again only if it changed meanwhile.
pub fn settled<T>(display: &Display, take: impl Fn() -> Result<T>) -> Result<T> {
    let (damage, began) = (Damage::watch(display)?, Instant::now());
    let idle = display.x.screensaver_query_info(display.root).ok().and_then(|info| info.reply().ok());
    let idle = idle.map_or(Duration::MAX, |info| Duration::from_millis(info.ms_since_user_input.into()));
    if idle >= RECENT_INPUT {
        let taken = take()?;
        if damage.next(Some(began))?.is_empty() {
            return Ok(taken);
        }
    }
    let mut quiet_at = Instant::now() + QUIET.max(REACTION.saturating_sub(idle));
    while began.elapsed() < LONGEST_WAIT && !damage.next(Some(quiet_at))?.is_empty() {
        quiet_at = Instant::now() + QUIET;
        std::thread::sleep(QUIET / 10);
    }
    take()
}
