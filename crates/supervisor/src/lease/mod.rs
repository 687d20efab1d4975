//! Who has control of one desktop. No clock and no I/O: every method is told the time.
//!
//! ```text
//!            click or key, while no agent is active        Take control
//!   free ───────────────────────────────────────► brief ────────────────► standing ─► private
//!     ▲ └──────────────────────── Take control ───────────────────────────►   │  ◄─────┘
//!     └──────── 10 s without input (brief), Hand back, or the holder is gone ◄┘
//! ```
//!
//! Only `end_privacy` leads out of private. A holder who is gone keeps it, as abandoned.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use pols_api::{ErrorCode, HandBack, HelpId};
use pols_store::leases::{StoredEntry, StoredHolder, StoredLease};

use crate::{Error, Result};

const BRIEF: Duration = Duration::from_secs(10);
const AGENT_ACTIVE: Duration = Duration::from_secs(30);
/// Covers a reload of the page.
const ABSENCE: Duration = Duration::from_secs(5);
/// How long after a restart of the server the holder has to connect again.
const ABSENCE_AFTER_RESTART: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, PartialEq)]
pub struct Party {
    pub id: String,
    pub name: String,
}

/// What a holder has chosen, from the least to the most that others are kept from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Hold {
    Control,
    HeldCommands,
    Privacy,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Holder {
    pub party: Party,
    pub is_brief: bool,
    pub holds_commands: bool,
    pub is_private: bool,
    /// The entry has begun, but the guest has not yet frozen what agents started.
    pub is_freezing: bool,
    /// Of a private entry: its holder has been gone for longer than a reload takes.
    pub is_away: bool,
    /// The request that they are helping with, which is the only one that handing back answers.
    pub help: Option<HelpId>,
}

/// All that people are shown.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LeaseState {
    pub holder: Option<Holder>,
    pub waiting: Vec<Party>,
    pub agent_is_active: bool,
    pub last_hand_back: Option<HandBack>,
}

#[derive(Debug, Default)]
pub struct Lease {
    state: LeaseState,
    /// How many connections with control each person has to the desktop.
    connections: HashMap<String, usize>,
    brief_ends: Option<Instant>,
    absence_ends: Option<Instant>,
    agent_idle_at: Option<Instant>,
}

/// Why a move is refused.
#[derive(Debug, PartialEq)]
pub enum LeaseError {
    HeldBy(String),
    NotHolder,
    NotWaiting,
    StillPrivate,
}

impl From<&StoredEntry> for Party {
    fn from(entry: &StoredEntry) -> Self {
        Self { id: entry.holder_id.clone(), name: entry.holder_name.clone() }
    }
}

impl From<LeaseError> for Error {
    fn from(error: LeaseError) -> Self {
        match error {
            LeaseError::HeldBy(name) => {
                Self::new(ErrorCode::HumanInControl, format!("{name} has control. Ask them for it."))
            }
            LeaseError::NotHolder => Self::conflict("You no longer have control. Take it first."),
            LeaseError::StillPrivate => Self::conflict("Your private entry is still on. End it first."),
            LeaseError::NotWaiting => Self::conflict("They are no longer asking for control."),
        }
    }
}

impl Lease {
    /// As an earlier server left it.
    pub(crate) fn restored(stored: StoredLease, now: Instant) -> Self {
        let mut lease = Self::default();
        if let Some(StoredHolder { id, name, holds_commands, help }) = stored.holder {
            lease.give(&Party { id: id.clone(), name }, false, now);
            let _ = lease.choose(&id, |holder| (holder.holds_commands, holder.help) = (holds_commands, help));
            lease.absence_ends = Some(now + ABSENCE_AFTER_RESTART);
        }
        lease.state.last_hand_back = stored.last_hand_back;
        lease
    }

    pub(crate) fn stored(&self) -> StoredLease {
        let lasting = self.state.holder.as_ref().filter(|holder| !holder.is_brief && !holder.is_away);
        let holder = lasting.map(|holder| StoredHolder {
            id: holder.party.id.clone(),
            name: holder.party.name.clone(),
            holds_commands: holder.holds_commands,
            help: holder.help.clone(),
        });
        StoredLease { holder, last_hand_back: self.state.last_hand_back.clone() }
    }

    pub fn state(&self) -> &LeaseState {
        &self.state
    }

    pub fn is_private(&self) -> bool {
        self.state.holder.as_ref().is_some_and(|holder| holder.is_private)
    }

    /// Whether someone has control and is still there.
    pub fn has_connected_holder(&self) -> bool {
        self.state.holder.as_ref().is_some_and(|holder| !holder.is_away)
    }

    pub fn is_held_by(&self, id: &str) -> bool {
        self.state.holder.as_ref().is_some_and(|holder| holder.party.id == id)
    }

    /// Whether this person's keys and pointer reach the desktop.
    pub fn may_send_input(&self, id: &str) -> bool {
        match &self.state.holder {
            Some(holder) => holder.party.id == id && !holder.is_freezing,
            None => !self.state.agent_is_active,
        }
    }

    /// The holder, if they keep `id` from what `hold` covers.
    pub fn blocks(&self, id: &str, is_agent: bool, hold: Hold) -> Option<&Holder> {
        let holder = self.state.holder.as_ref().filter(|holder| holder.party.id != id)?;
        let applies = match hold {
            Hold::Control => true,
            Hold::HeldCommands => holder.is_private || (holder.holds_commands && is_agent),
            Hold::Privacy => holder.is_private,
        };
        applies.then_some(holder)
    }

    /// While an agent counts as active.
    pub fn agent_acted_at(&self) -> Option<Instant> {
        self.agent_idle_at?.checked_sub(AGENT_ACTIVE)
    }

    /// When [`Self::expire`] next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        [self.brief_ends, self.absence_ends, self.agent_idle_at].into_iter().flatten().min()
    }

    /// Call it before any other change. Returns the holder whose time is up.
    pub fn expire(&mut self, now: Instant) -> Option<Holder> {
        if self.agent_idle_at.take_if(|idle_at| *idle_at <= now).is_some() {
            self.state.agent_is_active = false;
        }
        let is_up = [self.brief_ends, self.absence_ends].into_iter().flatten().any(|end| end <= now);
        match self.state.holder.as_mut().filter(|_| is_up)? {
            holder if holder.is_private => {
                (holder.is_away, self.absence_ends) = (true, None);
                None
            }
            _ => self.release(),
        }
    }

    pub fn connect(&mut self, id: &str) {
        *self.connections.entry(id.to_owned()).or_default() += 1;
        if let Ok(holder) = self.own(id) {
            holder.is_away = false;
            self.absence_ends = None;
        }
    }

    pub fn disconnect(&mut self, id: &str, now: Instant) {
        match self.connections.get_mut(id) {
            Some(count @ 2..) => *count -= 1,
            Some(_) => {
                self.connections.remove(id);
                self.state.waiting.retain(|party| party.id != id);
                match self.state.holder.as_ref().filter(|holder| holder.party.id == id) {
                    Some(holder) if holder.is_brief => drop(self.release()),
                    Some(_) => self.absence_ends = Some(now + ABSENCE),
                    None => {}
                }
            }
            None => {}
        }
    }

    /// A person's click or key. Says whether they have control now.
    pub fn press(&mut self, party: &Party, now: Instant) -> bool {
        if !self.may_send_input(&party.id) {
            return false;
        }
        if self.state.holder.as_ref().is_none_or(|holder| holder.is_brief) {
            self.give(party, true, now);
        }
        true
    }

    /// An agent's computer input or DevTools command. Says whether it may go ahead.
    pub fn agent_acts(&mut self, now: Instant) -> bool {
        if self.state.holder.is_some() {
            return false;
        }
        (self.state.agent_is_active, self.agent_idle_at) = (true, Some(now + AGENT_ACTIVE));
        true
    }

    /// Preempts a brief lease and, with `force`, any but a private one.
    pub fn take(&mut self, party: &Party, force: bool, now: Instant) -> Result<(), LeaseError> {
        match &self.state.holder {
            Some(holder) if !holder.is_brief && holder.party.id == party.id => {}
            Some(holder) if holder.is_private || !(holder.is_brief || force) => {
                return Err(LeaseError::HeldBy(holder.party.name.clone()));
            }
            _ => self.give(party, false, now),
        }
        Ok(())
    }

    /// Takes it if it is free or brief, and otherwise joins those who wait.
    pub fn ask(&mut self, party: &Party, now: Instant) {
        let is_new = self.state.waiting.iter().all(|waiting| waiting.id != party.id);
        if self.take(party, false, now).is_err() && is_new && self.connections.contains_key(&party.id) {
            self.state.waiting.push(party.clone());
        }
    }

    /// Returns who has it now.
    pub fn pass(&mut self, id: &str, to: &str, now: Instant) -> Result<Party, LeaseError> {
        self.require_holder_not_private(id)?;
        let next =
            self.state.waiting.iter().find(|party| party.id == to).ok_or(LeaseError::NotWaiting)?.clone();
        self.give(&next, false, now);
        Ok(next)
    }

    pub fn hand_back(&mut self, id: &str, words: HandBack) -> Result<(), LeaseError> {
        self.require_holder_not_private(id)?;
        self.release();
        self.state.last_hand_back = Some(words);
        Ok(())
    }

    /// Makes a brief lease a standing one, which a pause in typing cannot end.
    pub fn choose(&mut self, id: &str, choose: impl FnOnce(&mut Holder)) -> Result<(), LeaseError> {
        let holder = self.own(id)?;
        holder.is_brief = false;
        choose(holder);
        self.brief_ends = None;
        Ok(())
    }

    /// Takes control from whoever else has it, since the stored entry decides.
    pub fn begin_privacy(&mut self, party: &Party, help: Option<HelpId>, now: Instant) {
        if !self.is_held_by(&party.id) {
            self.give(party, false, now);
        }
        let _ = self.choose(&party.id, |holder| {
            if !holder.is_private {
                (holder.is_private, holder.is_freezing, holder.help) = (true, true, help);
            }
        });
    }

    pub fn confirm_privacy(&mut self) {
        self.state.holder.iter_mut().for_each(|holder| holder.is_freezing = false);
    }

    /// A holder who is still there keeps control.
    pub fn end_privacy(&mut self) {
        match &mut self.state.holder {
            Some(holder) if holder.is_away => drop(self.release()),
            Some(holder) => (holder.is_private, holder.is_freezing) = (false, false),
            None => {}
        }
    }

    /// Forgets the last note to the agent, if it is this one.
    pub fn forget_note(&mut self, note: &str) {
        self.state
            .last_hand_back
            .iter_mut()
            .filter(|last| last.note == note)
            .for_each(|last| last.note.clear());
    }

    pub fn release(&mut self) -> Option<Holder> {
        (self.brief_ends, self.absence_ends) = (None, None);
        self.state.waiting.clear();
        self.state.holder.take()
    }

    fn own(&mut self, id: &str) -> Result<&mut Holder, LeaseError> {
        self.state.holder.as_mut().filter(|holder| holder.party.id == id).ok_or(LeaseError::NotHolder)
    }

    fn require_holder_not_private(&mut self, id: &str) -> Result<(), LeaseError> {
        if self.own(id)?.is_private { Err(LeaseError::StillPrivate) } else { Ok(()) }
    }

    fn give(&mut self, party: &Party, is_brief: bool, now: Instant) {
        self.state.waiting.retain(|waiting| waiting.id != party.id);
        self.state.holder = Some(Holder {
            party: party.clone(),
            is_brief,
            holds_commands: false,
            is_private: false,
            is_freezing: false,
            is_away: false,
            help: None,
        });
        self.state.last_hand_back = None;
        self.brief_ends = is_brief.then_some(now + BRIEF);
        self.absence_ends = (!self.connections.contains_key(&party.id)).then_some(now + ABSENCE);
    }
}

#[cfg(test)]
mod tests;
