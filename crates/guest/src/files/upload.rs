//! Writes beside the target and renames at the end, so readers see the old file or the new one.

use pols_archive::Pieces;
use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::future::pending;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use pols_channel::proto::file_write_input::Input;
use pols_channel::proto::{FileInfo, FileWrite, FileWriteInput};
use rustix::fs::{Access, AtFlags, CWD, accessat};
use rustix::io::Errno;
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use super::scope::{Scope, checked_mode, modified_unix_millis, require_regular};
use super::shared::{MountedNames, overwrite};
use crate::error::{Context, Result, quoted};
use crate::lock;
use crate::machine::Machine;

const MAX_SYMLINKS: usize = 40;
const CLOCK_TICK_MILLIS: i64 = 10;

/// Held from the check of a file's time until the write, so that of two such writes one is refused.
static CHECKED_WRITE: Mutex<()> = Mutex::new(());

pub async fn write(machine: &Machine, input: Streaming<FileWriteInput>) -> Result<FileInfo> {
    receive(machine, input, |scope, start, mounted, content| {
        let file = replace(&scope.path, start, mounted, content)?;
        scope.describe(&file, &scope.path).cannot_on("write", &scope.path)
    })
    .await
}

/// Runs `work` with what is uploaded. Reading that fails if the upload ends without its commit.
pub async fn receive<T: Send + 'static>(
    machine: &Machine,
    mut input: Streaming<FileWriteInput>,
    work: impl FnOnce(&Scope, &FileWrite, &MountedNames, &mut dyn Read) -> Result<T> + Send + 'static,
) -> Result<T> {
    let Some(Input::Start(mut start)) = input.message().await?.and_then(|first| first.input) else {
        return Err(Status::invalid_argument("the first message must be start"));
    };
    checked_mode(start.mode)?;
    let (pieces, mut received) = mpsc::channel(2);
    let mut is_committed = false;
    let mut content = Pieces::new(move || match (!is_committed).then(|| received.blocking_recv()) {
        Some(Some(Input::Data(data))) => Ok(Some(data)),
        Some(Some(Input::Commit(_))) | None => {
            is_committed = true;
            Ok(None)
        }
        Some(Some(Input::Start(_)) | None) => Err(io::Error::new(
            io::ErrorKind::ConnectionAborted,
            "the upload stopped short, and nothing changed in the file that it had reached",
        )),
    });
    let mounted = tokio::task::spawn_blocking(MountedNames::read)
        .await
        .map_err(io::Error::other)
        .cannot("list mounts")?;
    let writing = Scope::for_writing(machine, start.file.take())?
        .run(move |scope| work(scope, &start, &mounted, &mut content));
    let feeding = async move {
        while let Ok(Some(FileWriteInput { input: Some(piece) })) = input.message().await
            && pieces.send(piece).await.is_ok()
        {}
        drop(pieces);
        pending().await
    };
    tokio::select! {
        written = writing => written,
        never = feeding => never,
    }
}

pub fn replace(
    path: &Path,
    start: &FileWrite,
    mounted: &MountedNames,
    content: &mut dyn Read,
) -> Result<File> {
    let target = follow_symlinks(path).cannot_on("write", path)?;
    let directory = target.parent().unwrap_or(&target);
    replaceable(&target, start, path)?;
    if start.make_parents {
        fs::create_dir_all(directory).cannot_on("create the directory", directory)?;
    }
    let (draft, mut file) = Draft::create(directory, |draft| {
        OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(draft)
    })
    .cannot_on("write", path)?;
    copy(content, &mut file).cannot_on("write", path)?;
    let _only_checked_write = start.if_modified_unix_millis.map(|_| lock(&CHECKED_WRITE));
    let old = replaceable(&target, start, path)?;
    let is_shared = old.as_ref().is_some_and(|old| mounted.has_other_names(&target, old));
    let publish = || {
        match is_shared.then(|| OpenOptions::new().write(true).open(&target)) {
            // A running program cannot be written to.
            Some(Err(error)) if error.kind() == io::ErrorKind::ExecutableFileBusy => {}
            Some(opened) => {
                let mut kept = opened?;
                let is_new = |mode: &u32| old.as_ref().is_none_or(|old| old.mode() & 0o7777 != *mode);
                if let Some(mode) = start.mode.filter(is_new) {
                    kept.set_permissions(Permissions::from_mode(mode))?;
                }
                return overwrite(&mut kept, &mut file).map(|()| kept);
            }
            None => {}
        }
        inherit(&file, old.as_ref(), start.mode).and_then(|()| draft.publish(&target)).map(|()| file)
    };
    let file = publish().cannot_on("write", path)?;
    if let Some(old) = &old {
        advance_time(&file, old);
    }
    Ok(file)
}

/// The kernel's clock is coarse, and the next checked write must see that the file has changed.
fn advance_time(file: &File, old: &Metadata) {
    if file.metadata().is_ok_and(|new| {
        (-CLOCK_TICK_MILLIS..=0).contains(&(modified_unix_millis(&new) - modified_unix_millis(old)))
    }) {
        let _ = old.modified().and_then(|time| file.set_modified(time + Duration::from_millis(1)));
    }
}

/// In larger steps than `io::copy` takes by itself.
pub fn copy(content: &mut dyn Read, file: &mut File) -> io::Result<u64> {
    let mut file = BufWriter::with_capacity(pols_channel::CHUNK_BYTES, file);
    let size = io::copy(content, &mut file)?;
    file.flush().map(|()| size)
}

/// The file that is there now, if any.
fn replaceable(target: &Path, start: &FileWrite, shown: &Path) -> Result<Option<Metadata>> {
    let old = match fs::metadata(target) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        old => Some(old.cannot_on("write", shown)?),
    };
    if let Some(old) = &old {
        require_regular(old).cannot_on("write", shown)?;
        // A rename asks only for the directory's permission.
        accessat(CWD, target, Access::WRITE_OK, AtFlags::EACCESS).cannot_on("write", shown)?;
    }
    if start.if_modified_unix_millis.is_some_and(|time| Some(time) != old.as_ref().map(modified_unix_millis))
    {
        return Err(Status::aborted(format!("{} has changed since it was read", quoted(shown.display()))));
    }
    Ok(old)
}

fn inherit(file: &File, old: Option<&Metadata>, mode: Option<u32>) -> io::Result<()> {
    // Only root may give a file away. Set-id bits must not pass to a new owner.
    let old_mode = old.map(|old| match fchown(file, Some(old.uid()), Some(old.gid())) {
        Ok(()) => old.mode(),
        Err(_) => old.mode() & 0o777,
    });
    file.set_permissions(Permissions::from_mode(mode.or(old_mode).unwrap_or(0o644)))
}

/// Unlike `canonicalize`, works when the end of the chain does not exist yet.
fn follow_symlinks(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_SYMLINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(Errno::LOOP.into())
}

/// A new file under a temporary name, which is removed unless it is published.
pub struct Draft(Option<PathBuf>);

impl Draft {
    pub fn create<T>(directory: &Path, make: impl Fn(&Path) -> io::Result<T>) -> io::Result<(Self, T)> {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        loop {
            let path =
                directory.join(format!(".pols-upload-{}", NEXT_NUMBER.fetch_add(1, Ordering::Relaxed)));
            match make(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => return made.map(|made| (Self(Some(path)), made)),
            }
        }
    }

    pub fn publish(mut self, target: &Path) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |path| fs::rename(path, target))?;
        self.0 = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(path) = &self.0 {
            let _ = fs::remove_file(path);
        }
    }
}
