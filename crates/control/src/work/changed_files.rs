//! How many files each sandbox has changed, up to its latest checkpoint.
//!
//! A count takes a reader, so no page waits for one. Those that a page has found out of date are made again one at
//! a time, and the page is told.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use parking_lot::Mutex;
use pols_api::{Change, DesiredState, SandboxId};
use pols_store as store;
use pols_store::{checkpoints::WorkRange, sandboxes::SandboxRow};
use pols_supervisor::checkpoints::{Comparison, End};
use pols_supervisor::guest::HOME;
use tokio::{sync::Notify, time::Instant};

use super::Overview;
use crate::{
    Actor, Result,
    authz::operations::Operation,
    sessions::checkpoints::diff::{FROM_WATCHERS, previous, start},
};

/// After a count it rests this many times as long, so that counting takes a fifth of the time at most.
const REST_FACTOR: u32 = 4;
const RETRY_PAUSE: Duration = Duration::from_secs(30);
const MOST_KEPT: usize = 10_000;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    sandbox: SandboxId,
    /// They see fewer files.
    for_watchers: bool,
}

struct Counted {
    range: WorkRange,
    /// Or when counting failed.
    count: Result<u32, Instant>,
}

#[derive(Default)]
pub(crate) struct Counts {
    known: Mutex<HashMap<Key, Counted>>,
    wanted: Mutex<VecDeque<Key>>,
    is_wanted: Notify,
}

impl Overview {
    /// The last that are known.
    pub(super) async fn changed_files(
        &self,
        actor: &Actor,
        rows: &[SandboxRow],
    ) -> Result<HashMap<SandboxId, u32>> {
        let is_counted = |row: &&SandboxRow| {
            row.desired_state != DesiredState::Deleted
                && row.automatic_checkpoints
                && self.supervisor.drivers.capabilities(row.runtime).is_ok_and(|can| can.has_quick_readers)
        };
        let owners: HashMap<_, _> =
            rows.iter().filter(is_counted).map(|row| (&row.id, &row.owner_id)).collect();
        let ranges =
            store::checkpoints::work_ranges(&mut self.store.read(), &Vec::from_iter(owners.keys().copied()))
                .await?;
        let (known, mut wanted, mut counts) =
            (self.counts.known.lock(), self.counts.wanted.lock(), HashMap::new());
        for range in ranges {
            let sandbox = range.sandbox_id.clone();
            let for_watchers = Operation::ReadChanges.check(actor, owners.get(&sandbox).copied()).is_err();
            let key = Key { sandbox, for_watchers };
            let is_current = |counted: &Counted| {
                counted.range == range
                    && !counted.count.is_err_and(|failed_at| failed_at.elapsed() > RETRY_PAUSE)
            };
            if !known.get(&key).is_some_and(is_current) && !wanted.contains(&key) {
                wanted.push_back(key.clone());
                self.counts.is_wanted.notify_one();
            }
            counts.extend(
                known.get(&key).and_then(|counted| counted.count.ok()).map(|count| (key.sandbox, count)),
            );
        }
        Ok(counts)
    }

    /// Runs for as long as the server does.
    pub(crate) async fn count_changed_files(self) {
        loop {
            let next = self.counts.wanted.lock().front().cloned();
            let Some(key) = next else {
                self.counts.is_wanted.notified().await;
                continue;
            };
            let began = Instant::now();
            if let Err(error) = self.count(&key).await {
                tracing::debug!(sandbox = %key.sandbox, "cannot count its changed files: {error:#}");
            }
            self.counts.wanted.lock().pop_front();
            tokio::time::sleep(began.elapsed() * REST_FACTOR).await;
        }
    }

    async fn count(&self, key: &Key) -> Result<()> {
        let (db, &Key { sandbox: ref id, for_watchers }) = (&mut self.store.read(), key);
        // Read first, so that a checkpoint that comes or goes meanwhile leads to another count.
        let Some(range) = store::checkpoints::work_ranges(db, &[id]).await?.pop() else { return Ok(()) };
        let (sandbox, rows) = (store::sandboxes::get(db, id).await?, store::checkpoints::list(db, id).await?);
        let base = store::agents::find(db, id).await?.and_then(|agent| agent.base_checkpoint);
        let count = match (start(&rows, base), previous(&rows, &End::Now)) {
            (End::Checkpoint(from, _), End::Checkpoint(to, _)) if from == to => Ok(0),
            (from, to) => {
                let comparison = Comparison {
                    from,
                    to,
                    path: if for_watchers { HOME } else { "/" }.into(),
                    all: false,
                    only_fold: None,
                    hunks: false,
                    withheld: for_watchers.then_some(FROM_WATCHERS),
                };
                self.supervisor.checkpoints.count_changes(&sandbox, &comparison).await
            }
        };
        {
            let mut known = self.counts.known.lock();
            if known.len() >= MOST_KEPT {
                known.clear();
            }
            let count = count.as_ref().copied().map_err(|_| Instant::now());
            known.insert(key.clone(), Counted { range, count });
        }
        self.store
            .outbox()
            .publish(&sandbox.org_id, Change::ChangedFiles { id: id.clone(), count: count?, for_watchers });
        Ok(())
    }
}
