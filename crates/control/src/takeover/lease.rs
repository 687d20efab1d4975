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

use pols_api::{HandBack, HelpId};

const BRIEF: Duration = Duration::from_secs(10);
const AGENT_ACTIVE: Duration = Duration::from_secs(30);
/// Covers a reload of the page.
const ABSENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Party {
    pub id: String,
    pub name: String,
}

/// What a holder has chosen, from the least to the most that others are kept from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Restraint {
    Control,
    HeldCommands,
    Privacy,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Holder {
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
pub(crate) struct Standing {
    pub holder: Option<Holder>,
    pub waiting: Vec<Party>,
    pub agent_is_active: bool,
    pub last_hand_back: Option<HandBack>,
}

#[derive(Debug, Default)]
pub(crate) struct Lease {
    standing: Standing,
    /// How many connections with control each person has to the desktop.
    seats: HashMap<String, usize>,
    brief_ends: Option<Instant>,
    absence_ends: Option<Instant>,
    agent_rests: Option<Instant>,
}

/// Why a move is refused.
#[derive(Debug, PartialEq)]
pub(crate) enum Foul {
    HeldBy(String),
    NotHolder,
    NotWaiting,
    StillPrivate,
}

impl Lease {
    pub fn standing(&self) -> &Standing {
        &self.standing
    }

    pub fn is_private(&self) -> bool {
        self.standing.holder.as_ref().is_some_and(|holder| holder.is_private)
    }

    /// Whether someone has control and is still there.
    pub fn is_attended(&self) -> bool {
        self.standing.holder.as_ref().is_some_and(|holder| !holder.is_away)
    }

    pub fn is_held_by(&self, id: &str) -> bool {
        self.standing.holder.as_ref().is_some_and(|holder| holder.party.id == id)
    }

    /// Whether this person's keys and pointer reach the desktop.
    pub fn may_drive(&self, id: &str) -> bool {
        match &self.standing.holder {
            Some(holder) => holder.party.id == id && !holder.is_freezing,
            None => !self.standing.agent_is_active,
        }
    }

    /// The holder, if they keep `id` from what `restraint` covers.
    pub fn restrains(&self, id: &str, is_agent: bool, restraint: Restraint) -> Option<&Holder> {
        let holder = self.standing.holder.as_ref().filter(|holder| holder.party.id != id)?;
        let applies = match restraint {
            Restraint::Control => true,
            Restraint::HeldCommands => holder.is_private || (holder.holds_commands && is_agent),
            Restraint::Privacy => holder.is_private,
        };
        applies.then_some(holder)
    }

    /// While an agent counts as active.
    pub fn agent_acted_at(&self) -> Option<Instant> {
        self.agent_rests?.checked_sub(AGENT_ACTIVE)
    }

    /// When [`Self::expire`] next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        [self.brief_ends, self.absence_ends, self.agent_rests].into_iter().flatten().min()
    }

    /// Call it before any other change. Returns the holder whose time is up.
    pub fn expire(&mut self, now: Instant) -> Option<Holder> {
        if self.agent_rests.take_if(|rests| *rests <= now).is_some() {
            self.standing.agent_is_active = false;
        }
        let is_up = [self.brief_ends, self.absence_ends].into_iter().flatten().any(|end| end <= now);
        match self.standing.holder.as_mut().filter(|_| is_up)? {
            holder if holder.is_private => {
                (holder.is_away, self.absence_ends) = (true, None);
                None
            }
            _ => self.release(),
        }
    }

    pub fn sit(&mut self, id: &str) {
        *self.seats.entry(id.to_owned()).or_default() += 1;
        if let Ok(holder) = self.own(id) {
            holder.is_away = false;
            self.absence_ends = None;
        }
    }

    pub fn leave(&mut self, id: &str, now: Instant) {
        match self.seats.get_mut(id) {
            Some(count @ 2..) => *count -= 1,
            Some(_) => {
                self.seats.remove(id);
                self.standing.waiting.retain(|party| party.id != id);
                match self.standing.holder.as_ref().filter(|holder| holder.party.id == id) {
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
        if !self.may_drive(&party.id) {
            return false;
        }
        if self.standing.holder.as_ref().is_none_or(|holder| holder.is_brief) {
            self.give(party, true, now);
        }
        true
    }

    /// An agent's computer input or DevTools command. Says whether it may go ahead.
    pub fn agent_acts(&mut self, now: Instant) -> bool {
        if self.standing.holder.is_some() {
            return false;
        }
        (self.standing.agent_is_active, self.agent_rests) = (true, Some(now + AGENT_ACTIVE));
        true
    }

    /// Goes before a brief lease. With `force` it goes before any but a private one.
    pub fn take(&mut self, party: &Party, force: bool, now: Instant) -> Result<(), Foul> {
        match &self.standing.holder {
            Some(holder) if !holder.is_brief && holder.party.id == party.id => {}
            Some(holder) if holder.is_private || !(holder.is_brief || force) => {
                return Err(Foul::HeldBy(holder.party.name.clone()));
            }
            _ => self.give(party, false, now),
        }
        Ok(())
    }

    /// Takes it if that needs nobody's leave.
    pub fn ask(&mut self, party: &Party, now: Instant) {
        let is_new = self.standing.waiting.iter().all(|waiting| waiting.id != party.id);
        if self.take(party, false, now).is_err() && is_new && self.seats.contains_key(&party.id) {
            self.standing.waiting.push(party.clone());
        }
    }

    /// Returns who has it now.
    pub fn pass(&mut self, id: &str, to: &str, now: Instant) -> Result<Party, Foul> {
        self.own_in_public(id)?;
        let next = self.standing.waiting.iter().find(|party| party.id == to).ok_or(Foul::NotWaiting)?.clone();
        self.give(&next, false, now);
        Ok(next)
    }

    pub fn hand_back(&mut self, id: &str, words: HandBack) -> Result<(), Foul> {
        self.own_in_public(id)?;
        self.release();
        self.standing.last_hand_back = Some(words);
        Ok(())
    }

    /// Makes a brief lease a standing one, which a pause in typing cannot end.
    pub fn choose(&mut self, id: &str, choose: impl FnOnce(&mut Holder)) -> Result<(), Foul> {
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
        self.standing.holder.iter_mut().for_each(|holder| holder.is_freezing = false);
    }

    /// A holder who is still there keeps control.
    pub fn end_privacy(&mut self) {
        match &mut self.standing.holder {
            Some(holder) if holder.is_away => drop(self.release()),
            Some(holder) => (holder.is_private, holder.is_freezing) = (false, false),
            None => {}
        }
    }

    /// Forgets the last note to the agent, if it is this one.
    pub fn forget_note(&mut self, note: &str) {
        self.standing
            .last_hand_back
            .iter_mut()
            .filter(|last| last.note == note)
            .for_each(|last| last.note.clear());
    }

    pub fn release(&mut self) -> Option<Holder> {
        (self.brief_ends, self.absence_ends) = (None, None);
        self.standing.waiting.clear();
        self.standing.holder.take()
    }

    fn own(&mut self, id: &str) -> Result<&mut Holder, Foul> {
        self.standing.holder.as_mut().filter(|holder| holder.party.id == id).ok_or(Foul::NotHolder)
    }

    fn own_in_public(&mut self, id: &str) -> Result<(), Foul> {
        if self.own(id)?.is_private { Err(Foul::StillPrivate) } else { Ok(()) }
    }

    fn give(&mut self, party: &Party, is_brief: bool, now: Instant) {
        self.standing.waiting.retain(|waiting| waiting.id != party.id);
        self.standing.holder = Some(Holder {
            party: party.clone(),
            is_brief,
            holds_commands: false,
            is_private: false,
            is_freezing: false,
            is_away: false,
            help: None,
        });
        self.standing.last_hand_back = None;
        self.brief_ends = is_brief.then_some(now + BRIEF);
        self.absence_ends = (!self.seats.contains_key(&party.id)).then_some(now + ABSENCE);
    }
}

#[cfg(test)]
#[path = "lease_tests.rs"]
mod tests;
