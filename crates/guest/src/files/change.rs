use std::ffi::OsString;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use pols_channel::proto::{FileInfo, FileMove, FileRemoval, NewDirectory, NewSymlink};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use tonic::Status;

use super::removal::{count_removable, in_part, remove_tree};
use super::scope::{Scope, checked_mode};
use super::upload::Draft;
use crate::account;
use crate::error::{Context, Result, quoted};
use crate::machine::Machine;

pub async fn make_directory(machine: &Machine, request: NewDirectory) -> Result<FileInfo> {
    let NewDirectory { directory, mode, make_parents } = request;
    let mode = checked_mode(mode)?;
    let make = move |scope: &Scope| {
        let path = &scope.path;
        if let Some(parent) = path.parent().filter(|_| make_parents) {
            fs::create_dir_all(parent)?;
        }
        match DirBuilder::new().mode(mode.unwrap_or(0o755)).create(path) {
            Err(_) if make_parents && path.is_dir() => {}
            // The umask has had its say in `create`.
            made => made.and_then(|()| {
                mode.map_or(Ok(()), |mode| fs::set_permissions(path, Permissions::from_mode(mode)))
            })?,
        }
        scope.stat(path, true)
    };
    Scope::for_writing(machine, directory)?
        .run(move |scope| make(scope).cannot_on("create the directory", &scope.path))
        .await
}

pub async fn make_symlink(machine: &Machine, NewSymlink { link, target }: NewSymlink) -> Result<FileInfo> {
    let target = OsString::from_vec(super::name::decode(&target));
    let make = move |scope: &Scope| {
        let (draft, ()) =
            Draft::create(scope.path.parent().unwrap_or(&scope.path), |draft| symlink(&target, draft))?;
        draft.publish(&scope.path)?;
        scope.stat(&scope.path, false)
    };
    Scope::for_writing(machine, link)?
        .run(move |scope| make(scope).cannot_on("create the link", &scope.path))
        .await
}

pub async fn rename(machine: &Machine, FileMove { file, to, overwrite }: FileMove) -> Result<FileInfo> {
    let work = move |scope: &Scope| {
        let (from, to) = (&scope.path, account::resolve(&scope.home, &to));
        refuse_anchors(scope, "move")?;
        let flags = if overwrite { RenameFlags::empty() } else { RenameFlags::NOREPLACE };
        let action = format!("move {} to {}", quoted(from.display()), quoted(to.display()));
        match renameat_with(CWD, from, CWD, &to, flags) {
            Err(Errno::XDEV) => {
                check_can_copy(from, &to, overwrite).cannot(&action)?;
                move_by_copying(from, &to).cannot(&action).map_err(|failure| {
                    if to.symlink_metadata().is_ok() { in_part(&failure) } else { failure }
                })?;
            }
            renamed => renamed.cannot(&action)?,
        }
        scope.stat(&to, false).cannot(action)
    };
    Scope::for_writing(machine, file)?.run(work).await
}

fn check_can_copy(from: &Path, to: &Path, overwrite: bool) -> io::Result<()> {
    if !overwrite && to.symlink_metadata().is_ok() {
        return Err(Errno::EXIST.into());
    }
    count_removable(from).map(drop)
}

/// For another file system, or a directory of the base image. `mv` inherits this thread's ids.
fn move_by_copying(from: &Path, to: &Path) -> io::Result<()> {
    let moved = Command::new("/bin/mv").args(["-f", "-T"]).args([from, to]).stdin(Stdio::null()).output()?;
    let complaint = String::from_utf8_lossy(&moved.stderr);
    let cause = complaint.lines().next().and_then(|line| line.rsplit(": ").next()).unwrap_or("mv failed");
    if moved.status.success() { Ok(()) } else { Err(io::Error::other(cause.to_lowercase())) }
}

pub async fn remove(machine: &Machine, FileRemoval { file, recursive }: FileRemoval) -> Result<()> {
    let work = move |scope: &Scope| {
        refuse_anchors(scope, "remove")?;
        let path = &scope.path;
        match path.symlink_metadata().cannot_on("remove", path)?.is_dir() {
            true if recursive => remove_tree(path),
            true => fs::remove_dir(path).cannot_on("remove", path),
            false => fs::remove_file(path).cannot_on("remove", path),
        }
    };
    Scope::for_writing(machine, file)?.run(work).await
}

/// These are what an empty or mistyped path comes to.
fn refuse_anchors(scope: &Scope, verb: &str) -> Result<()> {
    let real = fs::canonicalize(&scope.path).ok().filter(|_| !scope.path.is_symlink());
    if scope.path.file_name().is_none() || real.is_some_and(|real| scope.home.starts_with(real)) {
        let path = quoted(scope.path.display());
        return Err(Status::invalid_argument(format!(
            "cannot {verb} {path}: name something inside it instead"
        )));
    }
    Ok(())
}
