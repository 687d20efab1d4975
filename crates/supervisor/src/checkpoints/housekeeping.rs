//! Measures checkpoints, and removes automatic ones that are old, past the quota, or in a sandbox's way.

use std::time::{Duration, Instant};

use pols_api::{CheckpointId, SandboxId, Status, Timestamp};
use pols_driver::CHECKPOINT_ROOM_BYTES;
use pols_store as store;
use pols_store::{checkpoints::CheckpointRow, sandboxes::SandboxRow};

use super::{
    Checkpoints, Locked,
    thinning::{self, Candidate},
};
use crate::Result;

/// The disk reserve takes longer than this to fill.
const ROOM_POLL: Duration = Duration::from_millis(500);
const ROUND_PAUSE: Duration = Duration::from_secs(60);
/// A smaller difference is not worth a commit.
const NOTABLE_BYTES: u64 = 1 << 20;

fn candidates(rows: &[CheckpointRow]) -> Vec<Candidate> {
    let candidate = |row: &CheckpointRow| Candidate {
        kind: row.kind,
        created_at: row.created_at,
        precedes_whole_restore: row.restored_to.is_some(),
        is_awaited: row.is_awaited,
    };
    rows.iter().map(candidate).collect()
}

fn older_half(all: &[Candidate]) -> Vec<usize> {
    let mut places = thinning::expendable(all);
    places.truncate(places.len().div_ceil(2));
    places
}

impl Checkpoints {
    /// For a sandbox whose disk lies apart from the host's.
    pub(crate) fn note_short_of_room(&self, id: &SandboxId) {
        self.0.short_of_room.lock().push(id.clone());
    }

    /// The last server may have died between a checkpoint's disk and its row.
    pub(crate) async fn prune_after_crash(self, id: SandboxId) {
        if let Err(error) = self.lock(&id).await.prune().await {
            tracing::debug!(sandbox = %id, "cannot prune its checkpoints: {error:#}");
        }
    }

    pub(crate) async fn keep_room(self) {
        loop {
            tokio::time::sleep(ROOM_POLL).await;
            if let Err(error) = self.make_room().await {
                tracing::warn!("cannot have checkpoints give way: {error:#}");
                tokio::time::sleep(ROUND_PAUSE).await;
            }
        }
    }

    async fn make_room(&self) -> Result<()> {
        let apart = std::mem::take(&mut *self.0.short_of_room.lock());
        for id in apart {
            self.lock(&id).await.remove(thinning::expendable).await?;
        }
        let is_short = async || -> Result<bool> {
            Ok(self.0.drivers.host.capacity().await?.disk_available_bytes < CHECKPOINT_ROOM_BYTES)
        };
        let mut has_removed = true;
        while std::mem::take(&mut has_removed) && is_short().await? {
            for id in store::checkpoints::sandboxes_with_automatic(&mut self.0.store.read(), 0).await? {
                let locked = self.lock(&id).await;
                let runtime = locked.row().await?.runtime;
                // The others are not on the host's disk.
                if self.0.drivers.capabilities(runtime).is_ok_and(|its| its.boot_memory_bytes.is_some()) {
                    has_removed |= is_short().await? && locked.remove(older_half).await?;
                }
            }
        }
        Ok(())
    }

    /// For what no step announces: age, and a program in the background that overwrites the disk.
    pub(crate) async fn tidy_regularly(self) {
        loop {
            tokio::time::sleep(ROUND_PAUSE).await;
            let db = &mut self.0.store.read();
            let crowded =
                store::checkpoints::sandboxes_with_automatic(db, thinning::ALWAYS_KEPT as u32).await;
            let running = store::checkpoints::running_sandboxes(db).await;
            for id in crowded.into_iter().chain(running).flatten().collect::<std::collections::BTreeSet<_>>()
            {
                let began = Instant::now();
                if let Err(error) = self.lock(&id).await.tidy().await {
                    tracing::debug!(sandbox = %id, "cannot tidy its checkpoints: {error:#}");
                }
                // So that it takes a small share of the host, however many there are.
                tokio::time::sleep(began.elapsed() * 10).await;
            }
        }
    }
}

impl Locked {
    pub async fn tidy(&self) -> Result<()> {
        self.remove(|all| thinning::outdated(all, Timestamp::now())).await?;
        self.measure().await?;
        let sandbox = self.row().await?;
        while self.exceeds_quota(&sandbox).await? && self.remove(older_half).await? {
            self.measure().await?;
        }
        Ok(())
    }

    async fn exceeds_quota(&self, sandbox: &SandboxRow) -> Result<bool> {
        let (db, org) = (&mut self.store().read(), &sandbox.org_id);
        let Some(limit) = store::orgs::quota(db, org).await?.disk_bytes else { return Ok(false) };
        let held = store::checkpoints::held(db, org).await?;
        let is_counted =
            held.iter().any(|held| held.sandbox_id == self.id && held.counted_automatic_bytes() > 0);
        let counted: u64 = held.iter().map(|held| held.counted_bytes()).sum();
        Ok(is_counted && store::usage::allocated(db, org).await?.disk_bytes + counted > limit)
    }

    /// Returns whether `choose` named any.
    async fn remove(&self, choose: impl Fn(&[Candidate]) -> Vec<usize>) -> Result<bool> {
        if choose(&candidates(&store::checkpoints::list(&mut self.store().read(), &self.id).await?))
            .is_empty()
        {
            return Ok(false);
        }
        // Again, since a fork or a restore may have come for one.
        let mut tx = self.store().begin().await?;
        let (sandbox, rows) = (
            store::sandboxes::get(&mut tx, &self.id).await?,
            store::checkpoints::list(&mut tx, &self.id).await?,
        );
        for place in choose(&candidates(&rows)) {
            store::checkpoints::delete(&mut tx, &sandbox, &rows[place].id).await?;
        }
        tx.commit().await?;
        self.checkpoints.drop_idle_reader(&self.id);
        self.prune().await.map(|()| true)
    }

    /// Stores what each holds, for those that have another one after them by now, and for the newest.
    pub async fn measure(&self) -> Result<()> {
        let (sandbox, rows) =
            (self.row().await?, store::checkpoints::list(&mut self.store().read(), &self.id).await?);
        let mut measured: Vec<(&CheckpointId, u64, Option<&CheckpointId>)> = Vec::new();
        for (place, row) in rows.iter().enumerate().filter(|_| sandbox.status != Status::Deleting) {
            let next = rows.get(place + 1).map(|next| &next.id);
            let is_same_pair = row.measured_with.as_ref() == next;
            if is_same_pair && next.is_some() {
                continue;
            }
            // A driver may be unable to tell just now, as for a sandbox that is stopped.
            let Ok(bytes) = self.checkpoints.driver(&sandbox)?.held_bytes(&self.id, &row.id, next).await
            else {
                break;
            };
            if !is_same_pair || bytes.abs_diff(row.held_bytes) >= NOTABLE_BYTES {
                measured.push((&row.id, bytes, next));
            }
        }
        if measured.is_empty() {
            return Ok(());
        }
        let mut tx = self.store().begin().await?;
        for (id, bytes, next) in measured {
            store::checkpoints::set_held(&mut tx, id, bytes, next).await?;
        }
        Ok(tx.commit().await?)
    }
}
