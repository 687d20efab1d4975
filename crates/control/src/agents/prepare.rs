//! What follows once an agent's code is in place: the checkpoint that its changes start from, and the other tries.
//!
//! The guest asks until it has an answer, so each step can be repeated.

use pols_api::{CheckpointKind, ForkSandbox, SandboxId};
use pols_store as store;
use pols_store::agents::AgentRow;

use super::Agents;
use crate::{Error, Result, detached::detached, sessions::checkpoints::check_room, validate};

const BASE_NAME: &str = "agent-start";

impl Agents {
    pub(super) async fn finish_preparation(&self, sandbox: &SandboxId, run: i64) -> Result<()> {
        let (agents, sandbox) = (self.clone(), sandbox.clone());
        // Between its disk and its row, a lost channel would leave the checkpoint's disk behind.
        detached(async move {
            let Some(mut agent) = agents.take_base(&sandbox, run).await? else { return Ok(()) };
            let forked = agents.make_tries(&agent).await;
            (agent.forks_due, agent.prepared) = (0, true);
            let mut tx = agents.store.begin().await?;
            store::agents::set_preparation(&mut tx, &agent).await?;
            tx.commit().await?;
            forked.map_err(|error| error.after("The other tries could not be made."))
        })
        .await
    }

    /// Returns the agent if it is not prepared yet.
    async fn take_base(&self, sandbox: &SandboxId, run: i64) -> Result<Option<AgentRow>> {
        let locked = self.supervisor.checkpoints.lock(sandbox).await;
        let agent = store::agents::find(&mut self.store.read(), sandbox).await?;
        let Some(mut agent) = agent.filter(|agent| agent.run == run && !agent.prepared) else {
            return Ok(None);
        };
        if agent.base_checkpoint.is_some() {
            return Ok(Some(agent));
        }
        let earlier = store::checkpoints::list(&mut self.store.read(), sandbox).await?;
        let numbered = (2..).map(|number| format!("{BASE_NAME}-{number}"));
        let name = [BASE_NAME.to_owned()]
            .into_iter()
            .chain(numbered)
            .find(|name| earlier.iter().all(|row| row.name.as_ref() != Some(name)));
        let row = store::sandboxes::get(&mut self.store.read(), sandbox).await?;
        check_room(&mut self.store.read(), &row, None).await?;
        let taken = locked.take().await?;
        let stored = async {
            let mut tx = self.store.begin().await?;
            let base = taken
                .insert(&mut tx, sandbox, CheckpointKind::Manual, name.as_deref(), Some(&agent.started_by))
                .await?;
            (agent.base_checkpoint, agent.prepared) = (Some(base.id), agent.forks_due == 0);
            store::agents::set_preparation(&mut tx, &agent).await?;
            tx.commit().await.map_err(Error::from)
        };
        locked.or_prune(stored.await).await?;
        Ok(Some(agent).filter(|agent| !agent.prepared))
    }

    async fn make_tries(&self, agent: &AgentRow) -> Result<()> {
        let (id, mut names) = (&agent.sandbox_id, Vec::new());
        for number in 2..agent.forks_due + 2 {
            let name = format!("{}-{number}", agent.sandbox_name);
            let is_free =
                store::sandboxes::find(&mut self.store.read(), &agent.org_id, &name).await?.is_none();
            names.push(Some(name).filter(|name| is_free && validate::name(name).is_ok()));
        }
        let fork = ForkSandbox {
            checkpoint: agent.base_checkpoint.as_ref().map(ToString::to_string),
            ..ForkSandbox::default()
        };
        let (starter, key) = (self.authz.starter_of_agent(id).await?, format!("tries-{id}-{}", agent.run));
        self.sandboxes.fork(&starter, id.as_str(), &fork, names, (Some(&key), &fork)).await.map(drop)
    }
}
