//! Every page that hears of a change reads again. The more there are, the further they are spread
//! out in time, so that they do not hold up what agents ask for.

use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt, future::OptionFuture, stream::BoxStream};
use pols_api::Change;
use tokio::time::{Instant, sleep, sleep_until};

const ROUND_PER_PAGE: Duration = Duration::from_micros(1600);
/// Changes still arrive within a second.
const LONGEST_ROUND: Duration = Duration::from_millis(800);
/// Samples make nearly every page read, and are seconds old already.
const ROUNDS_FOR_SAMPLES: u32 = 5;

struct Pacer<P> {
    changes: BoxStream<'static, Change>,
    open_pages: P,
    /// How far into each round this page is told, in 256ths.
    offset: u8,
    round_ends: Instant,
    samples_due: Option<Instant>,
}

/// Gives each of the changes that came during a round once. `offset` should differ from page to page.
pub(super) fn paced(
    changes: BoxStream<'static, Change>,
    open_pages: impl Fn() -> usize,
    offset: u8,
) -> impl Stream<Item = Change> {
    let pacer = Pacer { changes, open_pages, offset, round_ends: Instant::now(), samples_due: None };
    futures::stream::unfold(pacer, |mut pacer| async move { Some((pacer.next_batch().await?, pacer)) })
        .flat_map(futures::stream::iter)
}

impl<P: Fn() -> usize> Pacer<P> {
    async fn next_batch(&mut self) -> Option<Vec<Change>> {
        let next_round = async {
            sleep_until(self.round_ends).await;
            self.changes.next().await
        };
        // Samples do not wait for a round's end, which is the same moment for all pages of an org.
        let first = tokio::select! {
            biased;
            Some(()) = OptionFuture::from(self.samples_due.map(sleep_until)) => {
                self.samples_due = None;
                return Some(vec![Change::Samples]);
            }
            change = next_round => change?,
        };
        let pages = u32::try_from((self.open_pages)()).unwrap_or(u32::MAX);
        let round = LONGEST_ROUND.min(ROUND_PER_PAGE.saturating_mul(pages));
        let (began, wait) = (Instant::now(), round * self.offset.into() / 256);
        self.round_ends = began + round;
        sleep(wait).await;

        let mut batch = Vec::new();
        let waiting = std::iter::from_fn(|| self.changes.next().now_or_never().flatten());
        for change in std::iter::once(first).chain(waiting) {
            if change == Change::Samples {
                self.samples_due.get_or_insert(began + wait * ROUNDS_FOR_SAMPLES);
            } else if let Some(earlier) = batch.iter_mut().find(|earlier| replaces(&change, earlier)) {
                *earlier = change;
            } else {
                batch.push(change);
            }
        }
        Some(batch)
    }
}

fn replaces(change: &Change, earlier: &Change) -> bool {
    match (change, earlier) {
        (Change::Step { id, .. }, Change::Step { id: other, .. }) => id == other,
        _ => change == earlier,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each change, with the milliseconds after which a page hears of it.
    async fn heard(open_pages: usize, offset: u8, count: usize) -> Vec<(Change, u128)> {
        let burst = [Change::Samples, Change::Events, Change::Vault, Change::Events];
        let changes = futures::stream::iter(burst).chain(futures::stream::pending()).boxed();
        let began = Instant::now();
        let timed = paced(changes, || open_pages, offset).map(|change| (change, began.elapsed().as_millis()));
        timed.take(count).collect().await
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_told_once_at_the_pages_offset_and_samples_later() {
        let expected = [(Change::Events, 400), (Change::Vault, 400), (Change::Samples, 2000)];
        assert_eq!(heard(500, 128, 3).await, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn samples_keep_their_own_time_among_constant_changes() {
        let work = futures::stream::repeat(Change::Events).then(async |change| {
            sleep(Duration::from_millis(50)).await;
            change
        });
        let changes = futures::stream::iter([Change::Samples]).chain(work).boxed();
        let began = Instant::now();
        paced(changes, || 500, 96).boxed().any(async |change| change == Change::Samples).await;
        assert_eq!(began.elapsed().as_millis(), 1500);
    }

    #[tokio::test(start_paused = true)]
    async fn a_lone_page_hears_at_once_and_the_last_of_any_number_within_a_second() {
        assert!(heard(1, u8::MAX, 3).await.iter().all(|(_, millis)| *millis < 15));
        assert!(heard(usize::MAX, u8::MAX, 2).await.iter().all(|(_, millis)| *millis < 1000));
    }
}
