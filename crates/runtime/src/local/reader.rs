//! Starts a reader: pols-guest alone with copies of a sandbox's disks, so that the host parses none of its files.
//!
//! The copies have no name, so nothing is left of them however the reader or the server ends.

use std::{
    fs::File,
    os::{fd::AsFd, unix::net::UnixStream},
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use pols_api::{RuntimeKind, SandboxId};
use rustix::event::{PollFd, PollFlags, Timespec};

use super::{
    Driver,
    reaper::{Kind, Launch, Plan, ReaderPlan, VmReaderPlan},
};
use crate::{
    DiskAt, Error, ErrorKind, Limits, MAX_READ_DISKS, Reading,
    disk::{self, LoopDevice},
    support::{GIB, Tool, path_of},
};

const LIMITS: Limits = Limits { cpus: 2, memory_bytes: GIB, pids: 128, disk_bytes: 0, no_root: true };
/// A virtual machine may be emulated.
const BOOT_LIMIT: Duration = Duration::from_secs(180);

static STARTED: AtomicU64 = AtomicU64::new(0);

impl Driver {
    /// `None` stands for the image alone.
    pub(super) fn copy_for_reader(&self, id: &SandboxId, reading: &Reading) -> Result<Vec<Option<File>>> {
        let count = reading.disks.len();
        ensure!(
            (1..=MAX_READ_DISKS).contains(&count),
            Error::new(ErrorKind::Invalid, "a reader takes 1 to 3 disks")
        );
        let copy = |(place, at): (usize, &DiskAt)| {
            let file = match reading.edits && place + 1 == count {
                true => self.pool.disk(id.as_str()).edit().create()?,
                false => self.pool.nameless_file()?,
            };
            match at {
                DiskAt::Image => return Ok(None),
                DiskAt::Checkpoint(of) => rustix::fs::ioctl_ficlone(&file, self.checkpoint(id, of)?.open()?)?,
                DiskAt::Now => drop(self.snapshot(id, &file)?),
            }
            Ok(Some(file))
        };
        reading.disks.iter().enumerate().map(copy).collect()
    }

    /// Returns its channel, on which it has begun to speak.
    pub(super) fn start_reader(
        &self,
        id: &SandboxId,
        copies: &[Option<File>],
        edits: bool,
    ) -> Result<UnixStream> {
        let spec = self.sandbox_spec(id)?;
        let (ours, theirs) = UnixStream::pair()?;
        let (mut lent, mut devices) = (Vec::new(), Vec::new());
        let kind = if spec.runtime == RuntimeKind::Vm {
            lent = copies.iter().flatten().map(|file| disk::lend(&path_of(file))).collect::<Result<_>>()?;
            Kind::VmReader(VmReaderPlan {
                accelerator: self.hypervisor.accelerator()?,
                kit: self.images.vm_kit(&mut |_| {})?.into(),
                base_disk: self.images.vm_base_disk(&spec.image_digest)?.into(),
                has_disk: copies.iter().map(Option::is_some).collect(),
            })
        } else {
            for copy in copies {
                devices.push(copy.as_ref().map(|file| LoopDevice::attach(&path_of(file))).transpose()?);
            }
            let disks = devices.iter().map(|device| Some(device.as_ref()?.address.clone())).collect();
            Kind::Reader(ReaderPlan { disks, edits })
        };
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        let plan = Plan {
            id: id.clone(),
            folder: self.home.sandbox(id).into(),
            image: self.images.pin(&spec.image_digest, &self.home.data_dir, id.as_str())?.into(),
            bin: self.home.bin().into(),
            runc: Tool::RUNC.command()?.get_program().to_owned(),
            volume_paths: Vec::new(),
            cgroup: self.cgroup.child(&format!(
                "pols-reader-{}-{number}-{}",
                std::process::id(),
                self.home.tag
            )),
            can_limit_swap: self.cgroup.can_limit_swap(),
            limits: LIMITS,
            kind,
        };
        let (launch, reaper) = Launch::spawn(id)?;
        let reaper = reaper.open()?.context("the reaper exited at once")?;
        let descriptors: Vec<_> = [theirs.as_fd()].into_iter().chain(lent.iter().map(File::as_fd)).collect();
        let booted = launch.boot(&plan, &descriptors);
        std::thread::Builder::new().spawn(move || {
            while !reaper.wait(BOOT_LIMIT) {}
            // The reaper has done so, unless it failed or was killed.
            let _ = plan.cgroup.remove();
        })?;
        booted.context("cannot start a reader for its disk")?;
        drop(theirs);

        let mut state = [PollFd::new(&ours, PollFlags::IN)];
        rustix::event::poll(&mut state, Some(&Timespec::try_from(BOOT_LIMIT)?))?;
        ensure!(
            state[0].revents() == PollFlags::IN,
            "the reader of its disk did not start; its disk may be damaged"
        );
        Ok(ours)
    }
}
