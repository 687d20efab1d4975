//! Makes a sandbox's disk, and starts its machine.

use std::{sync::atomic::Ordering, time::Duration};

use pols_api::{DesiredState, Origin, OriginKind, Resources, Status};
use pols_driver::{DiskSpec, ErrorKind, Limits, Runtime, Source, VolumeMount};
use pols_store as store;
use pols_store::sandboxes::{Booted, Mount, SandboxRow};

use super::Task;
use crate::{Error, Result};

const WAITING_PAUSE: Duration = Duration::from_secs(5);

pub(crate) fn limits_of(Resources { cpus, memory_bytes, disk_bytes }: Resources, no_root: bool) -> Limits {
    Limits { cpus, memory_bytes, disk_bytes, pids: cpus * pols_api::limits::PROCESSES_PER_CPU, no_root }
}

enum BootError {
    /// The driver will be able to go on later.
    Waiting(String),
    Failed(Error),
}

impl From<pols_driver::Error> for BootError {
    fn from(error: pols_driver::Error) -> Self {
        if error.kind == ErrorKind::Waiting {
            Self::Waiting(error.message)
        } else {
            Self::Failed(error.into())
        }
    }
}

impl Task {
    pub(super) async fn make_disk(&self, driver: &dyn Runtime, row: &mut SandboxRow) -> Result<()> {
        let disk_bytes = row.resources.disk_bytes;
        let made = match (row.origin(), row.image_digest.clone()) {
            (Some(origin), _) => driver.create_from(&row.id, &source_of(&origin)?, disk_bytes).await,
            (None, Some(image_digest)) => {
                driver.create(&row.id, &DiskSpec { image_digest, disk_bytes, runtime: row.runtime }).await
            }
            (None, None) => return self.choose_image(row).await,
        };
        if let Err(error) = made {
            return self.record_boot_error(row, error.into()).await;
        }
        let mut tx = self.supervisor.store.begin().await?;
        store::sandboxes::mark_disk_made(&mut tx, row).await?;
        Ok(tx.commit().await?)
    }

    pub(super) async fn start(&self, driver: &dyn Runtime, row: &mut SandboxRow) -> Result<()> {
        let waiting_for = row.last_error.clone().filter(|_| row.status == Status::Starting);
        self.advance(row, Status::Starting, waiting_for).await?;
        let next = if row.booted.is_some() { self.take_up_changes().await? } else { row.next_boot() };
        let mount = |Mount { id, path, .. }| VolumeMount { volume: id, guest_path: path };
        let mounts: Vec<_> = next.mounts.into_iter().map(mount).collect();
        let started = driver.start(&row.id, &limits_of(next.resources, row.no_root), &mounts).await;
        self.was_up.store(started.is_ok(), Ordering::Relaxed);
        match started {
            Ok(()) => Ok(()),
            Err(error) => self.record_boot_error(row, error.into()).await,
        }
    }

    /// Stores that no change waits for a restart any more, and returns what the machine is to start with.
    async fn take_up_changes(&self) -> Result<Booted> {
        let mut tx = self.supervisor.store.begin().await?;
        let mut row = store::sandboxes::get(&mut tx, &self.handle.id).await?;
        let next = row.next_boot();
        store::sandboxes::set_booted(&mut tx, &mut row, next.clone()).await?;
        tx.commit().await?;
        Ok(next)
    }

    /// The digest is stored before the disk is made, so that a repeated step makes the same disk.
    async fn choose_image(&self, row: &mut SandboxRow) -> Result<()> {
        let digest = match self.supervisor.images.obtain(&row.image).await {
            Ok(digest) => digest,
            Err(error) => return self.record_boot_error(row, BootError::Failed(error)).await,
        };
        let mut tx = self.supervisor.store.begin().await?;
        store::sandboxes::set_image_digest(&mut tx, &row.id, &digest).await?;
        Ok(tx.commit().await?)
    }

    async fn record_boot_error(&self, row: &mut SandboxRow, error: BootError) -> Result<()> {
        match error {
            BootError::Waiting(reason) => {
                self.advance(row, row.status, Some(reason)).await?;
                tokio::time::sleep(WAITING_PAUSE).await;
                Ok(())
            }
            BootError::Failed(error) => {
                let status =
                    if row.desired_state == DesiredState::Stopped { Status::Stopped } else { Status::Failed };
                self.advance(row, status, Some(error.detail.clone())).await
            }
        }
    }
}

fn source_of(origin: &Origin) -> Result<Source> {
    let source = match origin.kind {
        OriginKind::Fork => origin.id.parse().map(|id| match origin.checkpoint.clone() {
            Some(checkpoint) => Source::Checkpoint(id, checkpoint),
            None => Source::Sandbox(id),
        }),
        OriginKind::Template => origin.id.parse().map(Source::Template),
    };
    source.map_err(Error::internal)
}
