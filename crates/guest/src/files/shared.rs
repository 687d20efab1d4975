//! Files that have another name: a hard link, or a mount in a container. Those would keep the old content if a
//! new file were renamed over them.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

/// The last part of each path that is mounted, or mounted on. Taking another file of that name for one does no harm.
pub struct MountedNames(HashSet<OsString>);

impl MountedNames {
    /// It takes root to tell the namespaces apart.
    pub fn read() -> Self {
        let (mut namespaces, mut names) = (HashSet::new(), HashSet::new());
        for process in fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path()) {
            if !fs::read_link(process.join("ns/mnt")).is_ok_and(|namespace| namespaces.insert(namespace)) {
                continue;
            }
            let table = fs::read(process.join("mountinfo")).unwrap_or_default();
            for line in String::from_utf8_lossy(&table).lines() {
                let paths = line.split(' ').skip(3).take(2).map(|path| path.replace("\\040", " "));
                names.extend(paths.filter_map(|path| Path::new(&path).file_name().map(Into::into)));
            }
        }
        Self(names)
    }

    pub fn has_other_names(&self, path: &Path, file: &Metadata) -> bool {
        file.nlink() > 1 || path.file_name().is_some_and(|name| self.0.contains(name))
    }
}

/// Gives `target` the content of `draft`. A full disk is found before anything changes.
pub fn overwrite(target: &mut File, draft: &mut File) -> io::Result<()> {
    let length = draft.metadata()?.len();
    match fallocate(&target, FallocateFlags::KEEP_SIZE, 0, length.max(1)) {
        Ok(()) | Err(Errno::OPNOTSUPP) => {}
        Err(error) => return Err(error.into()),
    }
    draft.rewind()?;
    io::copy(draft, target)?;
    target.set_len(length)
}
