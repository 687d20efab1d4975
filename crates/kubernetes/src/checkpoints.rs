//! Checkpoints on a cluster. They lie in the sandbox's claim, whose Pod copies by reference as a host does.

use std::time::Duration;

use async_trait::async_trait;
use pols_api::{CheckpointId, SandboxId};
use pols_driver::{
    ByteStream, Checkpoints, DiskAt, DiskVersion, Error, ErrorKind, NewCheckpoint, Reading, Result,
};
use serde::de::DeserializeOwned;

use crate::{
    Cluster,
    client::AgentClient,
    objects::Content,
    protocol::{COPY_BUFFER_BYTES, Call, id_in_pod},
};

/// One request makes several calls, and a Pod takes seconds to start.
const COPIER_LINGER: Duration = Duration::from_secs(20);

/// Keeps the Pod of a stopped sandbox until a while after it is dropped.
struct CopierUse(Cluster, SandboxId);

impl Drop for CopierUse {
    fn drop(&mut self) {
        let (cluster, id) = (self.0.clone(), self.1.clone());
        tokio::spawn(async move {
            tokio::time::sleep(COPIER_LINGER).await;
            let _locked = cluster.locks.lock(&[id.as_str()]).await;
            let is_unused = {
                let mut copiers = cluster.copiers.lock();
                copiers.entry(id.clone()).and_modify(|users| *users -= 1);
                copiers.retain(|_, users| *users > 0);
                !copiers.contains_key(&id)
            };
            if is_unused && let Err(error) = cluster.remove_copier(id.as_str()).await {
                tracing::warn!(%id, "cannot remove the Pod that had its claim: {error}");
            }
        });
    }
}

/// The first checkpoint is named after its sandbox, which has another id in its Pod.
pub(crate) fn in_pod(id: &SandboxId, checkpoint: &CheckpointId) -> CheckpointId {
    let is_first = *checkpoint == CheckpointId::first_of(id);
    if is_first { CheckpointId::first_of(&id_in_pod()) } else { checkpoint.clone() }
}

impl Cluster {
    /// The agent of the Pod that has the sandbox's claim. For one that is stopped, it starts such a Pod.
    async fn agent_with_claim(&self, id: &SandboxId) -> Result<(AgentClient, Option<CopierUse>)> {
        let locked = self.locks.lock(&[id.as_str()]).await;
        let (_, content) = self.existing_claim(id.as_str()).await?;
        if self.running_pod(id.as_str()).is_some() {
            drop(locked);
            return Ok((self.booted(id).await?, None));
        }
        let Content::Disk(disk) = content else {
            return Err(Error::new(ErrorKind::NotFound, "its disk is made at its first boot; resume it"));
        };
        *self.copiers.lock().entry(id.clone()).or_default() += 1;
        let in_use = Some(CopierUse(self.clone(), id.clone()));
        match self.pod(id.as_str()).and_then(|pod| self.agent_of(&pod)) {
            Some(agent) => Ok((agent, in_use)),
            None => Ok((self.copier(id.as_str(), &disk).await?, in_use)),
        }
    }

    async fn call_with_claim<T: DeserializeOwned>(&self, id: &SandboxId, call: Call) -> Result<T> {
        let (agent, _in_use) = self.agent_with_claim(id).await?;
        agent.call(call).await
    }
}

#[async_trait]
impl Checkpoints for Cluster {
    async fn take_checkpoint(&self, id: &SandboxId, new: &NewCheckpoint) -> Result<Option<DiskVersion>> {
        self.call_with_claim(id, Call::TakeCheckpoint(new.clone())).await
    }

    async fn keep_checkpoints(&self, id: &SandboxId, kept: &[CheckpointId]) -> Result<()> {
        let kept = kept.iter().map(|checkpoint| in_pod(id, checkpoint)).collect();
        self.call_with_claim(id, Call::KeepCheckpoints(kept)).await
    }

    async fn restore(&self, id: &SandboxId, to: &CheckpointId, undo: &CheckpointId) -> Result<()> {
        // A Pod ends with its sandbox, so another does the work.
        if self.running_pod(id.as_str()).is_some() {
            pols_driver::Runtime::stop(self, id).await?;
        }
        self.call_with_claim(id, Call::Restore { to: in_pod(id, to), undo: undo.clone() }).await
    }

    async fn disk_version(&self, id: &SandboxId) -> Result<DiskVersion> {
        self.call_with_claim(id, Call::DiskVersion).await
    }

    /// It starts no Pod for this.
    async fn held_bytes(
        &self,
        id: &SandboxId,
        of: &CheckpointId,
        next: Option<&CheckpointId>,
    ) -> Result<u64> {
        let agent = self.pod(id.as_str()).and_then(|pod| self.agent_of(&pod));
        let agent = agent.ok_or_else(|| Error::new(ErrorKind::NotRunning, "the sandbox is not running"))?;
        agent.call(Call::HeldBytes { of: in_pod(id, of), next: next.cloned() }).await
    }

    async fn open_reader(&self, id: &SandboxId, reading: &Reading) -> Result<ByteStream> {
        let mut reading = reading.clone();
        for disk in &mut reading.disks {
            if let DiskAt::Checkpoint(checkpoint) = disk {
                *checkpoint = in_pod(id, checkpoint);
            }
        }
        let (agent, in_use) = self.agent_with_claim(id).await?;
        let mut channel = agent.open(Call::Reader(reading)).await?;
        let (ours, mut theirs) = tokio::io::duplex(COPY_BUFFER_BYTES);
        tokio::spawn(async move {
            let _ = tokio::io::copy_bidirectional(&mut channel, &mut theirs).await;
            drop(in_use);
        });
        Ok(Box::new(ours))
    }

    async fn commit_edit(&self, id: &SandboxId, version: &DiskVersion) -> Result<()> {
        self.call_with_claim(id, Call::CommitEdit(version.clone())).await
    }
}
