//! Copies files and trees between this machine and a sandbox.
//!
//! A tree goes as one archive or, where that is refused, entry by entry. Either way links are made last, so
//! that nothing is written through a link that the same copy brought.

mod archive;
mod download;
mod local;
mod upload;

use anyhow::{Context, Result, ensure};
pub use download::download;
use futures::{StreamExt, stream};
use pols_api::{ErrorCode, FileInfo, StatFile};
use pols_client::Client;
use serde::Serialize;
pub use upload::{upload, upload_chosen};

use crate::progress::Progress;

const FILES_AT_ONCE: usize = 8;

/// A path in a sandbox, and how to reach it.
pub struct Remote<'a> {
    pub client: &'a Client,
    pub sandbox: &'a str,
    pub path: &'a str,
    pub root: bool,
}

impl Remote<'_> {
    async fn stat(&self) -> pols_client::Result<FileInfo> {
        let request = StatFile { path: self.path.into(), root: self.root, follow_symlink: true };
        self.client.stat_file(self.sandbox, &request).await
    }
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub files: u64,
    pub size_bytes: u64,
    /// Entries that could not be copied. Each was reported as it was met.
    pub failures: u64,
}

impl Summary {
    /// Lets a copy go on past one entry's fault, as `cp -r` does, but not past one that all would meet.
    fn tolerate<T>(&mut self, result: Result<T>, progress: &Progress) -> Result<Option<T>> {
        let error = match result {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        let is_about_the_entry = match error.downcast_ref::<pols_client::Error>() {
            Some(error) => matches!(
                error.code(),
                Some(
                    ErrorCode::InvalidRequest
                        | ErrorCode::Forbidden
                        | ErrorCode::NotFound
                        | ErrorCode::Conflict
                )
            ),
            None => error
                .downcast_ref::<std::io::Error>()
                .is_none_or(|error| error.kind() != std::io::ErrorKind::StorageFull),
        };
        if !is_about_the_entry {
            return Err(error);
        }
        progress.warn(&format!("{error:#}"));
        self.failures += 1;
        Ok(None)
    }
}

#[derive(Clone)]
enum Kind {
    Folder,
    File { size_bytes: u64 },
    Link { target: String },
}

/// Something to copy.
#[derive(Clone)]
struct Entry {
    local: std::path::PathBuf,
    remote: String,
    kind: Kind,
    /// The permission bits, without setuid and its kin.
    mode: u32,
}

/// The name that `path` takes inside a destination folder. None when its contents go straight there, as
/// they do for `folder/.`.
fn last_name(path: &str) -> Option<&str> {
    let last = path.trim_end_matches(std::path::is_separator).rsplit(std::path::is_separator).next();
    last.filter(|name| !matches!(*name, "" | "." | "..") && path.trim_end_matches('/') != "~")
}

fn join(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}

fn total_bytes(entries: &[Entry]) -> u64 {
    let size = |entry: &Entry| if let Kind::File { size_bytes } = entry.kind { size_bytes } else { 0 };
    entries.iter().map(size).fold(0, u64::saturating_add)
}

fn check_source(name: &str, is_folder: bool, recursive: bool) -> Result<()> {
    ensure!(recursive || !is_folder, "{name} is a folder. Add -r to copy it.");
    Ok(())
}

/// Makes every entry. The first is the top of the tree, and parents come before their children.
async fn make_all(
    entries: &[Entry],
    mut summary: Summary,
    make: impl AsyncFn(&Entry, &Progress) -> Result<u64>,
) -> Result<Summary> {
    let progress = Progress::transfer(total_bytes(entries));
    let attempt = async |entry: &Entry| {
        progress.set_message(&entry.remote);
        make(entry, &progress).await.with_context(|| format!("Cannot copy {}", entry.remote))
    };
    // Whatever stands in a folder's place, such as a link, must not receive the folder's contents.
    for folder in entries.iter().filter(|entry| matches!(entry.kind, Kind::Folder)) {
        attempt(folder).await?;
    }
    let files = entries.iter().filter(|entry| matches!(entry.kind, Kind::File { .. }));
    let mut copies = stream::iter(files).map(&attempt).buffer_unordered(FILES_AT_ONCE);
    while let Some(copied) = copies.next().await {
        let copied = if entries.len() == 1 { Some(copied?) } else { summary.tolerate(copied, &progress)? };
        summary.files += u64::from(copied.is_some());
        summary.size_bytes += copied.unwrap_or(0);
    }
    for link in entries.iter().filter(|entry| matches!(entry.kind, Kind::Link { .. })) {
        summary.tolerate(attempt(link).await, &progress)?;
    }
    Ok(summary)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_that_ends_in_a_name_lends_it_to_the_copy() {
        assert_eq!(["a", "a/b/", "/a/.b", "a/~"].map(last_name), ["a", "b", ".b", "~"].map(Some));
        assert_eq!(["", "/", ".", "a/.", "a/..", "~", "~/"].map(last_name), [None; 7]);
    }
}
