//! Makes a list short enough by folding its largest folders.

use std::path::{Component, Path};

use pols_channel::proto::FoldKind;

use super::list::{Group, Item};

enum Line {
    File(Box<Item>),
    Many(Group),
}

/// `items` are sorted by path. At most `limit` lines come of them.
pub fn shortened(items: Vec<Item>, limit: usize) -> (Vec<Item>, Vec<Group>) {
    let (mut files, mut groups) = (Vec::new(), Vec::new());
    for line in fit(items, 1, limit.max(1)) {
        match line {
            Line::File(item) => files.push(*item),
            Line::Many(group) => groups.push(group),
        }
    }
    (files, groups)
}

/// All the paths agree in their first `depth` parts.
fn fit(items: Vec<Item>, depth: usize, limit: usize) -> Vec<Line> {
    if items.len() <= limit {
        return items.into_iter().map(|item| Line::File(item.into())).collect();
    }
    let mut children: Vec<Vec<Item>> = Vec::new();
    for item in items {
        match children.last_mut() {
            Some(child) if part(&child[0].path, depth) == part(&item.path, depth) => child.push(item),
            _ => children.push(vec![item]),
        }
    }
    let is_home = |child: &[Item]| depth == 1 && child[0].path.starts_with("/home");
    let mut children: Vec<(bool, Vec<Line>)> =
        children.into_iter().map(|child| (is_home(&child), fit_child(child, depth, limit))).collect();
    let mut order: Vec<usize> = (0..children.len()).collect();
    order.sort_by_key(|&place| (children[place].0, std::cmp::Reverse(children[place].1.len())));
    let mut count: usize = children.iter().map(|(_, lines)| lines.len()).sum();
    for place in order {
        let lines = &mut children[place].1;
        if count > limit && lines.len() > 1 {
            count -= lines.len() - 1;
            *lines = merged(std::mem::take(lines));
        }
    }
    let lines = children.into_iter().flat_map(|(_, lines)| lines).collect();
    if count > limit { without_tail(lines, limit) } else { lines }
}

/// The folder's own entry has no further part to go by.
fn fit_child(child: Vec<Item>, depth: usize, limit: usize) -> Vec<Line> {
    let limit_here = if part(&child[0].path, depth).is_some() { limit } else { usize::MAX };
    fit(child, depth + 1, limit_here)
}

fn part(path: &Path, depth: usize) -> Option<Component<'_>> {
    path.components().nth(depth)
}

/// For one folder with more entries than fit.
fn without_tail(mut lines: Vec<Line>, limit: usize) -> Vec<Line> {
    let tail = lines.split_off(limit - 1);
    lines.into_iter().chain(merged(tail)).collect()
}

fn merged(lines: Vec<Line>) -> Vec<Line> {
    let mut all: Option<Group> = None;
    for line in lines {
        let path = match &line {
            Line::File(item) => &item.path,
            Line::Many(group) => &group.path,
        };
        let all = all.get_or_insert_with(|| Group::new(FoldKind::Many, path.clone()));
        all.widen_to(path);
        match line {
            Line::File(item) => all.count(item.before, item.after),
            Line::Many(Group { counts, .. }) => {
                all.counts.added += counts.added;
                all.counts.modified += counts.modified;
                all.counts.deleted += counts.deleted;
            }
        }
    }
    all.map(Line::Many).into_iter().collect()
}
