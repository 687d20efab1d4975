//! Checkpoints of the fake disks. A disk's version is its content.

use async_trait::async_trait;
use pols_api::{CheckpointId, SandboxId};

use super::{Call, Disks, FakeDriver, Machine, runtime::no_disk};
use crate::{
    ByteStream, Checkpoints, DiskVersion, Error, ErrorKind, Exit, MachineState, NewCheckpoint, Reading,
    Result,
};

impl Disks {
    fn machine(&mut self, id: &SandboxId) -> Result<&mut Machine> {
        self.machines.get_mut(id).ok_or_else(no_disk)
    }
}

impl FakeDriver {
    /// The content of each, sorted.
    pub fn checkpoints(&self, id: &SandboxId) -> Vec<String> {
        let disks = self.disks.lock();
        let mut all: Vec<_> =
            disks.machines.get(id).iter().flat_map(|machine| machine.checkpoints.values().cloned()).collect();
        all.sort();
        all
    }
}

#[async_trait]
impl Checkpoints for FakeDriver {
    async fn take_checkpoint(&self, id: &SandboxId, new: &NewCheckpoint) -> Result<Option<DiskVersion>> {
        self.enter(Call::TakeCheckpoint).await?;
        let mut disks = self.disks.lock();
        let machine = disks.machine(id)?;
        let version = Some(DiskVersion(machine.content.clone()));
        if version == new.unless_at {
            return Ok(None);
        }
        machine.checkpoints.entry(new.id.clone()).or_insert(machine.content.clone());
        Ok(version)
    }

    async fn keep_checkpoints(&self, id: &SandboxId, kept: &[CheckpointId]) -> Result<()> {
        self.enter(Call::KeepCheckpoints).await?;
        if let Ok(machine) = self.disks.lock().machine(id) {
            machine.checkpoints.retain(|checkpoint, _| kept.contains(checkpoint));
        }
        Ok(())
    }

    async fn restore(&self, id: &SandboxId, to: &CheckpointId, undo: &CheckpointId) -> Result<()> {
        self.enter(Call::Restore).await?;
        let mut disks = self.disks.lock();
        let machine = disks.machine(id)?;
        let content = machine.checkpoints.get(to).cloned().ok_or_else(no_disk)?;
        (machine.state, machine.boot) = (MachineState::Stopped(Exit::Halted), None);
        machine.checkpoints.entry(undo.clone()).or_insert(std::mem::replace(&mut machine.content, content));
        Ok(())
    }

    async fn disk_version(&self, id: &SandboxId) -> Result<DiskVersion> {
        Ok(DiskVersion(self.disks.lock().machine(id)?.content.clone()))
    }

    /// A MiB for each byte of a content that is gone from the next.
    async fn held_bytes(
        &self,
        id: &SandboxId,
        of: &CheckpointId,
        next: Option<&CheckpointId>,
    ) -> Result<u64> {
        let mut disks = self.disks.lock();
        let machine = disks.machine(id)?;
        let content = machine.checkpoints.get(of).ok_or_else(no_disk)?;
        let next = next.and_then(|next| machine.checkpoints.get(next)).unwrap_or(&machine.content);
        Ok(if content == next { 0 } else { (content.len() as u64) << 20 })
    }

    async fn open_reader(&self, _: &SandboxId, _: &Reading) -> Result<ByteStream> {
        Err(Error::new(ErrorKind::Invalid, "a fake disk has no files"))
    }

    async fn commit_edit(&self, _: &SandboxId, _: &DiskVersion) -> Result<()> {
        Err(Error::new(ErrorKind::Invalid, "a fake disk has no files"))
    }
}
