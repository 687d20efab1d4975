//! Which checkpoints go with age. No clock and no I/O.

use std::collections::HashSet;

use pols_api::{CheckpointKind, Timestamp, limits};

const HOUR_MILLIS: i64 = 3_600_000;
const DAY_MILLIS: i64 = 24 * HOUR_MILLIS;
const KEPT_DAYS: i64 = 30;
/// However old they are, so that a sandbox which has lain idle still has its last steps.
pub(super) const ALWAYS_KEPT: usize = 50;

/// What thinning needs to know of a checkpoint.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub kind: CheckpointKind,
    pub created_at: Timestamp,
    /// It was taken before a restore of the whole disk, and not of some paths.
    pub precedes_whole_restore: bool,
    pub is_awaited: bool,
}

/// The places of those that pols may remove, oldest first. Reverting a file must not cost the way back from a
/// whole restore, so the latest of each sort stays.
pub(super) fn expendable(all: &[Candidate]) -> Vec<usize> {
    let latest_undo = |is_whole| {
        all.iter().rposition(|one| {
            one.kind == CheckpointKind::BeforeRestore && one.precedes_whole_restore == is_whole
        })
    };
    let undos = [latest_undo(true), latest_undo(false)];
    let may_go = |place: &usize| {
        matches!(all[*place].kind, CheckpointKind::Automatic | CheckpointKind::BeforeRestore)
            && !all[*place].is_awaited
            && !undos.contains(&Some(*place))
    };
    (0..all.len()).filter(may_go).collect()
}

/// Keeps all of the last hour, the newest of each hour for a day, and the newest of each day for a month.
pub(super) fn outdated(all: &[Candidate], now: Timestamp) -> Vec<usize> {
    let (places, mut periods) = (expendable(all), HashSet::new());
    let older = &places[..places.len().saturating_sub(ALWAYS_KEPT)];
    let is_kept = |place: &&usize| {
        let at = all[**place].created_at.millis();
        match now.millis() - at {
            ..HOUR_MILLIS => true,
            HOUR_MILLIS..DAY_MILLIS => periods.insert((HOUR_MILLIS, at / HOUR_MILLIS)),
            age => age < KEPT_DAYS * DAY_MILLIS && periods.insert((DAY_MILLIS, at / DAY_MILLIS)),
        }
    };
    let (mut kept, mut gone): (Vec<usize>, Vec<usize>) = older.iter().rev().partition(is_kept);
    // Past the limit, the one that lies closest to the next is missed least.
    while kept.len() + ALWAYS_KEPT > limits::AUTOMATIC_CHECKPOINTS_PER_SANDBOX {
        let gap = |at: &usize| all[kept[at - 1]].created_at.since(all[kept[*at]].created_at);
        gone.extend((1..kept.len()).rev().min_by_key(gap).map(|at| kept.remove(at)));
    }
    gone
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1000 * DAY_MILLIS;

    fn aged(kind: CheckpointKind, age_millis: i64) -> Candidate {
        Candidate {
            kind,
            created_at: (NOW - age_millis).into(),
            precedes_whole_restore: true,
            is_awaited: false,
        }
    }

    fn survivors(all: &[Candidate]) -> Vec<Candidate> {
        let gone = outdated(all, NOW.into());
        (0..all.len()).filter(|place| !gone.contains(place)).map(|place| all[place]).collect()
    }

    #[test]
    fn they_thin_out_to_one_an_hour_and_then_one_a_day() {
        let every_minute: Vec<_> = (1..=40 * 24 * 60)
            .rev()
            .map(|minutes| aged(CheckpointKind::Automatic, minutes * 60_000))
            .collect();
        let gone: HashSet<usize> = outdated(&every_minute, NOW.into()).into_iter().collect();
        let ages: Vec<i64> = (0..every_minute.len())
            .filter(|place| !gone.contains(place))
            .map(|place| NOW - every_minute[place].created_at.millis())
            .collect();
        let between = |from, to| ages.iter().filter(|age| (from..to).contains(*age)).count();
        assert_eq!(between(0, HOUR_MILLIS), 59);
        assert_eq!(between(HOUR_MILLIS, DAY_MILLIS), 24);
        assert_eq!(between(DAY_MILLIS, i64::MAX), 30);
    }

    #[test]
    fn the_first_the_named_the_awaited_and_the_latest_undo_outlast_any_age() {
        use CheckpointKind::*;
        let old = 100 * DAY_MILLIS;
        let mut all =
            [Creation, Manual, BeforeRestore, BeforeRestore, Automatic].map(|kind| aged(kind, old)).to_vec();
        all.push(Candidate { is_awaited: true, ..aged(Automatic, old) });
        all.push(Candidate { precedes_whole_restore: false, ..aged(BeforeRestore, old) });
        all.extend([aged(Automatic, old); ALWAYS_KEPT]);
        let mut gone = outdated(&all, NOW.into());
        gone.sort_unstable();
        assert_eq!(gone, [2, 4]);
    }

    #[test]
    fn a_burst_is_thinned_within_itself_and_costs_no_earlier_one() {
        let mut all = vec![aged(CheckpointKind::Automatic, 5 * HOUR_MILLIS)];
        all.extend((0..400).rev().map(|seconds| aged(CheckpointKind::Automatic, seconds * 1000)));
        let kept = survivors(&all);
        assert_eq!(kept.len(), limits::AUTOMATIC_CHECKPOINTS_PER_SANDBOX);
        assert_eq!(kept[0].created_at, all[0].created_at);
    }
}
