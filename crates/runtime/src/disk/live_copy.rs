//! Copying a disk that is being written to.
//!
//! A reflink holds the disk's writes back for about 20 µs an extent, and random writes leave a disk with tens of
//! thousands. So it is copied in parts, and only what has changed meanwhile is copied while its writers wait.

use std::{fs::File, ops::Range};

use anyhow::{Context, Result};

use super::{BLOCK_BYTES, extents::Extents};
use crate::sys;

const EXTENTS_PER_PART: usize = 512;

pub struct LiveCopy<'a> {
    source: &'a File,
    copy: &'a File,
    /// It was made in one step, so it holds one instant.
    pub is_atomic: bool,
}

impl<'a> LiveCopy<'a> {
    pub fn begin(source: &'a File, copy: &'a File) -> Result<Self> {
        // Otherwise each small write to a shared block takes 128 KiB. Only XFS has the setting.
        let _ = sys::set_copy_on_write_size(source, BLOCK_BYTES);
        let length = source.metadata()?.len();
        let parts = Extents::of(source)?.unwrap_or_default().parts(EXTENTS_PER_PART, length);
        copy.set_len(length)?;
        let live = Self { source, copy, is_atomic: parts.len() == 1 };
        live.copy_ranges(parts).map(|()| live)
    }

    /// Copies what has changed since. `hold` must run its argument while nothing is written.
    pub fn finish(&self, hold: impl FnOnce(&dyn Fn() -> Result<()>) -> Result<()>) -> Result<()> {
        if !self.is_atomic {
            self.catch_up(Extents::of(self.copy)?.as_ref())?;
        }
        let copied = Extents::of(self.copy)?;
        hold(&|| self.catch_up(copied.as_ref()))
    }

    fn catch_up(&self, copied: Option<&Extents>) -> Result<()> {
        let present = copied.map(|copied| Extents::like(self.source, copied)).transpose()?.flatten();
        match present.zip(copied) {
            Some((present, copied)) => self.copy_ranges(present.differences(copied)),
            None => rustix::fs::ioctl_ficlone(self.copy, self.source).context("cannot copy the disk"),
        }
    }

    fn copy_ranges(&self, ranges: Vec<Range<u64>>) -> Result<()> {
        let copy = |range| sys::clone_range(self.copy, self.source, range);
        ranges.into_iter().try_for_each(copy).context("cannot copy the disk")
    }
}
