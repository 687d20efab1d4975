use std::time::Duration;

use http::Method;
use pols_api::{Command, ExecResult, Sandbox, limits};
use rustix::process::Signal;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::harness::{Pty, Server, assert_contains, host, noise};

#[tokio::test]
async fn exec_passes_on_exact_bytes_and_the_exit_code() {
    let server = Server::start().await;
    let sandbox = server.sandbox("exec").await;
    let input = noise(5 << 20);
    let ran = sandbox.bash("cat; printf 'no newline' >&2; exit 7").stdin(input.clone()).run().await;
    assert_eq!((ran.code, ran.stderr.as_str()), (7, "no newline"));
    assert!(ran.stdout == input, "{} bytes came back, and they differ", ran.stdout.len());

    assert_eq!(
        sandbox.exec(&["--", "printf", "[%s]", "a b", "", "$HOME", "--json"]).ok().await,
        "[a b][][$HOME][--json]"
    );
    let flags = ["--root", "--cwd", "/etc", "--env", "A=1=2", "--env", "B"];
    let with_flags =
        sandbox.exec(&flags).env("B", "from here").args(&["sh", "-c", "echo $(id -u) $PWD $A $B"]);
    assert_eq!(with_flags.ok().await, "0 /etc 1=2 from here");
    assert_eq!(sandbox.bash("kill -9 $$").run().await.code, 137);

    server.pols(&["exec", "absent", "--", "true"]).fails(125, "absent").await;
    sandbox.exec(&["--cwd", "/absent", "--", "true"]).fails(125, "/absent").await;
    sandbox.exec(&["--", "no-such-program"]).fails(125, "no-such-program").await;
    sandbox.exec(&["--timeout", "soon", "--", "true"]).fails(125, "--timeout").await;
}

#[tokio::test]
async fn exec_ends_with_its_command_whatever_stdin_does() {
    let server = Server::start().await;
    let sandbox = server.sandbox("exec").await;
    let mut conversation = sandbox.bash("read line; echo got $line").spawn();
    conversation.stdin.as_mut().unwrap().write_all(b"this\n").await.unwrap();
    assert_eq!(conversation.finish().await.ok(), "got this");

    let flooded = sandbox.bash("head -c 2; sleep 1; seq 200000").stdin(b"y\n".repeat(32 << 20)).ok().await;
    assert!(flooded.starts_with("y\n1\n") && flooded.ends_with("\n200000"));
}

#[tokio::test]
async fn a_command_that_is_slow_to_read_and_a_reader_that_is_slow_both_keep_their_connections() {
    let server = Server::start().await;
    let sandbox = server.sandbox("exec").await;
    let pause = limits::SOCKET_SILENCE_SECONDS + 5;
    let slow_command = sandbox.bash(&format!("sleep {pause}; wc -c")).stdin(vec![0; 64 << 20]).ok();
    let slow_reader = async {
        let unread = sandbox.bash("head -c 64M /dev/zero").spawn();
        tokio::time::sleep(Duration::from_secs(pause)).await;
        unread.finish().await.ok().len()
    };
    assert_eq!(tokio::join!(slow_command, slow_reader), ((64 << 20).to_string(), 64 << 20));
}

#[tokio::test]
async fn a_timeout_keeps_the_output_and_kills_all_that_the_command_started() {
    let server = Server::start().await;
    let sandbox = server.sandbox("exec").await;
    let script = "echo word; setsid sleep 9998 & sleep 9999";
    let ran = sandbox.exec(&["--timeout", "1", "--", "bash", "-c", script]).run().await;
    assert_eq!((ran.code, ran.text().as_str()), (124, "word"));

    let request = json!({"command": ["bash", "-c", script], "timeout_seconds": 1});
    let result: ExecResult =
        server.api(Method::POST, "/sandboxes/exec/exec").json(request).send().await.expect(200).json();
    assert_eq!((result.exit_code, result.timed_out, result.stdout.as_str()), (124, true, "word\n"));
    sandbox.until("! pgrep -x sleep").await;
}

#[tokio::test]
async fn a_child_left_in_the_background_neither_holds_exec_up_nor_dies() {
    let server = Server::start().await;
    let sandbox = server.sandbox("exec").await;
    assert_eq!(sandbox.sh("sleep 9999 & echo ok").await, "ok");
    let chatty = "(while echo tick && echo tock >&2; do echo >> ticks; sleep 0.2; done) & echo ok";
    assert_contains(sandbox.sh(chatty).await, "ok");
    sandbox.sh(": > ticks").await;
    sandbox.until("test $(wc -l < ticks) -ge 5").await;
    sandbox.sh("pgrep -fx 'sleep 9999'").await;
}

#[tokio::test]
async fn a_command_waits_for_its_reader_and_ends_when_the_reader_goes() {
    let server = Server::start().await;
    let sandbox = server.sandbox("exec").await;
    let http = server.http_process();
    host::reset_peak_memory(http);
    let before = host::peak_memory_bytes(http);

    let mut unread = sandbox.exec(&["yes"]).spawn();
    unread.line_with("y").await;
    sandbox
        .until("io() { cat /proc/$(pgrep -x yes)/io; }; was=$(io) && sleep 1 && test \"$was\" = \"$(io)\"")
        .await;
    assert!(host::peak_memory_bytes(http) < before + (64 << 20));
    assert!(host::peak_memory_bytes(unread.pid()) < 64 << 20);
    unread.signal(Signal::KILL);
    sandbox.until("! pgrep -x yes").await;

    let mut piped = sandbox.exec(&["yes"]).spawn();
    piped.line_with("y").await;
    piped.stdout = None;
    let ran = piped.finish().await;
    assert_eq!((ran.code, ran.stderr.as_str()), (141, ""));
    sandbox.until("! pgrep -x yes").await;

    let request =
        server.api(Method::POST, "/sandboxes/exec/exec").json(json!({"command": ["sleep", "9999"]}));
    let buffered = tokio::spawn(request.send());
    sandbox.until("pgrep -x sleep").await;
    buffered.abort();
    sandbox.until("! pgrep -x sleep").await;
}

#[tokio::test]
async fn text_survives_being_split_and_is_cut_between_characters() {
    let server = Server::start().await;
    let sandbox = server.sandbox("exec").await;
    let dribble = r"for byte in '\xF0' '\x9F' '\x99' '\x82' '\xFF'; do printf $byte; sleep 0.05; done";
    assert_eq!(sandbox.bash(dribble).run().await.stdout, b"\xF0\x9F\x99\x82\xFF");

    let count = limits::EXEC_OUTPUT_BYTES;
    let overflow = format!("printf '語%.0s' $(seq {count})");
    for (script, truncated) in [(dribble, false), (&overflow, true)] {
        let request =
            server.api(Method::POST, "/sandboxes/exec/exec").json(json!({"command": ["bash", "-c", script]}));
        let from_cli = sandbox.exec(&["--json", "--", "bash", "-c", script]).ok().await;
        for result in
            [request.send().await.expect(200).json::<ExecResult>(), serde_json::from_str(&from_cli).unwrap()]
        {
            let kept = result.stdout.replace('語', "");
            let gap = format!("\n[... {} bytes left out ...]\n", result.omitted_bytes);
            assert_eq!(kept, if truncated { &gap } else { "🙂\u{FFFD}" });
            let total = (result.stdout.len() - kept.len()) as u64 + result.omitted_bytes;
            assert_eq!(total, if truncated { 3 * count as u64 } else { 0 });
            assert_eq!(result.truncated, truncated);
        }
    }
}

#[tokio::test]
async fn exec_with_a_tty_follows_the_window_and_gives_the_terminal_back() {
    let server = Server::start().await;
    let sandbox = server.sandbox("exec").await;
    let script = "trap 'stty size' WINCH; trap 'exit 3' INT; stty size; while :; do sleep 0.1; done";
    let mut pty = Pty::run(sandbox.exec(&["--tty", "--", "bash", "-c", script]));
    pty.shows("30 100").await;
    pty.resize(120, 40);
    pty.shows("40 120").await;
    pty.press("\x03");
    assert_eq!(pty.exit_code().await, 3);
    assert!(!pty.is_raw());
}

#[tokio::test]
async fn run_deletes_its_sandbox_however_the_command_ends() {
    let server = Server::start().await;
    let run = |script| server.pols(&["run", "--size", "small", "--env", "A=1", "--", "bash", "-c", script]);
    let ran = run("cat; echo $A; exit 3").stdin("in ").run().await;
    assert_eq!((ran.code, ran.text().as_str(), ran.stderr.as_str()), (3, "in 1", ""));

    let mut interrupted = run("echo started; sleep 9999").spawn();
    interrupted.line_with("started").await;
    interrupted.signal(Signal::INT);
    assert_eq!(interrupted.finish().await.code, 130);
    server.pols(&["run", "--size", "small", "--", "no-such-program"]).fails(125, "no-such-program").await;
    assert_eq!(server.pols(&["ls"]).json::<Vec<Sandbox>>().await, []);
}

#[tokio::test]
async fn a_background_command_outlives_the_server_and_can_be_followed_and_killed() {
    let mut server = Server::start().await;
    let sandbox = server.sandbox("exec").await;
    let script = "echo first; until test -e go; do sleep 0.1; done; seq 80000; echo last >&2; exit 3";
    let worker = sandbox.exec(&["--background", "--", "bash", "-c", script]).ok().await;
    let sleeper = sandbox
        .exec(&["--background", "--", "bash", "-c", "setsid sleep 9998 & sleep 9999 # \x1b[2J"])
        .ok()
        .await;
    server.restart(Signal::KILL).await;

    let command = |action, id| server.pols(&["command", action, "exec", id]);
    assert_eq!(command("logs", &worker).ok().await, "first");
    let mut following = command("logs", &worker).args(&["--follow"]).spawn();
    following.line_with("first").await;
    sandbox.sh("touch go").await;
    let ran = following.finish().await;
    assert_eq!((ran.code, ran.text().lines().count(), ran.stderr.as_str()), (3, 80_000, "last\n"));
    assert_eq!(command("logs", &worker).ok().await.lines().count(), 80_001);

    assert_eq!(command("kill", &sleeper).json::<Command>().await.exit_code, Some(137));
    sandbox.until("! pgrep -x sleep").await;
    let table = server.pols(&["command", "ls", "exec"]).ok().await;
    assert!(table.contains("exit 3") && !table.contains('\x1b'), "{table:?}");
}
