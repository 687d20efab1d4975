use std::{
    cell::Cell,
    io::{self, Read, Take},
    path::{Component, Path, PathBuf},
};

use bytes::{Buf, Bytes};
use tar::EntryType;

use crate::REMARK_KEY;

/// Of all that comes before an entry's content, which the tar library holds in memory.
const HEADER_BYTES: u64 = 256 << 10;

pub struct Entry<'a> {
    /// Plain names only. It is empty for the tree's top.
    pub path: PathBuf,
    /// The permission bits, without setuid and its kin.
    pub mode: u32,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    Folder,
    /// Reading fails if the archive ends within it.
    File(&'a mut dyn Read),
    Link(PathBuf),
    /// To an earlier entry's path.
    HardLink(PathBuf),
    /// A device or a FIFO.
    Special,
    /// Why the archive's writer left something out.
    LeftOut(String),
}

/// Reads what a function returns piece by piece, until that is `None`.
pub struct Pieces<F> {
    next: F,
    piece: Bytes,
}

impl<F: FnMut() -> io::Result<Option<Bytes>>> Pieces<F> {
    pub fn new(next: F) -> Self {
        Self { next, piece: Bytes::new() }
    }
}

impl<F: FnMut() -> io::Result<Option<Bytes>>> Read for Pieces<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            let Some(piece) = (self.next)()? else { return Ok(0) };
            self.piece = piece;
        }
        (&mut self.piece).reader().read(buffer)
    }
}

/// Fails if its reader ends early.
pub(crate) struct Exact<R>(pub Take<R>);

impl<R: Read> Read for Exact<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => {
                Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it ends too soon"))
            }
            read => Ok(read),
        }
    }
}

struct Limited<'a, R> {
    source: R,
    room: &'a Cell<u64>,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(buffer)?;
        let room = self
            .room
            .get()
            .checked_sub(read as u64)
            .ok_or_else(|| invalid("a name or a header in it is too long".into()))?;
        self.room.set(room);
        Ok(read)
    }
}

/// Calls `visit` with each entry, and then reads `source` to its end. The archive may be hostile.
pub fn read(source: impl Read, mut visit: impl FnMut(Entry<'_>) -> io::Result<()>) -> io::Result<()> {
    let room = Cell::new(HEADER_BYTES);
    let mut archive = tar::Archive::new(Limited { source, room: &room });
    for entry in archive.entries()? {
        let mut entry = entry.map_err(|error| match error.kind() {
            io::ErrorKind::Other => {
                invalid("it is damaged or cut short; send a whole tar archive, not compressed".into())
            }
            _ => error,
        })?;
        let kind = entry.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            let remark = entry
                .pax_extensions()?
                .into_iter()
                .flatten()
                .flatten()
                .find(|field| field.key() == Ok(REMARK_KEY));
            if let Some(reason) =
                remark.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned())
            {
                visit(Entry { path: PathBuf::new(), mode: 0, kind: Kind::LeftOut(reason) })?;
            }
        } else if is_sparse(&mut entry)? {
            // Its holes cost the sender nothing, and could take for ever to read.
            let advice = "make it without --sparse or, with macOS's and BSD's tar, with --no-read-sparse";
            return Err(invalid(format!("it has a sparse file; {advice}")));
        } else {
            let ends_in_slash = entry.path_bytes().ends_with(b"/");
            let (path, mode) = (beneath_top(&entry.path()?)?, entry.header().mode().unwrap_or(0o644) & 0o777);
            let target = entry.link_name()?.unwrap_or_default().into_owned();
            room.set(u64::MAX);
            let size = entry.size();
            let mut content = Exact(entry.take(size));
            let kind = match kind {
                EntryType::Directory => Kind::Folder,
                // The V7 format has no type for folders.
                EntryType::Regular if ends_in_slash => Kind::Folder,
                EntryType::Regular | EntryType::Continuous => Kind::File(&mut content),
                EntryType::Symlink => Kind::Link(target),
                EntryType::Link => Kind::HardLink(beneath_top(&target)?),
                _ => Kind::Special,
            };
            visit(Entry { path, mode, kind })?;
            io::copy(&mut content, &mut io::sink())?;
        }
        room.set(HEADER_BYTES);
    }
    io::copy(&mut archive.into_inner().source, &mut io::sink()).map(drop)
}

/// In the pax format such an entry has the type of a plain file, but its content lacks the holes.
fn is_sparse(entry: &mut tar::Entry<'_, impl Read>) -> io::Result<bool> {
    let has_sparse_type = entry.header().entry_type().is_gnu_sparse();
    let mut records = entry.pax_extensions()?.into_iter().flatten().flatten();
    Ok(has_sparse_type || records.any(|record| record.key_bytes().starts_with(b"GNU.sparse.")))
}

fn beneath_top(path: &Path) -> io::Result<PathBuf> {
    let names = path.components().filter(|component| *component != Component::CurDir);
    // On Windows, a colon names a drive or a file's other stream.
    let is_plain = |name: &Component<'_>| matches!(name, Component::Normal(name) if !(cfg!(windows) && name.as_encoded_bytes().contains(&b':')));
    if !names.clone().all(|name| is_plain(&name)) {
        return Err(invalid(format!("the path {:.200} leads out of the folder", path.display().to_string())));
    }
    Ok(names.collect())
}

fn invalid(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, cause)
}
