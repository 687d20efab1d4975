//! Finding files and lines.

use pols_api::{FileMatch, FileMatches, SearchFiles, limits};
use pols_channel::proto;
use pols_supervisor::guest;

use super::{Access, Files, READ_OR_WATCH};
use crate::{Actor, Error, Result};

const PATTERN_BYTES: usize = 4 << 10;

impl Files {
    pub async fn search_files(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: SearchFiles,
    ) -> Result<FileMatches> {
        let SearchFiles {
            path,
            root,
            glob,
            pattern,
            literal,
            ignore_case,
            context_lines,
            include_ignored,
            limit,
        } = request;
        let path = if path.is_empty() { "~/" } else { &path };
        let Access { permit, mut guest, file } =
            self.to_read(actor, READ_OR_WATCH, sandbox, path, root).await?;
        let limit = limit.unwrap_or(limits::SEARCH_DEFAULT_MATCHES);
        if !(1..=limits::SEARCH_MAX_MATCHES).contains(&limit) {
            return Err(Error::invalid(format!("limit must be from 1 to {}.", limits::SEARCH_MAX_MATCHES)));
        }
        if context_lines > limits::SEARCH_CONTEXT_LINES {
            return Err(Error::invalid(format!(
                "context_lines can be {} at most.",
                limits::SEARCH_CONTEXT_LINES
            )));
        }
        if glob.len().max(pattern.len()) > PATTERN_BYTES {
            return Err(Error::invalid(format!(
                "A glob or a pattern can have {PATTERN_BYTES} bytes at most."
            )));
        }
        // Names alone are no event, as a folder's listing is none.
        let detail =
            (!pattern.is_empty()).then(|| format!("{} (searched for {pattern})", guest::absolute_path(path)));
        let search = proto::FileSearch {
            top: file,
            glob,
            pattern,
            literal,
            ignore_case,
            context_lines,
            include_ignored,
            limit,
        };
        let searching = async move { guest::reply(guest.search_files(search)).await };
        let found = permit.perform(searching, |found| detail.filter(|_| found.is_ok())).await?;
        let item = |proto::FileMatch { path, line_number, text, is_context }| FileMatch {
            path,
            line_number: (line_number > 0).then_some(line_number),
            text,
            is_context,
        };
        Ok(FileMatches {
            path: found.path,
            items: found.matches.into_iter().map(item).collect(),
            omitted_items: found.omitted_matches,
            unreadable_files: found.unreadable_files,
            timed_out: found.timed_out,
        })
    }
}
