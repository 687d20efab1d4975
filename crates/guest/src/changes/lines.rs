//! The lines in which two versions of a text differ.

use std::time::{Duration, Instant};

use pols_channel::proto::{ChangeKind, FileChange, Hunk, NoLines};
use similar::{Algorithm, DiffTag};

use super::list::Item;
use super::tree::{Tree, bytes_of};
use crate::error::{Context, Result};

const CONTEXT_LINES: usize = 3;
/// After this, the differences are still right, but no longer the fewest.
const DIFF_TIME: Duration = Duration::from_secs(2);
pub const NO_NEWLINE: &str = "\\ No newline at end of file";

const FILE_BYTES: u64 = 8 << 20;
/// Of all the files of one list.
const READ_BYTES: u64 = 128 << 20;
const READ_TIME: Duration = Duration::from_secs(20);
const SHOWN_LINE_BYTES: usize = 2000;
/// What one answer shows, what it shows of a file that is alone, and of one among others. Each is lines and bytes.
const ALL_SHOWN: (usize, usize) = (20_000, 2 << 20);
const ALONE_SHOWN: (usize, usize) = (20_000, 640 << 10);
const AMONG_SHOWN: (usize, usize) = (2000, 128 << 10);

pub struct LineHunk<'a> {
    pub old: std::ops::Range<usize>,
    pub new: std::ops::Range<usize>,
    /// Each with its sign, and with its line end if it has one.
    pub lines: Vec<(u8, &'a [u8])>,
}

pub fn is_binary(content: &[u8]) -> bool {
    content.contains(&0)
}

pub fn hunks<'a>(old: &'a [u8], new: &'a [u8]) -> Vec<LineHunk<'a>> {
    let [old, new] = [old, new].map(|text| text.split_inclusive(|byte| *byte == b'\n').collect::<Vec<_>>());
    let edits =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + DIFF_TIME));
    // An edit's own place on the side that it leaves alone is not to be relied on, so both are counted here.
    let mut hunks: Vec<LineHunk<'a>> = Vec::new();
    let mut shift = 0_isize;
    for group in similar::group_diff_ops(edits, CONTEXT_LINES) {
        let mut lines = Vec::new();
        for (tag, before, after) in group.iter().map(|edit| edit.as_tag_tuple()) {
            let (sign, added) = if tag == DiffTag::Equal { (b' ', 0..0) } else { (b'-', after) };
            lines.extend(old[before].iter().map(|line| (sign, *line)));
            lines.extend(new[added].iter().map(|line| (b'+', *line)));
        }
        let count = |other: u8| lines.iter().filter(|(sign, _)| *sign != other).count();
        let old_start = group
            .iter()
            .map(|edit| edit.old_range())
            .find(|range| !range.is_empty())
            .map_or(0, |range| range.start);
        let new_start = old_start.saturating_add_signed(shift);
        let (old, new) = (old_start..old_start + count(b'+'), new_start..new_start + count(b'-'));
        shift += new.len() as isize - old.len() as isize;
        hunks.push(LineHunk { old, new, lines });
    }
    hunks
}

/// An absent side is empty.
pub fn contents(trees: &[Tree; 2], item: &Item) -> Result<[Vec<u8>; 2]> {
    let read = |side: usize| match item.side(side) {
        Some((path, entry)) => trees[side].read(path, &entry).cannot_on("read", path),
        None => Ok(Vec::new()),
    };
    Ok([read(0)?, read(1)?])
}

pub fn size_bytes(item: &Item) -> u64 {
    item.before.iter().chain(&item.after).map(|entry| entry.size_bytes).sum()
}

/// What is left for the files of one list.
pub struct LineBudget {
    wants_hunks: bool,
    is_alone: bool,
    shown: (usize, usize),
    read_bytes: u64,
    deadline: Instant,
}

impl LineBudget {
    pub fn new(wants_hunks: bool, items: usize) -> Self {
        let deadline = Instant::now() + READ_TIME;
        Self { wants_hunks, is_alone: items == 1, shown: ALL_SHOWN, read_bytes: READ_BYTES, deadline }
    }

    pub fn describe(&mut self, trees: &[Tree; 2], item: &Item) -> Result<FileChange> {
        let kind = match (item.before, item.after) {
            _ if item.old_path.is_some() => ChangeKind::Renamed,
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        let mut change = FileChange {
            path: bytes_of(&item.path),
            old_path: item.old_path.as_deref().map(bytes_of),
            change: kind.into(),
            before: item.before.map(Into::into),
            after: item.after.map(Into::into),
            ..FileChange::default()
        };
        let has_content = item.before.iter().chain(&item.after).any(|entry| entry.has_content());
        if has_content && !item.has_same_content {
            change.no_lines = self.add_lines(trees, item, &mut change)?.map(Into::into);
        }
        Ok(change)
    }

    /// Says why it added no hunks.
    fn add_lines(
        &mut self,
        trees: &[Tree; 2],
        item: &Item,
        change: &mut FileChange,
    ) -> Result<Option<NoLines>> {
        let size_bytes = size_bytes(item);
        if item.is_content_withheld {
            return Ok(Some(NoLines::Withheld));
        } else if size_bytes > FILE_BYTES {
            return Ok(Some(NoLines::TooLarge));
        } else if size_bytes > self.read_bytes || Instant::now() > self.deadline {
            return Ok(Some(NoLines::NoRoom));
        }
        self.read_bytes -= size_bytes;
        let [old, new] = contents(trees, item)?;
        if is_binary(&old) || is_binary(&new) {
            return Ok(Some(NoLines::Binary));
        }
        let hunks = hunks(&old, &new);
        let all = || hunks.iter().flat_map(|hunk| &hunk.lines);
        let count = |wanted: u8| all().filter(|(sign, _)| *sign == wanted).count().try_into().ok();
        (change.added_lines, change.removed_lines) = (count(b'+'), count(b'-'));
        if !self.wants_hunks {
            return Ok(None);
        }
        if all().count() > ALONE_SHOWN.0 {
            return Ok(Some(NoLines::TooLarge));
        }
        let hunks: Vec<Hunk> = hunks.iter().map(shown).collect();
        let all = || hunks.iter().flat_map(|hunk| &hunk.lines);
        let size = (all().count(), all().map(String::len).sum::<usize>());
        let fits = |(lines, bytes): (usize, usize)| size.0 <= lines && size.1 <= bytes;
        if !fits(ALONE_SHOWN) {
            return Ok(Some(NoLines::TooLarge));
        } else if !(self.is_alone || fits(AMONG_SHOWN) && fits(self.shown)) {
            return Ok(Some(NoLines::NoRoom));
        }
        self.shown = (self.shown.0 - size.0, self.shown.1 - size.1);
        change.hunks = hunks;
        Ok(None)
    }
}

fn shown(hunk: &LineHunk<'_>) -> Hunk {
    let mut lines = Vec::new();
    for (sign, line) in &hunk.lines {
        let bare = line.strip_suffix(b"\n");
        let text = String::from_utf8_lossy(bare.unwrap_or(line));
        let (kept, rest) = text.split_at(text.floor_char_boundary(SHOWN_LINE_BYTES));
        lines.push(format!("{}{kept}", char::from(*sign)));
        lines
            .extend((!rest.is_empty()).then(|| format!("\\ The line goes on for {} more bytes", rest.len())));
        lines.extend(bare.is_none().then(|| NO_NEWLINE.to_owned()));
    }
    let number = |start: usize| u32::try_from(start + 1).unwrap_or(u32::MAX);
    Hunk { old_start: number(hunk.old.start), new_start: number(hunk.new.start), lines }
}
