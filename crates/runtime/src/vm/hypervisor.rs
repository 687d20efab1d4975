//! Whether this host can run virtual machines, and how.
//!
//! Many cloud machines have a /dev/kvm on which no guest boots, so only a boot counts as proof.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use pols_driver::VmSupport;
use serde::{Deserialize, Serialize};

use super::{Qemu, printable, qemu::KVM_DEVICE};
use crate::{
    Error, ErrorKind, SERVER_UID,
    image::{Progress, Store},
    support::{MIB, SYSTEM_PATH, lock},
    sys,
};

const PROBE_WORD: &str = "probe-booted";
const PROBE_LIMIT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Accelerator {
    Kvm,
    Emulation,
}

#[derive(Clone)]
pub struct Hypervisor {
    images: Store,
    allow_emulation: bool,
    /// What `support` has started or found.
    found: Arc<Mutex<Option<VmSupport>>>,
}

impl Hypervisor {
    pub fn new(images: Store, allow_emulation: bool) -> Self {
        Self { images, allow_emulation, found: Arc::default() }
    }

    /// What can be said without starting anything.
    pub(crate) fn known_support_in(images: Option<&Store>, allow_emulation: bool) -> Option<VmSupport> {
        let verdict = match Path::new(KVM_DEVICE).exists() {
            true => images?.kvm_verdict()?,
            false => Err(format!("this host has no {KVM_DEVICE}")),
        };
        Some(support_given(verdict, allow_emulation))
    }

    fn known_support(&self) -> Option<VmSupport> {
        Self::known_support_in(Some(&self.images), self.allow_emulation)
    }

    /// Downloads QEMU and tries a boot, unless that has been done since the host started.
    pub fn find_support(&self, report: &mut dyn FnMut(&Progress)) -> Result<VmSupport> {
        if let Some(support) = self.known_support() {
            return Ok(support);
        }
        let verdict = self.images.judge_kvm(report, |kit| {
            probe(kit, Accelerator::Kvm)
                .map_err(|error| format!("no guest boots on its {KVM_DEVICE} ({error:#})"))
        });
        Ok(support_given(verdict?, self.allow_emulation))
    }

    /// Never waits.
    pub(crate) fn support(&self) -> VmSupport {
        let find = || {
            let this = self.clone();
            let find = move || {
                let support = this.find_support(&mut |_| {});
                *lock(&this.found) =
                    Some(support.unwrap_or_else(|error| VmSupport::Unavailable(format!("{error:#}"))));
            };
            let started = std::thread::Builder::new().name("kvm-probe".into()).spawn(find);
            started.map_or_else(|error| VmSupport::Unavailable(error.to_string()), |_| VmSupport::Checking)
        };
        self.known_support().unwrap_or_else(|| lock(&self.found).get_or_insert_with(find).clone())
    }

    pub fn accelerator(&self) -> Result<Accelerator> {
        match self.find_support(&mut |_| {})? {
            VmSupport::Unavailable(reason) => {
                Err(Error::new(ErrorKind::Invalid, VmSupport::refusal(&reason)).into())
            }
            VmSupport::Kvm => Ok(Accelerator::Kvm),
            VmSupport::Emulated(_) | VmSupport::Checking => Ok(Accelerator::Emulation),
        }
    }

    /// Boots a kernel that does nothing but say so.
    pub fn probe(&self, accelerator: Accelerator) -> Result<()> {
        probe(&self.images.vm_kit(&mut |_| {})?, accelerator)
    }
}

fn support_given(kvm: Result<(), String>, allow_emulation: bool) -> VmSupport {
    match kvm {
        Ok(()) => VmSupport::Kvm,
        Err(reason) if allow_emulation => VmSupport::Emulated(reason),
        Err(reason) => VmSupport::Unavailable(reason),
    }
}

fn probe(kit: &Path, accelerator: Accelerator) -> Result<()> {
    let mut qemu = Qemu::new(accelerator, 1, 256 * MIB)?;
    qemu.boot_probe(PROBE_WORD);
    let (output, writer) = std::io::pipe()?;
    let mut command = Command::new("timeout");
    // A failed machine is only paused, and must not outlast a server that is killed meanwhile.
    command.args(["--signal=KILL", &PROBE_LIMIT.as_secs().to_string()]).env_clear().env("PATH", SYSTEM_PATH);
    command.args(["chroot", &format!("--userspec={SERVER_UID}:{SERVER_UID}")]).arg(kit).args(&qemu.arguments);
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let _placeholders = sys::pass_descriptors(&mut command, &qemu.descriptors)?;
    let mut child = command.spawn().context("cannot run QEMU")?;
    drop(command);

    let is_error = |line: &str| {
        ["KVM", "qemu-", "chroot"].iter().any(|start| line.starts_with(start)) && !line.contains("warning:")
    };
    let mut lines = BufReader::new(output).lines().map_while(Result::ok);
    let line = lines.find(|line| line.trim() == PROBE_WORD || is_error(line));
    // `timeout` leads a process group.
    let _ = rustix::process::kill_process_group(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::KILL,
    );
    child.wait()?;
    match line {
        Some(line) if line.trim() == PROBE_WORD => Ok(()),
        Some(line) => Err(anyhow!(printable(&line))),
        None => Err(anyhow!("the kernel never got as far as its first program")),
    }
}
