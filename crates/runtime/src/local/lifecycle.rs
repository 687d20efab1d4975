//! Starting, stopping and adopting sandboxes. `launch` has the boot itself.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use pols_api::SandboxId;
use rustix::process::Signal;
use tokio::sync::OwnedSemaphorePermit;

use super::{
    Driver,
    cgroup::Cgroup,
    home::{
        BOOT_RECORD, BootRecord, CHANNEL_FOLDER, DISK_RECORD, EXIT_RECORD, Home, MEMORY_DRAFT, PAUSE_MARK,
        SAVED_MEMORY, SAVED_RECORD,
    },
    in_use::InUse,
    machine::{self, Booted, Channel, WayIn},
    process::Process,
};
use crate::{
    Exit, Limits, MachineState, VolumeMount,
    disk::{Disk, Pool, RELEASE_LIMIT},
    support::{if_present, read_json},
    vm::Ports,
};

const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);
/// A virtual machine that is cut off loses what it has not written out, and may be emulated.
const VM_SHUTDOWN_GRACE: Duration = Duration::from_secs(90);
/// An init that has only just started does not hear a signal yet.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(200);

impl Driver {
    pub(super) fn start(
        &self,
        id: &SandboxId,
        limits: Limits,
        volumes: &[VolumeMount],
        boot_turn: OwnedSemaphorePermit,
    ) -> Result<()> {
        let spec = self.sandbox_spec(id)?;
        self.halt(id, Duration::ZERO)?;
        let spec = self.grow_disk(id, spec, limits.disk_bytes)?;
        let booted = self.boot(id, &spec, limits, volumes, None);
        let watched = booted.and_then(|booted| self.machines.watch(id, booted, Some(boot_turn)));
        if watched.is_err()
            && let Err(error) = self.halt(id, Duration::ZERO)
        {
            tracing::warn!(%id, "cannot clean up after a failed boot: {error:#}");
        }
        watched.context("cannot start the sandbox")
    }

    pub(super) fn stop(&self, id: &SandboxId) -> Result<()> {
        // A virtual machine whose pause was cut short would not hear the request to power off.
        if let Some(Channel::Ports(ports)) = self.machines.channel(id) {
            let _ = ports.monitor(SIGNAL_INTERVAL).and_then(|mut monitor| monitor.go_on());
        }
        self.halt(id, shutdown_grace(&self.pool.disk(id.as_str())))
    }

    /// Ends the sandbox's last boot, however far it got, and releases all that it held.
    pub(super) fn halt(&self, id: &SandboxId, grace: Duration) -> Result<()> {
        self.end_processes(id, grace)?;
        forget_memory(&self.home.sandbox(id))
    }

    /// Memory that a virtual machine has saved stays.
    pub(super) fn end_processes(&self, id: &SandboxId, grace: Duration) -> Result<()> {
        let disk = self.pool.disk(id.as_str());
        end_boot(&self.home.sandbox(id), &disk, grace)?;
        self.machines.forget_if_exited(id);
        disk.wait_released(RELEASE_LIMIT)
    }

    pub(super) fn state(&self, id: &SandboxId) -> Result<MachineState> {
        let folder = self.home.sandbox(id);
        if self.machines.running(id).is_some() || has_saved_memory(&folder)? {
            return Ok(MachineState::Running);
        }
        if !folder.join(DISK_RECORD).try_exists()? {
            return Ok(MachineState::Absent);
        }
        Ok(MachineState::Stopped(match last_boot(&folder)? {
            Some(_) => read_json(&folder.join(EXIT_RECORD))?.unwrap_or(Exit::Crashed),
            None => Exit::Halted,
        }))
    }

    pub(super) fn adopt_all(&self) -> Result<()> {
        for id in self.home.sandboxes()? {
            // One broken sandbox must not keep the server from starting; it can still be deleted.
            if let Err(error) = self.adopt(&id) {
                tracing::error!(%id, "cannot adopt the sandbox: {error:#}");
            }
        }
        Ok(())
    }

    fn adopt(&self, id: &SandboxId) -> Result<()> {
        let (folder, disk) = (self.home.sandbox(id), self.pool.disk(id.as_str()));
        let Some(BootRecord { reaper, cgroup, volumes, under_way, .. }) = last_boot(&folder)? else {
            return Ok(());
        };
        // One that is under way may have no network yet, or be about to fail for want of what the last server
        // held open. A QEMU beside saved memory has just saved it, or has not finished loading it.
        if under_way || has_saved_memory(&folder)? {
            return self.end_processes(id, Duration::ZERO);
        }
        thaw(&disk)?;
        let Some(reaper) = reaper.open()?.filter(|reaper| !reaper.has_exited()) else { return Ok(()) };
        let channel = folder.join(CHANNEL_FOLDER);
        let way_in = match disk.is_for_vm() {
            true => WayIn::Ports(Ports::in_folder(channel)),
            false => WayIn::Listener(machine::listen(&channel)?),
        };
        let volumes = volumes.iter().map(|id| InUse::open(&self.volume(id)?)).collect::<Result<_>>()?;
        let is_paused = folder.join(PAUSE_MARK).try_exists()?;
        self.machines.watch(
            id,
            Booted { reaper, cgroup, disk: InUse::open(&disk)?, volumes, way_in, is_paused },
            None,
        )
    }
}

/// Stops every sandbox of a data folder and releases what they held. Their data stays.
pub fn teardown(data_dir: &Path) -> Result<()> {
    if !Home::path_in(data_dir).try_exists().with_context(|| format!("cannot open {}", data_dir.display()))? {
        return Ok(());
    }
    let home = Home::lock(data_dir)?;
    if !Pool::exists(&home.path) {
        return Ok(());
    }
    let (pool, ids) = (Pool::open(&home.path)?, home.sandboxes()?);
    let stop = |id: &SandboxId| {
        let disk = pool.disk(id.as_str());
        let stopped = end_boot(&home.sandbox(id), &disk, shutdown_grace(&disk));
        stopped.and_then(|()| disk.wait_released(RELEASE_LIMIT)).with_context(|| format!("cannot stop {id}"))
    };
    std::thread::scope(|scope| {
        let stops: Vec<_> = ids.iter().map(|id| scope.spawn(|| stop(id))).collect();
        stops
            .into_iter()
            .try_for_each(|stop| stop.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    drop(pool);
    Pool::wait_released(&home.path)
}

pub(super) fn has_saved_memory(folder: &Path) -> Result<bool> {
    Ok(folder.join(SAVED_MEMORY).try_exists()?)
}

/// For good, even after a power cut: that memory must never meet a disk that has changed since.
pub(super) fn forget_memory(folder: &Path) -> Result<()> {
    if if_present(fs::remove_file(folder.join(SAVED_MEMORY)))?.is_some() {
        fs::File::open(folder)?.sync_all()?;
    }
    for file in [MEMORY_DRAFT, SAVED_RECORD] {
        if_present(fs::remove_file(folder.join(file)))?;
    }
    Ok(())
}

fn shutdown_grace(disk: &Disk) -> Duration {
    if disk.is_for_vm() { VM_SHUTDOWN_GRACE } else { SHUTDOWN_GRACE }
}

/// The record of a boot that has not been cleaned up, unless the host has restarted since.
pub(super) fn last_boot(folder: &Path) -> Result<Option<BootRecord>> {
    let bytes = if_present(fs::read(folder.join(BOOT_RECORD))).context("cannot read the boot record")?;
    // Only a power cut leaves it unreadable.
    let record = bytes.and_then(|bytes| serde_json::from_slice::<BootRecord>(&bytes).ok());
    Ok(record.filter(|record| record.reaper.is_from_this_boot()))
}

/// A crash in the middle of a copy leaves the disk frozen, and its writers cannot even be killed.
fn thaw(disk: &Disk) -> Result<()> {
    if !disk.is_for_vm() && disk.is_attached()? { disk.mount()?.thaw() } else { Ok(()) }
}

fn end_boot(folder: &Path, disk: &Disk, grace: Duration) -> Result<()> {
    if let Some(BootRecord { reaper, cgroup, .. }) = last_boot(folder)? {
        if let Err(error) = thaw(disk) {
            tracing::warn!("cannot check for a frozen disk: {error:#}");
        }
        if let Some(reaper) = reaper.open()? {
            let ended = signal_until_exit(&reaper, &cgroup, Signal::TERM, grace)
                || signal_until_exit(&reaper, &cgroup, Signal::KILL, RELEASE_LIMIT);
            ensure!(ended, "the sandbox's processes are stuck in the kernel (see dmesg); try again");
        }
        cgroup.remove()?;
    }
    for record in [BOOT_RECORD, EXIT_RECORD, PAUSE_MARK] {
        if_present(fs::remove_file(folder.join(record)))?;
    }
    Ok(())
}

fn signal_until_exit(reaper: &Process, cgroup: &Cgroup, signal: Signal, limit: Duration) -> bool {
    let began = Instant::now();
    while began.elapsed() < limit {
        reaper.signal(signal);
        if cgroup.is_frozen() {
            // It fails only if the cgroup has just gone.
            let _ = cgroup.set_frozen(false);
        }
        if reaper.wait(SIGNAL_INTERVAL) {
            return true;
        }
        if let Some(first_id) = cgroup.delegate().filter(|_| signal == Signal::KILL) {
            // It fails on a host without FUSE.
            let _ = super::reaper::abort_fuse_mounts(first_id);
        }
    }
    false
}
