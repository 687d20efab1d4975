//! Asking for a sandbox to stop, run or go, and waiting until it has.

use std::time::Duration;

use futures::StreamExt;
use pols_api::{Change, DesiredState, Sandbox, Status, UpdateSandbox, limits};

use super::{SandboxRow, load, undeleted};
use crate::{
    Actor, Control, Error, Result,
    access::Operation,
    activity::in_words,
    storage::volumes,
    store::check_unchanged,
    team::quotas::{self, Claim},
    validate,
};

impl Control {
    pub async fn get_sandbox(&self, actor: &Actor, sandbox: &str) -> Result<Sandbox> {
        Ok(self.permit_on(actor, Operation::ReadSandbox, sandbox).await?.1.into())
    }

    pub async fn update_sandbox(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: UpdateSandbox,
        seen: Option<&UpdateSandbox>,
    ) -> Result<Sandbox> {
        let before = self.find_for(actor, sandbox).await?;
        let actor = &judged_by_effect(actor, &before, &request);
        let (permit, _) = self.permit_on(actor, Operation::UpdateSandbox, before.id.as_str()).await?;
        let mut transaction = self.store.begin().await?;
        let mut sandbox = undeleted(&mut transaction, &before.id).await?;
        check_unchanged(seen, &limits_of(&sandbox), limits_in_words)?;
        let updated = |field, asked: Option<u64>, stored: Option<u32>| {
            validate::timer(field, asked.or(stored.map(u64::from)))
        };
        sandbox.idle_stop_seconds =
            updated("idle_stop_seconds", request.idle_stop_seconds, sandbox.idle_stop_seconds)?;
        sandbox.max_life_seconds =
            updated("max_life_seconds", request.max_life_seconds, sandbox.max_life_seconds)?;
        sqlx::query("UPDATE sandboxes SET idle_stop_seconds = $1, max_life_seconds = $2 WHERE id = $3")
            .bind(sandbox.idle_stop_seconds)
            .bind(sandbox.max_life_seconds)
            .bind(sandbox.id.as_str())
            .execute(&mut *transaction)
            .await?;
        let detail = limits_in_words(&limits_of(&sandbox));
        // A new idle limit counts from now, or it could stop the sandbox as it is set.
        drop(self.in_use(&sandbox.id, format!("A change of settings, by {}", actor.label())));
        permit.commit(transaction, &detail).await?;
        Ok(sandbox.into())
    }

    pub async fn stop_sandbox(&self, actor: &Actor, sandbox: &str) -> Result<Sandbox> {
        let (permit, sandbox) = self.permit_on(actor, Operation::StopSandbox, sandbox).await?;
        let mut transaction = self.store.begin().await?;
        let mut sandbox = undeleted(&mut transaction, &sandbox.id).await?;
        if sandbox.desired_state != DesiredState::Stopped {
            sandbox.set_state(&mut transaction, DesiredState::Stopped, Status::Stopping, None).await?;
            permit.commit(transaction, "").await?;
        }
        Ok(sandbox.into())
    }

    /// Also restarts a sandbox that has failed.
    pub async fn resume_sandbox(&self, actor: &Actor, sandbox: &str) -> Result<Sandbox> {
        let (permit, sandbox) = self.permit_on(actor, Operation::ResumeSandbox, sandbox).await?;
        let room = self.room().await;
        let mut transaction = self.store.begin().await?;
        let mut sandbox = undeleted(&mut transaction, &sandbox.id).await?;
        let status = match (sandbox.desired_state, sandbox.status) {
            (_, Status::Stopped) => Status::Starting,
            // What is left of a failed boot has to go before the next.
            (_, Status::Failed) | (DesiredState::Stopped, _) => Status::Stopping,
            _ => return Ok(sandbox.into()),
        };
        room?.check(sandbox.runtime)?;
        volumes::check_free(&mut transaction, &sandbox.id, sandbox.runtime).await?;
        sandbox.set_state(&mut transaction, DesiredState::Running, status, None).await?;
        quotas::check(&mut transaction, &actor.org, &self.prices, Claim::Start).await?;
        permit.commit(transaction, "").await?;
        Ok(sandbox.into())
    }

    /// Works from every state. The sandbox's links and ports end at once.
    pub async fn delete_sandbox(&self, actor: &Actor, sandbox: &str) -> Result<Sandbox> {
        let (permit, sandbox) = self.permit_on(actor, Operation::DeleteSandbox, sandbox).await?;
        let mut transaction = self.store.begin().await?;
        let mut sandbox = load(&mut *transaction, &sandbox.id).await?;
        if sandbox.desired_state == DesiredState::Deleted {
            return Ok(sandbox.into());
        }
        sandbox.set_state(&mut transaction, DesiredState::Deleted, Status::Deleting, None).await?;
        permit.commit(transaction, "").await?;
        Ok(sandbox.into())
    }

    /// The sandbox once its status is settled, or as it is when `patience` runs out.
    pub async fn settled(&self, actor: &Actor, sandbox: Sandbox, patience: Patience) -> Result<Sandbox> {
        self.wait_for_status(actor, sandbox, patience.0, Status::is_settled).await
    }

    pub(super) async fn wait_for_status(
        &self,
        actor: &Actor,
        mut sandbox: Sandbox,
        patience: Duration,
        is_awaited: fn(Status) -> bool,
    ) -> Result<Sandbox> {
        if is_awaited(sandbox.status) || patience.is_zero() {
            return Ok(sandbox);
        }
        let id = sandbox.id.clone();
        let mut changes = self.changes.of(&actor.org).filter(|change| {
            std::future::ready(
                matches!(change, Change::Sandbox { id: changed } if *changed == id)
                    || *change == Change::Everything,
            )
        });
        let deadline = tokio::time::Instant::now() + patience;
        loop {
            sandbox = self.get_sandbox(actor, id.as_str()).await?;
            if is_awaited(sandbox.status) || tokio::time::timeout_at(deadline, changes.next()).await.is_err()
            {
                return Ok(sandbox);
            }
        }
    }
}

fn limits_of(sandbox: &SandboxRow) -> UpdateSandbox {
    UpdateSandbox {
        idle_stop_seconds: sandbox.idle_stop_seconds.map(u64::from),
        max_life_seconds: sandbox.max_life_seconds.map(u64::from),
    }
}

fn limits_in_words(limits: &UpdateSandbox) -> String {
    let shown = |seconds: Option<u64>| match seconds.unwrap_or(0) {
        0 => "off".to_owned(),
        seconds => in_words(seconds.try_into().unwrap_or(u32::MAX)),
    };
    format!("idle stop {}, maximum life {}", shown(limits.idle_stop_seconds), shown(limits.max_life_seconds))
}

/// A limit that ends a sandbox sooner than before amounts to stopping it, or to deleting an ephemeral one.
fn judged_by_effect(actor: &Actor, sandbox: &SandboxRow, request: &UpdateSandbox) -> Actor {
    let before = limits_of(sandbox);
    let after = UpdateSandbox {
        idle_stop_seconds: request.idle_stop_seconds.or(before.idle_stop_seconds),
        max_life_seconds: request.max_life_seconds.or(before.max_life_seconds),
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
    actor.amounting_to(is_sooner.then_some(effect)).about(limits_in_words(&after) + &outcome)
}

/// How long a caller will wait. Checked before the operation, so that a bad value changes nothing.
#[derive(Clone, Copy)]
pub struct Patience(pub(crate) Duration);

impl Patience {
    pub const NONE: Self = Self(Duration::ZERO);

    pub fn new(wait_seconds: Option<u64>) -> Result<Self> {
        match wait_seconds.unwrap_or(0) {
            seconds @ 0..=limits::WAIT_MAX_SECONDS => Ok(Self(Duration::from_secs(seconds))),
            _ => Err(Error::invalid(format!("wait_seconds can be at most {}.", limits::WAIT_MAX_SECONDS))),
        }
    }
}
