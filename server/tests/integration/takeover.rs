//! People and an agent on one desktop. The agent is the test's API key; the people hold links.

use http::Method;
use pols_api::{ControlState, ErrorCode, ExecControl, HelpRequest, HelpStatus, Link};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Request, Sandbox, Server, Viewer, assert_contains, eventually, until};

const SHIFT_DOWN: &[u8] = &[4, 1, 0, 0, 0, 0, 0xFF, 0xE1];
const SEQ_IS_BLOCKED: &str =
    r#"io() { cat /proc/$(pgrep -x seq)/io; }; was=$(io) && sleep 1 && test "$was" = "$(io)""#;

struct Person<'a> {
    server: &'a Server,
    link: Link,
    cookie: String,
    viewer: Viewer,
}

impl<'a> Person<'a> {
    async fn join(server: &'a Server) -> Self {
        let share = server.pols(&["share", "new", "desk", "--scope", "desktop,files", "--control"]);
        let link: Link = share.json().await;
        let cookie = server.get(link.url.as_ref().unwrap()).send().await.cookie();
        let socket = server.get(&format!("/ws/links/{}/desktop", link.id)).cookie(&cookie).socket().await;
        Self { server, link, cookie, viewer: Viewer::over(socket.reading_ahead(), true).await }
    }

    fn form(&self, intent: &str, more: &[(&str, &str)]) -> Request {
        let fields =
            [&[("sandbox", "desk"), ("link", self.link.id.as_str()), ("intent", intent)], more].concat();
        self.server.submit("move_control", &fields).cookie(&self.cookie)
    }

    async fn does(&self, intent: &str) {
        self.form(intent, &[]).send().await.expect(200);
    }

    /// By its return the desktop has had the keys, unless they were dropped.
    async fn types(&mut self, letters: &str) {
        for letter in letters.bytes() {
            self.viewer.socket.send_bytes(&[4, 1, 0, 0, 0, 0, 0, letter, 4, 0, 0, 0, 0, 0, 0, letter]).await;
        }
        self.viewer.picture().await;
    }

    async fn holds_shift(&mut self) {
        self.viewer.socket.send_bytes(SHIFT_DOWN).await;
        self.viewer.picture().await;
    }
}

/// A desktop whose focused window writes every key to ~/typed.
async fn desktop_sandbox(server: &Server) -> Sandbox {
    let sandbox = server.sandbox("desk").await;
    sandbox.launch("xterm -e sh -c 'stty -icanon; cat >typed'").await;
    sandbox.until("test -e typed && xdotool getactivewindow").await;
    sandbox
}

fn agent_types(server: &Server, text: &str) -> Request {
    server.api(Method::POST, "/sandboxes/desk/computer/input").json(json!({ "action": "type", "text": text }))
}

async fn control(sandbox: &Sandbox) -> ControlState {
    sandbox.pols("control").json().await
}

async fn expect_typed(sandbox: &Sandbox, expected: &str) {
    sandbox.until(&format!("test $(wc -c <typed) -ge {}", expected.len())).await;
    assert_eq!(sandbox.sh("cat typed").await, expected);
}

#[tokio::test]
async fn a_key_takes_a_brief_lease_unless_an_agent_is_at_work() {
    let server = Server::start().await;
    let sandbox = desktop_sandbox(&server).await;
    let (mut first, mut second) = (Person::join(&server).await, Person::join(&server).await);
    first.types("a").await;
    second.types("x").await;
    let holder = control(&sandbox).await.holder.unwrap();
    let refused = agent_types(&server, "x").send().await;
    assert!(holder.brief && !refused.header("retry-after").is_empty());
    refused.expect_problem(ErrorCode::HumanInControl, &holder.person.name);

    sandbox.pols("control").args(&["--wait"]).ok().await;
    agent_types(&server, "b").send().await.expect(204);
    first.types("x").await;
    first.does("take").await;
    first.types("c").await;
    expect_typed(&sandbox, "abc").await;
    assert!(
        sandbox
            .events()
            .await
            .iter()
            .any(|event| event.operation == "control.use" && event.detail.is_empty())
    );
}

#[tokio::test]
async fn held_keys_are_released_however_control_ends() {
    let server = Server::start().await;
    let sandbox = desktop_sandbox(&server).await;
    let (mut first, mut second) = (Person::join(&server).await, Person::join(&server).await);
    first.does("take").await;
    first.holds_shift().await;
    first.form("hand_back", &[("note", "Over to you")]).send().await.expect(200);
    agent_types(&server, "abc").send().await.expect(204);
    assert_contains(sandbox.pols("control").ok().await, "handed back: Over to you");

    first.does("take").await;
    first.holds_shift().await;
    assert_contains(second.form("take", &[]).send().await.expect(423).text(), "Ask them");
    second.form("seize", &[]).send().await.expect(403);
    second.does("ask").await;
    let waiting = control(&sandbox).await.waiting.remove(0);
    first.form("pass", &[("to", &waiting.id)]).send().await.expect(200);
    first.types("x").await;
    second.types("d").await;

    second.holds_shift().await;
    drop(second);
    sandbox.pols("control").args(&["--wait"]).ok().await;
    agent_types(&server, "efg").send().await.expect(204);
    expect_typed(&sandbox, "abcdefg").await;
    sandbox.event("control.lapse", &waiting.name).await;
}

#[tokio::test]
async fn a_private_entry_shuts_everyone_else_out_and_leaves_a_gap() {
    let server = Server::start().await;
    let sandbox = desktop_sandbox(&server).await;
    let (mut holder, watcher) = (Person::join(&server).await, Person::join(&server).await);
    let address = server.pols(&["computer", "cdp", "desk"]).ok().await;
    let mut devtools = server.get(&address).socket().await.reading_ahead();
    let exec = || server.api(Method::POST, "/sandboxes/desk/exec").json(json!({ "command": ["true"] }));
    let owner = server.log_in().await;
    let thumbnail = async || server.get("/thumbnails/desk").cookie(&owner).send().await.status;
    until("a thumbnail", async || thumbnail().await == 200).await;

    holder.does("take").await;
    devtools.send_json(json!({ "id": 7, "method": "Browser.getVersion" })).await;
    assert_contains(devtools.next().await.unwrap().to_text().unwrap(), "human_in_control");
    exec().send().await.expect(200);
    holder.does("hold").await;
    exec().send().await.expect_problem(ErrorCode::HumanInControl, "holding back commands");
    server.api(Method::GET, "/sandboxes/desk/computer/screenshot").send().await.expect(200);
    holder.does("let_through").await;

    holder.does("private").await;
    assert_eq!((devtools.closed().await, watcher.viewer.socket.closed().await), (Some(4423), Some(4423)));
    assert_eq!(thumbnail().await, 204);
    for path in ["computer/screenshot", "files", "files/content?path=typed", "terminals", "commands"] {
        let request = server.api(Method::GET, &format!("/sandboxes/desk/{path}"));
        request.send().await.expect_problem(ErrorCode::HumanInControl, "in private");
    }
    for (path, body) in [
        ("computer/actions", json!({ "actions": [{ "action": "screenshot" }] })),
        ("browser", json!({ "action": "list_tabs" })),
    ] {
        let request = server.api(Method::POST, &format!("/sandboxes/desk/{path}")).json(body);
        request.send().await.expect_problem(ErrorCode::HumanInControl, "in private");
    }
    exec().send().await.expect(423);
    server.api(Method::GET, "/sandboxes/desk/forward/9222").refused_socket().await.expect(423);
    server.api(Method::POST, "/sandboxes/desk/fork").send().await.expect(423);
    server.get(&address).refused_socket().await.expect(423);
    server
        .submit("move_control", &[("sandbox", "desk"), ("intent", "seize")])
        .cookie(&owner)
        .send()
        .await
        .expect(423);
    server
        .get(&format!("/files/desk?path=typed&link={}", holder.link.id))
        .cookie(&holder.cookie)
        .send()
        .await
        .expect(200);
    holder.types("secret").await;
    holder.does("hand_back").await;

    let end = sandbox.event("control.private_end", "").await.at;
    let frame =
        |at: pols_api::Timestamp| server.api(Method::GET, &format!("/sandboxes/desk/recorded-frame?at={at}"));
    frame((end.millis() - 5).into()).send().await.expect(204);
    until("recording to go on", async || frame(pols_api::Timestamp::now()).send().await.status == 200).await;
    exec().send().await.expect(200);
}

#[tokio::test]
async fn programs_that_keep_asking_the_x_server_go_on_after_a_private_entry() {
    let server = Server::start().await;
    let sandbox = desktop_sandbox(&server).await;
    sandbox.write("poller.py", include_str!("fixtures/x_poller.py")).await;
    sandbox.launch("sh -c 'seq 12 | xargs -P 12 -I N python3 poller.py answered-N'").await;
    sandbox.until("test $(ls answered-* | wc -l) = 12").await;

    let holder = Person::join(&server).await;
    for _ in 0..3 {
        for intent in ["take", "private", "hand_back"] {
            holder.does(intent).await;
        }
    }
    sandbox.sh("touch thawed").await;
    sandbox.until("test $(find answered-* -newer thawed | wc -l) = 12").await;
}

#[tokio::test]
async fn output_that_is_read_late_is_left_out_after_a_private_entry() {
    let server = Server::start().await;
    let sandbox = desktop_sandbox(&server).await;
    let then = |word: &str| format!("until [ -e go ]; do sleep 0.1; done; echo {word}");
    let mut prompt = sandbox.bash(&format!("echo ready; {}", then("prompt"))).spawn();
    prompt.line_with("ready").await;
    let stalled = sandbox.bash(&format!("seq 8000000; {}", then("stalled"))).spawn();
    sandbox.exec(&["--background", "--", "bash", "-c", &then("polled")]).ok().await;
    sandbox.until(SEQ_IS_BLOCKED).await;

    let holder = Person::join(&server).await;
    for intent in ["take", "private", "hand_back"] {
        holder.does(intent).await;
    }
    sandbox.sh("touch go").await;
    assert!(stalled.finish().await.ok().ends_with("stalled"));
    prompt.finish().await.ok();
    for (word, is_kept) in [("prompt", true), ("stalled", false), ("polled", false)] {
        let output = sandbox.event("command.exit", &format!("echo {word}")).await.output.unwrap();
        assert_eq!((output.contains(word), output.contains("left out")), (is_kept, !is_kept), "{word}");
    }
}

#[tokio::test]
async fn output_that_waits_for_an_acknowledgement_is_left_out_after_a_private_entry() {
    let server = Server::start().await;
    let sandbox = server.sandbox("desk").await;
    let route = "/sandboxes/desk/exec/stream?resume_key=k";
    let mut socket = server.api(Method::GET, route).socket().await.reading_ahead();
    socket.send_json(json!({ "command": ["bash", "-c", "seq 1000000; echo withheld"] })).await;
    let mut received = 0;
    while received <= pols_channel::EXEC_OUTPUT_WINDOW_BYTES {
        received += socket.next_bytes().await.len() as u64 - 1;
    }
    sandbox.until(SEQ_IS_BLOCKED).await;

    let holder = Person::join(&server).await;
    for intent in ["take", "private", "hand_back"] {
        holder.does(intent).await;
    }
    socket.send_json(ExecControl::Ack { output_offset: received - 1 }).await;
    let output = sandbox.event("command.exit", "echo withheld").await.output.unwrap();
    assert_eq!((output.contains("withheld"), output.contains("left out")), (false, true));
}

#[tokio::test]
async fn a_private_entry_cuts_off_an_archive_that_is_being_read() {
    let server = Server::start().await;
    let sandbox = desktop_sandbox(&server).await;
    sandbox.sh("mkdir tree; truncate -s 1G tree/large").await;
    let archive = server.api(Method::GET, "/sandboxes/desk/files/archive?path=tree").begin().await;
    assert_eq!(archive.status(), 200);
    let holder = Person::join(&server).await;
    holder.does("take").await;
    holder.does("private").await;
    assert!(http_body_util::BodyExt::collect(archive.into_body()).await.is_err());
}

#[tokio::test]
async fn a_request_for_help_outlasts_the_server_and_is_answered_by_handing_back() {
    let mut server = Server::start().await;
    let sandbox = server.sandbox("desk").await;
    sandbox.pols("ask").args(&[" "]).fails(125, "Give a reason").await;
    let asked: HelpRequest = sandbox.pols("ask").args(&["Please log in", "--no-wait"]).json().await;
    server.restart(Signal::KILL).await;
    sandbox.until("true").await;
    let mut asking = sandbox.pols("ask").args(&["Please log in"]).spawn();
    asking.error_line_with(&asked.desktop_url).await;
    let status = async |id| {
        server.api(Method::GET, &format!("/help-requests/{id}")).send().await.json::<HelpRequest>().status
    };

    let person = Person::join(&server).await;
    person.does("take").await;
    assert_eq!(status(asked.id.clone()).await, HelpStatus::Helping);
    person.form("hand_back", &[("note", "Logged in")]).send().await.expect(200);
    assert_eq!(asking.finish().await.ok(), "Logged in");

    let declined = sandbox.pols("ask").args(&["Buy it"]).spawn();
    let id = eventually("the request", async || control(&sandbox).await.help).await.id;
    let answer = [("request", id.as_str()), ("intent", "decline"), ("note", "Too dear")];
    server.submit("answer_help", &answer).cookie(&server.log_in().await).send().await.expect(200);
    let declined = declined.finish().await;
    assert_eq!((declined.code, declined.text().trim()), (1, "Too dear"));

    let last: HelpRequest = sandbox.pols("ask").args(&["Anyone?", "--no-wait"]).json().await;
    assert_contains(server.pols(&["inbox"]).ok().await, "Anyone?");
    sandbox.pols("stop").ok().await;
    assert_eq!(status(last.id).await, HelpStatus::Cancelled);
}
