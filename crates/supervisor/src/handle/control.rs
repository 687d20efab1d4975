//! A sandbox's lease, with what follows from each change of it: events, pages that read again, and its row.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use pols_api::{Change, EventType};
use pols_store as store;
use pols_store::{Transaction, sandboxes::SandboxRow};
use tokio::sync::watch;

use crate::{
    Handle, Result,
    lease::{Lease, LeaseState},
};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

impl Handle {
    /// Do not hold it across an await or a change.
    pub fn lease(&self) -> watch::Ref<'_, Lease> {
        self.lease.borrow()
    }

    pub fn watch_lease(&self) -> watch::Receiver<Lease> {
        self.lease.subscribe()
    }

    /// The sandbox's task stores the change soon. A request that is to be answered only then calls `save_lease`.
    pub fn change_lease<T>(&self, change: impl FnOnce(&mut Lease, Instant) -> T) -> T {
        let mut outcome = None;
        self.lease.send_if_modified(|lease| {
            let (before, deadline, now) = (lease.state().clone(), lease.deadline(), Instant::now());
            let gone = lease.expire(now).filter(|holder| !holder.is_brief);
            let result = change(lease, now);
            let is_news = *lease.state() != before;
            let private_entry = |state: &LeaseState| {
                state.holder.as_ref().filter(|holder| holder.is_private).map(|holder| holder.is_away)
            };
            if private_entry(&before).is_some() && !lease.is_private() {
                self.hide_late_output();
            }
            let inbox_is_stale = gone.is_some() || private_entry(&before) != private_entry(lease.state());
            outcome = Some((result, is_news, gone, inbox_is_stale));
            // The timer finds a later deadline by itself.
            is_news || lease.deadline().is_some_and(|next| deadline.is_none_or(|earlier| next < earlier))
        });
        let (result, is_news, gone, inbox_is_stale) = outcome.expect("the closure has run");
        if let Some(holder) = gone {
            let detail = format!("{} is no longer connected", holder.party.name);
            self.store.queue_event(self.event(EventType::ControlLapse, &detail));
        }
        if inbox_is_stale {
            self.publish(Change::Inbox);
        }
        if is_news {
            self.publish(Change::Feed { id: self.id.clone() });
        }
        result
    }

    /// It reads the lease under the write lock, so an older state is never stored last.
    pub async fn save_lease(&self, tx: &mut Transaction) -> Result<()> {
        let stored = self.lease().stored();
        Ok(store::leases::set(tx, &self.id, &stored).await?)
    }

    /// Ends leases on time, and keeps the row up to date.
    pub(crate) async fn maintain_lease(&self) -> Infallible {
        let mut changes = self.watch_lease();
        let mut saved = changes.borrow().stored();
        loop {
            self.change_lease(|_, _| ());
            let (stored, deadline) = {
                let lease = changes.borrow_and_update();
                (lease.stored(), lease.deadline())
            };
            if stored != saved {
                if self.commit_lease().await.is_err() {
                    tokio::time::sleep(RETRY_PAUSE).await;
                    continue;
                }
                saved = stored;
            }
            match deadline {
                Some(deadline) => drop(tokio::time::timeout_at(deadline.into(), changes.changed()).await),
                None => drop(changes.changed().await),
            }
        }
    }

    /// Nobody has control after this, though a private entry's row stays.
    pub(crate) async fn release_lease(&self) -> Result<()> {
        match self.change_lease(|lease, _| lease.release()) {
            Some(_) => self.commit_lease().await,
            None => Ok(()),
        }
    }

    /// Makes the lease private if the row is. Call it before the guest is told.
    pub(crate) fn hold_privacy(&self, sandbox: &SandboxRow) {
        if let Some(entry) = &sandbox.private_entry {
            self.change_lease(|lease, now| lease.begin_privacy(&entry.into(), entry.help_id.clone(), now));
        }
    }

    /// Call it once the guest has been told of the same row, or can no longer be reached.
    pub(crate) fn settle_privacy(&self, sandbox: &SandboxRow) {
        let is_private = sandbox.private_entry.is_some();
        self.change_lease(|lease, _| if is_private { lease.confirm_privacy() } else { lease.end_privacy() });
    }

    async fn commit_lease(&self) -> Result<()> {
        let mut tx = self.store.begin().await?;
        self.save_lease(&mut tx).await?;
        Ok(tx.commit().await?)
    }
}
