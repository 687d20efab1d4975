use http::Method;
use pols_api::{Event, EventKind, Point};
use serde_json::{Value, json};
use sqlx::{ConnectOptions, sqlite::SqliteConnectOptions};

use crate::harness::{Server, assert_contains, eventually};

const SECRET: &str = "sk-marker-5d1f09";

#[tokio::test]
async fn commands_are_kept_with_their_ends_after_the_sandbox_is_gone() {
    let server = Server::start().await;
    server.pols(&["vault", "set", "TOKEN"]).stdin(SECRET).ok().await;
    let sandbox = server.sandbox_with(&["box", "--secret", "TOKEN", "--egress", "none"]).await;
    assert_eq!(sandbox.bash("seq 100000; echo $TOKEN; exit 3").run().await.code, 3);
    let start = json!({ "command": ["sh", "-c", "echo $TOKEN >&2; sleep 0.5; echo later; exit 4"] });
    server.api(Method::POST, "/sandboxes/box/commands").json(start).send().await.expect(201);
    let mut dropped = sandbox.bash("echo begun; sleep 900").spawn();
    dropped.line_with("begun").await;
    drop(dropped);
    server.pols(&["computer", "click", "box", "30", "40"]).ok().await;
    sandbox.bash("curl -sS http://denied.test/").run().await;
    sandbox.event("command.exit", "later").await;
    sandbox.event("egress.denied", "denied.test:80").await;
    sandbox.pols("rm").ok().await;

    let flood = sandbox.event("command.exit", "seq 100000").await;
    let output = flood.output.unwrap();
    assert!(
        output.len() < 4200 && output.starts_with('…') && output.ends_with("100000\n[secret:TOKEN]\n"),
        "{output}"
    );
    assert_eq!((flood.exit_code, flood.by_agent, flood.kind), (Some(3), true, EventKind::Command));
    let background = sandbox.event("command.exit", "later").await;
    assert_eq!(
        (background.exit_code, background.output.as_deref()),
        (Some(4), Some("[secret:TOKEN]\nlater\n"))
    );
    let hung_up = sandbox.event("command.exit", "begun").await;
    assert_eq!((hung_up.exit_code, hung_up.output.as_deref()), (Some(137), Some("begun\n")));
    assert_eq!(sandbox.event("computer.input", "click").await.point, Some(Point { x: 30, y: 40 }));
    sandbox.event("vault.use", "TOKEN").await;

    let mut database = SqliteConnectOptions::new()
        .filename(server.data_dir().join("state/pols.db"))
        .connect()
        .await
        .unwrap();
    for statement in ["DELETE FROM events", "UPDATE events SET detail = ''"] {
        assert_contains(
            sqlx::query(statement).execute(&mut database).await.unwrap_err().to_string(),
            "append-only",
        );
    }
}

#[tokio::test]
async fn the_timeline_is_filtered_searched_followed_and_exported_whole() {
    let server = Server::start().await;
    // So that an event is the same whenever it is read.
    let sandbox = server.sandbox_with(&["box", "--size", "small", "--no-auto-checkpoints"]).await;
    let mut following = sandbox.pols("events").args(&["--follow", "--kind", "file", "--json"]).spawn();
    sandbox.sh("echo '=1+1 100%_Done'").await;
    let ended = sandbox.event("command.exit", "echo").await;
    // More than one page of an export.
    for number in 0..520 {
        server
            .api(Method::POST, "/sandboxes/box/files/directories")
            .json(json!({ "path": format!("@{number}") }))
            .send()
            .await
            .expect(200);
    }
    following.line_with("@519").await;

    let found = async |flags: &[&str]| sandbox.pols("events").args(flags).json::<Vec<Event>>().await;
    assert_eq!(found(&["--search", "0%_done\n"]).await.len(), 2);
    assert_eq!(found(&["--search", "1%e"]).await, []);
    assert_eq!(
        found(&["--since", &ended.at.to_string(), "--kind", "command", "-n", "1"]).await,
        std::slice::from_ref(&ended)
    );
    assert_eq!(found(&["--until", &ended.at.minus_seconds(3600).to_string()]).await, []);

    let lines = sandbox.pols("events").args(&["--export", "jsonl", "--kind", "file"]).ok().await;
    let details: Vec<String> =
        lines.lines().map(|line| serde_json::from_str::<Event>(line).unwrap().detail).collect();
    assert_eq!(details, (0..520).map(|number| format!("/home/user/@{number}")).collect::<Vec<_>>());
    let csv = sandbox.pols("events").args(&["--export", "csv"]).ok().await;
    let reader = "import csv, json; print(json.dumps(list(csv.DictReader(open(0, encoding='utf-8-sig', newline='')))))";
    let rows: Vec<Value> =
        serde_json::from_str(&server.program("python3").args(&["-c", reader]).stdin(csv).ok().await).unwrap();
    let row = rows.iter().find(|row| row["operation"] == "command.exit").unwrap();
    assert_eq!(
        [&row["output"], &row["exit_code"], &rows.last().unwrap()["detail"]],
        ["'=1+1 100%_Done\n", "0", "'/home/user/@519"]
    );
}

#[tokio::test]
async fn a_desktop_link_sees_what_is_done_to_the_desktop_and_no_command() {
    let server = Server::start().await;
    let sandbox = server.sandbox("box").await;
    let mut running = sandbox.bash("echo under way; sleep 900").spawn();
    running.line_with("under way").await;
    server.pols(&["computer", "type", "box", "hunter22"]).ok().await;
    let feed = async |scopes: &str| {
        let link: pols_api::Link = server.pols(&["share", "new", "box", "--scope", scopes]).json().await;
        let cookie = server.get(link.url.as_ref().unwrap()).send().await.cookie();
        let request = json!({ "sandbox": "box", "link": link.id, "with_feed": true });
        server
            .request(Method::POST, "/fn/read_screen_state")
            .json(request)
            .cookie(&cookie)
            .send()
            .await
            .expect(200)
            .text()
    };
    let whole = eventually("output", async || {
        Some(feed("desktop,timeline").await).filter(|feed| feed.contains("under way\\n"))
    })
    .await;
    let narrow = feed("desktop").await;
    assert_contains(&narrow, "type 8 characters");
    assert!(!narrow.contains("under way") && !whole.contains("hunter22"), "{narrow}");
}

#[tokio::test]
async fn a_command_is_recorded_whole_with_its_folder_and_its_input() {
    let server = Server::start().await;
    let (sandbox, viewer) =
        (server.sandbox("box").await, server.add_member("Viewer", pols_api::Role::Viewer).await);
    let script = format!(
        "echo one # harmless\ncat <<'END' >/dev/null\n{}END\n\ttouch x",
        "it's a line\n".repeat(2000)
    );
    sandbox.bash(&script).ok().await;
    let recorded = sandbox.event("command.run", "touch x").await.detail;
    let words = server.program("bash").args(&["-c", &format!("printf '%s|' {recorded}")]).ok().await;
    assert!(words == format!("bash|-c|{script}|"), "{recorded:.200}");

    sandbox.exec(&["--cwd", "/etc", "--", "ls", "hostname"]).ok().await;
    for operation in ["command.run", "command.exit"] {
        assert_eq!(sandbox.event(operation, "ls hostname").await.cwd.unwrap(), "/etc");
    }
    let piped = format!("touch from-stdin\n{}", "# more\n".repeat(1000));
    sandbox.exec(&["sh"]).stdin(piped.clone()).ok().await;
    let whole = json!({ "command": ["dash"], "stdin": piped, "cwd": "." });
    server.api(Method::POST, "/sandboxes/box/exec").json(whole).send().await.expect(200);
    sandbox.event("command.exit", "dash").await;
    let fed = |events: Vec<Event>| {
        let fed = events
            .into_iter()
            .filter(|event| event.operation == "command.exit" && event.stdin_bytes.is_some());
        Vec::from_iter(fed.map(|event| {
            (event.cwd.unwrap(), event.stdin_bytes.unwrap(), event.stdin.map(|text| text[..16].to_owned()))
        }))
    };
    let expected = |start: Option<&str>| vec![("/home/user".to_owned(), 7017, start.map(str::to_owned)); 2];
    assert_eq!(fed(sandbox.events().await), expected(Some("touch from-stdin")));
    assert_eq!(fed(viewer.runs(sandbox.pols("events")).json().await), expected(None));
}

#[tokio::test]
async fn opening_the_desktop_or_a_terminal_is_watching_until_a_key_is_pressed() {
    let server = Server::start().await;
    let (sandbox, login) = (server.sandbox("box").await, server.log_in().await);
    let terminal: Value = server.api(Method::POST, "/sandboxes/box/terminals").send().await.json();
    let open =
        async |path: &str| server.get(&format!("/ws/sandboxes/box/{path}")).cookie(&login).socket().await;
    let (_desktop, mut typist) =
        (open("desktop").await, open(&format!("terminals/{}", terminal["id"].as_str().unwrap())).await);
    // What a terminal sends by itself when it gains the focus.
    typist.send_bytes(b"\x1b[I").await;
    sandbox.event("desktop.watch", "").await;
    sandbox.event("terminal.watch", "").await;
    let operations = Vec::from_iter(sandbox.events().await.into_iter().map(|event| event.operation));
    assert!(
        !operations.iter().any(|operation| operation.contains("control") || operation == "terminal.attach"),
        "{operations:?}"
    );
    typist.send_bytes(b"x").await;
    sandbox.event("terminal.attach", "").await;
}

mod on_fake_driver {
    use super::*;
    use crate::harness::{Database, until};

    #[tokio::test]
    async fn old_events_are_deleted_only_if_the_operator_says_so() {
        let mut server = Server::fake(&[]).await;
        let old = "INSERT INTO events (org_id, at, kind, operation, actor, detail)
            SELECT id, 1000, 'command', 'command.run', 'Owner', 'from long ago' FROM orgs";
        Database::of(&server).await.run(old).await;
        server.pols(&["volume", "create", "recent"]).ok().await;
        server.restart_fake().await;
        let listed =
            async |server: &Server| server.api(Method::GET, "/events").send().await.expect(200).text();
        assert!(listed(&server).await.contains("from long ago"));

        server.flags.extend(["--timeline-days", "30"].map(String::from));
        server.restart_fake().await;
        until("the old event to go", async || !listed(&server).await.contains("from long ago")).await;
        assert!(listed(&server).await.contains("recent"));
    }
}
