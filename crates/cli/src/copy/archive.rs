//! A whole tree in one request, as a tar archive. Its files are read and written on a thread of their own.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
    time::Instant,
};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use futures::StreamExt;
use pols_api::{ArchiveQuery, ErrorCode};
use pols_archive::{Pieces, Writer};
use tokio::sync::{mpsc, oneshot};

use super::{Entry, Kind, Remote, Summary, local, total_bytes};
use crate::progress::Progress;

const QUEUED_PIECES: usize = 16;

/// The first entry is the top. Returns false if the files must go one by one.
pub(super) async fn upload(
    entries: &[Entry],
    destination: &Remote<'_>,
    summary: &mut Summary,
) -> Result<bool> {
    let Some(top) = entries.first() else { return Ok(false) };
    let request = ArchiveQuery { path: top.remote.clone(), root: destination.root };
    let (started, was_asked) = (Instant::now(), Arc::new(AtomicBool::new(false)));
    let client = destination.client.clone().waiting_for_approvals({
        let was_asked = was_asked.clone();
        move |message| {
            was_asked.store(true, Ordering::Relaxed);
            crate::output::say(message);
        }
    });
    loop {
        let progress = Progress::transfer(total_bytes(entries));
        let (pieces, mut packed) = mpsc::channel(QUEUED_PIECES);
        let packing = {
            let (entries, top, progress) = (entries.to_vec(), top.local.clone(), progress.clone());
            tokio::task::spawn_blocking(move || {
                let packed = pack(&entries, &top, &progress, |piece| pieces.blocking_send(Ok(piece)).is_ok());
                // The request must break off, or the sandbox could take the archive for whole.
                packed.inspect_err(|_| drop(pieces.blocking_send(Err(io::ErrorKind::Other.into()))))
            })
        };
        let content = futures::stream::poll_fn(move |context| packed.poll_recv(context)).boxed();
        match client.write_archive(destination.sandbox, &request, content).await {
            Ok(unpacked) => {
                unpacked.failures.iter().for_each(|failure| progress.warn(failure));
                summary.failures += unpacked.failed_entries + packing.await??;
                (summary.files, summary.size_bytes) = (unpacked.files, unpacked.size_bytes);
                return Ok(true);
            }
            Err(error) if error.code() == Some(ErrorCode::GuestOutdated) => return Ok(false),
            // The rules may allow these entries, or a person could approve them, but no archive this long.
            Err(error)
                if error.code() == Some(ErrorCode::PolicyDenied) && !was_asked.load(Ordering::Relaxed) =>
            {
                return Ok(false);
            }
            Err(error) if error.is_transient() && error.code().is_none() => {
                let is_own = |failure: &anyhow::Error| {
                    failure
                        .downcast_ref::<io::Error>()
                        .is_some_and(|cause| cause.kind() != io::ErrorKind::BrokenPipe)
                };
                return Err(packing.await?.err().filter(is_own).unwrap_or(error.into()));
            }
            Err(error) => client.until_not_busy(error, started).await?,
        }
    }
}

/// Returns how many files could not be opened.
fn pack(entries: &[Entry], top: &Path, progress: &Progress, send: impl FnMut(Bytes) -> bool) -> Result<u64> {
    let (mut writer, mut summary) = (Writer::new(send), Summary::default());
    for entry in entries {
        let (path, context) =
            (entry.local.strip_prefix(top)?, || format!("Cannot copy {}", entry.local.display()));
        match &entry.kind {
            Kind::Folder => writer.folder(path, entry.mode)?,
            Kind::Link { target } => writer.link(path, Path::new(target))?,
            Kind::File { size_bytes } => {
                if let Some(file) =
                    summary.tolerate(fs::File::open(&entry.local).with_context(context), progress)?
                {
                    writer
                        .file(path, entry.mode, *size_bytes, progress.counting(file))
                        .with_context(context)?;
                }
            }
        }
    }
    writer.finish()?;
    Ok(summary.failures)
}

/// Dropping it waits for the thread, which removes its half-written file.
struct Unpacking {
    pieces: Option<mpsc::Sender<Option<Bytes>>>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Unpacking {
    fn drop(&mut self) {
        self.pieces = None;
        self.thread.take().map(JoinHandle::join);
    }
}

/// `None` if the files must go one by one.
pub(super) async fn download(source: &Remote<'_>, top: PathBuf) -> Result<Option<Summary>> {
    let request = ArchiveQuery { path: source.path.into(), root: source.root };
    let mut archive = match source.client.read_archive(source.sandbox, &request).await {
        Err(error) if error.code() == Some(ErrorCode::GuestOutdated) => return Ok(None),
        archive => archive?,
    };
    let ((pieces, mut received), (finished, summary)) = (mpsc::channel(QUEUED_PIECES), oneshot::channel());
    let thread = std::thread::Builder::new().spawn(move || {
        let archive = Pieces::new(|| received.blocking_recv().ok_or(io::ErrorKind::ConnectionAborted.into()));
        let _ = finished.send(unpack(archive, &top));
    })?;
    let unpacking = Unpacking { pieces: Some(pieces), thread: Some(thread) };
    while let Some(pieces) = &unpacking.pieces {
        // It ends when the thread does, which may ask for the end more than once.
        if pieces.send(archive.next().await?).await.is_err() {
            break;
        }
    }
    summary.await?.map(Some)
}

/// The sandbox chooses every entry, so one is only made in a folder that the archive made or found as a folder.
fn unpack(archive: impl Read, top: &Path) -> Result<Summary> {
    let progress = Progress::open_transfer();
    let (mut summary, mut folders, mut links) =
        (Summary::default(), std::collections::HashSet::new(), Vec::new());
    let mut unpack_entry = |pols_archive::Entry { path, mode, kind }: pols_archive::Entry<'_>| {
        let local: PathBuf = top.join(&path).components().collect();
        let context = || format!("Cannot copy {}", local.display());
        let is_in_folder = path.parent().is_some_and(|parent| folders.contains(parent));
        let made = match kind {
            pols_archive::Kind::LeftOut(reason) => Err(anyhow!(reason)),
            pols_archive::Kind::Folder if is_in_folder || path.parent().is_none() => {
                // Whatever stands in a folder's place, such as a link, must not receive the folder's contents.
                local::make_folder(&local, mode).with_context(context)?;
                folders.insert(path);
                Ok(())
            }
            pols_archive::Kind::File(content) if is_in_folder => local::Draft::new(&local, mode)
                .and_then(|mut draft| {
                    let size = io::copy(&mut progress.counting(content), &mut draft.file)?;
                    draft.publish()?;
                    summary.files += 1;
                    summary.size_bytes += size;
                    Ok(())
                })
                .with_context(context),
            pols_archive::Kind::Link(target) if is_in_folder => {
                links.push((local, target));
                Ok(())
            }
            _ => Err(anyhow!("The sandbox sent {}, which cannot be copied.", path.display())),
        };
        summary.tolerate(made, &progress).map(drop)
    };
    let mut failure = None;
    let read = pols_archive::read(archive, |entry| {
        unpack_entry(entry).map_err(|error| {
            failure = Some(error);
            io::ErrorKind::Other.into()
        })
    });
    failure.map_or_else(|| read.context("Cannot read the folder's archive"), Err)?;
    ensure!(!folders.is_empty(), "The sandbox sent an empty archive.");
    for (path, target) in links {
        summary.tolerate(
            local::make_link(&path, &target).with_context(|| format!("Cannot copy {}", path.display())),
            &progress,
        )?;
    }
    Ok(summary)
}
