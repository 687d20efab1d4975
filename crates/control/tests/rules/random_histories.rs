//! Any order of requests, failures of the driver, exits and crashes of the server ends with the machines as
//! the rows want them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use pols_api::{
    CreateSandbox, DesiredState, ErrorCode, ForkSandbox, RestoreSandbox, Sandbox, SandboxId, SandboxQuery,
    Status, UpdateSandbox,
};
use pols_control::Result;
use pols_driver::{
    ErrorKind, Exit, MachineState,
    fake::{Call, FakeDriver},
};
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
    Pause(Index),
    /// A use that needs it to run.
    Wake(Index),
    /// With this many CPUs, and a new name.
    Edit(Index, u32),
    Delete(Index),
    /// To its creation.
    Restore(Index),
    Fail(Call),
    Exit(Index, Exit),
    Wait(u64),
}

/// What each sandbox was last asked to be, in a request that was answered with success.
#[derive(Default)]
struct Asked {
    states: BTreeMap<SandboxId, DesiredState>,
    edits: BTreeMap<SandboxId, (String, u32)>,
    paused: BTreeSet<SandboxId>,
    /// One that ends during a pause is stopped instead.
    exited: BTreeSet<SandboxId>,
    /// A pause that fails leaves it running, and a resume that fails leaves it paused.
    failures: Vec<Call>,
}

impl Asked {
    fn allows(&self, id: &SandboxId, found: DesiredState) -> bool {
        let was_paused = self.paused.contains(id);
        match (self.states[id], found) {
            (asked, found) if asked == found => true,
            (DesiredState::Paused, DesiredState::Running) => self.failures.contains(&Call::Pause),
            (DesiredState::Running, DesiredState::Paused) => {
                was_paused && self.failures.contains(&Call::Resume)
            }
            (DesiredState::Paused | DesiredState::Running, DesiredState::Stopped) => {
                was_paused && self.exited.contains(id)
            }
            _ => false,
        }
    }
}

fn step() -> impl Strategy<Value = Step> {
    let calls = vec![
        Call::Create,
        Call::CreateFrom,
        Call::Start,
        Call::Stop,
        Call::Delete,
        Call::State,
        Call::Connect,
        Call::Pause,
        Call::Resume,
        Call::Resize,
        Call::TakeCheckpoint,
        Call::KeepCheckpoints,
        Call::Restore,
    ];
    let exits = vec![Exit::Rebooted, Exit::Halted, Exit::Crashed];
    prop_oneof![
        2 => Just(Step::Create),
        2 => any::<Index>().prop_map(Step::Fork),
        2 => any::<Index>().prop_map(Step::Stop),
        2 => any::<Index>().prop_map(Step::Resume),
        3 => any::<Index>().prop_map(Step::Pause),
        2 => any::<Index>().prop_map(Step::Wake),
        2 => (any::<Index>(), 1..9_u32).prop_map(|(which, cpus)| Step::Edit(which, cpus)),
        1 => any::<Index>().prop_map(Step::Delete),
        2 => any::<Index>().prop_map(Step::Restore),
        2 => select(calls).prop_map(Step::Fail),
        2 => (any::<Index>(), select(exits)).prop_map(|(which, exit)| Step::Exit(which, exit)),
        3 => (0..30_u64).prop_map(Step::Wait),
    ]
}

async fn take(host: &Host, server: &Server, asked: &mut Asked, step: &Step) {
    let (sandboxes, owner) = (&server.sandboxes, &server.owner);
    let ids: Vec<SandboxId> = asked.states.keys().cloned().collect();
    let (answer, state): (Result<Sandbox>, _) = match step {
        Step::Fail(call) => {
            asked.failures.push(*call);
            return host.driver.fail_next(*call, ErrorKind::Failed);
        }
        Step::Wait(millis) => return tokio::time::sleep(Duration::from_millis(*millis)).await,
        Step::Exit(which, exit) if !ids.is_empty() => {
            asked.exited.insert(which.get(&ids).clone());
            return host.driver.exit(which.get(&ids), exit.clone());
        }
        Step::Pause(which) if !ids.is_empty() => {
            asked.paused.insert(which.get(&ids).clone());
            (sandboxes.pause_sandbox(owner, which.get(&ids).as_str()).await, DesiredState::Paused)
        }
        Step::Wake(which) if !ids.is_empty() => {
            let id = which.get(&ids);
            // It wakes a paused sandbox, and no other, whether or not the command then runs.
            let _ = server.run(owner, id).await;
            return asked
                .states
                .get_mut(id)
                .into_iter()
                .filter(|state| **state == DesiredState::Paused)
                .for_each(|state| *state = DesiredState::Running);
        }
        Step::Restore(which) if !ids.is_empty() => {
            let (id, request) =
                (which.get(&ids), RestoreSandbox { checkpoint: "creation".into(), ..Default::default() });
            let outcome = server.checkpoints.restore_sandbox(owner, id.as_str(), request).await;
            // One that fails was asked for all the same, which ends a pause.
            if outcome.err().is_none_or(|error| error.code == ErrorCode::Unavailable)
                && asked.states[id] == DesiredState::Paused
            {
                asked.states.insert(id.clone(), DesiredState::Running);
            }
            return;
        }
        Step::Edit(which, cpus) if !ids.is_empty() => {
            let (id, name) = (which.get(&ids), format!("{}-{cpus}", &which.get(&ids).as_str()[4..]));
            let request =
                UpdateSandbox { name: Some(name.clone()), cpus: Some(*cpus), ..UpdateSandbox::default() };
            match sandboxes.update_sandbox(owner, id.as_str(), request, None).await {
                Ok(_) => drop(asked.edits.insert(id.clone(), (name, *cpus))),
                Err(refusal) => assert_eq!(asked.states[id], DesiredState::Deleted, "{refusal}"),
            }
            return;
        }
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
        Ok(sandbox) => drop(asked.states.insert(sandbox.id, state)),
        Err(refusal) if state == DesiredState::Paused && refusal.code == ErrorCode::NotRunning => {}
        Err(refusal) => assert_eq!(refusal.code, ErrorCode::Conflict, "{step:?}: {refusal}"),
    }
}

fn agrees(sandbox: &Sandbox, driver: &FakeDriver) -> bool {
    let (machine, is_paused) = (&driver.machine_state(&sandbox.id), driver.is_paused(&sandbox.id));
    let has_size = driver.limits(&sandbox.id).is_some_and(|limits| limits.cpus == sandbox.cpus);
    match (sandbox.desired_state, sandbox.status) {
        (DesiredState::Running, Status::Running) => {
            *machine == MachineState::Running && !is_paused && has_size == sandbox.restart_needed.is_empty()
        }
        (DesiredState::Paused, Status::Paused) => is_paused,
        (DesiredState::Running, Status::Failed) => {
            *machine != MachineState::Running && sandbox.last_error.is_some()
        }
        (DesiredState::Stopped, Status::Stopped) => *machine != MachineState::Running,
        (DesiredState::Deleted, Status::Deleted) => *machine == MachineState::Absent,
        _ => false,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, max_shrink_iters: 8, failure_persistence: None, ..ProptestConfig::default() })]

    /// The server crashes after each list of steps.
    #[test]
    fn the_machines_end_as_the_rows_want_them(lives in prop::collection::vec(prop::collection::vec(step(), 1..16), 1..4)) {
        let (host, mut asked) = (Host::new(), Asked::default());
        for steps in &lives {
            host.serve(async |server| {
                for step in steps {
                    take(&host, server, &mut asked, step).await;
                }
            });
        }
        host.serve(async |server| {
            for id in asked.states.keys() {
                until(async || agrees(&server.get(id).await, &host.driver)).await;
                let Sandbox { desired_state, name, cpus, .. } = server.get(id).await;
                assert!(asked.allows(id, desired_state), "asked to be {}, and is to be {desired_state}", asked.states[id]);
                assert!(asked.edits.get(id).is_none_or(|edit| *edit == (name, cpus)));
            }
            let everything = SandboxQuery { include_deleted: Some(true), ..SandboxQuery::default() };
            let listed = server.sandboxes.list_sandboxes(&server.owner, everything).await.unwrap().items;
            assert_eq!(listed.len(), asked.states.len());
            for sandbox in &listed {
                server.sandboxes.delete_sandbox(&server.owner, sandbox.id.as_str()).await.unwrap();
            }
            for sandbox in &listed {
                assert_eq!(server.settled(&sandbox.id).await.status, Status::Deleted);
            }
            assert_eq!(host.driver.disk_count(), 0);
            assert_eq!(server.events("sandbox.deleted").await.len(), asked.states.len());
        });
    }
}
