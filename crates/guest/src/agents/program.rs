//! What pols must know of a coding agent. Each has one module, which implements [`Program`].

use pols_channel::proto::{AgentSetup, AgentTool, ToolKind};
use serde_json::Value;

use super::home::Home;
use super::{claude::Claude, codex::Codex};
use crate::environment::Variables;
use crate::error::Result;
use crate::machine::Machine;

/// The hook that runs before a tool, and can deny it. Every agent has this name for it.
pub const BEFORE_TOOL: &str = "PreToolUse";
/// An agent goes on when a hook times out, so the limit lies beyond any wait for a person.
pub const HOOK_SECONDS: u32 = 2_000_000;

pub trait Program: Sync {
    fn title(&self) -> &'static str;

    /// Installs its managed hooks, and answers its first-run questions.
    fn install(
        &self,
        machine: &Machine,
        home: &Home,
        setup: &AgentSetup,
        variables: &mut Variables,
    ) -> Result<()>;

    fn command(&self, setup: &AgentSetup, conversation: Option<&str>, prompt: Option<&str>) -> Vec<String>;

    /// The command of a subscription login, and the file in the home that it leaves.
    fn login(&self) -> (&'static [&'static str], &'static str);

    /// `None` for an event that is unknown or malformed.
    fn read_hook(&self, event: &str, input: &Value) -> Option<Vec<Event>>;

    /// `None` for a line that is malformed. Most are of no interest.
    fn read_transcript(&self, line: &Value) -> Option<Vec<Event>>;

    /// Whether its screen, given without empty lines, ends in a question's dialog.
    fn shows_dialog(&self, _screen: &[String]) -> bool {
        false
    }

    /// What the hook with this input prints to answer its question.
    fn answer(&self, _input: &Value, _text: &str) -> Value {
        Value::Null
    }
}

pub fn named(name: &str) -> Option<&'static dyn Program> {
    match name {
        "claude" => Some(&Claude),
        "codex" => Some(&Codex),
        _ => None,
    }
}

#[derive(Debug, PartialEq)]
pub enum Event {
    Prompt {
        text: String,
        conversation: Conversation,
    },
    Message(String),
    /// A repeat of the last id adds only the output that has come since.
    Usage {
        id: String,
        input_tokens: u32,
        output_tokens: u32,
    },
    ToolStart(AgentTool),
    ToolEnd {
        id: String,
        exit_code: Option<i32>,
        failed: bool,
        output: String,
    },
    /// `tool` is the name of the one that waits for the answer.
    Question {
        text: String,
        options: Vec<String>,
        tool: String,
        answered_by: AnsweredBy,
    },
    /// With its last message.
    TurnEnd(String),
    Failure(String),
    Interrupted,
}

#[derive(Debug, PartialEq)]
pub struct Conversation {
    pub id: String,
    pub transcript: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum AnsweredBy {
    HookOutput,
    /// The agent waits in a dialog, which Escape closes.
    EscapeThenPrompt,
    NextPrompt,
}

/// `$PPID` is the agent, since its shell runs this. Only the exit code 2 denies a tool.
pub fn hook_command(agent: &str, event: &str) -> String {
    let on_failure = if event == BEFORE_TOOL { 2 } else { 0 };
    format!("{} hook {agent} {event} $PPID || exit {on_failure}", crate::PROGRAM)
}

pub fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn count(value: &Value) -> u32 {
    value.as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0)
}

/// From the fields that hooks of every agent have.
pub fn prompt(input: &Value) -> Option<Event> {
    let conversation =
        Conversation { id: text(&input["session_id"])?, transcript: text(&input["transcript_path"])? };
    Some(Event::Prompt { text: text(&input["prompt"])?, conversation })
}

pub fn tool_start(input: &Value, kind: ToolKind, subject: Option<String>) -> Option<Event> {
    let arguments = input["tool_input"].to_string();
    let name = text(&input["tool_name"])?;
    Some(Event::ToolStart(AgentTool {
        id: text(&input["tool_use_id"])?,
        kind: if name.starts_with("mcp__pols__") { ToolKind::Internal } else { kind }.into(),
        name,
        subject: subject.unwrap_or_else(|| arguments.clone()),
        cwd: text(&input["cwd"]).unwrap_or_default(),
        arguments: Some(arguments),
    }))
}

/// A helper can outlast the turn that started it, and its end is not that of a turn.
pub fn is_tool_of_helper(event: &Event, input: &Value) -> bool {
    matches!(event, Event::ToolStart(_)) && !input["agent_id"].is_null()
}

/// Several are asked together, and get one answer.
pub fn question(input: &Value, answered_by: AnsweredBy) -> Option<Event> {
    let read = |question: &Value| {
        let options =
            items(&question["options"]).filter_map(|option| text(option).or(text(&option["label"])));
        Some((text(&question["question"]).or(text(&question["title"]))?, options.collect::<Vec<_>>()))
    };
    let mut questions: Vec<_> = items(&input["tool_input"]["questions"]).map(read).collect::<Option<_>>()?;
    let (words, options) = match questions.len() {
        0 | 1 => questions.pop()?,
        _ => {
            let line = |(words, options): &(String, Vec<String>)| match options.is_empty() {
                true => words.clone(),
                false => format!("{words} ({})", options.join(", ")),
            };
            (questions.iter().map(line).collect::<Vec<_>>().join("\n"), Vec::new())
        }
    };
    Some(Event::Question { text: words, options, tool: text(&input["tool_name"])?, answered_by })
}
