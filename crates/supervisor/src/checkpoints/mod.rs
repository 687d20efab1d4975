//! Takes, removes and reads a sandbox's checkpoints, whatever its state.
//!
//! A checkpoint's disk is made before its row and removed after it. `prune` removes what a crash leaves between.

mod automatic;
mod diff;
mod housekeeping;
mod readers;
mod restore_paths;
mod thinning;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

pub use automatic::Step;
use automatic::Steps;
pub use diff::{Comparison, DiffItems, End, Withheld};
use parking_lot::Mutex;
use pols_api::{CheckpointId, CheckpointKind, DesiredState, SandboxId, Timestamp};
use pols_driver::{DiskVersion, Drivers, NewCheckpoint, Runtime};
use pols_store as store;
use pols_store::{Store, Transaction, checkpoints::CheckpointRow, sandboxes::SandboxRow, tokens};
use readers::Readers;
pub use restore_paths::UNRESTORED_PATHS;
use tokio::sync::{OwnedMutexGuard, Semaphore, watch};

use crate::{Error, Result};

#[derive(Clone)]
pub struct Checkpoints(Arc<Shared>);

struct Shared {
    store: Store,
    drivers: Drivers,
    sandboxes: Mutex<HashMap<SandboxId, Weak<PerSandbox>>>,
    readers: Readers,
    /// Sandboxes whose disks lie apart from the host's, and are nearly full.
    short_of_room: Mutex<Vec<SandboxId>>,
}

/// It exists only while something uses it.
struct PerSandbox {
    /// Held from a change of the checkpoints' disks until their rows agree. Take it before a transaction.
    changing: Arc<tokio::sync::Mutex<()>>,
    steps: watch::Sender<Steps>,
    /// Held while a reader is found or started, so that those who ask at once share it.
    opening: tokio::sync::Mutex<()>,
    readers: Arc<Semaphore>,
}

/// The right to change one sandbox's checkpoints.
pub struct Locked {
    checkpoints: Checkpoints,
    id: SandboxId,
    _guard: OwnedMutexGuard<()>,
    _kept: Arc<PerSandbox>,
}

/// A checkpoint that has its disk, and no row yet.
pub struct Taken {
    pub id: CheckpointId,
    pub version: DiskVersion,
    at: Timestamp,
    last_event: i64,
}

impl Checkpoints {
    pub(crate) fn new(store: Store, drivers: Drivers) -> Self {
        Self(Arc::new(Shared {
            store,
            drivers,
            sandboxes: Mutex::default(),
            readers: Readers::default(),
            short_of_room: Mutex::default(),
        }))
    }

    fn of(&self, id: &SandboxId) -> Arc<PerSandbox> {
        let mut all = self.0.sandboxes.lock();
        if let Some(known) = all.get(id).and_then(Weak::upgrade) {
            return known;
        }
        all.retain(|_, one| one.strong_count() > 0);
        let new = Arc::new(PerSandbox {
            changing: Arc::default(),
            steps: watch::Sender::default(),
            opening: tokio::sync::Mutex::default(),
            readers: Arc::new(Semaphore::new(readers::PER_SANDBOX)),
        });
        all.insert(id.clone(), Arc::downgrade(&new));
        new
    }

    fn driver(&self, sandbox: &SandboxRow) -> Result<&dyn Runtime> {
        Ok(self.0.drivers.of(sandbox.runtime)?)
    }

    pub async fn lock(&self, id: &SandboxId) -> Locked {
        let kept = self.of(id);
        let guard = kept.changing.clone().lock_owned().await;
        Locked { checkpoints: self.clone(), id: id.clone(), _guard: guard, _kept: kept }
    }

    pub async fn disk_version(&self, sandbox: &SandboxRow) -> Result<DiskVersion> {
        Ok(self.driver(sandbox)?.disk_version(&sandbox.id).await?)
    }
}

impl Locked {
    fn store(&self) -> &Store {
        &self.checkpoints.0.store
    }

    async fn row(&self) -> Result<SandboxRow> {
        Ok(store::sandboxes::get(&mut self.store().read(), &self.id).await?)
    }

    async fn latest_event(&self) -> Result<i64> {
        self.store().flush_events().await;
        Ok(store::checkpoints::latest_event(&mut self.store().read(), &self.id).await?)
    }

    /// Makes a checkpoint's disk. Follow it with `Taken::insert`, or else with `prune`.
    pub async fn take(&self) -> Result<Taken> {
        self.take_unless(None, false).await?.ok_or_else(|| Error::internal("the driver took no checkpoint"))
    }

    async fn take_unless(&self, unless_at: Option<DiskVersion>, gives_way: bool) -> Result<Option<Taken>> {
        let (sandbox, last_event) = (self.row().await?, self.latest_event().await?);
        check_can_be_taken(&sandbox)?;
        let new = NewCheckpoint { id: CheckpointId::from_entropy(tokens::random()), unless_at, gives_way };
        let at = Timestamp::now();
        let version = self.checkpoints.driver(&sandbox)?.take_checkpoint(&self.id, &new).await?;
        Ok(version.map(|version| Taken { id: new.id, version, at, last_event }))
    }

    /// Takes one that pols needs for itself, whether or not automatic ones are on.
    pub async fn take_automatic(&self) -> Result<CheckpointRow> {
        let taken = self.take().await?;
        let stored = async {
            let mut tx = self.store().begin().await?;
            let row = taken.insert(&mut tx, &self.id, CheckpointKind::Automatic, None, None).await?;
            Ok(tx.commit().await.map(|()| row)?)
        };
        self.or_prune(stored.await).await
    }

    /// Passes on the outcome of storing a checkpoint's row, and removes its disk if that failed.
    pub async fn or_prune<T>(&self, stored: Result<T>) -> Result<T> {
        if stored.is_err()
            && let Err(error) = self.prune().await
        {
            tracing::warn!(sandbox = %self.id, "cannot remove a checkpoint that has no row: {error:#}");
        }
        stored
    }

    /// Removes the disks that have no row.
    pub async fn prune(&self) -> Result<()> {
        // The sandbox's row first: a restore stores its checkpoint as it takes its own mark away.
        let sandbox = self.row().await?;
        if sandbox.desired_state == DesiredState::Deleted || !sandbox.disk_made {
            return Ok(());
        }
        let rows = store::checkpoints::list(&mut self.store().read(), &self.id).await?;
        let undo = sandbox.restore().map(|(_, undo)| undo.clone());
        let kept: Vec<CheckpointId> = rows.into_iter().map(|row| row.id).chain(undo).collect();
        Ok(self.checkpoints.driver(&sandbox)?.keep_checkpoints(&self.id, &kept).await?)
    }
}

impl Taken {
    pub async fn insert(
        &self,
        tx: &mut Transaction,
        sandbox: &SandboxId,
        kind: CheckpointKind,
        name: Option<&str>,
        created_by: Option<&str>,
    ) -> Result<CheckpointRow> {
        let sandbox = store::sandboxes::get(tx, sandbox).await?;
        // What began meanwhile may be in it.
        check_can_be_taken(&sandbox)?;
        let new = store::checkpoints::NewCheckpoint {
            id: &self.id,
            kind,
            name,
            created_at: self.at,
            created_by,
            last_event: self.last_event,
            restored_to: None,
            disk_version: Some(&self.version.0),
        };
        Ok(store::checkpoints::insert(tx, &sandbox, new).await?)
    }
}

pub fn check_can_be_taken(sandbox: &SandboxRow) -> Result<()> {
    let state = match sandbox {
        _ if sandbox.desired_state == DesiredState::Deleted => "was deleted, and its checkpoints with it.",
        _ if !sandbox.disk_made => "has no disk yet. Try again once it has started.",
        _ if sandbox.restore().is_some() => "is being restored. Try again once that is done.",
        _ if sandbox.private_entry.is_some() => "gets no checkpoint during a private entry. End that first.",
        _ => return Ok(()),
    };
    Err(Error::conflict(format!("The sandbox {} {state}", sandbox.name)))
}
