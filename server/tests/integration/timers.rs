//! Idle stop, maximum life, and the metering of running time.

use pols_api::{Sandbox, Status, Usage, limits};

use crate::harness::{Server, assert_contains, eventually};

#[tokio::test]
async fn a_silent_command_keeps_a_sandbox_awake_and_its_last_write_survives_the_idle_stop() {
    let server = Server::start().await;
    let sandbox = server.sandbox_with(&["idle", "--size", "small", "--idle-stop", "1h"]).await;
    assert_eq!(sandbox.state().await.idle_stop_seconds, Some(3600));
    let mut silent = sandbox.bash("echo started; sleep 15; echo last words > note").spawn();
    silent.line_with("started").await;
    sandbox.pols("update").args(&["--idle-stop", "5s"]).ok().await;
    silent.finish().await.ok();

    assert_contains(sandbox.reaches(Status::Stopped).await.stop_reason.unwrap(), "idle for 5 seconds");
    assert_eq!(
        sandbox.pols("update").args(&["--idle-stop", "off"]).json::<Sandbox>().await.idle_stop_seconds,
        None
    );
    sandbox.pols("resume").ok().await;
    assert_eq!(sandbox.sh("cat note").await, "last words");
}

#[tokio::test]
async fn neither_an_open_stats_page_nor_an_abandoned_ssh_connection_keeps_a_sandbox_awake() {
    let server = Server::start().await;
    let sandbox = server.sandbox("idle").await;
    let cookie = server.log_in().await;
    let live = server.get("/ws/live").cookie(&cookie).socket().await;
    let listening = tokio::spawn(live.closed());
    let key = "ssh-ed25519+AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
    let opened_at = pols_api::Timestamp::now();
    // Never read, so it answers no ping, like a laptop that went to sleep.
    let _abandoned =
        server.api(http::Method::GET, &format!("/sandboxes/idle/ssh/stream?public_key={key}")).socket().await;
    sandbox.pols("update").args(&["--idle-stop", "5s"]).ok().await;

    let page = eventually("the idle stop", async || {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        let stopped = sandbox.state().await.status == Status::Stopped;
        sandbox.pols("stats").ok().await;
        let page = server.get("/sandboxes/idle").cookie(&cookie).send().await.expect(200).text();
        stopped.then_some(page)
    })
    .await;
    assert_contains(page, "Last activity: SSH");
    assert!(
        sandbox.state().await.status_changed_at >= opened_at.plus_seconds(limits::SOCKET_SILENCE_SECONDS)
    );
    assert!(!listening.is_finished());
}

#[tokio::test]
async fn a_maximum_life_stops_a_busy_sandbox_and_only_its_running_time_is_metered() {
    let server = Server::start().await;
    let sandbox = server.sandbox_with(&["brief", "--size", "small", "--max-life", "8h"]).await;
    assert_eq!(sandbox.state().await.max_life_seconds, Some(8 * 3600));
    let mut busy = sandbox.bash("echo started; sleep 9999").spawn();
    busy.line_with("started").await;
    sandbox.pols("update").args(&["--max-life", "4s"]).ok().await;
    assert_ne!(busy.finish().await.code, 0);
    let stopped = sandbox.reaches(Status::Stopped).await;
    assert_contains(stopped.stop_reason.unwrap(), "maximum life");

    let mut usage: Usage = server.pols(&["usage"]).json().await;
    let lifetime = stopped.status_changed_at.since(stopped.created_at).as_secs() + 1;
    assert!((4..=lifetime).contains(&usage.running_seconds), "{usage:?}");
    assert!(usage.cost_micros.abs_diff(usage.running_seconds * 20_000 / 3600) <= 6, "{usage:?}");
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    sandbox.pols("rm").ok().await;
    usage.sandboxes[0].checkpoint_bytes = 0;
    assert_eq!(server.pols(&["usage"]).json::<Usage>().await, usage);
    assert_contains(server.pols(&["usage"]).ok().await, "EUR");
    assert_contains(server.pols(&["usage", "--csv"]).ok().await, &sandbox.id);
    server.pols(&["usage", "--month", "January"]).fails(1, "month").await;
}
