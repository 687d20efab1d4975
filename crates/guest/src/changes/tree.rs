//! One state of a disk: the files as its sandbox saw them, and which of them are the disk's own.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pols_channel::proto::{FileKind, FileState};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, StatxFlags, StatxTimestamp};
use rustix::io::Errno;

/// Where the sandbox sees each, and its folder on the disk. They lie beside the overlay.
pub const CONTAINER_STORES: [(&str, &str); 2] =
    [("/var/lib/docker", "docker"), ("/var/lib/containerd", "containerd")];
pub const HOME: &str = crate::account::USER_HOME;

pub struct Tree {
    pub root_path: PathBuf,
    root: File,
    /// `None` for the image alone.
    disk: Option<File>,
}

/// Both as the sandbox saw it, and as it is on the disk, unless all of it is the image's.
pub struct Folder {
    pub seen: File,
    pub own: Option<File>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    pub kind: FileType,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size_bytes: u64,
    /// Survives a rename. An inode's number is used again at once, but not with the same time of birth.
    /// `None` for a file of the image.
    pub identity: Option<(u64, i128)>,
    pub modified_nanos: i128,
    /// Unlike that, no program can set it.
    pub changed_nanos: i128,
}

impl Entry {
    /// `None` if there is no such name.
    pub fn in_folder(folder: impl AsFd, name: &OsStr, is_own: bool) -> io::Result<Option<Self>> {
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
        let found = match rustix::fs::statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, wanted) {
            Err(Errno::NOENT) => return Ok(None),
            found => found?,
        };
        let nanos = |time: StatxTimestamp| i128::from(time.tv_sec) * 1_000_000_000 + i128::from(time.tv_nsec);
        let kind = FileType::from_raw_mode(found.stx_mode.into());
        Ok(Some(Self {
            kind,
            mode: u32::from(found.stx_mode) & 0o7777,
            uid: found.stx_uid,
            gid: found.stx_gid,
            size_bytes: if kind == FileType::Directory { 0 } else { found.stx_size },
            identity: is_own.then(|| (found.stx_ino, nanos(found.stx_btime))),
            modified_nanos: nanos(found.stx_mtime),
            changed_nanos: nanos(found.stx_ctime),
        }))
    }

    pub fn is_folder(&self) -> bool {
        self.kind == FileType::Directory
    }

    /// A link's content is its target.
    pub fn has_content(&self) -> bool {
        matches!(self.kind, FileType::RegularFile | FileType::Symlink)
    }

    pub fn has_attributes_of(&self, other: &Self) -> bool {
        (self.mode, self.uid, self.gid) == (other.mode, other.uid, other.gid)
    }
}

impl From<Entry> for FileState {
    fn from(Entry { kind, mode, uid, gid, size_bytes, .. }: Entry) -> Self {
        let kind = match kind {
            FileType::RegularFile => FileKind::File,
            FileType::Directory => FileKind::Directory,
            FileType::Symlink => FileKind::Symlink,
            _ => FileKind::Other,
        };
        Self { kind: kind.into(), mode, size_bytes, uid, gid }
    }
}

impl Folder {
    pub fn child(&self, name: &OsStr, entry: &Entry) -> io::Result<Self> {
        let open = |folder| open_beneath(folder, Path::new(name), OFlags::DIRECTORY);
        let own = self.own.as_ref().filter(|_| entry.identity.is_some());
        Ok(Self { seen: open(&self.seen)?, own: own.map(open).transpose()? })
    }
}

impl Tree {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let root_path = folder.join("root");
        Ok(Self { root: File::open(&root_path)?, root_path, disk: File::open(folder.join("disk")).ok() })
    }

    pub fn top(&self) -> io::Result<Folder> {
        Ok(Folder { seen: self.root.try_clone()?, own: self.on_disk("upper")? })
    }

    /// One of `CONTAINER_STORES`.
    pub fn store(&self, name: &str) -> io::Result<Option<Folder>> {
        Ok(self.on_disk(name)?.zip(self.on_disk(name)?).map(|(seen, own)| Folder { seen, own: Some(own) }))
    }

    fn on_disk(&self, name: &str) -> io::Result<Option<File>> {
        self.disk.as_ref().map(|disk| open_beneath(disk, Path::new(name), OFlags::DIRECTORY)).transpose()
    }

    /// The folder that holds an absolute path, and its name there. No link is followed.
    fn parent_of<'a>(&self, path: &'a Path) -> io::Result<(File, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).unwrap_or((path, OsStr::new(".")));
        let in_store = CONTAINER_STORES.iter().find_map(|(seen_at, folder)| {
            Some((self.disk.as_ref()?, Path::new(folder).join(parent.strip_prefix(seen_at).ok()?)))
        });
        let (top, within) = in_store.unwrap_or_else(|| (&self.root, relative(parent)));
        Ok((open_beneath(top, &within, OFlags::DIRECTORY)?, name))
    }

    /// `None` also if a link lies on the way.
    pub fn entry(&self, path: &Path) -> Option<Entry> {
        let (folder, name) = self.parent_of(path).ok()?;
        Entry::in_folder(folder, name, false).ok()?
    }

    pub fn content(&self, path: &Path, entry: &Entry) -> io::Result<Box<dyn Read>> {
        let (folder, name) = self.parent_of(path)?;
        content_in(&folder, name, entry)
    }

    pub fn read(&self, path: &Path, entry: &Entry) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.content(path, entry)?.read_to_end(&mut bytes).map(|_| bytes)
    }

    /// For a file that only helps to explain a change. `None` if it is missing, or larger than that.
    pub fn small_file(&self, path: &Path, max_bytes: u64) -> Option<Vec<u8>> {
        let entry = self.entry(path).filter(|entry| entry.kind == FileType::RegularFile)?;
        (entry.size_bytes <= max_bytes).then(|| self.read(path, &entry).ok())?
    }
}

/// Empty for anything but a file or a link.
pub fn content_in(folder: &File, name: &OsStr, entry: &Entry) -> io::Result<Box<dyn Read>> {
    Ok(match entry.kind {
        FileType::RegularFile => Box::new(open_beneath(folder, Path::new(name), OFlags::empty())?),
        FileType::Symlink => {
            Box::new(io::Cursor::new(rustix::fs::readlinkat(folder, name, [])?.into_bytes()))
        }
        _ => Box::new(io::empty()),
    })
}

/// It follows no link, and crosses into no other mount.
pub fn open_beneath(folder: &File, path: &Path, flags: OFlags) -> io::Result<File> {
    let how = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    Ok(rustix::fs::openat2(folder, path, flags | OFlags::CLOEXEC, Mode::empty(), how)?.into())
}

/// From the root, which is `.` itself.
pub fn relative(path: &Path) -> PathBuf {
    Path::new(".").join(path.strip_prefix("/").unwrap_or(path))
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn bytes_of(path: &Path) -> bytes::Bytes {
    path.as_os_str().as_bytes().to_vec().into()
}
