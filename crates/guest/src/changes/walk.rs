//! Compares two states of a disk. It reads no part of the image that both leave alone, and no file whose
//! inode is as it was.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::Dir;

use super::tree::{CONTAINER_STORES, Entry, Folder, Tree, content_in};
use crate::error::{Context, Result};

/// Each level holds four descriptors.
const MAX_DEPTH: usize = 200;
const MAX_PATH_BYTES: usize = 4000;
const MAX_FOLDER_ENTRIES: usize = 1_000_000;
const COMPARED_BYTES: u64 = 256 << 10;

/// A folder that has come is given before what is in it, and one that has gone after.
#[derive(Clone)]
pub struct Change {
    pub path: PathBuf,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    pub has_same_content: bool,
    /// Other changes tell of it: it is a folder that came or went with what is in it.
    pub is_implied: bool,
}

pub struct Walk<'a> {
    /// Only these, what is in them, and what comes or goes on the way to them.
    pub wanted: &'a [PathBuf],
    pub skipped: &'a [PathBuf],
    /// A file that changed later can have changed again within one tick of the clock, so its content is compared.
    pub settled_nanos: i128,
    pub deadline: Instant,
    pub is_complete: bool,
    pub found: &'a mut dyn FnMut(Change) -> Result<()>,
}

/// What a folder's listing says of a name.
#[derive(Clone, Copy)]
enum Listed {
    Own(Entry),
    /// The number of its inode there.
    InImage(u64),
}

type Sides<T> = [Option<T>; 2];
type Listing = BTreeMap<OsString, Sides<Listed>>;

impl<'a> Walk<'a> {
    pub fn new(
        wanted: &'a [PathBuf],
        settled_unix_millis: i64,
        seconds: u32,
        found: &'a mut dyn FnMut(Change) -> Result<()>,
    ) -> Self {
        Self {
            wanted,
            skipped: &[],
            settled_nanos: i128::from(settled_unix_millis) * 1_000_000,
            deadline: Instant::now() + Duration::from_secs(seconds.into()),
            is_complete: true,
            found,
        }
    }

    pub fn run(&mut self, [before, after]: &[Tree; 2]) -> Result<()> {
        let top = [Some(before.top().cannot("open a disk")?), Some(after.top().cannot("open a disk")?)];
        self.whole_folder(Path::new("/"), &top)?;
        for (path, name) in CONTAINER_STORES {
            let stores =
                [before.store(name).cannot_on("open", path)?, after.store(name).cannot_on("open", path)?];
            self.whole_folder(Path::new(path), &stores)?;
        }
        Ok(())
    }

    fn whole_folder(&mut self, path: &Path, folders: &Sides<Folder>) -> Result<()> {
        let Some(is_wanted) = self.interest_in(path, false) else { return Ok(()) };
        let listing = self.list(path, folders)?;
        self.entries(path, folders, listing, is_wanted)
    }

    /// False for a path that only leads to one that is wanted.
    fn interest_in(&self, path: &Path, is_in_wanted: bool) -> Option<bool> {
        if self.skipped.iter().any(|skipped| path.starts_with(skipped)) {
            return None;
        }
        let is_wanted = is_in_wanted || self.wanted.iter().any(|wanted| path.starts_with(wanted));
        (is_wanted || self.wanted.iter().any(|wanted| wanted.starts_with(path))).then_some(is_wanted)
    }

    fn list(&mut self, path: &Path, [before, after]: &Sides<Folder>) -> Result<Listing> {
        let is_too_deep = path.as_os_str().len() > MAX_PATH_BYTES || path.iter().count() > MAX_DEPTH;
        if is_too_deep || Instant::now() > self.deadline {
            self.is_complete = false;
            return Ok(Listing::new());
        }
        // The disks are cold, so each side waits for its own.
        let sides = std::thread::scope(|scope| {
            let has_own = before.as_ref().is_some_and(|folder| folder.own.is_some());
            let other = has_own.then(|| scope.spawn(|| names_in(before.as_ref())));
            let after = names_in(after.as_ref());
            let before = match other {
                Some(other) => other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                None => names_in(before.as_ref()),
            };
            io::Result::Ok([before?, after?])
        });
        let (sides, mut listing) = (sides.cannot_on("list", path)?, Listing::new());
        if sides.iter().any(|names| names.len() > MAX_FOLDER_ENTRIES) {
            self.is_complete = false;
            return Ok(listing);
        }
        for (side, names) in sides.into_iter().enumerate() {
            names
                .into_iter()
                .for_each(|(name, listed)| listing.entry(name).or_default()[side] = Some(listed));
        }
        Ok(listing)
    }

    fn entries(
        &mut self,
        parent: &Path,
        folders: &Sides<Folder>,
        mut listing: Listing,
        is_wanted: bool,
    ) -> Result<()> {
        // If time runs out, it does so elsewhere.
        let home = parent.parent().is_none().then(|| listing.remove_entry(OsStr::new("home"))).flatten();
        for (name, listed) in home.into_iter().chain(listing) {
            if matches!(listed, [Some(Listed::InImage(one)), Some(Listed::InImage(other))] if one == other) {
                continue;
            }
            let path = parent.join(&name);
            let is_store = CONTAINER_STORES.iter().any(|(store, _)| path.as_os_str() == *store);
            let Some(is_wanted) = self.interest_in(&path, is_wanted).filter(|_| !is_store) else { continue };
            let entry = |side: usize| match (listed[side], &folders[side]) {
                (Some(Listed::Own(entry)), _) => Ok(Some(entry)),
                (Some(_), Some(folder)) => {
                    Entry::in_folder(&folder.seen, &name, false).cannot_on("look at", &path)
                }
                _ => Ok(None),
            };
            match [entry(0)?, entry(1)?] {
                [Some(before), Some(after)] if before.is_folder() != after.is_folder() => {
                    self.pair(&path, folders, [Some(before), None], is_wanted)?;
                    self.pair(&path, folders, [None, Some(after)], is_wanted)?;
                }
                entries => self.pair(&path, folders, entries, is_wanted)?,
            }
        }
        Ok(())
    }

    /// Both entries are folders, or neither is.
    fn pair(
        &mut self,
        path: &Path,
        parents: &Sides<Folder>,
        entries: Sides<Entry>,
        is_wanted: bool,
    ) -> Result<()> {
        let ([before, after], name) = (entries, path.file_name().unwrap_or_default());
        let mut change =
            Change { path: path.to_owned(), before, after, has_same_content: false, is_implied: false };
        let has_same_attributes =
            before.zip(after).is_some_and(|(before, after)| before.has_attributes_of(&after));
        if !entries.iter().flatten().any(Entry::is_folder) {
            if let (Some(entries), [Some(old), Some(new)]) = (before.zip(after), parents) {
                let is_same = self.is_same_content([old, new], name, entries.into());
                change.has_same_content = is_same.cannot_on("compare", path)?;
            }
            return if change.has_same_content && has_same_attributes {
                Ok(())
            } else {
                (self.found)(change)
            };
        }
        let open = |side: usize| {
            let folder =
                parents[side].as_ref().zip(entries[side]).map(|(parent, entry)| parent.child(name, &entry));
            folder.transpose().cannot_on("open", path)
        };
        let folders = [open(0)?, open(1)?];
        let listing = self.list(path, &folders)?;
        change.has_same_content = before.is_some() && after.is_some();
        change.is_implied = !change.has_same_content && !listing.is_empty();
        if after.is_some() && !has_same_attributes && (is_wanted || before.is_none()) {
            (self.found)(change.clone())?;
        }
        self.entries(path, &folders, listing, is_wanted)?;
        if after.is_none() { (self.found)(change) } else { Ok(()) }
    }

    /// Once time is up, what would have to be read counts as changed.
    fn is_same_content(
        &mut self,
        folders: [&Folder; 2],
        name: &OsStr,
        [before, after]: [Entry; 2],
    ) -> io::Result<bool> {
        if (before.kind, before.size_bytes) != (after.kind, after.size_bytes) {
            return Ok(false);
        }
        if before == after && before.identity.is_some() && before.changed_nanos < self.settled_nanos {
            return Ok(true);
        }
        let mut contents =
            [content_in(&folders[0].seen, name, &before)?, content_in(&folders[1].seen, name, &after)?];
        while Instant::now() <= self.deadline {
            let mut pieces = [Vec::new(), Vec::new()];
            for (content, piece) in contents.iter_mut().zip(&mut pieces) {
                piece.reserve(COMPARED_BYTES.min(before.size_bytes) as usize);
                content.take(COMPARED_BYTES).read_to_end(piece)?;
            }
            if pieces[0] != pieces[1] || pieces[0].is_empty() {
                return Ok(pieces[0] == pieces[1]);
            }
        }
        self.is_complete = false;
        Ok(false)
    }
}

fn names_in(folder: Option<&Folder>) -> io::Result<Vec<(OsString, Listed)>> {
    let (Some(folder), mut names) = (folder, Vec::new()) else { return Ok(Vec::new()) };
    for entry in Dir::read_from(&folder.seen)?.take(MAX_FOLDER_ENTRIES + 3) {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            let own = folder.own.as_ref().map(|own| Entry::in_folder(own, name, true)).transpose()?.flatten();
            names.push((name.to_owned(), own.map_or(Listed::InImage(entry.ino()), Listed::Own)));
        }
    }
    Ok(names)
}
