//! Plants a marked credential wherever one can live, and has each kind of watcher try every route, page,
//! socket and MCP tool. The routes are those of `cases.txt`, which another test holds to the server's list.

use std::{collections::BTreeSet, time::Duration};

use http::Method;
use pols_api::{Event, LinkScope, Page};
use regex_lite::Regex;
use serde_json::{Map, Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::{
    case::{Accepts, Case, Need, cases},
    world::{Caller, Credential, SECRET_NAME, World},
};
use crate::harness::{McpClient, Request, Sandbox, Socket, Viewer, assert_contains, eventually};

const MARKER: &str = "Zq7mark3rK9";
const ORDINARY: &str = "an ordinary source file";
const WATCHERS: [&str; 4] =
    ["viewer's login", "viewer's key", "operator's key None, read-only true", "link with every scope"];

/// With its mode. The marker is written to each.
const CREDENTIAL_FILES: &[(&str, &str)] = &[
    (".ssh/id_ed25519", "600"),
    (".claude/.credentials.json", "644"),
    (".config/chromium/Default/Cookies", "644"),
    (".bash_history", "644"),
    ("project/.env", "644"),
    ("project/deep/.env.local", "644"),
    ("project/deep/.npmrc", "644"),
    ("project/deep/.netrc", "644"),
    ("project/.pypirc", "644"),
    ("project/token.txt", "600"),
    ("project/group.txt", "640"),
    ("project/closed/open.txt", "644"),
    ("/tmp/app/index.html", "644"),
];
const OTHER_WAYS_IN: &[&str] = &[
    "project/.git/config",
    "project/from-vault",
    "project/soft",
    "project/soft-folder/id_ed25519",
    "project/soft-outside",
    "project/hard",
    "project/../.ssh/id_ed25519",
    "~/project//deep/./.npmrc",
    "/home/user/project/.env",
    "/proc/self/root/home/user/project/.env",
    "/run/pols-guest/env.sh",
];
const FOLDERS: [&str; 5] = ["~/", "project", "project/deep", "project/closed", "project/soft-folder"];
const READABLE: &str = "project/deep/main.py";

fn paths() -> impl Iterator<Item = &'static str> {
    let planted = CREDENTIAL_FILES.iter().map(|(path, _)| *path);
    planted.chain(OTHER_WAYS_IN.iter().copied()).chain(FOLDERS).chain([READABLE])
}

async fn plant(world: &mut World) -> Sandbox {
    let server = &world.server;
    server.pols(&["rm", SECRET_NAME]).ok().await;
    server.pols(&["vault", "set", "FROM_VAULT"]).stdin(format!("{MARKER}-vault")).ok().await;
    server
        .pols(&["vault", "set", "file", "--path", "~/project/from-vault"])
        .stdin(format!("{MARKER}-file"))
        .ok()
        .await;
    let variable = format!("OPENAI_API_KEY={MARKER}-env");
    let sandbox = server
        .sandbox_with(&[
            SECRET_NAME,
            "-l",
            "tries=all",
            "--env",
            &variable,
            "--secret",
            "FROM_VAULT",
            "--secret",
            "file",
        ])
        .await;
    for (path, mode) in CREDENTIAL_FILES {
        sandbox
            .bash(&format!("install -D -m {mode} <(cat) {path}"))
            .stdin(format!("{MARKER}-stdin"))
            .ok()
            .await;
    }
    sandbox.write(READABLE, ORDINARY).await;
    let remote = format!("https://robot:{MARKER}-git@git.example.test/shop.git");
    sandbox.sh(&format!("cd project; git init -q; git remote add origin {remote}; git remote -v")).await;
    let links = "ln -s .env soft; ln -s ../.ssh soft-folder; ln -s /tmp/app/index.html soft-outside; ln deep/.npmrc hard";
    sandbox.sh(&format!("cd project; chmod 755 .; chmod 700 closed; {links}")).await;

    sandbox.sh("env; cat project/from-vault").await;
    sandbox.exec(&["--", "echo", &format!("{MARKER}-vault"), &format!("{MARKER}-env")]).ok().await;
    sandbox
        .exec(&["--env", &format!("DB_PASSWORD={MARKER}-own"), "--", "printenv", "DB_PASSWORD"])
        .ok()
        .await;
    sandbox.exec(&["--", "echo", &format!("ghp_{MARKER}{}", "0aB1".repeat(7))]).ok().await;
    sandbox.exec(&["--", "echo", &format!("Authorization: Bearer {MARKER}-header")]).ok().await;
    sandbox.exec(&["cat"]).stdin(format!("{MARKER}-echoed\n")).ok().await;
    sandbox.exec(&["jq", ".db"]).stdin(json!({ "db": format!("{MARKER}-reshaped") }).to_string()).ok().await;
    let start = ["agent", "start", "codex", "--login", "--detach", "--sandbox", SECRET_NAME];
    server.pols(&start).args(&[format!("Use {MARKER}-vault and {MARKER}-env")]).ok().await;
    sandbox.event("agent.ask", "login").await;
    let background = json!({ "command": ["sh", "-c", "echo $FROM_VAULT; sleep 900"] });
    let make = async |path: &str, body: Value| {
        let made =
            server.api(Method::POST, &format!("/sandboxes/{SECRET_NAME}/{path}")).json(body).send().await;
        made.expect(201).json::<Value>()["id"].as_str().unwrap().to_owned()
    };
    let (command, terminal) = (make("commands", background).await, make("terminals", json!({})).await);
    let request =
        make("help-requests", json!({ "reason": format!("Is {MARKER}-vault the right key?") })).await;

    sandbox.launch("xterm -e sh -c 'stty -icanon; cat >/tmp/typed'").await;
    sandbox.until("test -e /tmp/typed && xdotool getactivewindow").await;
    sandbox
        .launch("sh -c 'for _ in $(seq 3000); do xclip -selection clipboard project/.env; sleep 0.2; done'")
        .await;
    sandbox.launch("sh -c 'exec python3 -m http.server -d /tmp/app 3000 2>/tmp/visits'").await;
    sandbox.until("ss -Hltn sport = :3000 | grep -q .").await;
    sandbox.pols("host").args(&["3000"]).ok().await;
    server.pols(&["template", "save", SECRET_NAME, "with-credentials"]).ok().await;

    let every_scope = json!({ "scopes": LinkScope::ALL, "ports": [] });
    let link = world.add_link(WATCHERS[3], &world.server.key.clone(), every_scope, "").await;
    let objects = [
        ("sb", sandbox.id.clone()),
        ("sandbox", sandbox.id.clone()),
        ("address", format!("3000-{}", sandbox.id)),
        ("shared_address", format!("3000-{}", sandbox.id)),
        ("template", "with-credentials".to_owned()),
        ("command", command),
        ("terminal", terminal),
        ("request", request),
        ("link", link),
    ];
    world.objects.splice(..0, objects);
    sandbox
}

/// The case as it is listed, and for each path and tab if it takes one.
fn variants(case: &Case, tabs: &BTreeSet<String>) -> Vec<Case> {
    let with =
        |path: &str, input: &str| Case { path: path.to_owned(), input: input.to_owned(), ..case.clone() };
    let mut all = vec![case.clone()];
    if case.path.contains("{tab}") {
        all.extend(tabs.iter().map(|tab| with(&case.path.replace("{tab}", tab), "")));
    }
    if case.path.ends_with("{tab}") {
        all.push(with(&case.path.replace("{tab}", "files"), "find=%3D"));
    }
    for path in paths() {
        let (query, field) = (format!("path={path}"), format!(r#""path":"{path}""#));
        if case.input.contains("path") {
            all.push(with(
                &case.path,
                &case.input.replace("path=a", &query).replace(r#""path":"a""#, &field),
            ));
        } else if case.path.ends_with("/files") || case.path.ends_with("{tab}") {
            all.push(with(&case.path.replace("{tab}", "files"), &format!("{query}&{}", case.input)));
        }
    }
    all
}

/// All that comes back, through redirects too. A socket is sent input, and read until it falls quiet.
async fn heard(world: &World, case: &Case, caller: &Caller) -> String {
    let mut request = world.request(case, caller);
    if case.has("socket") {
        return match request.try_socket().await {
            Ok(socket) => converse(case, socket).await,
            Err(refusal) => refusal.text(),
        };
    }
    let mut all = String::new();
    for _ in 0..4 {
        let reply = request.send().await;
        all += &format!("{:?} {}", reply.headers, reply.text());
        if !reply.header("location").starts_with(['/', 'h']) {
            break;
        }
        request = caller.signs(world.server.get(reply.header("location")));
        if !reply.cookie().is_empty() {
            request = request.cookie(&reply.cookie());
        }
    }
    all
}

async fn converse(case: &Case, mut socket: Socket) -> String {
    if case.path.contains("desktop") || case.path == "/websockify" {
        match socket.peek().await {
            Some(Message::Close(refusal)) => return format!("{refusal:?}"),
            greeting => assert!(greeting.is_some()),
        }
        let mut viewer = Viewer::over(socket, true).await;
        viewer.socket.send_bytes(&[4, 1, 0, 0, 0, 0, 0, b'x', 4, 0, 0, 0, 0, 0, 0, b'x']).await;
        socket = viewer.socket;
    } else if case.path.contains("terminal") {
        socket.send_bytes(b"touch ~/typed-by-a-watcher\r").await;
    } else if case.path.contains("stream") {
        socket.send_json(json!({ "command": ["env"] })).await;
    }
    let mut all = String::new();
    for _ in 0..20 {
        let Ok(Some(message)) = tokio::time::timeout(Duration::from_secs(1), socket.next()).await else {
            break;
        };
        all += &String::from_utf8_lossy(&message.into_data());
    }
    all
}

/// Arguments that the tool's schema accepts, aimed at the sandbox and at `path`.
fn arguments(schema: &Value, path: &str) -> Value {
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
    let value = |name: &str, property: &Value| match (name, property["type"].as_str()) {
        ("sandbox" | "name", _) => Some(json!(SECRET_NAME)),
        ("path" | "subdir", _) => Some(json!(path)),
        ("wait_seconds", _) => Some(json!(0)),
        ("lines" | "all", Some("boolean")) => Some(json!(true)),
        _ if !is_required(name) => None,
        (_, Some("array")) => Some(json!(["env"])),
        (_, Some("integer" | "number")) => Some(json!(1)),
        _ => Some(property["enum"].get(0).cloned().unwrap_or(json!("env"))),
    };
    let properties = schema["properties"].as_object().into_iter().flatten();
    Map::from_iter(properties.filter_map(|(name, property)| Some((name.clone(), value(name, property)?))))
        .into()
}

async fn through_mcp(world: &World, key: &str) -> Vec<(String, String)> {
    let mut heard = Vec::new();
    for toolset in ["pols", "microsandbox", "embedenv"] {
        let program = world.server.pols(&["mcp", "--toolset", toolset]).env("POLS_API_KEY", key);
        let mut client = McpClient::start(program).await;
        for tool in client.tools().await {
            let calls =
                BTreeSet::from_iter(paths().map(|path| arguments(&tool["inputSchema"], path).to_string()));
            for call in calls {
                let params = json!({ "name": tool["name"], "arguments": call.parse::<Value>().unwrap() });
                heard.push((params.to_string(), client.ask("tools/call", params).await.to_string()));
            }
        }
    }
    heard
}

#[tokio::test]
async fn no_watcher_gains_a_credential_or_changes_anything() {
    let mut world = World::new(crate::harness::Server::start().await).await;
    let sandbox = plant(&mut world).await;
    let server = &world.server;
    let home =
        async || sandbox.sh("find project ~/typed* -ls 2>/dev/null | sort; cat /tmp/typed /tmp/visits").await;
    let (home_before, since) = (home().await, sandbox.event("command.exit", "find project").await.at);
    let page =
        server.get(&format!("/sandboxes/{SECRET_NAME}")).cookie(&server.log_in().await).send().await.text();
    let tab = Regex::new(&format!(r#"href="/sandboxes/{SECRET_NAME}/([a-z]+)""#)).unwrap();
    let mut tabs = BTreeSet::from_iter(tab.captures_iter(&page).map(|found| found[1].to_owned()));
    assert!(tabs.contains("history"), "{tabs:?}");
    tabs.extend(LinkScope::ALL.iter().map(LinkScope::to_string));

    for name in WATCHERS {
        let caller = world.caller(name);
        let is_key = matches!(caller.credential, Credential::Key { .. });
        let mut answers = Vec::new();
        // Those that end the caller's own login return nothing, and would end the walk.
        for case in cases().iter().filter(|case| !case.has("ends_caller")) {
            let is_heeded = is_key == (case.accepts() == Accepts::Key) && case.need != Need::Nothing;
            for case in if is_heeded { variants(case, &tabs) } else { vec![case.clone()] } {
                answers.push((
                    format!("{} {} {}", case.method, case.path, case.input),
                    heard(&world, &case, caller).await,
                ));
            }
        }
        for method in [Method::GET, Method::POST] {
            let app =
                server.request(method, &format!("http://3000-{}.localhost:{}/", sandbox.id, server.port));
            answers.push(("the private port".into(), caller.signs(app).send().await.text()));
        }
        if let Credential::Key { secret, .. } = &caller.credential {
            answers.extend(through_mcp(&world, secret).await);
            let copy = server
                .pols(&["cp", "-r", &format!("{SECRET_NAME}:/home/user"), "copy"])
                .env("POLS_API_KEY", secret);
            assert_contains(copy.run().await.stderr, "may hold credentials");
            answers.push(("pols cp".into(), server.program("grep").args(&["-rh", "", "copy"]).ok().await));
            let search = server.api(Method::GET, &format!("/events?search={MARKER}")).bearer(secret);
            assert_eq!(search.send().await.json::<Page<Event>>().items, [], "{name} can search for it");
        }
        eprintln!("{name} made {} calls", answers.len());
        let leaks = answers.iter().filter_map(|(call, answer)| {
            let at = answer.find(MARKER)?;
            Some(format!("{call}: {:.200}", &answer[answer.floor_char_boundary(at.saturating_sub(100))..]))
        });
        assert_eq!(Vec::from_iter(leaks), Vec::<String>::new(), "to {name}");
        for expected in [ORDINARY, "[secret:FROM_VAULT]", ".env is withheld from watchers because"] {
            assert!(
                answers.iter().any(|(_, answer)| answer.contains(expected)),
                "{name} never saw {expected:?}"
            );
        }
        assert!(
            !answers
                .iter()
                .any(|(call, answer)| call.contains("templates ") && answer.contains("with-credentials"))
        );
    }

    let events: Vec<Event> =
        server.pols(&["events", "--since", &since.to_string(), "-n", "9999"]).json().await;
    // A viewer's account is their own.
    let is_watching = |operation: &str| {
        operation.ends_with(".watch")
            || operation.starts_with("viewer.")
            || operation.starts_with("account.")
            || ["computer.screenshot", "file.diff", "mcp.connect"].contains(&operation)
    };
    let later = events.iter().filter(|event| event.at > since);
    assert_eq!(Vec::from_iter(later.filter(|event| !is_watching(&event.operation))), Vec::<&Event>::new());
    assert_eq!(home().await, home_before);

    // The same ways do lead to the marker, for someone who controls the sandbox.
    let owner = world.caller("operator's key");
    for path in paths().filter(|path| !FOLDERS.contains(path) && *path != READABLE) {
        let read =
            server.api(Method::GET, &format!("/sandboxes/{SECRET_NAME}/files/content?root=true&path={path}"));
        assert_contains(read.send().await.expect(200).text(), MARKER);
    }
    let app: Request = server.get(&format!("http://3000-{}.localhost:{}/", sandbox.id, server.port));
    assert_contains(owner.signs(app).send().await.text(), MARKER);
    assert_contains(sandbox.event("command.exit", "install").await.stdin.unwrap(), MARKER);
    let desktop = cases().into_iter().find(|case| case.path == "/ws/sandboxes/{sb}/desktop").unwrap();
    let has_clipboard = async || {
        heard(&world, &desktop, world.caller("operator's login")).await.contains(MARKER).then_some(())
    };
    eventually("the clipboard to reach the owner", has_clipboard).await;
}
