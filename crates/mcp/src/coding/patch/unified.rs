//! Unified diffs, as git and `diff -u` write them. A hunk's counts may be wrong or missing.

use pols_api::FileMode;

use super::{FilePatch, Hunk, fault};
use crate::call::Result;

const GIT_HEADER: &str = "diff --git ";
const NO_FILE: &str = "/dev/null";
/// It ends a commit of `git format-patch`.
const SIGNATURE: &str = "-- ";

pub fn is_header(line: &str) -> bool {
    line.starts_with(GIT_HEADER) || line.starts_with("--- ")
}

pub fn parse(lines: &[&str]) -> Result<Vec<FilePatch>> {
    let mut files: Vec<FilePatch> = Vec::new();
    // In git's header of the last file; and in text that belongs to no file, such as a commit's message.
    let (mut index, mut in_header, mut in_prose) = (0, false, true);
    while let Some(&line) = lines.get(index) {
        if let Some(names) = line.strip_prefix(GIT_HEADER) {
            let path = same_name_twice(names);
            files.push(FilePatch { from: path.clone(), to: path, ..FilePatch::default() });
            (in_header, in_prose) = (true, false);
        } else if let Some((from, to)) = names_at(lines, index) {
            let from_git = files.pop_if(|_| in_header).unwrap_or_default();
            // `diff -u a.orig a` renames nothing.
            let is_moved = from_git.from != from_git.to && from.is_some() && to.is_some();
            let (from, to) = if is_moved {
                (from_git.from.clone(), from_git.to.clone())
            } else {
                (from.map(|from| to.clone().unwrap_or(from)), to)
            };
            files.push(FilePatch { from, to, ..from_git });
            (index, in_header, in_prose) = (index + 1, false, false);
        } else if line == SIGNATURE {
            (in_header, in_prose) = (false, true);
        } else if let Some(file) = files.last_mut().filter(|_| !in_prose) {
            if line.starts_with("@@") {
                let (hunk, after) = hunk_at(lines, index)?;
                file.hunks.push(hunk);
                (index, in_header) = (after, false);
                continue;
            }
            if line.starts_with("Binary files ") || line == "GIT binary patch" {
                return Err(fault(index, "is of a binary file. Use `git apply` in a shell"));
            } else if in_header {
                read_git_header(file, line).map_err(|what| fault(index, what))?;
            } else if line.starts_with(['+', '-']) {
                return Err(fault(index, "is in no hunk. A line above it may lack its first space"));
            }
        }
        index += 1;
    }
    Ok(files)
}

fn read_git_header(file: &mut FilePatch, line: &str) -> std::result::Result<(), &'static str> {
    let after = |words: &[&str]| words.iter().find_map(|word| line.strip_prefix(word)).map(str::trim_end);
    if let Some(mode) = after(&["new mode ", "new file mode ", "deleted file mode "]) {
        let bits = mode.strip_prefix("100").and_then(|bits| bits.parse::<FileMode>().ok());
        file.mode = Some(bits.ok_or("is of a symlink or a submodule. Use `git apply` in a shell")?);
    }
    if line.starts_with("new file") {
        file.from = None;
    } else if line.starts_with("deleted file") {
        file.to = None;
    } else if let Some(from) = after(&["rename from ", "copy from "]) {
        (file.from, file.is_copy) = (Some(unquoted(from)), line.starts_with("copy"));
    } else if let Some(to) = after(&["rename to ", "copy to "]) {
        file.to = Some(unquoted(to));
    }
    Ok(())
}

/// The old and the new name, if a file starts here. A hunk's own lines can look like the first two.
fn names_at(lines: &[&str], index: usize) -> Option<(Option<String>, Option<String>)> {
    let [from, to, next] = lines.get(index..index + 3)? else { return None };
    let name =
        |text: &str| Some(unquoted(text.split('\t').next()?.trim_end())).filter(|name| name != NO_FILE);
    let (from, to) = (name(from.strip_prefix("--- ")?), name(to.strip_prefix("+++ ")?));
    let stripped = |name: &Option<String>, prefix| match name {
        Some(name) => name.strip_prefix(prefix).map(|rest| Some(rest.to_owned())),
        None => Some(None),
    };
    next.starts_with("@@").then(|| stripped(&from, "a/").zip(stripped(&to, "b/")).unwrap_or((from, to)))
}

/// From `a/NAME b/NAME`, where the name may have spaces.
fn same_name_twice(names: &str) -> Option<String> {
    let second = unquoted(names.trim_end().get(names.trim_end().len() / 2 + 1..)?);
    Some(second.strip_prefix("b/").unwrap_or(&second).to_owned())
}

/// git quotes an unusual name as C does.
fn unquoted(name: &str) -> String {
    let Some(quoted) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return name.into();
    };
    let (mut rest, mut bytes) = (quoted.as_bytes(), Vec::new());
    while let [first, tail @ ..] = rest {
        let byte;
        (byte, rest) = match rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', tail @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), tail)
            }
            [b'\\', b't', tail @ ..] => (b'\t', tail),
            [b'\\', b'n', tail @ ..] => (b'\n', tail),
            [b'\\', other, tail @ ..] => (*other, tail),
            _ => (*first, tail),
        };
        bytes.push(byte);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The first line and the number of lines, from `-12,3` or `+12`.
fn range(word: Option<&str>, sign: char) -> Option<(usize, usize)> {
    let range = word?.strip_prefix(sign)?;
    let (start, count) = range.split_once(',').unwrap_or((range, "1"));
    Some((start.parse().ok()?, count.parse().ok()?))
}

/// Also returns the index of the line after it.
fn hunk_at(lines: &[&str], header: usize) -> Result<(Hunk, usize)> {
    let mut words = lines[header].split(' ').skip(1);
    let ranges = range(words.next(), '-').zip(range(words.next(), '+'));
    let start = ranges.map(|((start, count), _)| start.saturating_sub(usize::from(count > 0)));
    let counts = ranges.map(|((_, old), (_, new))| (old, new));
    let (mut hunk, mut seen, mut index) = (Hunk { start, ..Hunk::default() }, (0, 0), header + 1);
    while let Some(&line) = lines.get(index) {
        let is_complete = counts == Some(seen);
        if line.starts_with('\\') {
            let mark = hunk.lines.last().map(|(mark, _)| *mark);
            hunk.old_lacks_line_end |= mark != Some('+');
            hunk.new_lacks_line_end |= mark != Some('-');
        } else if names_at(lines, index).is_some() || (is_complete && line == SIGNATURE) || !hunk.push(line) {
            let is_between = ["@@", "diff ", "--- ", "Index: ", "Only in ", "```"]
                .iter()
                .any(|start| line.starts_with(start));
            if is_complete || is_between || line == SIGNATURE {
                break;
            }
            return Err(fault(index, "starts with none of a space, `-` and `+`"));
        } else {
            seen =
                (seen.0 + usize::from(!line.starts_with('+')), seen.1 + usize::from(!line.starts_with('-')));
        }
        index += 1;
    }
    // Blank lines that it does not count are no part of it.
    let blank =
        hunk.lines.iter().rev().take_while(|(mark, text)| *mark == ' ' && text.trim().is_empty()).count();
    let uncounted = counts.map_or(blank, |(old, _)| seen.0.saturating_sub(old));
    let is_counted = counts == Some((seen.0 - uncounted.min(blank), seen.1 - uncounted.min(blank)));
    hunk.lines.truncate(hunk.lines.len() - if is_counted { uncounted.min(blank) } else { blank });
    let is_short = counts.is_some_and(|(old, new)| seen.0 < old || seen.1 < new);
    // Without context after it, nothing shows that the rest was only miscounted.
    if hunk.lines.is_empty()
        || (is_short
            && index == lines.len()
            && seen.0 > 0
            && hunk.lines.last().is_some_and(|(mark, _)| *mark != ' '))
    {
        return Err(fault(header, "announces more lines than follow, so the patch may be cut off"));
    }
    hunk.is_at_end = hunk.old_lacks_line_end || hunk.new_lacks_line_end;
    Ok((hunk, index))
}
