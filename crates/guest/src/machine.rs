//! What every part of the agent shares: where the system's files are, and the sandbox's variables.

use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use pols_channel::proto::GuestState;
use rustix::fs::{Gid, Uid, fchown};
use tokio::sync::watch;

use crate::environment::Variables;
use crate::error::{Context, Result};
use crate::process::{Cgroup, Cgroups};

pub const X_SOCKET: &str = "/tmp/.X11-unix/X1";
pub const VNC_SOCKET: &str = "/run/pols-desktop/vnc.sock";

#[derive(Clone, Copy)]
pub enum Owner {
    Root,
    RootAndGroup(Gid),
    User(Uid),
}

pub struct Machine {
    root: PathBuf,
    pub cgroups: Option<Cgroups>,
    /// From the host's last `Configure`.
    pub variables: Mutex<Variables>,
    /// Terminals and running commands. Each watcher adds the rest, which must be polled.
    pub activity: watch::Sender<GuestState>,
    /// Held while a private entry begins or ends.
    pub privacy_change: tokio::sync::Mutex<()>,
    no_root: AtomicBool,
}

impl Machine {
    pub fn new(root: PathBuf, cgroups: Option<Cgroups>) -> Self {
        Self {
            root,
            cgroups,
            variables: Mutex::default(),
            activity: watch::Sender::default(),
            privacy_change: tokio::sync::Mutex::default(),
            no_root: false.into(),
        }
    }

    /// For something that an agent starts, which can then be killed or frozen whole.
    pub fn new_cgroup(&self) -> Option<Cgroup> {
        self.cgroups.as_ref()?.create().ok()
    }

    /// For the rest of this process's life.
    pub fn forbid_root(&self) {
        self.no_root.store(true, Ordering::Relaxed);
    }

    pub fn allows_root(&self) -> bool {
        !self.no_root.load(Ordering::Relaxed)
    }

    /// False in tests, whose system files lie in a scratch directory.
    pub fn is_real(&self) -> bool {
        self.root == Path::new("/")
    }

    pub fn path(&self, absolute: &str) -> PathBuf {
        self.root.join(absolute.trim_start_matches('/'))
    }

    /// A missing file reads as empty.
    pub fn read(&self, absolute: &str) -> Result<String> {
        match fs::read(self.path(absolute)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            read => Ok(String::from_utf8_lossy(&read.cannot_on("read", absolute)?).into_owned()),
        }
    }

    /// Replaces a file whole, and not at all if it is already right, so a full disk still boots.
    pub fn write(&self, absolute: &str, content: impl AsRef<[u8]>, mode: u32, owner: Owner) -> Result<()> {
        let content = content.as_ref();
        let path = self.path(absolute);
        if fs::read(&path).is_ok_and(|old| old == content) {
            return Ok(());
        }
        let draft = path.with_added_extension("pols-new");
        let replace = || {
            fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
            let mut file =
                OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(content)?;
            match owner {
                Owner::Root => {}
                Owner::RootAndGroup(gid) => fchown(&file, None, Some(gid))?,
                Owner::User(uid) => fchown(&file, Some(uid), None)?,
            }
            file.set_permissions(Permissions::from_mode(mode))?;
            match fs::rename(&draft, &path) {
                // Something is mounted on it.
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => fs::write(&path, content),
                renamed => renamed,
            }
        };
        let replaced = replace();
        let _ = fs::remove_file(&draft);
        replaced.cannot_on("write", absolute)
    }
}
