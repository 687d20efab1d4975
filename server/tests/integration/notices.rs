//! A command that meets a limit or a refusal says so, in its result and on the timeline.

use http::Method;
use pols_api::{Command, CommandOutput, ExecResult, NoticeKind};
use serde_json::json;

use crate::harness::{Server, assert_contains};

const HOG: &str = "python3 -c '[b\"x\" * (1 << 26) for _ in range(200)]'";

async fn exec(server: &Server, script: &str) -> ExecResult {
    let request = json!({ "command": ["bash", "-c", script] });
    server.api(Method::POST, "/sandboxes/box/exec").json(request).send().await.expect(200).json()
}

#[tokio::test]
async fn a_command_that_exceeds_the_memory_limit_names_it() {
    let server = Server::start().await;
    let sandbox = server.sandbox("box").await;
    // Or filling it would take the machine's memory from other tests.
    std::fs::write(sandbox.cgroup_file(&["memory.limit_in_bytes", "memory.max"]), "400M").unwrap();
    let limit = format!("memory at its limit of {} GiB", sandbox.state().await.memory_bytes >> 30);

    sandbox.bash(HOG).fails(137, &limit).await;
    sandbox.event("command.exit", &limit).await;
    sandbox.event("sandbox.limit", &limit).await;
    let survivor = exec(&server, &format!("{HOG}; true")).await;
    assert_eq!((survivor.exit_code, survivor.notices[0].kind), (0, NoticeKind::MemoryLimit));
    let killed = exec(&server, "kill -KILL $$").await;
    assert_eq!((killed.exit_code, killed.notices), (137, Vec::new()));

    let started: Command =
        serde_json::from_str(&sandbox.exec(&["--background", "--json", "--", "bash", "-c", HOG]).ok().await)
            .unwrap();
    let logs = || server.pols(&["command", "logs", "box", started.id.as_str(), "--follow"]);
    logs().fails(137, &limit).await;
    sandbox.pols("stop").ok().await;
    let stored: CommandOutput = serde_json::from_slice(&logs().args(&["--json"]).run().await.stdout).unwrap();
    assert_contains(&stored.command.notices[0].message, &limit);
}

#[tokio::test]
async fn what_is_refused_says_why_and_an_ordinary_failure_says_nothing() {
    let server = Server::start().await;
    let sandbox = server.sandbox("box").await;
    server.pols(&["egress", "set", "box", "none"]).ok().await;
    for (script, kind, part) in [
        ("sudo dmesg", NoticeKind::Refused, "host's kernel"),
        ("sudo mknod /tmp/disk b 8 0", NoticeKind::Refused, "devices"),
        ("touch f; sudo chown 300000 f && sudo chown 900000 f", NoticeKind::Refused, "owners below 524288"),
        ("ulimit -n 100; ulimit -Hn 200", NoticeKind::Refused, "ulimit -Ha"),
        ("curl -s https://denied.example", NoticeKind::NetworkDenied, "denied.example:443"),
        ("ping -c 1 -W 20 203.0.113.7", NoticeKind::NetworkDenied, "only TCP and DNS"),
    ] {
        let result = exec(&server, script).await;
        let notice = result.notices.iter().find(|notice| notice.kind == kind);
        assert_contains(&notice.unwrap_or_else(|| panic!("{script}: {result:?}")).message, part);
        sandbox.event("command.exit", part).await;
    }
    assert_eq!(sandbox.exec(&["--timeout", "1", "--", "sleep", "60"]).run().await.code, 124);
    sandbox.event("command.exit", "time limit").await;
    assert_eq!(exec(&server, "chmod 777 /etc; ls /absent").await.notices, []);

    std::fs::write(sandbox.cgroup_file(&["pids.max"]), "200").unwrap();
    let threads = "python3 -c 'import threading as t, time\nfor _ in range(300): t.Thread(target=time.sleep, args=[60], daemon=True).start()'";
    assert_eq!(exec(&server, threads).await.notices[0].kind, NoticeKind::ProcessLimit);
}
