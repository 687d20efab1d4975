use std::collections::BinaryHeap;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;

use pols_channel::proto::{FileInfo, FileListing, FilePage, FileStat};
use rustix::fs::{Dir, FileType, Mode, OFlags, openat};
use rustix::io::Errno;
use tonic::Status;

use super::scope::{Scope, path_text};
use crate::error::{Context, Result};
use crate::machine::Machine;

const MAX_PAGE_ENTRIES: usize = 1000;
/// Keeps a page of very long paths within the channel's limit for a message.
const MAX_PAGE_TEXT_BYTES: usize = 512 << 10;

pub async fn stat(machine: &Machine, FileStat { file, follow_symlink }: FileStat) -> Result<FileInfo> {
    let scope = Scope::for_reading(machine, file)?;
    scope.run(move |scope| scope.stat(&scope.path, follow_symlink).cannot_on("look at", &scope.path)).await
}

pub async fn list(
    machine: &Machine,
    FileListing { directory, cursor, limit, folders_first }: FileListing,
) -> Result<FilePage> {
    let after =
        hex::decode(cursor).map_err(|_| Status::invalid_argument("the cursor is not from a listing"))?;
    let limit = if limit == 0 { MAX_PAGE_ENTRIES } else { MAX_PAGE_ENTRIES.min(limit as usize) };
    let scope = Scope::for_reading(machine, directory)?;
    scope.run(move |scope| page(scope, &after, limit, folders_first).cannot_on("list", &scope.path)).await
}

/// Reads every name, but holds and looks at only one page of them. With `folders_first`, a byte that says
/// which it is stands before each name, in the order and in the cursor.
fn page(scope: &Scope, after: &[u8], limit: usize, folders_first: bool) -> io::Result<FilePage> {
    let directory = scope.open(&scope.path, OFlags::RDONLY | OFlags::DIRECTORY)?;
    let mut page = FilePage { path: path_text(&scope.path), ..FilePage::default() };
    let mut first_names = BinaryHeap::<Vec<u8>>::new();
    let mut remaining = 0;
    for entry in Dir::read_from(&directory)? {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        if name == b"." || name == b".." {
            continue;
        }
        page.total_entries += 1;
        let group = [u8::from(entry.file_type() != FileType::Directory)];
        let name = &[&group[..usize::from(folders_first)], name].concat()[..];
        if name > after {
            remaining += 1;
            if first_names.len() < limit {
                first_names.push(name.into());
            } else if let Some(mut last) = first_names.peek_mut().filter(|last| name < last.as_slice()) {
                *last = name.into();
            }
        }
    }
    let mut text_bytes = 0;
    for key in first_names.into_sorted_vec() {
        let name = &key[usize::from(folders_first)..];
        match openat(&directory, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()) {
            // Removed since it was read.
            Err(Errno::NOENT) => {}
            opened => {
                let (entry, name) = (File::from(opened?), OsStr::from_bytes(name));
                let is_shown = match &scope.confinement {
                    Some(confinement) => {
                        confinement.shows(&directory.metadata()?, name, &entry.metadata()?)?
                    }
                    None => true,
                };
                if is_shown {
                    let info = scope.describe(&entry, &scope.path.join(name))?;
                    text_bytes += info.path.len() + info.name.len() + info.link_target.len();
                    page.entries.push(info);
                } else {
                    page.withheld_entries += 1;
                }
            }
        }
        remaining -= 1;
        page.next_cursor = if remaining > 0 { hex::encode(key) } else { String::new() };
        if text_bytes > MAX_PAGE_TEXT_BYTES {
            break;
        }
    }
    Ok(page)
}
