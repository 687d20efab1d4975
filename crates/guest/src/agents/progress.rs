//! An agent's state, as its events and the host's inputs move it. No I/O.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use pols_channel::proto::agent_report::Report;
use pols_channel::proto::{
    AgentInput, AgentInputKind, AgentPhase, AgentStatus, AgentTool, AgentToolEnd, ToolKind,
};
use tokio::sync::oneshot;

use super::program::{AnsweredBy, Event};
use super::reports::Reports;
use crate::clock::now_unix_millis;

/// The transcript has a turn's last message a moment after its hook.
const TRANSCRIPT_LAG: Duration = Duration::from_millis(250);
/// Covers the start of an agent in an emulated machine.
const STALL_TIME: Duration = Duration::from_secs(90);
const MAX_OPEN_TOOLS: usize = 64;
/// More than the host keeps of a text, so that it can mask a secret at the edge.
const TEXT_BYTES: usize = 48 << 10;
const OPTION_BYTES: usize = 1 << 10;
const MAX_OPTIONS: usize = 10;
const PRIVATE: &str = "(Output that may be from a private entry is left out.)";

#[derive(Default)]
pub struct Progress {
    pub reports: Reports,
    /// The prompts that it has yet to be given, and requests to open its terminal.
    pub inputs: VecDeque<AgentInput>,
    pub wants_stop: bool,
    /// Its dialog must be closed before it takes a prompt.
    pub wants_escape: bool,
    pub is_logged_out: bool,
    last_input: u64,
    turn: Option<Turn>,
    /// How the last turn ended.
    outcome: (AgentPhase, String),
    question: Option<Question>,
    tools: Vec<OpenTool>,
    /// The id of the last message, and its output tokens so far.
    last_usage: (String, u32),
    reported: Option<AgentStatus>,
}

#[derive(Default)]
struct Turn {
    /// The prompt that pols gave it and when, until a hook shows that it has arrived.
    unconfirmed: Option<(String, Instant)>,
    /// When it ends, and with which message.
    end: Option<(Instant, String)>,
}

struct Question {
    id: i64,
    text: String,
    options: Vec<String>,
    answered_by: AnsweredBy,
    tool_id: Option<String>,
    hook: Option<oneshot::Sender<String>>,
    /// How often the screen was without its dialog since it last had it. `None` until it has had it.
    looks_without_dialog: Option<u8>,
}

struct OpenTool {
    tool: AgentTool,
    saw_private_entry: bool,
}

impl Progress {
    /// Skips those that it has had.
    pub fn add_inputs(&mut self, inputs: &[AgentInput]) {
        for input in inputs {
            if input.number <= self.last_input {
                continue;
            }
            self.last_input = input.number;
            match (input.kind(), self.question.take_if(|question| question.id == input.question)) {
                (AgentInputKind::Stop, _) => {
                    self.inputs.clear();
                    self.wants_stop = true;
                }
                (_, Some(Question { hook: Some(hook), .. })) if !hook.is_closed() => {
                    drop(hook.send(input.text.clone()))
                }
                (_, Some(question)) => {
                    self.wants_escape = question.answered_by != AnsweredBy::NextPrompt;
                    self.inputs.push_front(input.clone());
                }
                (_, None) => self.inputs.push_back(input.clone()),
            }
        }
    }

    pub fn is_in_turn(&self) -> bool {
        self.turn.is_some()
    }

    /// A prompt that was sent before a question must not count as its answer.
    pub fn takes_prompt(&self) -> bool {
        self.turn.is_none() && self.question.is_none()
    }

    /// Whether it keeps its sandbox from being idle.
    pub fn is_working(&self, now: Instant) -> bool {
        let goes_on =
            |question: &Question| question.answered_by == AnsweredBy::NextPrompt && self.is_in_turn();
        self.phase(now).0 == AgentPhase::Working || self.question.as_ref().is_some_and(goes_on)
    }

    /// Any other question's tool ends with its answer.
    pub fn asks_for_permission(&self) -> bool {
        let id = self.question.as_ref().and_then(|question| question.tool_id.as_ref());
        self.tools
            .iter()
            .any(|OpenTool { tool, .. }| Some(&tool.id) == id && tool.kind() != ToolKind::Internal)
    }

    /// No hook tells of a permission that was given at the terminal, until its tool has ended.
    pub fn note_screen(&mut self, shows_dialog: bool) {
        if let Some(Question { looks_without_dialog: looks, .. }) = &mut self.question {
            *looks = if shows_dialog { Some(0) } else { looks.map(|looks| looks.saturating_add(1)) };
        }
    }

    /// One look may have fallen into a redraw.
    fn open_question(&self) -> Option<&Question> {
        self.question.as_ref().filter(|question| question.looks_without_dialog < Some(2))
    }

    pub fn begin_turn(&mut self, prompt: &str, now: Instant) {
        self.turn = Some(Turn { unconfirmed: Some((prompt.into(), now)), end: None });
    }

    /// It does not stall for the time that it is frozen.
    pub fn note_private_entry(&mut self, now: Instant) {
        self.tools.iter_mut().for_each(|open| open.saw_private_entry = true);
        self.turn.iter_mut().flat_map(|turn| &mut turn.unconfirmed).for_each(|(_, since)| *since = now);
    }

    /// Of an agent that someone has started beside this one, only the tools count. The result gives the answer to
    /// a question that its hook is to print.
    pub fn apply(&mut self, event: Event, is_own: bool, now: Instant) -> Option<oneshot::Receiver<String>> {
        match event {
            Event::ToolStart(tool) => {
                if is_own {
                    self.turn = Some(Turn::default());
                }
                self.start_tool(tool);
            }
            Event::ToolEnd { id, exit_code, failed, output } => {
                self.question.take_if(|question| question.tool_id.as_ref() == Some(&id));
                if let Some(place) = self.tools.iter().position(|open| open.tool.id == id) {
                    self.end_tool(place, exit_code, failed, &output);
                }
            }
            _ if !is_own => {}
            Event::Prompt { text, .. } => {
                let given = self.turn.replace(Turn::default()).and_then(|turn| turn.unconfirmed);
                self.question.take_if(|question| question.answered_by == AnsweredBy::NextPrompt);
                if given.is_none_or(|(given, _)| !given.split_whitespace().eq(text.split_whitespace())) {
                    self.reports.push(Report::Prompt(start_of(&text, TEXT_BYTES)));
                }
            }
            Event::Message(text) if text.trim().is_empty() => {}
            Event::Message(text) => self.reports.push(Report::Message(start_of(&text, TEXT_BYTES))),
            Event::Usage { id, input_tokens, output_tokens } => {
                let counts = &mut self.reports.next;
                if id != self.last_usage.0 {
                    counts.input_tokens = counts.input_tokens.saturating_add(input_tokens);
                    self.last_usage = (id, 0);
                }
                let more = output_tokens.saturating_sub(self.last_usage.1);
                counts.output_tokens = counts.output_tokens.saturating_add(more);
                self.last_usage.1 += more;
            }
            Event::Question { text, options, tool, answered_by } => {
                let (hook, answer) = (answered_by == AnsweredBy::HookOutput).then(oneshot::channel).unzip();
                let waiting = self
                    .tools
                    .iter()
                    .rfind(|open| open.tool.name == tool && answered_by != AnsweredBy::NextPrompt);
                self.question = Some(Question {
                    id: now_unix_millis(),
                    text,
                    options: options
                        .iter()
                        .take(MAX_OPTIONS)
                        .map(|option| start_of(option, OPTION_BYTES))
                        .collect(),
                    answered_by,
                    tool_id: waiting.map(|open| open.tool.id.clone()),
                    hook,
                    looks_without_dialog: None,
                });
                return answer;
            }
            Event::TurnEnd(message) => {
                self.turn = Some(Turn { unconfirmed: None, end: Some((now + TRANSCRIPT_LAG, message)) });
            }
            Event::Failure(reason) => self.fail(&reason),
            Event::Interrupted => {
                self.question = None;
                self.end_turn(AgentPhase::Interrupted, String::new());
            }
        }
        None
    }

    /// Later prompts build on the one that failed, so they are dropped.
    pub fn fail(&mut self, reason: &str) {
        let prompts = self.inputs.drain(..).filter(|input| input.kind() == AgentInputKind::Prompt).count();
        let unsent = if prompts > 0 && self.is_in_turn() {
            format!("\nLater prompts that were not sent: {prompts}.")
        } else {
            String::new()
        };
        self.question = None;
        self.end_turn(AgentPhase::Failed, start_of(reason, TEXT_BYTES) + &unsent);
    }

    /// For when its program has ended. A turn that had not ended has failed.
    pub fn note_exit(&mut self, reason: &str) {
        match self.turn.as_mut().map(|turn| turn.end.take()) {
            Some(Some((_, message))) => self.end_turn(AgentPhase::Done, message),
            Some(None) => self.fail(reason),
            None => {}
        }
    }

    /// For a stop, which also ends a wait for an answer or a login.
    pub fn stop(&mut self) {
        self.is_logged_out = false;
        let at_rest = [AgentPhase::Unstarted, AgentPhase::Done, AgentPhase::Failed];
        if self.turn.is_some()
            || self.reported.as_ref().is_some_and(|status| !at_rest.contains(&status.phase()))
        {
            self.question = None;
            self.end_turn(AgentPhase::Failed, "It was stopped before it had finished.".into());
        }
    }

    /// Ends a turn that is due, and reports the status if that is news.
    pub fn settle(&mut self, now: Instant) {
        if let Some((_, message)) = self.turn.as_mut().and_then(|turn| turn.end.take_if(|(at, _)| *at <= now))
        {
            self.end_turn(AgentPhase::Done, message);
        }
        let (phase, text) = self.phase(now);
        let question = self.open_question();
        let status = AgentStatus {
            phase: phase.into(),
            text: start_of(text, TEXT_BYTES),
            question: question.map_or(0, |question| question.id),
            options: question.map(|question| question.options.clone()).unwrap_or_default(),
            last_input: self.last_input,
            waiting_inputs: self.inputs.iter().map(|input| input.number).collect(),
        };
        if !self.wants_stop && self.reported.as_ref() != Some(&status) {
            self.reports.push(Report::Status(self.reported.insert(status).clone()));
        }
    }

    fn phase(&self, now: Instant) -> (AgentPhase, &str) {
        let unconfirmed = self.turn.as_ref().and_then(|turn| turn.unconfirmed.as_ref());
        let has_prompt = self.inputs.iter().any(|input| input.kind() == AgentInputKind::Prompt);
        match self.open_question() {
            Some(question) => (AgentPhase::Asking, &question.text),
            None if self.is_logged_out => (AgentPhase::LoggedOut, ""),
            None if unconfirmed.is_some_and(|(_, since)| now - *since > STALL_TIME) => {
                (AgentPhase::Stalled, "")
            }
            None if self.turn.is_some() || has_prompt => (AgentPhase::Working, ""),
            None => (self.outcome.0, &self.outcome.1),
        }
    }

    fn end_turn(&mut self, phase: AgentPhase, text: String) {
        while !self.tools.is_empty() {
            self.end_tool(0, None, true, "");
        }
        self.question.take_if(|question| question.answered_by != AnsweredBy::NextPrompt);
        (self.turn, self.outcome) = (None, (phase, text));
    }

    fn start_tool(&mut self, tool: AgentTool) {
        if self.tools.len() == MAX_OPEN_TOOLS {
            self.end_tool(0, None, true, "");
        }
        let tool = AgentTool { arguments: None, subject: start_of(&tool.subject, TEXT_BYTES), ..tool };
        if tool.kind() != ToolKind::Internal {
            self.reports.push(Report::ToolStart(tool.clone()));
        }
        self.tools.push(OpenTool { tool, saw_private_entry: false });
    }

    fn end_tool(&mut self, place: usize, exit_code: Option<i32>, failed: bool, output: &str) {
        let OpenTool { tool, saw_private_entry } = self.tools.remove(place);
        let output = match tool.kind() {
            ToolKind::Command if saw_private_entry => PRIVATE,
            ToolKind::Command => {
                &output[output.ceil_char_boundary(output.len().saturating_sub(TEXT_BYTES))..]
            }
            ToolKind::Edit | ToolKind::Other => "",
            ToolKind::Read | ToolKind::Internal => return,
        };
        let output = output.to_owned().into();
        self.reports.push(Report::ToolEnd(AgentToolEnd { tool: Some(tool), exit_code, failed, output }));
    }
}

pub fn start_of(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].to_owned()
}
