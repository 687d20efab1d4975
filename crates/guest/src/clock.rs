//! Time across a pause. A container's clocks run on while it is paused, and a virtual machine's stand still.

use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, Timespec, clock_settime};
use tokio::time::Instant;

use crate::error::{Context, Result};

const STEP: Duration = Duration::from_millis(250);
/// A step that takes longer than this was paused, rather than kept waiting for a CPU.
const LONGEST_STEP: Duration = Duration::from_secs(1);
const TOLERATED_DRIFT: Duration = Duration::from_secs(1);

/// Sleeps for this long, not counting the time for which the sandbox is paused.
pub async fn sleep_while_running(mut left: Duration) {
    while !left.is_zero() {
        let (step, began) = (left.min(STEP), Instant::now());
        tokio::time::sleep(step).await;
        left =
            left.saturating_sub(Some(began.elapsed()).filter(|taken| *taken <= LONGEST_STEP).unwrap_or(step));
    }
}

pub fn now_unix_millis() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

/// Sets a virtual machine's clock if it is behind the host's.
pub fn catch_up(unix_millis: i64) -> Result<()> {
    if !crate::vm::is_vm() || unix_millis - now_unix_millis() < TOLERATED_DRIFT.as_millis() as i64 {
        return Ok(());
    }
    let time = Timespec { tv_sec: unix_millis / 1000, tv_nsec: unix_millis % 1000 * 1_000_000 };
    clock_settime(ClockId::Realtime, time).cannot("set the clock")
}
