use pols_api::{ErrorCode, ForkSandbox, Status};
use pols_channel::proto::{GuestState, Listener};
use pols_driver::{ErrorKind, Exit, MachineState, fake::Call};

use crate::harness::{Host, hang_up, until};

fn fork_request() -> ForkSandbox {
    ForkSandbox { name: Some("fork".into()), ..ForkSandbox::default() }
}

#[test]
fn a_fork_that_is_stopped_before_its_disk_exists_is_still_copied_at_once() {
    let host = Host::new();
    host.serve(async |server| {
        let source = server.sandbox("source").await;
        host.driver.write_disk(&source, "before");
        host.driver.hold(Call::CreateFrom);
        let forking = server.sandboxes.fork_sandbox(&server.owner, "source", fork_request(), None);
        hang_up(forking, || host.driver.count(Call::CreateFrom) == 1).await;
        let fork = server.sandboxes.stop_sandbox(&server.owner, "fork").await.unwrap().id;
        until(async || host.driver.count(Call::CreateFrom) == 2).await;
        host.driver.release(Call::CreateFrom);
        assert_eq!(server.settled(&fork).await.status, Status::Stopped);

        host.driver.write_disk(&source, "after");
        server.sandboxes.resume_sandbox(&server.owner, "fork").await.unwrap();
        assert_eq!(server.settled(&fork).await.status, Status::Running);
        assert_eq!(host.driver.read_disk(&fork).unwrap(), "before");
    });
}

#[test]
fn a_fork_whose_copy_failed_never_copies_later() {
    let host = Host::new();
    host.serve(async |server| {
        server.sandbox("source").await;
        host.driver.fail_next(Call::CreateFrom, ErrorKind::NoSpace);
        let fork =
            server.sandboxes.fork_sandbox(&server.owner, "source", fork_request(), None).await.unwrap();
        assert_eq!(fork.status, Status::Failed);
        for _ in 0..2 {
            let refusal = server.sandboxes.resume_sandbox(&server.owner, "fork").await.unwrap_err();
            assert!(
                refusal.code == ErrorCode::Conflict && refusal.detail.contains("fork again"),
                "{refusal}"
            );
            server.sandboxes.stop_sandbox(&server.owner, "fork").await.unwrap();
            assert_eq!(server.settled(&fork.id).await.status, Status::Stopped);
        }
        assert_eq!(host.driver.count(Call::CreateFrom), 1);
    });
}

#[test]
fn each_way_that_a_machine_ends_leads_to_its_status_whether_or_not_the_server_saw_it() {
    let host = Host::new();
    let ends = [
        (Exit::Rebooted, "sandbox.starting", Status::Running),
        (Exit::Halted, "sandbox.starting", Status::Running),
        (Exit::PoweredOff, "sandbox.stopped", Status::Stopped),
        (Exit::Crashed, "sandbox.failed", Status::Failed),
    ];
    let cases = host.serve(async |server| {
        let mut cases = Vec::new();
        for (number, end) in ends.iter().chain(&ends).enumerate() {
            cases.push((server.sandbox(&format!("s{number}")).await, end));
        }
        cases
    });
    let (unseen, seen) = cases.split_at(ends.len());
    unseen.iter().for_each(|(id, (exit, ..))| host.driver.exit(id, exit.clone()));
    host.serve(async |server| {
        for (id, (exit, ..)) in seen {
            server.ports.list_listeners(&server.owner, id.as_str()).await.unwrap();
            host.driver.exit(id, exit.clone());
        }
        for (id, (exit, operation, status)) in &cases {
            until(async || {
                server.events(operation).await.iter().any(|event| event.sandbox_id.as_ref() == Some(id))
            })
            .await;
            assert_eq!(server.settled(id).await.status, *status, "{exit:?}");
            assert_eq!(host.driver.machine_state(id) == MachineState::Running, *status == Status::Running);
        }
    });
}

#[test]
fn reports_that_come_faster_than_they_are_shown_do_not_queue_up() {
    let host = Host::new();
    host.serve(async |server| {
        let id = server.sandbox("busy").await;
        for port in 1..=2000 {
            let listeners = vec![Listener { port, process: "app".into(), inode: 0 }];
            host.driver.report(&id, GuestState { listeners, ..GuestState::default() }).unwrap();
        }
        let mut shown = std::collections::BTreeSet::new();
        until(async || {
            let listeners = server.ports.list_listeners(&server.owner, "busy").await.unwrap();
            shown.extend(listeners.iter().map(|listener| listener.port));
            assert!(shown.len() < 100, "the server works through stale reports");
            shown.contains(&2000)
        })
        .await;
    });
}
