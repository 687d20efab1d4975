//! What keeps a sandbox from being idle: a running command, or a connection into it. A busy CPU also keeps it
//! from being paused.
//!
//! Pages that only read about a sandbox, such as its charts, do not count.

use std::sync::Arc;

use pols_api::{Activity, Timestamp};

use crate::Handle;

const COMMAND: &str = "A command";
/// A tenth of a core. An idle system, with a desktop and a browser, uses far less.
const BUSY_MILLICORES: u32 = 100;

#[derive(Default)]
pub(super) struct Uses {
    open: Vec<Arc<str>>,
    last_ended: Option<(Arc<str>, Timestamp)>,
    busy_at: Option<Timestamp>,
}

/// Keeps a sandbox from being idle until it is dropped.
pub struct InUse {
    handle: Handle,
    what: Arc<str>,
}

impl Uses {
    /// The guest knows of commands that outlive their connections, but not who ran them.
    pub fn command_ended(&mut self) {
        let known = self.last_ended.take().map(|(what, _)| what).filter(|what| what.starts_with(COMMAND));
        self.last_ended = Some((known.unwrap_or_else(|| COMMAND.into()), Timestamp::now()));
    }
}

impl Handle {
    /// `None` until the sandbox is up. Nothing goes on in one that is paused.
    pub fn last_activity(&self) -> Option<Activity> {
        self.activity_in(&self.uses.lock())
    }

    fn activity_in(&self, uses: &Uses) -> Option<Activity> {
        let runs_commands = self.report.borrow().running_commands;
        let ongoing = uses.open.last().map(|what| &**what).or(runs_commands.then_some(COMMAND));
        match (ongoing.filter(|_| !self.is_paused()), &uses.last_ended) {
            (Some(what), _) => Some(Activity { what: what.to_owned(), at: Timestamp::now(), ongoing: true }),
            (None, Some((what, at))) => Some(Activity { what: what.to_string(), at: *at, ongoing: false }),
            (None, None) => None,
        }
    }

    /// `None` unless the guest can be used. While the result lives, being idle does not pause the sandbox.
    pub(crate) fn begin_use(&self, what: String) -> Option<InUse> {
        self.channel.borrow().as_ref()?;
        let (what, mut uses) = (Arc::<str>::from(what), self.uses.lock());
        (!self.is_paused()).then(|| {
            uses.open.push(what.clone());
            InUse { handle: self.clone(), what }
        })
    }

    /// Has its idle time count from now, also while it is paused.
    pub fn note_activity(&self, what: &str) {
        self.uses.lock().last_ended = Some((what.into(), Timestamp::now()));
    }

    /// Whether that is a busy CPU.
    pub(crate) fn note_cpu(&self, millicores: u32) -> bool {
        let is_busy = millicores >= BUSY_MILLICORES;
        if is_busy {
            self.uses.lock().busy_at = Some(Timestamp::now());
        }
        is_busy
    }

    /// When it was last in use or busy. `None` until the sandbox is up.
    pub(crate) fn quiet_since(&self) -> Option<Timestamp> {
        self.quiet_since_in(&self.uses.lock())
    }

    fn quiet_since_in(&self, uses: &Uses) -> Option<Timestamp> {
        Some(self.activity_in(uses)?.at).max(uses.busy_at)
    }

    /// Does nothing, and says so, if it has been in use or busy in these last seconds. The lock makes sure that a
    /// use either begins first, or finds the sandbox paused and wakes it.
    pub(crate) fn begin_pause_if_quiet(&self, seconds: u32) -> bool {
        let uses = self.uses.lock();
        let is_quiet =
            self.quiet_since_in(&uses).is_some_and(|at| at.plus_seconds(seconds.into()) <= Timestamp::now());
        if is_quiet {
            self.is_paused.send_replace(true);
        }
        is_quiet
    }

    /// What is going on counts as having ended now. No call can begin until the channel is back.
    pub(crate) fn begin_pause(&self) {
        if let Some(Activity { what, ongoing: true, .. }) = self.last_activity() {
            self.note_activity(&what);
        }
        self.is_paused.send_replace(true);
        self.channel.send_replace(None);
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        let mut uses = self.handle.uses.lock();
        // It is not there if the sandbox has restarted since.
        if let Some(at) = uses.open.iter().position(|what| Arc::ptr_eq(what, &self.what)) {
            uses.last_ended = Some((uses.open.remove(at), Timestamp::now()));
        }
    }
}
