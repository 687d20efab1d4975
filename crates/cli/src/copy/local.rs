//! Makes folders, links and files on this machine, never through a link that stands in their place.

use std::{
    fs,
    io::{self, ErrorKind},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempPath;

pub fn make_folder(path: &Path, mode: u32) -> Result<()> {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, mode | 0o700);
    match builder.create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            // An earlier copy may have left a link here.
            let is_folder = fs::symlink_metadata(path)?.is_dir();
            ensure!(is_folder, "{} is a file or a link, not a folder. Move it away.", path.display());
            Ok(())
        }
        created => Ok(created?),
    }
}

#[cfg(unix)]
pub fn make_link(path: &Path, target: &Path) -> io::Result<()> {
    if fs::symlink_metadata(path).is_ok() {
        fs::remove_file(path)?;
    }
    std::os::unix::fs::symlink(target, path)
}

#[cfg(not(unix))]
pub fn make_link(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::Error::other("links are not copied to this system"))
}

/// Replaces a file or a link in one step when it is published. A device or a pipe is written to instead.
pub struct Draft<'a> {
    pub file: fs::File,
    temporary: Option<TempPath>,
    path: &'a Path,
}

impl<'a> Draft<'a> {
    pub fn new(path: &'a Path, mode: u32) -> Result<Self> {
        if fs::symlink_metadata(path).is_ok_and(|found| !found.is_file() && !found.is_symlink()) {
            return Ok(Self { file: fs::File::options().write(true).open(path)?, temporary: None, path });
        }
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
        let folder = path.parent().context("The destination is empty.")?;
        let made = builder.prefix(".pols-").tempfile_in(folder);
        ensure!(
            made.is_ok() || Path::new(".").join(folder).is_dir(),
            "There is no folder {}.",
            folder.display()
        );
        let (file, temporary) = made?.into_parts();
        Ok(Self { file, temporary: Some(temporary), path })
    }

    pub fn publish(self) -> io::Result<()> {
        drop(self.file);
        self.temporary.map_or(Ok(()), |temporary| temporary.persist(self.path).map_err(|error| error.error))
    }
}
