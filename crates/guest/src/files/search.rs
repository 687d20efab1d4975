//! Finds files by name and lines by content, with ripgrep's libraries, so that it works in any image.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use globset::{GlobBuilder, GlobMatcher};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::WalkBuilder;
use pols_channel::proto::{FileMatch, FileMatches, FileSearch};
use rustix::fs::OFlags;
use tonic::Status;

use super::scope::{Scope, path_text, require_regular};
use crate::error::{Context, Result};
use crate::machine::Machine;

/// Less than the host waits for a reply.
const TIME_LIMIT: Duration = Duration::from_secs(20);
const REPLY_BYTES: usize = 128 << 10;
const SHOWN_LINE_BYTES: usize = 400;
const LONGEST_LINE_BYTES: usize = 32 << 20;

struct Found {
    all: FileMatches,
    room_matches: u32,
    room_bytes: usize,
    deadline: Instant,
}

/// The lines of one file.
struct Lines<'a> {
    found: &'a mut Found,
    path: &'a str,
    pattern: &'a RegexMatcher,
}

pub async fn search(machine: &Machine, mut request: FileSearch) -> Result<FileMatches> {
    let scope = Scope::for_reading(machine, request.top.take())?;
    scope.run(move |scope| walk(scope, &request)).await
}

fn walk(scope: &Scope, request: &FileSearch) -> Result<FileMatches> {
    let is_folder = scope.open(&scope.path, OFlags::PATH).and_then(|top| top.metadata());
    let is_folder = is_folder.cannot_on("search", &scope.path)?.is_dir();
    let folder = if is_folder { &scope.path } else { scope.path.parent().unwrap_or(&scope.path) };
    let (glob, pattern) = (glob(request, folder)?, pattern(request)?);
    let mut searcher = SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(LONGEST_LINE_BYTES))
        .before_context(request.context_lines as usize)
        .after_context(request.context_lines as usize)
        .build();
    let mut found = Found {
        all: FileMatches { path: path_text(folder), ..FileMatches::default() },
        room_matches: request.limit,
        room_bytes: REPLY_BYTES,
        deadline: Instant::now() + TIME_LIMIT,
    };
    let entries = WalkBuilder::new(&scope.path)
        .standard_filters(!request.include_ignored)
        .hidden(false)
        .git_global(false)
        .require_git(false)
        .filter_entry(|entry| {
            entry.file_name() != ".git" && !["/proc", "/sys"].map(Path::new).contains(&entry.path())
        })
        .sort_by_file_name(Ord::cmp)
        .build();
    for entry in entries {
        if found.is_late() {
            break;
        }
        let searched = entry.map_err(io::Error::other).and_then(|entry| {
            let relative = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            let is_file =
                entry.file_type().is_some_and(|kind| kind.is_file()) || (entry.depth() == 0 && !is_folder);
            if !is_file || glob.as_ref().is_some_and(|glob| !glob.is_match(relative)) {
                return Ok(());
            }
            let path = &path_text(relative);
            // For a watcher, opening it decides whether it may be named.
            let Some(pattern) = &pattern else {
                scope.open(entry.path(), OFlags::PATH)?;
                found.add(FileMatch { path: path.to_string(), ..FileMatch::default() });
                return Ok(());
            };
            require_regular(&scope.open(entry.path(), OFlags::PATH)?.metadata()?)?;
            let file = scope.open(entry.path(), OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
            searcher.search_file(pattern, &file, Lines { found: &mut found, path, pattern })
        });
        found.all.unreadable_files += u64::from(searched.is_err() && scope.confinement.is_none());
    }
    Ok(found.all)
}

fn glob(request: &FileSearch, folder: &Path) -> Result<Option<GlobMatcher>> {
    let glob = match request.glob.as_str() {
        "" => return Ok(None),
        name if !name.contains('/') => format!("**/{name}"),
        path if path.starts_with('/') => {
            let within = Path::new(path).strip_prefix(folder).map_err(|_| {
                Status::invalid_argument(
                    "the glob starts outside the folder that is searched; give that as the path",
                )
            })?;
            within.to_string_lossy().into()
        }
        path => path.trim_start_matches("./").to_owned(),
    };
    let built = GlobBuilder::new(&glob)
        .literal_separator(true)
        .case_insensitive(request.ignore_case && request.pattern.is_empty())
        .build();
    Ok(Some(
        built
            .map_err(|error| Status::invalid_argument(format!("the glob is not valid: {}", error.kind())))?
            .compile_matcher(),
    ))
}

fn pattern(request: &FileSearch) -> Result<Option<RegexMatcher>> {
    let mut builder = RegexMatcherBuilder::new();
    builder.fixed_strings(request.literal).case_insensitive(request.ignore_case).multi_line(true).crlf(true);
    builder.line_terminator(Some(b'\n'));
    (!request.pattern.is_empty()).then(|| builder.build(&request.pattern)).transpose().map_err(|error| {
        let cause = error.to_string();
        let cause = cause.rsplit("error: ").next().unwrap_or_default();
        Status::invalid_argument(format!(
            "the pattern is not valid: {cause}; to find it as it is written, set literal"
        ))
    })
}

impl Found {
    fn add(&mut self, entry: FileMatch) {
        let bytes = entry.path.len() + entry.text.len() + 16;
        // The lines after the last match are still shown.
        let is_wanted = self.room_matches > 0 || (entry.is_context && self.follows_last(&entry));
        if is_wanted && self.all.omitted_matches == 0 && bytes <= self.room_bytes {
            self.room_bytes -= bytes;
            self.room_matches -= u32::from(!entry.is_context);
            self.all.matches.push(entry);
        } else {
            self.all.omitted_matches += u64::from(!entry.is_context);
        }
    }

    fn follows_last(&self, entry: &FileMatch) -> bool {
        self.all
            .matches
            .last()
            .is_some_and(|last| last.path == entry.path && last.line_number + 1 == entry.line_number)
    }

    fn is_late(&mut self) -> bool {
        self.all.timed_out = Instant::now() > self.deadline;
        self.all.timed_out
    }
}

impl Lines<'_> {
    fn add(&mut self, line: &[u8], number: Option<u64>, is_context: bool) -> io::Result<bool> {
        let line = line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
        // Of a long line, the part around the match.
        let first_match = || self.pattern.find(line).ok().flatten().map_or(0, |found| found.start());
        let start = if line.len() > SHOWN_LINE_BYTES {
            first_match().saturating_sub(SHOWN_LINE_BYTES / 4)
        } else {
            0
        };
        let end = line.len().min(start + SHOWN_LINE_BYTES);
        let mark = |is_cut| if is_cut { "…" } else { "" };
        let text = format!(
            "{}{}{}",
            mark(start > 0),
            String::from_utf8_lossy(&line[start..end]),
            mark(end < line.len())
        );
        self.found.add(FileMatch {
            path: self.path.into(),
            line_number: number.unwrap_or(0),
            text,
            is_context,
        });
        Ok(!self.found.is_late())
    }
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        self.add(line.bytes(), line.line_number(), false)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.add(line.bytes(), line.line_number(), true)
    }
}
