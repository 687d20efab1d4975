//! The folder of disk files. It must be able to reflink: where the data folder cannot, the pool is an
//! XFS filesystem in one sparse file.

use std::{
    fs::{self, File},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result};
use pols_api::{CheckpointId, RuntimeKind};
use pols_driver::disk_reserve_bytes;
use rustix::fs::{Mode, OFlags};

use super::{BLOCK_BYTES, Disk, LoopDevice, Mounted, RELEASE_LIMIT};
use crate::support::{GIB, MIB, Tool, if_present, lock, make_dir, path_of, run};

const FOLDER: &str = "pool";
const FILE: &str = "pool.xfs";

pub struct Pool {
    home: PathBuf,
    folder: PathBuf,
    mounted: Option<Mounted>,
    formatting: Mutex<()>,
}

/// Disks are sparse and can promise more than the host has, so some space is held back.
#[derive(Clone, Copy)]
pub struct Space {
    pub free_bytes: u64,
    pub reserve_bytes: u64,
    pub total_bytes: u64,
}

impl Space {
    pub fn of(path: &Path) -> Result<Self> {
        let stats =
            rustix::fs::statvfs(path).with_context(|| format!("cannot measure {}", path.display()))?;
        let total_bytes = stats.f_blocks.saturating_mul(stats.f_frsize);
        Ok(Self {
            free_bytes: stats.f_bavail.saturating_mul(stats.f_frsize),
            reserve_bytes: disk_reserve_bytes(total_bytes),
            total_bytes,
        })
    }

    pub fn available_bytes(self) -> u64 {
        self.free_bytes.saturating_sub(self.reserve_bytes)
    }
}

impl Pool {
    pub fn exists(home: &Path) -> bool {
        home.join(FOLDER).exists() || home.join(FILE).exists()
    }

    pub fn open(home: &Path) -> Result<Self> {
        let (folder, file) = (home.join(FOLDER), home.join(FILE));
        if !Self::exists(home) {
            if can_reflink(home) { make_dir(&folder, 0o700)? } else { format_pool_file(home, &file)? }
        }
        // A copy of the data folder has the same UUID, and may be mounted at the same time.
        let mount = || Mounted::new(LoopDevice::attach(&file)?, "xfs", &["discard", "nouuid"]);
        let mounted = file.exists().then(mount).transpose().context("cannot open the disk pool")?;
        Ok(Self {
            home: home.to_owned(),
            folder: mounted.as_ref().map_or(folder, |pool| path_of(&pool.root)),
            mounted,
            formatting: Mutex::default(),
        })
    }

    /// Waits until a closed pool's loop device is free.
    pub fn wait_released(home: &Path) -> Result<()> {
        Disk { path: home.join(FILE), is_for_vm: false }.wait_released(RELEASE_LIMIT)
    }

    /// The disk of this name, whichever runtime it was made for.
    pub fn disk(&self, name: &str) -> Disk {
        let for_vm = self.disk_for(RuntimeKind::Vm, name);
        if for_vm.path.exists() { for_vm } else { self.disk_for(RuntimeKind::Container, name) }
    }

    pub fn disk_for(&self, runtime: RuntimeKind, name: &str) -> Disk {
        let is_for_vm = runtime == RuntimeKind::Vm;
        let extension = if is_for_vm { "raw" } else { "ext4" };
        Disk { path: self.folder.join(format!("{name}.{extension}")), is_for_vm }
    }

    /// An empty disk to copy, which is quicker than formatting each new one.
    pub fn blank(&self, bytes: u64) -> Result<Disk> {
        let blank = self.disk(&format!("blank-{bytes}"));
        let _formatting = lock(&self.formatting);
        if !blank.exists()? {
            blank.draft().format(bytes)?;
            blank.commit()?;
        }
        Ok(blank)
    }

    /// Removes a disk that nothing has mounted, and gives its space back to the host now rather than
    /// at the pool's next commit.
    pub fn remove(&self, disk: &Disk) -> Result<()> {
        free(&disk.path)?;
        disk.draft().remove()?;
        self.commit_removals()
    }

    /// With none kept, their folder goes too.
    pub fn remove_checkpoints(&self, disk: &Disk, kept: &[CheckpointId]) -> Result<()> {
        let (folder, mut has_removed) = (disk.checkpoint_folder(), false);
        for entry in if_present(fs::read_dir(&folder))?.into_iter().flatten() {
            let entry = entry?;
            if !kept.iter().any(|id| entry.file_name() == id.as_str()) {
                free(&entry.path())?;
                has_removed = true;
            }
        }
        if kept.is_empty() {
            if_present(fs::remove_dir(folder))?;
        }
        if has_removed { self.commit_removals() } else { Ok(()) }
    }

    fn commit_removals(&self) -> Result<()> {
        Ok(self.mounted.iter().try_for_each(|pool| rustix::fs::syncfs(&pool.root))?)
    }

    /// An empty file that is gone once it is closed.
    pub fn nameless_file(&self) -> Result<File> {
        Ok(nameless_file_in(&self.folder).context("cannot create a file in the pool")?.into())
    }

    pub fn space(&self) -> Result<Space> {
        let mut space = Space::of(&self.home)?;
        if self.mounted.is_some() {
            space.free_bytes = space.free_bytes.min(Space::of(&self.folder)?.free_bytes);
        }
        Ok(space)
    }
}

/// Unlinking alone frees the blocks in the background.
fn free(path: &Path) -> Result<()> {
    if let Some(file) = if_present(File::options().write(true).open(path))? {
        fs::remove_file(path).context("cannot remove the disk file")?;
        file.set_len(0)?;
    }
    Ok(())
}

pub(super) fn nameless_file_in(folder: &Path) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR)
}

fn can_reflink(folder: &Path) -> bool {
    let scratch = || nameless_file_in(folder);
    let probe = || {
        let source = scratch()?;
        rustix::io::write(&source, &[1; BLOCK_BYTES as usize])?;
        rustix::fs::ioctl_ficlone(scratch()?, source)
    };
    probe().is_ok()
}

fn format_pool_file(home: &Path, path: &Path) -> Result<()> {
    // As large as the filesystem beneath, within what ext4 allows one file.
    let bytes = Space::of(home)?.total_bytes.clamp(512 * MIB, 15 * 1024 * GIB) / MIB * MIB;
    let draft = path.with_extension("new");
    let file = File::create(&draft).with_context(|| format!("cannot create {}", draft.display()))?;
    file.set_len(bytes).context("cannot size the disk pool")?;
    let mut mkfs = Tool::MKFS_XFS.command()?;
    mkfs.args(["-q", "-f", "-K", "-m", "reflink=1", "-l", "size=64m", "-s", &format!("size={BLOCK_BYTES}")]);
    run(mkfs.arg(&draft))?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    Ok(File::open(home)?.sync_all()?)
}
