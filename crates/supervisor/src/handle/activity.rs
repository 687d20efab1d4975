//! What keeps a sandbox from being idle: a running command, or a connection into it.
//!
//! Pages that only read about a sandbox, such as its charts, do not count.

use std::sync::Arc;

use pols_api::{Activity, Timestamp};

use crate::Handle;

const COMMAND: &str = "A command";

#[derive(Default)]
pub(super) struct Uses {
    open: Vec<Arc<str>>,
    last_ended: Option<(Arc<str>, Timestamp)>,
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
    /// `None` until the sandbox is up.
    pub fn last_activity(&self) -> Option<Activity> {
        let runs_commands = self.report.borrow().running_commands;
        let uses = self.uses.lock();
        match (uses.open.last().map(|what| &**what).or(runs_commands.then_some(COMMAND)), &uses.last_ended) {
            (Some(what), _) => Some(Activity { what: what.to_owned(), at: Timestamp::now(), ongoing: true }),
            (None, Some((what, at))) => Some(Activity { what: what.to_string(), at: *at, ongoing: false }),
            (None, None) => None,
        }
    }

    pub(crate) fn begin_use(&self, what: String) -> Option<InUse> {
        self.channel.borrow().as_ref()?;
        let what = Arc::<str>::from(what);
        self.uses.lock().open.push(what.clone());
        Some(InUse { handle: self.clone(), what })
    }

    /// Also after a restart of the server, which cannot know what came before.
    pub(crate) fn mark_started(&self) {
        self.uses.lock().last_ended = Some(("Starting up".into(), Timestamp::now()));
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
