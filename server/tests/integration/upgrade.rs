//! The present server takes over sandboxes that the last release started, with their reapers and guest agents.

use std::{fs, path::PathBuf};

use http::Method;
use pols_api::{Command, ErrorCode, Link, Status};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    harness::{Pty, Sandbox, Server, Viewer, assert_contains},
    ports::start_app,
};

fn released(program: &str) -> PathBuf {
    let folder = std::env::var_os("POLS_TEST_RELEASE_DIR").expect("run `scripts/test --suite upgrade`");
    PathBuf::from(folder).join(program)
}

/// With a running sandbox named `old`, which is driven by the release's CLI.
async fn released_server() -> (Server, Sandbox) {
    let mut server = Server::unstarted(&[]);
    server.binary = released("pols-server");
    server.bootstrap().await;
    server.serve().await;
    server.pols(&["vault", "set", "TOKEN"]).stdin("from-the-vault").ok().await;
    // The release's JSON lacks the newer fields.
    let made: Value =
        server.pols(&["new", "old", "--env", "GREETING=hello", "--secret", "TOKEN"]).json().await;
    let sandbox = Sandbox::with_id(&server, made["id"].as_str().unwrap());
    (server, sandbox)
}

/// Returns the same sandbox, driven by the present CLI.
async fn upgrade(server: &mut Server, signal: Signal) -> Sandbox {
    server.binary = env!("CARGO_BIN_EXE_pols-server").into();
    server.restart(signal).await;
    let sandbox = Sandbox::new(server, server.pols(&["get", "old"]).json().await);
    sandbox.reaches(Status::Running).await;
    sandbox
}

#[tokio::test]
#[ignore = "needs the last release: scripts/test --suite upgrade"]
async fn work_that_began_before_an_upgrade_goes_on() {
    let (mut server, by_old_cli) = released_server().await;
    let boot = by_old_cli.sh("echo $(pgrep -ox pols-guest) $(stat -c %y /proc/1)").await;
    start_app(&by_old_cli, "127.0.0.1", 3000).await;
    let port: Value = by_old_cli.pols("host").args(&["3000", "--public"]).json().await;
    let link: Value = by_old_cli.pols("desktop").json().await;
    let script = "echo first; until [ -e go ]; do sleep 0.1; done; echo second; exit 3";
    let start =
        server.api(Method::POST, "/sandboxes/old/commands").json(json!({"command": ["bash", "-c", script]}));
    let background = start.send().await.expect(201).json::<Command>().id.to_string();
    let mut shell = Pty::run(by_old_cli.pols("shell"));
    shell.shows("user@old").await;
    shell.press("kept=$((6 * 7)); echo set-$kept\r");
    shell.shows("set-42").await;

    let sandbox = upgrade(&mut server, Signal::TERM).await;
    assert_eq!(sandbox.sh("echo $(pgrep -ox pols-guest) $(stat -c %y /proc/1)").await, boot);
    assert_eq!(sandbox.sh("echo $GREETING $TOKEN").await, "hello from-the-vault");
    assert_eq!(by_old_cli.exec(&["cat"]).stdin("echoed").ok().await, "echoed");
    shell.shows("reconnecting").await;
    shell.shows("set-42").await;
    shell.press("echo kept-$kept; exit 5\r");
    shell.shows("kept-42").await;
    assert_eq!(shell.exit_code().await, 5);
    server.get(port["url"].as_str().unwrap()).send().await.expect(200);
    let socket = server.get(link["websockify_url"].as_str().unwrap()).socket().await;
    Viewer::over(socket, true).await.picture().await;
    Viewer::join(&server, &sandbox.pols("desktop").json::<Link>().await).await.picture().await;

    let mut logs = server.pols(&["command", "logs", "old", &background, "--follow"]).spawn();
    logs.line_with("first").await;
    sandbox.sh("touch go").await;
    let ran = logs.finish().await;
    assert_eq!((ran.code, ran.text().as_str()), (3, "second"));
}

#[tokio::test]
#[ignore = "needs the last release: scripts/test --suite upgrade"]
async fn an_old_guest_does_what_it_can_and_a_resume_replaces_it() {
    let (mut server, _) = released_server().await;
    let sandbox = upgrade(&mut server, Signal::KILL).await;

    let ran = sandbox.bash("cat; echo aside >&2; exit 7").stdin("in").run().await;
    assert_eq!((ran.code, ran.text().as_str(), ran.stderr.as_str()), (7, "in", "aside\n"));
    assert_eq!(sandbox.event("command.exit", "aside").await.exit_code, Some(7));
    let mut running = sandbox.bash("echo ready; sleep 9999").spawn();
    running.line_with("ready").await;
    running.signal(Signal::INT);
    assert_eq!(running.finish().await.code, 130);
    sandbox.until("! pgrep -x sleep").await;
    sandbox.event("command.exit", "9999").await;
    let start =
        server.api(Method::POST, "/sandboxes/old/commands").json(json!({"command": ["echo", "behind"]}));
    let id = start.send().await.expect(201).json::<Command>().id.to_string();
    assert_eq!(server.pols(&["command", "logs", "old", &id, "--follow"]).ok().await, "behind");
    assert_eq!(sandbox.event("command.exit", "behind").await.exit_code, Some(0));

    fs::create_dir_all(server.path("tree/inner")).unwrap();
    fs::write(server.path("tree/inner/file"), "content").unwrap();
    server.pols(&["cp", "-r", "tree", "old:tree"]).ok().await;
    server.pols(&["cp", "-r", "old:tree", "back"]).ok().await;
    assert_eq!(fs::read_to_string(server.path("back/inner/file")).unwrap(), "content");
    let archive = || server.api(Method::GET, "/sandboxes/old/files/archive?path=tree").send();
    archive().await.expect_problem(ErrorCode::GuestOutdated, "Stop and resume");
    for call in [&["pause", "old"][..], &["service", "add", "old", "app", "--", "true"]] {
        server.pols(call).fails(1, "Stop and resume").await;
    }

    server.pols(&["vault", "set", "TOKEN"]).stdin("a-new-value").ok().await;
    assert_eq!(sandbox.sh("echo $TOKEN").await, "a-new-value");
    assert_contains(
        sandbox
            .pols("ssh")
            .args(&["--", "cat", "tree/inner/file"])
            .env("HOME", server.path("home"))
            .ok()
            .await,
        "content",
    );
    let fork = Sandbox::new(&server, sandbox.pols("fork").json().await);
    assert_eq!(fork.sh("cat tree/inner/file").await, "content");

    sandbox.pols("stop").ok().await;
    sandbox.pols("resume").ok().await;
    archive().await.expect(200);
    sandbox.pols("rm").args(&["--yes"]).ok().await;
}
