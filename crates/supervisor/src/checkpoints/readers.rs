//! The readers that are running. Each sandbox's latest is kept for a moment, since a page soon asks again.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use pols_api::{ErrorCode, SandboxId, Timestamp};
use pols_channel::{Connection, proto};
use pols_driver::{DiskAt, DiskVersion, Reading};
use pols_store::sandboxes::SandboxRow;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Checkpoints, DiffItems, PerSandbox};
use crate::{Error, Result, guest};

pub(super) const PER_SANDBOX: usize = 3;
const PER_SERVER: usize = 16;
const IDLE_TIME: Duration = Duration::from_secs(12);
const LONGEST_QUEUE: Duration = Duration::from_secs(60);
/// More than a tick of any kernel's clock.
const CLOCK_TICK_MILLIS: i64 = 20;

pub(super) struct Readers {
    permits: Arc<Semaphore>,
    /// With when each was last asked for.
    kept: Mutex<HashMap<SandboxId, (Arc<Reader>, Instant)>>,
}

impl Default for Readers {
    fn default() -> Self {
        Self { permits: Arc::new(Semaphore::new(PER_SERVER)), kept: Mutex::default() }
    }
}

/// It ends when this is dropped.
pub(super) struct Reader {
    pub connection: Connection,
    reading: Reading,
    /// Of the present disk, if it has that.
    pub version: Option<DiskVersion>,
    /// No later than its copy of that.
    pub opened_at: Timestamp,
    /// Held while it answers a list.
    pub last_list: tokio::sync::Mutex<Option<(proto::DiffQuery, Arc<DiffItems>)>>,
    _permits: [OwnedSemaphorePermit; 2],
    _counted_in: Arc<PerSandbox>,
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.connection.close();
    }
}

/// Up to which a file's time of change can be relied on, in disks that were copied at these times.
pub(super) fn settled_unix_millis(times: impl IntoIterator<Item = Timestamp>) -> i64 {
    times.into_iter().map(Timestamp::millis).min().unwrap_or(0) - CLOCK_TICK_MILLIS
}

impl Checkpoints {
    pub(super) async fn reader(&self, sandbox: &SandboxRow, reading: Reading) -> Result<Arc<Reader>> {
        let (shared, readers, id) = (self.of(&sandbox.id), &self.0.readers, &sandbox.id);
        let _one_at_a_time = shared.opening.lock().await;
        let opened_at = Timestamp::now();
        let version = match reading.disks.contains(&DiskAt::Now) {
            true => Some(self.disk_version(sandbox).await?),
            false => None,
        };
        if let Some((kept, asked_at)) = readers.kept.lock().get_mut(id)
            && (&kept.reading, &kept.version, kept.connection.is_closed()) == (&reading, &version, false)
        {
            *asked_at = Instant::now();
            return Ok(kept.clone());
        }
        readers.kept.lock().retain(|other, _| other != id && readers.permits.available_permits() > 0);
        let permits = async {
            Some([
                shared.readers.clone().acquire_owned().await.ok()?,
                readers.permits.clone().acquire_owned().await.ok()?,
            ])
        };
        let permits = tokio::time::timeout(LONGEST_QUEUE, permits).await.ok().flatten().ok_or_else(|| {
            Error::new(
                ErrorCode::Unavailable,
                "Too many changes are being read at once. Try again in a moment.",
            )
        })?;
        let connection = guest::connect(self.driver(sandbox)?.open_reader(id, &reading).await?).await?;
        let reader = Arc::new(Reader {
            connection,
            version,
            opened_at,
            last_list: Default::default(),
            _permits: permits,
            _counted_in: shared.clone(),
            reading,
        });
        if !reader.reading.edits {
            readers.kept.lock().insert(id.clone(), (reader.clone(), Instant::now()));
            tokio::spawn(self.clone().drop_when_idle(id.clone(), Arc::downgrade(&reader)));
        }
        Ok(reader)
    }

    async fn drop_when_idle(self, id: SandboxId, reader: std::sync::Weak<Reader>) {
        let mut wait = IDLE_TIME;
        while !wait.is_zero() {
            tokio::time::sleep(wait).await;
            let mut kept = self.0.readers.kept.lock();
            let Some((_, asked_at)) = kept.get(&id).filter(|(kept, _)| Arc::as_ptr(kept) == reader.as_ptr())
            else {
                return;
            };
            wait = IDLE_TIME.saturating_sub(asked_at.elapsed());
            if wait.is_zero() {
                kept.remove(&id);
            }
        }
    }

    /// So that the space of a disk or a checkpoint that is removed comes back now.
    pub(crate) fn drop_idle_reader(&self, id: &SandboxId) {
        self.0.readers.kept.lock().remove(id);
    }
}
