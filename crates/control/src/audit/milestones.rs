//! What a new org has tried so far.

use pols_api::EventType;
use pols_store as store;

use crate::{Actor, Result, audit::timeline::Timeline, authz::operations::Operation};

/// An org with more events than this is not new, which also bounds the search.
const EARLY_EVENTS: u32 = 1000;

pub struct Milestones {
    pub made_sandbox: bool,
    pub started_agent: bool,
    pub connected_agent: bool,
}

impl Timeline {
    /// `None` once the org is no longer new.
    pub async fn milestones(&self, actor: &Actor) -> Result<Option<Milestones>> {
        self.authz.permit(actor, Operation::ReadTimeline).await?;
        let counts = store::events::count_early(&mut self.store.read(), &actor.org, EARLY_EVENTS).await?;
        let has = |wanted: EventType| counts.contains_key(wanted.as_str());
        let is_new = counts.values().sum::<u32>() < EARLY_EVENTS;
        Ok(is_new.then(|| Milestones {
            made_sandbox: has(EventType::SandboxCreate),
            started_agent: has(EventType::AgentStart),
            connected_agent: has(EventType::McpConnect),
        }))
    }
}
