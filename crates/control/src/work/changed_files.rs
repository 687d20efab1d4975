//! How many files each sandbox has changed, up to its latest checkpoint.
//!
//! A count takes a reader, so no page waits for one. Those that a page has found out of date are made again one at
//! a time, and the page is told.

use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;
use pols_api::{Change, CheckpointId, DesiredState, SandboxId};
use pols_store as store;
use pols_store::sandboxes::SandboxRow;
use pols_supervisor::checkpoints::{Comparison, End};
use tokio::{sync::Notify, time::Instant};

use super::Overview;
use crate::{
    Result,
    sessions::checkpoints::diff::{previous, start},
};

/// After a count it rests this many times as long, so that counting takes a fifth of the time at most.
const REST_FACTOR: u32 = 4;
const MOST_KEPT: usize = 10_000;

#[derive(Default)]
pub(crate) struct Counts {
    /// With the checkpoint that each holds for. There is no count where that failed.
    known: Mutex<HashMap<SandboxId, (CheckpointId, Option<u32>)>>,
    wanted: Mutex<VecDeque<SandboxId>>,
    is_wanted: Notify,
}

impl Overview {
    /// The last that are known.
    pub(super) async fn changed_files(&self, rows: &[SandboxRow]) -> Result<HashMap<SandboxId, u32>> {
        let is_counted = |row: &&SandboxRow| {
            row.desired_state != DesiredState::Deleted
                && row.automatic_checkpoints
                && self.supervisor.drivers.capabilities(row.runtime).is_ok_and(|can| can.has_quick_readers)
        };
        let ids = Vec::from_iter(rows.iter().filter(is_counted).map(|row| &row.id));
        let latest = store::checkpoints::latest_ids(&mut self.store.read(), &ids).await?;
        let (known, mut wanted) = (self.counts.known.lock(), self.counts.wanted.lock());
        for (id, checkpoint) in &latest {
            if known.get(id).is_none_or(|(counted, _)| counted != checkpoint) && !wanted.contains(id) {
                wanted.push_back(id.clone());
                self.counts.is_wanted.notify_one();
            }
        }
        Ok(latest.into_iter().filter_map(|(id, _)| known.get(&id)?.1.map(|count| (id, count))).collect())
    }

    /// Runs for as long as the server does.
    pub(crate) async fn count_changed_files(self) {
        loop {
            let next = self.counts.wanted.lock().front().cloned();
            let Some(id) = next else {
                self.counts.is_wanted.notified().await;
                continue;
            };
            let began = Instant::now();
            if let Err(error) = self.count(&id).await {
                tracing::debug!(sandbox = %id, "cannot count its changed files: {error:#}");
            }
            self.counts.wanted.lock().pop_front();
            tokio::time::sleep(began.elapsed() * REST_FACTOR).await;
        }
    }

    async fn count(&self, id: &SandboxId) -> Result<()> {
        let db = &mut self.store.read();
        let (sandbox, rows) = (store::sandboxes::get(db, id).await?, store::checkpoints::list(db, id).await?);
        let Some(latest) = rows.last() else { return Ok(()) };
        let base = store::agents::find(db, id).await?.and_then(|agent| agent.base_checkpoint);
        let count = match (start(&rows, base), previous(&rows, &End::Now)) {
            (End::Checkpoint(from, _), End::Checkpoint(to, _)) if from == to => Ok(0),
            (from, to) => {
                let comparison = Comparison {
                    from,
                    to,
                    path: "/".into(),
                    all: false,
                    only_fold: None,
                    hunks: false,
                    withheld: None,
                };
                self.supervisor.checkpoints.count_changes(&sandbox, &comparison).await
            }
        };
        {
            let mut known = self.counts.known.lock();
            if known.len() >= MOST_KEPT {
                known.clear();
            }
            known.insert(id.clone(), (latest.id.clone(), count.as_ref().ok().copied()));
        }
        self.store.outbox().publish(&sandbox.org_id, Change::ChangedFiles { id: id.clone(), count: count? });
        Ok(())
    }
}
