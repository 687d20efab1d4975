//! The coding agent that the host has started here: Claude Code or Codex, in a terminal.
//!
//! ```text
//! host's inputs --------\                      /-> runner: clones, starts the program, types prompts
//! hooks, transcript -> program's events -> progress -> reports -> host
//! ```
//!
//! All of it runs on in the guest while the host is away. Only a tool must wait for the host.

mod claude;
mod codex;
mod home;
mod program;
mod progress;
mod reports;
mod repository;
mod runner;
#[cfg(test)]
mod tests;
mod transcript;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use home::Home;
use pols_channel::proto::guest_call::Call;
use pols_channel::proto::{AgentHook, AgentReports, AgentSetup, AgentTool, ToolKind};
use program::{BEFORE_TOOL, Conversation, Event, Program};
use progress::{Progress, start_of};
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::JoinSet;
use transcript::Transcript;

use crate::account::Account;
use crate::clock::now_unix_millis;
use crate::error::log_failure;
use crate::inside::{Host, Outcome};
use crate::machine::{Machine, Owner};
use crate::terminal::Terminals;
use crate::{lock, privacy};

/// On the disk, so that a boot, a restore and a fork each go on with the conversation that their disk holds.
const CONVERSATION_FILE: &str = "/var/lib/pols/agent-conversation";
const JUDGED_BYTES: usize = 256 << 10;
const NAME_BYTES: usize = 4 << 10;
/// A tool is judged after this long even if the host has not taken the reports before it.
const REPORT_WAIT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct CodingAgent {
    machine: Arc<Machine>,
    terminals: Arc<Terminals>,
    host: Arc<Host>,
    /// Dropping the tasks ends the run.
    present: Mutex<Option<(Arc<Run>, JoinSet<()>)>>,
}

/// One start of an agent, over any number of its program's processes.
struct Run {
    machine: Arc<Machine>,
    host: Arc<Host>,
    program: &'static dyn Program,
    setup: AgentSetup,
    state: Mutex<State>,
    wake_runner: Notify,
    /// Held by the hook that waits for an answer.
    asking: tokio::sync::Mutex<()>,
    /// Whether there may be reports that the host has not taken.
    has_reports: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    progress: Progress,
    transcript: Option<Transcript>,
    /// Of its program, while that runs.
    process: Option<i32>,
    counts_as_command: bool,
}

impl CodingAgent {
    pub fn new(machine: Arc<Machine>, terminals: Arc<Terminals>, host: Arc<Host>) -> Self {
        Self { machine, terminals, host, present: Mutex::default() }
    }

    /// Returns at once. The reports show what comes of it.
    pub fn configure(&self, setup: Option<AgentSetup>) {
        let mut present = lock(&self.present);
        present.take_if(|(run, _)| setup.as_ref().is_none_or(|setup| setup.run != run.setup.run));
        let Some((program, setup)) = setup.and_then(|setup| Some((program::named(&setup.agent)?, setup)))
        else {
            return;
        };
        let (run, _) = present.get_or_insert_with(|| {
            let run = Arc::new(Run {
                machine: self.machine.clone(),
                host: self.host.clone(),
                program,
                setup: AgentSetup { inputs: Vec::new(), ..setup.clone() },
                state: Mutex::default(),
                wake_runner: Notify::new(),
                asking: Default::default(),
                has_reports: watch::Sender::default(),
            });
            let mut tasks = JoinSet::new();
            tasks.spawn(runner::run(run.clone(), self.terminals.clone()));
            tasks.spawn(run.clone().send_reports());
            (run, tasks)
        });
        run.change(|state| {
            state.progress.add_inputs(&setup.inputs);
            if privacy::is_on(&self.machine) {
                state.progress.note_private_entry(Instant::now());
            }
        });
        run.wake_runner.notify_one();
    }

    /// Gives what the hook is to print. A failure denies the tool that it came before.
    pub async fn hook(&self, hook: AgentHook) -> Outcome {
        // The hooks stay on a disk that becomes a template.
        let Some(run) = lock(&self.present).as_ref().map(|(run, _)| run.clone()) else {
            return Ok(Vec::new());
        };
        let read = || {
            let (program, input) =
                (program::named(&hook.agent)?, serde_json::from_slice::<Value>(&hook.input).ok()?);
            Some((program.read_hook(&hook.event, &input)?, program, input))
        };
        let Some((events, program, input)) = read() else {
            run.change(|state| state.progress.reports.count_skipped());
            let refusal =
                "pols cannot read this call of a tool, so its policy cannot judge it. Try another way.";
            return if hook.event == BEFORE_TOOL { Err(refusal.into()) } else { Ok(Vec::new()) };
        };
        let is_own = run.change(|state| {
            // The program may be a script, with the real one as its child.
            let parent = privacy::name_and_parent(hook.process).map(|(_, parent)| parent);
            state.process.is_some_and(|own| own == hook.process || parent == Some(own))
        });
        run.read_transcript();
        for mut event in events {
            if let Event::ToolStart(tool) = &mut event {
                run.judge(tool).await?;
            }
            // A person is asked one thing at a time.
            let _asking = match event {
                Event::Question { .. } => Some(run.asking.lock().await),
                _ => None,
            };
            let is_own = is_own && !program::is_tool_of_helper(&event, &input);
            if let Some(answer) = run.apply(event, is_own)
                && let Ok(text) = answer.await
            {
                return Ok(program.answer(&input, &text).to_string().into());
            }
        }
        Ok(Vec::new())
    }
}

impl Run {
    /// Every change goes through here, so that the host hears of it.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let (mut state, now) = (lock(&self.state), Instant::now());
        let result = change(&mut state);
        state.progress.settle(now);
        let is_working = state.progress.is_working(now);
        if std::mem::replace(&mut state.counts_as_command, is_working) != is_working {
            self.count_as_command(is_working);
        }
        self.has_reports.send_replace(true);
        result
    }

    fn count_as_command(&self, counts: bool) {
        let step = if counts { 1 } else { -1 };
        self.machine
            .activity
            .send_modify(|all| all.running_commands = all.running_commands.saturating_add_signed(step));
    }

    fn apply(&self, event: Event, is_own: bool) -> Option<oneshot::Receiver<String>> {
        self.wake_runner.notify_one();
        self.change(|state| {
            if let Event::Prompt { conversation, .. } = &event
                && is_own
                && state.transcript.as_ref().is_none_or(|followed| followed.path != conversation.transcript)
            {
                state.transcript = self.follow(conversation);
            }
            state.progress.apply(event, is_own, Instant::now())
        })
    }

    fn follow(&self, Conversation { id, transcript }: &Conversation) -> Option<Transcript> {
        let record = json!({ "run": self.setup.run, "id": id, "transcript": transcript });
        log_failure(self.machine.write(CONVERSATION_FILE, record.to_string(), 0o600, Owner::Root));
        Some(Transcript::follow(Home(log_failure(Account::user(&self.machine))?), transcript.clone()))
    }

    /// The id of the conversation to go on with.
    fn conversation(&self, home: &Home) -> Option<String> {
        let record: Value = serde_json::from_str(&self.machine.read(CONVERSATION_FILE).ok()?).ok()?;
        let can_resume = record["run"] == self.setup.run && home.open(record["transcript"].as_str()?).is_ok();
        program::text(&record["id"]).filter(|_| can_resume)
    }

    fn read_transcript(&self) {
        self.change(|State { transcript, progress, .. }| {
            for line in transcript.iter_mut().flat_map(Transcript::new_lines) {
                match line.and_then(|line| self.program.read_transcript(&line)) {
                    Some(events) => {
                        events.into_iter().for_each(|event| _ = progress.apply(event, true, Instant::now()))
                    }
                    None => progress.reports.count_skipped(),
                }
            }
        });
    }

    async fn judge(&self, tool: &mut AgentTool) -> Result<(), String> {
        for name in [&mut tool.id, &mut tool.name, &mut tool.cwd] {
            *name = start_of(name, NAME_BYTES);
        }
        match tool.kind() {
            ToolKind::Internal => return Ok(()),
            ToolKind::Command if tool.subject.len() > JUDGED_BYTES => {
                return Err(format!(
                    "pols judges commands of up to {} KiB. Put this one in a file.",
                    JUDGED_BYTES >> 10
                ));
            }
            _ => tool.subject = start_of(&tool.subject, JUDGED_BYTES),
        }
        tool.arguments.take_if(|arguments| arguments.len() > JUDGED_BYTES);
        // So that the step before it has ended on the host, and gets a checkpoint of its own.
        let mut has_reports = self.has_reports.subscribe();
        drop(tokio::time::timeout(REPORT_WAIT, has_reports.wait_for(|has_reports| !has_reports)).await);
        self.host.call(Call::Judge(tool.clone())).await.map(drop)
    }

    async fn send_reports(self: Arc<Self>) {
        let mut number = now_unix_millis() * 1000;
        loop {
            let batch = lock(&self.state).progress.reports.take_batch();
            let Some(batch) = batch else {
                self.has_reports.send_replace(false);
                drop(self.has_reports.subscribe().wait_for(|has_reports| *has_reports).await);
                continue;
            };
            number += 1;
            let batch = AgentReports { run: self.setup.run, batch: number, ..batch };
            while self.host.call(Call::Report(batch.clone())).await.is_err() {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if lock(&self.state).counts_as_command {
            self.count_as_command(false);
        }
    }
}
