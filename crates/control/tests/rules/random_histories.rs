//! Any order of requests, failures of the driver, exits and crashes of the server ends with the machines as
//! the rows want them.

use std::{collections::BTreeMap, time::Duration};

use pols_api::{
    CreateSandbox, DesiredState, ErrorCode, ForkSandbox, Sandbox, SandboxId, SandboxQuery, Status,
};
use pols_control::Result;
use pols_driver::{ErrorKind, Exit, MachineState, fake::Call};
use proptest::{
    prelude::*,
    sample::{Index, select},
};

use crate::harness::{Host, Server, until};

#[derive(Debug, Clone)]
enum Step {
    Create,
    Fork(Index),
    Stop(Index),
    Resume(Index),
    Delete(Index),
    Fail(Call),
    Exit(Index, Exit),
    Wait(u64),
}

/// What each sandbox was last asked to be, in a request that was answered with success.
type Asked = BTreeMap<SandboxId, DesiredState>;

fn step() -> impl Strategy<Value = Step> {
    let calls = vec![
        Call::Create,
        Call::CreateFrom,
        Call::Start,
        Call::Stop,
        Call::Delete,
        Call::State,
        Call::Connect,
    ];
    let exits = vec![Exit::Rebooted, Exit::Halted, Exit::Crashed];
    prop_oneof![
        2 => Just(Step::Create),
        2 => any::<Index>().prop_map(Step::Fork),
        2 => any::<Index>().prop_map(Step::Stop),
        2 => any::<Index>().prop_map(Step::Resume),
        1 => any::<Index>().prop_map(Step::Delete),
        2 => select(calls).prop_map(Step::Fail),
        2 => (any::<Index>(), select(exits)).prop_map(|(which, exit)| Step::Exit(which, exit)),
        3 => (0..30_u64).prop_map(Step::Wait),
    ]
}

async fn take(host: &Host, server: &Server, asked: &mut Asked, step: &Step) {
    let (sandboxes, owner) = (&server.sandboxes, &server.owner);
    let ids: Vec<SandboxId> = asked.keys().cloned().collect();
    let (answer, state): (Result<Sandbox>, _) = match step {
        Step::Fail(call) => return host.driver.fail_next(*call, ErrorKind::Failed),
        Step::Wait(millis) => return tokio::time::sleep(Duration::from_millis(*millis)).await,
        Step::Exit(which, exit) if !ids.is_empty() => return host.driver.exit(which.get(&ids), exit.clone()),
        Step::Fork(which) if !ids.is_empty() => (
            sandboxes.fork_sandbox(owner, which.get(&ids).as_str(), ForkSandbox::default(), None).await,
            DesiredState::Running,
        ),
        Step::Stop(which) if !ids.is_empty() => {
            (sandboxes.stop_sandbox(owner, which.get(&ids).as_str()).await, DesiredState::Stopped)
        }
        Step::Resume(which) if !ids.is_empty() => {
            (sandboxes.resume_sandbox(owner, which.get(&ids).as_str()).await, DesiredState::Running)
        }
        Step::Delete(which) if !ids.is_empty() => {
            (sandboxes.delete_sandbox(owner, which.get(&ids).as_str()).await, DesiredState::Deleted)
        }
        _ => (sandboxes.create_sandbox(owner, CreateSandbox::default(), None).await, DesiredState::Running),
    };
    match answer {
        Ok(sandbox) => drop(asked.insert(sandbox.id, state)),
        Err(refusal) => assert_eq!(refusal.code, ErrorCode::Conflict, "{step:?}: {refusal}"),
    }
}

fn agrees(sandbox: &Sandbox, machine: &MachineState) -> bool {
    match (sandbox.desired_state, sandbox.status) {
        (DesiredState::Running, Status::Running) => *machine == MachineState::Running,
        (DesiredState::Running, Status::Failed) => {
            *machine != MachineState::Running && sandbox.last_error.is_some()
        }
        (DesiredState::Stopped, Status::Stopped) => *machine != MachineState::Running,
        (DesiredState::Deleted, Status::Deleted) => *machine == MachineState::Absent,
        _ => false,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, max_shrink_iters: 8, failure_persistence: None, ..ProptestConfig::default() })]

    /// The server crashes after each list of steps.
    #[test]
    fn the_machines_end_as_the_rows_want_them(lives in prop::collection::vec(prop::collection::vec(step(), 1..16), 1..4)) {
        let (host, mut asked) = (Host::new(), Asked::new());
        for steps in &lives {
            host.serve(async |server| {
                for step in steps {
                    take(&host, server, &mut asked, step).await;
                }
            });
        }
        host.serve(async |server| {
            for (id, state) in &asked {
                until(async || agrees(&server.get(id).await, &host.driver.machine_state(id))).await;
                assert_eq!(server.get(id).await.desired_state, *state);
            }
            let everything = SandboxQuery { include_deleted: Some(true), ..SandboxQuery::default() };
            let listed = server.sandboxes.list_sandboxes(&server.owner, everything).await.unwrap().items;
            assert_eq!(listed.len(), asked.len());
            for sandbox in &listed {
                server.sandboxes.delete_sandbox(&server.owner, sandbox.id.as_str()).await.unwrap();
            }
            for sandbox in &listed {
                assert_eq!(server.settled(&sandbox.id).await.status, Status::Deleted);
            }
            assert_eq!(host.driver.disk_count(), 0);
            assert_eq!(server.events("sandbox.deleted").await.len(), asked.len());
        });
    }
}
