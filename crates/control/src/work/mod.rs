//! The work in each sandbox, for the console's list: who is needed, what is running and what has changed.

mod changed_files;

use std::{collections::HashMap, sync::Arc, time::Duration};

use pols_api::{
    Agent, AgentNeed, AgentState, Change, HelpStatus, Need, Page, SandboxId, SandboxQuery, Work, WorkFilter,
    WorkList,
};
use pols_store as store;
use pols_store::{
    Store,
    sandboxes::{Filter, SandboxRow},
};
use pols_supervisor::Supervisor;

use crate::{
    Actor, Result,
    agents::Agents,
    authz::{Authz, operations::Operation, policy::approvals::is_for},
    sandboxes::{lifecycle::Sandboxes, list::filter_of},
};

/// More than these keep their usual place in the list.
const MOST_PUT_FIRST: usize = 50;
/// Steps that follow each other more closely are told as one.
const STEP_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Overview {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
    pub(crate) sandboxes: Sandboxes,
    pub(crate) agents: Agents,
    pub(crate) counts: Arc<changed_files::Counts>,
}

impl Overview {
    /// Its search also finds what the list says of the work.
    pub async fn list_work(
        &self,
        actor: &Actor,
        query: SandboxQuery,
        only: Option<WorkFilter>,
    ) -> Result<WorkList> {
        self.permit(actor).await?;
        let db = &mut self.store.read();
        let active = store::agents::list_active(db, &actor.org).await?;
        let active = Vec::from_iter(active.into_iter().map(|row| self.agents.shown(row)));
        let needs = self.needs(actor, &active).await?;
        let mut waiting = Vec::from_iter(needs.keys().cloned());
        waiting.sort_by_key(|id| (needs[id].since, id.to_string()));

        let (filter, size) = filter_of(actor, query)?;
        let is_found = |id: &&SandboxId| {
            filter.search.as_ref().is_some_and(|search| needs[*id].text.to_ascii_lowercase().contains(search))
        };
        let mut filter = Filter {
            searches_work: true,
            found: waiting.iter().filter(is_found).cloned().collect(),
            has_agent: only == Some(WorkFilter::HasAgent),
            only: (only == Some(WorkFilter::NeedsYou)).then(|| waiting.clone()),
            ..filter
        };
        waiting.truncate(MOST_PUT_FIRST);
        let mut rows = Vec::new();
        if filter.after.is_none() && !waiting.is_empty() {
            let first =
                Filter { only: Some(waiting.clone()), limit: MOST_PUT_FIRST as u32, ..filter.clone() };
            rows = store::sandboxes::list(db, &actor.org, first).await?;
            rows.sort_by_key(|row| waiting.iter().position(|id| *id == row.id));
        }
        filter.except = waiting;
        let others = store::sandboxes::list(db, &actor.org, filter).await?;
        let Page { items, next_cursor } = size.page(others, |row: &SandboxRow| row.id.to_string());
        rows.extend(items);
        Ok(WorkList {
            page: Page { items: self.describe(actor, rows, &needs).await?, next_cursor },
            needing_a_person: needs.len() as u32,
            working_agents: active.iter().filter(|agent| agent.state == AgentState::Working).count() as u32,
        })
    }

    pub async fn work(&self, actor: &Actor, sandbox: &str) -> Result<Work> {
        let (_, row) = self.authz.permit_on(actor, Operation::ReadSandbox, sandbox).await?;
        self.permit(actor).await?;
        let agent =
            store::agents::find(&mut self.store.read(), &row.id).await?.map(|row| self.agents.shown(row));
        let needs = self.needs(actor, agent.as_slice()).await?;
        Ok(self.describe(actor, vec![row], &needs).await?.remove(0))
    }

    /// Tells open lists of each step. Runs for as long as the server does.
    pub(crate) async fn announce_steps(self) {
        loop {
            let stepped = self.store.outbox().stepped_sandboxes().await;
            match store::events::steps::latest(&mut self.store.read(), &Vec::from_iter(&stepped)).await {
                Ok(steps) => {
                    for (org, id, step) in steps {
                        self.store.outbox().publish(&org, Change::Step { id, step });
                    }
                }
                Err(error) => tracing::warn!("cannot read the latest steps: {error:#}"),
            }
            tokio::time::sleep(STEP_PAUSE).await;
        }
    }

    async fn permit(&self, actor: &Actor) -> Result<()> {
        use Operation::{ReadAgents, ReadApprovals, ReadHelp, ReadSandbox, ReadTimeline};
        for operation in [ReadSandbox, ReadTimeline, ReadAgents, ReadHelp, ReadApprovals] {
            self.authz.permit(actor, operation).await?;
        }
        Ok(())
    }

    /// For each sandbox that waits, the most specific reason.
    async fn needs(&self, actor: &Actor, agents: &[Agent]) -> Result<HashMap<SandboxId, Need>> {
        let (db, mut needs) = (&mut self.store.read(), HashMap::new());
        for agent in agents.iter().filter(|agent| agent.state == AgentState::NeedsYou) {
            let is_approval = agent.needs == Some(AgentNeed::Approval);
            let need = Need { text: agent.detail.clone(), since: agent.state_changed_at, is_approval };
            needs.insert(agent.sandbox_id.clone(), need);
        }
        for row in store::approvals::list_waiting(db, &actor.org).await?.into_iter().rev() {
            let need = Need { text: format!("{}?", row.summary), since: row.created_at, is_approval: true };
            needs.extend(row.sandbox_id.clone().filter(|_| is_for(&row, actor)).map(|id| (id, need)));
        }
        for help in store::help::list_open(db, &actor.org).await? {
            if help.status == HelpStatus::Waiting && help.helper.is_none() {
                needs.insert(
                    help.sandbox_id,
                    Need { text: help.reason, since: help.created_at, is_approval: false },
                );
            }
        }
        Ok(needs)
    }

    async fn describe(
        &self,
        actor: &Actor,
        rows: Vec<SandboxRow>,
        needs: &HashMap<SandboxId, Need>,
    ) -> Result<Vec<Work>> {
        let (db, ids) = (&mut self.store.read(), Vec::from_iter(rows.iter().map(|row| &row.id)));
        let agents = store::agents::list_in(db, &ids).await?.into_iter();
        let mut agents: HashMap<_, _> =
            agents.map(|row| (row.sandbox_id.clone(), self.agents.shown(row))).collect();
        let steps = store::events::steps::latest(db, &ids).await?.into_iter();
        let mut steps: HashMap<_, _> = steps.map(|(_, id, step)| (id, step)).collect();
        let counts = self.changed_files(actor, &rows).await?;
        let summaries = self.sandboxes.summarize(actor, rows).await?;
        let work = |summary: pols_api::SandboxSummary| {
            let id = &summary.sandbox.id;
            Work {
                agent: agents.remove(id),
                need: needs.get(id).cloned(),
                step: steps.remove(id),
                changed_files: counts.get(id).copied(),
                summary,
            }
        };
        Ok(summaries.into_iter().map(work).collect())
    }
}
