//! What the Changes tab reads. It has a read of its own, since a comparison can take longer than the rest of a page.

use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{Checkpoint, FileChange, LinkId, Problem};
use serde::{Deserialize, Serialize};

use super::tree::TreeRow;
use crate::error::Error;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Changes {
    /// Newest first.
    pub checkpoints: Vec<Checkpoint>,
    /// Why there is no comparison.
    pub problem: Option<Problem>,
    pub from: Option<Checkpoint>,
    /// One page of them.
    pub files: Vec<Entry>,
    pub next_page: Option<usize>,
    /// Of all the pages, like the lines.
    pub file_count: usize,
    pub added_lines: u64,
    pub removed_lines: u64,
    pub tree: Vec<TreeRow>,
    pub folded: Vec<Entry>,
    pub withheld_items: u64,
    pub is_incomplete: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// Its element's id, which lasts as long as its path.
    pub anchor: String,
    /// It differs whenever anything of the change does.
    pub version: String,
    pub change: FileChange,
}

#[cfg(feature = "ssr")]
impl Changes {
    /// Thousands of files at once would block the browser for seconds. A page past the end stands for the last.
    fn keep_page(&mut self, number: usize) {
        const PAGE_FILES: usize = 200;
        let sum = |lines: fn(&FileChange) -> Option<u32>| {
            self.files.iter().filter_map(|entry| lines(&entry.change)).map(u64::from).sum()
        };
        (self.added_lines, self.removed_lines) =
            (sum(|change| change.added_lines), sum(|change| change.removed_lines));
        self.file_count = self.files.len();
        let last = self.file_count.div_ceil(PAGE_FILES).max(1);
        let number = number.clamp(1, last);
        self.files = self.files.drain(..).skip((number - 1) * PAGE_FILES).take(PAGE_FILES).collect();
        self.next_page = (number < last).then_some(number + 1);
    }
}

#[cfg(feature = "ssr")]
impl Entry {
    fn new(change: FileChange) -> Self {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let anchor = format!("file-{:x}", hasher.hash_one((&change.path, &change.path_hex)));
        Self { anchor, version: format!("{:x}", hasher.hash_one(serde_json::to_vec(&change).ok())), change }
    }
}

#[server(prefix = "/fn", endpoint = "read_changes", input = Json)]
pub async fn read_changes(
    sandbox: String,
    link: Option<LinkId>,
    #[server(default)] query: String,
) -> Result<Changes, Error> {
    crate::server::run_by(
        link,
        |control, actor| async move { read(&control, &actor, &sandbox, &query).await },
    )
    .await
}

/// For a page's first response. A later read, or one that is slow, is left to [`read_changes`].
#[cfg(feature = "ssr")]
pub async fn first(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    sandbox: &str,
    query: &str,
) -> Option<Changes> {
    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);
    crate::server::is_page().then_some(())?;
    tokio::time::timeout(PATIENCE, read(control, actor, sandbox, query)).await.ok()?.ok()
}

#[cfg(feature = "ssr")]
async fn read(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    sandbox: &str,
    query: &str,
) -> pols_control::Result<Changes> {
    let value = |name| Some(crate::paths::query_value(query, name)).filter(|value| !value.is_empty());
    let mut changes = Changes::default();
    let [from, to, path, fold] = super::RANGE.map(value);
    let fold = fold.and_then(|kind| kind.parse().ok());
    let asked = pols_api::DiffQuery { from, to, path, fold, all: None, hunks: Some(true) };
    match control.checkpoints.diff(actor, sandbox, asked).await {
        Ok(diff) => {
            (changes.folded, changes.files) =
                diff.items.into_iter().map(Entry::new).partition(|entry| entry.change.folded.is_some());
            changes.keep_page(value(super::PAGE).and_then(|page| page.parse().ok()).unwrap_or(1));
            changes.tree = super::tree::rows(&changes.files);
            (changes.from, changes.withheld_items) = (diff.from, diff.withheld_items);
            changes.is_incomplete = !diff.complete;
        }
        Err(error) => changes.problem = Some(error.into()),
    }
    changes.checkpoints = control.checkpoints.list_checkpoints(actor, sandbox).await?;
    changes.checkpoints.reverse();
    Ok(changes)
}
