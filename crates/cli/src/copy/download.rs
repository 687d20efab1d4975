//! The sandbox chooses every name and link that arrives here, so none may lead out of the destination.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use pols_api::{FileInfo, FileKind, ListFiles, ReadFile};
use tokio::io::AsyncWriteExt;

use super::{
    Entry, Kind, Remote, Summary, archive, check_source, join, last_name,
    local::{Draft, make_folder, make_link},
    make_all,
};
use crate::progress::Progress;

pub async fn download(source: &Remote<'_>, destination: &str, recursive: bool) -> Result<Summary> {
    let info = source.stat().await?;
    let is_folder = info.kind == FileKind::Directory;
    check_source(source.path, is_folder, recursive)?;
    // A link that the user named is followed.
    let named = match fs::canonicalize(destination) {
        Ok(resolved) => resolved,
        // Such as /dev/stdout when that is a pipe.
        Err(_) if Path::new(destination).is_symlink() => {
            bail!(
                "{destination} is a link that leads to no file. For a stream, use `pols exec SB -- cat PATH`."
            )
        }
        Err(_) => destination.into(),
    };
    let target = match last_name(source.path) {
        Some(name) if named.is_dir() => child(&named, name)?,
        _ if is_folder || !destination.ends_with(std::path::is_separator) => named,
        _ => bail!("There is no folder {destination}."),
    };
    if is_folder && let Some(summary) = archive::download(source, target.clone()).await? {
        return Ok(summary);
    }
    let (entries, summary) = list(entry(target, source.path.into(), info)?, source).await?;
    make_all(&entries, summary, async |entry, progress| make(entry, source, progress).await).await
}

fn child(folder: &Path, name: &str) -> Result<PathBuf> {
    let is_one_name = Path::new(name).components().eq([Component::Normal(OsStr::new(name))]);
    ensure!(is_one_name && !(cfg!(windows) && name.contains(':')), "{name:?} cannot name a file here.");
    Ok(folder.join(name))
}

fn entry(local: PathBuf, remote: String, info: FileInfo) -> Result<Entry> {
    let kind = match (info.kind, info.link_target) {
        (FileKind::Directory, _) => Kind::Folder,
        (FileKind::File, _) => Kind::File { size_bytes: info.size_bytes },
        (FileKind::Symlink, Some(target)) => Kind::Link { target },
        _ => bail!("{remote} is a device, socket or FIFO, which cannot be copied."),
    };
    Ok(Entry { local, remote, kind, mode: info.mode.bits() & 0o777 })
}

async fn list(top: Entry, source: &Remote<'_>) -> Result<(Vec<Entry>, Summary)> {
    let progress = Progress::spinner("Listing files");
    let (mut entries, mut summary, mut next) = (vec![top], Summary::default(), 0);
    while let Some(Entry { local, remote, kind, .. }) = entries.get(next) {
        next += 1;
        if !matches!(kind, Kind::Folder) {
            continue;
        }
        let local = local.clone();
        let mut request = ListFiles { path: remote.clone(), root: source.root, ..ListFiles::default() };
        loop {
            let page = source.client.list_files(source.sandbox, &request).await;
            let Some(page) = summary.tolerate(page.map_err(Into::into), &progress)? else { break };
            if page.withheld_items > 0 {
                let withheld = anyhow::anyhow!(
                    "{} has {} that may hold credentials, which a caller who may only watch cannot copy.",
                    request.path,
                    if page.withheld_items == 1 {
                        "1 entry".into()
                    } else {
                        format!("{} entries", page.withheld_items)
                    },
                );
                summary.tolerate::<()>(Err(withheld), &progress)?;
            }
            for info in page.items {
                let remote = join(&request.path, &info.name);
                let found = child(&local, &info.name).and_then(|local| entry(local, remote, info));
                entries.extend(summary.tolerate(found, &progress)?);
            }
            request.cursor = page.next_cursor;
            if request.cursor.is_none() {
                break;
            }
        }
    }
    Ok((entries, summary))
}

async fn make(entry: &Entry, source: &Remote<'_>, progress: &Progress) -> Result<u64> {
    let made = match &entry.kind {
        Kind::Folder => make_folder(&entry.local, entry.mode).map(|()| 0),
        Kind::Link { target } => make_link(&entry.local, Path::new(target)).map(|()| 0).map_err(Into::into),
        Kind::File { .. } => make_file(entry, source, progress).await,
    };
    made.map_err(|error| {
        if error.is::<io::Error>() { error.context(entry.local.display().to_string()) } else { error }
    })
}

async fn make_file(entry: &Entry, source: &Remote<'_>, progress: &Progress) -> Result<u64> {
    let draft = Draft::new(&entry.local, entry.mode)?;
    let request = ReadFile { path: entry.remote.clone(), root: source.root, ..ReadFile::default() };
    let mut download = source.client.read_file(source.sandbox, &request).await?;
    let (mut file, mut size_bytes) = (tokio::fs::File::from_std(draft.file.try_clone()?), 0);
    while let Some(piece) = download.next().await? {
        file.write_all(&piece).await?;
        progress.advance(piece.len());
        size_bytes += piece.len() as u64;
    }
    file.flush().await?;
    drop(file);
    draft.publish()?;
    Ok(size_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_from_the_sandbox_cannot_lead_out_of_its_folder() {
        assert_eq!(child(Path::new("out"), "..a b").unwrap(), Path::new("out/..a b"));
        for name in ["", ".", "..", "../a", "a/b", "/etc", "a/", "./a"] {
            assert!(child(Path::new("out"), name).is_err(), "{name}");
        }
    }
}
