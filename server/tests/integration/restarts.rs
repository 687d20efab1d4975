//! Work that is under way goes on when the server, or a sandbox's agent, starts again.

use http::Method;
use pols_api::{Command, ExecResult};
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::{Sandbox, Server, noise, within};

/// Of every command whose words hold `part`.
async fn exit_codes(sandbox: &Sandbox, part: &str) -> Vec<Option<i32>> {
    sandbox.event("command.exit", part).await;
    let events = sandbox.events().await.into_iter();
    events
        .filter(|event| event.operation == "command.exit" && event.detail.contains(part))
        .map(|event| event.exit_code)
        .collect()
}

#[tokio::test]
async fn a_foreground_command_loses_and_repeats_no_byte_in_either_direction() {
    const PART: usize = 3 << 20;
    let mut server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    let mut echo = sandbox.bash("cat; echo last >&2; exit 7").spawn();
    let (mut stdin, mut stdout) = (echo.stdin.take().unwrap(), echo.stdout.take().unwrap());
    let sent = noise(5 * PART);
    let writing = tokio::spawn({
        let sent = sent.clone();
        async move { stdin.write_all(&sent).await.unwrap() }
    });
    let mut received = vec![0; sent.len()];
    let signals = [Some(Signal::TERM), Some(Signal::KILL), Some(Signal::KILL), Some(Signal::TERM), None];
    for (part, signal) in received.chunks_mut(PART).zip(signals) {
        within("more output", stdout.read_exact(part)).await.unwrap();
        if let Some(signal) = signal {
            server.restart(signal).await;
        }
    }
    writing.await.unwrap();
    assert_eq!(within("the output's end", stdout.read(&mut [0])).await.unwrap(), 0);
    let ran = echo.finish().await;
    assert!(received == sent);
    assert_eq!((ran.code, ran.stderr.as_str()), (7, "last\n"));
    assert_eq!(exit_codes(&sandbox, "echo last").await, [Some(7)]);
}

#[tokio::test]
async fn ctrl_c_still_ends_a_command_that_has_outlived_a_server() {
    let mut server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    let mut running = sandbox.bash("echo ready; read line; echo got $line; sleep 9999").spawn();
    running.line_with("ready").await;
    server.restart(Signal::KILL).await;
    running.stdin.as_mut().unwrap().write_all(b"this\n").await.unwrap();
    running.line_with("got this").await;
    running.signal(Signal::INT);
    assert_eq!(running.finish().await.code, 130);
    sandbox.until("! pgrep -x sleep").await;
    assert_eq!(exit_codes(&sandbox, "echo ready").await, [Some(137)]);
}

#[tokio::test]
async fn a_request_that_is_under_way_is_answered_before_the_server_ends() {
    let mut server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    let request = json!({"command": ["bash", "-c", "touch began; sleep 3; echo drained"]});
    let reply = tokio::spawn(server.api(Method::POST, "/sandboxes/web/exec").json(request).send());
    sandbox.until("test -e began").await;
    server.restart(Signal::TERM).await;
    assert_eq!(reply.await.unwrap().expect(200).json::<ExecResult>().stdout, "drained\n");
    assert_eq!(exit_codes(&sandbox, "echo drained").await, [Some(0)]);
}

async fn start(server: &Server, script: &str) -> String {
    let request =
        server.api(Method::POST, "/sandboxes/web/commands").json(json!({"command": ["bash", "-c", script]}));
    request.send().await.expect(201).json::<Command>().id.to_string()
}

#[tokio::test]
async fn a_background_command_has_one_true_end_and_its_log_outlives_the_guest() {
    let mut server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    let id = start(
        &server,
        "echo first; until [ -e go ]; do sleep 0.1; done; echo second; echo aside >&2; exit 3",
    )
    .await;
    let logs = |server: &Server, id: &str| server.pols(&["command", "logs", "web", id, "--follow"]);
    let mut following = logs(&server, &id).spawn();
    following.line_with("first").await;
    server.restart(Signal::KILL).await;
    sandbox.sh("touch go").await;
    let ran = following.finish().await;
    assert_eq!((ran.code, ran.text().as_str()), (3, "second"));
    assert_eq!(exit_codes(&sandbox, "echo first").await, [Some(3)]);

    let endless = start(&server, "echo endless; sleep 9999").await;
    sandbox.until("pgrep -x sleep").await;
    sandbox.pols("stop").ok().await;
    sandbox.pols("resume").ok().await;
    let ran = logs(&server, &id).run().await;
    assert_eq!((ran.code, ran.text().as_str(), ran.stderr.as_str()), (3, "first\nsecond", "aside\n"));
    assert_eq!(logs(&server, &endless).run().await.code, 125);
    assert_eq!(exit_codes(&sandbox, "echo endless").await, [None]);

    let agent = sandbox.sh("pgrep -ox pols-guest").await;
    sandbox
        .exec(&[
            "--root",
            "--",
            "systemd-run",
            "--timer-property=AccuracySec=10ms",
            "--on-active=1",
            "systemctl",
            "restart",
            "pols-guest",
        ])
        .ok()
        .await;
    sandbox.until(&format!("test $(pgrep -ox pols-guest) != {agent}")).await;
    assert_eq!(logs(&server, &id).run().await.code, 3);
    logs(&server, "cmd-000000000000").fails(125, "no command").await;
}

#[tokio::test]
async fn closing_a_socket_that_another_has_replaced_does_not_end_the_command() {
    let server = Server::start().await;
    let sandbox = server.sandbox("web").await;
    let attach = async |query: &str| {
        let route = format!("/sandboxes/web/exec/stream?resume_key=k{query}");
        let mut socket = server.api(Method::GET, &route).try_socket().await.unwrap();
        socket.send_json(json!({"command": ["yes"]})).await;
        assert_eq!(socket.next().await.unwrap().into_data()[..], [0, 1]);
        socket
    };
    let stale = attach("").await;
    sandbox
        .until("io() { cat /proc/$(pgrep -x yes)/io; }; was=$(io) && sleep 1 && test \"$was\" = \"$(io)\"")
        .await;
    let latest = attach("&output_offset=0").await;
    drop(stale);
    sandbox.sh("sleep 2; pgrep -x yes").await;
    drop(latest);
    sandbox.until("! pgrep -x yes").await;
}

mod on_fake_driver {
    use pols_api::{ErrorCode, Problem};
    use tokio_tungstenite::tungstenite::{self, handshake::server::Request};

    use super::*;

    #[tokio::test]
    async fn a_command_whose_start_was_never_confirmed_is_not_sent_again() {
        let server = Server::fake(&[]).await;
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, queries) = std::sync::mpsc::channel();
        // It takes the command and goes away, and afterwards knows nothing of it.
        std::thread::spawn(move || {
            for (number, stream) in listener.incoming().take(3).enumerate() {
                let note = |request: &Request, reply| {
                    sender.send(request.uri().to_string()).unwrap();
                    Ok(reply)
                };
                let mut socket = tungstenite::accept_hdr(stream.unwrap(), note).unwrap();
                socket.read().unwrap();
                if number > 0 {
                    let unknown =
                        pols_api::ExecEnd::Error(Problem::new(ErrorCode::NotFound, "No such command."));
                    socket.send(serde_json::to_string(&unknown).unwrap().into()).unwrap();
                    while socket.read().is_ok() {}
                }
            }
        });
        server.pols(&["exec", "web", "--", "pay"]).env("POLS_URL", url).fails(125, "was lost").await;
        let resumes = Vec::from_iter(queries.try_iter().map(|query| query.contains("output_offset")));
        assert_eq!(resumes, [false, true]);
    }
}
