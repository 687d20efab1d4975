//! Claude Code.

use pols_channel::proto::{AgentSetup, ToolKind};
use serde_json::{Map, Value, json};

use super::home::Home;
use super::program::{self, AnsweredBy, BEFORE_TOOL, Event, HOOK_SECONDS, Program, count, items, text};
use crate::environment::Variables;
use crate::error::Result;
use crate::machine::{Machine, Owner};

const MANAGED_SETTINGS: &str = "/etc/claude-code/managed-settings.d/pols.json";
const STATE_FILE: &str = ".claude.json";
const HOOKS: [&str; 7] = [
    "UserPromptSubmit",
    BEFORE_TOOL,
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
    "StopFailure",
];
const QUESTION_TOOL: &str = "AskUserQuestion";
const ALLOW: &str = "Allow";
const DIALOG_FOOT_LINES: usize = 3;
/// It remembers an approved key by its end.
const APPROVED_KEY_CHARS: usize = 20;

pub struct Claude;

impl Program for Claude {
    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn install(
        &self,
        machine: &Machine,
        home: &Home,
        setup: &AgentSetup,
        variables: &mut Variables,
    ) -> Result<()> {
        let hook = |event: &str| {
            let command = program::hook_command("claude", event);
            (
                event.to_owned(),
                json!([{ "hooks": [{ "type": "command", "command": command, "timeout": HOOK_SECONDS }] }]),
            )
        };
        let settings = json!({
            "hooks": Map::from_iter(HOOKS.map(hook)),
            "skipDangerousModePermissionPrompt": true,
            "disableDeepLinkRegistration": "disable",
        });
        machine.write(MANAGED_SETTINGS, format!("{settings:#}\n"), 0o644, Owner::Root)?;

        let mut state: Value = serde_json::from_slice(&home.read(STATE_FILE)?).unwrap_or_default();
        *field(&mut state, &["hasCompletedOnboarding"]) = true.into();
        *field(&mut state, &["projects", &setup.folder, "hasTrustDialogAccepted"]) = true.into();
        match variables.get("ANTHROPIC_API_KEY") {
            Some(key) if setup.key_variable == "ANTHROPIC_API_KEY" => {
                let end = &key[key.ceil_char_boundary(key.len().saturating_sub(APPROVED_KEY_CHARS))..];
                *field(&mut state, &["customApiKeyResponses", "approved"]) = json!([end]);
            }
            // It would ask which of the two to use.
            _ => drop(variables.remove("ANTHROPIC_API_KEY")),
        }
        // Lets it skip permissions in an image whose user is root.
        variables.insert("IS_SANDBOX".into(), "1".into());
        // The default network policy would deny these, and each would be on the timeline.
        for traffic in ["NONESSENTIAL_TRAFFIC", "OFFICIAL_MARKETPLACE_AUTOINSTALL"] {
            variables.entry(format!("CLAUDE_CODE_DISABLE_{traffic}")).or_insert_with(|| "1".into());
        }
        home.write(STATE_FILE, &format!("{state:#}\n"))
    }

    fn command(&self, setup: &AgentSetup, conversation: Option<&str>, prompt: Option<&str>) -> Vec<String> {
        let servers =
            json!({ "mcpServers": { "pols": { "command": crate::PROGRAM, "args": ["mcp"] } } }).to_string();
        let mut words = vec!["claude", "--mcp-config", &servers, "--dangerously-skip-permissions"];
        words.extend((!setup.model.is_empty()).then_some(["--model", &setup.model]).into_iter().flatten());
        words.extend(conversation.into_iter().flat_map(|id| ["--resume", id]));
        words.extend(prompt.into_iter().flat_map(|prompt| ["--", prompt]));
        words.into_iter().map(String::from).collect()
    }

    fn login(&self) -> (&'static [&'static str], &'static str) {
        (&["claude", "auth", "login"], ".claude/.credentials.json")
    }

    fn read_hook(&self, event: &str, input: &Value) -> Option<Vec<Event>> {
        let (tool, arguments) = (input["tool_name"].as_str(), &input["tool_input"]);
        let ended = |exit_code, failed, output| {
            Some(Event::ToolEnd { id: text(&input["tool_use_id"])?, exit_code, failed, output })
        };
        let last_message = || text(&input["last_assistant_message"]).unwrap_or_default();
        let event = match event {
            "UserPromptSubmit" => program::prompt(input)?,
            BEFORE_TOOL => {
                let (kind, subject) = kind_and_subject(tool?, arguments)?;
                program::tool_start(input, kind, subject)?
            }
            "PermissionRequest" if tool? == QUESTION_TOOL => {
                program::question(input, AnsweredBy::HookOutput)?
            }
            "PermissionRequest" => {
                let subject = text(&arguments["plan"]).or(kind_and_subject(tool?, arguments)?.1);
                Event::Question {
                    text: format!("Allow {}?\n{}", tool?, subject.unwrap_or_else(|| arguments.to_string())),
                    options: vec![ALLOW.into(), "Deny".into()],
                    tool: tool?.into(),
                    answered_by: AnsweredBy::HookOutput,
                }
            }
            "PostToolUse" => {
                let response = &input["tool_response"];
                let streams = ["stdout", "stderr"]
                    .map(|stream| text(&response[stream]).filter(|text| !text.is_empty()));
                let has_exited = response["interrupted"] != true && response["backgroundTaskId"].is_null();
                ended(
                    has_exited.then_some(0),
                    false,
                    Vec::from_iter(streams.into_iter().flatten()).join("\n"),
                )?
            }
            "PostToolUseFailure" => {
                let error = input["error"].as_str()?;
                let (first, rest) = error.split_once('\n').unwrap_or((error, ""));
                let code = first.strip_prefix("Exit code ").and_then(|code| code.parse().ok());
                ended(code, true, if code.is_some() { rest } else { error }.into())?
            }
            // It goes on by itself when such a task ends. A server in the background may never end.
            "Stop"
                if items(&input["background_tasks"])
                    .any(|task| !["shell", "monitor"].iter().any(|kind| task["type"] == *kind)) =>
            {
                return Some(Vec::new());
            }
            "Stop" => Event::TurnEnd(last_message()),
            "StopFailure" => Event::Failure(last_message()),
            _ => return None,
        };
        Some(vec![event])
    }

    fn read_transcript(&self, line: &Value) -> Option<Vec<Event>> {
        let (message, mut events) = (&line["message"], Vec::new());
        match line["type"].as_str()? {
            "assistant" if line["isApiErrorMessage"] != true => {
                let usage = &message["usage"];
                let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
                events.push(Event::Usage {
                    id: text(&message["id"])?,
                    input_tokens: inputs.iter().map(|name| count(&usage[name])).fold(0, u32::saturating_add),
                    output_tokens: count(&usage["output_tokens"]),
                });
                events.extend(
                    items(&message["content"]).filter_map(|block| text(&block["text"])).map(Event::Message),
                );
            }
            // No hook runs for what Escape ends.
            "user" => {
                for block in items(&message["content"]) {
                    if block["text"]
                        .as_str()
                        .is_some_and(|text| text.starts_with("[Request interrupted by user"))
                    {
                        events.push(Event::Interrupted);
                    } else if block["is_error"] == true {
                        let id = text(&block["tool_use_id"])?;
                        events.push(Event::ToolEnd {
                            id,
                            exit_code: None,
                            failed: true,
                            output: String::new(),
                        });
                    }
                }
            }
            _ => {}
        }
        Some(events)
    }

    fn shows_dialog(&self, screen: &[String]) -> bool {
        // A narrow terminal wraps it.
        let foot = screen[screen.len().saturating_sub(DIALOG_FOOT_LINES)..].join(" ");
        foot.to_lowercase().contains("esc to cancel")
    }

    fn answer(&self, input: &Value, answer: &str) -> Value {
        let mut arguments = input["tool_input"].clone();
        let decision = if input["tool_name"] == QUESTION_TOOL {
            let questions = items(&arguments["questions"]).filter_map(|question| text(&question["question"]));
            *field(&mut arguments, &["answers"]) =
                Map::from_iter(questions.map(|words| (words, answer.into()))).into();
            json!({ "behavior": "allow", "updatedInput": arguments })
        } else if [ALLOW, "yes"].iter().any(|word| answer.eq_ignore_ascii_case(word)) {
            json!({ "behavior": "allow", "updatedInput": arguments })
        } else {
            json!({ "behavior": "deny", "message": format!("The user did not allow this, and said: {answer}") })
        };
        json!({ "hookSpecificOutput": { "hookEventName": "PermissionRequest", "decision": decision } })
    }
}

fn kind_and_subject(tool: &str, arguments: &Value) -> Option<(ToolKind, Option<String>)> {
    let path = || ["file_path", "notebook_path", "pattern"].iter().find_map(|name| text(&arguments[name]));
    Some(match tool {
        "Bash" => (ToolKind::Command, Some(text(&arguments["command"])?)),
        "Monitor" if arguments["command"].is_string() => (ToolKind::Command, text(&arguments["command"])),
        "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => (ToolKind::Edit, path()),
        "Read" | "Glob" | "Grep" => (ToolKind::Read, path()),
        QUESTION_TOOL | "EnterPlanMode" | "ExitPlanMode" | "TodoWrite" | "ToolSearch" | "TaskCreate"
        | "TaskGet" | "TaskList" | "TaskOutput" | "TaskUpdate" => (ToolKind::Internal, None),
        _ => (ToolKind::Other, None),
    })
}

/// Makes the objects on the way, in place of whatever else is there.
fn field<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(value, |value, name| {
        if !value.is_object() {
            *value = json!({});
        }
        &mut value[*name]
    })
}
