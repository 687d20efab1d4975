//! Pausing with processes intact, and waking on use.

use std::time::Duration;

use futures::future::join_all;
use http::Method;
use pols_api::{Link, RuntimeKind, Status, Usage};
use rustix::process::Signal;
use serde_json::Value;

use crate::{
    harness::{Program, Sandbox, Server, assert_contains, host, runtime, send_signal, until},
    ports::{publish, start_app},
};

async fn pause(sandbox: &Sandbox) {
    assert_eq!(sandbox.pols("pause").json::<pols_api::Sandbox>().await.status, Status::Paused);
}

async fn wakes(sandbox: &Sandbox) -> usize {
    sandbox.events().await.iter().filter(|event| event.operation == "sandbox.wake").count()
}

#[tokio::test]
async fn processes_stand_still_in_a_pause_and_go_on_after_it_even_across_a_server_restart() {
    let mut server = Server::start().await;
    let sandbox = server.sandbox("sleeper").await;
    sandbox.write("count", "while :; do echo $((++n)) >> /dev/shm/ticks; sleep 0.2; done").await;
    sandbox.launch("bash count").await;
    sandbox.until("test -s /dev/shm/ticks").await;
    let ticks = async || sandbox.sh("wc -l < /dev/shm/ticks").await.parse::<u32>().unwrap();

    let before = ticks().await;
    pause(&sandbox).await;
    server.restart(Signal::KILL).await;
    tokio::time::sleep(Duration::from_secs(8)).await;
    let paused = sandbox.state().await;
    assert_eq!(
        (paused.status, paused.held_memory_bytes > Some(0)),
        (Status::Paused, runtime() != RuntimeKind::Vm)
    );
    let after = ticks().await;
    // A machine's own clock cannot tell, so the count is held against the time that it ran.
    let ran = sandbox.events().await;
    let paused_seconds = server.pols(&["usage"]).json::<Usage>().await.sandboxes[0].paused_seconds;
    let lived = pols_api::Timestamp::now().since(ran[0].at).as_secs() + 1;
    assert!(
        paused_seconds >= 8 && u64::from(after) <= (lived - paused_seconds + 1) * 5,
        "{after} in {lived} - {paused_seconds}"
    );
    sandbox.until(&format!("test $(wc -l < /dev/shm/ticks) -gt {}", after.max(before) + 2)).await;
    sandbox.sh("awk 'NR != $1 { exit 1 }' /dev/shm/ticks").await;
    let skew: i64 =
        sandbox.sh("date +%s").await.parse::<i64>().unwrap() - pols_api::Timestamp::now().millis() / 1000;
    assert!((-5..=1).contains(&skew), "its clock is off by {skew} s");

    pause(&sandbox).await;
    sandbox.pols("stop").ok().await;
    sandbox.pols("pause").fails(1, "Only a running sandbox").await;
    sandbox.pols("resume").ok().await;
    sandbox.sh("test -e count; ! test -e /dev/shm/ticks").await;
    pause(&sandbox).await;
    sandbox.pols("rm").ok().await;
    assert!(host::cgroups_named(&sandbox.id).is_empty());
}

#[tokio::test]
async fn the_request_that_wakes_it_is_answered() {
    let server = Server::start().await;
    let sandbox = server.sandbox("app").await;
    start_app(&sandbox, "127.0.0.1", 3000).await;
    let url = publish(&sandbox, &["3000"]).await;

    pause(&sandbox).await;
    let upload = server.request(Method::POST, &url).bearer(&server.key).body("text/plain", vec![7; 4 << 20]);
    assert_eq!(upload.send().await.expect(200).json::<Value>()["body_bytes"], 4 << 20);
    pause(&sandbox).await;
    let mut socket = server.get(&format!("{url}/live")).bearer(&server.key).socket().await;
    assert_eq!(socket.next_bytes().await, "/live");
    drop(socket);
    pause(&sandbox).await;
    let file =
        server.api(Method::PUT, "/sandboxes/app/files/content?path=note").body("text/plain", "written");
    file.send().await.expect(200);
    pause(&sandbox).await;
    assert_eq!(sandbox.pols("ssh").args(&["--", "cat", "note"]).ok().await, "written");
    pause(&sandbox).await;
    for reply in join_all((0..5).map(|_| server.get(&url).bearer(&server.key).send())).await {
        reply.expect(200);
    }
    assert_eq!(wakes(&sandbox).await, 5);
}

#[tokio::test]
async fn a_stranger_wakes_it_only_through_a_waking_port_and_a_watcher_never() {
    let server = Server::start().await;
    let sandbox = server.sandbox("app").await;
    start_app(&sandbox, "127.0.0.1", 3000).await;
    let url = publish(&sandbox, &["3000", "--public"]).await;
    let open = async |flags: &[&str]| {
        let link: Link = sandbox.pols("desktop").args(flags).json().await;
        let cookie = server.get(&link.url.unwrap()).send().await.cookie();
        server.get(&format!("/view/{}", link.id)).cookie(&cookie)
    };
    let (watching, controlling) = (open(&["--view-only"]).await, open(&[]).await);
    let viewer = server.add_member("Viewer", pols_api::Role::Viewer).await;

    pause(&sandbox).await;
    server.get(&url).send().await.expect(409);
    assert_contains(watching.send().await.expect(200).text(), "Watching does not wake it");
    server.api(Method::GET, "/sandboxes/app/files").bearer(&viewer.key).send().await.expect(409);
    let cookie = server.log_in().await;
    for page in [
        "",
        "/app",
        "/app/files",
        "/app/changes",
        "/app/terminal",
        "/app/desktop",
        "/app/settings",
        "?view=wall",
    ] {
        server.get(&format!("/sandboxes{page}")).cookie(&cookie).send().await.expect(200);
    }
    assert_eq!((sandbox.state().await.status, wakes(&sandbox).await), (Status::Paused, 0));
    controlling.send().await.expect(200);
    assert_eq!(sandbox.state().await.status, Status::Running);

    publish(&sandbox, &["3000", "--public", "--wake"]).await;
    pause(&sandbox).await;
    server.get(&url).send().await.expect(200);
    server.submit("pause_sandbox", &[("sandbox", "app")]).cookie(&cookie).send().await.expect(200);
    sandbox.reaches(Status::Paused).await;
    assert_ne!(server.get(&url).send().await.status, 200);
    sandbox.bash("true").fails(125, "A person paused app").await;
    assert_eq!(wakes(&sandbox).await, 2);
}

#[tokio::test]
async fn an_idle_pause_waits_for_a_command_a_connection_and_a_busy_cpu() {
    let server = Server::start().await;
    let sandbox = server.sandbox("idle").await;
    start_app(&sandbox, "127.0.0.1", 3000).await;
    let url = publish(&sandbox, &["3000", "--public"]).await;
    let stays_up = async || {
        tokio::time::sleep(Duration::from_secs(9)).await;
        assert!(sandbox.events().await.iter().all(|event| event.operation != "sandbox.paused"));
    };
    let mut command = sandbox.bash("echo started; until test -e end; do sleep 1; done").spawn();
    command.line_with("started").await;
    sandbox.pols("update").args(&["--idle-pause", "3s"]).ok().await;
    stays_up().await;

    let mut socket = server.get(&url).socket().await.reading_ahead();
    socket.next_bytes().await;
    sandbox.sh("touch end").await;
    command.finish().await.ok();
    stays_up().await;

    sandbox.launch("sh -c 'until test -e rest; do :; done'").await;
    drop(socket);
    stays_up().await;
    sandbox.sh("touch rest").await;
    assert_contains(sandbox.reaches(Status::Paused).await.stop_reason.unwrap(), "idle for 3 seconds");
}

#[tokio::test]
async fn a_commands_time_limit_does_not_count_a_pause() {
    let server = Server::start().await;
    let sandbox = server.sandbox("patient").await;
    let script = "echo started; until test -e end; do sleep 0.2; done; echo finished";
    let mut command = sandbox.exec(&["--timeout", "20", "--", "bash", "-c", script]).spawn();
    command.line_with("started").await;
    pause(&sandbox).await;
    tokio::time::sleep(Duration::from_secs(21)).await;
    assert_eq!(sandbox.state().await.status, Status::Paused);
    sandbox.sh("touch end").await;
    assert_eq!(command.finish().await.ok(), "finished");
}

#[tokio::test]
async fn a_paused_container_whose_processes_are_lost_is_stopped_with_its_disk_whole() {
    let mut server = Server::start().await;
    let sandbox = server.sandbox("rebooted").await;
    sandbox.sh("echo kept > note").await;
    pause(&sandbox).await;
    server.stop(Signal::KILL).await;
    // As a reboot of the host would. On cgroup v1, a frozen process ends only once it is thawed.
    let members = || {
        host::processes().into_iter().filter(|pid| host::process_file(*pid, "cgroup").contains(&sandbox.id))
    };
    members().for_each(|pid| send_signal(pid, Signal::KILL));
    for folder in host::cgroups_named(&sandbox.id) {
        let _ = Program::new("find")
            .args(&[folder])
            .args(&["-name", "freezer.state", "-exec", "sh", "-c", "echo THAWED > $0", "{}", ";"])
            .run()
            .await;
    }
    until("its processes to end", async || members().next().is_none()).await;
    server.serve().await;
    assert_contains(sandbox.reaches(Status::Stopped).await.stop_reason.unwrap(), "paused");
    sandbox.pols("resume").ok().await;
    assert_eq!(sandbox.sh("cat note").await, "kept");
}

#[tokio::test]
async fn a_fork_of_a_paused_sandbox_has_its_files_and_leaves_it_paused() {
    let server = Server::start().await;
    let sandbox = server.sandbox("source").await;
    sandbox.sh("echo unsynced > note").await;
    pause(&sandbox).await;
    let fork = Sandbox::new(&server, sandbox.pols("fork").json().await);
    assert_eq!(fork.sh("cat note").await, "unsynced");
    assert_eq!(sandbox.state().await.status, Status::Paused);
    sandbox.sh("echo more >> note; sync").await;
}
