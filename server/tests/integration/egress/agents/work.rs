//! A whole task, from the command to the work on the user's machine.

use http::Method;
use pols_api::{AgentKind, AgentNeed, AgentState, FileChange};
use serde_json::{Value, json};

use super::*;
use crate::harness::{Pty, assert_contains, until};

const FIXED: &str = "def total(prices):\n    return sum(prices)\n";

fn scripts() -> Value {
    json!({
        "Fix the total": [
            { "say": "I will add a test.", "write": "/home/user/shop/test_cart.py", "text": "from cart import total\nassert total([1, 2]) == 3\n" },
            { "run": "python3 -B test_cart.py" },
            { "run": "sed -i 's/return 0/return sum(prices)/' cart.py; echo token=$ANTHROPIC_API_KEY$OPENAI_API_KEY >notes.secret; echo fixed" },
            { "ask": "Which currency?", "options": ["Euro", "Dollar"] },
            { "say": "The total is right now." },
        ],
        "Euro": [{ "say": "The total is right now." }],
    })
}

async fn a_whole_task(kind: AgentKind) {
    let lab = Lab::start(scripts()).await;
    let hook = json!({ "url": "https://a.test/hook" });
    let admin = manager_key(&lab.server).await;
    lab.server.api(Method::PUT, "/webhook").bearer(&admin).json(hook).send().await.expect(200);
    let sandbox = lab.agent(kind, &["--repo", SHOP, "--name", "shop", "Fix the total"]).await;

    let asking = settles(&sandbox, AgentState::NeedsYou).await;
    assert_eq!((asking.needs, &*asking.detail), (Some(AgentNeed::Answer), "Which currency?"));
    assert_eq!(asking.question.unwrap().options, ["Euro", "Dollar"]);
    assert_contains(lab.server.pols(&["inbox"]).ok().await, "Which currency?");
    let stale = json!({ "text": "Dollar", "question_id": 1 });
    lab.server.api(Method::POST, "/sandboxes/shop/agent/prompts").json(stale).send().await.expect(409);
    send(&sandbox, "Euro").await;
    let done = settles(&sandbox, AgentState::Done).await;
    assert_eq!(
        (&*done.detail, &*done.task, &*done.folder),
        ("The total is right now.", "Fix the total", "/home/user/shop")
    );
    assert_eq!(done.skipped_events, 0);
    // The scripted models count the same for every request.
    assert!(done.output_tokens >= 5 * 34 && done.input_tokens * 34 == done.output_tokens * 1200, "{done:?}");

    let (events, lines) = (sandbox.events().await, steps(&sandbox).await);
    let expected = [
        "agent.start",
        "agent.prompt Fix the total",
        "file.write /home/user/shop/test_cart.py",
        "command.run python3 -B",
        "command.exit python3 -B",
        "command.run sed -i",
        "command.exit sed -i",
        "agent.ask Which currency?",
        "agent.answer Euro",
        "agent.done",
    ];
    let without_messages = Vec::from_iter(lines.iter().filter(|line| !line.starts_with("agent.message")));
    assert!(
        without_messages.len() == expected.len()
            && without_messages.iter().zip(expected).all(|(line, start)| line.starts_with(start)),
        "{lines:#?}"
    );
    assert!(
        ["I will add a test.", "The total is right now."]
            .iter()
            .all(|text| lines.contains(&format!("agent.message {text}"))),
        "{lines:#?}"
    );
    let ends = Vec::from_iter(events.iter().filter(|event| event.operation == "command.exit"));
    assert_eq!([ends[0].exit_code, ends[1].exit_code], [Some(1), Some(0)]);
    assert_contains(ends[0].output.clone().unwrap(), "AssertionError");
    assert!(
        ends.iter().all(|end| end.reported && end.by_agent && end.cwd.as_deref() == Some("/home/user/shop"))
    );
    assert!(
        events
            .iter()
            .all(|event| !(event.reported && ["agent.prompt", "agent.answer"].contains(&&*event.operation)))
    );
    let hooks = || {
        Vec::from_iter(
            lab.internet
                .seen("http")
                .into_iter()
                .filter(|request| request["path"] == "/hook")
                .map(|request| request["body"].to_string()),
        )
    };
    until("both webhooks", async || hooks().len() == 2).await;

    // Each step has a checkpoint of its own.
    let changed = async |args: &[&str]| {
        let changes: Vec<FileChange> = sandbox.pols("diff").args(args).json().await;
        Vec::from_iter(
            changes
                .into_iter()
                .filter(|change| change.folded.is_none())
                .map(|change| change.path.replace("/home/user/shop/", "")),
        )
    };
    assert_eq!(changed(&[]).await, ["cart.py", "notes.secret", "test_cart.py"]);
    let written = events.iter().find(|event| event.operation == "file.write").unwrap();
    for (step, files) in
        [(written, &["test_cart.py"][..]), (ends[0], &[]), (ends[1], &["cart.py", "notes.secret"])]
    {
        let checkpoint = step.checkpoint.as_ref().unwrap_or_else(|| panic!("{step:?}"));
        assert_eq!(changed(&["--from", "previous", "--to", checkpoint.id.as_str()]).await, files);
    }

    let requests = lab.model_requests(kind);
    assert!(requests.iter().all(|request| request["x-api-key"] == KEY || request["authorization"] == format!("Bearer {KEY}")), "{requests:?}");
    assert_ne!(files_with(&sandbox, &sandbox.sh("echo $ANTHROPIC_API_KEY$OPENAI_API_KEY").await).await, "");
    assert_eq!(files_with(&sandbox, KEY).await, "");
    assert_eq!(
        sandbox.state().await.egress.to_string(),
        format!("@{},@packages,@github", kind.facts().preset)
    );

    assert_eq!(lab.local("pols agent fetch shop").await, "pols/shop");
    assert_eq!(
        lab.local("git log --format=%s pols/shop; git diff --name-only main pols/shop").await,
        "Fix the total\nStart\ncart.py\ntest_cart.py"
    );
    lab.local("pols agent patch shop | git apply").await;
    assert_eq!(fs::read_to_string(lab.checkout().join("cart.py")).unwrap(), FIXED);
    assert_eq!(sandbox.sh("cd shop; git status --short").await, " M cart.py\n?? test_cart.py");
}

#[tokio::test]
async fn claude_edits_runs_asks_and_finishes() {
    a_whole_task(AgentKind::Claude).await;
}

#[tokio::test]
async fn codex_edits_runs_asks_and_finishes() {
    a_whole_task(AgentKind::Codex).await;
}

#[tokio::test]
async fn codex_fetches_the_plugin_catalogue_only_for_a_user_who_has_plugins() {
    let lab = Lab::start(json!({ "Greet": [{ "say": "Salutations" }] })).await;
    let sandbox = lab.agent(AgentKind::Codex, &["Greet"]).await;
    let has_tried_github = async || {
        let events = sandbox.events().await;
        events
            .iter()
            .any(|event| event.operation == "egress.denied" && event.detail.starts_with("github.com"))
    };
    settles(&sandbox, AgentState::Done).await;
    sandbox.pols_in("agent", "stop").ok().await;
    assert!(!has_tried_github().await);

    sandbox.write(".codex/config.toml", "[features]\nplugins = true\n").await;
    send(&sandbox, "Greet").await;
    until("it to ask for the catalogue", has_tried_github).await;
}

#[tokio::test]
async fn codex_starts_without_the_session_bus_and_its_commands_have_it() {
    let steps =
        json!([{ "run": "pgrep -u user -x systemd" }, { "run": "busctl --user list" }, { "say": "Seen." }]);
    let lab = Lab::start(json!({ "Look": steps })).await;
    let sandbox = lab.agent(AgentKind::Codex, &["Look"]).await;
    settles(&sandbox, AgentState::Done).await;
    let ends = sandbox.events().await.into_iter().filter(|event| event.operation == "command.exit");
    assert_eq!(Vec::from_iter(ends.map(|end| end.exit_code)), [Some(1), Some(0)]);
}

#[tokio::test]
async fn start_attaches_to_the_terminal_that_others_join_and_what_is_typed_there_counts() {
    let lab = Lab::start(json!({ "Greet": [{ "say": "Salutations" }], "Ponder": [{ "ask": "Tabs?", "options": ["Yes", "No"] }, { "say": "Indubitably" }] })).await;
    let mut first = Pty::run(lab.start_command(AgentKind::Claude, &["--name", "demo", "Greet"]));
    first.shows("Salutations").await;
    let sandbox = Sandbox::with_id(
        &lab.server,
        lab.server.pols(&["get", "demo"]).json::<pols_api::Sandbox>().await.id.as_str(),
    );
    settles(&sandbox, AgentState::Done).await;
    first.press("~.");
    first.shows("pols agent attach demo").await;
    assert_eq!(first.exit_code().await, 0);

    let mut second = Pty::run(sandbox.pols_in("agent", "attach"));
    second.shows("Salutations").await;
    second.press("Ponder");
    second.shows("Ponder").await;
    second.press("\r");
    assert_eq!(reaches(&sandbox, AgentState::NeedsYou).await.detail, "Tabs?");
    assert!(sandbox.event("agent.prompt", "Ponder").await.reported);
    second.shows("Tabs?").await;
    until("the answer at the terminal to count", async || {
        second.press("\r");
        now(&sandbox).await.state != AgentState::NeedsYou
    })
    .await;
    assert_eq!(settles(&sandbox, AgentState::Done).await.detail, "Indubitably");

    // Without a terminal, it waits and prints the last message.
    let ran = lab.start_command(AgentKind::Codex, &["-"]).stdin("\u{feff}Greet\r\n").run().await;
    assert_eq!(ran.ok(), "Salutations");
}
