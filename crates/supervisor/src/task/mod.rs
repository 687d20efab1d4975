//! The task of one sandbox: it reads the row, observes the machine, takes one step, and starts over.
//!
//! Every step can be repeated, so recovery after a crash is the same path as any other.

mod agent_setup;
mod boot;
mod configure;
mod monitor;
mod pause;
mod restore;
mod step;
mod time_limits;

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

pub(crate) use boot::limits_of;
pub(crate) use configure::{attach_to_gateway, common_configuration};
use monitor::Links;
use parking_lot::Mutex;
use pols_api::{DesiredState, Status, Timestamp};
use pols_driver::{Exit, MachineState, Runtime};
use pols_store as store;
use pols_store::{
    Transaction,
    events::NewEvent,
    sandboxes::{SandboxRow, State},
};
use step::{Action, Desired, Observed, Transition};
use tokio::sync::watch;

use crate::{Handle, Result, Supervisor};

const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(5);
const COPY_POLL: Duration = Duration::from_millis(100);
/// Keeps a guest that reboots or hangs up in a loop from costing a core.
const RESTART_PAUSE: Duration = Duration::from_millis(200);
/// A node that has refused a sandbox may do so again at once.
const EVICTION_PAUSE: Duration = Duration::from_secs(2);

struct Task {
    supervisor: Supervisor,
    handle: Handle,
    was_up: AtomicBool,
    /// Of a sandbox that is paused in memory.
    kept_links: Mutex<Option<Links>>,
}

/// Whether a step leaves more to do.
enum Progress {
    Again,
    AtRest,
}

pub(crate) async fn run(supervisor: Supervisor, handle: Handle) {
    let task = Task { supervisor, handle, was_up: AtomicBool::default(), kept_links: Mutex::default() };
    let (mut wakeups, mut pause) = (task.handle.wakeups.subscribe(), FIRST_RETRY_PAUSE);
    loop {
        wakeups.mark_unchanged();
        match task.step().await {
            Ok(Progress::Again) => pause = FIRST_RETRY_PAUSE,
            Ok(Progress::AtRest) => {
                // Under the lock that a wake-up takes, so that none is lost.
                let mut handles = task.supervisor.handles.lock();
                if !wakeups.has_changed().unwrap_or(false) {
                    handles.remove(&task.handle.id);
                    return;
                }
            }
            Err(error) => {
                tracing::warn!(sandbox = %task.handle.id, "will try again: {error:#}");
                let _ = tokio::time::timeout(pause, wakeups.changed()).await;
                pause = LONGEST_RETRY_PAUSE.min(pause * 2);
            }
        }
    }
}

impl Task {
    async fn step(&self) -> Result<Progress> {
        let wakeups = self.handle.wakeups.subscribe();
        let row = &mut self.read_row().await?;
        if matches!(row.status, Status::Stopped | Status::Deleted) {
            return Ok(Progress::AtRest);
        }
        let driver = match self.supervisor.drivers.of(row.runtime) {
            Ok(driver) => driver,
            // Only a restart brings the driver, and then every sandbox goes on from where it is.
            Err(error) => {
                let status = if row.status == Status::Running { Status::Starting } else { row.status };
                return self.advance(row, status, Some(error.message)).await.map(|()| Progress::AtRest);
            }
        };
        let machine = driver.state(&row.id).await;
        let observed = self.observe(row, machine.clone().ok()).await?;
        let desired = Desired {
            state: row.desired_state,
            status: row.status,
            disk_made: row.disk_made,
            is_uncopied_fork: row.is_uncopied_fork(),
            has_restore: row.restore().is_some(),
        };
        let action = step::next(desired, &observed);
        if !action.keeps_processes() {
            if self.handle.is_paused() {
                self.drop_kept_links();
                self.handle.forget_boot();
            }
            self.handle.release_lease().await?;
            if row.status != Status::Creating {
                self.handle.cut_off_commands().await?;
            }
        }
        match action {
            Action::Idle => return Ok(Progress::AtRest),
            Action::ObserveAgain => drop(machine?),
            Action::MakeDisk if row.status == Status::Stopping => self.make_disk(driver, row).await?,
            Action::MakeDisk => self.cancel_on_stop(driver, wakeups, self.make_disk(driver, row)).await?,
            Action::Start => self.cancel_on_stop(driver, wakeups, self.start(driver, row)).await?,
            Action::Monitor => self.monitor(driver, row, wakeups).await?,
            Action::Pause => self.pause(driver, row).await?,
            Action::WaitWhilePaused => self.wait_while_paused(driver, row, wakeups).await,
            Action::Resume => self.resume(driver, row, wakeups).await?,
            // If it ended while the server was away, nobody knows when.
            Action::EndRun => self.end_run(observed.was_up.then(Timestamp::now)).await?,
            Action::Record(transition) => {
                let is_eviction = matches!(observed.machine, Some(MachineState::Stopped(Exit::Evicted(_))));
                self.record(row, transition).await?;
                self.was_up.store(false, Ordering::Relaxed);
                tokio::time::sleep(if is_eviction { EVICTION_PAUSE } else { RESTART_PAUSE }).await;
            }
            Action::Stop { then } => self.finish(row, driver.stop(&self.handle.id).await, then).await?,
            Action::Restore => self.restore(driver, row).await?,
            Action::WaitForCopy => tokio::time::sleep(COPY_POLL).await,
            Action::Delete => {
                self.supervisor.gateway.remove_sandbox(&row.id);
                self.supervisor.checkpoints.drop_idle_reader(&row.id);
                self.finish(row, driver.delete(&self.handle.id).await, Status::Deleted).await?;
            }
        }
        Ok(Progress::Again)
    }

    async fn read_row(&self) -> Result<SandboxRow> {
        Ok(store::sandboxes::get(&mut self.supervisor.store.read(), &self.handle.id).await?)
    }

    async fn observe(&self, row: &SandboxRow, machine: Option<MachineState>) -> Result<Observed> {
        let db = &mut self.supervisor.store.read();
        let may_have_ended = row.disk_made && machine != Some(MachineState::Running);
        Ok(Observed {
            machine,
            was_up: self.was_up.load(Ordering::Relaxed),
            run_is_open: may_have_ended && store::usage::has_open_run(db, &row.id).await?,
            is_being_copied: row.status == Status::Deleting
                && store::sandboxes::is_being_copied(db, row.id.as_str()).await?,
        })
    }

    /// Cuts `work` off once the sandbox is to stop or go.
    async fn cancel_on_stop(
        &self,
        driver: &dyn Runtime,
        wakeups: watch::Receiver<()>,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        tokio::select! {
            outcome = work => outcome,
            _ = self.until_change_is_due(driver, None, wakeups) => Ok(()),
        }
    }

    /// Stores what came of a stop or a deletion. One that failed is tried again.
    async fn finish(
        &self,
        row: &mut SandboxRow,
        outcome: pols_driver::Result<()>,
        reached: Status,
    ) -> Result<()> {
        self.was_up.store(false, Ordering::Relaxed);
        let Err(error) = outcome else { return self.advance(row, reached, None).await };
        self.advance(row, row.status, Some(error.message.clone())).await?;
        Err(error.into())
    }

    async fn end_run(&self, at: Option<Timestamp>) -> Result<()> {
        let mut tx = self.supervisor.store.begin().await?;
        store::usage::end_run(&mut tx, &self.handle.id, at).await?;
        Ok(tx.commit().await?)
    }

    /// Stores the status that a step has reached, if it is news.
    async fn advance(&self, row: &mut SandboxRow, status: Status, error: Option<String>) -> Result<()> {
        if (status, &error) == (row.status, &row.last_error) {
            return Ok(());
        }
        let (desired, is_error) = (row.desired_state, error.is_some());
        self.record(row, Transition { desired, status, reason: error.unwrap_or_default(), is_error }).await
    }

    /// Does nothing if a request has changed the state since `row` was read. Otherwise it updates `row`, and
    /// stores its `held_memory_bytes` and any `wake_block` too.
    async fn record(&self, row: &mut SandboxRow, transition: Transition) -> Result<()> {
        let Transition { desired, status, reason, is_error } = transition;
        let mut tx = self.supervisor.store.begin().await?;
        let mut stored = store::sandboxes::get(&mut tx, &row.id).await?;
        if (stored.desired_state, stored.status) != (row.desired_state, row.status) {
            return Ok(());
        }
        if desired != stored.desired_state && desired != DesiredState::Running && !is_error {
            stored.stop_reason = Some(reason.clone());
        }
        stored.held_memory_bytes = row.held_memory_bytes;
        stored.wake_block = stored.wake_block.or(row.wake_block);
        let last_error = is_error.then(|| reason.clone());
        store::sandboxes::set_state(&mut tx, &mut stored, State { desired, status, last_error }).await?;
        self.supervisor.start_run(&mut tx, &stored).await?;
        if status.is_settled() || !reason.is_empty() {
            store::events::insert(
                &mut tx,
                &NewEvent::new(&row.org_id, Some(&row.id), status.into(), &reason),
            )
            .await?;
        }
        tx.commit().await?;
        *row = stored;
        Ok(())
    }
}

impl Supervisor {
    /// Meters a sandbox that is running or paused, unless it is being metered.
    async fn start_run(&self, tx: &mut Transaction, sandbox: &SandboxRow) -> Result<()> {
        let resources = sandbox.resources_in_force();
        let price = match sandbox.status {
            Status::Running => self.prices.micros_per_hour(resources),
            Status::Paused => self.prices.micros_per_paused_hour(resources, sandbox.held_memory_bytes),
            _ => return Ok(()),
        };
        Ok(store::usage::start_run(tx, sandbox, price).await?)
    }
}
