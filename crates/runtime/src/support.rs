//! Small helpers for files, outside programs and waiting.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::{
        fd::{AsFd, AsRawFd},
        unix::fs::DirBuilderExt,
    },
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::{Serialize, de::DeserializeOwned};

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn gib(bytes: u64) -> String {
    format!("{:.1} GiB", bytes as f64 / GIB as f64)
}

/// A short path to an open file, which works even if its mount is in no namespace.
pub fn path_of(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

pub fn make_dir(path: impl AsRef<Path>, mode: u32) -> Result<()> {
    let path = path.as_ref();
    let made = DirBuilder::new().recursive(true).mode(mode).create(path);
    made.with_context(|| format!("cannot create {}", path.display()))
}

/// Turns "not found" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub fn read_text(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn write_text(path: impl AsRef<Path>, text: &str) -> Result<()> {
    let path = path.as_ref();
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

/// Differs after each restart of the host.
pub fn boot_id() -> Result<String> {
    Ok(read_text("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}

pub fn read_number(path: impl AsRef<Path>) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// The number after `key` in a table such as /proc/meminfo or memory.stat.
pub fn table_value(table: &str, key: &str) -> Option<u64> {
    table.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == key).then(|| words.next()?.parse().ok())?
    })
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let context = || format!("cannot read {}", path.display());
    let bytes = if_present(fs::read(path)).with_context(context)?;
    bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose().with_context(context)
}

/// Whether a file must survive a power cut.
#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    Synced,
    ThisBoot,
}

/// Replaces a file in one step.
pub fn write_json(path: &Path, value: &impl Serialize, durability: Durability) -> Result<()> {
    let write = || {
        let draft = path.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(value)?)?;
        if durability == Durability::Synced {
            file.sync_all()?;
        }
        fs::rename(draft, path)?;
        match (durability, path.parent()) {
            (Durability::Synced, Some(directory)) => File::open(directory)?.sync_all(),
            _ => Ok(()),
        }
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// A program of the host, and the package that brings it.
#[derive(Clone, Copy)]
pub struct Tool {
    pub name: &'static str,
    pub package: &'static str,
}

impl Tool {
    pub const RUNC: Self = Self { name: "runc", package: "runc" };
    pub const MKFS_EXT4: Self = Self { name: "mkfs.ext4", package: "e2fsprogs" };
    pub const RESIZE2FS: Self = Self { name: "resize2fs", package: "e2fsprogs" };
    pub const MKFS_XFS: Self = Self { name: "mkfs.xfs", package: "xfsprogs" };
    pub const TAR: Self = Self { name: "tar", package: "tar" };
    pub const IP: Self = Self { name: "ip", package: "iproute2" };
    pub const NFT: Self = Self { name: "nft", package: "nftables" };
    pub const LXCFS: Self = Self { name: "lxcfs", package: "lxcfs" };
    pub const BUSCTL: Self = Self { name: "busctl", package: "systemd" };

    /// Also looks in the sbin folders, which an ordinary user's PATH lacks.
    pub fn find(self) -> Option<PathBuf> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).chain(std::env::split_paths(SYSTEM_PATH));
        folders
            .filter(|folder| folder.is_absolute())
            .map(|folder| folder.join(self.name))
            .find(|file| file.is_file())
    }

    pub fn command(self) -> Result<Command> {
        let Self { name, package } = self;
        let program =
            self.find().with_context(|| format!("{name} is missing; install the {package} package"))?;
        Ok(Command::new(program))
    }
}

/// Runs a program to its end. If it fails, the error holds what it said.
pub fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {name}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{name} failed ({}): {}", output.status, said.trim());
    Ok(())
}

/// Repeats `attempt` until it gives a value or the time is up, for events that have no notification.
pub fn retry<T>(limit: Duration, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let began = Instant::now();
    loop {
        let outcome = attempt()?;
        if outcome.is_some() || began.elapsed() > limit {
            return Ok(outcome);
        }
        std::thread::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(100)),
        );
    }
}
