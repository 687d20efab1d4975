//! Whose permissions a call has, and how far it may reach.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use pols_channel::proto::{FileAccess, FileInfo, FileKind, FileRef};
use rustix::fs::{Mode, OFlags, readlinkat};
use tokio::sync::oneshot;
use tonic::Status;

use super::confined::Confinement;
use crate::account::{self, Account};
use crate::error::{Context, Result};
use crate::machine::Machine;

pub struct Scope {
    /// The file that the call is about.
    pub path: PathBuf,
    pub home: PathBuf,
    account: Account,
    pub confinement: Option<Confinement>,
    owner_names: HashMap<u32, String>,
}

impl Scope {
    pub fn for_reading(machine: &Machine, file: Option<FileRef>) -> Result<Self> {
        let file = file.unwrap_or_default();
        if file.path.contains('\0') {
            return Err(Status::invalid_argument("the path holds a NUL byte"));
        }
        let home = account::home(machine);
        Ok(Self {
            path: account::resolve(&home, &file.path),
            account: Account::user_or_root(machine, file.access() == FileAccess::Root)?,
            confinement: (file.access() == FileAccess::Confined)
                .then(|| Confinement::new(&home, &file.withheld_names, &file.withheld_home_names)),
            home,
            owner_names: account::names_by_uid(machine),
        })
    }

    pub fn for_writing(machine: &Machine, file: Option<FileRef>) -> Result<Self> {
        let scope = Some(Self::for_reading(machine, file)?).filter(|scope| scope.confinement.is_none());
        scope.ok_or_else(|| Status::permission_denied("watchers cannot change files"))
    }

    /// The work goes on if the future is dropped.
    pub async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, outcome) = oneshot::channel();
        let thread = move || {
            drop(sender.send(self.account.take_ids().cannot("switch user").and_then(|()| work(&self))))
        };
        std::thread::Builder::new().spawn(thread).cannot("start a thread")?;
        outcome.await.map_err(|_| Status::internal("the file operation crashed"))?
    }

    pub fn open(&self, path: &Path, flags: OFlags) -> io::Result<File> {
        match &self.confinement {
            Some(confinement) => confinement.open(path, flags),
            None => Ok(rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty())?.into()),
        }
    }

    pub fn stat(&self, path: &Path, follow_symlink: bool) -> io::Result<FileInfo> {
        let flags = if follow_symlink { OFlags::PATH } else { OFlags::PATH | OFlags::NOFOLLOW };
        self.describe(&self.open(path, flags)?, path)
    }

    pub fn describe(&self, file: &File, path: &Path) -> io::Result<FileInfo> {
        let metadata = file.metadata()?;
        let kind = match metadata.file_type() {
            kind if kind.is_file() => FileKind::File,
            kind if kind.is_dir() => FileKind::Directory,
            kind if kind.is_symlink() => FileKind::Symlink,
            _ => FileKind::Other,
        };
        let link_target = metadata.is_symlink().then(|| readlinkat(file, c"", []).ok()).flatten();
        Ok(FileInfo {
            path: path_text(path),
            name: path_text(path.file_name().map_or(path, Path::new)),
            kind: kind.into(),
            size_bytes: metadata.len(),
            mode: metadata.mode() & 0o7777,
            modified_unix_millis: modified_unix_millis(&metadata),
            owner: self
                .owner_names
                .get(&metadata.uid())
                .cloned()
                .unwrap_or_else(|| metadata.uid().to_string()),
            links_to_directory: metadata.is_symlink()
                && self.open(path, OFlags::PATH | OFlags::DIRECTORY).is_ok(),
            link_target: super::name::encode(link_target.unwrap_or_default().as_bytes()),
        })
    }
}

/// Unlike lossy text, it leads back to the file.
pub fn path_text(path: &Path) -> String {
    super::name::encode(path.as_os_str().as_encoded_bytes())
}

pub fn modified_unix_millis(metadata: &Metadata) -> i64 {
    metadata.mtime().saturating_mul(1000).saturating_add(metadata.mtime_nsec() / 1_000_000)
}

/// Anything else could block for ever, or never end.
pub fn require_regular(metadata: &Metadata) -> io::Result<()> {
    let what = match metadata.file_type() {
        kind if kind.is_file() => return Ok(()),
        kind if kind.is_dir() => "a directory",
        kind if kind.is_fifo() => "a FIFO",
        kind if kind.is_socket() => "a socket",
        _ => "a device",
    };
    Err(io::Error::new(io::ErrorKind::InvalidInput, format!("it is {what}, not a regular file")))
}

pub fn checked_mode(mode: Option<u32>) -> Result<Option<u32>> {
    match mode {
        Some(0o10000..) => Err(Status::invalid_argument("a mode is at most 7777 in octal")),
        mode => Ok(mode),
    }
}
