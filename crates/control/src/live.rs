//! What is known only in memory about each sandbox that is running or on its way somewhere.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use pols_api::{Listener, Sample, SandboxId, Terminal};
use pols_channel::Connection;
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct LiveSandboxes(pub Mutex<HashMap<SandboxId, Arc<Live>>>);

impl LiveSandboxes {
    pub fn get(&self, id: &SandboxId) -> Option<Arc<Live>> {
        self.0.lock().get(id).cloned()
    }

    /// Reads what is known, which is nothing for a sandbox at rest.
    pub fn read<T>(&self, id: &SandboxId, read: impl FnOnce(&Observed) -> T) -> T {
        match self.get(id) {
            Some(live) => read(&live.observed.lock()),
            None => read(&Observed::default()),
        }
    }
}

#[derive(Default)]
pub(crate) struct Live {
    /// Wakes the sandbox's reconciler.
    pub nudge: watch::Sender<()>,
    /// Set while the guest is configured and answering.
    pub connection: watch::Sender<Option<Connection>>,
    /// What the guest was last given. Held while it is given another, so that an older one never arrives last.
    pub configuring: tokio::sync::Mutex<Option<pols_channel::proto::Configuration>>,
    /// Held in the same way for the gateway's rules.
    pub ruling: tokio::sync::Mutex<()>,
    /// And for the masks.
    pub masking: tokio::sync::Mutex<()>,
    pub generations: crate::configure::Generations,
    /// The latest, and when it was taken.
    pub thumbnail: tokio::sync::Mutex<Option<(std::time::Instant, bytes::Bytes)>>,
    pub observed: Mutex<Observed>,
    pub lease: watch::Sender<crate::takeover::Lease>,
    /// A command has started or printed something.
    pub output_arrived: tokio::sync::Notify,
}

#[derive(Default)]
pub(crate) struct Observed {
    pub guest: GuestReport,
    /// Oldest first.
    pub recent: VecDeque<Sample>,
    /// `None` until they are read.
    pub masks: Option<crate::masking::Masks>,
    /// Oldest first.
    pub commands: Vec<Arc<crate::timeline::Running>>,
    pub uses: crate::activity::Uses,
    pub paused_for_disk: bool,
}

impl Observed {
    /// Drops what was true only of the boot that has ended.
    pub fn forget_run(&mut self) {
        self.recent.clear();
        self.uses = Default::default();
    }
}

/// What the guest says of itself, cut down to size.
#[derive(Default, PartialEq)]
pub(crate) struct GuestReport {
    pub listeners: Vec<Listener>,
    pub terminals: Vec<Terminal>,
    pub desktop_running: bool,
    pub running_commands: bool,
    pub revision: u32,
}
