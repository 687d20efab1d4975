//! An agent's state stays true, and its conversation goes on, whatever happens around it.

use pols_api::{AgentKind, AgentNeed, AgentState, Status};
use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::harness::{Pty, assert_contains, until};

/// It waits without using the CPU.
const GATE: &str = "touch ~/at-gate; until [ -e ~/open ]; do sleep 0.5; done; rm ~/at-gate ~/open";

async fn conversation_goes_on(kind: AgentKind) {
    let mut lab = Lab::start(json!({ "Wait here": [{ "run": GATE }, { "say": "Through." }], "Again": [{ "say": "Once more." }], "Break": [{ "fail": 400 }] })).await;
    let sandbox = lab.agent(kind, &["Wait here, and remember zebras"]).await;
    sandbox.event("command.run", "at-gate").await;
    lab.server.restart(Signal::KILL).await;
    assert_eq!(now(&sandbox).await.state, AgentState::Working);
    sandbox.pols_in("agent", "wait").args(&["--timeout", "1"]).fails(124, "still working").await;
    sandbox.pols("pause").ok().await;
    assert_eq!(settles(&sandbox, AgentState::NeedsYou).await.needs, Some(AgentNeed::Resume));
    // It takes a prompt that came meanwhile when its turn ends.
    send(&sandbox, "/Again").await;
    sandbox.sh("touch open").await;
    assert_eq!(settles(&sandbox, AgentState::Done).await.detail, "Once more.");
    assert_eq!(sandbox.event("command.exit", "at-gate").await.exit_code, Some(0));

    send(&sandbox, "Break").await;
    assert_contains(settles(&sandbox, AgentState::Failed).await.detail, "The scripted model refuses");

    send(&sandbox, "Wait here").await;
    sandbox.until("test -e at-gate").await;
    sandbox.sh(&format!("kill -KILL $(pgrep -x {kind}); rm at-gate")).await;
    assert_contains(settles(&sandbox, AgentState::Failed).await.detail, "ended with the exit code");

    send(&sandbox, "Wait here").await;
    sandbox.until("test -e at-gate && rm at-gate").await;
    sandbox.pols("stop").ok().await;
    assert_contains(settles(&sandbox, AgentState::Failed).await.detail, "cut off");
    sandbox.event("agent.failed", "cut off").await;
    sandbox.pols_in("agent", "send").args(&["Again"]).fails(1, "pols resume").await;
    sandbox.pols("resume").ok().await;
    assert_eq!(now(&sandbox).await.state, AgentState::Failed);

    send(&sandbox, "Wait here").await;
    sandbox.until("test -e at-gate").await;
    sandbox.pols_in("agent", "stop").ok().await;
    assert_contains(settles(&sandbox, AgentState::Failed).await.detail, "stopped before");
    assert_eq!(sandbox.bash("pgrep -f 'at-gat[e]'").run().await.text(), "");

    send(&sandbox, "Again, at last").await;
    assert_eq!(settles(&sandbox, AgentState::Done).await.detail, "Once more.");
    let transcripts = |text: &str| {
        format!(
            "grep -rl --include='*-*.jsonl' '{text}' .claude/projects .codex/sessions 2>/dev/null || true"
        )
    };
    let first = sandbox.sh(&transcripts("remember zebras")).await;
    assert!(first.lines().count() == 1 && first == sandbox.sh(&transcripts("at last")).await, "{first}");
    let lines = steps(&sandbox).await;
    let count = |start: &str| lines.iter().filter(|line| line.starts_with(start)).count();
    assert_eq!([count("command.run"), count("command.exit"), count("agent.prompt")], [4, 4, 7], "{lines:#?}");
}

#[tokio::test]
async fn claude_goes_on_after_a_restart_a_pause_a_crash_and_a_stop() {
    conversation_goes_on(AgentKind::Claude).await;
}

#[tokio::test]
async fn codex_goes_on_after_a_restart_a_pause_a_crash_and_a_stop() {
    conversation_goes_on(AgentKind::Codex).await;
}

#[tokio::test]
async fn only_an_agent_that_waits_is_paused_as_idle_and_an_answer_wakes_it() {
    let lab = Lab::start(json!({ "Nap": [{ "run": "sleep 8" }, { "ask": "More?", "options": ["Yes", "No"] }, { "say": "Rested." }] })).await;
    let sandbox = lab.agent(AgentKind::Claude, &["--idle-pause", "2s", "Nap"]).await;
    sandbox.reaches(Status::Paused).await;
    assert_eq!(now(&sandbox).await.needs, Some(AgentNeed::Answer));
    send(&sandbox, "No").await;
    assert_eq!(settles(&sandbox, AgentState::Done).await.detail, "Rested.");
}

#[tokio::test]
async fn a_permission_prompt_is_answered_from_outside_or_at_the_terminal_and_the_agent_then_works() {
    let lab = Lab::start(json!({ "Wait here": [{ "run": GATE }, { "say": "Through." }] })).await;
    let sandbox = lab.server.sandbox_with(&["--size", "small"]).await;
    sandbox.sh("mkdir -p .claude").await;
    sandbox.write(".claude/settings.json", r#"{ "permissions": { "ask": ["Bash(touch:*)"] } }"#).await;
    lab.server
        .pols(&["agent", "start", "claude", "--detach", "--sandbox", &sandbox.id, "Wait here"])
        .ok()
        .await;
    assert_contains(settles(&sandbox, AgentState::NeedsYou).await.detail, "Allow Bash?");
    send(&sandbox, "Deny").await;
    settles(&sandbox, AgentState::Done).await;
    sandbox.sh("test ! -e at-gate").await;

    send(&sandbox, "Wait here").await;
    settles(&sandbox, AgentState::NeedsYou).await;
    let mut terminal = Pty::run(sandbox.pols_in("agent", "attach"));
    terminal.shows("proceed?").await;
    // As long as a person takes to read it.
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    terminal.press("\r");
    assert_eq!(reaches(&sandbox, AgentState::Working).await.question, None);
    sandbox.sh("touch open").await;
    assert_eq!(settles(&sandbox, AgentState::Done).await.detail, "Through.");
}

#[tokio::test]
async fn a_subscription_login_runs_only_in_a_private_entry_and_the_agent_starts_after_it() {
    let lab = Lab::without_keys(json!({ "Greet": [{ "say": "Salutations" }] })).await;
    let ran =
        lab.start_command(AgentKind::Claude, &["--login", "--name", "demo", "--detach", "Greet"]).run().await;
    assert_contains(&ran.stderr, "lands on the sandbox's disk");
    let sandbox = Sandbox::with_id(
        &lab.server,
        lab.server.pols(&["get", &ran.ok()]).json::<pols_api::Sandbox>().await.id.as_str(),
    );
    let waiting = settles(&sandbox, AgentState::NeedsYou).await;
    assert_eq!((waiting.needs, waiting.terminal_id), (Some(AgentNeed::Login), None));

    let login = lab.server.log_in().await;
    let change = async |intent| {
        lab.server
            .submit("change_agent", &[("sandbox", "demo"), ("intent", intent)])
            .cookie(&login)
            .send()
            .await
            .expect(200)
    };
    change("log_in").await;
    let terminal = eventually("the login's terminal", async || now(&sandbox).await.terminal_id).await;
    let watch = lab
        .server
        .get(&format!("/ws/sandboxes/demo/terminals/{terminal}"))
        .header("origin", &lab.server.origin());
    let (mut socket, mut screen) = (watch.cookie(&login).try_socket().await.ok().unwrap(), String::new());
    while !screen.contains("oauth/authorize") {
        screen += &String::from_utf8_lossy(&socket.next().await.unwrap().into_data());
    }
    sandbox.exec(&["true"]).fails(125, "in private").await;
    change("end_login").await;
    until("the login to end", async || now(&sandbox).await.terminal_id.is_none()).await;
    assert_eq!(now(&sandbox).await.needs, Some(AgentNeed::Login));

    // As a login that succeeds leaves it.
    let token = json!({ "claudeAiOauth": { "accessToken": "sk-ant-oat01-test", "refreshToken": "r", "expiresAt": 4e12, "scopes": ["user:inference"] } });
    sandbox.sh("mkdir -p .claude").await;
    sandbox.write(".claude/.credentials.json", &token.to_string()).await;
    change("log_in").await;
    assert_eq!(lab.model_requests(AgentKind::Claude).len(), 0);
    change("end_login").await;
    assert_eq!(reaches(&sandbox, AgentState::Done).await.detail, "Salutations");
    assert_eq!(lab.model_requests(AgentKind::Claude)[0]["authorization"], "Bearer sk-ant-oat01-test");
}
