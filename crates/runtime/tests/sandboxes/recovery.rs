use std::time::Duration;

use pols_driver::*;
use pols_runtime::*;
use rustix::process::Signal;

use crate::harness::*;

#[tokio::test]
async fn sandboxes_outlive_the_server_however_it_ends() {
    let mut server = Server::new();
    let (id, mut shell) = server.running().await;
    shell.run("echo same boot > /run/note").await;
    for signal in [None, Some(Signal::INT), Some(Signal::KILL)] {
        match signal {
            Some(signal) => server.end(signal),
            None => assert!(server.close().await.success()),
        }
        shell.run("free").await;
        drop(shell);
        server.restart();
        assert_eq!(server.state(&id).await.unwrap(), MachineState::Running);
        assert!(server.usage_of(&id).await.memory_bytes > 0);
        shell = server.shell(&id).await;
        assert_eq!(shell.run("cat /run/note").await, "same boot");
    }
    server.stop(&id).await.unwrap();
    server.boot(&id).await.fails("cat /run/note").await;
}

#[tokio::test]
async fn a_reboot_while_the_server_is_away_is_known_when_it_returns() {
    let mut server = Server::new();
    let (id, mut shell) = server.running().await;
    server.end(Signal::KILL);
    shell.send("systemctl is-system-running --wait; reboot").await;
    eventually("the reaper's exit", async || reaper_of(&id).is_none()).await;
    server.restart();
    server.wait_for(&id, MachineState::Stopped(Exit::Rebooted)).await;
}

#[tokio::test]
async fn a_server_killed_in_the_middle_of_any_call_leaves_what_the_next_can_finish() {
    let mut server = Server::new();
    server.created().await;
    for millis in [1, 5, 15, 40, 80, 150, 300] {
        let id = new_id();
        let spec = server.disk_spec(DISK_BYTES);
        let calls = async {
            server.create(&id, &spec).await.unwrap();
            server.start(&id, &LIMITS, &[]).await.unwrap();
            server.delete(&id).await.unwrap();
        };
        let _ = tokio::time::timeout(Duration::from_millis(millis), calls).await;
        server.restart();
        server.create(&id, &spec).await.unwrap();
        server.stop(&id).await.unwrap();
        server.boot(&id).await.run("true").await;
        server.delete(&id).await.unwrap();
        assert!(
            reaper_of(&id).is_none() && !server.footprint().iter().any(|line| line.contains(id.as_str()))
        );
    }
}

#[tokio::test]
async fn a_boot_that_the_last_server_did_not_see_through_is_not_taken_for_a_running_sandbox() {
    let (mut server, tools) = (Server::new(), tempfile::tempdir().unwrap());
    let (runc, began) = (tools.path().join("runc"), tools.path().join("began"));
    std::fs::write(&runc, format!("#!/bin/sh\ntouch {}; exec sleep 100\n", began.display())).unwrap();
    on_host("chmod", &[&"+x", &runc]);
    server.tools = Some(tools.path().into());
    server.restart();
    let id = server.created().await;
    tokio::select! {
        started = server.start(&id, &LIMITS, &[]) => panic!("{started:?}"),
        () = eventually("the boot to reach runc", async || began.exists()) => {}
    }
    server.tools = None;
    server.restart();
    assert_eq!(server.state(&id).await.unwrap(), MachineState::Stopped(Exit::Halted));
    server.boot(&id).await.run("true").await;
}

#[tokio::test]
async fn a_disk_left_frozen_is_thawed_by_the_next_server_and_by_teardown() {
    let mut server = Server::new();
    let (id, mut shell) = server.running().await;
    let disk = format!("/proc/{}/root/run/pols/stage/disk", reaper_of(&id).unwrap().as_raw_nonzero());
    server.end(Signal::KILL);
    on_host("fsfreeze", &[&"--freeze", &disk]);
    shell.send("echo written > /note; cat /note").await;
    server.restart();
    assert_eq!(shell.reply().await.1, "written");

    server.end(Signal::KILL);
    on_host("fsfreeze", &[&"--freeze", &disk]);
    shell.send("echo again > /note").await;
    teardown(&server.config).await.unwrap();
    assert_eq!(server.footprint(), [""; 0]);
}

#[tokio::test]
async fn teardown_waits_for_the_server_to_go_then_releases_everything_and_keeps_data() {
    let mut server = Server::new();
    let (id, mut shell) = server.running().await;
    shell.run("echo kept > /note").await;
    for refused in [teardown(&server.config).await.err(), Host::open(server.config.clone()).await.err()] {
        assert!(refused.unwrap().to_string().contains("another pols-server is using"));
    }
    server.end(Signal::KILL);
    assert_ne!(server.footprint(), [""; 0]);
    teardown(&server.config).await.unwrap();
    assert_eq!(server.footprint(), [""; 0]);
    assert!(reaper_of(&id).is_none());

    server.restart();
    assert_eq!(server.state(&id).await.unwrap(), MachineState::Stopped(Exit::Halted));
    assert_eq!(server.boot(&id).await.run("cat /note").await, "kept");
}
