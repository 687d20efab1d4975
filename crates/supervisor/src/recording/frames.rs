//! The desktop's files. docs/replay.md gives their format.

use std::path::Path;

use bytes::{Buf, BufMut, Bytes};
use pols_api::{RecordingKind, Timestamp};
use pols_channel::{proto::DesktopFrame, strips};

use crate::recording::segment;

pub(super) const MAGIC: &[u8] = b"POLSFRM1";
pub(super) const MAX_PICTURE_BYTES: usize = crate::guest::PICTURE_BYTES;

pub struct Frame {
    /// `None` where nothing was recorded.
    pub jpeg: Option<Bytes>,
    /// From when it holds, and until when.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// The head and the latest of each strip. Empty while nothing is known.
#[derive(Default)]
pub(super) struct Picture {
    head: Bytes,
    strips: Vec<Bytes>,
}

/// A head starts the picture anew. With neither head nor strips, the recording is interrupted.
#[derive(Default)]
pub(super) struct Delta {
    head: Bytes,
    strips: Vec<(u16, Bytes)>,
}

impl Delta {
    /// `None` unless it can be nothing but a part of a JPEG.
    pub fn checked(frame: DesktopFrame) -> Option<Self> {
        // Copied, since each would otherwise keep its whole message in memory.
        let strip = |strip: pols_channel::proto::Strip| {
            Some((strip.index.try_into().ok()?, Bytes::copy_from_slice(&strip.data)))
                .filter(|_| strips::is_strip(&strip.data))
        };
        let strips = frame.strips.into_iter().map(strip).collect::<Option<Vec<_>>>()?;
        let fits = (1..=usize::from(u16::MAX)).contains(&strips.len());
        fits.then(|| Self { head: Bytes::copy_from_slice(&frame.head), strips })
    }

    pub fn encode(&self, at: Timestamp, into: &mut Vec<u8>) {
        into.put_i64(at.millis());
        put_sized(into, &self.head);
        into.put_u16(self.strips.len() as u16);
        for (index, data) in &self.strips {
            into.put_u16(*index);
            put_sized(into, data);
        }
    }

    /// `None` at the end, and at a record that a crash cut short.
    fn decode(from: &mut Bytes) -> Option<(Timestamp, Self)> {
        let (at, head) = (from.try_get_i64().ok()?.into(), take_sized(from)?);
        let strips =
            (0..from.try_get_u16().ok()?).map(|_| Some((from.try_get_u16().ok()?, take_sized(from)?)));
        Some((at, Self { head, strips: strips.collect::<Option<_>>()? }))
    }
}

fn put_sized(into: &mut Vec<u8>, data: &[u8]) {
    into.put_u32(data.len() as u32);
    into.put_slice(data);
}

fn take_sized(from: &mut Bytes) -> Option<Bytes> {
    let length = from.try_get_u32().ok()? as usize;
    (length <= from.len()).then(|| from.split_to(length))
}

impl Picture {
    /// `None` if the delta does not fit the picture.
    pub fn apply(&mut self, delta: &Delta) -> Option<()> {
        if delta.strips.is_empty() {
            *self = Self::default();
        } else if !delta.head.is_empty() {
            let rows = usize::from(strips::size(&delta.head)?.1).div_ceil(strips::ROWS);
            *self = Self { head: delta.head.clone(), strips: vec![Bytes::new(); rows] };
        }
        for (index, data) in &delta.strips {
            self.strips.get_mut(usize::from(*index))?.clone_from(data);
        }
        (self.strips.iter().map(Bytes::len).sum::<usize>() <= MAX_PICTURE_BYTES).then_some(())
    }

    pub fn whole(&self) -> Delta {
        Delta { head: self.head.clone(), strips: (0..).zip(self.strips.iter().cloned()).collect() }
    }

    fn jpeg(&self) -> Option<Bytes> {
        (!self.head.is_empty())
            .then(|| strips::join(&self.head, self.strips.iter().map(|strip| &**strip)).into())
    }
}

pub(super) fn at(folder: &Path, moment: Timestamp) -> Frame {
    let mut files = segment::list(folder);
    files.retain(|stored| stored.kind == RecordingKind::Desktop);
    let (earlier, later) = files.split_at(files.partition_point(|stored| stored.started_at <= moment));
    let content = earlier.last().and_then(|stored| std::fs::read(&stored.path).ok()).unwrap_or_default();
    let frame = seek(content.into(), moment);
    Frame { until: frame.until.or(later.first().map(|stored| stored.started_at)), ..frame }
}

fn seek(file: Bytes, moment: Timestamp) -> Frame {
    let mut rest = if file.starts_with(MAGIC) { file.slice(MAGIC.len()..) } else { Bytes::new() };
    let (mut picture, mut since, mut until) = (Picture::default(), None, None);
    while let Some((at, delta)) = Delta::decode(&mut rest) {
        if at > moment {
            until = Some(at);
            break;
        }
        if picture.apply(&delta).is_none() {
            picture = Picture::default();
        }
        since = Some(at);
    }
    Frame { jpeg: picture.jpeg(), since, until }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A picture of two strips at 10 ms, a change of the second at 20, and an interruption at 30.
    const FILE: &[u8] = b"POLSFRM1\
        \0\0\0\0\0\0\0\x0A\0\0\0\x0F\xFF\xD8\xFF\xC0\0\x07\x08\0\x20\0\x10\xFF\xDA\0\x02\0\x02\0\0\0\0\0\x01a\0\x01\0\0\0\x01b\
        \0\0\0\0\0\0\0\x14\0\0\0\0\0\x01\0\x01\0\0\0\x01c\
        \0\0\0\0\0\0\0\x1E\0\0\0\0\0\0";

    fn strips_at(file: &'static [u8], millis: i64) -> Option<Vec<u8>> {
        seek(file.into(), millis.into()).jpeg.map(|jpeg| jpeg[15..].to_vec())
    }

    #[test]
    fn a_stored_file_shows_each_moment_and_is_written_back_the_same() {
        assert_eq!([9, 30].map(|millis| strips_at(FILE, millis)), [None, None]);
        assert_eq!(strips_at(FILE, 19).unwrap(), b"a\xFF\xD0b\xFF\xD9");
        assert_eq!(strips_at(FILE, 20).unwrap(), b"a\xFF\xD0c\xFF\xD9");
        let (mut rest, mut written) = (Bytes::from(&FILE[MAGIC.len()..]), MAGIC.to_vec());
        while let Some((at, delta)) = Delta::decode(&mut rest) {
            delta.encode(at, &mut written);
        }
        assert_eq!(written, FILE);
    }

    #[test]
    fn a_file_that_is_cut_anywhere_shows_its_whole_frames() {
        let whole = [None, strips_at(FILE, 10), strips_at(FILE, 20)];
        assert!((0..FILE.len()).all(|length| whole.contains(&strips_at(&FILE[..length], 99))));
    }

    proptest::proptest! {
        #[test]
        fn a_damaged_file_shows_no_more_than_it_holds(damage in proptest::collection::vec((0..FILE.len(), 0..=u8::MAX), 1..6)) {
            let mut file = FILE.to_vec();
            damage.into_iter().for_each(|(at, byte)| file[at] = byte);
            let markers = 2 * usize::from(u16::MAX).div_ceil(strips::ROWS);
            proptest::prop_assert!(seek(file.into(), 25.into()).jpeg.is_none_or(|jpeg| jpeg.len() <= FILE.len() + markers));
        }
    }
}
