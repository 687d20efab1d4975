//! A folder as a tar archive. What cannot be read is left out, and the archive says why.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pols_archive::Writer;
use pols_channel::proto::file_read_output::Output;
use pols_channel::proto::{FileRead, FileReadOutput};
use rustix::fs::{Dir, Mode, OFlags, openat, readlinkat};
use tokio::sync::mpsc;

use super::download::send_from;
use super::scope::{Scope, require_regular};
use crate::error::{Context, Result};
use crate::machine::Machine;

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY);

enum Found {
    Folder,
    File(File, Metadata),
    Link(PathBuf),
    Withheld,
}

pub async fn pack(machine: &Machine, request: FileRead) -> Result<mpsc::Receiver<Result<FileReadOutput>>> {
    send_from(Scope::for_reading(machine, request.file)?, |scope, send| {
        let top = scope.open(&scope.path, FOLDER).and_then(|top| scope.describe(&top, &scope.path));
        send(Output::Info(top.cannot_on("read", &scope.path)?));
        let mut writer = Writer::new(|piece| send(Output::Data(piece)));
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            add_folder(scope, &folder, &mut writer, &mut folders)?;
        }
        writer.finish().cannot_on("read", &scope.path)
    })
    .await
}

/// Adds its folders to `folders`. Only one is open at a time, however deep the tree is.
fn add_folder(
    scope: &Scope,
    relative: &Path,
    writer: &mut Writer<'_>,
    folders: &mut Vec<PathBuf>,
) -> Result<()> {
    let path = scope.path.join(relative).components().collect::<PathBuf>();
    let flags = if relative.as_os_str().is_empty() { FOLDER } else { FOLDER | OFlags::NOFOLLOW };
    let opened = scope
        .open(&path, flags)
        .and_then(|folder| Ok((Dir::read_from(&folder)?, folder.metadata()?, folder)));
    let (names, metadata, folder) = match opened.cannot_on("list", &path) {
        Ok(opened) => opened,
        Err(failure) => return writer.left_out(failure.message()).cannot_on("list", &path),
    };
    writer.folder(relative, metadata.mode() & 0o777).cannot_on("list", &path)?;
    let mut withheld = 0;
    for name in names {
        let name = name.cannot_on("list", &path)?;
        let name = OsStr::from_bytes(name.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        let (entry, shown) = (relative.join(name), path.join(name));
        match find(scope, &folder, &metadata, name, &shown).cannot_on("copy", &shown) {
            Ok(Found::Folder) => folders.push(entry),
            Ok(Found::File(file, metadata)) => {
                _ = writer
                    .file(&entry, metadata.mode() & 0o777, metadata.len(), file)
                    .cannot_on("read", &shown)?
            }
            Ok(Found::Link(target)) => writer.link(&entry, &target).cannot_on("read", &shown)?,
            Ok(Found::Withheld) => withheld += 1,
            Err(failure) => writer.left_out(failure.message()).cannot_on("read", &shown)?,
        }
    }
    if withheld > 0 {
        let entries = if withheld == 1 { "entry" } else { "entries" };
        let reason = format!(
            "{} has {withheld} {entries} that may hold credentials, which a caller who may only watch cannot copy.",
            path.display()
        );
        writer.left_out(&reason).cannot_on("list", &path)?;
    }
    Ok(())
}

fn find(scope: &Scope, folder: &File, of_folder: &Metadata, name: &OsStr, path: &Path) -> io::Result<Found> {
    let open = |flags| {
        openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()).map(File::from)
    };
    let entry = match open(OFlags::PATH) {
        // The failure would tell its name.
        Err(_) if scope.confinement.is_some() => return Ok(Found::Withheld),
        entry => entry?,
    };
    let metadata = entry.metadata()?;
    if let Some(confinement) = &scope.confinement
        && !confinement.shows(of_folder, name, &metadata)?
    {
        return Ok(Found::Withheld);
    }
    if metadata.is_dir() {
        return Ok(Found::Folder);
    }
    if metadata.is_symlink() {
        return Ok(Found::Link(OsStr::from_bytes(readlinkat(&entry, c"", [])?.as_bytes()).into()));
    }
    // Merely opening a device or a FIFO has effects, so look first. Look again in case it was swapped.
    require_regular(&metadata)?;
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
    let file =
        if scope.confinement.is_some() { scope.open(path, flags | OFlags::NOFOLLOW)? } else { open(flags)? };
    let metadata = file.metadata()?;
    require_regular(&metadata).map(|()| Found::File(file, metadata))
}
