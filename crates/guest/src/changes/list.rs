//! Makes a list of changes out of a walk: the work file by file, and the rest folded.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use pols_channel::proto::{ChangeKind, DiffPiece, DiffQuery, FileChange, FoldKind, Folded};
use prost::Message;
use tonic::Status;

use super::Send;
use super::folds::{Fold, Folds};
use super::lines::LineBudget;
use super::long_list::shortened;
use super::packages::{SystemPackages, Versions};
use super::renames::pair_renames;
use super::tree::{CONTAINER_STORES, Entry, HOME, Tree, bytes_of, path_of};
use super::walk::{Change, Walk};
use super::watcher::Watcher;
use crate::error::{Result, quoted};

/// Bounds the reader's memory. Further ones are only counted.
const MAX_ITEMS: usize = 300_000;
const MAX_GROUPS: usize = 500;
/// With one more change it is still within the channel's limit for a message.
const PIECE_BYTES: usize = 256 << 10;

pub struct Comparison {
    pub trees: [Tree; 2],
    /// For a watcher.
    pub now: Option<Tree>,
    pub query: DiffQuery,
}

#[derive(Clone)]
pub struct Item {
    pub path: PathBuf,
    pub old_path: Option<PathBuf>,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    pub has_same_content: bool,
    pub is_content_withheld: bool,
}

/// Files that are shown as one line.
pub struct Group {
    pub kind: FoldKind,
    pub path: PathBuf,
    pub counts: Folded,
    packages: Versions,
}

pub struct Changes {
    /// By path.
    pub items: Vec<Item>,
    pub groups: Vec<Group>,
    pub withheld_items: u64,
    pub is_complete: bool,
}

impl Item {
    /// Its path and entry before (0) or after (1).
    pub fn side(&self, side: usize) -> Option<(&Path, Entry)> {
        let path = self.old_path.as_ref().filter(|_| side == 0).unwrap_or(&self.path);
        Some((path, [self.before, self.after][side]?))
    }

    /// A rename across the edge of `base` is an addition or a deletion there.
    fn within(self, base: &Path) -> Option<Self> {
        let old = self.old_path.clone().unwrap_or_else(|| self.path.clone());
        let split = Self { old_path: None, has_same_content: false, ..self.clone() };
        match (old.starts_with(base), self.path.starts_with(base)) {
            (true, true) => Some(self),
            (true, false) => Some(Self { path: old, after: None, is_content_withheld: true, ..split }),
            (false, true) => Some(Self { before: None, ..split }),
            (false, false) => None,
        }
    }
}

impl Group {
    pub fn new(kind: FoldKind, path: PathBuf) -> Self {
        Self { kind, path, counts: Folded::default(), packages: Versions::default() }
    }

    pub fn count(&mut self, before: Option<Entry>, after: Option<Entry>) {
        *match (before, after) {
            (None, _) => &mut self.counts.added,
            (_, None) => &mut self.counts.deleted,
            _ => &mut self.counts.modified,
        } += 1;
    }

    pub fn widen_to(&mut self, path: &Path) {
        while !path.starts_with(&self.path) && self.path.pop() {}
    }
}

impl From<Group> for FileChange {
    fn from(Group { kind, path, counts, packages }: Group) -> Self {
        let change = match (counts.added, counts.modified, counts.deleted) {
            (_, 0, 0) => ChangeKind::Added,
            (0, 0, _) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        let (packages, omitted_packages) = packages.into_changes();
        let folded = Some(Folded { kind: kind.into(), packages, omitted_packages, ..counts });
        Self { path: bytes_of(&path), change: change.into(), folded, ..Self::default() }
    }
}

#[derive(Default)]
struct Groups(BTreeMap<(FoldKind, PathBuf), Group>);

impl Groups {
    fn add(&mut self, trees: &[Tree; 2], Fold { kind, path }: Fold, change: &Change) {
        // A project has one folder of each of these, and any number of the others.
        let is_apart = matches!(kind, FoldKind::Dependencies | FoldKind::BuildOutput | FoldKind::Repository);
        let mut key = (kind, if is_apart { path.clone() } else { PathBuf::new() });
        if self.0.len() >= MAX_GROUPS && !self.0.contains_key(&key) {
            key.1.clear();
        }
        let group = self.0.entry(key).or_insert_with(|| Group::new(kind, path.clone()));
        group.widen_to(&path);
        group.count(change.before, change.after);
        if kind == FoldKind::Dependencies {
            group.packages.note(trees, change);
        }
    }
}

impl Comparison {
    pub fn base(&self) -> &Path {
        path_of(&self.query.path)
    }

    pub fn changes(&self) -> Result<Changes> {
        let (trees, query, base) = (&self.trees, &self.query, self.base());
        let watcher =
            self.now.as_ref().zip(query.watcher.as_ref()).map(|(now, names)| Watcher::new(trees, now, names));
        if watcher.is_none() {
            check_exists(trees, base)?;
        }
        // A withheld file may have been moved into `base` from anywhere.
        let wanted = [if watcher.is_some() { Path::new(HOME) } else { base }.to_owned()];
        let is_home = wanted[0].starts_with("/home");
        let mut folds = Folds::new(
            trees,
            // The fold that is asked for may be `base` itself.
            base.parent().filter(|_| query.only_fold.is_some()).unwrap_or(base),
            if is_home { SystemPackages::default() } else { SystemPackages::between(trees) },
        );
        let (mut items, mut groups, mut shown_folds) = (Vec::new(), Groups::default(), HashMap::new());
        let only = query.only_fold.map(|_| query.only_fold());

        let mut found = |change: Change| {
            if change.is_implied || !change.path.starts_with(&wanted[0]) {
                return Ok(());
            }
            let fold = match (query.all, only) {
                (_, Some(only)) if folds.of(&change).is_none_or(|fold| fold.kind != only) => return Ok(()),
                (false, None) => folds.of(&change),
                _ => None,
            };
            let overflow =
                || (items.len() >= MAX_ITEMS).then(|| Fold { kind: FoldKind::Many, path: base.to_owned() });
            let Some(fold) = fold.or_else(overflow) else {
                let Change { path, before, after, has_same_content, .. } = change;
                items.push(Item {
                    path,
                    old_path: None,
                    before,
                    after,
                    has_same_content,
                    is_content_withheld: false,
                });
                return Ok(());
            };
            let is_shown = |watcher: &Watcher<'_>| {
                *shown_folds.entry(fold.path.clone()).or_insert_with(|| watcher.shows(&fold.path))
            };
            if change.path.starts_with(base) && watcher.as_ref().is_none_or(is_shown) {
                groups.add(trees, fold, &change);
            }
            Ok(())
        };
        let mut walk = Walk::new(&wanted, query.settled_unix_millis, query.seconds, &mut found);
        walk.run(trees)?;
        let is_complete = walk.is_complete;

        let (mut items, mut withheld_items) = (pair_renames(trees, items), 0);
        if let Some(watcher) = &watcher {
            let all = items.len();
            items = items.into_iter().filter_map(|item| watcher.view_of(item)).collect();
            withheld_items = (all - items.len()) as u64;
            items = items.into_iter().filter_map(|item| item.within(base)).collect();
        }
        items.sort_by(|one, other| one.path.cmp(&other.path));
        if let Some(group) = groups.0.get_mut(&(FoldKind::Packages, PathBuf::new())) {
            group.packages = folds.packages.versions;
        }
        Ok(Changes { items, groups: groups.0.into_values().collect(), withheld_items, is_complete })
    }
}

/// A misspelt path must not pass for one without changes.
pub fn check_exists(trees: &[Tree; 2], path: &Path) -> Result<()> {
    let is_store = CONTAINER_STORES.iter().any(|(store, _)| path.as_os_str() == *store);
    if is_store || trees.iter().any(|tree| tree.entry(path).is_some()) {
        return Ok(());
    }
    Err(Status::not_found(format!(
        "Neither state of the disk has {}. Check the path, which must lead through no link and into no volume.",
        quoted(path.display())
    )))
}

pub fn send_list(comparison: &Comparison, send: Send<'_, DiffPiece>) -> Result<()> {
    let Changes { items, groups, withheld_items, is_complete } = comparison.changes()?;
    let (items, many) = shortened(items, comparison.query.max_items as usize);
    let mut budget = LineBudget::new(comparison.query.hunks, items.len());
    let (mut piece, mut piece_bytes) =
        (DiffPiece { changes: Vec::new(), withheld_items, incomplete: !is_complete }, 0);
    let files = items.iter().map(|item| budget.describe(&comparison.trees, item));
    for change in files.chain(many.into_iter().chain(groups).map(|group| Ok(group.into()))) {
        let change = change?;
        piece_bytes += change.encoded_len();
        piece.changes.push(change);
        if piece_bytes > PIECE_BYTES {
            send(std::mem::take(&mut piece))?;
            piece_bytes = 0;
        }
    }
    send(piece)
}
