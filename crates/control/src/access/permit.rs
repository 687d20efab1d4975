//! Authorization, and the timeline entry that goes with it.
//!
//! Three things can refuse an operation, in this order: the actor's rights, a person who has control
//! of the sandbox, and the tool policy. The policy comes last, so that no approval is spent in vain.

use pols_api::{Change, SandboxId, UserId};

use super::{Actor, Operation, policy::Target};
use crate::{
    Control, Error, Result, configure,
    masking::Masks,
    sandboxes::{self, SandboxRow},
    store::Transaction,
    timeline::Entry,
    validate::quoted,
};

/// Proof that an actor may perform an operation. Writes commit through it, so that no change is
/// stored without its timeline entry.
pub(crate) struct Permit<'a> {
    control: &'a Control,
    pub actor: &'a Actor,
    pub operation: Operation,
    pub sandbox: Option<SandboxId>,
}

impl Control {
    /// For an operation on the org as a whole.
    pub(crate) fn permit<'a>(&'a self, actor: &'a Actor, operation: Operation) -> Result<Permit<'a>> {
        operation.check(actor, None)?;
        self.grant(actor, operation, &Target::default())
    }

    /// For an operation on a template or volume that `owner` owns.
    pub(crate) fn permit_owned<'a>(
        &'a self,
        actor: &'a Actor,
        operation: Operation,
        owner: &UserId,
    ) -> Result<Permit<'a>> {
        operation.check(actor, Some(owner))?;
        self.grant(actor, operation, &Target::default())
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
        self.check_unrestrained(actor, operation.restrained_by(), &sandbox)?;
        let is_shown = operation.records_free_text() || actor.is_opposed(operation);
        let masks = if is_shown { self.masks_of(&sandbox).await? } else { Masks::default() };
        Ok((self.grant(actor, operation, &Target { sandbox: Some(&sandbox), masks })?, sandbox))
    }

    pub(crate) async fn find_for(&self, actor: &Actor, id_or_name: &str) -> Result<SandboxRow> {
        sandboxes::find(self.store.read(), &actor.org, id_or_name)
            .await?
            .filter(|sandbox| actor.linked_sandbox().is_none_or(|linked| *linked == sandbox.id))
            .ok_or_else(|| {
                Error::not_found(format!("There is no sandbox {}. `pols ls` lists them.", quoted(id_or_name)))
            })
    }

    fn grant<'a>(&'a self, actor: &'a Actor, operation: Operation, on: &Target) -> Result<Permit<'a>> {
        self.apply_policy(actor, operation, on)?;
        Ok(Permit { control: self, actor, operation, sandbox: on.sandbox.map(|sandbox| sandbox.id.clone()) })
    }
}

impl Permit<'_> {
    pub fn entry(&self, detail: &str) -> Entry {
        let sandbox = self.sandbox.as_ref();
        let detail = sandbox.map(|id| self.control.known_masks(id)).unwrap_or_default().apply(detail);
        Entry::new(&self.actor.org, sandbox, self.operation.rule().name, &detail).by(self.actor)
    }

    /// Commits the operation's writes together with its timeline entry, and tells open pages. It returns
    /// once running sandboxes have what changed, and they get that even if the caller hangs up.
    pub async fn commit(&self, transaction: Transaction, detail: &str) -> Result<()> {
        self.commit_entry(transaction, self.entry(detail)).await.map(drop)
    }

    /// Returns the entry's id.
    pub async fn commit_entry(&self, mut transaction: Transaction, entry: Entry) -> Result<u64> {
        let id = self.control.insert_event(&mut transaction, &entry).await?;
        let (control, Entry { org, sandbox, .. }) = (self.control.clone(), entry);
        let affected = self.operation.reconfigures();
        let raised = configure::raise_generations(&mut transaction, affected, &org, sandbox.as_ref()).await?;
        let about = self.operation.change();
        let is_work = self.operation.is_work_inside();
        let takes_rights_away = self.operation.can_end_connections();
        // In a task of its own: a caller who hangs up must not leave a stored intent that nobody acts on.
        let committed = tokio::spawn(async move {
            transaction.commit().await?;
            control.announce_generations(&raised);
            if let Some(id) = sandbox.clone() {
                control.reconcile(&id);
                control
                    .changes
                    .publish(&org, if is_work { Change::Work { id } } else { Change::Sandbox { id } });
            }
            about.into_iter().for_each(|change| control.changes.publish(&org, change));
            control.announce_event(&org, sandbox);
            if takes_rights_away {
                control.changes.access_changed();
            }
            control.until_applied(&raised).await.map(|()| id)
        });
        committed.await.map_err(Error::internal)?
    }

    /// For an operation that changes nothing in the database.
    pub async fn record(&self, detail: &str) -> Result<()> {
        self.commit(self.control.store.begin().await?, detail).await
    }

    /// For a permit that allows more than has been done with it so far.
    pub async fn record_as(&self, operation: Operation, detail: &str) -> Result<()> {
        Permit { operation, sandbox: self.sandbox.clone(), ..*self }.record(detail).await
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
        let (control, actor) = (self.control.clone(), self.actor.clone());
        let (operation, sandbox) = (self.operation, self.sandbox.clone());
        let task = tokio::spawn(async move {
            let outcome = work.await;
            if let Some(detail) = describe(&outcome) {
                Permit { control: &control, actor: &actor, operation, sandbox }.record(&detail).await?;
            }
            outcome
        });
        async { task.await.map_err(Error::internal)? }
    }
}
