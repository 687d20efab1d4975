//! Logging in, and the manners of the command line.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use http::Method;
use pols_api::{Event, Identity, Sandbox};
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{EMAIL, Program, Pty, Running, Server, assert_contains};

fn without_variables(program: Program) -> Program {
    program.without_env("POLS_URL").without_env("POLS_API_KEY")
}

async fn answered_login(server: &Server, answer: &str) -> Running {
    let mut login = without_variables(server.pols(&["login", "--url", &server.origin()])).spawn();
    let url = login.error_line_with("Open ").await.replace("Open ", "");
    let line = login.error_line_with("the code").await;
    let code = line.rsplit(' ').next().unwrap();
    let cookie = server.log_in().await;
    assert_contains(server.get(&url).cookie(&cookie).send().await.expect(200).text(), code);
    let form = server.submit("answer_device_login", &[("code", code), ("intent", answer)]);
    form.cookie(&cookie).send().await.expect(200);
    login
}

#[tokio::test]
async fn following_events_misses_none_across_a_restart() {
    let mut server = Server::start().await;
    let sandbox = server.sandbox("watched").await;
    let mut following = server.pols(&["events", "watched", "--follow", "--json"]).spawn();
    let mut followed = vec![following.line_with("{").await];
    server.restart(Signal::TERM).await;
    sandbox.exec(&["echo", "the-last-word"]).ok().await;
    while !followed.last().unwrap().contains("command.exit") {
        followed.push(following.line_with("{").await);
    }
    let followed: Vec<Event> = followed.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(followed, sandbox.pols("events").json::<Vec<Event>>().await);

    server.stop(Signal::TERM).await;
    server.pols(&["ls"]).fails(1, &format!("Cannot reach {}", server.origin())).await;
}

#[tokio::test]
async fn an_env_file_from_windows_arrives_exactly_and_an_ambiguous_one_creates_nothing() {
    let server = Server::start().await;
    fs::write(server.path("bad.env"), "A=1\nB='open\n").unwrap();
    server.pols(&["new", "--env-file", "bad.env"]).fails(1, "bad.env: Line 2").await;
    server.pols(&["new", "--env-file", "/dev/zero"]).fails(1, "over 1 MiB").await;
    assert_eq!(server.pols(&["ls", "--all"]).json::<Vec<Sandbox>>().await, []);

    let text = "\u{FEFF}# Settings\r\nexport A=$HOME#1\r\nB=\"é\r\n'two'\"\r\nC=file\r\n";
    fs::write(server.path("good.env"), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .unwrap();
    server.pols(&["new", "--env-file", "good.env"]).fails(1, "Line 2: The value of A refers").await;
    let sandbox = server
        .sandbox_with(&["--size", "small", "--env", "C=flag", "--env-file", "good.env", "--no-expand"])
        .await;
    let expected = "$HOME#1\né\n'two'\nflag";
    assert_eq!(sandbox.sh("printenv A B C").await, expected);
    assert_eq!(sandbox.pols("ssh").args(&["--", "printenv A B C"]).ok().await, expected);
}

mod on_fake_driver {
    use super::*;

    #[tokio::test]
    async fn login_stores_a_private_key_for_one_server_and_logout_revokes_it() {
        let server = Server::fake(&[]).await;
        let whoami = || without_variables(server.pols(&["whoami"]));
        whoami().fails(1, "pols login").await;
        let denied = answered_login(&server, "deny").await.finish().await;
        assert_eq!(denied.code, 1);
        assert_contains(denied.stderr, "refused");

        answered_login(&server, "approve").await.finish().await.ok();
        let identity: Identity = whoami().json().await;
        assert_eq!(identity.email, EMAIL);
        let file = server.path("home/.config/pols/credentials.json");
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        assert_ne!(
            whoami().env("POLS_API_KEY", &server.key).json::<Identity>().await.key_id,
            identity.key_id
        );
        whoami().env("POLS_API_KEY", "wrong").fails(1, "POLS_API_KEY").await;

        let other = TcpListener::bind("127.0.0.1:0").unwrap();
        other.set_nonblocking(true).unwrap();
        whoami().env("POLS_URL", other.local_addr().unwrap().to_string()).fails(1, "not logged in").await;
        assert!(other.accept().is_err(), "the CLI called a server that it has no key for");

        let stored: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        let me = server.api(Method::GET, "/me").bearer(stored["api_keys"][server.origin()].as_str().unwrap());
        me.clone().send().await.expect(200);
        without_variables(server.pols(&["logout"])).ok().await;
        me.send().await.expect(401);
        whoami().fails(1, "pols login").await;
    }

    #[tokio::test]
    async fn colour_progress_and_questions_are_for_terminals_alone() {
        let server = Server::fake(&[]).await;
        let piped = server.pols(&["new", "piped", "--size", "small"]).run().await;
        assert_eq!((piped.text().as_str(), piped.stderr.as_str()), ("piped", ""));
        let mut pty = Pty::run(server.pols(&["new", "seen", "--size", "small"]));
        pty.shows("seen is creating").await;
        pty.shows("pols shell seen").await;

        let table = server.pols(&["ls"]).ok().await;
        assert!(table.starts_with("NAME   STATUS   SIZE ") && !table.contains('\x1b'), "{table}");
        Pty::run(server.pols(&["ls"])).shows("\x1b[32mrunning").await;
        Pty::run(server.pols(&["ls"]).env("NO_COLOR", "1")).shows("seen   running  small").await;

        for (answer, code, left) in [("\r", 1, 2), ("y\r", 0, 1)] {
            let mut pty = Pty::run(server.pols(&["rm", "seen"]));
            pty.shows("[y/N]").await;
            pty.press(answer);
            assert_eq!(pty.exit_code().await, code);
            assert_eq!(server.pols(&["ls"]).json::<Vec<Sandbox>>().await.len(), left);
        }

        for args in [&["ls"][..], &["ls", "--json"], &["completions", "bash"]] {
            let mut unread = server.pols(args).spawn();
            unread.stdout = None;
            let ran = unread.finish().await;
            assert_eq!((ran.code, ran.stderr.as_str()), (0, ""), "{args:?}");
        }
    }
}
