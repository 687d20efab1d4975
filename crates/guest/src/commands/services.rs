//! Services: commands that run for as long as the host's configuration names them, and start again when they fail.
//!
//! They do not count as running commands, so they keep no sandbox from being idle.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pols_channel::CHUNK_BYTES;
use pols_channel::proto::{ExecStart, OutputPiece, Service, ServiceLogRead, ServiceStatus};
use rustix::process::Signal;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;

use super::{run, tail::Tail};
use crate::error::{Result, quoted};
use crate::machine::Machine;
use crate::process::{Cgroup, Pipe, Process, Streams};
use crate::{clock, lock, privacy};

const LOG_BYTES: usize = 256 << 10;
const FIRST_RESTART_DELAY: Duration = Duration::from_millis(250);
const LONGEST_RESTART_DELAY: Duration = Duration::from_secs(30);
/// After a run this long, the delay starts over.
const STEADY_RUN: Duration = Duration::from_secs(10);
const STOP_GRACE: Duration = Duration::from_secs(5);
const PRIVACY_POLL: Duration = Duration::from_millis(250);
/// What a shell gives for a command that it cannot run.
const CANNOT_RUN_CODE: i32 = 127;

type Log = watch::Sender<Tail>;

#[derive(Default)]
pub struct Services(Mutex<HashMap<String, Supervised>>);

struct Supervised {
    service: Service,
    log: Log,
    /// Dropping it ends the service.
    wanted: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Services {
    /// Returns at once. The guest's reports show when it is done.
    pub fn set(&self, machine: &Arc<Machine>, services: Vec<Service>) {
        let mut all = lock(&self.0);
        let mut before = std::mem::take(&mut *all);
        for service in services {
            let name = service.name.clone();
            let supervised = match before.remove(&name) {
                Some(same) if same.service == service => same,
                earlier => Supervised::start(machine.clone(), service, earlier),
            };
            all.insert(name, supervised);
        }
    }

    pub async fn read_log(
        &self,
        ServiceLogRead { name, offset, wait_millis }: ServiceLogRead,
    ) -> Result<OutputPiece> {
        let log = lock(&self.0).get(&name).map(|supervised| supervised.log.subscribe());
        let mut log =
            log.ok_or_else(|| Status::not_found(format!("there is no service {}", quoted(&name))))?;
        // An offset beyond the end is from an earlier boot.
        let offset = if log.borrow().piece(offset, false).offset < offset { 0 } else { offset };
        let has_news = log.wait_for(|tail| !tail.piece(offset, false).data.is_empty());
        drop(timeout(Duration::from_millis(wait_millis.into()), has_news).await);
        Ok(log.borrow().piece(offset, false))
    }
}

impl Supervised {
    /// It starts once `earlier` has ended, and goes on with its log.
    fn start(machine: Arc<Machine>, service: Service, earlier: Option<Self>) -> Self {
        let (log, ending) = earlier.map(|earlier| (earlier.log, (earlier.wanted, earlier.task))).unzip();
        let log = log.unwrap_or_else(|| Log::new(Tail::new(LOG_BYTES)));
        let (wanted, unwanted) = oneshot::channel();
        let runner = Runner { machine, service: service.clone(), log: log.clone() };
        let task = tokio::spawn(async move {
            if let Some((wanted, task)) = ending {
                drop(wanted);
                let _ = task.await;
            }
            runner.run_until(unwanted).await;
        });
        Self { service, log, wanted, task }
    }
}

struct Runner {
    machine: Arc<Machine>,
    service: Service,
    log: Log,
}

impl Runner {
    async fn run_until(self, unwanted: oneshot::Receiver<()>) {
        let mut process = None;
        tokio::select! {
            biased;
            _ = unwanted => {}
            never = self.keep_running(&mut process) => match never {},
        }
        if let Some(mut process) = process {
            process.signal_group(Signal::TERM);
            let _ = timeout(STOP_GRACE, process.wait()).await;
            process.kill().await;
        }
        self.report(None);
    }

    /// `process` outlives this, so that it can be asked to end.
    async fn keep_running(&self, process: &mut Option<Process>) -> std::convert::Infallible {
        let Service { name, revision, .. } = &self.service;
        let mut status =
            ServiceStatus { name: name.clone(), revision: *revision, ..ServiceStatus::default() };
        let mut delay = FIRST_RESTART_DELAY;
        loop {
            let cgroup = self.empty_cgroup(process).await;
            while privacy::is_on(&self.machine) {
                sleep(PRIVACY_POLL).await;
            }
            let began = Instant::now();
            status.started_unix_millis = clock::now_unix_millis();
            let code = match self.launch(cgroup) {
                Ok(started) => {
                    self.report(Some(ServiceStatus { running: true, ..status.clone() }));
                    process.insert(started).wait().await
                }
                Err(error) => {
                    self.note(error.message());
                    CANNOT_RUN_CODE
                }
            };
            (status.exit_code, status.failures) =
                (Some(code), status.failures.saturating_add((code != 0).into()));
            self.report(Some(status.clone()));
            if code == 0 {
                return std::future::pending().await;
            }
            delay = if began.elapsed() >= STEADY_RUN { FIRST_RESTART_DELAY } else { delay };
            sleep(delay).await;
            self.note(&format!("{name} failed with the exit code {code}, and starts again"));
            delay = LONGEST_RESTART_DELAY.min(delay * 2);
        }
    }

    /// Ends what is left of the last run, also of one that an earlier pols-guest started.
    async fn empty_cgroup(&self, process: &mut Option<Process>) -> Option<Cgroup> {
        if let Some(last) = process {
            last.kill().await;
        }
        *process = None;
        let cgroup = self.machine.cgroups.as_ref()?.of_service(&self.service.name).ok()?;
        cgroup.kill().await;
        Some(cgroup)
    }

    fn launch(&self, cgroup: Option<Cgroup>) -> Result<Process> {
        let Service { command, cwd, .. } = self.service.clone();
        let start = ExecStart { command, cwd, ..ExecStart::default() };
        let (process, Streams { output, errors, .. }) = run::launch(&self.machine, start, cgroup)?;
        for pipe in [Some(output), errors].into_iter().flatten() {
            tokio::spawn(copy_to_log(pipe, self.log.clone()));
        }
        Ok(process)
    }

    fn note(&self, text: &str) {
        self.log.send_modify(|tail| _ = tail.append(format!("pols: {text}\n").as_bytes()));
    }

    fn report(&self, status: Option<ServiceStatus>) {
        let Service { name, revision, .. } = &self.service;
        self.machine.activity.send_modify(|state| {
            state.services.retain(|other| (&other.name, &other.revision) != (name, revision));
            state.services.extend(status);
        });
    }
}

async fn copy_to_log(pipe: Arc<Pipe>, log: Log) {
    while let Some(data) = pipe.read(CHUNK_BYTES).await {
        log.send_modify(|tail| _ = tail.append(&data));
    }
}
