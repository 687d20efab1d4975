//! Watches for the reasons to leave what a sandbox is doing: a request, an idle limit, or its maximum life.
//!
//! Both the idle stop and the maximum life go on counting while it is paused.

use std::time::{Duration, Instant};

use pols_api::{DesiredState, Status, Timestamp, WakeBlock, text::duration_in_words};
use pols_driver::Runtime;
use pols_store::sandboxes::SandboxRow;
use tokio::sync::watch;

use super::{Task, step::Transition};
use crate::Result;

/// After a failed read, and for a limit that cannot be judged yet.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// The host's clock can be set.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// Samples are too far apart to show what began a moment ago.
const CPU_MEASURING_TIME: Duration = Duration::from_millis(500);

impl Task {
    /// Resolves, with its status, once the sandbox is to pause, resume, stop, restart or go. `since` is the row
    /// whose pause or resume is being carried out. A failure of the database changes nothing.
    pub(super) async fn until_change_is_due(
        &self,
        driver: &dyn Runtime,
        since: Option<&SandboxRow>,
        mut wakeups: watch::Receiver<()>,
    ) -> Status {
        let since = since.map(|row| (row.status, row.status_changed_at));
        let is_due = |row: &SandboxRow| match row.status {
            Status::Stopping | Status::Deleting | Status::Pausing => true,
            Status::Resuming => since != Some((row.status, row.status_changed_at)),
            _ => false,
        };
        loop {
            let wait = match self.check_row(driver).await {
                Ok(row) if is_due(&row) => return row.status,
                Ok(row) => self.time_to_next_limit(&row),
                Err(error) => {
                    tracing::warn!(sandbox = %self.handle.id, "will try again to check its limits: {error:#}");
                    Some(RETRY_PAUSE)
                }
            };
            tokio::select! {
                _ = wakeups.changed() => {}
                () = tokio::time::sleep(wait.unwrap_or_default()), if wait.is_some() => {}
            }
        }
    }

    /// Passes the row's generation on, and ends or pauses the sandbox if it is past a limit.
    async fn check_row(&self, driver: &dyn Runtime) -> Result<SandboxRow> {
        let mut row = self.read_row().await?;
        let generation = row.config_generation;
        *self.handle.resources.lock() = row.resources_in_force();
        self.handle
            .generations
            .stored
            .send_if_modified(|stored| std::mem::replace(stored, generation) != generation);
        if matches!(row.status, Status::Stopping | Status::Deleting) {
            return Ok(row);
        }
        let has_come = |time: Option<Timestamp>| time.is_some_and(|time| time <= Timestamp::now());
        if has_come(row.stops_at()) {
            let life = duration_in_words(row.max_life_seconds.unwrap_or(0));
            // An agent that shortens the life must not get round a person's pause.
            row.wake_block.get_or_insert(WakeBlock::MaxLife);
            self.end(&mut row, &format!("It reached its maximum life of {life}.")).await?;
        } else if has_come(self.idle_stop_at(&row)) {
            let reason = self.idle_reason(row.idle_stop_seconds);
            self.end(&mut row, &reason).await?;
        } else if has_come(self.idle_pause_at(&row)) && !self.is_cpu_busy(driver).await? {
            row = self.read_row().await?;
            self.pause_if_quiet(&mut row).await?;
        }
        Ok(row)
    }

    async fn end(&self, row: &mut SandboxRow, reason: &str) -> Result<()> {
        let end = match row.ephemeral {
            true => Transition::to(DesiredState::Deleted, Status::Deleting, reason),
            false => Transition::to(DesiredState::Stopped, Status::Stopping, reason),
        };
        self.record(row, end).await
    }

    async fn pause_if_quiet(&self, row: &mut SandboxRow) -> Result<()> {
        let limit = row.idle_pause_seconds.filter(|_| row.status == Status::Running);
        if !limit.is_some_and(|seconds| self.handle.begin_pause_if_quiet(seconds)) {
            return Ok(());
        }
        let pausing = Transition::to(DesiredState::Paused, Status::Pausing, &self.idle_reason(limit));
        let recorded = self.record(row, pausing).await;
        if row.status != Status::Pausing {
            self.handle.end_pause();
        }
        recorded
    }

    async fn is_cpu_busy(&self, driver: &dyn Runtime) -> Result<bool> {
        let (before, began) = (driver.usage_of(&self.handle.id).await?, Instant::now());
        tokio::time::sleep(CPU_MEASURING_TIME).await;
        let Some((before, after)) = before.zip(driver.usage_of(&self.handle.id).await?) else {
            return Ok(true);
        };
        let used = u128::from(after.cpu_nanos.saturating_sub(before.cpu_nanos));
        Ok(self.handle.note_cpu((used * 1000 / began.elapsed().as_nanos()).try_into().unwrap_or(u32::MAX)))
    }

    fn idle_reason(&self, limit: Option<u32>) -> String {
        let last = self.handle.last_activity().map(|last| format!(" Last activity: {}.", last.what));
        format!("It was idle for {}.{}", duration_in_words(limit.unwrap_or(0)), last.unwrap_or_default())
    }

    fn idle_stop_at(&self, row: &SandboxRow) -> Option<Timestamp> {
        // A server that has restarted knows only when the pause began.
        let paused_at = (row.status == Status::Paused).then_some(row.status_changed_at);
        let since = self.handle.last_activity().map(|last| last.at).or(paused_at)?;
        Some(since.plus_seconds(row.idle_stop_seconds.filter(|_| row.status != Status::Resuming)?.into()))
    }

    fn idle_pause_at(&self, row: &SandboxRow) -> Option<Timestamp> {
        let limit = row.idle_pause_seconds.filter(|_| row.status == Status::Running)?;
        Some(self.handle.quiet_since()?.plus_seconds(limit.into()))
    }

    /// `None` for a sandbox that has no limit. Use only ever puts a limit off.
    fn time_to_next_limit(&self, row: &SandboxRow) -> Option<Duration> {
        let idle_pause = row.idle_pause_seconds.filter(|_| row.status != Status::Paused);
        let limits = [
            (row.max_life_seconds, row.stops_at()),
            (row.idle_stop_seconds, self.idle_stop_at(row)),
            (idle_pause, self.idle_pause_at(row)),
        ];
        let wait = |(limit, due): (Option<u32>, Option<Timestamp>)| {
            let left = due.map(|due| due.since(Timestamp::now())).filter(|left| !left.is_zero());
            limit.map(|_| left.unwrap_or(RETRY_PAUSE).min(LONGEST_SLEEP))
        };
        limits.into_iter().filter_map(wait).min()
    }
}
