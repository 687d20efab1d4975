//! The runtime's folder, which only root can enter.
//!
//! ```text
//! bin/pols-guest          mounted into every sandbox
//! pool/ or pool.xfs       every disk: ID.ext4, or ID.raw for a virtual machine
//!     ID.checkpoints/     a sandbox's checkpoints, each named by its id
//! templates/ID/disk.json  its image and size; the template exists once this does
//! sandboxes/ID/disk.json  likewise
//!              boot.json  the last boot's reaper and cgroups, until it is cleaned up
//!              exit.json  why that boot ended, written by the reaper
//!              paused     exists while a container is paused
//!              saved.json what a paused virtual machine was started with
//!              memory     its memory, encrypted; it is paused for as long as this exists
//!              channel/   the socket that a container dials, or those that QEMU listens on
//! ```

use std::{
    fs::{self, File, Permissions, TryLockError},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use pols_api::{SandboxId, TemplateId, VolumeId};
use serde::{Deserialize, Serialize};

use super::{cgroup::Cgroup, process::ProcessId};
use crate::{
    Limits, SERVER_UID, VolumeMount,
    support::{make_dir, retry},
    vm::Accelerator,
};

pub const DISK_RECORD: &str = "disk.json";
pub const BOOT_RECORD: &str = "boot.json";
pub const EXIT_RECORD: &str = "exit.json";
pub const PAUSE_MARK: &str = "paused";
pub const SAVED_RECORD: &str = "saved.json";
pub const SAVED_MEMORY: &str = "memory";
pub const MEMORY_DRAFT: &str = "memory.new";
pub const CHANNEL_FOLDER: &str = "channel";
pub const GUEST_BINARY: &str = "pols-guest";
/// A killed server's lock can outlast it by a moment.
const LOCK_LIMIT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct BootRecord {
    pub reaper: ProcessId,
    pub cgroup: Cgroup,
    pub volumes: Vec<VolumeId>,
    /// The server has not yet heard that init runs.
    #[serde(default)]
    pub under_way: bool,
    /// Only for a virtual machine whose reaper can tell a pause from a failure.
    pub vm: Option<VmRecord>,
}

/// A machine's saved state fits only a QEMU that is started with the same.
#[derive(Clone, Serialize, Deserialize)]
pub struct VmRecord {
    pub limits: Limits,
    pub mounts: Vec<VolumeMount>,
    pub accelerator: Accelerator,
    /// The guest has the kit's modules mounted.
    pub kit_built_at: SystemTime,
}

pub struct Home {
    pub data_dir: PathBuf,
    pub path: PathBuf,
    /// Tells this folder from any other on the host, even from a copy of it.
    pub tag: String,
    _lock: File,
}

impl Home {
    pub fn path_in(data_dir: &Path) -> PathBuf {
        data_dir.join("runtime")
    }

    pub fn lock(data_dir: &Path) -> Result<Self> {
        make_dir(data_dir, 0o755)?;
        let data_dir = data_dir.canonicalize()?;
        let shown = data_dir.display();
        let outer = fs::metadata(&data_dir)?;
        let open_to_all = outer.mode() & 0o1002 == 0o002;
        ensure!(
            outer.uid() != SERVER_UID && !open_to_all,
            "other users can replace what is in {shown}; run `chown root` and `chmod o-w` on it"
        );
        let path = Self::path_in(&data_dir);
        make_dir(&path, 0o700)?;
        let inner = fs::symlink_metadata(&path)?;
        ensure!(inner.is_dir() && inner.uid() == 0, "{} must be a folder that root owns", path.display());
        fs::set_permissions(&path, Permissions::from_mode(0o700))?;

        let lock = File::open(&path)?;
        let locked = retry(LOCK_LIMIT, || match lock.try_lock() {
            Ok(()) => Ok(Some(())),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        })?;
        locked.with_context(|| {
            format!("another pols-server is using {shown}; stop it, or use another --data-dir")
        })?;
        Ok(Self { tag: format!("{:x}-{:x}", inner.dev(), inner.ino()), data_dir, path, _lock: lock })
    }

    pub fn sandbox_in(home: &Path, id: &SandboxId) -> PathBuf {
        home.join("sandboxes").join(id.as_str())
    }

    pub fn template_in(home: &Path, id: &TemplateId) -> PathBuf {
        home.join("templates").join(id.as_str())
    }

    pub fn sandbox(&self, id: &SandboxId) -> PathBuf {
        Self::sandbox_in(&self.path, id)
    }

    pub fn template(&self, id: &TemplateId) -> PathBuf {
        Self::template_in(&self.path, id)
    }

    pub fn sandboxes(&self) -> Result<Vec<SandboxId>> {
        Self::sandboxes_in(&self.path)
    }

    pub fn sandboxes_in(home: &Path) -> Result<Vec<SandboxId>> {
        let entries = crate::support::if_present(fs::read_dir(home.join("sandboxes")))?;
        let names = entries.into_iter().flatten().map(|entry| Ok(entry?.file_name()));
        let names = names.collect::<Result<Vec<_>>>()?;
        Ok(names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect())
    }

    pub fn bin(&self) -> PathBuf {
        self.path.join("bin")
    }

    /// Running guests keep the file that they started from.
    pub fn install_guest(&self, binary: &[u8]) -> Result<()> {
        let (path, draft) = (self.bin().join(GUEST_BINARY), self.path.join("pols-guest.new"));
        if fs::read(&path).is_ok_and(|installed| installed == binary) {
            return Ok(());
        }
        make_dir(self.bin(), 0o755)?;
        let install = || {
            fs::write(&draft, binary)?;
            for public in [&self.bin(), &draft] {
                fs::set_permissions(public, Permissions::from_mode(0o755))?;
            }
            fs::rename(&draft, &path)
        };
        install().with_context(|| format!("cannot write {}", path.display()))
    }
}
