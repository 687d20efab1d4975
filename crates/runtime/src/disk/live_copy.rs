//! Copying a disk that is being written to.
//!
//! Random writes leave a disk with tens of thousands of extents. A reflink holds its writes back for about 20 µs
//! each, and even listing them takes 2 µs each. So it is copied in parts, and its writers wait only while the busy
//! parts catch up. The others are checked afterwards: a block that is still shared cannot have changed.

use std::{fs::File, ops::Range};

use anyhow::{Context, Result};
use rustix::{fs::SeekFrom, io::Errno};

use super::{BLOCK_BYTES, extents::Extents};
use crate::sys;

const EXTENTS_PER_PART: usize = 512;
/// After so many, writers wait for all the parts.
const SHORT_HOLDS: usize = 3;

pub struct LiveCopy<'a> {
    source: &'a File,
    copy: &'a File,
    parts: Vec<Part>,
}

struct Part {
    range: Range<u64>,
    /// The copy's extents. `None` until they are read again, and on a file system that does not tell.
    copied: Option<Extents>,
    is_busy: bool,
}

impl<'a> LiveCopy<'a> {
    pub fn begin(source: &'a File, copy: &'a File) -> Result<Self> {
        // Otherwise each small write to a shared block takes 128 KiB. Only XFS has the setting.
        let _ = sys::set_copy_on_write_size(source, BLOCK_BYTES);
        let length = source.metadata()?.len();
        let ranges = Extents::of(source)?.unwrap_or_default().parts(EXTENTS_PER_PART, length);
        copy.set_len(length)?;
        copy_ranges(source, copy, &ranges)?;
        // The first has the superblock, which a freeze writes.
        let part = |range: Range<u64>| Part { is_busy: range.start == 0, range, copied: None };
        Ok(Self { source, copy, parts: ranges.into_iter().map(part).collect() })
    }

    /// It was made in one step, so it holds one instant.
    pub fn is_atomic(&self) -> bool {
        self.parts.len() == 1
    }

    /// Makes it the disk as it was during the last call of `hold`, which must run its argument while nothing is written.
    pub fn finish(mut self, hold: impl Fn(&mut dyn FnMut() -> Result<()>) -> Result<()>) -> Result<()> {
        let (source, copy) = (self.source, self.copy);
        if !self.is_atomic() {
            self.read_copy()?;
            self.parts.iter_mut().try_for_each(|part| part.catch_up(source, copy))?;
        }
        for attempt in 0..=SHORT_HOLDS {
            self.read_copy()?;
            hold(&mut || {
                for part in &mut self.parts {
                    // A hole could be filled and punched again before the check, so holes are looked at now.
                    part.is_busy =
                        part.is_busy || attempt == SHORT_HOLDS || part.has_filled_a_hole(source)?;
                    if part.is_busy {
                        part.catch_up(source, copy)?;
                    }
                }
                Ok(())
            })?;
            let mut is_whole = true;
            for part in self.parts.iter_mut().filter(|part| !part.is_busy) {
                let present = Extents::within(source, part.range.clone())?;
                let pair = part.copied.as_ref().zip(present);
                part.is_busy = pair.is_none_or(|(copied, present)| copied.bytes_beyond(&present) > 0);
                is_whole &= !part.is_busy;
            }
            if is_whole {
                break;
            }
        }
        Ok(())
    }

    fn read_copy(&mut self) -> Result<()> {
        for part in self.parts.iter_mut().filter(|part| part.copied.is_none()) {
            part.copied = Extents::within(self.copy, part.range.clone())?;
        }
        Ok(())
    }
}

impl Part {
    fn catch_up(&mut self, source: &File, copy: &File) -> Result<()> {
        let changed = match Extents::within(source, self.range.clone())?.zip(self.copied.as_ref()) {
            Some((present, copied)) => present.differences(copied),
            None => vec![self.range.clone()],
        };
        if !changed.is_empty() {
            (self.is_busy, self.copied) = (true, None);
        }
        copy_ranges(source, copy, &changed)
    }

    fn has_filled_a_hole(&self, source: &File) -> Result<bool> {
        let Some(copied) = &self.copied else { return Ok(true) };
        for hole in copied.holes(self.range.clone()) {
            match rustix::fs::seek(source, SeekFrom::Data(hole.start)) {
                Err(Errno::NXIO) => break,
                data if data? < hole.end => return Ok(true),
                _ => {}
            }
        }
        Ok(false)
    }
}

fn copy_ranges(source: &File, copy: &File, ranges: &[Range<u64>]) -> Result<()> {
    ranges
        .iter()
        .try_for_each(|range| sys::clone_range(copy, source, range.clone()))
        .context("cannot copy the disk")
}
