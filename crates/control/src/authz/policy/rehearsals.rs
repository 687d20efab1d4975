//! Trying a command that waits for approval in a fork first. It is for people alone: a key could otherwise read
//! the output of a command that it may not run.

use pols_api::{ApprovalId, ApprovalStatus, ErrorCode, Rehearsal, SandboxId, limits};
use pols_store as store;
use pols_store::{approvals::StoredRehearsal, jobs::Job, tokens};

use crate::{
    Actor, Error, Result,
    admission::check_capacity,
    authz::{
        operations::Operation,
        policy::{approvals::find, settings::Policies},
    },
    checks::copyable,
};

impl Policies {
    /// It returns once the rehearsal is under way.
    pub async fn rehearse(&self, actor: &Actor, id: &ApprovalId) -> Result<()> {
        self.authz.permit(actor, Operation::AnswerApproval).await?;
        let not_a_command = || Error::conflict("Only a command that is still waiting can be rehearsed.");
        let sandbox = find(&mut self.store.read(), actor, id).await?.sandbox_id.ok_or_else(not_a_command)?;
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::Rehearse, sandbox.as_str()).await?;
        let drivers = &self.authz.supervisor.drivers;
        check_capacity(drivers, &drivers.host.capacity().await?, sandbox.runtime)?;

        let mut tx = self.store.begin().await?;
        let row = find(&mut tx, actor, id).await?;
        if row.status != ApprovalStatus::Waiting || row.command(&self.store).is_none() {
            return Err(not_a_command());
        }
        if row.rehearsal(&self.store).is_some_and(|stored| stored.rehearsal == Rehearsal::Running) {
            return Ok(());
        }
        if store::jobs::count_rehearsals(&mut tx, &actor.org).await? >= limits::REHEARSALS_PER_ORG {
            let detail =
                format!("{} rehearsals are running. Wait for one to end.", limits::REHEARSALS_PER_ORG);
            return Err(Error::new(ErrorCode::LimitExceeded, detail));
        }
        let sandbox = copyable(&mut tx, &sandbox.id).await?.id;
        let running = StoredRehearsal { rehearsal: Rehearsal::Running, disk_version: None };
        store::approvals::set_rehearsal(&mut tx, &actor.org, id, &running).await?;
        let job = Job::Rehearse {
            approval: id.clone(),
            sandbox,
            machine: SandboxId::from_entropy(tokens::random()),
        };
        store::jobs::enqueue(&mut tx, &actor.org, &job).await?;
        permit.commit(tx, &format!("{} ({id})", row.event_detail)).await
    }

    /// `None` for a call that is no command, or whose sandbox the actor does not control.
    pub async fn rehearsal(&self, actor: &Actor, id: &ApprovalId) -> Result<Option<Rehearsal>> {
        self.authz.permit(actor, Operation::AnswerApproval).await?;
        let row = find(&mut self.store.read(), actor, id).await?;
        let Some(sandbox) = row.sandbox_id.as_ref().filter(|_| row.command(&self.store).is_some()) else {
            return Ok(None);
        };
        let sandbox = self.authz.find_for(actor, sandbox.as_str()).await?;
        if Operation::Rehearse.check(actor, Some(&sandbox.owner_id)).is_err() {
            return Ok(None);
        }
        let Some(StoredRehearsal { mut rehearsal, disk_version }) = row.rehearsal(&self.store) else {
            return Ok(Some(Rehearsal::NotRun));
        };
        if let Rehearsal::Done(rehearsed) = &mut rehearsal {
            let now = self.authz.supervisor.checkpoints.disk_version(&sandbox).await;
            rehearsed.is_outdated = now.ok().map(|version| version.0) != disk_version;
        }
        Ok(Some(rehearsal))
    }
}
