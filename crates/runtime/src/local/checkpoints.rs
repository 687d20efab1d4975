//! Checkpoints: copies by reference of a sandbox's disk, which lie beside it in the pool.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pols_api::{CheckpointId, SandboxId};

use super::{Driver, machine::Channel};
use crate::{
    CHECKPOINT_ROOM_BYTES, DiskVersion, Error, ErrorKind, NewCheckpoint,
    disk::{Disk, Extents, RELEASE_LIMIT},
};

impl Driver {
    pub(super) fn checkpoint(&self, id: &SandboxId, checkpoint: &CheckpointId) -> Result<Disk> {
        let disk = self.pool.disk(id.as_str()).checkpoint(checkpoint);
        let missing = format!("this host has no disk for the checkpoint {checkpoint}");
        ensure!(disk.exists()?, Error::new(ErrorKind::NotFound, missing));
        Ok(disk)
    }

    pub(super) fn take_checkpoint(&self, id: &SandboxId, new: &NewCheckpoint) -> Result<Option<DiskVersion>> {
        if new.unless_at.is_some() && new.unless_at == Some(self.disk_version(id)?) {
            return Ok(None);
        }
        self.sandbox_spec(id)?;
        self.admit()?;
        ensure!(
            !new.gives_way || self.pool.space()?.available_bytes() >= CHECKPOINT_ROOM_BYTES,
            Error::new(ErrorKind::NoSpace, "the disk that it lies on is nearly full")
        );
        self.keep_as(id, &new.id).map(Some)
    }

    fn keep_as(&self, id: &SandboxId, checkpoint: &CheckpointId) -> Result<DiskVersion> {
        let copy = self.pool.disk(id.as_str()).checkpoint(checkpoint);
        let taken = copy.draft().create().and_then(|draft| self.snapshot(id, &draft));
        let taken = taken.and_then(|version| copy.commit().map(|()| version));
        taken.or_else(|error| self.pool.remove(&copy).and(Err(error)))
    }

    pub(super) fn keep_checkpoints(&self, id: &SandboxId, kept: &[CheckpointId]) -> Result<()> {
        self.pool.remove_checkpoints(&self.pool.disk(id.as_str()), kept)
    }

    pub(super) fn restore(&self, id: &SandboxId, to: &CheckpointId, undo: &CheckpointId) -> Result<()> {
        let (spec, source) = (self.sandbox_spec(id)?, self.checkpoint(id, to)?);
        // A container's unwritten data outlives its processes. A guest that hangs must not keep its disk.
        if let Some(Channel::Ports(ports)) = self.machines.channel(id)
            && let Err(error) = ports.flush()
        {
            tracing::warn!(%id, "its last writes may be missing from the checkpoint before its restore: {error:#}");
        }
        self.halt(id, Duration::ZERO)?;
        let disk = self.pool.disk(id.as_str());
        // After a crash the disk may be the restored one already.
        if !disk.checkpoint(undo).exists()? {
            self.keep_as(id, undo)?;
        }
        let draft = disk.draft();
        draft.copy_from(&source)?;
        if source.open()?.metadata()?.len() < spec.disk_bytes {
            draft.grow(spec.disk_bytes).context("cannot grow the checkpoint to the disk's present size")?;
        }
        disk.commit()
    }

    pub(super) fn held_bytes(
        &self,
        id: &SandboxId,
        of: &CheckpointId,
        next: Option<&CheckpointId>,
    ) -> Result<u64> {
        let next = next.map_or_else(|| Ok(self.pool.disk(id.as_str())), |next| self.checkpoint(id, next))?;
        let (own, next) = (Extents::of(&self.checkpoint(id, of)?.open()?)?, Extents::of(&next.open()?)?);
        Ok(own.zip(next).map_or(0, |(own, next)| own.bytes_beyond(&next)))
    }

    pub(super) fn commit_edit(&self, id: &SandboxId, version: &DiskVersion) -> Result<()> {
        let disk = self.pool.disk(id.as_str());
        disk.edit().wait_released(RELEASE_LIMIT)?;
        if self.state(id)? == crate::MachineState::Running || self.disk_version(id)? != *version {
            self.pool.remove(&disk.edit())?;
            return Err(Error::new(ErrorKind::InUse, "the sandbox was started meanwhile; try again").into());
        }
        disk.replace_with(&disk.edit())
    }
}
