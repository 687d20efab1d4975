//! What a watcher gets of a comparison: nothing that is withheld at either end or now, and no content of a
//! file that has been deleted.

use std::io::ErrorKind;
use std::path::Path;

use pols_channel::proto::DiffWatcher;
use rustix::fs::OFlags;

use super::list::Item;
use super::tree::{HOME, Tree, relative};
use crate::files::Confinement;

pub struct Watcher<'a> {
    /// For the two ends, and then for now.
    rules: [Confinement; 3],
    now: &'a Tree,
}

impl<'a> Watcher<'a> {
    pub fn new([before, after]: &[Tree; 2], now: &'a Tree, names: &DiffWatcher) -> Self {
        let rules = [before, after, now].map(|tree| {
            let home = tree.root_path.join(relative(Path::new(HOME)));
            Confinement::new(&home, &names.withheld_names, &names.withheld_home_names)
        });
        Self { rules, now }
    }

    pub fn shows(&self, path: &Path) -> bool {
        let Ok(within) = path.strip_prefix(HOME) else { return false };
        self.rules.iter().all(|rule| match rule.open(within, OFlags::PATH | OFlags::NOFOLLOW) {
            Ok(_) => true,
            Err(error) => matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        })
    }

    /// `None` if it is withheld.
    pub fn view_of(&self, item: Item) -> Option<Item> {
        let is_shown = self.shows(&item.path) && item.old_path.as_ref().is_none_or(|old| self.shows(old));
        let kind_now = self.now.entry(&item.path).map(|entry| entry.kind);
        let is_deleted = item.after.is_none_or(|after| Some(after.kind) != kind_now)
            || item.before.is_some_and(|before| Some(before.kind) != kind_now);
        is_shown.then_some(Item { is_content_withheld: is_deleted, ..item })
    }
}
