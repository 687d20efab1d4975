use pols_api::{
    Checkpoint, CheckpointKind, CreateCheckpoint, ErrorCode, ForkMany, ForkSandbox, Quota, RestoreSandbox,
    Restored, SandboxId, SandboxQuery, Status, StepCheckpoint, UpdateSandbox, limits,
};
use pols_control::{Actor, Move, Result};
use pols_driver::{ErrorKind, fake::Call};

use crate::harness::{Host, Server, hang_up, until};

async fn take(server: &Server, name: &str) -> Result<Checkpoint> {
    server
        .checkpoints
        .create_checkpoint(&server.owner, "box", CreateCheckpoint { name: Some(name.into()) })
        .await
}

async fn restore(server: &Server, actor: &Actor, checkpoint: &str) -> Result<Restored> {
    let request = RestoreSandbox { checkpoint: checkpoint.into(), ..RestoreSandbox::default() };
    server.checkpoints.restore_sandbox(actor, "box", request).await
}

async fn kinds(server: &Server) -> Vec<CheckpointKind> {
    server
        .checkpoints
        .list_checkpoints(&server.owner, "box")
        .await
        .unwrap()
        .iter()
        .map(|one| one.kind)
        .collect()
}

async fn last_steps_checkpoint(server: &Server) -> StepCheckpoint {
    let steps = server.events("command.run").await.len();
    let of_last = async || server.events("command.exit").await.get(steps - 1)?.checkpoint.clone();
    until(async || of_last().await.is_some()).await;
    of_last().await.unwrap()
}

async fn step(host: &Host, server: &Server, id: &SandboxId, content: &str) -> StepCheckpoint {
    host.driver.write_disk(id, content);
    server.run(&server.owner, id).await.unwrap();
    last_steps_checkpoint(server).await
}

async fn set_quota(server: &Server, quota: Quota) {
    let org = server.accounts.identity(&server.owner).await.unwrap().org.id;
    server.quotas.set_quota(&server.owner, &org, quota, None).await.unwrap();
}

#[test]
fn only_a_step_that_writes_gets_a_checkpoint_of_its_own() {
    let host = Host::new();
    host.serve(async |server| {
        let id = server.sandbox("box").await;
        let (wrote, read) = (step(&host, server, &id, "a").await, step(&host, server, &id, "a").await);
        assert_eq!((wrote.steps, read.steps, read.id), (1, 0, wrote.id));
        assert_eq!(host.driver.checkpoints(&id), ["", "a"]);
    });
}

#[test]
fn a_step_never_waits_for_a_checkpoint_and_shares_the_next_with_the_step_before() {
    let host = Host::new();
    host.serve(async |server| {
        let id = server.sandbox("box").await;
        host.driver.hold(Call::TakeCheckpoint);
        host.driver.write_disk(&id, "first");
        server.run(&server.owner, &id).await.unwrap();
        until(async || host.driver.count(Call::TakeCheckpoint) == 1).await;
        host.driver.write_disk(&id, "second");
        server.run(&server.owner, &id).await.unwrap();
        host.driver.release(Call::TakeCheckpoint);
        let shared = last_steps_checkpoint(server).await;
        assert_eq!(
            (shared.steps, server.events("command.exit").await.remove(0).checkpoint),
            (2, Some(shared))
        );
        assert_eq!(host.driver.checkpoints(&id), ["", "second"]);
    });
}

#[test]
fn none_is_taken_during_a_private_entry_even_one_that_was_under_way() {
    let host = Host::new();
    host.serve(async |server| {
        let id = server.sandbox("box").await;
        let control =
            async |wanted| server.takeover.move_control(&server.owner, "box", wanted).await.unwrap();
        host.driver.hold(Call::TakeCheckpoint);
        server.run(&server.owner, &id).await.unwrap();
        until(async || host.driver.count(Call::TakeCheckpoint) == 1).await;
        control(Move::Take).await;
        control(Move::Private(true)).await;
        host.driver.write_disk(&id, "a password");
        host.driver.release(Call::TakeCheckpoint);
        take(server, "during").await.unwrap_err();
        until(async || host.driver.count(Call::KeepCheckpoints) > 0 && host.driver.checkpoints(&id) == [""])
            .await;
        assert_eq!(kinds(server).await, [CheckpointKind::Creation]);
    });
}

#[test]
fn a_failure_is_shown_until_the_next_is_taken() {
    let host = Host::new();
    host.serve(async |server| {
        let id = server.sandbox("box").await;
        host.driver.fail_next(Call::TakeCheckpoint, ErrorKind::NoSpace);
        server.run(&server.owner, &id).await.unwrap();
        until(async || server.get(&id).await.checkpoint_error.is_some()).await;
        step(&host, server, &id, "a").await;
        until(async || server.get(&id).await.checkpoint_error.is_none()).await;
    });
}

#[test]
fn names_are_checked_and_named_ones_are_capped() {
    Host::new().serve(async |server| {
        server.sandbox("box").await;
        for name in ["", "-a", "a b", "cpt-7k2m9x4qh0vd", &"a".repeat(41)] {
            assert_eq!(take(server, name).await.unwrap_err().code, ErrorCode::InvalidRequest, "{name}");
        }
        for number in 0..limits::CHECKPOINTS_PER_SANDBOX {
            take(server, &format!("v{number}")).await.unwrap();
        }
        assert!(take(server, "v1").await.unwrap_err().detail.contains("already exists"));
        assert_eq!(take(server, "more").await.unwrap_err().code, ErrorCode::LimitExceeded);
        server.checkpoints.delete_checkpoint(&server.owner, "box", "v1").await.unwrap();
        take(server, "more").await.unwrap();
    });
}

#[test]
fn when_disk_is_short_all_give_way_but_the_first_the_named_and_the_latest_undo() {
    let host = Host::new();
    host.serve(async |server| {
        let id = server.sandbox("box").await;
        step(&host, server, &id, "named").await;
        take(server, "named").await.unwrap();
        for content in ["undone first", "undone last"] {
            step(&host, server, &id, content).await;
            restore(server, &server.owner, "named").await.unwrap();
            server.settled(&id).await;
        }
        step(&host, server, &id, "latest").await;
        host.driver.set_available_disk(1);
        until(async || host.driver.checkpoints(&id).len() == 3).await;
        assert_eq!(host.driver.checkpoints(&id), ["", "named", "undone last"]);
    });
}

#[test]
fn they_count_in_the_quota_where_a_named_one_is_refused_and_automatic_ones_give_way() {
    let host = Host::new();
    host.serve(async |server| {
        let id = server.sandbox("box").await;
        // The fake counts a MiB for each byte.
        let large = |letter: &str| letter.repeat(100);
        let disk_bytes = Some(server.get(&id).await.disk_bytes + (150 << 20));
        set_quota(server, Quota { disk_bytes, ..Quota::default() }).await;
        for letter in ["a", "b", "c", "d"] {
            step(&host, server, &id, &large(letter)).await;
        }
        until(async || !host.driver.checkpoints(&id).contains(&large("a"))).await;
        assert!(host.driver.checkpoints(&id).contains(&large("d")));

        let off = UpdateSandbox { automatic_checkpoints: Some(false), ..UpdateSandbox::default() };
        server.sandboxes.update_sandbox(&server.owner, "box", off, None).await.unwrap();
        let mut outcomes = Vec::new();
        for letter in ["e", "f", "g"] {
            host.driver.write_disk(&id, &large(letter));
            outcomes.push(take(server, letter).await.map(drop).map_err(|refusal| refusal.code));
        }
        assert_eq!(outcomes.pop(), Some(Err(ErrorCode::QuotaExceeded)));
        assert!(!host.driver.checkpoints(&id).contains(&large("g")));
    });
}

#[test]
fn a_restore_goes_on_after_a_crash_and_one_that_fails_leaves_the_old_disk() {
    let host = Host::new();
    let id = host.serve(async |server| {
        let id = server.sandbox("box").await;
        host.driver.write_disk(&id, "old");
        take(server, "saved").await.unwrap();
        host.driver.write_disk(&id, "new");
        host.driver.fail_next(Call::Restore, ErrorKind::NoSpace);
        assert!(
            restore(server, &server.owner, "saved")
                .await
                .unwrap_err()
                .detail
                .contains("has the disk that it had")
        );
        assert_eq!(host.driver.read_disk(&id).unwrap(), "new");
        server.sandboxes.resume_sandbox(&server.owner, "box").await.unwrap();
        server.settled(&id).await;
        host.driver.hold(Call::Restore);
        hang_up(restore(server, &server.owner, "saved"), || host.driver.count(Call::Restore) == 2).await;
        let refusal = server.checkpoints.delete_checkpoint(&server.owner, "box", "saved").await.unwrap_err();
        assert_eq!(refusal.code, ErrorCode::Conflict);
        id
    });
    host.driver.release(Call::Restore);
    host.serve(async |server| {
        assert_eq!(server.settled(&id).await.status, Status::Running);
        assert_eq!(
            (host.driver.read_disk(&id).unwrap().as_str(), host.driver.checkpoints(&id)),
            ("old", ["", "new", "old"].map(String::from).to_vec())
        );
        assert_eq!(server.events("sandbox.restored").await.len(), 1);
    });
}

#[test]
fn a_restore_is_destructive_and_is_held_back_like_a_command() {
    Host::new().serve(async |server| {
        server.sandbox("box").await;
        let code = async |rules| {
            restore(server, &server.agent(&server.new_key(rules).await, "").await, "creation")
                .await
                .unwrap_err()
                .code
        };
        assert_eq!(code("ask class destructive").await, ErrorCode::ApprovalRequired);
        for rules in ["deny tool sandbox_restore", "deny tool sandbox_stop"] {
            assert_eq!(code(rules).await, ErrorCode::PolicyDenied, "{rules}");
        }
        for wanted in [Move::Take, Move::HoldCommands(true)] {
            server.takeover.move_control(&server.owner, "box", wanted).await.unwrap();
        }
        assert_eq!(code("").await, ErrorCode::HumanInControl);
    });
}

#[test]
fn forks_of_a_checkpoint_are_admitted_all_or_none() {
    let host = Host::new();
    host.serve(async |server| {
        let id = server.sandbox("box").await;
        let checkpoint = step(&host, server, &id, "then").await.id.to_string();
        host.driver.write_disk(&id, "now");
        set_quota(server, Quota { running_sandboxes: Some(4), ..Quota::default() }).await;
        let fork = async |count| {
            let fork = ForkSandbox { checkpoint: Some(checkpoint.clone()), ..ForkSandbox::default() };
            server.sandboxes.fork_many(&server.owner, "box", ForkMany { count, fork }, None).await
        };
        for (count, code) in
            [(0, ErrorCode::InvalidRequest), (101, ErrorCode::InvalidRequest), (4, ErrorCode::QuotaExceeded)]
        {
            assert_eq!(fork(count).await.unwrap_err().code, code);
        }
        assert_eq!(
            server
                .sandboxes
                .list_sandboxes(&server.owner, SandboxQuery::default())
                .await
                .unwrap()
                .items
                .len(),
            1
        );
        for fork in fork(3).await.unwrap() {
            server.settled(&fork.id).await;
            assert_eq!(host.driver.read_disk(&fork.id).unwrap(), "then");
        }
    });
}

#[test]
fn a_rehearsals_fork_is_removed_after_a_crash_and_no_key_can_rehearse() {
    let host = Host::new();
    host.serve(async |server| {
        let (id, key) = (server.sandbox("box").await, server.new_key("ask class execute").await);
        let agent = server.agent(&key, "").await;
        let approval = server.run(&agent, &id).await.unwrap_err().approval_id.clone().unwrap();
        assert_eq!(server.policies.rehearse(&agent, &approval).await.unwrap_err().code, ErrorCode::Forbidden);
        host.driver.hold(Call::Start);
        server.policies.rehearse(&server.owner, &approval).await.unwrap();
        until(async || host.driver.count(Call::Start) == 2).await;
        assert_eq!(host.driver.disk_count(), 2);
    });
    host.driver.release(Call::Start);
    host.serve(async |_| {
        until(async || host.driver.count(Call::Start) == 3 && host.driver.disk_count() == 1).await
    });
}
