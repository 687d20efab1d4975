//! The `Checkpoints` trait, as the unprivileged process sees it.

use std::os::unix::net::UnixStream;

use async_trait::async_trait;
use pols_api::{CheckpointId, SandboxId};

use super::{Request, RuntimeClient};
use crate::{ByteStream, Checkpoints, DiskVersion, NewCheckpoint, Reading, Result};

#[async_trait]
impl Checkpoints for RuntimeClient {
    async fn take_checkpoint(&self, id: &SandboxId, new: &NewCheckpoint) -> Result<Option<DiskVersion>> {
        self.call(Request::TakeCheckpoint(id.clone(), new.clone())).await
    }

    async fn keep_checkpoints(&self, id: &SandboxId, kept: &[CheckpointId]) -> Result<()> {
        self.call(Request::KeepCheckpoints(id.clone(), kept.to_vec())).await
    }

    async fn restore(&self, id: &SandboxId, to: &CheckpointId, undo: &CheckpointId) -> Result<()> {
        self.call(Request::Restore(id.clone(), to.clone(), undo.clone())).await
    }

    async fn disk_version(&self, id: &SandboxId) -> Result<DiskVersion> {
        self.call(Request::DiskVersion(id.clone())).await
    }

    async fn held_bytes(
        &self,
        id: &SandboxId,
        of: &CheckpointId,
        next: Option<&CheckpointId>,
    ) -> Result<u64> {
        self.call(Request::HeldBytes(id.clone(), of.clone(), next.cloned())).await
    }

    async fn open_reader(&self, id: &SandboxId, reading: &Reading) -> Result<ByteStream> {
        let [stream] = self.descriptors(Request::OpenReader(id.clone(), reading.clone())).await?;
        let stream = UnixStream::from(stream);
        let stream = stream.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(stream));
        Ok(Box::new(stream.map_err(anyhow::Error::from)?))
    }

    async fn commit_edit(&self, id: &SandboxId, version: &DiskVersion) -> Result<()> {
        self.call(Request::CommitEdit(id.clone(), version.clone())).await
    }
}
