//! Watches for the reasons to leave a sandbox that should run: a request, its idle limit, or its maximum life.

use std::time::Duration;

use pols_api::{DesiredState, Status, Timestamp, text::duration_in_words};
use pols_store::sandboxes::SandboxRow;
use tokio::sync::watch;

use super::{Task, step::Transition};
use crate::Result;

/// For a sandbox that has either limit, and after a failed read.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

impl Task {
    /// Resolves once the sandbox is to stop, restart or go. A failure of the database changes nothing.
    pub(super) async fn until_stop_is_due(&self, mut wakeups: watch::Receiver<()>) {
        loop {
            let must_poll = match self.check_row().await {
                Ok(row) if matches!(row.status, Status::Stopping | Status::Deleting) => return,
                Ok(row) => row.idle_stop_seconds.or(row.max_life_seconds).is_some(),
                Err(error) => {
                    tracing::warn!(sandbox = %self.handle.id, "will try again to check its limits: {error:#}");
                    true
                }
            };
            tokio::select! {
                _ = wakeups.changed() => {}
                () = tokio::time::sleep(POLL_INTERVAL), if must_poll => {}
            }
        }
    }

    /// Passes the row's generation on, and ends the sandbox if it is past a limit.
    async fn check_row(&self) -> Result<SandboxRow> {
        let mut row = self.read_row().await?;
        let generation = row.config_generation;
        self.handle
            .generations
            .stored
            .send_if_modified(|stored| std::mem::replace(stored, generation) != generation);
        if let Some(reason) =
            self.overdue(&row).filter(|_| !matches!(row.status, Status::Stopping | Status::Deleting))
        {
            let end = match row.ephemeral {
                true => Transition::to(DesiredState::Deleted, Status::Deleting, &reason),
                false => Transition::to(DesiredState::Stopped, Status::Stopping, &reason),
            };
            self.record(&mut row, end).await?;
        }
        Ok(row)
    }

    fn overdue(&self, sandbox: &SandboxRow) -> Option<String> {
        let now = Timestamp::now();
        if sandbox.stops_at().is_some_and(|end| end <= now) {
            return Some(format!(
                "It reached its maximum life of {}.",
                duration_in_words(sandbox.max_life_seconds?)
            ));
        }
        let limit = sandbox.idle_stop_seconds?;
        let last = self.handle.last_activity().filter(|last| !last.ongoing)?;
        (last.at.plus_seconds(limit.into()) <= now)
            .then(|| format!("It was idle for {}. Last activity: {}.", duration_in_words(limit), last.what))
    }
}
