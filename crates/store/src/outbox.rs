//! Tells the rest of the server what has changed.
//!
//! A notice only says where to look. Whoever follows the rows also reads them at start, so a crash between a
//! commit and its notices loses nothing. Work that no row implies is a job (`jobs.rs`).

use std::collections::HashSet;

use futures::{StreamExt, stream::BoxStream};
use pols_api::{Change, OrgId, SandboxId, UserId};
use tokio::sync::{Notify, broadcast, broadcast::error::RecvError, mpsc};

/// A listener that falls further behind than this is told to read everything again.
const BACKLOG: usize = 1024;

/// Rows that one task of the server follows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Topic {
    Jobs,
    Approvals,
    Spares,
    Ports,
    Steps,
    Recordings,
}

#[derive(PartialEq)]
pub(crate) enum Notice {
    /// With no org, it is for every org.
    Change(Option<OrgId>, Change),
    /// The id of an org or a person whose rights may have shrunk.
    Rights(String),
    Sandbox(SandboxId),
    /// The sandbox has a new event.
    Step(SandboxId),
    Topic(Topic),
}

pub struct Outbox {
    changes: broadcast::Sender<(Option<OrgId>, Change)>,
    rights: broadcast::Sender<String>,
    sandboxes: mpsc::UnboundedSender<SandboxId>,
    changed_sandboxes: tokio::sync::Mutex<mpsc::UnboundedReceiver<SandboxId>>,
    /// Since they were last taken.
    stepped: parking_lot::Mutex<HashSet<SandboxId>>,
    topics: [Notify; Topic::Recordings as usize + 1],
}

/// Follows the rights of one org and some people.
pub struct RightsWatch {
    ids: Vec<String>,
    changes: broadcast::Receiver<String>,
}

impl Outbox {
    pub(crate) fn new() -> Self {
        let (sandboxes, changed_sandboxes) = mpsc::unbounded_channel();
        Self {
            changes: broadcast::Sender::new(BACKLOG),
            rights: broadcast::Sender::new(BACKLOG),
            sandboxes,
            changed_sandboxes: changed_sandboxes.into(),
            stepped: Default::default(),
            topics: Default::default(),
        }
    }

    pub(crate) fn send(&self, notice: Notice) {
        // Each fails only when nobody listens.
        match notice {
            Notice::Change(org, change) => drop(self.changes.send((org, change))),
            Notice::Rights(id) => drop(self.rights.send(id)),
            Notice::Sandbox(id) => drop(self.sandboxes.send(id)),
            Notice::Step(_) if self.listeners() == 0 => {}
            Notice::Step(id) => {
                self.stepped.lock().insert(id);
                self.wake(Topic::Steps);
            }
            Notice::Topic(topic) => self.wake(topic),
        }
    }

    /// For a change that is not in the database.
    pub fn publish(&self, org: &OrgId, change: Change) {
        self.send(Notice::Change(Some(org.clone()), change));
    }

    pub fn publish_to_all(&self, change: Change) {
        self.send(Notice::Change(None, change));
    }

    /// Everything that is published from this call on.
    pub fn changes(&self, org: &OrgId) -> BoxStream<'static, Change> {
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

    /// How many streams of changes are open.
    pub fn listeners(&self) -> usize {
        self.changes.receiver_count()
    }

    pub fn watch_rights<'a>(&self, org: &OrgId, people: impl IntoIterator<Item = &'a UserId>) -> RightsWatch {
        let ids = people.into_iter().map(UserId::to_string).chain([org.to_string()]).collect();
        RightsWatch { ids, changes: self.rights.subscribe() }
    }

    /// The next sandbox whose row a request has changed. For one caller only.
    pub async fn changed_sandbox(&self) -> Option<SandboxId> {
        self.changed_sandboxes.lock().await.recv().await
    }

    /// The sandboxes that have had an event since the last call, while anyone listened. For one caller only.
    pub async fn stepped_sandboxes(&self) -> HashSet<SandboxId> {
        self.woken(Topic::Steps).await;
        std::mem::take(&mut self.stepped.lock())
    }

    pub fn wake(&self, topic: Topic) {
        self.topics[topic as usize].notify_one();
    }

    /// Resolves once the topic was woken since the last call. For one caller only.
    pub async fn woken(&self, topic: Topic) {
        self.topics[topic as usize].notified().await;
    }
}

impl RightsWatch {
    pub async fn changed(&mut self) {
        while self.changes.recv().await.is_ok_and(|id| !self.ids.contains(&id)) {}
    }
}
