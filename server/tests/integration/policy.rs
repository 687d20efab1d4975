//! The tool policy, through REST and the CLI.

use http::Method;
use pols_api::{Approval, ApprovalStatus, ErrorCode, Page, Problem, Status};
use serde_json::json;

use crate::harness::{Request, Server, assert_contains, eventually};

async fn set_rules(server: &Server, cookie: &str, rules: &str, wait_seconds: &str) {
    server
        .submit("set_org_rules", &[("rules", rules), ("wait", wait_seconds)])
        .cookie(cookie)
        .send()
        .await
        .expect(200);
}

async fn answer(server: &Server, cookie: &str, approval: &str, intent: &str) -> u16 {
    server
        .submit("answer_approval", &[("approval", approval), ("intent", intent)])
        .cookie(cookie)
        .send()
        .await
        .status
}

/// The id of the approval that the request must be told to wait for.
async fn parked(request: Request) -> String {
    let problem: Problem = request.send().await.expect(428).json();
    assert_eq!(problem.code, ErrorCode::ApprovalRequired);
    problem.approval_id.unwrap().to_string()
}

async fn waiting(server: &Server) -> Approval {
    let list =
        async || server.api(Method::GET, "/approvals").send().await.json::<Page<Approval>>().items.pop();
    eventually("a call to wait for approval", list).await
}

#[tokio::test]
async fn a_person_approves_exactly_one_call_once() {
    let server = Server::start().await;
    let (sandbox, cookie) = (server.sandbox("box").await, server.log_in().await);
    let colleague = server.add_member("Colleague", pols_api::Role::Member).await;
    set_rules(&server, &cookie, "allow command cat *\nask class execute", "600").await;
    let append = |word: &str| {
        let command = ["sh", "-c", &format!("echo {word} >>log")].map(String::from);
        server.api(Method::POST, "/sandboxes/box/exec").json(json!({ "command": command }))
    };

    let id = parked(append("one")).await;
    assert_eq!(parked(append("one")).await, id);
    assert_contains(waiting(&server).await.arguments, "echo one >>log");
    assert_eq!(answer(&server, &colleague.cookie, &id, "approve").await, 404);
    assert_eq!(answer(&server, &cookie, &id, "approve").await, 200);
    let other = parked(append("two")).await;
    append("one").send().await.expect(200);
    assert_ne!(parked(append("one")).await, id);
    assert_eq!(answer(&server, &cookie, &id, "approve").await, 409);

    assert_eq!(answer(&server, &cookie, &other, "deny").await, 200);
    append("two").send().await.expect_problem(ErrorCode::PolicyDenied, "denied it");
    assert_eq!(sandbox.exec(&["cat", "log"]).ok().await, "one");
    assert!(!sandbox.event("approval.approved", "echo one").await.by_agent);
    assert!(sandbox.event("approval.ask", "echo two").await.by_agent);
}

#[tokio::test]
async fn a_rule_binds_an_action_in_a_list_in_a_models_call_and_in_the_browser() {
    let server = Server::start().await;
    let (sandbox, cookie) = (server.sandbox("box").await, server.log_in().await);
    let post = |path: &str, body| server.api(Method::POST, &format!("/sandboxes/box/{path}")).json(body);
    let with_a_move =
        |action| post("computer/actions", json!({"actions": [{"action": "move", "x": 1, "y": 2}, action]}));
    let call = |id| json!({"type": "computer_call", "call_id": id, "action": {"type": "type", "text": "a"}});
    let typing_twice = || post("computer/tool-calls?vendor=openai", json!([call("one"), call("two")]));
    for (tool, request) in [
        ("computer_click", with_a_move(json!({"action": "down"}))),
        ("computer_key", with_a_move(json!({"action": "click", "hold": "ctrl"}))),
        (
            "computer_screenshot",
            with_a_move(json!({"action": "zoom", "x": 0, "y": 0, "width": 9, "height": 9})),
        ),
        ("browser_cdp", with_a_move(json!({"action": "go_back"}))),
        ("computer_type", typing_twice()),
        ("computer_type", post("browser", json!({"action": "fill", "ref": "a-1", "value": "a"}))),
        ("computer_screenshot", post("browser", json!({"action": "text"}))),
        ("file_read", post("browser", json!({"action": "upload", "ref": "a-1", "paths": ["a"]}))),
        ("browser_navigate", server.api(Method::POST, "/sandboxes/box/computer/devtools")),
    ] {
        set_rules(&server, &cookie, &format!("deny tool {tool}"), "600").await;
        request.send().await.expect_problem(ErrorCode::PolicyDenied, tool);
    }

    set_rules(&server, &cookie, "ask tool computer_type", "600").await;
    with_a_move(json!({"action": "click"})).send().await.expect(200);
    assert_eq!(
        sandbox.event("computer.input", "left click").await.point,
        Some(pols_api::Point { x: 1, y: 2 })
    );
    assert_eq!(answer(&server, &cookie, &parked(typing_twice()).await, "approve").await, 200);
    assert_eq!(typing_twice().send().await.expect(200).json::<Vec<serde_json::Value>>().len(), 2);
    parked(typing_twice()).await;
}

#[tokio::test]
async fn the_cli_waits_for_the_answer_to_a_command_an_upload_and_a_secret() {
    let server = Server::start().await;
    let (sandbox, cookie) = (server.sandbox("box").await, server.log_in().await);
    set_rules(&server, &cookie, "ask command tee *\nask tool file_write\nask tool vault.set", "600").await;
    std::fs::write(server.path("note"), "uploaded\n").unwrap();
    let calls = [
        (sandbox.exec(&["tee", "typed"]).stdin("piped\n"), "\"typed\""),
        (server.pols(&["cp", server.path("note").to_str().unwrap(), "box:note"]), "uploaded"),
        (server.pols(&["vault", "set", "TOKEN"]).stdin("hush-hush"), "\"value\": \"(hidden)\""),
    ];
    for (program, shown) in calls {
        let approving = async {
            let approval = waiting(&server).await;
            assert_contains(&approval.arguments, shown);
            assert_eq!(answer(&server, &cookie, approval.id.as_str(), "approve").await, 200);
        };
        let (ran, ()) = tokio::join!(program.run(), approving);
        assert_contains(&ran.stderr, "Waiting for a person to approve");
        ran.ok();
    }
    assert_eq!(sandbox.sh("cat typed note").await, "piped\nuploaded");

    let large = server
        .api(Method::PUT, "/sandboxes/box/files/content?path=large")
        .body("text/plain", vec![b'a'; 5 << 20]);
    large.send().await.expect_problem(ErrorCode::PolicyDenied, "4 MiB");
}

#[tokio::test]
async fn a_denial_holds_on_every_route_and_ends_only_what_it_denies() {
    let server = Server::start().await;
    let (sandbox, cookie) = (server.sandbox("box").await, server.log_in().await);
    let mut allowed = sandbox.exec(&["cat"]).spawn();
    let mut denied = sandbox.exec(&["--", "sh", "-c", "echo up; sleep 900"]).spawn();
    denied.line_with("up").await;
    sandbox.event("command.run", "cat").await;
    let refused =
        server.submit("set_org_rules", &[("rules", "\ndeny tool rm"), ("wait", "60")]).cookie(&cookie);
    assert_contains(refused.send().await.expect(400).text(), "Line 2");
    set_rules(&server, &cookie, "allow command cat *\ndeny class execute", "600").await;

    assert_contains(denied.finish().await.stderr, "deny class execute");
    for route in ["exec", "commands"] {
        let request = server.api(Method::POST, &format!("/sandboxes/box/{route}"));
        let request = request.json(json!({ "command": ["bash", "-lc", "cat /etc/hostname; id"] }));
        request.send().await.expect_problem(ErrorCode::PolicyDenied, "the org's rule `deny class execute`");
    }
    server.api(Method::POST, "/sandboxes/box/terminals").send().await.expect(403);
    sandbox.pols("desktop").args(&["--no-open"]).fails(1, "deny class execute").await;
    tokio::io::AsyncWriteExt::write_all(allowed.stdin.as_mut().unwrap(), b"still here\n").await.unwrap();
    allowed.line_with("still here").await;
    sandbox.event("policy.deny", "cat /etc/hostname; id").await;
    assert_contains(server.pols(&["policy"]).ok().await, "# The org\nallow command cat *");
}

#[tokio::test]
async fn a_rule_about_links_also_binds_a_tree_that_is_copied() {
    let server = Server::start().await;
    let (sandbox, cookie) = (server.sandbox("box").await, server.log_in().await);
    set_rules(&server, &cookie, "deny tool file.symlink", "600").await;
    let on_host = |script| server.program("bash").args(&["-ec", script]);
    on_host("mkdir tree; echo plain > tree/file").ok().await;
    server.pols(&["cp", "-r", "tree", "box:"]).ok().await;
    on_host("ln -s file tree/link").ok().await;
    server.pols(&["cp", "-r", "tree", "box:"]).fails(1, "file.symlink").await;
    assert_eq!(sandbox.sh("ls tree").await, "file");
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn an_approval_is_not_spent_on_another_sandbox_of_the_same_name_and_silence_denies() {
        let server = Server::fake(&[]).await;
        let (first, cookie) = (server.sandbox("box").await, server.log_in().await);
        let key = server.form_value(&cookie, "create_key", &[("name", "careful"), ("access", "ask")]).await;
        let delete = || server.api(Method::DELETE, "/sandboxes/box").bearer(&key);
        assert_eq!(answer(&server, &cookie, &parked(delete()).await, "approve").await, 200);
        first.pols("rm").ok().await;
        let second = server.sandbox("box").await;

        set_rules(&server, &cookie, "", "1").await;
        let path = format!("/approvals/{}?wait_seconds=60", parked(delete()).await);
        server.api(Method::GET, &path).send().await.expect(404);
        let approval: Approval = server.api(Method::GET, &path).bearer(&key).send().await.json();
        assert_eq!(approval.status, ApprovalStatus::Expired);
        delete().send().await.expect_problem(ErrorCode::PolicyDenied, "nobody answered");
        assert_eq!(second.state().await.status, Status::Running);
    }

    #[tokio::test]
    async fn a_link_opens_nothing_that_its_maker_is_denied() {
        let server = Server::fake(&[]).await;
        let (_sandbox, cookie) = (server.sandbox("box").await, server.log_in().await);
        let share = |scope: &str, control: bool| {
            server
                .api(Method::POST, "/sandboxes/box/links")
                .json(json!({ "scopes": [scope], "control": control }))
        };
        share("files", false).send().await.expect(201);
        set_rules(
            &server,
            &cookie,
            "deny tool file.read\ndeny tool computer_type\nask class destructive",
            "600",
        )
        .await;

        let read = server.api(Method::GET, "/sandboxes/box/files/content?path=/home/user/.bashrc");
        for request in [read, share("files", false), share("desktop", true)] {
            request.send().await.expect_problem(ErrorCode::PolicyDenied, "deny tool");
        }
        parked(share("terminal", true)).await;
        share("desktop", false).send().await.expect(201);
        let links: Page<pols_api::Link> = server.api(Method::GET, "/sandboxes/box/links").send().await.json();
        assert_eq!(links.items.iter().map(|link| link.url.is_some()).collect::<Vec<_>>(), [true, false]);
    }

    #[tokio::test]
    async fn a_rule_with_a_comment_binds_and_a_save_from_an_old_form_is_refused() {
        let server = Server::fake(&[]).await;
        let (sandbox, cookie) = (server.sandbox("box").await, server.log_in().await);
        set_rules(&server, &cookie, "deny command rm -rf *  # never", "600").await;
        let stale = [
            ("set_org_rules", vec![("rules", ""), ("wait", "60"), ("seen", r#"["",600]"#)]),
            ("set_org_egress", vec![("default", "none"), ("seen", r#"{"default":null,"ceiling":"none"}"#)]),
            ("set_egress", vec![("sandbox", "box"), ("mode", "open"), ("seen", r#""none""#)]),
            (
                "update_sandbox",
                vec![("sandbox", "box"), ("idle", "60"), ("seen", r#"{"max_life_seconds":7}"#)],
            ),
            (
                "set_recording",
                vec![
                    ("days", "1"),
                    ("size", "100"),
                    ("seen", r#"{"enabled":false,"max_days":1,"max_bytes":1}"#),
                ],
            ),
            ("set_webhook", vec![("url", ""), ("seen", r#""https://example.test/""#)]),
        ];
        for (function, fields) in stale {
            assert_contains(
                server.submit(function, &fields).cookie(&cookie).send().await.expect(409).text(),
                "Someone else changed",
            );
        }
        sandbox.exec(&["--", "rm", "-rf", "anything"]).fails(125, "deny command rm -rf *").await;
    }

    #[tokio::test]
    async fn a_call_to_a_stopped_sandbox_is_shown_without_its_secrets() {
        let mut server = Server::fake(&[]).await;
        server.pols(&["vault", "set", "TOKEN"]).stdin("hush\"hush").ok().await;
        server.sandbox_with(&["box", "--secret", "TOKEN"]).await.pols("stop").ok().await;
        server.restart_fake().await;
        set_rules(&server, &server.log_in().await, "ask class execute", "600").await;
        parked(
            server
                .api(Method::POST, "/sandboxes/box/exec")
                .json(json!({ "command": ["echo", "hush\"hush"] })),
        )
        .await;
        assert_contains(waiting(&server).await.arguments, "[secret:TOKEN]");
        let told = async || {
            Some(server.pols(&["events", "box"]).ok().await).filter(|all| all.contains("approval.ask"))
        };
        assert_contains(eventually("the event", told).await, "echo '[secret:TOKEN]'");
    }
}
