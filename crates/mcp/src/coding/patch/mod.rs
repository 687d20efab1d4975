//! What a patch does to each file, and where its hunks fit.
//!
//! The parsers are ours because models miscount a unified diff's lines and also write a format of their own, and the
//! libraries refuse both.

mod envelope;
#[cfg(test)]
mod tests;
mod unified;

use pols_api::FileMode;

use super::text::{Line, TextFile, nearest};
use crate::call::{Failure, Result};

const NAMED_PLACES: usize = 5;
/// Of lines, in looking for one hunk. Only a file and a hunk of very many equal lines come near it.
const MAX_COMPARISONS: usize = 20_000_000;

#[derive(Default)]
pub struct FilePatch {
    /// `None` for a new file.
    pub from: Option<String>,
    /// `None` for one that is deleted.
    pub to: Option<String>,
    pub is_copy: bool,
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
    let lines: Vec<&str> = patch.trim_start_matches('\u{feff}').lines().collect();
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
    fn locate(&self, lines: &[Line], mut from: usize, shift: isize) -> std::result::Result<usize, String> {
        for anchor in &self.anchors {
            let found = lines[from..].iter().position(|line| line.text.trim().starts_with(anchor.trim()));
            from += found.ok_or_else(|| format!("comes after {anchor:?}, which is not there."))?;
        }
        let old = self.side('+');
        if old.is_empty() {
            let place = self.start.map(|start| start.saturating_add_signed(shift));
            let place = place.unwrap_or(if self.anchors.is_empty() { lines.len() } else { from + 1 });
            let is_within = (from..=lines.len()).contains(&place) && (self.start.is_none() || shift == 0);
            return is_within
                .then_some(place)
                .ok_or_else(|| "has no context to place it by. Add some.".into());
        }
        let mut comparisons = 0;
        let mut fits = |start: usize| {
            let Some(part) = lines.get(start..start.saturating_add(old.len())) else { return false };
            let same = part
                .iter()
                .zip(&old)
                .take_while(|(line, text)| line.text == text.trim_start_matches('\u{feff}'));
            let same = if comparisons < MAX_COMPARISONS { same.count() } else { 0 };
            comparisons += same;
            same == old.len() && (!self.is_at_end || start + same == lines.len())
        };
        if let Some(said) = self
            .start
            .map(|start| start.saturating_add_signed(shift))
            .filter(|&said| said >= from && fits(said))
        {
            return Ok(said);
        }
        let places: Vec<usize> =
            (from..lines.len()).filter(|&start| fits(start)).take(NAMED_PLACES).collect();
        match places[..] {
            _ if comparisons >= MAX_COMPARISONS => {
                Err("nearly fits in too many places. Give its line number.".into())
            }
            [] => Err(format!("does not fit.{}", nearest(lines, &old))),
            [only] => Ok(only),
            [first, ..] if !self.anchors.is_empty() => Ok(first),
            _ => {
                let numbers: Vec<_> = places.iter().map(|index| (index + 1).to_string()).collect();
                Err(format!("fits in several places, on lines {}. Give it more context.", numbers.join(", ")))
            }
        }
    }
}

impl FilePatch {
    /// Changes nothing unless every hunk fits.
    pub fn apply(&self, file: &mut TextFile) -> Result<()> {
        let (mut result, mut next, mut shift) = (Vec::new(), 0, 0);
        let mut ends_with_line_end = file.lines.last().is_none_or(|line| !line.end.is_empty());
        for (index, hunk) in self.hunks.iter().enumerate() {
            let start = hunk.locate(&file.lines, next, shift);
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
