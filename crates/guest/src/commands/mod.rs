//! Commands, which outlive the host's connection. The exit and the latest output of each are kept, to be polled.

mod foreground;
mod refusals;
mod run;
mod services;
mod tail;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pols_channel::proto::exec_input::Input;
use pols_channel::proto::exec_output::Output as Event;
use pols_channel::proto::{Command, CommandInput, CommandOutput, CommandRead, ExecStart, NewCommand};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::Status;

use self::foreground::Buffers;
pub use self::services::Services;
use self::tail::Tail;
use crate::clock::now_unix_millis;
use crate::error::{Result, quoted};
use crate::lock;
use crate::machine::Machine;

const MAX_RUNNING_IN_BACKGROUND: usize = 64;
/// How many pieces of input wait for a background command to read them.
const WAITING_INPUTS: usize = 16;

/// How much is kept of one kind of command.
struct Retention {
    ended_commands: usize,
    bytes_per_stream: usize,
}

const BACKGROUND: Retention = Retention { ended_commands: 64, bytes_per_stream: 512 << 10 };
/// The host has these forgotten as it goes, so they pile up only while it is away.
const FOREGROUND: Retention = Retention { ended_commands: 2048, bytes_per_stream: 16 << 10 };

#[derive(Default)]
pub struct Commands {
    background: Mutex<Jobs>,
    foreground: Mutex<Jobs>,
}

#[derive(Default)]
struct Jobs {
    by_id: HashMap<String, Job>,
    started: u64,
}

#[derive(Clone)]
struct Job {
    /// Rises with each start.
    number: u64,
    record: watch::Receiver<Record>,
    kill: Arc<Notify>,
    buffers: Option<Buffers>,
    /// Of a background command, for as long as its stdin is open.
    input: Arc<Mutex<Option<mpsc::Sender<Input>>>>,
    /// How much has gone through that. A server that has restarted learns from it that output may echo input.
    sent_bytes: Arc<AtomicU64>,
}

struct Record {
    command: Command,
    stdout: Tail,
    stderr: Tail,
}

impl Commands {
    pub fn start_in_background(&self, machine: &Arc<Machine>, new: NewCommand) -> Result<Command> {
        let mut jobs = lock(&self.background);
        if jobs.by_id.values().filter(|job| job.ended_at().is_none()).count() >= MAX_RUNNING_IN_BACKGROUND {
            return Err(Status::resource_exhausted(format!(
                "a sandbox runs at most {MAX_RUNNING_IN_BACKGROUND} background commands at once; kill one first"
            )));
        }
        let start = ExecStart { id: new.id, ..new.start.unwrap_or_default() };
        let command = Command {
            command: pols_channel::first_words(&start.command),
            stdin_bytes: new.stdin.len() as u64,
            ..Command::default()
        };
        let (sender, later) = mpsc::channel(WAITING_INPUTS);
        let input = tokio_stream::once(Input::Stdin(new.stdin)).chain(ReceiverStream::new(later));
        let job = jobs.start(machine, start, command, input, None)?;
        *lock(&job.input) = new.open_stdin.then_some(sender);
        Ok(job.command())
    }

    pub fn send(&self, CommandInput { id, data, close_stdin }: CommandInput) -> Result<Command> {
        let job = self.find(&id)?;
        if job.ended_at().is_some() {
            return Err(Status::failed_precondition("the command has ended, so it takes no more input"));
        }
        let mut stdin = lock(&job.input);
        let input = stdin.as_ref().ok_or_else(|| {
            Status::failed_precondition(
                "the command's stdin is closed; start one with open_stdin to send it input",
            )
        })?;
        if !data.is_empty() {
            job.sent_bytes.fetch_add(data.len() as u64, Ordering::Relaxed);
            input.try_send(Input::Stdin(data)).map_err(|_| {
                Status::resource_exhausted("the command has not read its earlier input; wait until it has")
            })?;
        }
        stdin.take_if(|_| close_stdin);
        Ok(job.command())
    }

    /// Starts a command or attaches to one, as the first of `input` says.
    pub async fn exec(
        &self,
        machine: &Arc<Machine>,
        input: impl Stream<Item = Input> + Send + 'static,
    ) -> Result<mpsc::Receiver<Event>> {
        let mut input = Box::pin(input);
        match input.next().await {
            Some(Input::Start(start)) => {
                let mut jobs = lock(&self.foreground);
                let forgotten = start.forget.iter().filter_map(|id| jobs.by_id.remove(id)?.buffers);
                forgotten.for_each(|buffers| buffers.abandon());
                let (buffers, detach_timeout) =
                    (Buffers::new(start.resumable), Duration::from_millis(start.detach_millis.into()));
                let job =
                    jobs.start(machine, start, Command::default(), buffers.stdin(), Some(buffers.clone()))?;
                let output = buffers.attach(input, 0, 0)?;
                tokio::spawn(buffers.kill_when_abandoned(detach_timeout, job.kill));
                Ok(output)
            }
            Some(Input::Attach(attach)) => {
                let buffers = self.find(&attach.id)?.buffers.filter(Buffers::is_resumable);
                buffers.ok_or_else(|| unknown(&attach.id))?.attach(
                    input,
                    attach.output_offset,
                    attach.stdin_offset,
                )
            }
            _ => Err(Status::invalid_argument("the first message must be start or attach")),
        }
    }

    /// Those in the background, oldest first.
    pub fn list(&self) -> Vec<Command> {
        let mut jobs: Vec<Job> = lock(&self.background).by_id.values().cloned().collect();
        jobs.sort_by_key(|job| job.number);
        jobs.iter().map(Job::command).collect()
    }

    pub async fn read(&self, request: CommandRead) -> Result<CommandOutput> {
        let job = self.find(&request.id)?;
        let mut record = job.record.clone();
        let pieces = |record: &Record| {
            let ended = record.command.exit.is_some();
            [
                record.stdout.piece(request.stdout_offset, ended),
                record.stderr.piece(request.stderr_offset, ended),
            ]
        };
        let has_news = |record: &Record| {
            record.command.exit.is_some() || pieces(record).iter().any(|piece| !piece.data.is_empty())
        };
        drop(timeout(Duration::from_millis(request.wait_millis.into()), record.wait_for(has_news)).await);
        let command = job.command();
        let [stdout, stderr] = pieces(&record.borrow()).map(Some);
        Ok(CommandOutput { command: Some(command), stdout, stderr })
    }

    pub async fn kill(&self, id: &str) -> Result<Command> {
        let mut job = self.find(id)?;
        job.kill.notify_one();
        // Or output that nobody takes would hold up its end.
        job.buffers.iter().for_each(Buffers::abandon);
        drop(job.record.wait_for(|record| record.command.exit.is_some()).await);
        Ok(job.command())
    }

    fn find(&self, id: &str) -> Result<Job> {
        let found = [&self.background, &self.foreground]
            .into_iter()
            .find_map(|jobs| lock(jobs).by_id.get(id).cloned());
        found.ok_or_else(|| unknown(id))
    }
}

impl Jobs {
    /// With `buffers`, it is a foreground command, whose output also goes there.
    fn start(
        &mut self,
        machine: &Arc<Machine>,
        start: ExecStart,
        command: Command,
        input: impl Stream<Item = Input> + Send + 'static,
        buffers: Option<Buffers>,
    ) -> Result<Job> {
        let (id, retention) = (start.id.clone(), if buffers.is_some() { FOREGROUND } else { BACKGROUND });
        if self.by_id.contains_key(&id) {
            return Err(Status::already_exists(format!("there is already a command {}", quoted(id))));
        }
        let kill = Arc::new(Notify::new());
        let mut events = run::start(machine, start, input, kill.clone().notified_owned())?;
        let (recorder, record) = watch::channel(Record {
            command: Command { id: id.clone(), started_unix_millis: now_unix_millis(), ..command },
            stdout: Tail::new(retention.bytes_per_stream),
            stderr: Tail::new(retention.bytes_per_stream),
        });
        let job = Job {
            number: self.started,
            record,
            kill,
            buffers: buffers.clone(),
            input: Arc::default(),
            sent_bytes: Arc::default(),
        };
        let machine = machine.clone();
        tokio::spawn(async move {
            while let Some(mut event) = events.recv().await {
                if let Event::Exit(exit) = &mut event
                    && exit.code != 0
                {
                    let found = refusals::find(&machine, exit.code, &recorder.borrow().last_output());
                    exit.obstacles.extend(found.into_iter().map(i32::from));
                }
                recorder.send_modify(|record| record.add(&event));
                if let Some(buffers) = &buffers {
                    buffers.push_output(event).await;
                }
            }
        });
        self.forget_longest_ended(retention.ended_commands);
        self.started += 1;
        if !id.is_empty() {
            self.by_id.insert(id, job.clone());
        }
        Ok(job)
    }

    /// Leaves room for one more among `max_ended`.
    fn forget_longest_ended(&mut self, max_ended: usize) {
        if self.by_id.len() < max_ended {
            return;
        }
        let mut ended: Vec<_> = self
            .by_id
            .iter()
            .filter_map(|(id, job)| Some((job.ended_at()?, job.number, id.clone())))
            .collect();
        ended.sort();
        ended.iter().rev().skip(max_ended - 1).for_each(|(.., id)| drop(self.by_id.remove(id)));
    }
}

impl Job {
    fn command(&self) -> Command {
        let mut command = self.record.borrow().command.clone();
        command.stdin_bytes += self.buffers.as_ref().map_or(0, Buffers::stdin_bytes);
        command.stdin_bytes += self.sent_bytes.load(Ordering::Relaxed);
        command
    }

    fn ended_at(&self) -> Option<i64> {
        self.record.borrow().command.ended_unix_millis
    }
}

impl Record {
    fn last_output(&self) -> String {
        let ends = [&self.stdout, &self.stderr].map(|stream| stream.end(refusals::EXAMINED_BYTES));
        String::from_utf8_lossy(&ends.join(&b'\n')).into_owned()
    }

    fn add(&mut self, event: &Event) {
        match event {
            Event::Stdout(data) => self.command.stdout_bytes = self.stdout.append(data),
            Event::Stderr(data) => self.command.stderr_bytes = self.stderr.append(data),
            Event::Exit(exit) => {
                (self.command.exit, self.command.ended_unix_millis) =
                    (Some(exit.clone()), Some(now_unix_millis()))
            }
            Event::StdinOffset(_) => {}
        }
    }
}

fn unknown(id: &str) -> Status {
    Status::not_found(format!("there is no command {} in this sandbox", quoted(id)))
}
