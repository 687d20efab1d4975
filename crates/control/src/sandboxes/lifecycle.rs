//! Asking for a sandbox to pause, stop, run or go, and waiting until it has.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use pols_api::{BootSetting, Change, DesiredState, Sandbox, Status, WakeBlock};
use pols_store as store;
use pols_store::{Store, sandboxes::SandboxRow};
use pols_supervisor::{Supervisor, guest};

use crate::{
    Actor, Result, Site, WaitTime, admission,
    authz::{
        Authz,
        actor::Grant,
        operations::Operation,
        wake::{Wake, check_not_held_by_person},
    },
    checks::undeleted,
    sandboxes::egress::Egress,
    sharing::viewers::Viewers,
};

#[derive(Clone)]
pub struct Sandboxes {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
    pub(crate) site: Arc<Site>,
    pub(crate) viewers: Viewers,
    pub(crate) egress: Egress,
}

impl Sandboxes {
    pub async fn get_sandbox(&self, actor: &Actor, sandbox: &str) -> Result<Sandbox> {
        Ok(self.shown(self.authz.permit_on(actor, Operation::ReadSandbox, sandbox).await?.1))
    }

    /// The row, with what only the supervisor knows.
    pub(crate) fn shown(&self, row: SandboxRow) -> Sandbox {
        let is_up = row.status == Status::Running || row.status.is_within_pause();
        let activity =
            self.supervisor.handle(&row.id).filter(|_| is_up).and_then(|handle| handle.last_activity());
        // Such a machine takes up its new size as it wakes.
        let will_resize = row.status.is_within_pause()
            && self
                .supervisor
                .drivers
                .of(row.runtime)
                .is_ok_and(|driver| driver.capabilities(row.runtime).resizes_in_place);
        let mut sandbox = Sandbox { activity, ..row.into() };
        sandbox
            .restart_needed
            .retain(|setting| !(will_resize && matches!(setting, BootSetting::Cpus | BootSetting::Memory)));
        sandbox
    }

    /// A pause from the console also holds one that was paused already against agents.
    pub async fn pause_sandbox(&self, actor: &Actor, sandbox: &str) -> Result<Sandbox> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::PauseSandbox, sandbox).await?;
        // An older guest would count the pause against its commands' time limits.
        if let Some(handle) = self.supervisor.running(&sandbox).ok().filter(|handle| !handle.is_paused()) {
            handle.require_current_guest().await?;
            handle.note_activity(&format!("A pause, by {}", actor.label()));
        }
        let mut tx = self.store.begin().await?;
        let mut sandbox = undeleted(&mut tx, &sandbox.id).await?;
        let block =
            matches!(actor.grant, Grant::Login(_)).then_some(WakeBlock::Person).or(sandbox.wake_block);
        let status = match sandbox.status {
            Status::Pausing | Status::Paused if block == sandbox.wake_block => return Ok(self.shown(sandbox)),
            Status::Pausing | Status::Paused => sandbox.status,
            Status::Running | Status::Resuming => Status::Pausing,
            _ => return Err(guest::not_running(&sandbox).after("Only a running sandbox can be paused.")),
        };
        (sandbox.wake_block, sandbox.stop_reason) = (block, None);
        store::sandboxes::request_state(&mut tx, &mut sandbox, DesiredState::Paused, status).await?;
        permit.commit(tx, "").await?;
        Ok(self.shown(sandbox))
    }

    pub async fn stop_sandbox(&self, actor: &Actor, sandbox: &str) -> Result<Sandbox> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::StopSandbox, sandbox).await?;
        let mut tx = self.store.begin().await?;
        let mut sandbox = undeleted(&mut tx, &sandbox.id).await?;
        if sandbox.desired_state != DesiredState::Stopped {
            // The task would try the failed copy again before it stopped.
            let status = if sandbox.has_failed_to_copy() { Status::Stopped } else { Status::Stopping };
            sandbox.stop_reason = None;
            // An agent must not get round a person's pause by stopping and resuming.
            sandbox.wake_block.take_if(|_| matches!(actor.grant, Grant::Login(_)));
            store::sandboxes::request_state(&mut tx, &mut sandbox, DesiredState::Stopped, status).await?;
            permit.commit(tx, "").await?;
        }
        Ok(self.shown(sandbox))
    }

    /// Lets a paused sandbox go on, starts a stopped one, or restarts one that has failed.
    pub async fn resume_sandbox(&self, actor: &Actor, sandbox: &str) -> Result<Sandbox> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::ResumeSandbox, sandbox).await?;
        let host = admission::host_for(&self.supervisor, &sandbox).await;
        let mut tx = self.store.begin().await?;
        let mut sandbox = undeleted(&mut tx, &sandbox.id).await?;
        check_not_held_by_person(&mut tx, &sandbox, Some(actor)).await?;
        if admission::request_start(&mut tx, &self.supervisor, host?.as_ref(), &mut sandbox).await? {
            permit.commit(tx, "").await?;
        }
        Ok(self.shown(sandbox))
    }

    /// For the holder of a link who has just opened it. It returns once the sandbox runs, or if they only watch.
    pub async fn wake_linked_sandbox(&self, holder: &Actor) -> Result<()> {
        let sandbox =
            self.authz.find_for(holder, holder.linked_sandbox().map_or("", |id| id.as_str())).await?;
        if holder.may_wake(&sandbox) && sandbox.desired_state == DesiredState::Paused {
            let cause = format!("A link, by {}", holder.label());
            self.authz.wake(sandbox, Wake { actor: Some(holder), cause, boots: false }).await?;
        }
        Ok(())
    }

    /// Works from every state. The sandbox's links and ports end at once.
    pub async fn delete_sandbox(&self, actor: &Actor, sandbox: &str) -> Result<Sandbox> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::DeleteSandbox, sandbox).await?;
        let mut tx = self.store.begin().await?;
        let mut sandbox = store::sandboxes::get(&mut tx, &sandbox.id).await?;
        if sandbox.desired_state == DesiredState::Deleted {
            return Ok(self.shown(sandbox));
        }
        sandbox.stop_reason = None;
        store::sandboxes::request_state(&mut tx, &mut sandbox, DesiredState::Deleted, Status::Deleting)
            .await?;
        permit.commit(tx, "").await?;
        Ok(self.shown(sandbox))
    }

    /// The sandbox once its status is settled, or as it is when the wait is over.
    pub async fn settled(&self, actor: &Actor, sandbox: Sandbox, wait: WaitTime) -> Result<Sandbox> {
        if sandbox.status.is_settled() || wait.0.is_zero() {
            return Ok(sandbox);
        }
        self.wait_until(actor, sandbox.id.as_str(), wait.0, |row| row.status.is_settled()).await
    }

    pub(crate) async fn wait_until(
        &self,
        actor: &Actor,
        id: &str,
        wait: Duration,
        is_awaited: fn(&SandboxRow) -> bool,
    ) -> Result<Sandbox> {
        let is_news = |change: &Change| {
            matches!(change, Change::Sandbox { id: changed } if changed.as_str() == id)
                || *change == Change::Everything
        };
        let mut changes =
            self.store.outbox().changes(&actor.org).filter(|change| std::future::ready(is_news(change)));
        let deadline = tokio::time::Instant::now() + wait;
        loop {
            let (_, row) = self.authz.permit_on(actor, Operation::ReadSandbox, id).await?;
            if is_awaited(&row) || tokio::time::timeout_at(deadline, changes.next()).await.is_err() {
                return Ok(self.shown(row));
            }
        }
    }
}
