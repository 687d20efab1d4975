//! What an ordinary user of a Debian server expects, and the same setting by every way in.

use http::Method;
use pols_api::{ExecResult, FileMatches, Role};
use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::harness::{Pty, Sandbox, Server, assert_contains, save_image};

/// Packs bash, sshd and what they need.
const PACK_TOOLS: &str = r#"
    programs=$(ls /usr/bin/bash /bin/bash /bin/sh /usr/bin/{id,run-parts,ssh-keygen} /usr/sbin/sshd /usr/lib/openssh/sshd-*)
    { echo "$programs"; echo /etc/profile; ldd $programs | grep -o '/[^ ]*\.so[^ ]*'; } | sort -u | tar -chT -
"#;
const SERVICE_IMAGE: &str = r#"
    tar -xf ../tools.tar -C root
    printf 'root:x:0:0::/root:/bin/sh\nsshd:x:99:99::/:/bin/false\napp:x:1234:1234::/var/lib/app:/sbin/nologin\n' >root/etc/passwd
    printf 'root:x:0:\napp:x:1234:\nmedia:x:50:app\n' >root/etc/group
"#;
const SETTING: &str = r#"echo "<$(id -un) $(id -G) $PWD $HOME $PATH ${NOTE//$'\n'/|}>""#;

/// What a command, a login shell, SSH and a terminal must each print for `SETTING`.
async fn assert_setting(server: &Server, name: &str, expected: &str) {
    let pols = |args: &[&str]| server.pols(args).args(&[SETTING]);
    assert_eq!(pols(&["exec", name, "--", "bash", "-c"]).ok().await, expected);
    assert_eq!(pols(&["exec", name, "--", "bash", "-lc"]).ok().await, expected);
    assert_eq!(pols(&["ssh", name, "--"]).ok().await, expected);
    for way_in in ["shell", "ssh"] {
        let mut pty = Pty::run(server.pols(&[way_in, name]));
        pty.resize(300, 30);
        pty.shows("$").await;
        pty.press(&format!("{SETTING}\r"));
        pty.shows(expected).await;
    }
}

#[tokio::test]
async fn every_way_in_has_the_same_user_variables_and_folder() {
    let server = Server::start().await;
    server.pols(&["new", "box", "--size", "small", "--env", "NOTE=a\nb"]).ok().await;
    let expected = server.pols(&["exec", "box", "--", "bash", "-c", SETTING]).ok().await;
    assert_contains(&expected, " /home/user /home/user /home/user/.local/bin:");
    assert_setting(&server, "box", &expected).await;
    let own =
        ["exec", "box", "--env", "NOTE=own", "--env", "PATH=/bin", "--", "bash", "-lc", "echo $NOTE $PATH"];
    assert_eq!(server.pols(&own).ok().await, "own /bin");
}

#[tokio::test]
async fn an_imported_images_user_variables_and_folder_hold_by_every_way_in() {
    let server = Server::start().await;
    let tools = server.sandbox("tools").await.bash(PACK_TOOLS).run().await.stdout;
    std::fs::write(server.path("tools.tar"), tools).unwrap();
    let config =
        json!({ "User": "app", "WorkingDir": "/srv/app", "Env": ["PATH=/opt/bin:/usr/bin", "NOTE=a\nb"] });
    let archive = save_image(&server.path("saved"), SERVICE_IMAGE, &config.to_string()).await;
    let image = format!("service-{}-{}", std::process::id(), server.port);
    server.command("image").args(&["import", "--name", &image]).args(&[archive]).ok().await;
    let sandbox = Sandbox::new(
        &server,
        server.pols(&["new", "box", "--size", "small", "--image", &image]).json().await,
    );

    assert_setting(&server, "box", "<app 1234 50 /srv/app /var/lib/app /opt/bin:/usr/bin a|b>").await;
    assert_eq!(sandbox.event("command.run", "bash -lc").await.cwd.unwrap(), "/srv/app");
    assert_eq!(
        sandbox.exec(&["--root", "--cwd", "/etc", "--", "bash", "-c", "echo $(id -u) $PWD $HOME"]).ok().await,
        "0 /etc /root"
    );
    let upload =
        server.api(Method::PUT, "/sandboxes/box/files/content?path=/srv/app/note").body("text/plain", "x");
    assert_eq!(upload.send().await.expect(200).json::<pols_api::FileInfo>().owner, "app");

    sandbox.pols("rm").args(&["--yes"]).ok().await;
    server.command("image").args(&["rm", &image]).ok().await;
}

#[tokio::test]
async fn an_enabled_user_service_comes_back_and_others_do_not_pay_for_the_manager() {
    let server = Server::start().await;
    let sandbox = server.sandbox("box").await;
    sandbox.sh("sudo systemctl is-system-running --wait; ! pgrep -u user -x systemd").await;
    sandbox.sh("mkdir -p .config/systemd/user; echo kept >$XDG_RUNTIME_DIR/note").await;
    let unit = "[Service]\nExecStart=sleep 4321\n[Install]\nWantedBy=default.target\n";
    sandbox.write(".config/systemd/user/nap.service", unit).await;
    assert_eq!(
        sandbox.sh("systemctl --user --quiet enable --now nap; cat $XDG_RUNTIME_DIR/note").await,
        "kept"
    );
    sandbox.pols("stop").ok().await;
    sandbox.pols("resume").ok().await;
    sandbox.until("pgrep -u user -fx 'sleep 4321'").await;
}

#[tokio::test]
async fn a_sandbox_stops_although_a_program_waits_for_its_own_fuse_mount() {
    let server = Server::start().await;
    let sandbox = server.sandbox("box").await;
    sandbox.write("stuck.py", include_str!("fixtures/stuck_fuse.py")).await;
    sandbox.launch("sudo python3 stuck.py").await;
    sandbox.until("test -e /tmp/stuck").await;
    sandbox.pols("stop").ok().await;
}

#[tokio::test]
async fn a_write_reaches_a_files_hard_links_and_mounts() {
    let server = Server::start().await;
    let sandbox = server.sandbox("box").await;
    sandbox
        .sh("for f in linked mounted; do echo 'old and longer' >$f; done; ln linked other; touch /tmp/inside")
        .await;
    sandbox.launch("sudo unshare --mount sh -c 'mount --bind mounted /tmp/inside; exec sleep 4321'").await;
    sandbox.until("pgrep -fx 'sleep 4321'").await;
    let seen = async || {
        sandbox.sh("cat other; sudo nsenter --mount -t $(pgrep -fx 'sleep 4321') cat /tmp/inside").await
    };
    for name in ["linked", "mounted"] {
        let path = format!("/sandboxes/box/files/content?path={name}");
        server.api(Method::PUT, &path).body("text/plain", "new\n").send().await.expect(200);
    }
    assert_eq!(seen().await, "new\nnew");

    let tree = "mkdir tree; echo newer | tee tree/linked >tree/mounted; tar -cC tree .";
    let archive = server.program("sh").args(&["-ec", tree]).run().await.stdout;
    server
        .api(Method::PUT, "/sandboxes/box/files/archive?path=.")
        .body("application/x-tar", archive)
        .send()
        .await
        .expect(200);
    assert_eq!(seen().await, "newer\nnewer");

    let mut upload = TcpStream::connect(("127.0.0.1", server.port)).await.unwrap();
    let half = format!(
        "PUT /api/v1/sandboxes/box/files/content?path=linked HTTP/1.1\r\nHost: localhost\r\n\
         Authorization: Bearer {}\r\nContent-Length: 8\r\n\r\nhalf",
        server.key
    );
    upload.write_all(half.as_bytes()).await.unwrap();
    sandbox.until("ls .pols-upload-*").await;
    drop(upload);
    sandbox.until("! ls .pols-upload-*").await;
    assert_eq!(seen().await, "newer\nnewer");
}

#[tokio::test]
async fn a_long_output_keeps_its_start_and_its_end() {
    let server = Server::start().await;
    server.sandbox("box").await;
    for cap in [None, Some(1000)] {
        let request = json!({ "command": ["sh", "-c", "seq 200000; echo SUMMARY"], "max_output_bytes": cap });
        let result: ExecResult =
            server.api(Method::POST, "/sandboxes/box/exec").json(request).send().await.json();
        assert!(result.truncated && result.stdout.len() <= cap.unwrap_or(512 << 10));
        assert!(result.stdout.starts_with("1\n2\n") && result.stdout.ends_with("200000\nSUMMARY\n"));
        assert_contains(&result.stdout, &format!("{} bytes left out", result.omitted_bytes));
    }
}

#[tokio::test]
async fn a_background_command_is_answered_and_watchers_see_neither_that_nor_withheld_files() {
    let mut server = Server::start().await;
    let (sandbox, viewer) = (server.sandbox("box").await, server.add_member("Viewer", Role::Viewer).await);
    let id = sandbox.exec(&["--background", "--open-stdin", "--", "cat"]).ok().await;
    server.pols(&["command", "send", "box", &id, "marker-answer"]).ok().await;
    server.restart(rustix::process::Signal::TERM).await;
    sandbox.until("true").await;
    server.pols(&["command", "send", "box", &id, "--close"]).ok().await;
    assert_eq!(server.pols(&["command", "logs", "box", &id, "--follow"]).ok().await, "marker-answer");
    server.pols(&["command", "send", "box", &id, "late"]).fails(1, "has ended").await;
    sandbox.event("command.exit", &id).await;
    assert_eq!(
        sandbox.events().await.iter().find(|event| event.operation == "command.input").unwrap().stdin_bytes,
        Some(14)
    );
    let watched = server.api(Method::GET, "/events").bearer(&viewer.key).send().await.expect(200);
    assert!(!watched.text().contains("marker-answer"), "{watched:?}");

    sandbox.sh("mkdir -p p/closed; echo needle | tee p/open p/.env p/closed/f p/own .token; chmod 700 p/closed p/own").await;
    for query in ["pattern=needle", "glob=*"] {
        let search =
            server.api(Method::GET, &format!("/sandboxes/box/files/search?{query}")).bearer(&viewer.key);
        let found: FileMatches = search.send().await.expect(200).json();
        assert_eq!(found.items.iter().map(|item| &item.path).collect::<Vec<_>>(), ["p/open"]);
        assert_eq!((found.omitted_items, found.unreadable_files), (0, 0));
    }
}
