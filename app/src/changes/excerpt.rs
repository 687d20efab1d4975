//! The start of a comparison, for a page that shows it among other things.

use leptos::prelude::*;
use pols_api::FileChange;
use serde::{Deserialize, Serialize};

use super::file;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    /// Such as "3 files changed, +20 −4", or why there is no comparison.
    pub summary: String,
    files: Vec<FileChange>,
    folded: Vec<FileChange>,
}

impl Excerpt {
    pub fn none(why: &str) -> Self {
        Self { summary: why.to_owned(), files: Vec::new(), folded: Vec::new() }
    }

    /// Paths are from the query's folder, if it has one.
    #[cfg(feature = "ssr")]
    pub async fn read(
        control: &pols_control::Control,
        actor: &pols_control::Actor,
        sandbox: &str,
        query: pols_api::DiffQuery,
    ) -> pols_control::Result<Self> {
        const SHOWN_FILES: usize = 20;
        const SHOWN_LINES: usize = 1000;
        let prefix = query.path.as_ref().map(|folder| format!("{folder}/")).unwrap_or_default();
        let diff = control
            .checkpoints
            .diff(actor, sandbox, pols_api::DiffQuery { hunks: Some(true), ..query })
            .await?;
        let (mut folded, mut files): (Vec<_>, Vec<_>) =
            diff.items.into_iter().partition(|change| change.folded.is_some());
        let sum = |lines: fn(&FileChange) -> Option<u32>| {
            files.iter().filter_map(lines).map(u64::from).sum::<u64>()
        };
        let (added, removed) = (sum(|change| change.added_lines), sum(|change| change.removed_lines));
        let mut summary =
            format!("{} changed, +{added} −{removed}", crate::format::count(files.len(), "file", "files"));
        if files.is_empty() {
            summary = "No changed files".to_owned();
        } else if files.len() > SHOWN_FILES {
            summary += &format!(". The first {SHOWN_FILES} are shown.");
        }
        files.truncate(SHOWN_FILES);
        folded.truncate(SHOWN_FILES);
        let mut lines = 0;
        for change in &mut files {
            for path in change.old_path.iter_mut().chain([&mut change.path]) {
                *path = path.strip_prefix(&prefix).unwrap_or(path).to_owned();
            }
            lines += change.hunks.iter().map(|hunk| hunk.lines.len()).sum::<usize>();
            change.hunks.retain(|_| lines <= SHOWN_LINES);
        }
        Ok(Self { summary, files, folded })
    }

    pub fn files(&self) -> AnyView {
        file::list(self.files.iter().chain(&self.folded))
    }
}
