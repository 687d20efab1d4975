//! One file of a recording. Each can be played, and dropped, without any other.

use std::{
    fs,
    fs::File,
    io,
    io::Write,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use pols_api::{RecordingKind, Timestamp};

use super::on_disk;
use crate::Result;

/// Bounds what a seek must read.
const FULL_BYTES: usize = 4 << 20;
/// Bounds how far past its org's limit of age any part of a file is kept.
const FULL_SECONDS: u64 = 3600;

/// A file that is being written.
pub(super) struct Segment {
    file: Arc<File>,
    pub started_at: Timestamp,
    size_bytes: usize,
}

pub(super) struct SegmentFile {
    pub path: PathBuf,
    pub name: String,
    pub kind: RecordingKind,
    pub started_at: Timestamp,
    pub changed_at: Timestamp,
    pub size_bytes: u64,
}

impl Segment {
    /// `suffix` is `desktop.frames`, or ends with `.cast`.
    pub async fn create(folder: PathBuf, started_at: Timestamp, suffix: &str) -> Result<Self> {
        let path = folder.join(format!("{}-{suffix}", started_at.millis()));
        let file = on_disk(move || {
            fs::create_dir_all(folder)?;
            File::options().append(true).create_new(true).open(path)
        });
        Ok(Self { file: file.await?.into(), started_at, size_bytes: 0 })
    }

    /// False once it is full, or has been dropped from the store.
    pub fn takes_more(&self, now: Timestamp) -> bool {
        self.size_bytes < FULL_BYTES
            && now < self.started_at.plus_seconds(FULL_SECONDS)
            && self.file.metadata().is_ok_and(|file| file.nlink() > 0)
    }

    pub async fn append(&mut self, bytes: Vec<u8>) -> Result<()> {
        let file = self.file.clone();
        self.size_bytes += bytes.len();
        on_disk(move || (&*file).write_all(&bytes)).await
    }
}

impl SegmentFile {
    /// A file takes a block and an inode however small it is.
    pub fn cost_bytes(&self) -> u64 {
        self.size_bytes.max(16 << 10)
    }

    pub fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.path)
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }

    fn of(entry: fs::DirEntry) -> Option<Self> {
        let (name, metadata) = (entry.file_name().into_string().ok()?, entry.metadata().ok()?);
        let kind = match name.rsplit_once('.')?.1 {
            "frames" => RecordingKind::Desktop,
            "cast" => RecordingKind::Terminal,
            _ => return None,
        };
        let started_at = Timestamp::from(name.split_once('-')?.0.parse::<i64>().ok()?);
        let changed_at =
            Timestamp::from(metadata.mtime().saturating_mul(1000) + metadata.mtime_nsec() / 1_000_000);
        // A copy that did not keep the file's time must not make it younger than it can be.
        let changed_at = changed_at.clamp(started_at, started_at.plus_seconds(FULL_SECONDS));
        Some(Self { path: entry.path(), name, kind, started_at, changed_at, size_bytes: metadata.len() })
    }
}

/// One sandbox's files, oldest first.
pub(super) fn list(folder: &Path) -> Vec<SegmentFile> {
    let mut all: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(SegmentFile::of).collect();
    all.sort_by_key(|stored| stored.started_at);
    all
}
