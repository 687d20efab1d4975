//! Who is looking at each sandbox, and removing one of them.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use pols_api::{Change, EventType, SandboxId, Viewer, ViewerId};
use pols_store as store;
use pols_store::{Store, events::NewEvent};

use crate::{
    Actor, Error, Result,
    authz::{Authz, operations::Operation},
};

/// One actor for each open desktop, terminal or link page.
#[derive(Default)]
pub(crate) struct Present(Mutex<HashMap<SandboxId, Vec<Arc<Actor>>>>);

/// Lists an actor among a sandbox's viewers until it is dropped.
pub(crate) struct Presence {
    viewers: Viewers,
    sandbox: SandboxId,
    actor: Arc<Actor>,
}

impl Drop for Presence {
    fn drop(&mut self) {
        let mut present = self.viewers.present.0.lock();
        if let Some(actors) = present.get_mut(&self.sandbox) {
            actors.retain(|actor| !Arc::ptr_eq(actor, &self.actor));
            self.viewers.note_link_holder(actors, &self.actor, &self.sandbox, EventType::ViewerLeave);
            if actors.is_empty() {
                present.remove(&self.sandbox);
            }
        }
        self.viewers.store.outbox().publish(&self.actor.org, Change::Sandbox { id: self.sandbox.clone() });
    }
}

#[derive(Clone)]
pub struct Viewers {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) present: Arc<Present>,
}

impl Viewers {
    /// In the order in which they came.
    pub async fn list_viewers(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Viewer>> {
        let (_, sandbox) = self.authz.permit_on(actor, Operation::ReadPresence, sandbox).await?;
        Ok(self.viewers(actor, &sandbox.id))
    }

    /// Closes a link holder's connections and keeps their browser out, or their account if the
    /// link is for the org. Someone who still has an open link can use another browser.
    pub async fn remove_viewer(&self, actor: &Actor, sandbox: &str, viewer: &ViewerId) -> Result<()> {
        let present = self.actors_at(&self.authz.find_for(actor, sandbox).await?.id);
        let found = present.into_iter().find(|present| present.identity() == viewer.as_str());
        let actor =
            &actor.with_object(found.as_ref().map_or_else(|| viewer.to_string(), |found| found.name()));
        let (permit, _) = self.authz.permit_on(actor, Operation::RemoveViewer, sandbox).await?;
        let Some((holder, name)) = found.as_ref().and_then(|found| Some((found.holder()?, found.name())))
        else {
            return Err(Error::not_found("That viewer has left. To keep them out, revoke their link."));
        };
        let barred = holder.member.as_ref().map_or(viewer.as_str(), |(person, _)| person.id.as_str());
        let mut tx = self.store.begin().await?;
        store::links::remove_viewer(&mut tx, &holder.link, barred).await?;
        permit.commit(tx, &format!("{name} ({})", holder.link)).await
    }

    pub(crate) fn presence(&self, actor: &Actor, sandbox: &SandboxId) -> Presence {
        let actor = Arc::new(actor.clone());
        let mut present = self.present.0.lock();
        let actors = present.entry(sandbox.clone()).or_default();
        self.note_link_holder(actors, &actor, sandbox, EventType::ViewerArrive);
        actors.push(actor.clone());
        self.store.outbox().publish(&actor.org, Change::Sandbox { id: sandbox.clone() });
        Presence { viewers: self.clone(), sandbox: sandbox.clone(), actor }
    }

    pub(crate) fn viewers(&self, asker: &Actor, sandbox: &SandboxId) -> Vec<Viewer> {
        let (actors, mut seen) = (self.actors_at(sandbox), std::collections::HashSet::new());
        let viewer = |actor: &Arc<Actor>| Viewer {
            name: actor.name(),
            id: actor.holder().map(|holder| holder.viewer.clone()),
            link_id: actor.holder().map(|holder| holder.link.clone()),
            is_you: actor.identity() == asker.identity(),
        };
        actors.iter().filter(|actor| seen.insert(actor.identity())).map(viewer).collect()
    }

    /// Only their first connection and their last make an event.
    fn note_link_holder(
        &self,
        others: &[Arc<Actor>],
        actor: &Actor,
        sandbox: &SandboxId,
        operation: EventType,
    ) {
        if actor.holder().is_some() && others.iter().all(|other| other.identity() != actor.identity()) {
            self.store.queue_event(NewEvent::new(&actor.org, Some(sandbox), operation, "").by(actor));
        }
    }

    fn actors_at(&self, sandbox: &SandboxId) -> Vec<Arc<Actor>> {
        self.present.0.lock().get(sandbox).cloned().unwrap_or_default()
    }
}
