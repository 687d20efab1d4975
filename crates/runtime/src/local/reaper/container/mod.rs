//! Boots a sandbox as a system container.

mod devices;
mod lxcfs;
mod mounts;
mod spec;

use std::{ffi::OsString, process::Stdio};

use anyhow::Result;
use rustix::process::{Pid, Resource, Rlimit, WaitStatus, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use self::lxcfs::Lxcfs;
pub use self::{
    devices::abort_fuse_mounts,
    mounts::{attach_own_disk, mount_overlay},
    spec::seccomp,
};
use super::{Plan, ids::IdRange, oci};
use crate::{Exit, disk::LoopAddress, network::Wiring};

#[derive(Serialize, Deserialize)]
pub struct ContainerPlan {
    pub lxcfs: Option<OsString>,
    pub disk: LoopAddress,
    pub volumes: Vec<LoopAddress>,
    pub can_pin_cpus: bool,
}

pub fn boot(plan: &Plan, own: &ContainerPlan, warnings: &mut Vec<String>) -> Result<(Pid, IdRange)> {
    // It starts up while the disks are mounted.
    let lxcfs = own.lxcfs.as_deref().map(Lxcfs::spawn);
    let ids = IdRange::lease(&plan.id)?;
    let wiring = Wiring::begin(&ids.user_namespace)?;
    let mut guest_mounts = mounts::assemble(plan, own, &ids)?;
    plan.cgroup.delegate_to(ids.first)?;
    match devices::make_nodes(plan) {
        Ok(nodes) => guest_mounts.extend(nodes),
        Err(error) => warnings.push(format!("FUSE and TUN will be missing: {error:#}")),
    }
    match lxcfs.map(|lxcfs| lxcfs?.wait_for_files()) {
        Some(Ok(files)) => guest_mounts.extend(files),
        Some(Err(error)) => warnings.push(format!("`free` will show the host's memory: {error:#}")),
        None => {}
    }
    wiring.finish(mounts::NETWORK_NAMESPACE)?;
    // Locked memory counts against the memory limit like any other. Not every host lets root allow more.
    let _ = setrlimit(Resource::Memlock, Rlimit { maximum: None, ..getrlimit(Resource::Memlock) });
    let config = spec::config(plan, own, &ids, guest_mounts)?;
    Ok((oci::run(plan, &ids, config, &[], Stdio::null())?, ids))
}

/// reboot(2) in a PID namespace kills its init with SIGHUP to restart and SIGINT to halt.
pub fn exit_of(status: WaitStatus) -> Exit {
    match (status.terminating_signal(), status.exit_status()) {
        (Some(libc::SIGHUP), _) => Exit::Rebooted,
        (Some(libc::SIGINT), _) | (_, Some(0)) => Exit::PoweredOff,
        _ => Exit::Crashed,
    }
}
