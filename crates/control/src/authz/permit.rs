//! Authorization, and the event that goes with it.
//!
//! Three things can refuse an operation, in this order: the actor's rights, a person who has control
//! of the sandbox, and the tool policy. The policy comes last, so that no approval is spent in vain.
//! Only then is a paused sandbox woken for it.

use std::sync::Arc;

use pols_api::{Change, NextOperation, SandboxId, Status, UserId, text::quoted};
use pols_masking::Masks;
use pols_store as store;
use pols_store::{
    Transaction,
    events::NewEvent,
    sandboxes::{Affected, SandboxRow},
};
use pols_supervisor::{InUse, checkpoints::Step};

use crate::{
    Actor, Error, Result,
    authz::{
        Authz,
        operations::{Invalidates, Operation, Reconfigures, Use},
        policy::Target,
        wake::Wake,
    },
};

/// Proof that an actor may perform an operation. Writes commit through it, so that no change is
/// stored without its event.
///
/// Getting one may write to the database, so get it before beginning a transaction.
pub(crate) struct Permit<'a> {
    pub(super) authz: &'a Authz,
    pub actor: &'a Actor,
    pub operation: Operation,
    pub sandbox: Option<SandboxId>,
    /// From a wake until the operation has begun its own use.
    pub(super) _awake: Option<InUse>,
    /// No automatic checkpoint is taken until every clone of it is dropped.
    pub step: Option<Arc<Step>>,
}

impl Authz {
    /// For an operation on the org as a whole.
    pub(crate) async fn permit<'a>(&'a self, actor: &'a Actor, operation: Operation) -> Result<Permit<'a>> {
        operation.check(actor, None)?;
        self.grant(actor, operation, &Target::default()).await
    }

    /// For an operation on a template or volume that `owner` owns.
    pub(crate) async fn permit_owned<'a>(
        &'a self,
        actor: &'a Actor,
        operation: Operation,
        owner: &UserId,
    ) -> Result<Permit<'a>> {
        operation.check(actor, Some(owner))?;
        self.grant(actor, operation, &Target::default()).await
    }

    /// For an operation on the sandbox that `id_or_name` means to this actor.
    pub(crate) async fn permit_on<'a>(
        &'a self,
        actor: &'a Actor,
        operation: Operation,
        id_or_name: &str,
    ) -> Result<(Permit<'a>, SandboxRow)> {
        self.permit_either(actor, [operation; 2], id_or_name).await
    }

    /// Permits `control` if the actor may, and otherwise `watch`.
    pub(crate) async fn permit_either<'a>(
        &'a self,
        actor: &'a Actor,
        [control, watch]: [Operation; 2],
        id_or_name: &str,
    ) -> Result<(Permit<'a>, SandboxRow)> {
        let sandbox = self.find_for(actor, id_or_name).await?;
        let may_control = control.check(actor, Some(&sandbox.owner_id)).is_ok() && !actor.is_denied(control);
        let operation = if may_control { control } else { watch };
        operation.check(actor, Some(&sandbox.owner_id))?;
        self.check_hold(actor, operation.row().refused_by, &sandbox)?;
        let is_shown = operation.records_free_text() || actor.is_restricted(operation);
        let masks = if is_shown { self.supervisor.masks_of(&sandbox).await? } else { Masks::default() };
        let permit = self.grant(actor, operation, &Target { sandbox: Some(&sandbox), masks }).await?;
        let cause =
            permit.use_in_words().filter(|_| operation.row().wakes.is_some() && actor.may_wake(&sandbox));
        let (sandbox, awake) = match cause {
            Some(cause) => self.wake(sandbox, Wake { actor: Some(actor), cause, boots: false }).await?,
            None => (sandbox, None),
        };
        let step = match operation.is_step() && sandbox.status == Status::Running {
            true => Some(self.supervisor.checkpoints.begin_step(&sandbox.id).await.into()),
            false => None,
        };
        Ok((Permit { _awake: awake, step, ..permit }, sandbox))
    }

    /// For a call that turns out to do nothing. It asks neither the policy nor who has control.
    pub(crate) async fn check_rights_on(
        &self,
        actor: &Actor,
        operation: Operation,
        id_or_name: &str,
    ) -> Result<()> {
        operation.check(actor, Some(&self.find_for(actor, id_or_name).await?.owner_id))
    }

    pub(crate) async fn find_for(&self, actor: &Actor, id_or_name: &str) -> Result<SandboxRow> {
        store::sandboxes::find(&mut self.store.read(), &actor.org, id_or_name)
            .await?
            .filter(|sandbox| actor.only_sandbox().is_none_or(|only| *only == sandbox.id))
            .ok_or_else(|| {
                Error::not_found(format!("There is no sandbox {}. Check the name or id.", quoted(id_or_name)))
                    .next(NextOperation::ListSandboxes)
            })
    }

    async fn grant<'a>(
        &'a self,
        actor: &'a Actor,
        operation: Operation,
        on: &Target<'_>,
    ) -> Result<Permit<'a>> {
        self.apply_policy(actor, operation, on).await?;
        Ok(Permit {
            authz: self,
            actor,
            operation,
            sandbox: on.sandbox.map(|sandbox| sandbox.id.clone()),
            _awake: None,
            step: None,
        })
    }
}

impl Permit<'_> {
    pub fn event(&self, detail: &str) -> NewEvent {
        let sandbox = self.sandbox.as_ref();
        let detail =
            sandbox.map(|id| self.authz.supervisor.known_masks(id)).unwrap_or_default().apply(detail);
        NewEvent::new(&self.actor.org, sandbox, self.operation.row().name, &detail).by(self.actor)
    }

    /// A client for one call to the sandbox, which counts as its latest activity.
    pub async fn client(&self, sandbox: &SandboxRow) -> Result<pols_channel::Client> {
        drop(self.begin_use());
        Ok(self.authz.supervisor.connection(sandbox).await?.client())
    }

    pub(super) fn begin_use(&self) -> Option<InUse> {
        self.authz.supervisor.begin_use(self.sandbox.as_ref()?, self.use_in_words()?)
    }

    fn use_in_words(&self) -> Option<String> {
        let what = match self.operation.row().activity? {
            Use::Command => "A command",
            Use::Files => "Files",
            Use::Ssh => "SSH",
            Use::Forward => "A forwarded port",
            Use::Terminal => "A terminal",
            Use::Desktop => "The desktop",
        };
        Some(format!("{what}, by {}", self.actor.label()))
    }

    /// Commits the operation's writes together with its event, and tells open pages. It returns
    /// once running sandboxes have what changed, and they get that even if the caller hangs up.
    pub async fn commit(&self, tx: Transaction, detail: &str) -> Result<()> {
        self.commit_event(tx, self.event(detail)).await.map(drop)
    }

    /// Returns the event's id.
    pub async fn commit_event(&self, mut tx: Transaction, event: NewEvent) -> Result<u64> {
        let id = store::events::insert(&mut tx, &event).await?;
        self.commit_recorded(tx).await.map(|()| id)
    }

    /// For a transaction that has stored the event, since one of its rows refers to it.
    pub async fn commit_recorded(&self, mut tx: Transaction) -> Result<()> {
        let (row, org) = (self.operation.row(), &self.actor.org);
        let affected = row.reconfigures.and_then(|reconfigures| match reconfigures {
            Reconfigures::Sandbox => self.sandbox.as_ref().map(Affected::Sandbox),
            Reconfigures::Org => Some(Affected::Org(org)),
            Reconfigures::Server => Some(Affected::All),
        });
        let generations = match affected {
            Some(affected) => store::sandboxes::raise_generations(&mut tx, affected).await?,
            None => Vec::new(),
        };
        for change in row.invalidates.into_iter().flat_map(|stale| changes_for(stale, self.sandbox.clone())) {
            tx.publish(org, change);
        }
        if row.rechecks.is_some() {
            tx.recheck_rights(org);
        }
        tx.commit().await?;
        self.authz.supervisor.until_applied(&generations).await
    }

    /// For an operation that changes nothing in the database.
    pub async fn record(&self, detail: &str) -> Result<()> {
        self.commit(self.authz.store.begin().await?, detail).await
    }

    /// For a permit that allows more than has been done with it so far.
    pub async fn record_as(&self, operation: Operation, detail: &str) -> Result<()> {
        Permit { operation, sandbox: self.sandbox.clone(), _awake: None, step: None, ..*self }
            .record(detail)
            .await
    }

    /// For work that a guest does whether or not the caller waits. It is recorded even if they hang up,
    /// unless `describe` finds that nothing happened.
    pub fn perform<T: Send + 'static, W, D>(
        &self,
        work: W,
        describe: D,
    ) -> impl Future<Output = Result<T>> + use<T, W, D>
    where
        W: Future<Output = Result<T>> + Send + 'static,
        D: FnOnce(&Result<T>) -> Option<String> + Send + 'static,
    {
        let (authz, actor) = (self.authz.clone(), self.actor.clone());
        let (operation, sandbox) = (self.operation, self.sandbox.clone());
        let (in_use, step) = (self.begin_use(), self.step.clone());
        let task = tokio::spawn(async move {
            let outcome = work.await;
            drop(in_use);
            if let Some(detail) = describe(&outcome) {
                Permit { authz: &authz, actor: &actor, operation, sandbox, _awake: None, step }
                    .record(&detail)
                    .await?;
            }
            outcome
        });
        async { task.await.map_err(Error::internal)? }
    }
}

fn changes_for(stale: Invalidates, sandbox: Option<SandboxId>) -> impl Iterator<Item = Change> {
    let of_sandbox = sandbox
        .map(|id| if stale == Invalidates::Work { Change::Work { id } } else { Change::Sandbox { id } });
    of_sandbox.into_iter().chain(match stale {
        Invalidates::Work | Invalidates::Sandbox => None,
        Invalidates::Inbox => Some(Change::Inbox),
        Invalidates::Templates => Some(Change::Templates),
        Invalidates::Volumes => Some(Change::Volumes),
        Invalidates::Vault => Some(Change::Vault),
        Invalidates::Everything => Some(Change::Everything),
    })
}
