//! Disks: sparse ext4 files, in a pool where they can be copied by reference.
//!
//! Mounts made here belong to no mount namespace. They are reached through a descriptor and end
//! with it, so a crash leaves none behind and no other process can see or inherit them.

mod archive;
mod extents;
mod live_copy;
mod loop_device;
mod pool;

use std::{
    fs::{self, File},
    os::{fd::OwnedFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use pols_api::CheckpointId;
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags};

pub use self::{
    archive::pack,
    extents::Extents,
    live_copy::LiveCopy,
    loop_device::{LOOP_CONTROL, LoopAddress, LoopDevice},
    pool::{Pool, Space},
};
use crate::{
    Error, ErrorKind,
    support::{GIB, Tool, if_present, make_dir, path_of, retry, run},
    sys,
};

pub const BLOCK_BYTES: u32 = 4096;
/// Unmounting writes out all that the guest left in the page cache.
pub const RELEASE_LIMIT: Duration = Duration::from_secs(60);
const LEND_LIMIT: Duration = Duration::from_secs(2);

/// A mounted filesystem. Mounting a device twice, from any process, gives the same filesystem.
pub struct Mounted {
    pub root: File,
    pub mount: OwnedFd,
}

impl Mounted {
    pub fn ext4(device: LoopDevice) -> Result<Self> {
        // Freed blocks go back to the pool, and unused inode tables are never written.
        Self::new(device, "ext4", &["discard", "noinit_itable", "no_prefetch_block_bitmaps"])
    }

    fn new(device: LoopDevice, filesystem: &str, options: &[&str]) -> Result<Self> {
        let source = &device.address.path;
        let mount = || {
            let context = mount::fsopen(filesystem, FsOpenFlags::FSOPEN_CLOEXEC)?;
            mount::fsconfig_set_string(&context, "source", source)?;
            for option in options {
                mount::fsconfig_set_flag(&context, *option)?;
            }
            mount::fsconfig_create(&context)?;
            mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_NODEV)
        };
        let mount = mount().with_context(|| format!("cannot mount {source} as {filesystem} (see dmesg)"))?;
        Ok(Self { root: File::open(path_of(&mount))?, mount })
    }

    pub fn used_bytes(&self) -> Result<u64> {
        let stats = rustix::fs::fstatvfs(&self.root)?;
        Ok(stats.f_blocks.saturating_sub(stats.f_bfree).saturating_mul(stats.f_frsize))
    }

    /// A counter of all that has been written to the device.
    pub fn written_bytes(&self) -> Option<u64> {
        let device = rustix::fs::fstat(&self.root).ok()?.st_dev;
        let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
        let stats = fs::read_to_string(format!("/sys/dev/block/{major}:{minor}/stat")).ok()?;
        let sectors: u64 = stats.split_whitespace().nth(6)?.parse().ok()?;
        Some(sectors * 512)
    }

    pub fn flush(&self) -> Result<()> {
        rustix::fs::syncfs(&self.root).context("cannot flush the disk")
    }

    /// Spares each copy a replay of the journal when it is mounted, and nothing depends on it.
    pub fn empty_journal(&self) {
        let _ = sys::empty_journal(&self.root);
    }

    /// Runs `work` while the disk file is whole and unchanging. Writers wait meanwhile.
    pub fn while_frozen<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // Writing out most of the cache first keeps the pause short.
        self.flush()?;
        sys::set_frozen(&self.root, true).context("cannot freeze the disk")?;
        let outcome = work();
        self.thaw()?;
        outcome
    }

    pub fn thaw(&self) -> Result<()> {
        match sys::set_frozen(&self.root, false) {
            Err(not_frozen) if not_frozen.kind() == std::io::ErrorKind::InvalidInput => Ok(()),
            thawed => thawed.context("cannot thaw the disk"),
        }
    }
}

/// An ext4 file in the pool, which may not exist yet.
pub struct Disk {
    path: PathBuf,
    /// A guest's kernel can write anything to such a disk, and ext4 is not safe against that. The host
    /// neither mounts it nor runs a tool on it.
    is_for_vm: bool,
}

impl Disk {
    /// The disk of a volume that has a file system to itself.
    pub fn in_claim(folder: &Path) -> Self {
        Self { path: folder.join("volume.ext4"), is_for_vm: false }
    }

    pub fn is_for_vm(&self) -> bool {
        self.is_for_vm
    }

    /// Where this disk is put together, so that it appears whole or not at all.
    pub fn draft(&self) -> Self {
        Self { path: self.path.with_extension("new"), ..*self }
    }

    fn checkpoint_folder(&self) -> PathBuf {
        self.path.with_extension("checkpoints")
    }

    pub fn checkpoint(&self, id: &CheckpointId) -> Self {
        Self { path: self.checkpoint_folder().join(id.as_str()), ..*self }
    }

    /// The copy that a reader writes to. Pruning checkpoints removes one that was left behind.
    pub fn edit(&self) -> Self {
        Self { path: self.checkpoint_folder().join("edit"), ..*self }
    }

    pub fn commit(&self) -> Result<()> {
        self.replace_with(&self.draft())
    }

    pub fn replace_with(&self, other: &Self) -> Result<()> {
        fs::rename(&other.path, &self.path)?;
        // After the rename, so that one journal commit covers both.
        Ok(File::open(&self.path)?.sync_all()?)
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(self.path.try_exists()?)
    }

    pub fn create(&self) -> Result<File> {
        // A fresh inode, in case an interrupted attempt left the old one on a loop device.
        self.remove()?;
        self.path.parent().iter().try_for_each(|folder| make_dir(folder, 0o700))?;
        File::create_new(&self.path).context("cannot create the disk file")
    }

    pub fn format(&self, bytes: u64) -> Result<()> {
        let file = self.create()?;
        file.set_len(bytes).context("cannot size the disk file")?;
        let mut mkfs = Tool::MKFS_EXT4.command()?;
        mkfs.args([
            "-q",
            "-F",
            "-m0",
            "-T",
            "default",
            "-b",
            &BLOCK_BYTES.to_string(),
            "-O",
            "^resize_inode",
        ]);
        mkfs.args(["-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard"]);
        if bytes >= 8 * GIB {
            // The default grows to 1 GiB, all of which would in time be taken from the pool.
            mkfs.args(["-J", "size=64"]);
        }
        run(mkfs.arg("/proc/self/fd/0").stdin(file))
    }

    /// Shares the source's blocks until either side writes.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        let source = File::open(&source.path).context("cannot open the disk to copy")?;
        rustix::fs::ioctl_ficlone(self.create()?, source).context("cannot copy the disk")
    }

    pub fn grow(&self, bytes: u64) -> Result<()> {
        if !self.is_for_vm {
            // One mount replays the journal and clears orphans, which spares a full check.
            drop(self.mount()?);
            self.wait_released(RELEASE_LIMIT)?;
        }
        let file = File::options().write(true).open(&self.path)?;
        file.set_len(bytes).context("cannot size the disk file")?;
        if self.is_for_vm {
            // The guest grows the file system as it boots.
            return Ok(());
        }
        run(Tool::RESIZE2FS.command()?.args(["-f", "/proc/self/fd/0"]).stdin(file))
    }

    pub fn open(&self) -> Result<File> {
        File::open(&self.path).context("cannot open the disk file")
    }

    /// The file for QEMU, which counts as attached until its last descriptor closes.
    pub fn lend(&self) -> Result<File> {
        lend(&self.path)
    }

    pub fn attach(&self) -> Result<LoopDevice> {
        ensure!(!self.is_for_vm, "the host never mounts a virtual machine's disk");
        LoopDevice::attach(&self.path)
    }

    pub fn mount(&self) -> Result<Mounted> {
        Mounted::ext4(self.attach()?)
    }

    pub fn is_attached(&self) -> Result<bool> {
        LoopDevice::is_attached(&self.path)
    }

    /// Waits until nothing has the disk mounted, by when all that was written is in the file.
    pub fn wait_released(&self, limit: Duration) -> Result<()> {
        let released = retry(limit, || Ok((!self.is_attached()?).then_some(())))?;
        released.context("the disk is still mounted somewhere; `losetup --list` shows its device")
    }

    fn remove(&self) -> Result<()> {
        if_present(fs::remove_file(&self.path)).map(drop).context("cannot remove the disk file")
    }
}

/// As `Disk::lend`, for a file that may have no name.
pub fn lend(path: &Path) -> Result<File> {
    // The guest has a page cache of its own.
    let file = File::options().read(true).write(true).custom_flags(libc::O_DIRECT).open(path);
    let file = file.context("cannot open the disk file")?;
    let taken =
        "another virtual machine has one of its volumes, and two would corrupt it; stop that one first";
    // A check for whether it is attached holds the lock for a moment.
    let locked = retry(LEND_LIMIT, || Ok(file.try_lock().ok()))?;
    ensure!(locked.is_some(), Error::new(ErrorKind::InUse, taken));
    Ok(file)
}
