//! Kills the server at random points of random work, and compares what is left with what it acknowledged.

use std::{collections::BTreeMap, fs, path::PathBuf, time::Duration};

use fastrand::Rng;
use futures::future::join_all;
use http::Method;
use pols_api::{Checkpoint, CheckpointKind, DesiredState, Page, Status, Template};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Request, Sandbox, Server, eventually, host, send_signal, until};

const MOST_SANDBOXES: usize = 5;
const MOST_TEMPLATES: usize = 2;

#[tokio::test]
async fn killed_at_twelve_random_points_it_loses_and_leaks_nothing() {
    run(12).await;
}

#[tokio::test]
#[ignore = "scripts/test --suite long runs it"]
async fn killed_at_a_hundred_random_points_it_loses_and_leaks_nothing() {
    run(100).await;
}

#[derive(Debug)]
enum Work {
    /// From nothing, or from a template.
    Create {
        name: String,
        template: Option<String>,
    },
    Fork {
        name: String,
        source: String,
    },
    Want {
        name: String,
        state: DesiredState,
    },
    /// A file call to a paused sandbox.
    Wake {
        name: String,
    },
    /// Its name, a label and its memory, in one request.
    Edit {
        name: String,
        round: usize,
    },
    Checkpoint {
        name: String,
        checkpoint: String,
    },
    /// To its creation.
    Restore {
        name: String,
    },
    SaveTemplate {
        name: String,
        source: String,
    },
    DeleteTemplate {
        name: String,
    },
}

/// What must exist, by name. A note is what a disk's file of that name holds.
#[derive(Default)]
struct Model {
    sandboxes: BTreeMap<String, (DesiredState, String)>,
    /// What a file in memory holds, in each sandbox whose boot must have lasted.
    boots: BTreeMap<String, String>,
    templates: BTreeMap<String, String>,
    /// The note that each sandbox began with, by id.
    first_notes: BTreeMap<String, String>,
    /// How many restores each has had, by id.
    restores: BTreeMap<String, usize>,
    every_id: Vec<String>,
}

async fn run(kills: usize) {
    let seed = std::env::var("POLS_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut random, mut model, mut counter) = (Rng::with_seed(seed), Model::default(), 0);
    let mut server = Server::start().await;
    set_counter(&server, counter).send().await.expect(200);
    let witness = server.sandbox_with(&["witness", "--size", "small", "--secret", "COUNTER"]).await;

    for round in 0..kills {
        let work = model.choose_work(&mut random, round);
        // Most steps are over in a fraction of a second, and a few take far longer.
        let delay = Duration::from_secs_f64(random.f64().powi(2) * 0.8);
        let victim = if random.bool() { server.root_process() } else { server.http_process() };
        let kill = async {
            tokio::time::sleep(delay).await;
            send_signal(victim, Signal::KILL);
        };
        let count = async {
            while is_acknowledged(set_counter(&server, counter + 1)).await {
                counter += 1;
            }
        };
        let (acknowledged, (), ()) = tokio::join!(
            join_all(work.iter().map(|work| is_acknowledged(work.request(&server)))),
            count,
            kill
        );
        eprintln!(
            "seed {seed}, round {round}: killed after {delay:?} of {work:?}, acknowledged {acknowledged:?}"
        );
        server.exited().await;
        server.serve().await;

        model.settle(&server, work.into_iter().zip(acknowledged)).await;
        let kept: usize = witness.sh("echo ${COUNTER#count-of-}").await.parse().unwrap();
        assert!(kept == counter || kept == counter + 1, "the vault acknowledged {counter} and holds {kept}");
        counter = kept;
    }

    for name in model.sandboxes.keys().map(String::as_str).chain(["witness"]) {
        server.pols(&["rm", name]).ok().await;
    }
    for name in model.templates.keys() {
        server.api(Method::DELETE, &format!("/templates/{name}")).send().await.expect(204);
    }
    model.every_id.push(witness.id);
    let nothing_is_left = until("nothing to be left", async || leaks(&server, &model.every_id).is_empty());
    let _ = tokio::time::timeout(Duration::from_secs(30), nothing_is_left).await;
    assert_eq!(leaks(&server, &model.every_id), [""; 0]);
}

fn set_counter(server: &Server, count: usize) -> Request {
    server.api(Method::PUT, "/secrets/COUNTER").json(json!({"value": format!("count-of-{count}")}))
}

/// Only a dead server may leave a request undone.
async fn is_acknowledged(request: Request) -> bool {
    let Ok(response) = request.try_begin().await else { return false };
    assert!(response.status().is_success() || response.status() == 503, "{response:?}");
    response.status().is_success()
}

fn edited_name(name: &str, round: usize) -> String {
    format!("{}-e{round}", name.split("-e").next().unwrap())
}

fn edited_memory(round: usize) -> u64 {
    (1024 + round as u64) << 20
}

impl Work {
    fn request(&self, server: &Server) -> Request {
        let post = |path: &str| server.api(Method::POST, path);
        match self {
            Self::Create { name, template } => {
                post("/sandboxes").json(json!({"name": name, "size": "small", "template": template}))
            }
            Self::Fork { name, source } => {
                post(&format!("/sandboxes/{source}/fork")).json(json!({"name": name}))
            }
            Self::Want { name, state: DesiredState::Running } => post(&format!("/sandboxes/{name}/resume")),
            Self::Want { name, state: DesiredState::Stopped } => post(&format!("/sandboxes/{name}/stop")),
            Self::Want { name, state: DesiredState::Paused } => post(&format!("/sandboxes/{name}/pause")),
            Self::Wake { name } => server.api(Method::GET, &format!("/sandboxes/{name}/files/stat?path=.")),
            Self::Edit { name, round } => {
                server.api(Method::PATCH, &format!("/sandboxes/{name}")).json(json!({
                    "name": edited_name(name, *round),
                    "labels": {"round": round.to_string()},
                    "memory_bytes": edited_memory(*round),
                }))
            }
            Self::Want { name, state: DesiredState::Deleted } => {
                server.api(Method::DELETE, &format!("/sandboxes/{name}"))
            }
            Self::Checkpoint { name, checkpoint } => {
                post(&format!("/sandboxes/{name}/checkpoints")).json(json!({"name": checkpoint}))
            }
            Self::Restore { name } => {
                post(&format!("/sandboxes/{name}/restore")).json(json!({"checkpoint": "creation"}))
            }
            Self::SaveTemplate { name, source } => {
                post("/templates").json(json!({"name": name, "sandbox": source}))
            }
            Self::DeleteTemplate { name } => server.api(Method::DELETE, &format!("/templates/{name}")),
        }
    }
}

impl Model {
    /// No two pieces concern the same thing, so their order does not matter.
    fn choose_work(&self, random: &mut Rng, round: usize) -> Vec<Work> {
        let (mut work, mut sandboxes) = (Vec::new(), Vec::from_iter(&self.sandboxes));
        let mut template = random.choice(self.templates.keys()).cloned();
        if self.templates.len() >= MOST_TEMPLATES {
            work.extend(template.take().map(|name| Work::DeleteTemplate { name }));
        }
        let has_room = sandboxes.len() < MOST_SANDBOXES;
        if has_room && (sandboxes.len() < 2 || random.bool()) {
            work.push(Work::Create {
                name: format!("new-{round}"),
                template: template.filter(|_| random.bool()),
            });
        }
        random.shuffle(&mut sandboxes);
        for (turn, (subject, (state, _))) in sandboxes.into_iter().take(2).enumerate() {
            let (name, subject) = (format!("copy-{round}-{turn}"), subject.clone());
            work.push(match (random.u8(0..13), state) {
                (9..=10, _) => Work::Checkpoint { name: subject, checkpoint: name },
                (11..=12, _) => Work::Restore { name: subject },
                (0 | 1, _) if !has_room => Work::Want { name: subject, state: DesiredState::Deleted },
                (0, _) => Work::Fork { name, source: subject },
                (1, _) => Work::Want { name: subject, state: DesiredState::Deleted },
                (2, _) => Work::SaveTemplate { name, source: subject },
                (3, _) => Work::Edit { name: subject, round },
                (4, DesiredState::Running | DesiredState::Paused) => {
                    Work::Want { name: subject, state: DesiredState::Stopped }
                }
                (_, DesiredState::Running) => Work::Want { name: subject, state: DesiredState::Paused },
                (5..=7, DesiredState::Paused) => Work::Wake { name: subject },
                _ => Work::Want { name: subject, state: DesiredState::Running },
            });
        }
        work
    }

    /// Takes in the work that was acknowledged or happened anyway, and checks all that should exist.
    async fn settle(&mut self, server: &Server, work: impl Iterator<Item = (Work, bool)>) {
        let found = settled_sandboxes(server).await;
        let templates: Page<Template> = server.api(Method::GET, "/templates").send().await.json();
        let templates = Vec::from_iter(templates.items.into_iter().map(|template| template.name));
        let state_of =
            |name: &str| found.get(name).map_or(DesiredState::Deleted, |sandbox| sandbox.desired_state);
        for (work, acknowledged) in work {
            match work {
                Work::Create { name, template } if acknowledged || found.contains_key(&name) => {
                    let note = template.map(|template| self.templates[&template].clone()).unwrap_or_default();
                    self.sandboxes.insert(name, (DesiredState::Running, note));
                }
                Work::Fork { name, source } if acknowledged || found.contains_key(&name) => {
                    self.sandboxes.insert(name, (DesiredState::Running, self.sandboxes[&source].1.clone()));
                }
                Work::Want { name, state } if acknowledged || state_of(&name) == state => {
                    self.sandboxes.get_mut(&name).unwrap().0 = state
                }
                Work::Wake { name } if acknowledged || state_of(&name) == DesiredState::Running => {
                    self.sandboxes.get_mut(&name).unwrap().0 = DesiredState::Running
                }
                Work::Edit { name, round } => {
                    let happened = acknowledged || !found.contains_key(&name);
                    let new_name = if happened { edited_name(&name, round) } else { name.clone() };
                    let now = &found[&new_name];
                    let parts = [
                        now.labels.get("round") == Some(&round.to_string()),
                        now.memory_bytes == edited_memory(round),
                    ];
                    assert_eq!(parts, [happened; 2], "{now:?}");
                    let (known, boot) = (self.sandboxes.remove(&name).unwrap(), self.boots.remove(&name));
                    self.boots.extend(boot.map(|boot| (new_name.clone(), boot)));
                    self.sandboxes.insert(new_name, known);
                }
                Work::Checkpoint { name, checkpoint } => {
                    let listed: Vec<Checkpoint> = server.pols(&["checkpoint", "ls", &name]).json().await;
                    match listed.iter().any(|one| one.name.as_ref() == Some(&checkpoint)) {
                        true => {
                            let notes =
                                [&self.first_notes[found[&name].id.as_str()], &self.sandboxes[&name].1];
                            assert!(has_note_at(server, &name, &checkpoint, notes).await);
                        }
                        false => assert!(!acknowledged, "{checkpoint} is lost"),
                    }
                }
                Work::Restore { name } => {
                    let id = found[&name].id.to_string();
                    let mut undos: Vec<Checkpoint> = server.pols(&["checkpoint", "ls", &name]).json().await;
                    undos.retain(|one| one.kind == CheckpointKind::BeforeRestore);
                    if self.restores.insert(id.clone(), undos.len()).unwrap_or(0) == undos.len() {
                        assert!(!acknowledged, "the restore of {name} is lost");
                        continue;
                    }
                    let (state, note) = self.sandboxes.get_mut(&name).unwrap();
                    assert!(
                        has_note_at(
                            server,
                            &name,
                            undos.last().unwrap().id.as_str(),
                            [&self.first_notes[&id], note]
                        )
                        .await
                    );
                    note.clone_from(&self.first_notes[&id]);
                    *state = if *state == DesiredState::Paused { DesiredState::Running } else { *state };
                    self.boots.remove(&name);
                }
                Work::SaveTemplate { name, source } if acknowledged || templates.contains(&name) => {
                    self.templates.insert(name, self.sandboxes[&source].1.clone());
                }
                Work::DeleteTemplate { name } if acknowledged || !templates.contains(&name) => {
                    drop(self.templates.remove(&name))
                }
                _ => {}
            }
        }
        self.sandboxes.retain(|_, (state, _)| *state != DesiredState::Deleted);
        assert_eq!(templates, Vec::from_iter(self.templates.keys().cloned()));
        assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(self.sandboxes.keys()));

        for ((name, (state, note)), found) in self.sandboxes.iter_mut().zip(found.into_values()) {
            assert_eq!((found.desired_state, found.status.as_str()), (*state, state.as_str()), "{found:?}");
            let memory_bytes = found.memory_bytes;
            let sandbox = Sandbox::new(server, found);
            self.first_notes.entry(sandbox.id.clone()).or_insert(note.clone());
            if *state == DesiredState::Stopped {
                self.boots.remove(name);
            }
            if *state == DesiredState::Running {
                let boot =
                    sandbox.sh(&format!("cd /dev/shm; touch boot; cat boot; echo {name} > boot")).await;
                assert_eq!(
                    boot,
                    self.boots.insert(name.clone(), name.clone()).unwrap_or_default(),
                    "in {name}"
                );
                let limit = sandbox.cgroup_file(&["memory.max", "memory.limit_in_bytes"]);
                let has_limit =
                    async || fs::read_to_string(&limit).unwrap().trim() == memory_bytes.to_string();
                until("its memory limit to be the stored one", has_limit).await;
                // On a disk that was left frozen, this would hang.
                assert_eq!(
                    sandbox.sh(&format!("touch note; cat note; echo {name} > note; sync note")).await,
                    *note,
                    "in {name}"
                );
                note.clone_from(name);
            }
            if !self.every_id.contains(&sandbox.id) {
                self.every_id.push(sandbox.id);
            }
        }
    }
}

/// Read from the checkpoint's disk, as what differs from the sandbox's creation.
async fn has_note_at(server: &Server, name: &str, checkpoint: &str, [first, note]: [&String; 2]) -> bool {
    let patch = server.pols(&["diff", name, "--to", checkpoint, "--patch"]).ok().await;
    patch.lines().any(|line| line.strip_prefix('+') == Some(note))
        || (first == note && !patch.contains("\n+"))
}

async fn settled_sandboxes(server: &Server) -> BTreeMap<String, pols_api::Sandbox> {
    let all = eventually("every sandbox to settle", async || {
        let all: Page<pols_api::Sandbox> =
            server.api(Method::GET, "/sandboxes").send().await.expect(200).json();
        let is_at_rest = |one: &pols_api::Sandbox| {
            one.status.as_str() == one.desired_state.as_str() || one.status == Status::Failed
        };
        all.items.iter().all(is_at_rest).then_some(all.items)
    });
    all.await.into_iter().filter(|one| one.name != "witness").map(|one| (one.name.clone(), one)).collect()
}

/// What the host still has of sandboxes and templates that are all deleted.
fn leaks(server: &Server, ids: &[String]) -> Vec<String> {
    let entries =
        |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let descriptors = |pid: u32| entries(format!("/proc/{pid}/fd").into());
    let runtime = server.data_dir().join("runtime");
    // A pool in a file is mounted nowhere, and can only be seen through the server's descriptor.
    let is_blank = |file: &PathBuf| file.file_name().unwrap().to_string_lossy().starts_with("blank-");
    let mut folders = descriptors(server.root_process()).chain([runtime.join("pool")]);
    let pool = folders
        .find(|folder| entries(folder.clone()).any(|file| is_blank(&file)))
        .expect("the pool was not found");

    let files = entries(pool)
        .filter(|file| !is_blank(file))
        .chain(entries(runtime.join("sandboxes")))
        .chain(entries(runtime.join("templates")));
    let pins = entries(server.image_dir.join("pins")).filter(|pin| {
        fs::read_to_string(pin).is_ok_and(|pin| pin.contains(server.data_dir().to_str().unwrap()))
    });
    let held = [server.root_process(), server.http_process()]
        .into_iter()
        .flat_map(descriptors)
        .filter_map(|held| fs::read_link(held).ok());
    let namespaces = held.filter(|held| {
        ["net:", "user:", "mnt:", "/dev/net/tun"].iter().any(|kind| held.to_string_lossy().starts_with(kind))
    });
    let cgroups = host::cgroups_named("pols-sbx-")
        .into_iter()
        .filter(|cgroup| ids.iter().any(|id| cgroup.to_string_lossy().contains(id)));
    let processes = host::processes().into_iter().filter_map(|pid| {
        let seen = host::process_file(pid, "cmdline") + &host::process_file(pid, "mountinfo");
        ids.iter().find(|id| seen.contains(*id)).map(|id| format!("process {pid} of {id}"))
    });
    let paths = files.chain(pins).chain(namespaces).chain(cgroups).map(|path| path.display().to_string());
    paths.chain(processes).chain(ids.iter().flat_map(|id| host::loop_files(id))).collect()
}
