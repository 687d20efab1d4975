//! Waking a sandbox for whoever uses it.

use std::time::Duration;

use futures::StreamExt;
use pols_api::{
    Change, DesiredState, ErrorCode, EventType, NextOperation, Role, Status, Timestamp, WakeBlock,
};
use pols_store as store;
use pols_store::{Db, events::NewEvent, sandboxes::SandboxRow};
use pols_supervisor::{InUse, guest};

use crate::{
    Actor, Error, Result, admission,
    authz::{Authz, actor::Grant, operations::Operation},
};

/// Covers the boot of an emulated machine.
const WAKE_TIMEOUT: Duration = Duration::from_secs(200);
/// An idle pause that is given up again changes no row.
const RECHECK_PAUSE: Duration = Duration::from_secs(1);

/// Who has the right to wake a sandbox, and what for.
pub(crate) struct Wake<'a> {
    /// `None` for a stranger.
    pub actor: Option<&'a Actor>,
    /// Such as "A command, by Operator".
    pub cause: String,
    /// Whether it also starts one that is stopped.
    pub boots: bool,
}

impl Actor {
    /// A watcher may not, nor a key whose rules deny resuming.
    pub(crate) fn may_wake(&self, sandbox: &SandboxRow) -> bool {
        let has_control = self.role != Role::Viewer && self.holder().is_none_or(|holder| holder.control);
        has_control
            && self.controls(&sandbox.owner_id)
            && !self.is_passive
            && !self.is_denied(Operation::ResumeSandbox)
    }
}

impl Authz {
    /// Returns the row once the sandbox runs, with what keeps it from being paused as idle. The row of one that
    /// is not to be woken comes back as it is.
    pub(crate) async fn wake(
        &self,
        mut sandbox: SandboxRow,
        wake: Wake<'_>,
    ) -> Result<(SandboxRow, Option<InUse>)> {
        let deadline = tokio::time::Instant::now() + WAKE_TIMEOUT;
        let (mut changes, mut is_under_way) = (None, false);
        loop {
            match (sandbox.desired_state, sandbox.status) {
                (DesiredState::Running, Status::Running) => {
                    let in_use = self.supervisor.begin_use(&sandbox.id, wake.cause.clone());
                    if in_use.is_some()
                        || !self.supervisor.handle(&sandbox.id).is_some_and(|up| up.is_paused())
                    {
                        return Ok((sandbox, in_use));
                    }
                }
                (DesiredState::Running, Status::Resuming) => is_under_way = true,
                (DesiredState::Running, Status::Creating | Status::Starting | Status::Stopping)
                    if wake.boots || is_under_way =>
                {
                    is_under_way = true;
                }
                // Asking again could go on for ever.
                (DesiredState::Paused | DesiredState::Stopped, _) if is_under_way => {
                    return Ok((sandbox, None));
                }
                (DesiredState::Paused, _) => is_under_way = self.request_wake(&sandbox, &wake).await?,
                (DesiredState::Stopped, _) if wake.boots => {
                    is_under_way = self.request_wake(&sandbox, &wake).await?
                }
                _ => return Ok((sandbox, None)),
            }
            // Only now, since most calls find their sandbox running. The next read covers what was missed.
            match &mut changes {
                None => changes = Some(self.store.outbox().changes(&sandbox.org_id)),
                Some(_) if tokio::time::Instant::now() >= deadline => {
                    return Err(guest::not_running(&sandbox));
                }
                Some(changes) => {
                    let own = Change::Sandbox { id: sandbox.id.clone() };
                    let news = changes
                        .any(|change| std::future::ready(change == own || change == Change::Everything));
                    let _ = tokio::time::timeout(RECHECK_PAUSE, news).await;
                }
            }
            sandbox = store::sandboxes::get(&mut self.store.read(), &sandbox.id).await?;
        }
    }

    /// Of many callers, the first stores the request and its event. False if the sandbox is not to run after all.
    async fn request_wake(&self, seen: &SandboxRow, wake: &Wake<'_>) -> Result<bool> {
        let host = admission::host_for(&self.supervisor, seen).await?;
        let mut tx = self.store.begin().await?;
        let mut sandbox = store::sandboxes::get(&mut tx, &seen.id).await?;
        if sandbox.desired_state != seen.desired_state {
            return Ok(sandbox.desired_state == DesiredState::Running);
        }
        check_not_held_by_person(&mut tx, &sandbox, wake.actor).await?;
        if sandbox.wake_block == Some(WakeBlock::MaxLife)
            || sandbox.stops_at().is_some_and(|end| end <= Timestamp::now())
        {
            let detail =
                format!("The sandbox {} has reached its maximum life. Resume it first.", sandbox.name);
            return Err(Error::new(ErrorCode::NotRunning, detail)
                .next_on(NextOperation::ResumeSandbox, &sandbox.name));
        }
        if sandbox.wake_block.is_some() && sandbox.desired_state == DesiredState::Stopped {
            return Err(guest::not_running(&sandbox));
        }
        admission::request_start(&mut tx, &self.supervisor, host.as_ref(), &mut sandbox).await?;
        let event = NewEvent::new(&sandbox.org_id, Some(&sandbox.id), EventType::SandboxWake, &wake.cause);
        let event = match wake.actor {
            Some(actor) => event.by(actor),
            None => event,
        };
        store::events::insert(&mut tx, &event).await?;
        tx.commit().await?;
        Ok(true)
    }
}

/// A pause that was made in the console ends only for a login, or a link that a login made. Anyone else, even a
/// stranger at a public port, could be the agent.
pub(crate) async fn check_not_held_by_person(
    db: &mut Db,
    sandbox: &SandboxRow,
    actor: Option<&Actor>,
) -> Result<()> {
    if sandbox.wake_block != Some(WakeBlock::Person) {
        return Ok(());
    }
    let is_person = match actor.map(|actor| &actor.grant) {
        Some(Grant::Login(_)) => true,
        Some(Grant::Link(holder)) => !store::links::was_made_by_key(db, &holder.link).await?,
        Some(Grant::Key { .. } | Grant::Inside(_)) | None => false,
    };
    if is_person {
        return Ok(());
    }
    let detail = format!(
        "A person paused {} in the console, so only a person can resume it, there. Ask them.",
        sandbox.name
    );
    Err(Error::new(ErrorCode::HumanInControl, detail))
}
