//! People and agents on one desktop: the lease on control, private entry, and asking for help.

mod help;
pub(crate) mod moves;
mod privacy;

use std::sync::Arc;

use pols_api::EventType;
use pols_store::Store;
use pols_supervisor::{
    Handle, Supervisor,
    lease::{Hold, Party},
};

use crate::{
    Actor, Result, Site,
    authz::{Authz, holds::hold_refusal},
};

#[derive(Clone)]
pub struct Takeover {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
    pub(crate) site: Arc<Site>,
}

/// A connection to the desktop that may take control. While it lasts, its person counts as present.
pub struct ControlConnection {
    handle: Handle,
    store: Store,
    actor: Actor,
}

/// For computer input or a DevTools command. It is refused while a person has control.
pub(super) fn agent_acts(handle: &Handle, actor: &Actor) -> Result<()> {
    let refusal = handle.change_lease(|lease, now| {
        if lease.agent_acts(now) { None } else { hold_refusal(lease, actor, Hold::Control) }
    });
    refusal.map_or(Ok(()), Err)
}

impl ControlConnection {
    pub(super) fn new(handle: Handle, store: Store, actor: &Actor) -> Self {
        handle.change_lease(|lease, _| lease.connect(actor.identity()));
        Self { handle, store, actor: actor.clone() }
    }

    /// Whether this person's input may be passed on at this moment.
    pub fn may_send_input(&self) -> bool {
        self.handle.lease().may_send_input(self.actor.identity())
    }

    /// They have pressed a key or a button, which takes a brief lease if nobody has one.
    pub fn press(&self) {
        let party = Party::from(&self.actor);
        if self.handle.change_lease(|lease, now| !lease.is_held_by(&party.id) & lease.press(&party, now)) {
            self.store.queue_event(self.handle.event(EventType::ControlUse, "").by(&self.actor));
        }
    }

    /// Resolves while this person does not have control.
    pub async fn without_control(&self) {
        let _ = self.handle.watch_lease().wait_for(|lease| !lease.is_held_by(self.actor.identity())).await;
    }
}

impl Drop for ControlConnection {
    fn drop(&mut self) {
        self.handle.change_lease(|lease, now| lease.disconnect(self.actor.identity(), now));
    }
}
