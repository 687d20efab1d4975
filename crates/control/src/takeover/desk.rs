//! A running sandbox's lease, with what follows from each change of it.

use std::{convert::Infallible, sync::Arc, time::Instant};

use pols_api::{Change, OrgId, SandboxId};

use super::{
    Restraint,
    lease::{Lease, Party, Standing},
};
use crate::{Actor, Control, Result, guest, live::Live, sandboxes::SandboxRow, timeline::Entry};

#[derive(Clone)]
pub(crate) struct Desk {
    pub control: Control,
    pub org: OrgId,
    pub sandbox: SandboxId,
    pub live: Arc<Live>,
}

/// A connection with control, by which a person counts as present.
pub struct Seat {
    desk: Desk,
    actor: Actor,
}

impl Control {
    pub(crate) fn desk(&self, sandbox: &SandboxRow) -> Result<Desk> {
        let live = self.live.get(&sandbox.id).filter(|_| sandbox.status == pols_api::Status::Running);
        let live = live.ok_or_else(|| guest::not_running(sandbox))?;
        Ok(Desk { control: self.clone(), org: sandbox.org_id.clone(), sandbox: sandbox.id.clone(), live })
    }
}

pub(super) fn party(actor: &Actor) -> Party {
    Party { id: actor.identity().to_owned(), name: actor.name() }
}

impl Desk {
    pub fn seat(self, actor: &Actor) -> Seat {
        self.change(|lease, _| lease.sit(actor.identity()));
        Seat { desk: self, actor: actor.clone() }
    }

    /// For computer input or a DevTools command.
    pub fn agent_acts(&self, actor: &Actor) -> Result<()> {
        let refused = self.change(|lease, now| {
            if lease.agent_acts(now) { None } else { super::refusal(lease, actor, Restraint::Control) }
        });
        refused.map_or(Ok(()), Err)
    }

    /// Ends leases on time. Once it is dropped, nobody has control, though a private entry's row stays.
    pub async fn keep_time(&self) -> Infallible {
        struct Clearing<'a>(&'a Desk);
        impl Drop for Clearing<'_> {
            fn drop(&mut self) {
                self.0.change(|lease, _| lease.release());
            }
        }
        let (_clearing, mut changes) = (Clearing(self), self.live.lease.subscribe());
        loop {
            let deadline = changes.borrow_and_update().deadline();
            match deadline {
                Some(deadline) => drop(tokio::time::timeout_at(deadline.into(), changes.changed()).await),
                None => drop(changes.changed().await),
            }
            self.change(|_, _| ());
        }
    }

    pub fn entry(&self, operation: &str, detail: &str) -> Entry {
        Entry::new(&self.org, Some(&self.sandbox), operation, &self.control.masked(&self.sandbox, detail))
    }

    pub fn announce(&self) {
        self.control.changes.publish(&self.org, Change::Feed { id: self.sandbox.clone() });
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Lease, Instant) -> T) -> T {
        let mut outcome = None;
        self.live.lease.send_if_modified(|lease| {
            let (before, deadline, now) = (lease.standing().clone(), lease.deadline(), Instant::now());
            let gone = lease.expire(now).filter(|holder| !holder.is_brief);
            let result = change(lease, now);
            let is_news = *lease.standing() != before;
            let entry = |standing: &Standing| {
                standing.holder.as_ref().filter(|holder| holder.is_private).map(|holder| holder.is_away)
            };
            let inbox_is_stale = gone.is_some() || entry(&before) != entry(lease.standing());
            outcome = Some((result, is_news, gone, inbox_is_stale));
            // The timer finds a later deadline by itself.
            is_news || lease.deadline().is_some_and(|next| deadline.is_none_or(|earlier| next < earlier))
        });
        let (result, is_news, gone, inbox_is_stale) = outcome.expect("the closure has run");
        if let Some(holder) = gone {
            self.control
                .note(self.entry("control.lapse", &format!("{} is no longer connected", holder.party.name)));
        }
        if inbox_is_stale {
            self.control.changes.publish(&self.org, Change::Inbox);
        }
        if is_news {
            self.announce();
        }
        result
    }
}

impl Seat {
    /// Whether this person's input may be passed on at this moment.
    pub fn may_drive(&self) -> bool {
        self.desk.live.lease.borrow().may_drive(self.actor.identity())
    }

    /// They have pressed a key or a button, which takes a brief lease if nobody has one.
    pub fn press(&self) {
        let party = party(&self.actor);
        if self.desk.change(|lease, now| !lease.is_held_by(&party.id) & lease.press(&party, now)) {
            self.desk.control.note(self.desk.entry("control.use", "").by(&self.actor));
        }
    }

    /// Resolves while this person does not have control.
    pub async fn without_control(&self) {
        let mut lease = self.desk.live.lease.subscribe();
        let _ = lease.wait_for(|lease| !lease.is_held_by(self.actor.identity())).await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.desk.change(|lease, now| lease.leave(self.actor.identity(), now));
    }
}
