//! Asking for a sandbox to stop, run or go, and waiting until it has.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use pols_api::{Change, DesiredState, Sandbox, Status, UpdateSandbox, text::duration_in_words};
use pols_store as store;
use pols_store::{Store, sandboxes::SandboxRow};
use pols_supervisor::Supervisor;

use crate::{
    Actor, Error, Result, Site, WaitTime,
    authz::{Authz, operations::Operation},
    checks::{check_unchanged, undeleted},
    sandboxes::{capacity::check_capacity, egress::Egress},
    sharing::viewers::Viewers,
    storage::volumes,
    usage::{quotas, quotas::Claim},
    validate,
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
        Ok(self.authz.permit_on(actor, Operation::ReadSandbox, sandbox).await?.1.into())
    }

    pub async fn update_sandbox(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: UpdateSandbox,
        seen: Option<&UpdateSandbox>,
    ) -> Result<Sandbox> {
        let before = self.authz.find_for(actor, sandbox).await?;
        let actor = &judged_by_effect(actor, &before, &request);
        let (permit, _) = self.authz.permit_on(actor, Operation::UpdateSandbox, before.id.as_str()).await?;
        if request.screen.is_some() && before.status == Status::Running {
            self.supervisor.running(&before)?.require_current_guest().await?;
        }
        let mut tx = self.store.begin().await?;
        let mut sandbox = undeleted(&mut tx, &before.id).await?;
        let settings = |sandbox: &SandboxRow| with_same_parts(&request, settings_of(sandbox));
        check_unchanged(seen, &settings(&sandbox), settings_in_words)?;
        let updated = |field, asked: Option<u64>, stored: Option<u32>| {
            validate::timer(field, asked.or(stored.map(u64::from)))
        };
        sandbox.idle_stop_seconds =
            updated("idle_stop_seconds", request.idle_stop_seconds, sandbox.idle_stop_seconds)?;
        sandbox.max_life_seconds =
            updated("max_life_seconds", request.max_life_seconds, sandbox.max_life_seconds)?;
        sandbox.screen = validate::screen(request.screen.unwrap_or(sandbox.screen))?;
        store::sandboxes::set_settings(&mut tx, &sandbox).await?;
        let detail = settings_in_words(&settings(&sandbox));
        // A new idle limit counts from now, or it could stop the sandbox as it is set.
        drop(self.supervisor.begin_use(&sandbox.id, format!("A change of settings, by {}", actor.label())));
        permit.commit(tx, &detail).await?;
        Ok(sandbox.into())
    }

    pub async fn stop_sandbox(&self, actor: &Actor, sandbox: &str) -> Result<Sandbox> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::StopSandbox, sandbox).await?;
        let mut tx = self.store.begin().await?;
        let mut sandbox = undeleted(&mut tx, &sandbox.id).await?;
        if sandbox.desired_state != DesiredState::Stopped {
            // The task would try the failed copy again before it stopped.
            let status = if has_failed_to_copy(&sandbox) { Status::Stopped } else { Status::Stopping };
            store::sandboxes::request_state(&mut tx, &mut sandbox, DesiredState::Stopped, status).await?;
            permit.commit(tx, "").await?;
        }
        Ok(sandbox.into())
    }

    /// Also restarts a sandbox that has failed.
    pub async fn resume_sandbox(&self, actor: &Actor, sandbox: &str) -> Result<Sandbox> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::ResumeSandbox, sandbox).await?;
        let capacity = self.supervisor.drivers.host.capacity().await;
        let mut tx = self.store.begin().await?;
        let mut sandbox = undeleted(&mut tx, &sandbox.id).await?;
        if has_failed_to_copy(&sandbox) {
            return Err(Error::conflict(format!(
                "The disk of {} was never copied, and its source has changed since. Delete it, and fork again.",
                sandbox.name
            )));
        }
        let status = match (sandbox.desired_state, sandbox.status) {
            (_, Status::Stopped) => Status::Starting,
            // What is left of a failed boot has to go before the next.
            (_, Status::Failed) | (DesiredState::Stopped, _) => Status::Stopping,
            _ => return Ok(sandbox.into()),
        };
        check_capacity(&self.supervisor.drivers, &capacity?, sandbox.runtime)?;
        volumes::check_free(&mut tx, &self.supervisor.drivers, &sandbox).await?;
        store::sandboxes::request_state(&mut tx, &mut sandbox, DesiredState::Running, status).await?;
        quotas::check(&mut tx, &actor.org, &self.supervisor.prices, Claim::Start).await?;
        permit.commit(tx, "").await?;
        Ok(sandbox.into())
    }

    /// Works from every state. The sandbox's links and ports end at once.
    pub async fn delete_sandbox(&self, actor: &Actor, sandbox: &str) -> Result<Sandbox> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::DeleteSandbox, sandbox).await?;
        let mut tx = self.store.begin().await?;
        let mut sandbox = store::sandboxes::get(&mut tx, &sandbox.id).await?;
        if sandbox.desired_state == DesiredState::Deleted {
            return Ok(sandbox.into());
        }
        store::sandboxes::request_state(&mut tx, &mut sandbox, DesiredState::Deleted, Status::Deleting)
            .await?;
        permit.commit(tx, "").await?;
        Ok(sandbox.into())
    }

    /// The sandbox once its status is settled, or as it is when the wait is over.
    pub async fn settled(&self, actor: &Actor, sandbox: Sandbox, wait: WaitTime) -> Result<Sandbox> {
        if sandbox.status.is_settled() || wait.0.is_zero() {
            return Ok(sandbox);
        }
        self.wait_until(actor, sandbox.id.as_str(), wait.0, |row| row.status.is_settled()).await
    }

    pub(super) async fn wait_until(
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
                return Ok(row.into());
            }
        }
    }
}

fn has_failed_to_copy(sandbox: &SandboxRow) -> bool {
    sandbox.is_uncopied_fork() && matches!(sandbox.status, Status::Failed | Status::Stopped)
}

fn settings_of(sandbox: &SandboxRow) -> UpdateSandbox {
    UpdateSandbox {
        idle_stop_seconds: sandbox.idle_stop_seconds.map(u64::from),
        max_life_seconds: sandbox.max_life_seconds.map(u64::from),
        screen: Some(sandbox.screen),
    }
}

/// The limits, the screen, or both: what `request` is about.
fn with_same_parts(request: &UpdateSandbox, settings: UpdateSandbox) -> UpdateSandbox {
    match (request.screen, request.idle_stop_seconds.or(request.max_life_seconds)) {
        (None, _) => UpdateSandbox { screen: None, ..settings },
        (Some(_), None) => UpdateSandbox { screen: settings.screen, ..Default::default() },
        (Some(_), Some(_)) => settings,
    }
}

fn settings_in_words(limits: &UpdateSandbox) -> String {
    let shown = |seconds: Option<u64>| match seconds.unwrap_or(0) {
        0 => "off".to_owned(),
        seconds => duration_in_words(seconds.try_into().unwrap_or(u32::MAX)),
    };
    let timers = format!(
        "idle stop {}, maximum life {}",
        shown(limits.idle_stop_seconds),
        shown(limits.max_life_seconds)
    );
    match (limits.screen, limits.idle_stop_seconds.or(limits.max_life_seconds)) {
        (None, _) => timers,
        (Some(screen), None) => format!("screen {screen}"),
        (Some(screen), Some(_)) => format!("{timers}, screen {screen}"),
    }
}

/// A limit that ends a sandbox sooner than before amounts to stopping it, or to deleting an ephemeral one.
fn judged_by_effect(actor: &Actor, sandbox: &SandboxRow, request: &UpdateSandbox) -> Actor {
    let before = settings_of(sandbox);
    let after = UpdateSandbox {
        idle_stop_seconds: request.idle_stop_seconds.or(before.idle_stop_seconds),
        max_life_seconds: request.max_life_seconds.or(before.max_life_seconds),
        screen: request.screen,
    };
    let end = |seconds: Option<u64>| seconds.filter(|seconds| *seconds > 0).unwrap_or(u64::MAX);
    let is_sooner = end(after.idle_stop_seconds) < end(before.idle_stop_seconds)
        || end(after.max_life_seconds) < end(before.max_life_seconds);
    let (effect, outcome) = if sandbox.ephemeral {
        (Operation::DeleteSandbox, "deleted")
    } else {
        (Operation::StopSandbox, "stopped")
    };
    let outcome = if is_sooner { format!(", after which it is {outcome}") } else { String::new() };
    actor
        .amounting_to(is_sooner.then_some(effect))
        .with_object(settings_in_words(&with_same_parts(request, after)) + &outcome)
}
