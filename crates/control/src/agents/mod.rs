//! Coding agents that run inside a sandbox, and the calls that programs make from there.
//!
//! A request stores a prompt, which reaches the guest with its configuration. The guest reports back what the agent
//! does, and asks before each tool. Nothing that it says is trusted.

mod credentials;
mod inputs;
mod inside;
mod prepare;
mod reports;
mod repository;
mod start;
mod tools;

use std::sync::Arc;

pub use inside::McpRelay;
use pols_api::{Agent, AgentNeed, AgentQuery, AgentState, NextOperation, Status};
use pols_store as store;
use pols_store::{
    Db, Store,
    agents::{AgentRow, StoredState},
    sandboxes::SandboxRow,
};
use pols_supervisor::Supervisor;

use crate::{
    Actor, Error, Result, Site, WaitTime,
    authz::{Authz, operations::Operation, policy::settings::Policies},
    sandboxes::lifecycle::Sandboxes,
    sessions::{checkpoints::Checkpoints, takeover::Takeover},
};

const CUT_OFF: &str =
    "It was cut off when its sandbox stopped. Its conversation goes on with the next prompt.";

#[derive(Clone)]
pub struct Agents {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
    pub(crate) site: Arc<Site>,
    pub(crate) sandboxes: Sandboxes,
    pub(crate) policies: Policies,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) takeover: Takeover,
    pub(crate) inside: Arc<inside::Shared>,
}

impl Agents {
    /// Those that need a person, then the newest.
    pub async fn list_agents(&self, actor: &Actor, query: AgentQuery) -> Result<Vec<Agent>> {
        self.authz.permit(actor, Operation::ReadAgents).await?;
        let mut rows = store::agents::list(&mut self.store.read(), &actor.org).await?;
        rows.retain(|row| query.label.as_ref().is_none_or(|selector| selector.selects(&row.labels)));
        let mut agents: Vec<Agent> = rows.into_iter().map(|row| self.shown(row)).collect();
        agents.retain(|agent| query.state.is_none_or(|state| agent.state == state));
        agents.sort_by_key(|agent| agent.state != AgentState::NeedsYou);
        Ok(agents)
    }

    /// With a wait, it waits until the agent is no longer working.
    pub async fn get_agent(&self, actor: &Actor, sandbox: &str, wait: WaitTime) -> Result<Agent> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::ReadAgents, sandbox).await?;
        permit.wait_for(wait, || self.read(&sandbox), |agent| agent.state != AgentState::Working).await
    }

    async fn read(&self, sandbox: &SandboxRow) -> Result<Agent> {
        Ok(self.shown(find(&mut self.store.read(), sandbox).await?))
    }

    pub(crate) fn shown(&self, row: AgentRow) -> Agent {
        let StoredState { state, needs, detail, question } = present_state(&row);
        Agent {
            terminal_id: self.supervisor.handle(&row.sandbox_id).and_then(|handle| handle.agent_terminal()),
            url: format!("{}/sandboxes/{}", self.site.origin(), row.sandbox_id),
            sandbox: row.sandbox_name,
            sandbox_id: row.sandbox_id,
            kind: row.spec.kind,
            state,
            needs,
            detail,
            question,
            task: row.task,
            folder: row.spec.folder,
            repository: row.spec.repository.map(|repository| repository.url),
            labels: row.labels,
            base_checkpoint: row.base_checkpoint,
            input_tokens: row.input_tokens,
            output_tokens: row.output_tokens,
            skipped_events: row.skipped_events,
            started_by: row.started_by,
            started_at: row.started_at,
            state_changed_at: row.state_changed_at,
        }
    }
}

async fn find(db: &mut Db, sandbox: &SandboxRow) -> Result<AgentRow> {
    store::agents::find(db, &sandbox.id).await?.ok_or_else(|| {
        Error::not_found(format!("The sandbox {} has no agent. Start one.", sandbox.name))
            .next_on(NextOperation::StartAgent, &sandbox.name)
    })
}

/// Whether it is in the middle of a prompt.
fn is_unfinished(stored: &StoredState) -> bool {
    stored.state == AgentState::Working || stored.needs.is_some_and(|need| need != AgentNeed::Prompt)
}

/// Until then a stop of its sandbox cuts nothing off, and its prompts are kept.
fn has_begun(row: &AgentRow) -> bool {
    row.prepared && row.stored.needs != Some(AgentNeed::Login)
}

/// What its guest last said, corrected by what the host knows.
fn present_state(row: &AgentRow) -> StoredState {
    let is_working = row.stored.state == AgentState::Working;
    match (row.sandbox_status, &row.approval, &row.help) {
        _ if !is_unfinished(&row.stored) => row.stored.clone(),
        (Status::Failed, ..) => {
            let cause = row.sandbox_error.as_deref().unwrap_or_default();
            StoredState::new(AgentState::Failed, format!("Its sandbox has failed. {cause}").trim_end())
        }
        (Status::Stopping | Status::Stopped, ..) if !has_begun(row) => {
            StoredState::needing(AgentNeed::Resume, "Its sandbox is stopped. It starts once that is resumed.")
        }
        (Status::Stopping | Status::Stopped | Status::Deleting | Status::Deleted, ..) => {
            StoredState::new(AgentState::Failed, CUT_OFF)
        }
        (Status::Pausing | Status::Paused, ..) if is_working => {
            StoredState::needing(AgentNeed::Resume, "Its sandbox is paused. It goes on once that is resumed.")
        }
        (_, Some(summary), _) if is_working => {
            StoredState::needing(AgentNeed::Approval, &format!("It waits for approval: {summary}"))
        }
        (_, _, Some(reason)) if is_working => StoredState::needing(AgentNeed::Help, reason),
        _ => row.stored.clone(),
    }
}
