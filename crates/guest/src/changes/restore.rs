//! The steps that turn some paths of the present disk into what a checkpoint has there.

use std::io::Read;
use std::path::{Path, PathBuf};

use pols_channel::CHUNK_BYTES;
use pols_channel::proto::restore_step::Step;
use pols_channel::proto::{Empty, RestoreAction, RestoreEntry, RestoreQuery, RestoreStep};
use rustix::fs::FileType;
use tonic::Status;

use super::Send;
use super::list::check_exists;
use super::tree::{Entry, Tree, bytes_of, path_of};
use super::walk::{Change, Walk};
use crate::error::{Context, Result, quoted};

/// Bounds the memory of the reader, and of the guest that applies them.
pub const MAX_ENTRIES: usize = 500_000;

/// `trees` are the present and the wanted one.
pub fn send_steps(trees: &[Tree; 2], query: &RestoreQuery, send: Send<'_, RestoreStep>) -> Result<()> {
    let paths =
        |all: &[bytes::Bytes]| -> Vec<PathBuf> { all.iter().map(|path| path_of(path).into()).collect() };
    let (wanted, skipped, mut changes) = (paths(&query.paths), paths(&query.skipped_paths), Vec::new());
    wanted.iter().try_for_each(|path| check_exists(trees, path).and_then(|()| check_way(trees, path)))?;
    let too_many =
        || Status::resource_exhausted("Too much differs there. Restore the whole sandbox, or fewer paths.");
    let mut found = |change: Change| {
        let is_wanted = wanted.iter().any(|path| change.path.starts_with(path));
        let is_on_way = || {
            change.after.is_some_and(|entry| entry.is_folder())
                && wanted.iter().any(|path| path.starts_with(&change.path) && trees[1].entry(path).is_some())
        };
        if is_wanted || is_on_way() {
            changes.push(change);
        }
        if changes.len() > MAX_ENTRIES { Err(too_many()) } else { Ok(()) }
    };
    let mut walk = Walk::new(&wanted, query.settled_unix_millis, query.seconds, &mut found);
    walk.skipped = &skipped;
    walk.run(trees)?;
    if !walk.is_complete {
        return Err(too_many());
    }
    let mut send = |step| send(RestoreStep { step: Some(step) });
    for change in &changes {
        let Some(entry) = entry_for(change) else { continue };
        send(Step::Entry(entry))?;
        let Some(after) = change.after.filter(Entry::has_content) else { continue };
        let mut content = trees[1].content(&change.path, &after).cannot_on("read", &change.path)?;
        loop {
            let mut data = Vec::new();
            if content
                .by_ref()
                .take(CHUNK_BYTES as u64)
                .read_to_end(&mut data)
                .cannot_on("read", &change.path)?
                == 0
            {
                break;
            }
            send(Step::Data(data.into()))?;
        }
    }
    send(Step::Commit(Empty {}))
}

/// What has taken the place of a folder above a path was not asked for, and so stays.
fn check_way(trees: &[Tree; 2], path: &Path) -> Result<()> {
    let is_in_way = |above: &&Path| trees[0].entry(above).is_some_and(|entry| !entry.is_folder());
    path.ancestors().skip(1).find(is_in_way).map_or(Ok(()), |above| {
        let above = quoted(above.display());
        Err(Status::failed_precondition(format!("{above} is no longer a folder. Restore that path instead.")))
    })
}

/// `None` for a socket or a device, which is its program's to make.
fn entry_for(change: &Change) -> Option<RestoreEntry> {
    let (action, entry) = match (change.before, change.after) {
        (Some(before), None) if before.is_folder() => (RestoreAction::RemoveFolder, before),
        (Some(before), None) => (RestoreAction::RemoveFile, before),
        (_, after) => match after?.kind {
            FileType::Directory => (RestoreAction::MakeFolder, after?),
            FileType::RegularFile => (RestoreAction::MakeFile, after?),
            FileType::Symlink => (RestoreAction::MakeSymlink, after?),
            FileType::Fifo => (RestoreAction::MakeFifo, after?),
            _ => return None,
        },
    };
    Some(RestoreEntry { path: bytes_of(&change.path), action: action.into(), state: Some(entry.into()) })
}
