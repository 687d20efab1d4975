//! Pausing with processes intact. A container is frozen where it is. A virtual machine saves its memory and exits.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use pols_api::SandboxId;

use super::{
    Driver,
    home::{CHANNEL_FOLDER, MEMORY_DRAFT, PAUSE_MARK, SAVED_MEMORY, SAVED_RECORD, VmRecord},
    lifecycle::{forget_memory, has_saved_memory, last_boot},
    machine::{Channel, Machine},
    not_running,
};
use crate::{
    Error, ErrorKind, MemoryKey,
    disk::Space,
    support::{Durability, GIB, MIB, gib, if_present, lock, read_json, retry, write_json},
    vm::{Ports, saved_memory},
};

const FREEZE_LIMIT: Duration = Duration::from_secs(10);
const MONITOR_LIMIT: Duration = Duration::from_secs(60);
/// Reading less than this back would slow the next wake for little gain.
const NOTABLE_CACHE_BYTES: u64 = 128 * MIB;
/// Bounds what a QEMU that the guest has taken over can send, beside the machine's memory.
const DEVICE_STATE_BYTES: u64 = GIB;

impl Driver {
    /// Returns the memory that it still holds.
    pub(super) fn pause(&self, id: &SandboxId, key: &MemoryKey) -> Result<u64> {
        let folder = self.home.sandbox(id);
        if !has_saved_memory(&folder)? {
            let machine = self.machines.running(id).ok_or_else(not_running)?;
            // A resume would otherwise lift that freeze.
            ensure!(
                !machine.is_frozen_for_disk(&lock(&machine.is_paused)),
                Error::new(ErrorKind::NoSpace, "it is frozen until the host's disk has room again")
            );
            match &machine.channel {
                Channel::Dials(_) => return freeze(&machine, &folder),
                Channel::Ports(ports) => save_memory(&machine, ports, &folder, key)?,
            }
        }
        self.end_processes(id, Duration::ZERO).map(|()| 0)
    }

    pub(super) fn resume(&self, id: &SandboxId, key: &MemoryKey) -> Result<()> {
        let folder = self.home.sandbox(id);
        if has_saved_memory(&folder)?
            && let Err(error) = self.load_memory(id, key)
        {
            self.end_processes(id, Duration::ZERO)?;
            return Err(error);
        }
        let machine = self.machines.running(id).ok_or_else(not_running)?;
        match &machine.channel {
            Channel::Dials(_) => thaw(&machine, &folder),
            Channel::Ports(ports) => {
                forget_memory(&folder)?;
                ports.monitor(MONITOR_LIMIT)?.go_on()
            }
        }
    }

    fn load_memory(&self, id: &SandboxId, key: &MemoryKey) -> Result<()> {
        let folder = self.home.sandbox(id);
        let saved: VmRecord = read_json(&folder.join(SAVED_RECORD))?.context("its saved.json is missing")?;
        self.end_processes(id, Duration::ZERO)?;
        let booted =
            self.boot(id, &self.sandbox_spec(id)?, saved.limits.clone(), &saved.mounts, Some(&saved))?;
        self.machines.watch(id, booted, None)?;
        let memory = File::open(folder.join(SAVED_MEMORY))?;
        let mut monitor = Ports::in_folder(folder.join(CHANNEL_FOLDER)).monitor(MONITOR_LIMIT)?;
        monitor.load(|state| saved_memory::decrypt(key, memory, state))
    }
}

fn freeze(machine: &Machine, folder: &Path) -> Result<u64> {
    let (cgroup, mut is_paused) = (&machine.cgroup, lock(&machine.is_paused));
    // First, so that a later server never takes this freeze for the disk reserve's.
    File::create(folder.join(PAUSE_MARK)).context("cannot record the pause")?;
    *is_paused = true;
    drop(is_paused);
    // cgroup v1 gives up on a process that is busy in the kernel, until it is asked again.
    let frozen = retry(FREEZE_LIMIT, || cgroup.set_frozen(true).map(|()| cgroup.has_frozen().then_some(())))?;
    frozen.context("one of its processes is stuck in the kernel")?;
    machine.sync_disks()?;
    if let Some(bytes) = cgroup.unmapped_cache_bytes().filter(|bytes| *bytes >= NOTABLE_CACHE_BYTES) {
        // It fails if the kernel finds less than that, or is older than 5.19.
        let _ = cgroup.reclaim(bytes);
    }
    cgroup.memory_bytes().context("cannot read its memory")
}

fn thaw(machine: &Machine, folder: &Path) -> Result<()> {
    let mut is_paused = lock(&machine.is_paused);
    if *is_paused {
        machine.cgroup.set_frozen(false)?;
        if_present(fs::remove_file(folder.join(PAUSE_MARK)))?;
        *is_paused = false;
    }
    Ok(())
}

fn save_memory(machine: &Machine, ports: &Ports, folder: &Path, key: &MemoryKey) -> Result<()> {
    let record = last_boot(folder)?.and_then(|boot| boot.vm);
    let record = record.context("it has run since before the server's upgrade; stop and resume it once")?;
    let (needed, room) = (machine.cgroup.memory_bytes().unwrap_or(0), Space::of(folder)?.available_bytes());
    ensure!(
        needed < room,
        Error::new(
            ErrorKind::NoSpace,
            format!("its memory takes {}, and the host has {} of disk left", gib(needed), gib(room))
        )
    );
    let mut monitor = ports.monitor(MONITOR_LIMIT)?;
    monitor.go_on()?;
    // So that the disk is whole without the memory, for a stop, a fork or a backup.
    ports.flush()?;

    let draft = folder.join(MEMORY_DRAFT);
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    let most = (record.limits.memory_bytes + DEVICE_STATE_BYTES).min(room);
    let saved = monitor.save(|state| {
        let mut state = state.take(most);
        saved_memory::encrypt(key, &mut state, &file)?;
        ensure!(state.limit() > 0, "its memory does not fit on the host's disk");
        Ok(file.sync_all()?)
    });
    if saved.is_err() {
        return forget_memory(folder).and(saved);
    }
    write_json(&folder.join(SAVED_RECORD), &record, Durability::Synced)?;
    fs::rename(draft, folder.join(SAVED_MEMORY))?;
    Ok(File::open(folder)?.sync_all()?)
}
