//! What sandboxes reach, and the bound secrets that go with it. A guest decides how many connections
//! there are, so the timeline names each destination once in a period, and only so many.

use std::collections::{HashMap, HashSet};

use pols_api::{Change, EgressConnection, EventType, SandboxId, Timestamp, Verdict};
use pols_store as store;
use pols_store::events::NewEvent;
use tokio::sync::broadcast::error::RecvError;

use crate::Supervisor;

const PERIOD_SECONDS: u64 = 300;
/// Of each operation, in a period.
const MAX_EVENTS: usize = 200;
/// An older connection that has closed was seen in an earlier look.
const RECENT_SECONDS: u64 = 60;

/// What has been recorded of one sandbox in this period: details, by operation.
struct Recorded {
    since: Timestamp,
    details: HashMap<EventType, HashSet<String>>,
}

impl Recorded {
    /// The detail to add to the timeline, if any.
    fn admit(&mut self, operation: EventType, detail: String) -> Option<String> {
        let recorded = self.details.entry(operation).or_default();
        if recorded.len() > MAX_EVENTS || !recorded.insert(detail.clone()) {
            return None;
        }
        let rest =
            || format!("More than {MAX_EVENTS} in {} minutes; the rest are left out", PERIOD_SECONDS / 60);
        Some(if recorded.len() > MAX_EVENTS { rest() } else { detail })
    }
}

pub(crate) async fn record(supervisor: Supervisor) {
    let (mut changes, mut by_sandbox) = (supervisor.gateway.changes(), HashMap::<SandboxId, Recorded>::new());
    loop {
        let id = match changes.recv().await {
            Ok(id) => id,
            Err(RecvError::Lagged(_)) => continue,
            Err(RecvError::Closed) => return,
        };
        let Ok(sandbox) = store::sandboxes::get(&mut supervisor.store.read(), &id).await else { continue };
        let now = Timestamp::now();
        by_sandbox.retain(|_, recorded| recorded.since.plus_seconds(PERIOD_SECONDS) > now);
        let recorded =
            by_sandbox.entry(id.clone()).or_insert_with(|| Recorded { since: now, details: HashMap::new() });
        let (connections, masks) = (supervisor.gateway.connections(&id), supervisor.known_masks(&id));
        let recent =
            connections.iter().rev().filter(|one| one.open || one.at.plus_seconds(RECENT_SECONDS) > now);
        for (operation, detail) in recent.flat_map(events_of) {
            if let Some(detail) = recorded.admit(operation, detail) {
                supervisor.store.queue_event(NewEvent::new(
                    &sandbox.org_id,
                    Some(&id),
                    operation,
                    &masks.apply(&detail),
                ));
            }
        }
        supervisor.store.outbox().publish(&sandbox.org_id, Change::Network { id });
    }
}

fn events_of(connection: &EgressConnection) -> Vec<(EventType, String)> {
    let place = format!("{}:{}", connection.host, connection.port);
    let why = || format!("{place}: {}", connection.reason.as_deref().unwrap_or_default());
    let verdict = match connection.verdict {
        Verdict::Denied => (EventType::EgressDenied, why()),
        Verdict::Failed => (EventType::EgressFailed, why()),
        // It may yet be refused.
        Verdict::Allowed if connection.open && connection.received_bytes == 0 => return Vec::new(),
        Verdict::Allowed => (EventType::EgressAllowed, place.clone()),
    };
    let secrets = connection.secrets.iter().map(|name| (EventType::VaultSend, format!("{name} to {place}")));
    [verdict].into_iter().chain(secrets).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_one_kind_is_cut_short_and_hides_no_other() {
        let mut recorded = Recorded { since: Timestamp::now(), details: HashMap::new() };
        let flood: Vec<_> = (0..1000)
            .filter_map(|host| recorded.admit(EventType::EgressAllowed, format!("{}", host / 2)))
            .collect();
        assert_eq!(flood.len(), MAX_EVENTS + 1);
        assert!(flood[MAX_EVENTS].contains("left out"));
        assert_eq!(recorded.admit(EventType::EgressDenied, "a.test".into()).as_deref(), Some("a.test"));
    }
}
