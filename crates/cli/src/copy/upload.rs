use std::{
    collections::BTreeSet,
    fs::{self, Metadata},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use pols_api::{ErrorCode, FileKind, FileMode, MakeDirectory, MakeSymlink, WriteFile};
use tokio_util::io::ReaderStream;

use super::{Entry, Kind, Remote, Summary, archive, check_source, join, last_name, make_all};
use crate::progress::Progress;

const PIECE_BYTES: usize = 256 << 10;

pub async fn upload(source: &str, destination: &Remote<'_>, recursive: bool) -> Result<Summary> {
    let metadata = fs::metadata(source).with_context(|| format!("Cannot read {source}"))?;
    check_source(source, metadata.is_dir(), recursive)?;
    let into_folder = match destination.stat().await {
        Ok(info) => info.kind == FileKind::Directory,
        Err(error) if error.code() == Some(ErrorCode::NotFound) => {
            // A missing sandbox has the same code as a missing path.
            destination.client.get_sandbox(destination.sandbox, 0).await?;
            let wanted_folder = destination.path.ends_with('/') && !metadata.is_dir();
            ensure!(!wanted_folder, "There is no folder {} in {}.", destination.path, destination.sandbox);
            false
        }
        Err(error) => return Err(error.into()),
    };
    let target = match last_name(source).filter(|_| into_folder) {
        Some(name) => join(destination.path, name),
        None => destination.path.to_owned(),
    };
    let (entries, summary) = list(entry(source.into(), target, &metadata)?)?;
    send(&entries, destination, summary).await
}

/// Copies only these files and links of the folder `top`, given by their paths from there, with the folders on the way.
pub async fn upload_chosen(top: &Path, paths: &[PathBuf], destination: &Remote<'_>) -> Result<Summary> {
    let with_folders: BTreeSet<&Path> =
        paths.iter().flat_map(|path| path.ancestors()).chain([Path::new("")]).collect();
    let (mut entries, mut summary, progress) =
        (Vec::new(), Summary::default(), Progress::spinner("Listing files"));
    for path in with_folders {
        let (local, names) = (top.join(path), path.iter().map(|name| text(Path::new(name))));
        let found = names.collect::<Result<Vec<_>>>().and_then(|names| {
            let remote = names.iter().fold(destination.path.to_owned(), |folder, name| join(&folder, name));
            let metadata =
                fs::symlink_metadata(&local).with_context(|| format!("Cannot read {}", local.display()))?;
            entry(local, remote, &metadata)
        });
        entries.extend(summary.tolerate(found, &progress)?);
    }
    drop(progress);
    send(&entries, destination, summary).await
}

/// The first entry is the top.
async fn send(entries: &[Entry], destination: &Remote<'_>, mut summary: Summary) -> Result<Summary> {
    let is_tree = entries.first().is_some_and(|top| matches!(top.kind, Kind::Folder));
    if is_tree && archive::upload(entries, destination, &mut summary).await? {
        return Ok(summary);
    }
    make_all(entries, summary, async |entry, progress| make(entry, destination, progress).await).await
}

fn list(top: Entry) -> Result<(Vec<Entry>, Summary)> {
    let progress = Progress::spinner("Listing files");
    let (mut entries, mut summary, mut next) = (vec![top], Summary::default(), 0);
    while let Some(Entry { local, remote, kind, .. }) = entries.get(next) {
        next += 1;
        if !matches!(kind, Kind::Folder) {
            continue;
        }
        let children = fs::read_dir(local).with_context(|| format!("Cannot read {}", local.display()));
        let parent = remote.clone();
        for child in summary.tolerate(children, &progress)?.into_iter().flatten() {
            let found = child.map_err(anyhow::Error::from).and_then(|child| {
                let name = text(Path::new(&child.file_name()))?;
                entry(child.path(), join(&parent, &name), &child.metadata()?)
            });
            entries.extend(summary.tolerate(found, &progress)?);
        }
    }
    Ok((entries, summary))
}

fn text(path: &Path) -> Result<String> {
    path.to_str()
        .map(String::from)
        .with_context(|| format!("{} is not a UTF-8 name. Rename it.", path.display()))
}

fn entry(local: PathBuf, remote: String, metadata: &Metadata) -> Result<Entry> {
    let kind = if metadata.is_dir() {
        Kind::Folder
    } else if metadata.is_file() {
        Kind::File { size_bytes: metadata.len() }
    } else if metadata.is_symlink() {
        Kind::Link { target: text(&fs::read_link(&local)?)? }
    } else {
        bail!("{} is a device, socket or FIFO, which cannot be copied.", local.display());
    };
    #[cfg(unix)]
    let mode = std::os::unix::fs::MetadataExt::mode(metadata) & 0o777;
    #[cfg(not(unix))]
    let mode = if metadata.is_dir() { 0o755 } else { 0o644 };
    Ok(Entry { local, remote, kind, mode })
}

async fn make(entry: &Entry, destination: &Remote<'_>, progress: &Progress) -> Result<u64> {
    let (&Remote { client, sandbox, root, .. }, path) = (destination, entry.remote.clone());
    match &entry.kind {
        Kind::Folder => {
            // Its owner must be able to fill it.
            let mode = Some(FileMode::new(entry.mode | 0o700));
            client.make_directory(sandbox, &MakeDirectory { path, root, mode, make_parents: true }).await?;
            Ok(0)
        }
        Kind::Link { target } => {
            client.make_symlink(sandbox, &MakeSymlink { path, root, target: target.clone() }).await?;
            Ok(0)
        }
        Kind::File { .. } => {
            let request =
                WriteFile { path, root, mode: Some(FileMode::new(entry.mode)), ..WriteFile::default() };
            let started = std::time::Instant::now();
            loop {
                let file = tokio::fs::File::open(&entry.local)
                    .await
                    .with_context(|| entry.local.display().to_string())?;
                let progress = progress.clone();
                let content = ReaderStream::with_capacity(file, PIECE_BYTES)
                    .inspect_ok(move |piece| progress.advance(piece.len()));
                match client.write_file(sandbox, &request, content.boxed()).await {
                    Ok(written) => return Ok(written.size_bytes),
                    Err(error) => client.until_not_busy(error, started).await?,
                }
            }
        }
    }
}
