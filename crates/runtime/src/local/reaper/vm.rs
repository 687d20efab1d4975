//! Boots a sandbox as a virtual machine.
//!
//! QEMU is itself shut in a container: leased ids, no capabilities, no network, and no files but its
//! own. All that it is to use, it gets as descriptors.

use std::{
    ffi::OsString,
    fs::{self, File},
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::Path,
};

use anyhow::{Context, Result, anyhow};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::{
    Plan,
    ids::IdRange,
    oci::{self, kernel_mount, mount},
    stage::{self, READ_ONLY, staged},
};
use crate::{
    Exit, Limits,
    guest_system::init_command,
    local::home::{CHANNEL_FOLDER, GUEST_BINARY},
    network,
    support::MIB,
    sys,
    vm::{Accelerator, Initrd, Monitor, Ports, Qemu, sandbox_settings},
};

/// QEMU's own memory, most of which only emulation needs.
const OVERHEAD_BYTES: u64 = 512 * MIB;
/// Beside one for each CPU. Most wait for a disk.
const THREADS: u32 = 256;
const QEMU_USER: u32 = 65534;
const ERRORS: &str = "qemu.log";

#[derive(Serialize, Deserialize)]
pub struct VmPlan {
    pub accelerator: Accelerator,
    pub kit: OsString,
    pub base_disk: OsString,
    pub loads_memory: bool,
}

pub struct Running {
    qemu: Pid,
    monitor: Monitor,
    ports: Ports,
}

pub fn boot(plan: &Plan, own: &VmPlan, disks: Vec<OwnedFd>) -> Result<(Running, IdRange)> {
    let ids = IdRange::lease(&plan.id)?;
    let kit = stage::bind(Path::new(&own.kit), "rootfs", READ_ONLY, None)?;
    let initrd = Initrd {
        guest_binary: &Path::new(&plan.bin).join(GUEST_BINARY),
        settings: sandbox_settings(init_command(Path::new(&plan.image))?, &plan.limits, &plan.volume_paths),
    };
    let ports = Ports::in_folder(Path::new(&plan.folder).join(CHANNEL_FOLDER));
    let (monitor, qemus_end) = UnixStream::pair()?;

    let mut qemu = Qemu::new(own.accelerator, plan.limits.cpus, plan.limits.memory_bytes)?;
    qemu.boot_guest(initrd.write(&kit)?);
    if own.loads_memory {
        qemu.await_saved_state();
    }
    qemu.add_monitor("reaper", qemus_end);
    ports.offer_to(&mut qemu)?;
    qemu.add_network(network::wire_vm()?);
    qemu.add_base_disks(File::open(&own.base_disk).context("cannot open the image's disk")?);
    let serials = ["disk".to_owned()].into_iter().chain((0..).map(|index| format!("volume{index}")));
    disks.into_iter().zip(serials).for_each(|(disk, serial)| qemu.add_disk(&serial, disk));
    let (pid, monitor) = run_qemu(plan, &ids, qemu, monitor, own.loads_memory)?;
    Ok((Running { qemu: pid, monitor, ports }, ids))
}

/// `monitor` is the other end of one that `qemu` has.
pub fn run_qemu(
    plan: &Plan,
    ids: &IdRange,
    qemu: Qemu,
    monitor: UnixStream,
    loads_memory: bool,
) -> Result<(Pid, Monitor)> {
    let limits = Limits {
        memory_bytes: plan.limits.memory_bytes + OVERHEAD_BYTES,
        pids: plan.limits.cpus + THREADS,
        ..plan.limits
    };
    let config = oci::Config {
        arguments: qemu.arguments.clone(),
        variables: Vec::new(),
        user: QEMU_USER,
        capabilities: Default::default(),
        no_new_privileges: true,
        mounts: vec![kernel_mount("proc", "/proc"), mount("tmpfs", "/dev", "nosuid,mode=755,size=64k")],
        devices: Vec::new(),
        network_namespace: None,
        seccomp: None,
        limits,
        cpuset: None,
    };
    let pid = oci::run(plan, ids, config, &qemu.descriptors, File::create(staged(ERRORS))?.into())?;
    drop(qemu);
    let monitor = Monitor::start_machine(monitor, loads_memory)
        .map_err(|error| last_words().map_or(error, |said| anyhow!(said)))?;
    Ok((pid, monitor))
}

impl Running {
    pub fn supervise(self, signals: &sys::BlockedSignals) -> Result<Exit> {
        let Self { qemu, monitor, ports } = self;
        let watcher = std::thread::Builder::new().spawn(|| monitor.wait_for_exit())?;
        // A request stands only while its connection does.
        let mut request = None;
        let request_poweroff = || {
            request = request.take().or_else(|| ports.request_poweroff().ok());
            Ok(())
        };
        if super::supervise(qemu, signals, request_poweroff)?.is_none() {
            return Ok(Exit::Halted);
        }
        Ok(match watcher.join() {
            Ok(Ok(exit)) => exit,
            _ => Exit::Failed(last_words().unwrap_or_else(|| "QEMU was killed".into())),
        })
    }
}

fn last_words() -> Option<String> {
    let said = fs::read(staged(ERRORS)).ok()?;
    let said = String::from_utf8_lossy(&said);
    let line = said.lines().find(|line| !line.contains("warning:"))?;
    Some(format!("QEMU failed: {}", crate::vm::printable(line)))
}
