//! Removes a whole folder, or refuses before anything in it has gone.

use std::fs;
use std::io;
use std::path::Path;

use rustix::fs::{Access, AtFlags, CWD, FileType, StatxAttributes, StatxFlags, accessat, statx};
use tonic::Status;

use crate::error::{Context, Result, quoted};

pub fn remove_tree(path: &Path) -> Result<()> {
    let before = count_removable(path).cannot_on("remove", path)?;
    fs::remove_dir_all(path).cannot_on("remove", path).map_err(|failure| match count_removable(path) {
        Ok(left) if left == before => failure,
        _ => in_part(&failure),
    })
}

/// For a failure after some of the work was done.
pub fn in_part(failure: &Status) -> Status {
    Status::data_loss(format!("{}; part of it was done, so look at what is left", failure.message()))
}

/// How many entries there are at and beneath `top`. Fails if one is a mount, or is in a folder that
/// this thread may not change.
pub fn count_removable(top: &Path) -> io::Result<u64> {
    let (mut count, mut unvisited) = (0, vec![top.to_owned()]);
    check_writable(top.parent().unwrap_or(top))?;
    while let Some(path) = unvisited.pop() {
        let found = match statx(CWD, &path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::TYPE) {
            Err(rustix::io::Errno::NOENT) if path != top => continue,
            found => found?,
        };
        count += 1;
        if found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
            return Err(refusal(io::ErrorKind::ResourceBusy, &path, "is a volume or another mount"));
        }
        if FileType::from_raw_mode(found.stx_mode.into()) == FileType::Directory {
            let siblings = unvisited.len();
            let entries =
                fs::read_dir(&path).map_err(|error| refusal(error.kind(), &path, "cannot be read"))?;
            unvisited.extend(entries.flatten().map(|entry| entry.path()));
            if unvisited.len() > siblings {
                check_writable(&path)?;
            }
        }
    }
    Ok(count)
}

fn check_writable(folder: &Path) -> io::Result<()> {
    accessat(CWD, folder, Access::WRITE_OK | Access::EXEC_OK, AtFlags::EACCESS).map_err(|error| {
        match io::Error::from(error) {
            error if error.kind() == io::ErrorKind::PermissionDenied => {
                refusal(error.kind(), folder, "is not yours to change (permission denied)")
            }
            error => error,
        }
    })
}

fn refusal(kind: io::ErrorKind, path: &Path, fault: &str) -> io::Error {
    io::Error::new(kind, format!("{} {fault}, so nothing was changed", quoted(path.display())))
}
