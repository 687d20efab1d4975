//! Brings each sandbox to its desired state.
//!
//! ```text
//! creating ─► starting ─► running ─► stopping ─► stopped ─► starting …
//!                 └─► failed ◄─┘                 any state ─► deleting ─► deleted
//! ```
//!
//! A request stores what it wants and nudges the sandbox's task, the only one that calls the
//! runtime for that sandbox. The task reads the row, takes one step and reads it again. Every step
//! can be repeated, so recovery after a crash is the same path as any other.

mod boot;
mod report;
mod timers;

use std::{sync::Arc, time::Duration};

pub(crate) use boot::{boot_patience, limits_of};
use futures::{FutureExt, TryFutureExt};
use pols_api::{Change, DesiredState, SandboxId, Status};

use crate::{
    Control, Result,
    live::Live,
    metering,
    sandboxes::{self, SandboxRow},
    takeover::Desk,
    timeline::{Entry, announce_output},
};

const RETRY_PAUSE: Duration = Duration::from_secs(5);
const COPY_POLL: Duration = Duration::from_millis(100);

/// Whether a step leaves more to do.
#[derive(PartialEq)]
enum Step {
    Again,
    AtRest,
}

impl Control {
    pub(crate) async fn adopt_sandboxes(&self) -> Result<()> {
        let ids: Vec<String> =
            sqlx::query_scalar("SELECT id FROM sandboxes WHERE status NOT IN ('stopped', 'deleted')")
                .fetch_all(self.store.read())
                .await?;
        ids.into_iter().filter_map(|id| id.parse().ok()).for_each(|id| self.reconcile(&id));
        Ok(())
    }

    /// Makes the sandbox's task read its row again, starting the task if the sandbox is at rest.
    pub(crate) fn reconcile(&self, id: &SandboxId) {
        let mut all = self.live.0.lock();
        if let Some(live) = all.get(id) {
            live.nudge.send_replace(());
        } else {
            let live = Arc::new(Live::default());
            all.insert(id.clone(), live.clone());
            tokio::spawn(Reconciler { control: self.clone(), id: id.clone(), live }.run());
        }
    }
}

struct Reconciler {
    control: Control,
    id: SandboxId,
    live: Arc<Live>,
}

impl Reconciler {
    async fn run(self) {
        let mut nudges = self.live.nudge.subscribe();
        loop {
            nudges.mark_unchanged();
            match self.step().await {
                Ok(Step::Again) => {}
                Ok(Step::AtRest) => {
                    // Under the lock that `reconcile` takes, so that no nudge is lost.
                    let mut all = self.control.live.0.lock();
                    if !nudges.has_changed().unwrap_or(false) {
                        all.remove(&self.id);
                        return;
                    }
                }
                Err(error) => {
                    tracing::warn!(sandbox = %self.id, "will try again: {error}");
                    let _ = tokio::time::timeout(RETRY_PAUSE, nudges.changed()).await;
                }
            }
        }
    }

    async fn step(&self) -> Result<Step> {
        let nudges = self.live.nudge.subscribe();
        let mut sandbox = sandboxes::load(self.control.store.read(), &self.id).await?;
        if matches!(sandbox.status, Status::Stopped | Status::Deleted) {
            return Ok(Step::AtRest);
        }
        let runtime = match self.control.runtimes.of(sandbox.runtime) {
            Ok(runtime) => runtime,
            // Only a restart brings the driver, and then every sandbox goes on from where it is.
            Err(error) => {
                let status =
                    if sandbox.status == Status::Running { Status::Starting } else { sandbox.status };
                return self
                    .advance(&mut sandbox, status, Some(error.detail.clone()))
                    .await
                    .map(|()| Step::AtRest);
            }
        };
        let (outcome, reached) = match (sandbox.status, sandbox.desired_state) {
            (Status::Deleting, _)
                if sandboxes::is_being_copied(self.control.store.read(), self.id.as_str()).await? =>
            {
                tokio::time::sleep(COPY_POLL).await;
                return Ok(Step::Again);
            }
            (Status::Deleting, _) => {
                self.control.gateway.remove_sandbox(&self.id);
                (runtime.delete(&self.id).await, Status::Deleted)
            }
            (Status::Stopping, DesiredState::Running) => (runtime.stop(&self.id).await, Status::Starting),
            (Status::Stopping, _) => (runtime.stop(&self.id).await, Status::Stopped),
            _ => {
                let (desk, generation) = (self.desk(&sandbox), sandbox.config_generation);
                desk.hold_privacy(&sandbox);
                let step = tokio::select! {
                    never = desk.converge(generation) => match never {},
                    never = desk.keep_time() => match never {},
                    never = desk.record() => match never {},
                    never = announce_output(&desk) => match never {},
                    step = self.keep_running(runtime, sandbox) => step,
                    unwanted = self.until_unwanted(nudges).and_then(|()| desk.record_last_action().map(Ok)) => {
                        unwanted.map(|()| Step::Again)
                    }
                };
                self.disconnect();
                self.control.gateway.detach(&self.id);
                self.live.observed.lock().forget_run();
                return step;
            }
        };
        match outcome {
            Ok(()) => self.advance(&mut sandbox, reached, None).await.map(|()| Step::Again),
            Err(error) => {
                let status = sandbox.status;
                self.advance(&mut sandbox, status, Some(error.message.clone())).await?;
                Err(error.into())
            }
        }
    }

    fn desk(&self, sandbox: &SandboxRow) -> Desk {
        let (control, live) = (self.control.clone(), self.live.clone());
        Desk { control, org: sandbox.org_id.clone(), sandbox: self.id.clone(), live }
    }

    /// Stores the status that a step reached, unless a request has changed the row since it was read.
    async fn advance(&self, sandbox: &mut SandboxRow, status: Status, error: Option<String>) -> Result<()> {
        if (status, &error) == (sandbox.status, &sandbox.last_error) {
            return Ok(());
        }
        let detail = error.clone().unwrap_or_default();
        self.transition(sandbox, (sandbox.desired_state, status), error, &detail).await
    }

    async fn transition(
        &self,
        sandbox: &mut SandboxRow,
        (desired, status): (DesiredState, Status),
        error: Option<String>,
        detail: &str,
    ) -> Result<()> {
        let mut transaction = self.control.store.begin().await?;
        let stored = sandboxes::load(&mut *transaction, &self.id).await?;
        if (stored.desired_state, stored.status) != (sandbox.desired_state, sandbox.status) {
            return Ok(());
        }
        *sandbox = stored;
        let ends_unasked = sandbox.desired_state == DesiredState::Running && desired != DesiredState::Running;
        if ends_unasked {
            sandbox.stop_reason = Some(detail.to_owned());
        }
        sandbox.set_state(&mut transaction, desired, status, error).await?;
        if status == Status::Running {
            metering::start_run(&mut transaction, sandbox, &self.control.prices).await?;
        }
        let worth_telling = status.is_settled() || !detail.is_empty();
        if worth_telling {
            let operation = format!("sandbox.{status}");
            Entry::new(&sandbox.org_id, Some(&self.id), &operation, detail).insert(&mut transaction).await?;
        }
        transaction.commit().await?;
        self.control.changes.publish(&sandbox.org_id, Change::Sandbox { id: self.id.clone() });
        if worth_telling {
            self.control.announce_event(&sandbox.org_id, Some(self.id.clone()));
        }
        if ends_unasked {
            // Its request for help is cancelled, and if it is deleted its links are revoked.
            self.control.changes.publish(&sandbox.org_id, Change::Inbox);
            self.control.changes.access_changed();
        }
        Ok(())
    }
}
