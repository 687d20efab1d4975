//! Who and what may wake a paused sandbox.

use futures::future::join_all;
use pols_api::{ErrorCode, Quota, SandboxId, SandboxQuery, Status, UpdateSandbox, WakeBlock};
use pols_control::Actor;
use pols_driver::{ErrorKind, Exit, fake::Call};

use crate::harness::{Host, Server, until};

async fn paused_by(server: &Server, actor: &Actor, name: &str) -> SandboxId {
    let id = server.sandbox(name).await;
    server.sandboxes.pause_sandbox(actor, name).await.unwrap();
    assert_eq!(server.settled(&id).await.status, Status::Paused);
    id
}

async fn agent(server: &Server) -> Actor {
    server.agent(&server.new_key("").await, "").await
}

async fn update(server: &Server, id: &SandboxId, request: UpdateSandbox) {
    server.sandboxes.update_sandbox(&server.owner, id.as_str(), request, None).await.unwrap();
}

#[test]
fn a_hundred_callers_wake_it_once_and_all_are_answered() {
    let host = Host::new();
    host.serve(async |server| {
        let agent = agent(server).await;
        let id = paused_by(server, &agent, "popular").await;
        host.driver.hold(Call::Resume);
        let release = async {
            until(async || host.driver.count(Call::Resume) == 1).await;
            host.driver.release(Call::Resume);
        };
        let (answers, ()) = tokio::join!(join_all((0..100).map(|_| server.run(&agent, &id))), release);
        assert!(answers.into_iter().all(|answer| answer.unwrap() == "hello"));
        assert_eq!((host.driver.count(Call::Resume), server.events("sandbox.wake").await.len()), (1, 1));
    });
}

#[test]
fn lists_charts_and_a_key_that_may_not_resume_wake_nothing() {
    let host = Host::new();
    host.serve(async |server| {
        let id = paused_by(server, &agent(server).await, "quiet").await;
        let owner = &server.owner;
        server.sandboxes.list_summaries(owner, SandboxQuery::default()).await.unwrap();
        server.stats.sandbox_stats(owner, "quiet").await.unwrap();
        server.commands.list_services(owner, "quiet").await.unwrap();
        let _ = server.ports.list_listeners(owner, "quiet").await;
        let _ = server.desktops.thumbnail(owner, "quiet").await;
        let bound = server.agent(&server.new_key("deny tool sandbox_resume").await, "").await;
        assert_eq!(server.run(&bound, &id).await.unwrap_err().code, ErrorCode::NotRunning);
        assert_eq!((server.get(&id).await.status, host.driver.count(Call::Resume)), (Status::Paused, 0));
    });
}

#[test]
fn no_call_of_an_agent_undoes_a_persons_pause() {
    let host = Host::new();
    host.serve(async |server| {
        let (agent, id) = (agent(server).await, paused_by(server, &server.owner, "held").await);
        assert_eq!(server.get(&id).await.wake_block, Some(WakeBlock::Person));
        assert_eq!(server.run(&agent, &id).await.unwrap_err().code, ErrorCode::HumanInControl);
        let resume = async || {
            server.sandboxes.resume_sandbox(&agent, "held").await.map(drop).map_err(|refusal| refusal.code)
        };
        assert_eq!(resume().await, Err(ErrorCode::HumanInControl));
        server.sandboxes.pause_sandbox(&agent, "held").await.unwrap();
        assert_eq!(resume().await, Err(ErrorCode::HumanInControl));
        server.sandboxes.stop_sandbox(&agent, "held").await.unwrap();
        assert_eq!(resume().await, Err(ErrorCode::HumanInControl));

        let other = paused_by(server, &server.owner, "brief").await;
        let ending = UpdateSandbox { max_life_seconds: Some(1), ..UpdateSandbox::default() };
        server.sandboxes.update_sandbox(&agent, "brief", ending, None).await.unwrap();
        until(async || server.get(&other).await.status == Status::Stopped).await;
        let refusal = server.sandboxes.resume_sandbox(&agent, "brief").await.unwrap_err();
        assert_eq!(refusal.code, ErrorCode::HumanInControl);

        server.sandboxes.resume_sandbox(&server.owner, "held").await.unwrap();
        assert_eq!(server.settled(&id).await.wake_block, None);
        server.run(&agent, &id).await.unwrap();
    });
}

#[test]
fn a_pause_frees_a_place_in_the_quota_and_a_wake_needs_one() {
    let host = Host::new();
    host.serve(async |server| {
        let org = server.accounts.identity(&server.owner).await.unwrap().org.id;
        let quota = Quota { running_sandboxes: Some(1), ..Quota::default() };
        server.quotas.set_quota(&server.owner, &org, quota, None).await.unwrap();
        let id = paused_by(server, &server.owner, "first").await;
        server.sandbox("second").await;
        assert_eq!(server.run(&server.owner, &id).await.unwrap_err().code, ErrorCode::QuotaExceeded);
        assert!(host.driver.is_paused(&id));
        server.sandboxes.stop_sandbox(&server.owner, "second").await.unwrap();
        server.run(&server.owner, &id).await.unwrap();
    });
}

#[test]
fn a_maximum_life_ends_a_pause_and_no_use_undoes_that() {
    let host = Host::new();
    host.serve(async |server| {
        let id = paused_by(server, &agent(server).await, "brief").await;
        update(server, &id, UpdateSandbox { max_life_seconds: Some(1), ..UpdateSandbox::default() }).await;
        until(async || server.get(&id).await.status == Status::Stopped).await;
        assert_eq!(server.get(&id).await.wake_block, Some(WakeBlock::MaxLife));
        assert_eq!(server.run(&server.owner, &id).await.unwrap_err().code, ErrorCode::NotRunning);
    });
}

#[test]
fn an_idle_sandbox_pauses_and_later_stops() {
    let host = Host::new();
    host.serve(async |server| {
        let id = server.sandbox("idle").await;
        update(server, &id, UpdateSandbox { idle_pause_seconds: Some(1), ..UpdateSandbox::default() }).await;
        until(async || server.get(&id).await.status == Status::Paused).await;
        assert!(server.get(&id).await.stop_reason.unwrap().contains("idle"));
        update(server, &id, UpdateSandbox { idle_stop_seconds: Some(2), ..UpdateSandbox::default() }).await;
        until(async || server.get(&id).await.status == Status::Stopped).await;
        assert_eq!(host.driver.count(Call::Resume), 0);
    });
}

#[test]
fn a_pause_or_resume_that_fails_says_why_and_keeps_the_processes() {
    let host = Host::new();
    host.serve(async |server| {
        let id = server.sandbox("stubborn").await;
        host.driver.fail_next(Call::Pause, ErrorKind::NoSpace);
        server.sandboxes.pause_sandbox(&server.owner, "stubborn").await.unwrap();
        let after = server.settled(&id).await;
        assert!(after.status == Status::Running && after.last_error.unwrap().contains("could not be paused"));

        server.sandboxes.pause_sandbox(&server.owner, "stubborn").await.unwrap();
        server.settled(&id).await;
        host.driver.fail_next(Call::Resume, ErrorKind::Failed);
        server.run(&server.owner, &id).await.unwrap_err();
        assert!(server.get(&id).await.last_error.unwrap().contains("could not be resumed"));
        server.run(&server.owner, &id).await.unwrap();
        assert_eq!(host.driver.count(Call::Start), 1);
    });
}

#[test]
fn a_pause_outlasts_the_server_but_not_the_host() {
    let host = Host::new();
    let [kept, lost] = host.serve(async |server| {
        [paused_by(server, &server.owner, "kept").await, paused_by(server, &server.owner, "lost").await]
    });
    host.driver.exit(&lost, Exit::Crashed);
    host.serve(async |server| {
        until(async || server.get(&lost).await.status == Status::Stopped).await;
        assert!(server.get(&lost).await.stop_reason.unwrap().contains("paused"));
        assert!(server.get(&kept).await.status == Status::Paused && host.driver.is_paused(&kept));
        server.run(&server.owner, &kept).await.unwrap();
        assert_eq!(host.driver.count(Call::Start), 2);
    });
}

#[test]
fn a_container_that_is_resized_in_a_pause_wakes_with_its_new_size() {
    let host = Host::new();
    host.serve(async |server| {
        let id = paused_by(server, &server.owner, "growing").await;
        update(server, &id, UpdateSandbox { cpus: Some(7), ..UpdateSandbox::default() }).await;
        assert_eq!(server.get(&id).await.restart_needed, []);
        server.run(&server.owner, &id).await.unwrap();
        until(async || host.driver.limits(&id).unwrap().cpus == 7).await;
        assert_eq!(host.driver.count(Call::Start), 1);
    });
}
