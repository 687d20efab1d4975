//! Pauses a sandbox's machine, waits beside it, and lets it go on.

use std::{sync::atomic::Ordering, time::Duration};

use futures::future::OptionFuture;
use pols_api::{DesiredState, Status};
use pols_driver::{ErrorKind, MachineState, MemoryKey, Runtime};
use pols_store::{sandboxes::SandboxRow, tokens::Purpose};
use tokio::sync::watch;

use super::{Task, step::Transition};
use crate::Result;

/// Finds a machine that has ended while it had no channel.
const STATE_POLL: Duration = Duration::from_secs(30);
/// A channel closes a moment before its machine counts as ended.
const EXIT_DELAY: Duration = Duration::from_millis(500);
/// Stays as its last error once it runs again.
pub(super) const PAUSE_FAILED: &str = "It could not be paused, and goes on running";

impl Task {
    pub(super) async fn pause(&self, driver: &dyn Runtime, row: &mut SandboxRow) -> Result<()> {
        self.handle.begin_pause();
        match driver.pause(&row.id, &self.memory_key()).await {
            Ok(held_bytes) => {
                row.held_memory_bytes = held_bytes;
                self.advance(row, Status::Paused, None).await
            }
            Err(error) if error.kind == ErrorKind::NotRunning => Err(error.into()),
            Err(error) => {
                let error = format!("{PAUSE_FAILED}: {error}.");
                self.record(row, Transition::after_error(DesiredState::Running, Status::Resuming, &error))
                    .await
            }
        }
    }

    /// Returns once the sandbox is to run, stop or go, or its machine has ended.
    pub(super) async fn wait_while_paused(
        &self,
        driver: &dyn Runtime,
        row: &SandboxRow,
        wakeups: watch::Receiver<()>,
    ) {
        let channel = self.kept_links.lock().as_ref().and_then(|links| links.connection().cloned());
        let has_ended = async {
            let closed = OptionFuture::from(channel.as_ref().map(|channel| channel.closed()));
            tokio::select! {
                Some(()) = closed => {
                    self.drop_kept_links();
                    tokio::time::sleep(EXIT_DELAY).await;
                }
                () = async {
                    tokio::time::sleep(STATE_POLL).await;
                    while driver.state(&row.id).await.is_ok_and(|state| state == MachineState::Running) {
                        tokio::time::sleep(STATE_POLL).await;
                    }
                } => {}
            }
        };
        let kept_generation = self.kept_links.lock().as_ref().map(|links| links.generation);
        let mut generations = self.handle.generations.stored.subscribe();
        let is_outdated = async {
            drop(generations.wait_for(|stored| kept_generation.is_some_and(|kept| *stored > kept)).await);
        };
        tokio::select! {
            biased;
            _ = self.until_change_is_due(driver, Some(row), wakeups) => {}
            // Its connections were allowed by rules that may have changed.
            () = is_outdated => self.drop_kept_links(),
            () = has_ended => {}
        }
    }

    pub(super) async fn resume(
        &self,
        driver: &dyn Runtime,
        row: &mut SandboxRow,
        wakeups: watch::Receiver<()>,
    ) -> Result<()> {
        self.handle.has_resumed.store(true, Ordering::Relaxed);
        match driver.resume(&row.id, &self.memory_key()).await {
            Ok(()) => self.monitor(driver, row, wakeups).await,
            Err(error)
                if matches!(error.kind, ErrorKind::NotRunning | ErrorKind::Waiting | ErrorKind::TimedOut) =>
            {
                Err(error.into())
            }
            Err(error) => {
                let error = format!(
                    "It could not be resumed: {error}. Try again, or stop it, which ends its processes and keeps its disk."
                );
                self.record(row, Transition::after_error(DesiredState::Paused, Status::Paused, &error)).await
            }
        }
    }

    pub(super) fn drop_kept_links(&self) {
        if self.kept_links.lock().take().is_some() {
            self.supervisor.gateway.detach(&self.handle.id);
        }
    }

    fn memory_key(&self) -> MemoryKey {
        MemoryKey(self.supervisor.store.signer().derive_key(Purpose::SavedMemory, self.handle.id.as_str()))
    }
}
