use pols_api::{DesiredState, Event, Sandbox, SandboxStats, Size, SizeName, Status};
use rustix::process::Signal;

use crate::harness::{Server, assert_contains, eventually, host, until};

#[tokio::test]
async fn a_sandbox_keeps_its_disk_through_stop_and_resume_and_frees_its_name_when_deleted() {
    let server = Server::start().await;
    let web = server.sandbox_with(&["web", "--env", "GREETING=a b=c"]).await;
    let created = web.state().await;
    assert_eq!(
        (created.name.as_str(), created.size, created.status),
        ("web", SizeName::Default, Status::Running)
    );
    assert_eq!(web.sh("echo kept > note; hostname; echo $GREETING").await, "web\na b=c");
    server.pols(&["new", "web"]).fails(1, "web").await;

    for _ in 0..2 {
        let stopped: Sandbox = web.pols("stop").json().await;
        assert_eq!((stopped.status, stopped.desired_state), (Status::Stopped, DesiredState::Stopped));
    }
    web.bash("true").fails(125, "resume").await;
    assert_eq!(web.pols("resume").json::<Sandbox>().await.status, Status::Running);
    assert_eq!(web.sh("cat note; echo $GREETING").await, "kept\na b=c");

    assert_eq!(server.pols(&["rm", "web"]).json::<Sandbox>().await.status, Status::Deleted);
    assert_eq!(host::cgroups_named(&web.id), Vec::<std::path::PathBuf>::new());
    until("the disk's loop device to go", async || host::loop_files(&web.id).is_empty()).await;
    server.pols(&["get", "web"]).fails(1, "web").await;
    assert_eq!(server.pols(&["ls"]).json::<Vec<Sandbox>>().await, []);
    assert_eq!(server.pols(&["ls", "--all"]).json::<Vec<Sandbox>>().await, [web.state().await]);

    let events: Vec<Event> = web.pols("events").json().await;
    let mut operations = events.iter().map(|event| event.operation.as_str());
    for expected in ["sandbox.create", "sandbox.stop", "sandbox.resume", "sandbox.delete"] {
        assert!(operations.any(|operation| operation == expected), "no {expected} in its place: {events:#?}");
    }
    server.sandbox("web").await.sh("test ! -e note").await;
}

#[tokio::test]
async fn a_sandbox_can_be_deleted_before_it_has_started() {
    let server = Server::start().await;
    let early: Sandbox = server.pols(&["new", "--no-wait"]).json().await;
    assert!(!early.status.is_settled(), "{early:?}");
    assert_eq!(server.pols(&["rm", &early.name]).json::<Sandbox>().await.status, Status::Deleted);
    assert_eq!(host::cgroups_named(early.id.as_str()), Vec::<std::path::PathBuf>::new());
}

#[tokio::test]
async fn a_sandbox_and_its_processes_outlive_the_server() {
    let mut server = Server::start().await;
    let sandbox = server.sandbox("steady").await;
    sandbox.launch("sleep 9999").await;
    sandbox.until("pgrep -x sleep").await;
    let probe = "ps -o pid=,lstart= -p 1 -C sleep";
    let before = sandbox.sh(probe).await;
    for signal in [Signal::TERM, Signal::KILL] {
        server.restart(signal).await;
        assert_eq!(sandbox.sh(probe).await, before, "after {signal:?}");
        assert_eq!(sandbox.state().await.status, Status::Running);
    }
    assert_eq!(sandbox.pols("stop").json::<Sandbox>().await.status, Status::Stopped);
}

#[tokio::test]
async fn a_server_that_is_killed_midway_finishes_the_work_when_it_returns() {
    let mut server = Server::start().await;
    for (command, goal) in [("new", Status::Running), ("stop", Status::Stopped), ("rm", Status::Deleted)] {
        let asked: Sandbox = server.pols(&[command, "cut", "--no-wait"]).json().await;
        server.restart(Signal::KILL).await;
        let settled = eventually("the sandbox to settle", async || {
            let sandbox: Sandbox = server.pols(&["get", asked.id.as_str()]).json().await;
            sandbox.status.is_settled().then_some(sandbox)
        });
        let settled = settled.await;
        assert_eq!(settled.status, goal, "{:?}", settled.last_error);
    }
}

#[tokio::test]
async fn stats_follow_what_a_sandbox_uses() {
    const MIB: u64 = 1 << 20;
    let server = Server::start().await;
    let sandbox = server.sandbox("busy").await;
    sandbox.sh("head -c 100M /dev/zero > big; sync big").await;
    sandbox.launch(r#"python3 -c 'held = b"x" * (150 << 20); exec("while True: pass")'"#).await;
    let stats = eventually("a sample that shows the load", async || {
        let stats: SandboxStats = sandbox.pols("stats").json().await;
        let now = stats.current?;
        (now.cpu_millicores > 20 && now.memory_bytes > 150 * MIB && now.disk_bytes > 100 * MIB)
            .then_some(stats)
    })
    .await;
    assert_eq!(
        (stats.cpu_limit_millicores, stats.memory_limit_bytes),
        (2000, Size::Small.resources().memory_bytes)
    );
    assert!(stats.current.unwrap().disk_bytes < 1024 * MIB, "{stats:?}");
    let table = server.pols(&["stats"]).ok().await;
    for part in ["busy", "/ 4 GiB", "1 of 1 running"] {
        assert_contains(&table, part);
    }
}
