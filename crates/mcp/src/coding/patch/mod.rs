//! What a patch does to each file, and where its hunks fit.
//!
//! The parsers are ours because models miscount a unified diff's lines and also write a format of their own, and the
//! libraries refuse both.

mod envelope;
#[cfg(test)]
mod tests;
mod unified;

use pols_api::FileMode;

use super::text::{Line, TextFile, check_lines, nearest};
use crate::call::{Failure, Result};

const NAMED_PLACES: usize = 5;
/// How often a file may be gone through in looking for its hunks, besides what any small one may cost.
const PASSES: usize = 100;
const FREE_BYTES: usize = 1 << 20;
const TOO_MUCH_WORK: &str =
    "takes too long to find. Give the hunks their line numbers, or send them in parts.";

#[derive(Default)]
pub struct FilePatch {
    /// `None` for a new file.
    pub from: Option<String>,
    /// `None` for one that is deleted.
    pub to: Option<String>,
    pub is_copy: bool,
    /// It deletes the file without listing its lines.
    pub deletes_unseen: bool,
    pub mode: Option<FileMode>,
    pub hunks: Vec<Hunk>,
}

#[derive(Default)]
pub struct Hunk {
    /// The index of its first line in the old file, if the patch says.
    start: Option<usize>,
    /// Lines that come before it, such as the start of its class and of its function.
    anchors: Vec<String>,
    /// Each with its mark: a space, a minus or a plus.
    lines: Vec<(char, String)>,
    is_at_end: bool,
    old_lacks_line_end: bool,
    new_lacks_line_end: bool,
}

pub fn parse(patch: &str) -> Result<Vec<FilePatch>> {
    check_lines(patch)?;
    let lines: Vec<&str> = patch.trim_start_matches('\u{feff}').lines().collect();
    if lines.len() == 1 && lines[0].contains('\r') {
        return Err(Failure::new("Its lines end in carriage returns. End them in line feeds."));
    }
    let first = lines.iter().position(|line| line.starts_with("*** Begin Patch") || unified::is_header(line));
    let files = match first {
        Some(first) if lines[first].starts_with("***") => envelope::parse(&lines, first + 1)?,
        _ => unified::parse(&lines)?,
    };
    if files.is_empty() {
        return Err(Failure::new(
            "It names no file. Give a unified diff, with `--- a/PATH` and `+++ b/PATH` before each file's `@@` hunks.",
        ));
    }
    Ok(files)
}

fn fault(index: usize, what: &str) -> Failure {
    Failure::new(format!("Line {} of the patch {what}.", index + 1))
}

impl Hunk {
    /// Says whether it is a line of a hunk. Editors strip the space of an empty one.
    fn push(&mut self, line: &str) -> bool {
        let mut chars = line.chars();
        let mark = chars.next().unwrap_or(' ');
        let is_line = " -+".contains(mark);
        self.lines.extend(is_line.then(|| (mark, chars.as_str().to_owned())));
        is_line
    }

    fn side(&self, without: char) -> Vec<&str> {
        self.lines.iter().filter(|(mark, _)| *mark != without).map(|(_, text)| text.as_str()).collect()
    }

    /// The index at which it fits, from `from` on. The hunk before it was `shift` lines from where it said.
    fn locate(&self, search: &mut Search<'_>, mut from: usize, shift: isize) -> Located<usize> {
        let lines = search.lines;
        let mut rival = None;
        for (nth, anchor) in self.anchors.iter().enumerate() {
            from = search
                .anchor(anchor, from)?
                .ok_or_else(|| format!("comes after {anchor:?}, which is not there."))?;
            if nth == 0 {
                rival = search.anchor(anchor, from + 1)?;
            }
        }
        let said = self.start.map(|start| start.saturating_add_signed(shift));
        let old: Vec<&str> = self.side('+').iter().map(|text| text.trim_start_matches('\u{feff}')).collect();
        if old.is_empty() {
            let place = said.unwrap_or(if self.anchors.is_empty() { lines.len() } else { from + 1 });
            let is_sure =
                (from..=lines.len()).contains(&place) && (said.is_none() || shift == 0) && rival.is_none();
            return is_sure.then_some(place).ok_or_else(|| "has no context to place it by. Add some.".into());
        }
        let mut fits = |start: usize| {
            Located::Ok(search.has(&old, start)? && (!self.is_at_end || start + old.len() == lines.len()))
        };
        if let Some(said) = said.filter(|&said| said >= from)
            && fits(said)?
        {
            return Ok(said);
        }
        let mut places = Vec::new();
        for start in from..lines.len() {
            // After an anchor the first place counts, unless the anchor comes again and has one too.
            let is_ruled_out =
                !self.anchors.is_empty() && !places.is_empty() && rival.is_none_or(|rival| start < rival);
            if places.len() == NAMED_PLACES || (is_ruled_out && rival.is_none()) {
                break;
            }
            if !is_ruled_out && fits(start)? {
                places.push(start);
            }
        }
        match places[..] {
            [] => Err(format!("does not fit.{}", nearest(lines, &old))),
            [only] => Ok(only),
            _ => {
                let numbers: Vec<_> = places.iter().map(|index| (index + 1).to_string()).collect();
                Err(format!("fits in several places, on lines {}. Give it more context.", numbers.join(", ")))
            }
        }
    }
}

/// An error completes "Hunk 2 …".
type Located<T> = std::result::Result<T, String>;

/// A file's lines, and how much more of them may be compared.
struct Search<'a> {
    lines: &'a [Line],
    allowed_bytes: usize,
}

impl<'a> Search<'a> {
    fn line(&mut self, index: usize) -> Located<Option<&'a str>> {
        let text = self.lines.get(index).map(|line| line.text.as_str());
        self.allowed_bytes =
            self.allowed_bytes.checked_sub(text.map_or(0, str::len) + 1).ok_or(TOO_MUCH_WORK)?;
        Ok(text)
    }

    fn has(&mut self, wanted: &[&str], start: usize) -> Located<bool> {
        for (nth, text) in wanted.iter().enumerate() {
            if self.line(start.saturating_add(nth))? != Some(text) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The first line from `from` on that starts with these whole words.
    fn anchor(&mut self, anchor: &str, from: usize) -> Located<Option<usize>> {
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
        for index in from..self.lines.len() {
            let rest = self.line(index)?.and_then(|line| line.trim_start().strip_prefix(anchor));
            if rest.is_some_and(|rest| !(anchor.ends_with(is_in_word) && rest.starts_with(is_in_word))) {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

impl FilePatch {
    /// Changes nothing unless every hunk fits.
    pub fn apply(&self, file: &mut TextFile) -> Result<()> {
        let (mut result, mut next, mut shift) = (Vec::new(), 0, 0);
        let bytes: usize = file.lines.iter().map(|line| line.text.len() + 1).sum();
        let mut search = Search { lines: &file.lines, allowed_bytes: FREE_BYTES + PASSES * bytes };
        let mut ends_with_line_end = file.lines.last().is_none_or(|line| !line.end.is_empty());
        for (index, hunk) in self.hunks.iter().enumerate() {
            let start = hunk.locate(&mut search, next, shift);
            let start = start.map_err(|fault| Failure::new(format!("Hunk {} {fault}", index + 1)))?;
            shift = hunk.start.map_or(0, |said| start.wrapping_sub(said).cast_signed());
            result.extend_from_slice(&file.lines[next..start]);
            next = start;
            for (mark, text) in &hunk.lines {
                if *mark == '+' {
                    file.check_addition(text)?;
                    // A diff shows the byte order mark as part of the first line, and the file keeps its own.
                    let text = if result.is_empty() && self.from.is_some() {
                        text.trim_start_matches('\u{feff}')
                    } else {
                        text
                    };
                    result.push(Line {
                        text: text.to_owned(),
                        end: file.line_end_near(next.saturating_sub(1)),
                    });
                } else {
                    result.extend((*mark == ' ').then(|| file.lines[next].clone()));
                    next += 1;
                }
            }
            if hunk.old_lacks_line_end || hunk.new_lacks_line_end {
                ends_with_line_end = !hunk.new_lacks_line_end;
            }
        }
        result.extend_from_slice(&file.lines[next..]);
        let usual_end = file.line_end_near(file.lines.len());
        result.iter_mut().filter(|line| line.end.is_empty()).for_each(|line| line.end = usual_end);
        result.last_mut().into_iter().filter(|_| !ends_with_line_end).for_each(|last| last.end = "");
        file.lines = result;
        Ok(())
    }
}
