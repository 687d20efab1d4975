use std::{
    io::{self, Read, Write},
    path::Path,
    time::SystemTime,
};

use bytes::Bytes;
use tar::{EntryType, Header};

use crate::{REMARK_KEY, read::Exact};

const PIECE_BYTES: usize = 64 << 10;
/// A file up to this size is read whole first, so that it may change meanwhile.
const SMALL_FILE_BYTES: u64 = 1 << 20;

/// Paths start at the tree's top, which is the empty path. Without `finish`, the archive has no end.
pub struct Writer<'a> {
    builder: tar::Builder<Sink<'a>>,
    unix_seconds: u64,
}

struct Sink<'a> {
    piece: Vec<u8>,
    send: Option<Box<dyn FnMut(Bytes) -> bool + 'a>>,
}

impl<'a> Writer<'a> {
    /// `send` returns false once nobody reads any more.
    pub fn new(send: impl FnMut(Bytes) -> bool + 'a) -> Self {
        let sink = Sink { piece: Vec::new(), send: Some(Box::new(send)) };
        let unix_seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Self { builder: tar::Builder::new(sink), unix_seconds }
    }

    pub fn folder(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        self.builder.append_data(&mut self.header(EntryType::Directory, mode, 0), path, io::empty())
    }

    pub fn link(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        self.builder.append_link(&mut self.header(EntryType::Symlink, 0o777, 0), path, target)
    }

    /// Returns how many bytes it has. After an error, the archive cannot go on.
    pub fn file(&mut self, path: &Path, mode: u32, size: u64, mut content: impl Read) -> io::Result<u64> {
        let mut start = Vec::with_capacity(size.min(SMALL_FILE_BYTES) as usize + 1);
        let read = content.by_ref().take(SMALL_FILE_BYTES).read_to_end(&mut start)? as u64;
        let size = if read < SMALL_FILE_BYTES { read } else { size.max(read) };
        let content = Exact(start.as_slice().chain(content).take(size));
        self.builder.append_data(&mut self.header(EntryType::Regular, mode, size), path, content)?;
        Ok(size)
    }

    pub fn left_out(&mut self, reason: &str) -> io::Result<()> {
        let rest = format!(" {REMARK_KEY}={reason}\n");
        // A record starts with its own length, digits included.
        let length = (rest.len()..).find(|length| length.to_string().len() + rest.len() == *length);
        let record = format!("{}{rest}", length.unwrap_or_default());
        let mut header = self.header(EntryType::XGlobalHeader, 0o644, record.len() as u64);
        self.builder.append_data(&mut header, "pax_global_header", record.as_bytes())
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.builder.finish()?;
        self.builder.get_mut().flush()
    }

    fn header(&self, kind: EntryType, mode: u32, size: u64) -> Header {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_mtime(self.unix_seconds);
        header.set_uid(0);
        header.set_gid(0);
        header
    }
}

impl Drop for Writer<'_> {
    /// The builder would add zeros, which could complete a file that was cut short.
    fn drop(&mut self) {
        self.builder.get_mut().send = None;
    }
}

impl Write for Sink<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        if self.piece.len() == PIECE_BYTES {
            self.flush()?;
        }
        let taken = data.len().min(PIECE_BYTES - self.piece.len());
        self.piece.extend_from_slice(&data[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        let piece = std::mem::replace(&mut self.piece, Vec::with_capacity(PIECE_BYTES));
        let is_sent = self.send.as_mut().is_some_and(|send| send(piece.into()));
        if is_sent { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    }
}
