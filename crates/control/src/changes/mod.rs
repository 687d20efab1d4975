//! Tells open pages and waiting requests that something changed.

mod pacing;

use futures::{StreamExt, stream::BoxStream};
use pols_api::{Change, OrgId};
use tokio::sync::{
    broadcast::{self, error::RecvError},
    watch,
};

use crate::{Actor, Control, Ended, Error, Result, access::Operation, secrets, store::Transaction};

/// A listener that falls further behind than this is told to read everything again.
const BACKLOG: usize = 1024;

pub(crate) struct Changes {
    /// A change with no org is for every org.
    changes: broadcast::Sender<(Option<OrgId>, Change)>,
    access: watch::Sender<()>,
}

impl Changes {
    pub fn new() -> Self {
        Self { changes: broadcast::Sender::new(BACKLOG), access: watch::Sender::new(()) }
    }

    pub fn publish(&self, org: &OrgId, change: Change) {
        let _ = self.changes.send((Some(org.clone()), change));
    }

    pub fn publish_to_all(&self, change: Change) {
        let _ = self.changes.send((None, change));
    }

    /// Everything published from this call on.
    pub fn of(&self, org: &OrgId) -> BoxStream<'static, Change> {
        futures::stream::unfold((self.changes.subscribe(), org.clone()), |(mut changes, org)| async move {
            loop {
                match changes.recv().await {
                    Ok((Some(other), _)) if other != org => {}
                    Ok((_, change)) => return Some((change, (changes, org))),
                    Err(RecvError::Lagged(_)) => return Some((Change::Everything, (changes, org))),
                    Err(RecvError::Closed) => return None,
                }
            }
        })
        .boxed()
    }

    /// Makes every long connection check its grant.
    pub fn access_changed(&self) {
        self.access.send_replace(());
    }

    pub fn access(&self) -> watch::Receiver<()> {
        self.access.subscribe()
    }
}

impl Control {
    /// For a write that ends rights and has no permit to commit through.
    pub(crate) async fn commit_and_recheck_access(&self, transaction: Transaction) -> Result<()> {
        let control = self.clone();
        // In a task of its own, so that a caller who hangs up leaves no connection unchecked.
        let committed =
            tokio::spawn(
                async move { transaction.commit().await.map(|()| control.changes.access_changed()) },
            );
        Ok(committed.await.map_err(Error::internal)??)
    }

    /// Resolves when the actor's login or key ends.
    pub fn until_grant_ends(&self, actor: &Actor) -> Result<Ended> {
        self.tether(&self.permit(actor, Operation::ReadIdentity)?)
    }

    /// The changes that the actor may know of, starting with `Everything`.
    pub async fn follow_changes(&self, actor: &Actor) -> Result<(BoxStream<'static, Change>, Ended)> {
        let linked = actor.linked_sandbox().cloned();
        let permit = match &linked {
            Some(sandbox) => self.permit_on(actor, Operation::ReadPresence, sandbox.as_str()).await?.0,
            None => self.permit(actor, Operation::ReadSandbox)?,
        };
        let presence = linked.as_ref().map(|sandbox| self.presence(actor, sandbox));
        let visible = self.changes.of(&actor.org).filter(move |change| {
            let _while_the_page_is_open = &presence;
            std::future::ready(match (&linked, change) {
                (None, _) | (_, Change::Everything | Change::Samples) => true,
                (Some(linked), Change::Sandbox { id } | Change::Work { id } | Change::Feed { id }) => {
                    id == linked
                }
                (Some(_), _) => false,
            })
        });
        let (control, [turn]) = (self.clone(), secrets::random()?);
        let paced = pacing::paced(visible.boxed(), move || control.changes.changes.receiver_count(), turn);
        Ok((futures::stream::iter([Change::Everything]).chain(paced).boxed(), self.tether(&permit)?))
    }
}
