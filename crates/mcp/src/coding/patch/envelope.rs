//! The format between `*** Begin Patch` and `*** End Patch`, which OpenAI's models are trained to write.

use super::{FilePatch, Hunk, fault};
use crate::call::{Failure, Result};

/// `first` is the index of the line after the opening one.
pub fn parse(lines: &[&str], first: usize) -> Result<Vec<FilePatch>> {
    let mut files: Vec<FilePatch> = Vec::new();
    for (index, &line) in lines.iter().enumerate().skip(first) {
        let path =
            |word: &str| line.strip_prefix("*** ")?.strip_prefix(word).map(|path| path.trim().to_owned());
        if line.trim_end() == "*** End Patch" {
            return Ok(files);
        }
        let (added, updated, deleted) = (path("Add File:"), path("Update File:"), path("Delete File:"));
        if added.is_some() || updated.is_some() || deleted.is_some() {
            files.push(FilePatch {
                deletes_unseen: deleted.is_some(),
                from: updated.clone().or(deleted),
                to: updated.or(added),
                ..FilePatch::default()
            });
            continue;
        }
        // An empty line before the next file is no part of this one.
        if line.is_empty()
            && lines.get(index + 1).is_none_or(|next| next.starts_with("*** ") || next.starts_with("@@"))
        {
            continue;
        }
        let file = files.last_mut().ok_or_else(|| fault(index, "comes before any `*** Update File:`"))?;
        if let Some(to) = path("Move to:") {
            file.to = Some(to);
            continue;
        }
        let anchor = line.strip_prefix("@@");
        if file.hunks.last().is_none_or(|hunk| anchor.is_some() && !hunk.lines.is_empty()) {
            file.hunks.push(Hunk::default());
        }
        let Some(hunk) = file.hunks.last_mut() else { continue };
        if let Some(anchor) = anchor {
            hunk.anchors.extend(Some(anchor.trim().to_owned()).filter(|anchor| !anchor.is_empty()));
        } else if line.trim_end() == "*** End of File" {
            hunk.is_at_end = true;
        } else if !hunk.push(if line.is_empty() && file.from.is_none() { "+" } else { line }) {
            return Err(fault(index, "starts with none of a space, `-`, `+` and `@@`"));
        }
    }
    Err(Failure::new("It has no `*** End Patch`, so it may be cut off."))
}
