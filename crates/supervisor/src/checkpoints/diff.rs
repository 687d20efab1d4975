//! Asks a reader what differs, and bounds its answer.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use pols_api::{
    ChangeKind, CheckpointId, FileChange, FileMode, FileState, FoldKind, Folded, Hunk, NoLines,
    PackageChange, Timestamp, limits,
};
use pols_channel::proto;
use pols_driver::{DiskAt, Reading};
use pols_store::sandboxes::SandboxRow;
use prost::Message;
use tonic::Streaming;

use super::{
    Checkpoints,
    readers::{Reader, settled_unix_millis},
};
use crate::{Error, Result, guest};

const LIST_BYTES: usize = 32 << 20;
/// The comparison, and then renames and lines.
pub(super) const READER_TIMEOUT: Duration = Duration::from_secs(2 * limits::DIFF_SECONDS as u64);

const FOLD_KINDS: [(FoldKind, proto::FoldKind); 9] = [
    (FoldKind::Packages, proto::FoldKind::Packages),
    (FoldKind::Dependencies, proto::FoldKind::Dependencies),
    (FoldKind::BuildOutput, proto::FoldKind::BuildOutput),
    (FoldKind::Caches, proto::FoldKind::Caches),
    (FoldKind::Logs, proto::FoldKind::Logs),
    (FoldKind::Repository, proto::FoldKind::Repository),
    (FoldKind::Docker, proto::FoldKind::Docker),
    (FoldKind::System, proto::FoldKind::System),
    (FoldKind::Many, proto::FoldKind::Many),
];

/// One end of a comparison.
#[derive(Clone)]
pub enum End {
    Image,
    Checkpoint(CheckpointId, Timestamp),
    Now,
}

/// The names that a watcher is not shown.
#[derive(Clone, Copy)]
pub struct Withheld {
    pub at_any_depth: &'static [&'static str],
    pub in_home: &'static [&'static str],
}

pub struct Comparison {
    pub from: End,
    pub to: End,
    /// Absolute and plain.
    pub path: String,
    pub all: bool,
    pub only_fold: Option<FoldKind>,
    pub hunks: bool,
    /// Set for a watcher.
    pub withheld: Option<Withheld>,
}

#[derive(Clone)]
pub struct DiffItems {
    pub items: Vec<FileChange>,
    pub withheld_items: u64,
    pub is_complete: bool,
}

impl Checkpoints {
    pub async fn diff(&self, sandbox: &SandboxRow, comparison: &Comparison) -> Result<Arc<DiffItems>> {
        let (reader, query) = self.reader_for(sandbox, comparison).await?;
        let mut last = reader.last_list.lock().await;
        if let Some((_, list)) = last.as_ref().filter(|(asked, _)| *asked == query) {
            return Ok(list.clone());
        }
        let read = read_list(&reader, query.clone());
        let list = Arc::new(tokio::time::timeout(READER_TIMEOUT, read).await.map_err(|_| reader_failed())??);
        *last = Some((query, list.clone()));
        Ok(list)
    }

    /// Of the files that are not folded. Its reader ends at once, since nobody will ask it again.
    pub async fn count_changes(&self, sandbox: &SandboxRow, comparison: &Comparison) -> Result<u32> {
        let list = self.diff(sandbox, comparison).await;
        self.drop_idle_reader(&sandbox.id);
        Ok(list?.items.iter().filter(|change| change.folded.is_none()).count() as u32)
    }

    /// A refusal comes here, and not as a stream that breaks.
    pub async fn patch(
        &self,
        sandbox: &SandboxRow,
        comparison: &Comparison,
    ) -> Result<BoxStream<'static, Result<Bytes>>> {
        let (reader, query) = self.reader_for(sandbox, comparison).await?;
        let mut chunks =
            reader.connection.client().read_patch(query).await.map_err(from_reader)?.into_inner();
        let first = next(&mut chunks).await?.map(|chunk| Ok(chunk.data));
        let rest = futures::stream::try_unfold((chunks, reader), async |(mut chunks, reader)| {
            Ok(next(&mut chunks).await?.map(|chunk| (chunk.data, (chunks, reader))))
        });
        Ok(futures::stream::iter(first).chain(rest).boxed())
    }

    async fn reader_for(
        &self,
        sandbox: &SandboxRow,
        comparison: &Comparison,
    ) -> Result<(Arc<Reader>, proto::DiffQuery)> {
        let mut disks = Vec::new();
        let mut place_of = |end: &End| {
            let disk = match end {
                End::Image => DiskAt::Image,
                End::Checkpoint(id, _) => DiskAt::Checkpoint(id.clone()),
                End::Now => DiskAt::Now,
            };
            if !disks.contains(&disk) {
                disks.push(disk.clone());
            }
            disks.iter().take_while(|other| **other != disk).count() as u32
        };
        let names = |names: &[&str]| names.iter().map(ToString::to_string).collect();
        let (from, to) = (place_of(&comparison.from), place_of(&comparison.to));
        let watcher = comparison.withheld.map(|withheld| proto::DiffWatcher {
            now: place_of(&End::Now),
            withheld_names: names(withheld.at_any_depth),
            withheld_home_names: names(withheld.in_home),
        });
        let reader = self.reader(sandbox, Reading { disks, edits: false }).await?;
        let taken_at = |end: &End| if let End::Checkpoint(_, at) = end { *at } else { reader.opened_at };
        let only_fold = FOLD_KINDS.iter().find(|(kind, _)| Some(*kind) == comparison.only_fold);
        let query = proto::DiffQuery {
            from,
            to,
            path: comparison.path.clone().into(),
            all: comparison.all,
            only_fold: only_fold.map(|(_, kind)| (*kind).into()),
            hunks: comparison.hunks,
            max_items: if comparison.all && !comparison.hunks {
                limits::DIFF_ALL_ITEMS
            } else {
                limits::DIFF_ITEMS
            },
            settled_unix_millis: settled_unix_millis([&comparison.from, &comparison.to].map(taken_at)),
            seconds: limits::DIFF_SECONDS,
            watcher,
        };
        Ok((reader, query))
    }
}

async fn read_list(reader: &Reader, query: proto::DiffQuery) -> Result<DiffItems> {
    let mut pieces = reader.connection.client().list_changes(query).await.map_err(from_reader)?.into_inner();
    let (mut list, mut bytes) = (DiffItems { items: Vec::new(), withheld_items: 0, is_complete: true }, 0);
    while let Some(piece) = next(&mut pieces).await? {
        // Each change takes more room here than on the wire.
        bytes += piece.encoded_len() + piece.changes.len() * size_of::<FileChange>();
        if bytes > LIST_BYTES {
            return Err(Error::new(
                pols_api::ErrorCode::LimitExceeded,
                "The list of changes is too long. Give a path further down.",
            ));
        }
        list.withheld_items = list.withheld_items.max(piece.withheld_items);
        list.is_complete &= !piece.incomplete;
        list.items.extend(piece.changes.into_iter().map(file_change));
    }
    Ok(list)
}

pub(super) async fn next<T>(messages: &mut Streaming<T>) -> Result<Option<T>> {
    tokio::time::timeout(READER_TIMEOUT, messages.message())
        .await
        .map_err(|_| reader_failed())?
        .map_err(from_reader)
}

/// A broken connection says nothing of the sandbox itself.
pub(super) fn from_reader(status: tonic::Status) -> Error {
    match std::error::Error::source(&status) {
        Some(_) => reader_failed().caused_by(status),
        None => status.into(),
    }
}

fn reader_failed() -> Error {
    Error::new(
        pols_api::ErrorCode::GuestFailed,
        "Its disk could not be read to the end. Try again, or give a path further down.",
    )
}

fn file_change(change: proto::FileChange) -> FileChange {
    let text = |path: &Bytes| String::from_utf8_lossy(path).into_owned();
    let exact = |path: &Bytes| str::from_utf8(path).is_err().then(|| hex::encode(path));
    let state = |state: proto::FileState| FileState {
        kind: guest::file_kind(state.kind()),
        mode: FileMode::new(state.mode),
        size_bytes: state.size_bytes,
        uid: state.uid,
        gid: state.gid,
    };
    let hunk = |proto::Hunk { old_start, new_start, lines }| Hunk { old_start, new_start, lines };
    FileChange {
        path: text(&change.path),
        path_hex: exact(&change.path),
        old_path: change.old_path.as_ref().map(text),
        old_path_hex: change.old_path.as_ref().and_then(exact),
        change: match change.change() {
            proto::ChangeKind::Added => ChangeKind::Added,
            proto::ChangeKind::Modified => ChangeKind::Modified,
            proto::ChangeKind::Deleted => ChangeKind::Deleted,
            proto::ChangeKind::Renamed => ChangeKind::Renamed,
        },
        no_lines: change.no_lines.map(|_| match change.no_lines() {
            proto::NoLines::Binary => NoLines::Binary,
            proto::NoLines::TooLarge => NoLines::TooLarge,
            proto::NoLines::NoRoom => NoLines::NoRoom,
            proto::NoLines::Withheld => NoLines::Withheld,
        }),
        before: change.before.map(state),
        after: change.after.map(state),
        added_lines: change.added_lines,
        removed_lines: change.removed_lines,
        hunks: change.hunks.into_iter().map(hunk).collect(),
        folded: change.folded.map(folded),
    }
}

fn folded(folded: proto::Folded) -> Folded {
    let kind =
        FOLD_KINDS.iter().find(|(_, kind)| *kind == folded.kind()).map_or(FoldKind::Many, |(kind, _)| *kind);
    let package = |proto::PackageChange { name, old_version, new_version }| PackageChange {
        name,
        old_version,
        new_version,
    };
    let proto::Folded { added, modified, deleted, packages, omitted_packages, .. } = folded;
    Folded {
        kind,
        added,
        modified,
        deleted,
        packages: packages.into_iter().map(package).collect(),
        omitted_packages,
    }
}
