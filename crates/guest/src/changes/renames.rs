//! Pairs a file that has gone with one that has come, if it is the same inode or has the same content.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use sha1::{Digest, Sha1};

use super::list::Item;
use super::tree::{Entry, Tree};

/// Past this much reading, a copy that replaced its original stays a deletion and an addition.
const HASHED_BYTES: u64 = 1 << 30;

pub fn pair_renames(trees: &[Tree; 2], items: Vec<Item>) -> Vec<Item> {
    let mut items: Vec<Option<Item>> = items.into_iter().map(Some).collect();
    let mut digests = Digests { trees, known: HashMap::new(), room_bytes: HASHED_BYTES };
    pair_by(&mut items, |_, _, _, entry| entry.identity);
    let sizes = [0, 1]
        .map(|side| -> HashSet<u64> { loose(&items, side).map(|(_, _, entry)| entry.size_bytes).collect() });
    let mut content = |place, side, item: &Item, entry: Entry| {
        let may_have_twin =
            entry.size_bytes > 0 && sizes.iter().all(|sizes| sizes.contains(&entry.size_bytes));
        may_have_twin.then(|| digests.of(place, side, item))?.map(|digest| (entry.kind.as_raw_mode(), digest))
    };
    // Of several with one content, those that keep their name belong together.
    pair_by(&mut items, |place, side, item, entry| {
        Some((content(place, side, item, entry)?, item.path.file_name()?.to_owned()))
    });
    pair_by(&mut items, &mut content);

    for (place, item) in items.iter_mut().enumerate() {
        let Some(item) = item.as_mut().filter(|item| item.old_path.is_some()) else { continue };
        let Some((before, after)) = item.before.zip(item.after) else { continue };
        // A rename changes the inode's time, so only the content tells whether it was edited too.
        let mut is_equal =
            || digests.of(place, 0, item).is_some_and(|old| Some(old) == digests.of(place, 1, item));
        item.has_same_content = before.identity != after.identity
            || before.identity.is_none()
            || (before.size_bytes == after.size_bytes && is_equal());
    }
    items.into_iter().flatten().collect()
}

/// Those that exist only on this side.
fn loose(items: &[Option<Item>], side: usize) -> impl Iterator<Item = (usize, &Item, Entry)> {
    items.iter().enumerate().filter_map(move |(place, item)| {
        let item = item.as_ref()?;
        let entries = [item.before, item.after];
        let entry = entries[side].filter(|entry| entries[1 - side].is_none() && entry.has_content())?;
        Some((place, item, entry))
    })
}

fn pair_by<K: Eq + std::hash::Hash>(
    items: &mut [Option<Item>],
    mut key: impl FnMut(usize, usize, &Item, Entry) -> Option<K>,
) {
    let mut gone = HashMap::<K, Vec<usize>>::new();
    for (place, item, entry) in loose(items, 0).collect::<Vec<_>>().into_iter().rev() {
        key(place, 0, item, entry).into_iter().for_each(|key| gone.entry(key).or_default().push(place));
    }
    let partner = |(place, item, entry)| Some((gone.get_mut(&key(place, 1, item, entry)?)?.pop()?, place));
    for (old, new) in loose(items, 1).filter_map(partner).collect::<Vec<_>>() {
        if let (Some(old), Some(new)) = (items[old].take(), &mut items[new]) {
            (new.before, new.old_path) = (old.before, Some(old.path));
        }
    }
}

struct Digests<'a> {
    trees: &'a [Tree; 2],
    /// By an item's place and the side.
    known: HashMap<(usize, usize), [u8; 20]>,
    room_bytes: u64,
}

impl Digests<'_> {
    fn of(&mut self, place: usize, side: usize, item: &Item) -> Option<[u8; 20]> {
        if let Some(known) = self.known.get(&(place, side)) {
            return Some(*known);
        }
        let (path, entry) = item.side(side)?;
        self.room_bytes = self.room_bytes.checked_sub(entry.size_bytes)?;
        let (mut content, mut hash, mut piece) =
            (self.trees[side].content(path, &entry).ok()?, Sha1::new(), vec![0; 1 << 16]);
        while let length @ 1.. = content.read(&mut piece).ok()? {
            hash.update(&piece[..length]);
        }
        Some(*self.known.entry((place, side)).or_insert(hash.finalize().into()))
    }
}
