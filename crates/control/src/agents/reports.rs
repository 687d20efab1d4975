//! Stores what a guest reports of its agent: its steps on the timeline, and its state.

use pols_api::{AgentNeed, AgentQuestion, AgentState, EventType, Status, limits, text::shortened};
use pols_channel::proto::{
    AgentPhase, AgentReport, AgentReports, AgentStatus, AgentTool, AgentToolEnd, ToolKind,
    agent_report::Report,
};
use pols_masking::Masks;
use pols_store as store;
use pols_store::{
    Transaction,
    agents::{AgentRow, StoredState, inputs::InputKind},
    events::{Author, NewEvent},
};
use pols_supervisor::{commands::reported_output, guest};

use super::{CUT_OFF, has_begun, inputs::start_of, inside::Guest, is_unfinished, tools::tool_id};
use crate::{Result, authz::actor::Inside};

const MAX_REPORTS: usize = 100;
/// A new question or the end of a turn reaches people, so it counts as this many calls.
const NOTICE_CALLS: usize = 25;
const MAX_OPTIONS: usize = 10;
const OPTION_CHARS: usize = 200;
/// Of a path, or of the arguments of a tool that is neither a command nor an edit.
const SUBJECT_BYTES: usize = 1 << 10;
const MAX_PATHS: usize = 100;

/// One transaction's worth of reports.
struct Batch<'a> {
    guest: &'a Guest,
    tx: Transaction,
    agent: AgentRow,
    author: Author,
    masks: Masks,
}

impl Guest {
    /// The guest waits for the answer before it sends more, which is how a flood is slowed down.
    pub async fn store_reports(&self, reports: AgentReports) -> Result<()> {
        if reports.reports.len() > MAX_REPORTS {
            return Err(guest::malformed());
        }
        let phases = reports.reports.iter().filter_map(|AgentReport { report }| match report {
            Some(Report::Status(status)) => Some(status.phase()),
            _ => None,
        });
        let notices = phases.clone().filter(|phase| *phase != AgentPhase::Working).count();
        let questions = phases.filter(|phase| *phase == AgentPhase::Asking).count();
        self.slow_down(reports.reports.len() + notices * NOTICE_CALLS).await;
        self.wait_for_room(&self.agents.inside.notices, questions).await;
        let is_new =
            |batch: &Batch| batch.agent.run == reports.run && batch.agent.last_batch != reports.batch;
        let Some(mut batch) = self.begin().await?.filter(is_new) else { return Ok(()) };
        let agent = &mut batch.agent;
        agent.last_batch = reports.batch;
        agent.input_tokens += u64::from(reports.input_tokens);
        agent.output_tokens += u64::from(reports.output_tokens);
        agent.skipped_events += u64::from(reports.skipped_events);
        store::agents::set_counts(&mut batch.tx, agent).await?;
        let mut ended = Vec::new();
        for report in reports.reports.into_iter().filter_map(|report| report.report) {
            match report {
                Report::Status(status) => batch.store_status(status).await?,
                Report::Prompt(text) => {
                    batch.add_text(EventType::AgentPrompt, &text, limits::PROMPT_BYTES).await?
                }
                Report::Message(text) => {
                    batch.add_text(EventType::AgentMessage, &text, limits::AGENT_MESSAGE_BYTES).await?
                }
                Report::ToolStart(tool) => batch.start_tool(&tool).await?,
                Report::ToolEnd(end) => ended.extend(batch.end_tool(end).await?),
            }
        }
        if reports.left_out_reports > 0 {
            let detail = format!(
                "The agent's events came faster than they could be written. Left out: {}",
                reports.left_out_reports
            );
            batch.add(batch.event(EventType::TimelineGap, &detail)).await?;
        }
        let is_at_rest = !is_unfinished(&batch.agent.stored);
        batch.tx.commit().await?;
        // After their events, which the checkpoint is tied to.
        self.steps.lock().retain(|id, _| !is_at_rest && !ended.contains(id));
        if !ended.is_empty() {
            // Also for a tool that has no step here: one of another kind, or from before this channel.
            drop(self.agents.supervisor.checkpoints.begin_step(&self.handle.id).await);
        }
        Ok(())
    }

    /// For when the channel has ended. A guest that comes back says by itself that it has started anew.
    pub async fn note_if_stopped(&self) -> Result<()> {
        let has_stopped = |agent: &AgentRow| {
            matches!(agent.sandbox_status, Status::Stopping | Status::Stopped)
                && is_unfinished(&agent.stored)
                && has_begun(agent)
        };
        let agent = store::agents::find(&mut self.agents.store.read(), &self.handle.id).await?;
        if !agent.is_some_and(|agent| has_stopped(&agent)) {
            return Ok(());
        }
        let Some(mut batch) = self.begin().await?.filter(|batch| has_stopped(&batch.agent)) else {
            return Ok(());
        };
        batch.store_status(AgentStatus { last_input: u64::MAX, ..AgentStatus::default() }).await?;
        Ok(batch.tx.commit().await?)
    }

    /// `None` if the sandbox has no agent.
    async fn begin(&self) -> Result<Option<Batch<'_>>> {
        let (mut tx, id) = (self.agents.store.begin().await?, &self.handle.id);
        let Some(agent) = store::agents::find(&mut tx, id).await? else { return Ok(None) };
        // What it has done is recorded also after its key or its member is gone.
        let author = match store::members::inside_of(&mut tx, id).await? {
            Some(grant) => Inside::author(id, grant.agent_kind, grant.maker.user_id, &grant.maker.user_name),
            None => {
                let sandbox = store::sandboxes::get(&mut tx, id).await?;
                Inside::author(id, Some(agent.spec.kind), sandbox.owner_id, &sandbox.owner_name)
            }
        };
        Ok(Some(Batch { guest: self, tx, agent, author, masks: self.handle.known_masks() }))
    }
}

impl Batch<'_> {
    /// `detail` has been masked.
    fn event(&self, operation: EventType, detail: &str) -> NewEvent {
        let event = NewEvent::new(&self.agent.org_id, Some(&self.agent.sandbox_id), operation, detail);
        NewEvent { reported: true, ..event.by(self.author.clone()) }
    }

    async fn add(&mut self, event: NewEvent) -> Result<()> {
        Ok(store::events::insert(&mut self.tx, &event).await.map(drop)?)
    }

    async fn add_text(&mut self, operation: EventType, text: &str, max_bytes: usize) -> Result<()> {
        self.add(self.event(operation, &start_of(text, max_bytes, &self.masks))).await
    }

    async fn start_tool(&mut self, tool: &AgentTool) -> Result<()> {
        match tool.kind() {
            ToolKind::Command => {
                let event = self.event(EventType::CommandRun, &self.masks.apply(&tool.subject));
                let event = NewEvent { cwd: Some(start_of(&tool.cwd, SUBJECT_BYTES, &self.masks)), ..event };
                Ok(store::agents::commands::start(
                    &mut self.tx,
                    &self.agent.sandbox_id,
                    &tool_id(tool),
                    &event,
                )
                .await?)
            }
            ToolKind::Read => self.add_text(EventType::FileRead, &tool.subject, SUBJECT_BYTES).await,
            ToolKind::Other => {
                self.add_text(EventType::AgentTool, &format!("{} {}", tool.name, tool.subject), SUBJECT_BYTES)
                    .await
            }
            ToolKind::Edit | ToolKind::Internal => Ok(()),
        }
    }

    /// Returns its id.
    async fn end_tool(
        &mut self,
        AgentToolEnd { tool, exit_code, failed, output }: AgentToolEnd,
    ) -> Result<Option<String>> {
        let Some(tool) = tool else { return Ok(None) };
        match tool.kind() {
            ToolKind::Command => {
                let output = Some(reported_output(&output, &self.masks)).filter(|output| !output.is_empty());
                self.end_command(&tool_id(&tool), exit_code, output).await?;
            }
            // Its event came at its start.
            ToolKind::Other => {}
            _ if failed => {
                let detail = format!("{} {} (it failed)", tool.name, tool.subject);
                self.add_text(EventType::AgentTool, &detail, SUBJECT_BYTES).await?;
            }
            _ => {
                let paths = tool.subject.lines().take(MAX_PATHS).collect::<Vec<_>>().join(", ");
                self.add_text(EventType::FileWrite, &paths, limits::AGENT_MESSAGE_BYTES).await?;
            }
        }
        Ok(Some(tool_id(&tool)))
    }

    async fn end_command(&mut self, id: &str, exit_code: Option<i32>, output: Option<String>) -> Result<()> {
        let event = NewEvent { exit_code, output, ..self.event(EventType::CommandExit, "") };
        Ok(store::agents::commands::end(&mut self.tx, &self.agent.sandbox_id, id, event).await?)
    }

    async fn store_status(&mut self, status: AgentStatus) -> Result<()> {
        let id = &self.agent.sandbox_id.clone();
        let waiting = &status.waiting_inputs[..status.waiting_inputs.len().min(MAX_REPORTS)];
        store::agents::inputs::remove_taken(&mut self.tx, id, status.last_input, waiting).await?;
        if status.phase() == AgentPhase::Unstarted {
            for command in store::agents::commands::open(&mut self.tx, id).await? {
                self.end_command(&command, None, None).await?;
            }
            store::approvals::withdraw(&mut self.tx, id, None).await?;
        }
        let mut prompts = store::agents::inputs::list(&mut self.tx, id).await?;
        prompts.retain(|input| input.kind == InputKind::Prompt);
        // The guest has yet to see a prompt that overtakes what it says.
        let is_outdated = match status.phase() {
            AgentPhase::Asking => prompts.iter().any(|prompt| prompt.question_id == Some(status.question)),
            AgentPhase::LoggedOut | AgentPhase::Stalled => false,
            _ => !prompts.is_empty(),
        };
        let next =
            if is_outdated { StoredState::new(AgentState::Working, "") } else { self.state_of(status) };
        if next == self.agent.stored {
            return Ok(());
        }
        store::agents::set_state(&mut self.tx, &mut self.agent, next).await?;
        self.announce().await
    }

    fn state_of(&self, status: AgentStatus) -> StoredState {
        let text = start_of(&status.text, limits::AGENT_MESSAGE_BYTES, &self.masks);
        match status.phase() {
            AgentPhase::Unstarted if is_unfinished(&self.agent.stored) => {
                StoredState::new(AgentState::Failed, CUT_OFF)
            }
            AgentPhase::Unstarted => self.agent.stored.clone(),
            AgentPhase::Working => StoredState::new(AgentState::Working, ""),
            AgentPhase::Asking => {
                let option = |option: &String| shortened(&self.masks.apply(option), OPTION_CHARS);
                let options = status.options.iter().take(MAX_OPTIONS).map(option).collect();
                let question = Some(AgentQuestion { id: status.question, options });
                StoredState { question, ..StoredState::needing(AgentNeed::Answer, &text) }
            }
            AgentPhase::LoggedOut => StoredState::needing(
                AgentNeed::Login,
                "It needs a subscription login, which a person makes on its page in the console.",
            ),
            AgentPhase::Stalled => StoredState::needing(
                AgentNeed::Terminal,
                "It has not started on its prompt. Its terminal shows why.",
            ),
            AgentPhase::Interrupted => {
                StoredState::needing(AgentNeed::Prompt, "It was interrupted, and waits for the next prompt.")
            }
            AgentPhase::Done => StoredState::new(AgentState::Done, &text),
            AgentPhase::Failed => StoredState::new(AgentState::Failed, &text),
        }
    }

    /// On the timeline, and to the org's webhook.
    async fn announce(&mut self) -> Result<()> {
        let agent = self.guest.agents.shown(self.agent.clone());
        let (operation, detail) = match self.agent.stored.state {
            AgentState::NeedsYou if agent.is_in_inbox() => (EventType::AgentAsk, agent.detail.clone()),
            AgentState::Working | AgentState::NeedsYou => return Ok(()),
            AgentState::Failed => (EventType::AgentFailed, agent.detail.clone()),
            AgentState::Done => {
                let tokens =
                    format!("{} input and {} output tokens so far", agent.input_tokens, agent.output_tokens);
                (EventType::AgentDone, tokens)
            }
        };
        self.add(self.event(operation, &detail)).await?;
        Ok(store::jobs::enqueue_webhook(
            &mut self.tx,
            &self.agent.org_id,
            &format!("agent.{}", agent.state),
            &agent,
        )
        .await?)
    }
}
