//! A cgroup for each command: the only grouping that `setsid` and double forks cannot leave.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::lock;

const PREFIX: &str = "command-";
const KILL_POLL: Duration = Duration::from_millis(5);
/// A process that is stuck in the kernel is not waited for beyond this many polls.
const KILL_POLLS: u32 = 400;

/// Groups that could not be removed yet, because survivors of a command live in them.
type Leftovers = Arc<Mutex<Vec<PathBuf>>>;

pub struct Cgroups {
    parent: PathBuf,
    next_number: AtomicU64,
    leftovers: Leftovers,
}

impl Cgroups {
    /// Beneath this process's own cgroup, if there is a cgroup v2 hierarchy.
    pub fn discover() -> Option<Self> {
        let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = memberships.lines().find_map(|line| line.strip_prefix("0::/"))?;
        let parent = Path::new("/sys/fs/cgroup").join(own);
        let leftovers = Arc::new(Mutex::new(groups_in(&parent)));
        parent.join("cgroup.events").exists().then_some(Self { parent, next_number: 0.into(), leftovers })
    }

    /// Also those whose command has ended and left something running.
    pub fn all(&self) -> Vec<PathBuf> {
        groups_in(&self.parent)
    }

    /// The same for each of its runs, so that what is left of one is found.
    pub fn of_service(&self, name: &str) -> io::Result<Cgroup> {
        let path = self.parent.join(format!("{PREFIX}service-{name}"));
        lock(&self.leftovers).retain(|leftover| *leftover != path);
        fs::create_dir_all(&path).map(|()| Cgroup { path, leftovers: self.leftovers.clone() })
    }

    pub fn create(&self) -> io::Result<Cgroup> {
        lock(&self.leftovers).retain(|path| is_in_use(fs::remove_dir(path)));
        loop {
            let path =
                self.parent.join(format!("{PREFIX}{}", self.next_number.fetch_add(1, Ordering::Relaxed)));
            match fs::create_dir(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => return made.map(|()| Cgroup { path, leftovers: self.leftovers.clone() }),
            }
        }
    }
}

fn groups_in(parent: &Path) -> Vec<PathBuf> {
    (fs::read_dir(parent).into_iter().flatten().flatten())
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()))
        .map(|entry| entry.path())
        .collect()
}

pub struct Cgroup {
    path: PathBuf,
    leftovers: Leftovers,
}

impl Cgroup {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn adopt(&self, process: u32) -> io::Result<()> {
        fs::write(self.path.join("cgroup.procs"), process.to_string())
    }

    pub fn folder(&self) -> io::Result<File> {
        File::open(&self.path)
    }

    /// A process joins by writing "0" to this.
    pub fn entrance(&self) -> io::Result<File> {
        OpenOptions::new().write(true).open(self.path.join("cgroup.procs"))
    }

    /// Returns once the members are gone.
    pub async fn kill(&self) {
        let read = |name| fs::read_to_string(self.path.join(name)).unwrap_or_default();
        for _ in 0..KILL_POLLS {
            if !read("cgroup.events").contains("populated 1") {
                return;
            }
            // Linux has cgroup.kill from 5.14 on.
            if fs::write(self.path.join("cgroup.kill"), "1").is_err() {
                for pid in read("cgroup.procs").lines().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)) {
                    let _ = kill_process(pid, Signal::KILL);
                }
            }
            tokio::time::sleep(KILL_POLL).await;
        }
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        if is_in_use(fs::remove_dir(&self.path)) {
            lock(&self.leftovers).push(std::mem::take(&mut self.path));
        }
    }
}

fn is_in_use(removal: io::Result<()>) -> bool {
    removal.is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy)
}
