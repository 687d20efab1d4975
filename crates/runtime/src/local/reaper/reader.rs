//! Boots a reader, as a container or a virtual machine, and ends it when the server lets go of its channel.

use std::{
    ffi::OsString,
    fs::File,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::Path,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use oci_spec::runtime::Capability;
use rustix::{
    event::{PollFd, PollFlags, Timespec},
    mount::{MountAttrFlags, MountFlags},
    process::{Pid, PidfdFlags, Signal, WaitOptions},
};
use serde::{Deserialize, Serialize};

use super::{
    Plan,
    container::{attach_own_disk, mount_overlay, seccomp},
    ids::IdRange,
    oci::{self, kernel_mount, mount},
    stage::{self, READ_ONLY, staged},
    vm,
};
use crate::{
    disk::LoopAddress,
    local::home::GUEST_BINARY,
    support::make_dir,
    vm::{Accelerator, Initrd, Monitor, Qemu},
};

/// Bounds one that the server has lost track of.
const LONGEST_LIFE: Duration = Duration::from_secs(3600);
const READING: [Capability; 2] = [Capability::DacOverride, Capability::DacReadSearch];
const EDITING: [Capability; 3] = [Capability::Chown, Capability::Fowner, Capability::Fsetid];

#[derive(Serialize, Deserialize)]
pub struct ReaderPlan {
    /// `None` stands for the image alone.
    pub disks: Vec<Option<LoopAddress>>,
    /// The last may be written to.
    pub edits: bool,
}

#[derive(Serialize, Deserialize)]
pub struct VmReaderPlan {
    pub accelerator: Accelerator,
    pub kit: OsString,
    pub base_disk: OsString,
    /// False stands for the image alone.
    pub has_disk: Vec<bool>,
}

pub struct Running {
    process: Pid,
    channel: OwnedFd,
    /// It notices the end of a virtual machine, whose QEMU would stay.
    monitor: Option<Monitor>,
}

/// The reader finds each disk at `/disks/N/disk`, and the sandbox's view of it at `/disks/N/root`.
pub fn boot(plan: &Plan, own: &ReaderPlan, mut descriptors: Vec<OwnedFd>) -> Result<(Running, IdRange)> {
    let (ids, channel) = (IdRange::lease(&plan.id)?, descriptors.pop().context("the channel is missing")?);
    let image = stage::bind(Path::new(&plan.image), "image", READ_ONLY, Some(&ids))?;
    for (place, address) in own.disks.iter().enumerate() {
        let (name, root) = (format!("disk{place}"), format!("rootfs/disks/{place}/root"));
        let Some(address) = address else {
            stage::bind(&image, &root, READ_ONLY, None)?;
            continue;
        };
        let is_edited = own.edits && place + 1 == own.disks.len();
        let disk = attach_own_disk(address, &name, &ids)?;
        mount_overlay(&name, &root, if is_edited { MountFlags::empty() } else { MountFlags::RDONLY }, &ids)?;
        stage::bind(&disk, &format!("rootfs/disks/{place}/disk"), READ_ONLY, None)?;
    }
    stage::bind(
        Path::new(&plan.bin),
        "rootfs/bin",
        READ_ONLY.union(MountAttrFlags::MOUNT_ATTR_NOSUID),
        None,
    )?;
    ["rootfs/dev", "rootfs/proc"].into_iter().try_for_each(|folder| make_dir(staged(folder), 0o755))?;
    let config = oci::Config {
        arguments: vec![format!("/bin/{GUEST_BINARY}"), "read".into()],
        variables: Vec::new(),
        user: 0,
        capabilities: READING.into_iter().chain(EDITING.into_iter().filter(|_| own.edits)).collect(),
        no_new_privileges: true,
        mounts: vec![kernel_mount("proc", "/proc"), mount("tmpfs", "/dev", "nosuid,mode=755,size=64k")],
        devices: Vec::new(),
        network_namespace: None,
        seccomp: Some(seccomp()?),
        limits: plan.limits.clone(),
        cpuset: None,
    };
    let process = oci::run(plan, &ids, config, &[channel.try_clone()?], Stdio::null())?;
    Ok((Running { process, channel, monitor: None }, ids))
}

/// `descriptors` are the channel, and then the disks.
pub fn boot_vm(plan: &Plan, own: &VmReaderPlan, descriptors: Vec<OwnedFd>) -> Result<(Running, IdRange)> {
    let (ids, mut descriptors) = (IdRange::lease(&plan.id)?, descriptors.into_iter());
    let channel = descriptors.next().context("the channel is missing")?;
    let kit = stage::bind(Path::new(&own.kit), "rootfs", READ_ONLY, None)?;
    let serials = own.has_disk.iter().enumerate().map(|(place, has)| has.then(|| format!("disk{place}")));
    let serials: Vec<String> = serials.map(|serial| serial.unwrap_or("image".into())).collect();
    let initrd = Initrd {
        guest_binary: &Path::new(&plan.bin).join(GUEST_BINARY),
        settings: vec![("settings/reader".into(), serials.join("\n"))],
    };
    let (monitor, qemus_end) = UnixStream::pair()?;
    let mut qemu = Qemu::new(own.accelerator, 1, plan.limits.memory_bytes)?;
    qemu.boot_guest(initrd.write(&kit)?);
    qemu.add_monitor("reaper", qemus_end);
    qemu.add_connected_port("channel", channel.try_clone()?);
    qemu.add_base_disks(File::open(&own.base_disk).context("cannot open the image's disk")?);
    for (serial, disk) in serials.iter().filter(|serial| *serial != "image").zip(descriptors) {
        qemu.add_disk(serial, disk);
    }
    let (process, monitor) = vm::run_qemu(plan, &ids, qemu, monitor, false)?;
    Ok((Running { process, channel, monitor: Some(monitor) }, ids))
}

impl Running {
    pub fn supervise(self) -> Result<()> {
        let Self { process, channel, monitor } = self;
        if let Some(monitor) = monitor {
            std::thread::Builder::new().spawn(|| monitor.wait_for_exit())?;
        }
        let exit = rustix::process::pidfd_open(process, PidfdFlags::empty())?;
        // A hang-up is reported without being asked for.
        let mut ends = [PollFd::new(&exit, PollFlags::IN), PollFd::new(&channel, PollFlags::empty())];
        let _ = rustix::event::poll(&mut ends, Some(&Timespec::try_from(LONGEST_LIFE)?));
        rustix::process::kill_process(process, Signal::KILL)?;
        Ok(rustix::process::waitpid(Some(process), WaitOptions::empty()).map(drop)?)
    }
}
