//! The reaper: one small root process per sandbox, which boots it and lives exactly as long as it does.
//!
//! It is the first process of a PID namespace around the sandbox's own, so ending it ends
//! everything. It alone holds the sandbox's mount namespace and uid lease, so the kernel releases
//! both however it ends. As the parent of init or QEMU, it alone can tell a reboot from a poweroff.

mod container;
mod ids;
mod oci;
mod reader;
mod stage;
mod vm;

use pols_driver::bounds::MAX_VOLUMES;
use std::{
    ffi::OsString,
    io::{IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    net::Shutdown,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::{Command, ExitCode, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use pols_api::SandboxId;
use rustix::{
    fs::Mode,
    net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage},
    process::{Pid, Signal, WaitOptions, WaitStatus},
    thread::UnshareFlags,
};
use serde::{Deserialize, Serialize};

use self::ids::IdRange;
pub use self::{
    container::ContainerPlan,
    ids::{IDS_PER_SANDBOX, free_range_count},
    reader::{ReaderPlan, VmReaderPlan},
    vm::VmPlan,
};
use super::{cgroup::Cgroup, home::EXIT_RECORD, process::ProcessId};
use crate::{
    Exit, Limits,
    support::{Durability, SYSTEM_PATH, write_json},
    sys,
};
pub use container::abort_fuse_mounts;

const NAME: &std::ffi::CStr = c"pols-reaper";
/// What every server on the host shares.
const RUN_FOLDER: &str = "/run/pols";
const BOOT_LIMIT: Duration = Duration::from_secs(120);
const DISKS_MESSAGE_BYTES: usize = rustix::cmsg_space!(ScmRights(MAX_VOLUMES + 1));

/// Everything that a boot needs. Paths are `OsString`s, which need not be UTF-8.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub id: SandboxId,
    pub folder: OsString,
    pub image: OsString,
    pub bin: OsString,
    pub runc: OsString,
    /// Where the guest sees each volume.
    pub volume_paths: Vec<String>,
    pub cgroup: Cgroup,
    pub can_limit_swap: bool,
    pub limits: Limits,
    pub kind: Kind,
}

#[derive(Serialize, Deserialize)]
pub enum Kind {
    Container(ContainerPlan),
    Vm(VmPlan),
    Reader(ReaderPlan),
    VmReader(VmReaderPlan),
}

enum Running {
    Container { init: Pid },
    Vm(vm::Running),
    Reader(reader::Running),
}

/// Warnings, or why the boot failed.
type Report = Result<Vec<String>, String>;

/// A reaper that waits for its plan, and exits if this is dropped first.
pub struct Launch(UnixStream);

impl Launch {
    pub fn spawn(id: &SandboxId) -> Result<(Self, ProcessId)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0(NAME.to_str()?).arg(id.as_str()).env_clear().env("PATH", SYSTEM_PATH).current_dir("/");
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        // Unsharing affects all of a thread's later children, so it gets a thread of its own.
        let spawn = move || sys::unshare(UnshareFlags::NEWPID).and_then(|()| command.spawn());
        let spawned =
            std::thread::Builder::new().spawn(spawn)?.join().map_err(|_| anyhow!("a thread panicked"))?;
        let pid = spawned.context("cannot start the reaper")?.id();
        Ok((Self(ours), ProcessId::of(pid.try_into()?)?))
    }

    /// Returns once init or QEMU runs. A virtual machine gets `disks`: its own, and then its volumes.
    /// A reader gets its channel first.
    pub fn boot(mut self, plan: &Plan, disks: &[BorrowedFd<'_>]) -> Result<()> {
        self.0.set_read_timeout(Some(BOOT_LIMIT))?;
        let mut space = [MaybeUninit::uninit(); DISKS_MESSAGE_BYTES];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        ensure!(attached.push(SendAncillaryMessage::ScmRights(disks)), "there are too many disks");
        net::sendmsg(&self.0, &[IoSlice::new(&[0])], &mut attached, net::SendFlags::NOSIGNAL)?;
        self.0.write_all(&serde_json::to_vec(plan)?)?;
        self.0.shutdown(Shutdown::Write)?;
        let mut report = Vec::new();
        self.0.read_to_end(&mut report).context("the boot did not finish in time")?;
        let report: Report = serde_json::from_slice(&report).context("the reaper died during the boot")?;
        for warning in report.map_err(anyhow::Error::msg)? {
            tracing::warn!(id = %plan.id, "{warning}");
        }
        Ok(())
    }
}

/// Runs this process as one of the runtime's helpers if it was started as one, and otherwise returns
/// `None`. Call it first thing in `main`, before any thread starts.
pub fn helper_main() -> Option<ExitCode> {
    let is_reaper = std::env::args_os().next()?.as_encoded_bytes() == NAME.to_bytes();
    is_reaper.then(|| if reap().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn reap() -> Result<()> {
    ensure!(rustix::process::getpid().is_init(), "only the runtime may start a reaper");
    sys::close_inherited_descriptors()?;
    rustix::process::setsid()?;
    rustix::process::umask(Mode::WGRP | Mode::WOTH);
    rustix::thread::set_name(NAME)?;
    let mut runtime = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let disks = receive_disks(&runtime)?;
    let mut plan = Vec::new();
    runtime.read_to_end(&mut plan)?;
    let plan: Plan = serde_json::from_slice(&plan)?;

    let mut warnings = Vec::new();
    let booted = boot(&plan, disks, &mut warnings);
    // Only now, as children would inherit the mask.
    let signals = sys::BlockedSignals::new(&[Signal::CHILD, Signal::TERM]);
    let report: Report = booted.as_ref().map(|_| warnings).map_err(|error| format!("{error:#}"));
    // The sandbox carries on if the server has gone.
    let _ = runtime.write_all(&serde_json::to_vec(&report)?).and_then(|()| runtime.shutdown(Shutdown::Both));

    let (running, _lease) = booted?;
    let exit = match running {
        Running::Container { init } => supervise(init, &signals, || sys::request_poweroff(init))?
            .map_or(Exit::Halted, container::exit_of),
        Running::Vm(machine) => machine.supervise(&signals)?,
        Running::Reader(reader) => return reader.supervise().and_then(|()| plan.cgroup.remove()),
    };
    let recorded = write_json(&Path::new(&plan.folder).join(EXIT_RECORD), &exit, Durability::ThisBoot);
    plan.cgroup.remove().and(recorded)
}

fn receive_disks(runtime: &UnixStream) -> Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); DISKS_MESSAGE_BYTES];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(runtime, &mut [IoSliceMut::new(&mut [0])], &mut attached, net::RecvFlags::CMSG_CLOEXEC)?;
    let disks = attached.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(disks) => Some(disks.collect()),
        _ => None,
    });
    Ok(disks.unwrap_or_default())
}

fn boot(plan: &Plan, disks: Vec<OwnedFd>, warnings: &mut Vec<String>) -> Result<(Running, IdRange)> {
    stage::enter()?;
    match &plan.kind {
        Kind::Container(own) => {
            container::boot(plan, own, warnings).map(|(init, ids)| (Running::Container { init }, ids))
        }
        Kind::Vm(own) => vm::boot(plan, own, disks).map(|(machine, ids)| (Running::Vm(machine), ids)),
        Kind::Reader(own) => {
            reader::boot(plan, own, disks).map(|(reader, ids)| (Running::Reader(reader), ids))
        }
        Kind::VmReader(own) => {
            reader::boot_vm(plan, own, disks).map(|(reader, ids)| (Running::Reader(reader), ids))
        }
    }
}

/// Passes SIGTERM on as a request to power off, until `child` exits. `None` if it was so asked.
fn supervise(
    child: Pid,
    signals: &sys::BlockedSignals,
    mut request_poweroff: impl FnMut() -> std::io::Result<()>,
) -> Result<Option<WaitStatus>> {
    let mut asked_to_stop = false;
    loop {
        while let Some((pid, status)) = rustix::process::wait(WaitOptions::NOHANG)? {
            if pid == child {
                return Ok((!asked_to_stop).then_some(status));
            }
        }
        if signals.wait() == Some(Signal::TERM) {
            asked_to_stop = true;
            request_poweroff()?;
        }
    }
}
