//! Events that no permit commits: queued, and written in batches. Where some are lost, the timeline says so.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use pols_api::{OrgId, SandboxId};
use tokio::sync::mpsc;

use super::Entry;
use crate::{Control, Result};

const QUEUED_NOTES: usize = 8192;
const NOTES_PER_BATCH: usize = 256;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Notes {
    queue: mpsc::Sender<Entry>,
    left_out: Mutex<HashMap<(OrgId, Option<SandboxId>), u64>>,
}

impl Notes {
    pub fn new() -> (Self, mpsc::Receiver<Entry>) {
        let (queue, unwritten) = mpsc::channel(QUEUED_NOTES);
        (Self { queue, left_out: Mutex::default() }, unwritten)
    }

    /// It is left out unless the queue has more than `spare` places free.
    fn add(&self, entry: Entry, spare: usize) {
        match (self.queue.capacity() > spare).then(|| self.queue.try_reserve()) {
            Some(Ok(place)) => place.send(entry),
            _ => *self.left_out.lock().entry((entry.org, entry.sandbox)).or_default() += 1,
        }
    }

    fn take_gaps(&self) -> Vec<Entry> {
        let gap = |((org, sandbox), count): ((OrgId, Option<SandboxId>), u64)| {
            let detail = format!("Events came faster than they could be written. Left out: {count}");
            Entry::new(&org, sandbox.as_ref(), "timeline.gap", &detail)
        };
        self.left_out.lock().drain().map(gap).collect()
    }
}

impl Control {
    pub(crate) fn note(&self, entry: Entry) {
        self.notes.add(entry, 0);
    }

    /// For what a caller can repeat without limit, which must not crowd out what others do.
    pub(crate) fn note_unless_behind(&self, entry: Entry) {
        self.notes.add(entry, QUEUED_NOTES / 2);
    }

    pub(crate) async fn write_notes(self, mut unwritten: mpsc::Receiver<Entry>) {
        let mut batch = Vec::new();
        while unwritten.recv_many(&mut batch, NOTES_PER_BATCH).await > 0 {
            batch.extend(self.notes.take_gaps());
            // As on a full disk. The queue bounds what waits meanwhile.
            while let Err(error) = self.write_batch(&batch).await {
                tracing::warn!("will try again to add {} events to the timeline: {error}", batch.len());
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            batch.dedup_by(|one, other| (&one.org, &one.sandbox) == (&other.org, &other.sandbox));
            batch.drain(..).for_each(|entry| self.announce_event(&entry.org, entry.sandbox));
        }
    }

    async fn write_batch(&self, batch: &[Entry]) -> Result<()> {
        let mut transaction = self.store.begin().await?;
        for entry in batch {
            self.insert_event(&mut transaction, entry).await?;
        }
        Ok(transaction.commit().await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_fit_is_counted_in_one_event() {
        let ((notes, unwritten), org) = (Notes::new(), OrgId::from_entropy([1; 12]));
        (0..QUEUED_NOTES + 3).for_each(|_| notes.add(Entry::new(&org, None, "policy.deny", ""), 0));
        assert_eq!(unwritten.len(), QUEUED_NOTES);
        let gaps = notes.take_gaps();
        assert!(gaps.len() == 1 && gaps[0].detail.ends_with(": 3"));
        assert!(notes.take_gaps().is_empty());
    }
}
