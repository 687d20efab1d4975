//! Codex.

use pols_channel::proto::{AgentSetup, ToolKind};
use serde_json::Value;
use tonic::Status;

use super::home::Home;
use super::program::{self, AnsweredBy, BEFORE_TOOL, Event, HOOK_SECONDS, Program, count, items, text};
use crate::environment::Variables;
use crate::error::Result;
use crate::machine::{Machine, Owner};

/// Hooks in this file need nobody's trust, and no setting of the user's turns them off.
const REQUIREMENTS: &str = "/etc/codex/requirements.toml";
const MARK: &str = "# pols writes this file.\n";
const USER_SETTINGS: &str = ".codex/config.toml";
const PROFILE: &str = ".codex/pols.config.toml";
const SESSION_BUS: &str = "DBUS_SESSION_BUS_ADDRESS";
const HOOKS: [&str; 4] = ["UserPromptSubmit", BEFORE_TOOL, "PostToolUse", "Stop"];
const PATCH_HEADERS: [&str; 4] =
    ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

pub struct Codex;

impl Program for Codex {
    fn title(&self) -> &'static str {
        "Codex"
    }

    fn install(
        &self,
        machine: &Machine,
        home: &Home,
        setup: &AgentSetup,
        variables: &mut Variables,
    ) -> Result<()> {
        let present = machine.read(REQUIREMENTS)?;
        if !present.is_empty() && !present.starts_with(MARK) {
            return Err(Status::already_exists(format!(
                "pols needs {REQUIREMENTS} for its hooks; move yours away"
            )));
        }
        let hook = |event: &str| {
            let command = quoted(&program::hook_command("codex", event));
            format!(
                "[[hooks.{event}]]\n[[hooks.{event}.hooks]]\ntype = 'command'\ncommand = {command}\ntimeout = {HOOK_SECONDS}\n"
            )
        };
        let requirements = format!("{MARK}[features]\nhooks = true\n{}", HOOKS.map(hook).concat());
        machine.write(REQUIREMENTS, requirements, 0o644, Owner::Root)?;

        // Its own provider would keep the key in a file, and ask for a login first.
        let provider = match &*setup.key_variable {
            "" => String::new(),
            variable => format!(
                "model_provider = 'pols'\n[model_providers.pols]\nname = 'OpenAI'\n\
                 base_url = 'https://api.openai.com/v1'\nenv_key = {}\n",
                quoted(variable)
            ),
        };
        let (folder, program) = (quoted(&setup.folder), quoted(crate::PROGRAM));
        let rest = format!(
            "[projects.{folder}]\ntrust_level = 'trusted'\n[mcp_servers.pols]\ncommand = {program}\nargs = ['mcp']\n"
        );
        home.write(PROFILE, &format!("{MARK}{}{provider}{rest}", quick_start(home, variables)?))
    }

    fn command(&self, setup: &AgentSetup, conversation: Option<&str>, prompt: Option<&str>) -> Vec<String> {
        let mut words = vec!["codex"];
        words.extend(conversation.map(|_| "resume"));
        words.extend(["--profile", "pols", "--no-daemon", "--dangerously-bypass-approvals-and-sandbox"]);
        words.extend((!setup.model.is_empty()).then_some(["--model", &setup.model]).into_iter().flatten());
        words.into_iter().chain(["--"]).chain(conversation).chain(prompt).map(String::from).collect()
    }

    fn login(&self) -> (&'static [&'static str], &'static str) {
        (&["codex", "login", "--device-auth"], ".codex/auth.json")
    }

    fn read_hook(&self, event: &str, input: &Value) -> Option<Vec<Event>> {
        // The session that makes up a title has no transcript, and a helper's session has an id.
        let is_main = input["transcript_path"].is_string() && input["agent_id"].is_null();
        let tool = input["tool_name"].as_str();
        let event = match event {
            BEFORE_TOOL => return before_tool(tool?, input),
            "UserPromptSubmit" | "Stop" if !is_main => return Some(Vec::new()),
            "UserPromptSubmit" => program::prompt(input)?,
            // Only the transcript has a command's exit code.
            "PostToolUse" if tool? == "Bash" && is_main => return Some(Vec::new()),
            "PostToolUse" => {
                let output = text(&input["tool_response"]).unwrap_or_default();
                Event::ToolEnd { id: text(&input["tool_use_id"])?, exit_code: None, failed: false, output }
            }
            "Stop" => Event::TurnEnd(text(&input["last_assistant_message"]).unwrap_or_default()),
            _ => return None,
        };
        Some(vec![event])
    }

    fn read_transcript(&self, line: &Value) -> Option<Vec<Event>> {
        let (payload, item) = (&line["payload"], &line["payload"]["item"]);
        let kind = if line["type"].as_str()? == "event_msg" { payload["type"].as_str()? } else { "" };
        let event = match (kind, item["type"].as_str()) {
            ("item_completed", Some("AgentMessage")) => {
                Event::Message(items(&item["content"]).filter_map(|part| part["text"].as_str()).collect())
            }
            ("item_completed", Some("CommandExecution")) => Event::ToolEnd {
                id: text(&item["id"])?,
                exit_code: item["exit_code"].as_i64().and_then(|code| code.try_into().ok()),
                failed: false,
                output: text(&item["aggregated_output"]).unwrap_or_default(),
            },
            ("token_count", _) if !payload["info"].is_null() => {
                let usage = &payload["info"]["last_token_usage"];
                Event::Usage {
                    id: payload["info"]["total_token_usage"].to_string(),
                    input_tokens: count(&usage["input_tokens"]),
                    output_tokens: count(&usage["output_tokens"]),
                }
            }
            ("task_complete", _) if !payload["error"].is_null() => {
                Event::Failure(text(&payload["error"]["message"])?)
            }
            ("turn_aborted", _) => Event::Interrupted,
            _ => return Some(Vec::new()),
        };
        Some(vec![event])
    }
}

/// The settings that spare it slow work before its first request.
fn quick_start(home: &Home, variables: &mut Variables) -> Result<String> {
    let mut settings = "check_for_update_on_startup = false\n".to_owned();
    // With plugins on, each start fetches their catalogue from GitHub.
    if !String::from_utf8_lossy(&home.read(USER_SETTINGS)?).contains("plugins") {
        settings += "features.plugins = false\n";
    }
    // It would wait for the user's service manager to start. Its commands keep the bus.
    if let (None, Some(folder)) = (variables.get(SESSION_BUS), variables.get("XDG_RUNTIME_DIR")) {
        let address = quoted(&format!("unix:path={folder}/bus"));
        settings += &format!("shell_environment_policy.set.{SESSION_BUS} = {address}\n");
        variables.insert(SESSION_BUS.into(), "disabled:".into());
    }
    Ok(settings)
}

fn before_tool(tool: &str, input: &Value) -> Option<Vec<Event>> {
    let command = input["tool_input"]["command"].as_str();
    let (kind, subject) = match tool {
        "Bash" => (ToolKind::Command, Some(command?.to_owned())),
        "apply_patch" => (ToolKind::Edit, Some(patched_paths(command?, input["cwd"].as_str()?))),
        "view_image" => (ToolKind::Read, text(&input["tool_input"]["path"])),
        "update_plan" | "request_user_input" | "request_user_input_async" => (ToolKind::Internal, None),
        _ => (ToolKind::Other, None),
    };
    let question = match tool {
        "request_user_input" => program::question(input, AnsweredBy::EscapeThenPrompt),
        "request_user_input_async" => program::question(input, AnsweredBy::NextPrompt),
        _ => None,
    };
    Some([program::tool_start(input, kind, subject)?].into_iter().chain(question).collect())
}

fn patched_paths(patch: &str, folder: &str) -> String {
    let paths =
        patch.lines().filter_map(|line| PATCH_HEADERS.iter().find_map(|header| line.strip_prefix(header)));
    paths
        .map(|path| std::path::Path::new(folder).join(path).display().to_string())
        .collect::<Vec<_>>()
        .join("\n")
}

/// A string of JSON is one of TOML too.
fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}
