//! Opens files for a watcher. A path is resolved one name at a time, so that the rules hold for every
//! folder and symlink on the way, and no rename can swap a file in between the check and the open.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, openat, readlinkat};
use rustix::io::Errno;
use wildmatch::WildMatch;

/// As in Linux.
const MAX_SYMLINKS: usize = 40;
const OTHERS_READ: u32 = 0o004;
const OTHERS_READ_AND_ENTER: u32 = 0o005;

pub struct Confinement {
    home: PathBuf,
    withheld_names: Vec<WildMatch>,
    withheld_home_names: Vec<WildMatch>,
}

impl Confinement {
    pub fn new(home: &Path, withheld_names: &[String], withheld_home_names: &[String]) -> Self {
        let patterns =
            |names: &[String]| names.iter().map(|name| WildMatch::new_case_insensitive(name)).collect();
        Self {
            home: home.to_owned(),
            withheld_names: patterns(withheld_names),
            withheld_home_names: patterns(withheld_home_names),
        }
    }

    pub fn open(&self, path: &Path, flags: OFlags) -> io::Result<File> {
        let home = File::from(rustix::fs::open(&self.home, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
        let mut folders = Vec::new();
        let mut names = self.names_beneath_home(path)?;
        let mut symlinks = 0;
        while let Some(name) = names.pop_front() {
            if name == ".." {
                folders.pop().ok_or_else(|| self.outside())?;
                continue;
            }
            self.check_name(&name, folders.is_empty())?;
            let folder = folders.last().unwrap_or(&home);
            let entry = open_in(folder, &name, OFlags::PATH)?;
            let is_last = names.is_empty();
            if entry.metadata()?.is_symlink() && !(is_last && flags.contains(OFlags::NOFOLLOW)) {
                symlinks += 1;
                if symlinks > MAX_SYMLINKS {
                    return Err(Errno::LOOP.into());
                }
                let target = PathBuf::from(OsStr::from_bytes(readlinkat(&entry, c"", [])?.as_bytes()));
                if target.is_absolute() {
                    folders.clear();
                }
                names = self.names_beneath_home(&target)?.into_iter().chain(names).collect();
                continue;
            }
            let entry = if is_last { open_in(folder, &name, flags)? } else { entry };
            check_metadata(&name, &entry.metadata()?)?;
            if is_last {
                return Ok(entry);
            }
            folders.push(entry);
        }
        open_in(folders.last().unwrap_or(&home), OsStr::new("."), flags)
    }

    /// Whether a listing of `folder` shows this entry.
    pub fn shows(&self, folder: &Metadata, name: &OsStr, entry: &Metadata) -> io::Result<bool> {
        let home = self.home.metadata()?;
        let is_in_home = (folder.dev(), folder.ino()) == (home.dev(), home.ino());
        Ok(self.check_name(name, is_in_home).is_ok() && check_metadata(name, entry).is_ok())
    }

    fn names_beneath_home(&self, path: &Path) -> io::Result<VecDeque<OsString>> {
        let relative = if path.is_absolute() {
            path.strip_prefix(&self.home).map_err(|_| self.outside())?
        } else {
            path
        };
        Ok(relative.iter().filter(|name| *name != ".").map(OsStr::to_owned).collect())
    }

    fn check_name(&self, name: &OsStr, is_in_home: bool) -> io::Result<()> {
        let text = name.to_string_lossy();
        let home_names = self.withheld_home_names.iter().filter(|_| is_in_home);
        if self.withheld_names.iter().chain(home_names).any(|pattern| pattern.matches(&text)) {
            return Err(withheld(name, "files of that name can hold credentials"));
        }
        Ok(())
    }

    fn outside(&self) -> io::Error {
        let cause = format!("watchers see only what is in {}", self.home.display());
        io::Error::new(io::ErrorKind::PermissionDenied, cause)
    }
}

fn open_in(folder: &File, name: &OsStr, flags: OFlags) -> io::Result<File> {
    Ok(openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?.into())
}

fn check_metadata(name: &OsStr, metadata: &Metadata) -> io::Result<()> {
    let needed = if metadata.is_dir() { OTHERS_READ_AND_ENTER } else { OTHERS_READ };
    if metadata.mode() & needed != needed {
        let mode = metadata.mode() & 0o777;
        return Err(withheld(name, &format!("its mode, {mode:04o}, does not let others read it")));
    }
    // Finding a file's other names would take a walk of the whole disk.
    if !metadata.is_dir() && metadata.nlink() > 1 {
        return Err(withheld(name, "it is a hard link, and its other name may be a withheld one"));
    }
    Ok(())
}

fn withheld(name: &OsStr, reason: &str) -> io::Error {
    let cause = format!(
        "{} is withheld from watchers because {reason}; ask someone who controls the sandbox",
        name.display()
    );
    io::Error::new(io::ErrorKind::PermissionDenied, cause)
}
