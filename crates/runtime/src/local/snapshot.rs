//! A sandbox's disk at one instant, whether it is running, paused or stopped.

use std::{fs::File, os::unix::fs::MetadataExt, time::Duration};

use anyhow::{Context, Result};
use pols_api::SandboxId;

use super::{
    Driver,
    machine::{Channel, Machine},
};
use crate::{
    DiskVersion,
    disk::{LiveCopy, RELEASE_LIMIT},
    support::{boot_id, lock, retry},
};

const FREEZE_LIMIT: Duration = Duration::from_secs(10);

impl Driver {
    pub(super) fn disk_version(&self, id: &SandboxId) -> Result<DiskVersion> {
        self.sandbox_spec(id)?;
        let (machine, disk) = (self.machines.running(id), self.pool.disk(id.as_str()));
        match machine.as_deref() {
            Some(Machine { channel: Channel::Ports(ports), .. }) => ports.flush()?,
            Some(container) => container.disk.mounted().iter().try_for_each(|mounted| mounted.flush())?,
            None => disk.wait_released(RELEASE_LIMIT)?,
        }
        version_of(&disk.open()?, machine.as_deref())
    }

    /// Fills an empty file of the pool. The copy holds at least the version that is returned.
    pub(super) fn snapshot(&self, id: &SandboxId, copy: &File) -> Result<DiskVersion> {
        let mut version = self.disk_version(id)?;
        let (machine, source) = (self.machines.running(id), self.pool.disk(id.as_str()).open()?);
        let Some(machine) = machine else {
            rustix::fs::ioctl_ficlone(copy, &source).context("cannot copy the disk")?;
            return Ok(version);
        };
        let Some(mounted) = machine.disk.mounted() else {
            // Only the guest could undo a freeze of its file system. The copy's journal is replayed instead.
            let live = LiveCopy::begin(&source, copy)?;
            if !live.is_atomic() {
                live.finish(|catch_up| while_suspended(&machine, catch_up))?;
            }
            return Ok(version);
        };
        mounted.empty_journal();
        version = version_of(&source, Some(&machine))?;
        let live = LiveCopy::begin(&source, copy)?;
        // Between an agent's steps, as a rule, nothing is written and so nothing need wait.
        mounted.flush()?;
        if version_of(&source, Some(&machine))? != version {
            // This shows which parts a freeze will write to.
            mounted.empty_journal();
            live.finish(|catch_up| mounted.while_frozen(catch_up))?;
        }
        Ok(version)
    }
}

fn version_of(file: &File, machine: Option<&Machine>) -> Result<DiskVersion> {
    let file = file.metadata()?;
    // A file's time can be some milliseconds old, which a device's counter never is.
    let written = machine.and_then(|machine| machine.disk.mounted()?.written_bytes());
    let counter = written.map(|bytes| boot_id().map(|boot| format!(" {boot} {bytes}"))).transpose()?;
    Ok(DiskVersion(format!(
        "{} {}.{}{}",
        file.ino(),
        file.mtime(),
        file.mtime_nsec(),
        counter.unwrap_or_default()
    )))
}

/// If the server dies meanwhile, the next one takes this for a freeze of the disk reserve's, and lifts it.
fn while_suspended(machine: &Machine, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    let (cgroup, _unseen_by_samples) = (&machine.cgroup, lock(&machine.is_paused));
    if cgroup.is_frozen() {
        return work();
    }
    let frozen = retry(FREEZE_LIMIT, || cgroup.set_frozen(true).map(|()| cgroup.has_frozen().then_some(())));
    let outcome =
        frozen.and_then(|frozen| frozen.context("QEMU is stuck in the kernel")).and_then(|()| work());
    cgroup.set_frozen(false).and(outcome)
}
