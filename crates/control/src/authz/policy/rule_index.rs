//! Finds the few command rules that could fit a command, so that judging a script does not try every rule on
//! each of its commands.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use aho_corasick::AhoCorasick;

/// Each rule is filed under one piece of text that every command which it fits must hold.
#[derive(Debug)]
pub(super) struct RuleIndex {
    search: AhoCorasick,
    /// The numbers of the rules under each piece.
    rules_by_piece: Vec<Vec<usize>>,
    /// Those whose pattern is only stars.
    unfiled: Vec<usize>,
}

impl RuleIndex {
    /// From patterns, each with the number of its rule.
    pub fn new(patterns: &[(usize, &str)]) -> Self {
        let mut counts = HashMap::<&str, usize>::new();
        patterns
            .iter()
            .flat_map(|(_, pattern)| pieces_of(pattern))
            .for_each(|piece| *counts.entry(piece).or_default() += 1);
        let (mut filed, mut unfiled) = (BTreeMap::<&str, Vec<usize>>::new(), Vec::new());
        for (rule, pattern) in patterns {
            match pieces_of(pattern).min_by_key(|piece| (counts[piece], std::cmp::Reverse(piece.len()))) {
                Some(rarest) => filed.entry(rarest).or_default().push(*rule),
                None => unfiled.push(*rule),
            }
        }
        let search = AhoCorasick::new(filed.keys()).expect("the limit on rules keeps it small");
        Self { search, rules_by_piece: filed.into_values().collect(), unfiled }
    }

    /// For a command in any of these forms, in the order of the rules.
    pub fn candidates(&self, forms: &[String]) -> BTreeSet<usize> {
        let found = forms.iter().flat_map(|form| self.search.find_overlapping_iter(form));
        let pieces: BTreeSet<usize> = found.map(|found| found.pattern().as_usize()).collect();
        pieces
            .into_iter()
            .flat_map(|piece| &self.rules_by_piece[piece])
            .chain(&self.unfiled)
            .copied()
            .collect()
    }
}

/// Without the space before a last star, since `rm *` also fits `rm`.
fn pieces_of(pattern: &str) -> impl Iterator<Item = &str> {
    pattern.strip_suffix(" *").unwrap_or(pattern).split('*').filter(|piece| !piece.is_empty())
}
