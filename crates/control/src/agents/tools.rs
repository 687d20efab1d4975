//! Judges an agent's tool before it runs, as the same call of a key would be judged. Where a key would be told to
//! try again, the agent's hook waits.

use bytes::Bytes;
use pols_api::{ApprovalStatus, ErrorCode, ExecRequest, text::shortened};
use pols_channel::proto::{AgentTool, ToolKind};
use pols_store as store;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::inside::{Guest, json, long_wait, unless};
use crate::{
    Actor, Result,
    authz::{holds::hold_refusal, operations::Operation},
};

const SHOWN_CHARS: usize = 300;
/// More than a guest has open.
const MAX_STEPS: usize = 100;
/// For a hold that is in the sandbox's row, and not yet in its lease.
const HOLD_PAUSE: std::time::Duration = std::time::Duration::from_millis(100);

impl Guest {
    pub async fn judge(&self, tool: AgentTool, cancelled: &CancellationToken) -> Result<()> {
        let (authz, id) = (&self.agents.authz, &self.handle.id);
        let operation = match tool.kind() {
            ToolKind::Command => Operation::Exec,
            ToolKind::Edit => Operation::WriteFile,
            ToolKind::Read => Operation::ReadFiles,
            ToolKind::Other | ToolKind::Internal => Operation::UseAgentTool,
        };
        if operation.is_step() {
            self.agents.supervisor.checkpoints.until_caught_up(id).await;
        }
        loop {
            let actor = &self.actor_of_tool(&tool, operation).await?;
            let permit = || async { Ok(authz.permit_on(actor, operation, id.as_str()).await?.0.step) };
            match (self.once_approved(actor, permit, cancelled).await, operation.refused_by()) {
                (Err(error), Some(hold)) if error.code == ErrorCode::HumanInControl => {
                    let mut lease = self.handle.watch_lease();
                    drop(
                        unless(cancelled, lease.wait_for(|lease| hold_refusal(lease, actor, hold).is_none()))
                            .await?,
                    );
                    tokio::time::sleep(HOLD_PAUSE).await;
                }
                (step, _) => {
                    let mut steps = self.steps.lock();
                    let step = step?.filter(|_| steps.len() < MAX_STEPS && !cancelled.is_cancelled());
                    steps.extend(step.map(|step| (tool_id(&tool), step)));
                    return Ok(());
                }
            }
        }
    }

    async fn actor_of_tool(&self, tool: &AgentTool, operation: Operation) -> Result<Actor> {
        let actor = self.agents.authz.inside_actor(&self.handle.id).await?;
        let name = shortened(&tool.name, SHOWN_CHARS);
        if operation == Operation::Exec {
            let command = ["bash", "-c", &tool.subject].map(String::from).into();
            let request = ExecRequest { command, cwd: Some(tool.cwd.clone()), ..ExecRequest::default() };
            return actor.with_request(name, None).running(operation, &request).await;
        }
        let subject = shortened(&self.handle.known_masks().apply(&tool.subject), SHOWN_CHARS);
        let actor = actor.with_request(format!("{name} {subject}"), tool.arguments.clone().map(Bytes::from));
        Ok(actor.with_object(if operation == Operation::UseAgentTool { name } else { subject }))
    }

    /// The program inside, making this request.
    pub async fn actor(&self, request: String, body: &(impl Serialize + Sync)) -> Result<Actor> {
        Ok(self
            .agents
            .authz
            .inside_actor(&self.handle.id)
            .await?
            .with_request(request, Some(json(body)?.into())))
    }

    /// Makes a call again once a person has answered. If nobody waits for it any more, it leaves the Inbox.
    pub async fn once_approved<T, F>(
        &self,
        actor: &Actor,
        call: impl Fn() -> F,
        cancelled: &CancellationToken,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        loop {
            let id = match call().await {
                Err(error) if error.approval_id.is_some() => error.approval_id.clone().ok_or(error)?,
                outcome => return outcome,
            };
            let answered = async {
                while self.agents.policies.get_approval(actor, &id, long_wait()).await?.status
                    == ApprovalStatus::Waiting
                {}
                Ok(())
            };
            if let Err(error) = unless(cancelled, answered).await.flatten() {
                // Past the limit it stays, so that a loop of such calls soon has as many waiting as it may.
                if self.agents.inside.notices.check_key(&self.handle.id).is_ok() {
                    let mut tx = self.agents.store.begin().await?;
                    store::approvals::withdraw(&mut tx, &self.handle.id, Some(&id)).await?;
                    tx.commit().await?;
                }
                return Err(error);
            }
        }
    }
}

pub(super) fn tool_id(tool: &AgentTool) -> String {
    shortened(&tool.id, SHOWN_CHARS)
}
