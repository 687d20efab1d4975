//! Takes a checkpoint between steps, if something was written.
//!
//! No step waits for one as a rule. A checkpoint that a step overtakes could hold half of that step, so it is
//! thrown away, and the two steps share the next.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use pols_api::{CheckpointKind, SandboxId};
use pols_driver::DiskVersion;
use pols_store as store;
use pols_store::sandboxes::SandboxRow;

use super::{Checkpoints, Locked, PerSandbox, check_can_be_taken};
use crate::Result;

/// A script's next step comes sooner than this, and an agent's much later.
const QUIET_TIME: Duration = Duration::from_millis(40);
/// Steps that never leave a gap still get a checkpoint this often, for which one of them waits briefly.
const LONGEST_GAP: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_CATCH_UP: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Steps {
    /// Rises when one begins or ends.
    count: u64,
    /// By the count at its beginning.
    open: BTreeMap<u64, Instant>,
    count_at_last_end: u64,
    has_worker: bool,
    is_holding_back: bool,
}

impl Steps {
    /// How long a checkpoint must still wait. A step that has long run beside others counts as a background program.
    fn time_to_gap(&self) -> Duration {
        match self.open.last_key_value() {
            None => Duration::ZERO,
            Some((count, _)) if *count > self.count_at_last_end => Duration::MAX,
            Some((_, began)) => LONGEST_GAP.saturating_sub(began.elapsed()),
        }
    }
}

/// A command, a change to a file or input to the desktop, from its beginning until this is dropped.
pub struct Step {
    checkpoints: Checkpoints,
    id: SandboxId,
    shared: Arc<PerSandbox>,
    count: u64,
}

impl Checkpoints {
    pub async fn begin_step(&self, id: &SandboxId) -> Step {
        let shared = self.of(id);
        let mut steps = shared.steps.subscribe();
        let _ = tokio::time::timeout(LONGEST_WAIT, steps.wait_for(|steps| !steps.is_holding_back)).await;
        self.begin_step_at_once(id)
    }

    /// For an agent inside, whose next step can follow at once: waits until the last has its checkpoint.
    pub async fn until_caught_up(&self, id: &SandboxId) {
        let shared = self.of(id);
        let mut steps = shared.steps.subscribe();
        let caught_up = steps.wait_for(|steps| !steps.has_worker || !steps.open.is_empty());
        let _ = tokio::time::timeout(LONGEST_CATCH_UP, caught_up).await;
    }

    pub(crate) fn begin_step_at_once(&self, id: &SandboxId) -> Step {
        let (shared, mut count) = (self.of(id), 0);
        shared.steps.send_modify(|steps| {
            steps.count += 1;
            count = steps.count;
            steps.open.insert(count, Instant::now());
        });
        Step { checkpoints: self.clone(), id: id.clone(), shared, count }
    }

    /// Ends once every step that has ended has its checkpoint.
    async fn follow_steps(self, id: SandboxId, shared: Arc<PerSandbox>) {
        let (mut steps, mut due_since) = (shared.steps.subscribe(), Instant::now());
        loop {
            let (count, wait) = {
                let steps = steps.borrow_and_update();
                (steps.count, steps.time_to_gap())
            };
            let is_overdue = due_since.elapsed() > LONGEST_GAP;
            let wait = if is_overdue { wait } else { wait.max(QUIET_TIME) };
            if !wait.is_zero() && tokio::time::timeout(wait, steps.changed()).await.is_ok() {
                continue;
            }
            let is_current = || shared.steps.borrow().count == count;
            shared.steps.send_modify(|steps| steps.is_holding_back = is_overdue);
            let locked = self.lock(&id).await;
            let outcome = locked.take_after_step(is_current).await;
            let mut is_done = false;
            shared.steps.send_modify(|steps| {
                steps.is_holding_back = false;
                is_done = steps.count == count;
                steps.has_worker = !is_done;
            });
            if let Err(error) = locked.after_attempt(outcome).await {
                tracing::warn!(sandbox = %id, "cannot tidy its checkpoints: {error:#}");
            }
            if is_done {
                return;
            }
            due_since = if is_overdue { Instant::now() } else { due_since };
        }
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        let mut had_worker = true;
        self.shared.steps.send_modify(|steps| {
            steps.open.remove(&self.count);
            steps.count += 1;
            steps.count_at_last_end = steps.count;
            had_worker = std::mem::replace(&mut steps.has_worker, true);
        });
        // There is no runtime while the server exits.
        if let Some(runtime) = tokio::runtime::Handle::try_current().ok().filter(|_| !had_worker) {
            runtime.spawn(self.checkpoints.clone().follow_steps(self.id.clone(), self.shared.clone()));
        }
    }
}

#[derive(PartialEq)]
enum Attempt {
    /// It was not wanted, or not now.
    Skipped,
    Overtaken,
    Unchanged,
    Taken,
}

impl Locked {
    async fn take_after_step(&self, is_current: impl Fn() -> bool) -> Result<Attempt> {
        let sandbox = self.row().await?;
        if !sandbox.automatic_checkpoints || check_can_be_taken(&sandbox).is_err() || !is_current() {
            return Ok(Attempt::Skipped);
        }
        let latest = store::checkpoints::latest(&mut self.store().read(), &self.id).await?;
        let version = latest.as_ref().and_then(|latest| latest.disk_version.clone()).map(DiskVersion);
        let taken = self.take_unless(version, true).await?;
        // The last step's event may have been on its way.
        let last_event = self.latest_event().await?;
        if !is_current() {
            return Ok(if taken.is_some() { Attempt::Overtaken } else { Attempt::Skipped });
        }
        let mut tx = self.store().begin().await?;
        let attempt = match (taken, latest) {
            (Some(taken), _) => {
                let taken = super::Taken { last_event, ..taken };
                match taken.insert(&mut tx, &self.id, CheckpointKind::Automatic, None, None).await {
                    Err(error) if error.code == pols_api::ErrorCode::Conflict => {
                        return Ok(Attempt::Overtaken);
                    }
                    inserted => inserted.map(|_| Attempt::Taken)?,
                }
            }
            (None, Some(latest)) => {
                store::checkpoints::extend(&mut tx, &sandbox, &latest.id, last_event).await?;
                Attempt::Unchanged
            }
            (None, None) => Attempt::Skipped,
        };
        Ok(tx.commit().await.map(|()| attempt)?)
    }

    async fn after_attempt(&self, outcome: Result<Attempt>) -> Result<()> {
        let sandbox = self.row().await?;
        match outcome {
            Ok(Attempt::Skipped | Attempt::Unchanged) => Ok(()),
            Ok(Attempt::Overtaken) => self.prune().await,
            Ok(Attempt::Taken) => {
                self.set_error(&sandbox, None).await?;
                self.tidy().await
            }
            Err(_) if check_can_be_taken(&sandbox).is_err() => Ok(()),
            Err(error) => {
                tracing::debug!(sandbox = %self.id, "no automatic checkpoint: {error:#}");
                self.set_error(&sandbox, Some(&error.detail)).await
            }
        }
    }

    async fn set_error(&self, sandbox: &SandboxRow, error: Option<&str>) -> Result<()> {
        if sandbox.checkpoint_error.as_deref() == error {
            return Ok(());
        }
        let mut tx = self.store().begin().await?;
        store::checkpoints::set_error(&mut tx, sandbox, error).await?;
        Ok(tx.commit().await?)
    }
}
