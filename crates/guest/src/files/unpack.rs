//! Unpacks a tar archive into a folder. An entry's failure does not end it, as with `cp -r`.

use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

use pols_archive::Kind;
use pols_channel::proto::{FileWrite, FileWriteInput, Unpacked};
use tonic::{Code, Status, Streaming};

use super::removal::in_part;
use super::shared::MountedNames;
use super::upload::{Draft, copy, receive, replace};
use crate::error::{Context, Result, quoted};
use crate::machine::Machine;

const NAMED_FAILURES: usize = 100;

pub async fn unpack(machine: &Machine, input: Streaming<FileWriteInput>) -> Result<Unpacked> {
    receive(machine, input, |scope, _, mounted, archive| unpack_into(&scope.path, mounted, archive)).await
}

fn unpack_into(top: &Path, mounted: &MountedNames, archive: &mut dyn Read) -> Result<Unpacked> {
    let (mut unpacked, mut links, mut has_begun) = (Unpacked::default(), Vec::new(), false);
    let mut fatal = None;
    let read = pols_archive::read(archive, |entry| {
        let path = top.join(&entry.path);
        let made = match entry.kind {
            Kind::Folder => make_folder(&path, entry.mode),
            Kind::File(content) => make_file(&path, entry.mode, mounted, content).map(|size| {
                unpacked.files += 1;
                unpacked.size_bytes += size;
            }),
            // They come last, so that nothing is written through one.
            Kind::Link(target) => {
                links.push((path, target));
                Ok(())
            }
            Kind::HardLink(target) => make_link(&path, |draft| fs::hard_link(top.join(&target), draft)),
            Kind::Special => Err(Status::invalid_argument(format!(
                "{} is a device or a FIFO, which is not unpacked",
                quoted(path.display())
            ))),
            Kind::LeftOut(_) => Ok(()),
        };
        has_begun |= made.is_ok();
        match made {
            // All that follows would fail too.
            Err(failure)
                if failure.code() == Code::ResourceExhausted || entry.path.as_os_str().is_empty() =>
            {
                fatal = Some(failure);
                return Err(ErrorKind::Other.into());
            }
            made => count(&mut unpacked, made),
        }
        Ok(())
    });
    if let Err(failure) = fatal.map_or_else(|| read.cannot("read the tar archive"), Err) {
        return Err(if has_begun { in_part(&failure) } else { failure });
    }
    // The deepest first, since a link may stand in another's path.
    links.sort_by_key(|(path, _)| std::cmp::Reverse(path.as_os_str().len()));
    for (path, target) in links {
        count(&mut unpacked, make_link(&path, |draft| symlink(&target, draft)));
    }
    Ok(unpacked)
}

fn count(unpacked: &mut Unpacked, made: Result<()>) {
    if let Err(failure) = made {
        unpacked.failed_entries += 1;
        if unpacked.failures.len() < NAMED_FAILURES {
            unpacked.failures.push(failure.message().to_owned());
        }
    }
}

/// One that is there keeps its mode.
fn make_folder(path: &Path, mode: u32) -> Result<()> {
    // Its owner must be able to fill it.
    let mode = mode | 0o700;
    match with_parents(path, || DirBuilder::new().mode(mode).create(path)) {
        Err(_) if path.is_dir() => Ok(()),
        made => made
            .and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
            .cannot_on("create the directory", path),
    }
}

/// Returns its size. A new file is written in its place, which is quicker, and removed if that fails.
fn make_file(path: &Path, mode: u32, mounted: &MountedNames, content: &mut dyn Read) -> Result<u64> {
    let mut file =
        match with_parents(path, || OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                let file =
                    replace(path, &FileWrite { mode: Some(mode), ..FileWrite::default() }, mounted, content)?;
                return Ok(file.metadata().cannot_on("write", path)?.len());
            }
            created => created.cannot_on("write", path)?,
        };
    let written = copy(content, &mut file)
        .and_then(|size| file.set_permissions(Permissions::from_mode(mode)).map(|()| size));
    written.inspect_err(|_| drop(fs::remove_file(path))).cannot_on("write", path)
}

fn make_link(path: &Path, make: impl Fn(&Path) -> io::Result<()>) -> Result<()> {
    let draft = with_parents(path, || Draft::create(path.parent().unwrap_or(path), &make));
    draft.and_then(|(draft, ())| draft.publish(path)).cannot_on("create the link", path)
}

/// An archive need not list its folders.
fn with_parents<T>(path: &Path, make: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match (make(), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(parent).and_then(|()| make())
        }
        (made, _) => made,
    }
}
