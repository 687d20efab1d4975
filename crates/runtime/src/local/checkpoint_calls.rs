//! The calls of the `Checkpoints` trait, which says what each does.

use std::os::unix::net::UnixStream;

use pols_api::{CheckpointId, SandboxId};

use super::{Driver, LocalRuntime};
use crate::{DiskVersion, NewCheckpoint, Reading, Result};

impl LocalRuntime {
    async fn run_on<T: Send + 'static>(
        &self,
        id: SandboxId,
        step: impl FnOnce(&Driver, &SandboxId) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let sandbox = id.clone();
        self.run(&[id.as_str()], move |driver| step(driver, &sandbox)).await
    }

    pub async fn take_checkpoint(&self, id: SandboxId, new: NewCheckpoint) -> Result<Option<DiskVersion>> {
        self.run_on(id, move |driver, id| driver.take_checkpoint(id, &new)).await
    }

    pub async fn keep_checkpoints(&self, id: SandboxId, kept: Vec<CheckpointId>) -> Result<()> {
        self.run_on(id, move |driver, id| driver.keep_checkpoints(id, &kept)).await
    }

    pub async fn restore(&self, id: SandboxId, to: CheckpointId, undo: CheckpointId) -> Result<()> {
        self.run_on(id, move |driver, id| driver.restore(id, &to, &undo)).await
    }

    pub async fn disk_version(&self, id: SandboxId) -> Result<DiskVersion> {
        self.run_on(id, Driver::disk_version).await
    }

    /// It only reads, so it holds up no other call.
    pub async fn held_bytes(
        &self,
        id: SandboxId,
        of: CheckpointId,
        next: Option<CheckpointId>,
    ) -> Result<u64> {
        self.run(&[], move |driver| driver.held_bytes(&id, &of, next.as_ref())).await
    }

    pub async fn open_reader(&self, id: SandboxId, reading: Reading) -> Result<UnixStream> {
        let edits = reading.edits;
        let copies = self.run_on(id.clone(), move |driver, id| driver.copy_for_reader(id, &reading)).await?;
        self.run(&[], move |driver| driver.start_reader(&id, &copies, edits)).await
    }

    pub async fn commit_edit(&self, id: SandboxId, version: DiskVersion) -> Result<()> {
        self.run_on(id, move |driver, id| driver.commit_edit(id, &version)).await
    }
}
