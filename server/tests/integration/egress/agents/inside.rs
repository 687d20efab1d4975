//! `pols` inside a sandbox, and the hooks' own input.

use pols_api::{AgentKind, AgentState, Checkpoint, HelpRequest, Page};
use serde_json::json;

use super::*;
use crate::harness::{McpClient, assert_contains, until};

#[tokio::test]
async fn any_program_asks_takes_checkpoints_and_drives_the_desktop_of_its_own_sandbox_alone() {
    let server = Server::start().await;
    let login = server.log_in().await;
    let key = key_with_rules(&server, "deny tool computer_type").await;
    let sandbox = Sandbox::new(
        &server,
        server.pols(&["new", "--size", "small"]).env("POLS_API_KEY", &key).json().await,
    );
    let other = server.sandbox("other").await;

    let id = sandbox.sh("pols checkpoint new before-tests").await;
    let listed: Vec<Checkpoint> = sandbox.pols_in("checkpoint", "ls").json().await;
    assert!(
        listed
            .iter()
            .any(|checkpoint| checkpoint.id.as_str() == id
                && checkpoint.name.as_deref() == Some("before-tests"))
    );
    assert!(sandbox.event("checkpoint.create", "before-tests").await.by_agent);
    sandbox.bash("pols rm other").fails(1, "Usage").await;
    sandbox.bash("sudo -u nobody pols checkpoint new").fails(1, "Permission denied").await;

    let open = async || {
        server.api(http::Method::GET, "/help-requests").send().await.json::<Page<HelpRequest>>().items.pop()
    };
    for (intent, code, note) in [("reply", 0, "It is 1234."), ("decline", 1, "No.")] {
        let asking = sandbox.bash("pols ask What is the code?").spawn();
        let request = eventually("the request", open).await;
        assert_eq!((&*request.reason, request.sandbox_id.as_str()), ("What is the code?", &*sandbox.id));
        server
            .submit("answer_help", &[("request", request.id.as_str()), ("intent", intent), ("note", note)])
            .cookie(&login)
            .send()
            .await
            .expect(200);
        let ran = asking.finish().await;
        assert_eq!((ran.code, &*ran.text()), (code, note));
    }
    // One that nobody waits for leaves the Inbox, and a loop of them is soon refused.
    sandbox.bash("timeout 2 pols ask Anyone?").run().await;
    sandbox.event("help.cancel", "").await;
    let flood =
        sandbox.bash("for n in $(seq 60); do timeout 0.3 pols ask Flood $n || [ $? = 124 ] || exit 7; done");
    flood.fails(7, "30 times an hour").await;
    until("an empty Inbox", async || open().await.is_none()).await;

    let mut mcp = McpClient::start(sandbox.exec(&["--", "pols", "mcp"])).await;
    let tools = mcp.tools().await;
    assert!(
        tools.len() > 15 && tools.iter().all(|tool| tool["inputSchema"]["properties"]["sandbox"].is_null()),
        "{tools:?}"
    );
    let mut call = async |name: &str, arguments| {
        mcp.ask("tools/call", json!({ "name": name, "arguments": arguments })).await
    };
    assert_eq!(
        call("computer_screenshot", json!({ "sandbox": "other" })).await["result"]["content"][0]["type"],
        "image"
    );
    call("browser_navigate", json!({ "url": "data:text/html,<h1>Made inside</h1>" })).await;
    assert_contains(call("browser_text", json!({})).await.to_string(), "Made inside");
    assert_contains(
        call("computer_type", json!({ "text": "a" })).await.to_string(),
        "denied by the key's rule",
    );
    assert_contains(
        call("sandbox_exec", json!({ "sandbox": "other", "command": "id" })).await.to_string(),
        "no such tool",
    );
    let others: HelpRequest = server
        .api(http::Method::POST, "/sandboxes/other/help-requests")
        .json(json!({ "reason": "Private matter" }))
        .send()
        .await
        .json();
    let refusal = call("help_wait", json!({ "help_id": others.id, "wait_seconds": 0 })).await.to_string();
    assert!(refusal.contains("There is no") && !refusal.contains("Private matter"), "{refusal}");
    assert!(other.events().await.iter().all(|event| !event.actor.contains("inside")));

    server.api(http::Method::DELETE, "/keys/current").bearer(&key).send().await.expect(204);
    sandbox.bash("pols checkpoint new").fails(1, "is gone").await;
}

#[tokio::test]
async fn a_loop_of_calls_that_hang_up_on_their_approval_is_soon_refused() {
    let server = Server::start().await;
    let key = key_with_rules(&server, "ask tool checkpoint.create").await;
    let made = server.pols(&["new", "--size", "small"]).env("POLS_API_KEY", &key).json().await;
    let flood =
        "for n in $(seq 300); do timeout 0.15 pols checkpoint new try-$n || [ $? = 124 ] || exit 7; done";
    Sandbox::new(&server, made).bash(flood).fails(7, "waiting for approval").await;
}

#[tokio::test]
async fn unknown_and_malformed_events_are_counted_secrets_are_masked_and_a_flood_is_slowed() {
    let lab = Lab::start(
        json!({ "Leak": [{ "run": "echo $DB_PASSWORD; seq 100000" }, { "say": "It is hunter2-hunter2." }] }),
    )
    .await;
    let sandbox =
        lab.agent(AgentKind::Claude, &["--env", "DB_PASSWORD=hunter2-hunter2", "Leak hunter2-hunter2"]).await;
    let agent = settles(&sandbox, AgentState::Done).await;
    assert!(sandbox.event("command.exit", "seq").await.output.unwrap().len() < 5000);
    let all = serde_json::to_string(&(&agent, sandbox.events().await)).unwrap();
    assert!(!all.contains("hunter2") && agent.detail.contains("DB_PASSWORD"), "{all}");

    let hook = |event: &str, input: &str| {
        sandbox.exec(&["--", "/run/pols/bin/pols-guest", "hook", "claude", event, "1"]).stdin(input)
    };
    for (event, input) in
        [("Telepathy", "{}"), ("Stop", "{\"cut"), ("PostToolUse", "[1]"), ("UserPromptSubmit", "")]
    {
        assert_eq!(hook(event, input).ok().await, "");
    }
    hook("PreToolUse", r#"{"tool_name":"Bash","tool_input":{"command":7}}"#).fails(1, "cannot judge").await;
    sandbox.sh("echo 'not json' | tee -a .claude/projects/*/*.jsonl").await;
    send(&sandbox, "Leak").await;
    assert_eq!(settles(&sandbox, AgentState::Done).await.skipped_events, 6);

    let read = r#"{"tool_name":"Read","tool_use_id":"a","tool_input":{"file_path":"flood"}}"#;
    let flood = format!(
        "for _ in $(seq 900); do echo '{read}' | /run/pols/bin/pols-guest hook claude PreToolUse 1; done"
    );
    assert_eq!(sandbox.exec(&["--timeout", "20", "--", "bash", "-c", &flood]).run().await.code, 124);
    let stored: Vec<pols_api::Event> =
        sandbox.pols("events").args(&["--kind", "file", "-n", "5000"]).json().await;
    assert!((100..600).contains(&stored.len()), "{}", stored.len());
}
