//! What people and programs give a running agent: prompts and answers, a terminal, a login and a stop.

use std::time::Duration;

use pols_api::{
    Agent, AgentNeed, AgentState, DesiredState, ErrorCode, EventType, PromptAgent, Status, limits,
    text::{must_be_escaped, spelled_out},
};
use pols_masking::Masks;
use pols_store as store;
use pols_store::{
    Transaction,
    agents::{StoredState, inputs::InputKind},
    events::NewEvent,
    sandboxes::SandboxRow,
};

use super::{Agents, find, is_unfinished};
use crate::{
    Actor, Error, Move, Result, WaitTime,
    authz::{operations::Operation, permit::Permit},
    detached::detached,
};

const TASK_BYTES: usize = 300;
/// For a program to start or to end.
const PROGRAM_WAIT: Duration = Duration::from_secs(10);

/// It is typed into a terminal, where a control character would be a key.
pub(super) fn checked_prompt(text: &str) -> Result<String> {
    if text.len() > limits::PROMPT_BYTES {
        let kib = limits::PROMPT_BYTES >> 10;
        return Err(Error::invalid(format!(
            "A prompt can be {kib} KiB long. Put the rest in a file, and name that."
        )));
    }
    let text = text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n").replace('\r', "\n");
    if text.is_empty() {
        return Err(Error::invalid("The prompt is empty. Say what the agent should do."));
    }
    // Pasted output often has colours in it.
    Ok(if text.contains(must_be_escaped) { spelled_out(&text) } else { text })
}

/// Masked, and at most `max_bytes` of it.
pub(super) fn start_of(text: &str, max_bytes: usize, masks: &Masks) -> String {
    let end = text.floor_char_boundary(max_bytes);
    spelled_out(&masks.apply_to(text, 0..end)) + if end < text.len() { "…" } else { "" }
}

impl Agents {
    /// It answers the open question, if there is one.
    pub async fn prompt_agent(&self, actor: &Actor, sandbox: &str, request: PromptAgent) -> Result<Agent> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::PromptAgent, sandbox).await?;
        let text = checked_prompt(&request.text)?;
        find(&mut self.store.read(), &sandbox).await?;
        if sandbox.desired_state != DesiredState::Running
            || matches!(sandbox.status, Status::Stopping | Status::Failed)
        {
            self.supervisor.running(&sandbox)?;
        }
        let grant_has_ended = (self.authz.inside_actor(&sandbox.id).await)
            .and_then(|inside| Operation::Exec.check(&inside, Some(&sandbox.owner_id)))
            .is_err_and(|error| error.code == ErrorCode::Forbidden);
        let mut tx = self.store.begin().await?;
        let open = find(&mut tx, &sandbox).await?.stored.question.map(|question| question.id);
        if request.question_id.is_some() && request.question_id != open {
            return Err(Error::conflict(
                "That question is no longer open, so nothing was sent. Look at the agent again.",
            ));
        }
        if open.is_none()
            && store::agents::inputs::list(&mut tx, &sandbox.id).await?.len() >= limits::WAITING_PROMPTS
        {
            let detail = format!(
                "{} prompts are waiting for this agent. Wait until it has taken some up.",
                limits::WAITING_PROMPTS
            );
            return Err(Error::new(ErrorCode::LimitExceeded, detail));
        }
        if grant_has_ended {
            store::sandboxes::set_inside(&mut tx, &sandbox.id, &actor.user.id, actor.binding_key()).await?;
        }
        self.store_prompt(&permit, &mut tx, &sandbox, &text).await?;
        permit.commit_recorded(tx).await?;
        self.read(&sandbox).await
    }

    /// With its event.
    pub(super) async fn store_prompt(
        &self,
        permit: &Permit<'_>,
        tx: &mut Transaction,
        sandbox: &SandboxRow,
        text: &str,
    ) -> Result<()> {
        let mut agent = find(tx, sandbox).await?;
        let question = agent.stored.question.as_ref().map(|question| question.id);
        store::agents::inputs::insert(tx, &sandbox.id, InputKind::Prompt, text, question).await?;
        // Those of a sandbox that this transaction makes are not known to the supervisor yet.
        let masks = match self.supervisor.handle(&sandbox.id) {
            Some(handle) => handle.known_masks(),
            None => {
                let secrets = store::vault::held_by(tx, &sandbox.id).await?;
                Masks::new(store::masked_values::credentials_among(
                    &sandbox.variables(&self.store)?,
                    &secrets,
                ))
            }
        };
        store::agents::set_task(tx, &sandbox.id, &start_of(text, TASK_BYTES, &masks)).await?;
        if !matches!(agent.stored.needs, Some(AgentNeed::Login | AgentNeed::Terminal)) {
            store::agents::set_state(tx, &mut agent, StoredState::new(AgentState::Working, "")).await?;
        }
        let operation = if question.is_some() { EventType::AgentAnswer } else { EventType::AgentPrompt };
        Ok(store::events::insert(tx, &NewEvent { operation, ..permit.event(&masks.apply(text)) })
            .await
            .map(drop)?)
    }

    /// It returns once the terminal is there, unless the agent must first log in or get its code.
    pub async fn open_agent(&self, actor: &Actor, sandbox: &str) -> Result<Agent> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::OpenAgent, sandbox).await?;
        let agent = find(&mut self.store.read(), &sandbox).await?;
        let handle = self.supervisor.running(&sandbox)?;
        if handle.agent_terminal().is_none() && agent.stored.needs != Some(AgentNeed::Login) {
            let mut tx = self.store.begin().await?;
            if store::agents::inputs::list(&mut tx, &sandbox.id).await?.is_empty()
                && !is_unfinished(&agent.stored)
            {
                store::agents::inputs::insert(&mut tx, &sandbox.id, InputKind::Open, "", None).await?;
                permit.commit(tx, "").await?;
            } else {
                drop(tx);
            }
            handle.until_reported_within(PROGRAM_WAIT, |report| report.agent_terminal.is_some()).await;
        }
        self.read(&sandbox).await
    }

    /// It returns once the program has ended.
    pub async fn stop_agent(&self, actor: &Actor, sandbox: &str) -> Result<Agent> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::StopAgent, sandbox).await?;
        find(&mut self.store.read(), &sandbox).await?;
        let handle = self.supervisor.running(&sandbox)?;
        let mut tx = self.store.begin().await?;
        store::agents::inputs::insert(&mut tx, &sandbox.id, InputKind::Stop, "", None).await?;
        permit.commit(tx, "").await?;
        let read = || async { find(&mut self.store.read(), &sandbox).await };
        permit.wait_for(WaitTime(PROGRAM_WAIT), read, |agent| !is_unfinished(&agent.stored)).await?;
        handle.until_reported(|report| report.agent_terminal.is_none()).await;
        self.read(&sandbox).await
    }

    /// Takes control and begins a private entry, in which the guest runs the agent's own login. Handing back ends it.
    pub async fn begin_login(&self, actor: &Actor, sandbox: &str) -> Result<()> {
        let (takeover, actor, sandbox) = (self.takeover.clone(), actor.clone(), sandbox.to_owned());
        detached(async move {
            takeover.move_control(&actor, &sandbox, Move::Take).await?;
            takeover.move_control(&actor, &sandbox, Move::Private(true)).await
        })
        .await
    }
}
