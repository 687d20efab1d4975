//! Where a disk file's blocks lie. Two files that have a block in the same place share it.

use std::{fs::File, io, ops::Range};

use crate::sys::{self, Extent};

const LAST: u32 = 0x1;
/// It has a place and no data, so it reads as a hole does.
const UNWRITTEN: u32 = 0x800;
/// With any other flag, as for compressed data, a place says nothing of the content.
const PLAIN: u32 = LAST | 0x1000 | 0x2000;

/// In order, and without holes.
#[derive(Default)]
pub struct Extents(Vec<Extent>);

impl Extents {
    /// `None` on a file system that does not tell.
    pub fn of(file: &File) -> io::Result<Option<Self>> {
        Self::within(file, 0..file.metadata()?.len())
    }

    pub fn within(file: &File, range: Range<u64>) -> io::Result<Option<Self>> {
        match read(file, range) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(None),
            read => read.map(|all| Some(Self(all))),
        }
    }

    /// Splits a file of this length into ranges that each have so many extents.
    pub fn parts(&self, extents_each: usize, length: u64) -> Vec<Range<u64>> {
        let cuts = self.0.iter().step_by(extents_each).skip(1).map(|extent| extent.logical);
        let cuts: Vec<u64> = [0].into_iter().chain(cuts).chain([length]).collect();
        cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    /// What lies between them, in the range that they were read from.
    pub fn holes(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let starts =
            [range.start].into_iter().chain(self.0.iter().map(|extent| extent.logical + extent.length));
        let ends = self.0.iter().map(|extent| extent.logical).chain([range.end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|hole| !hole.is_empty())
    }

    /// The ranges that the two files do not share, in order.
    pub fn differences(&self, other: &Self) -> Vec<Range<u64>> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        self.compare(other, |range, _| match ranges.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => ranges.push(range),
        });
        ranges
    }

    /// How much of this file's data the other lacks.
    pub fn bytes_beyond(&self, other: &Self) -> u64 {
        let mut bytes = 0;
        self.compare(other, |range, has_data| bytes += if has_data { range.end - range.start } else { 0 });
        bytes
    }

    /// Gives each range that differs, and whether this file has data there.
    fn compare(&self, other: &Self, mut differs: impl FnMut(Range<u64>, bool)) {
        let (mut own, mut others, mut at) = (&self.0[..], &other.0[..], 0);
        while !(own.is_empty() && others.is_empty()) {
            let ((place, end), (other_place, other_end)) = (place_of(own, at), place_of(others, at));
            let end = end.min(other_end);
            let is_shared = match (place, other_place) {
                (Some(one), Some(another)) => one.is_some() && one == another,
                (one, another) => one.is_none() && another.is_none(),
            };
            if !is_shared {
                differs(at..end, place.is_some());
            }
            at = end;
            for extents in [&mut own, &mut others] {
                while extents.first().is_some_and(|extent| extent.logical + extent.length <= at) {
                    *extents = &extents[1..];
                }
            }
        }
    }
}

/// Where the byte `at` lies and how far that holds. The place is `None` in a hole, and `Some(None)` if unknown.
fn place_of(extents: &[Extent], at: u64) -> (Option<Option<u64>>, u64) {
    match extents.first() {
        None => (None, u64::MAX),
        Some(next) if at < next.logical => (None, next.logical),
        Some(extent) => {
            let place = (extent.flags & !PLAIN == 0).then_some(extent.physical + (at - extent.logical));
            (Some(place), extent.logical + extent.length)
        }
    }
}

fn read(file: &File, Range { mut start, end }: Range<u64>) -> io::Result<Vec<Extent>> {
    let mut all = Vec::new();
    while start < end {
        let batch = sys::extents(file, start..end)?;
        let Some(last) = batch.last().copied() else { break };
        for mut extent in batch.into_iter().filter(|extent| extent.flags & UNWRITTEN == 0) {
            // One that crosses an end of the range may come whole.
            let (from, to) = (extent.logical.max(start), (extent.logical + extent.length).min(end));
            extent.physical += from - extent.logical;
            (extent.logical, extent.length) = (from, to.saturating_sub(from));
            all.push(extent);
        }
        start = if last.flags & LAST == 0 { last.logical + last.length } else { end };
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extents(list: &[(u64, u64, u64, u32)]) -> Extents {
        let extent = |&(logical, physical, length, flags)| Extent::new(logical, physical, length, flags);
        Extents(list.iter().map(extent).collect())
    }

    #[test]
    fn only_blocks_in_another_place_or_on_one_side_differ() {
        let old = extents(&[(0, 100, 10, 0), (20, 200, 5, 0)]);
        let new = extents(&[(0, 100, 4, 0), (4, 900, 2, 0), (6, 106, 4, 0), (10, 300, 3, LAST)]);
        assert_eq!(old.differences(&new), [4..6, 10..13, 20..25]);
        assert_eq!((old.bytes_beyond(&new), new.bytes_beyond(&old)), (7, 5));
        assert_eq!(new.differences(&new), []);
    }

    #[test]
    fn compressed_data_never_counts_as_shared() {
        let compressed = extents(&[(0, 100, 10, 0x8)]);
        assert_eq!(compressed.bytes_beyond(&compressed), 10);
    }

    #[test]
    fn parts_cover_the_whole_file() {
        let file = extents(&[(3, 0, 1, 0), (5, 0, 1, 0), (7, 0, 1, 0), (9, 0, 1, 0), (11, 0, 1, 0)]);
        assert_eq!(file.parts(2, 50), [0..7, 7..11, 11..50]);
        assert_eq!(Vec::from_iter(file.holes(3..50)), [4..5, 6..7, 8..9, 10..11, 12..50]);
        assert_eq!(Extents::default().parts(2, 50).len(), 1);
    }
}
