//! Events that no request waits for: queued, and written in batches. Where some are lost, the timeline says so.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use pols_api::{EventType, OrgId, SandboxId};
use tokio::sync::{mpsc, oneshot};

use crate::{Result, Store, commands, commands::CommandEnd, events, events::NewEvent};

const QUEUED_EVENTS: usize = 8192;
const EVENTS_PER_BATCH: usize = 256;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

enum Queued {
    Event(Box<NewEvent>),
    /// Answered once it is written.
    CommandEnd(Box<CommandEnd>, oneshot::Sender<()>),
    /// Answered once all before it is written.
    Flush(oneshot::Sender<()>),
}

pub(crate) struct EventQueue {
    sender: mpsc::Sender<Queued>,
    receiver: tokio::sync::Mutex<mpsc::Receiver<Queued>>,
    left_out: Mutex<HashMap<(OrgId, Option<SandboxId>), u64>>,
}

impl EventQueue {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::channel(QUEUED_EVENTS);
        Self { sender, receiver: receiver.into(), left_out: Mutex::default() }
    }

    /// It is left out unless the queue has more than `spare` places free.
    fn add(&self, event: NewEvent, spare: usize) {
        match (self.sender.capacity() > spare).then(|| self.sender.try_reserve()) {
            Some(Ok(place)) => place.send(Queued::Event(event.into())),
            _ => *self.left_out.lock().entry((event.org, event.sandbox)).or_default() += 1,
        }
    }

    fn take_gaps(&self) -> Vec<NewEvent> {
        let gap = |((org, sandbox), count): ((OrgId, Option<SandboxId>), u64)| {
            let detail = format!("Events came faster than they could be written. Left out: {count}");
            NewEvent::new(&org, sandbox.as_ref(), EventType::TimelineGap, &detail)
        };
        self.left_out.lock().drain().map(gap).collect()
    }
}

impl Store {
    pub fn queue_event(&self, event: NewEvent) {
        self.0.queue.add(event, 0);
    }

    /// For what a caller can repeat without limit, which must not crowd out what others do.
    pub fn queue_event_unless_behind(&self, event: NewEvent) {
        self.0.queue.add(event, QUEUED_EVENTS / 2);
    }

    /// Returns once it is written. It waits for room in the queue, and is never left out.
    pub async fn end_command(&self, end: CommandEnd) {
        let (written, done) = oneshot::channel();
        let _ = self.0.queue.sender.send(Queued::CommandEnd(end.into(), written)).await;
        let _ = done.await;
    }

    /// Returns once all that is queued now has been written.
    pub async fn flush_events(&self) {
        let (written, flushed) = oneshot::channel();
        let _ = self.0.queue.sender.send(Queued::Flush(written)).await;
        let _ = flushed.await;
    }

    /// Runs for as long as the server does.
    pub async fn write_queued_events(self) {
        let mut receiver = self.0.queue.receiver.lock().await;
        let mut batch = Vec::new();
        while receiver.recv_many(&mut batch, EVENTS_PER_BATCH).await > 0 {
            batch.extend(self.0.queue.take_gaps().into_iter().map(|gap| Queued::Event(gap.into())));
            // As on a full disk. The queue bounds what waits meanwhile.
            while let Err(error) = self.write_batch(&batch).await {
                tracing::warn!(
                    error = &error as &dyn std::error::Error,
                    "will try again to write {} events",
                    batch.len()
                );
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            for item in batch.drain(..) {
                if let Queued::CommandEnd(_, written) | Queued::Flush(written) = item {
                    let _ = written.send(());
                }
            }
        }
    }

    async fn write_batch(&self, batch: &[Queued]) -> Result<()> {
        let mut tx = self.begin().await?;
        for item in batch {
            match item {
                Queued::Event(event) => _ = events::insert(&mut tx, event).await?,
                Queued::CommandEnd(end, _) => commands::finish(&mut tx, end).await?,
                Queued::Flush(_) => {}
            }
        }
        tx.commit().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_fit_is_counted_in_one_event() {
        let (queue, org) = (EventQueue::new(), OrgId::from_entropy([1; 12]));
        (0..QUEUED_EVENTS + 3)
            .for_each(|_| queue.add(NewEvent::new(&org, None, EventType::PolicyDeny, ""), 0));
        assert_eq!(queue.sender.capacity(), 0);
        let gaps = queue.take_gaps();
        assert!(gaps.len() == 1 && gaps[0].detail.ends_with(": 3"));
        assert!(queue.take_gaps().is_empty());
    }
}
