//! Follows each command until its end is on the timeline.
//!
//! A command has a row from its start. While a client's stream passes through this server, a [`Follower`] sees its
//! output and its exit. Otherwise, as for a background command or after a restart, the guest is polled.

mod notices;
mod polling;
mod text;
mod texts;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

pub(crate) use notices::LimitCounts;
use parking_lot::Mutex;
use pols_api::{Change, CommandId, EventType, RunningCommand, text::spelled_out};
use pols_channel::{CHUNK_BYTES, EXEC_OUTPUT_WINDOW_BYTES, proto};
use pols_masking::Masks;
use pols_store::{commands::CommandEnd, events::NewEvent};
pub use text::{command_line, reported_output};
use texts::Texts;
use tokio::sync::Notify;

use crate::{Handle, checkpoints::Step};

const SHOWN_COMMANDS: usize = 8;
const ANNOUNCE_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Those of one sandbox.
#[derive(Default)]
pub(crate) struct RunningCommands {
    /// By the id of their start on the timeline.
    all: Mutex<BTreeMap<u64, Arc<Running>>>,
    /// Those that the guest no longer needs to remember.
    finished: Arc<Mutex<Vec<String>>>,
    /// One has started or printed something.
    changed: Notify,
}

struct Running {
    id: CommandId,
    start_id: u64,
    texts: Mutex<Texts>,
    has_ended: AtomicBool,
    /// Of a command in the foreground that this server has started.
    step: Mutex<Option<Arc<Step>>>,
    /// A stream is waiting for its next output, so what it prints is seen at once.
    is_awaited: AtomicBool,
    /// How much of its output the client has confirmed.
    acknowledged_bytes: AtomicU64,
    /// Its client has had the exit or has hung up, so it will not attach again.
    client_is_done: AtomicBool,
    finished: Arc<Mutex<Vec<String>>>,
}

/// A command that is about to start.
pub struct CommandLog {
    /// Its `command.run` or `command.start`.
    pub start: NewEvent,
    id: CommandId,
    texts: Texts,
    is_resumable: bool,
}

/// Is shown a command's streams. If it is dropped before the exit, the guest is polled for the rest.
pub struct Follower {
    handle: Handle,
    running: Arc<Running>,
    /// Of stdout and stderr.
    offsets: [u64; 2],
    needs_acknowledgements: bool,
    /// The guest may be keeping output back until the client has acknowledged more.
    is_behind: bool,
    saw_exit: bool,
}

/// The client's side of a command that a [`Follower`] follows.
#[derive(Clone)]
pub struct Observer(Arc<Running>);

impl CommandLog {
    /// `event` says who runs it, and `stdin` is the input that came with the request.
    pub fn new(
        event: NewEvent,
        id: CommandId,
        command: &proto::ExecStart,
        cwd: &str,
        stdin: &[u8],
        masks: &Masks,
    ) -> Self {
        let is_background = event.operation == EventType::CommandStart;
        let root = if command.root { "(root) " } else { "" };
        let suffix = if is_background { format!(" ({id})") } else { String::new() };
        let line = format!("{root}{}{suffix}", command_line(&command.command, masks));
        let mut texts = Texts::new(Some(&line), command.tty.is_some(), is_background);
        texts.add_stdin(stdin);
        let cwd = Some(spelled_out(&masks.apply(cwd)));
        let start = texts.fill(NewEvent { detail: line, cwd, ..event }, masks, false);
        Self { start, id, texts, is_resumable: command.resumable }
    }
}

impl Handle {
    /// For a command whose row and start, as `start_id`, have been stored.
    pub fn follow_command(&self, log: CommandLog, start_id: u64, step: Option<Arc<Step>>) -> Follower {
        let running = self.track(log.id, start_id, log.texts);
        *running.step.lock() = step;
        Follower {
            handle: self.clone(),
            running,
            offsets: [0; 2],
            needs_acknowledgements: log.is_resumable,
            is_behind: false,
            saw_exit: false,
        }
    }

    /// For the `forget` of the next command.
    pub fn take_finished_commands(&self) -> Vec<String> {
        std::mem::take(&mut self.commands.finished.lock())
    }

    /// The latest few, newest first.
    pub fn running_commands(&self, sees_input: bool) -> Vec<RunningCommand> {
        let masks = self.known_masks();
        let shown = |running: Arc<Running>| RunningCommand {
            event_id: running.start_id,
            output: running.texts.lock().output_so_far(&masks, sees_input),
        };
        let latest: Vec<_> = self.commands.all.lock().values().rev().take(SHOWN_COMMANDS).cloned().collect();
        latest.into_iter().map(shown).collect()
    }

    pub fn command_line(&self, id: &CommandId) -> Option<String> {
        self.commands.all.lock().values().find(|running| running.id == *id)?.texts.lock().line.clone()
    }

    /// Notes input for a background command, and adds its size and its start to `event`.
    pub fn command_input(&self, id: &CommandId, stdin: &[u8], event: NewEvent) -> NewEvent {
        let running = self.commands.all.lock().values().find(|running| running.id == *id).cloned();
        let mut on_terminal = true;
        if let Some(running) = running {
            let mut texts = running.texts.lock();
            texts.add_stdin(stdin);
            on_terminal = texts.on_terminal;
        }
        let mut own = Texts::new(Some(""), on_terminal, false);
        own.add_stdin(stdin);
        own.fill(event, &self.known_masks(), true)
    }

    /// Stops showing the text of a command that is still running.
    pub fn redact_command(&self, start_id: u64) {
        self.commands.all.lock().get(&start_id).inspect(|running| running.texts.lock().line = None);
    }

    /// For the end of a private entry. Output that is read late may have been printed during it.
    pub(crate) fn hide_late_output(&self) {
        for running in self.commands.all.lock().values() {
            running.texts.lock().is_hidden |= !running.is_awaited.load(Ordering::Relaxed);
        }
    }

    pub(crate) async fn announce_output(&self) -> Infallible {
        loop {
            self.commands.changed.notified().await;
            self.publish(Change::Feed { id: self.id.clone() });
            tokio::time::sleep(ANNOUNCE_PAUSE).await;
        }
    }

    fn track(&self, id: CommandId, start_id: u64, texts: Texts) -> Arc<Running> {
        let running = Arc::new(Running {
            id,
            start_id,
            texts: texts.into(),
            has_ended: false.into(),
            step: Mutex::default(),
            is_awaited: false.into(),
            acknowledged_bytes: 0.into(),
            client_is_done: false.into(),
            finished: self.commands.finished.clone(),
        });
        self.commands.all.lock().insert(start_id, running.clone());
        self.commands.changed.notify_one();
        running
    }

    fn add_output(&self, running: &Running, stream: Stream, offset: u64, data: &[u8]) {
        let is_private = self.lease().is_private();
        running.texts.lock().add_output(stream, offset, data, is_private);
        self.commands.changed.notify_one();
    }

    /// Without an exit, it was cut off. Only the first call counts.
    async fn end_command(self, running: Arc<Running>, exit: Option<proto::ExecExit>) {
        if running.has_ended.swap(true, Ordering::Relaxed) {
            return;
        }
        let exit = exit.as_ref();
        let notices = exit.map(|exit| self.notices(exit)).unwrap_or_default();
        // A result has `timed_out` for this.
        let timeout =
            exit.filter(|exit| exit.timed_out).map(|_| "It was killed at its time limit.".to_owned());
        let detail =
            timeout.into_iter().chain(notices.iter().map(notices::reported)).collect::<Vec<_>>().join("\n");
        let end = {
            let mut texts = running.texts.lock();
            let event = NewEvent {
                exit_code: exit.map(|exit| exit.code),
                ..self.event(EventType::CommandExit, &detail)
            };
            CommandEnd {
                id: running.id.clone(),
                event: texts.fill(event, &self.known_masks(), exit.is_some()),
                timed_out: exit.is_some_and(|exit| exit.timed_out),
                notices,
                tails: std::mem::take(&mut texts.tails),
            }
        };
        // Before its client can begin the next. The end of any other command counts as a step by itself.
        let step = running.step.lock().take();
        drop(step.unwrap_or_else(|| self.checkpoints.begin_step_at_once(&self.id).into()));
        self.store.end_command(end).await;
        self.commands.all.lock().remove(&running.start_id);
    }
}

impl Follower {
    pub fn observer(&self) -> Observer {
        Observer(self.running.clone())
    }

    /// The stream has nothing more for now.
    pub fn awaits_output(&self) {
        self.running.is_awaited.store(!self.is_behind, Ordering::Relaxed);
    }

    pub fn printed(&mut self, stream: Stream, data: &[u8]) {
        self.running.is_awaited.store(false, Ordering::Relaxed);
        let offset = &mut self.offsets[stream as usize];
        self.handle.add_output(&self.running, stream, *offset, data);
        *offset += data.len() as u64;
        let acknowledged = self.running.acknowledged_bytes.load(Ordering::Relaxed);
        let unacknowledged = self.offsets.iter().sum::<u64>().saturating_sub(acknowledged);
        self.is_behind =
            self.needs_acknowledgements && unacknowledged + CHUNK_BYTES as u64 > EXEC_OUTPUT_WINDOW_BYTES;
    }

    pub fn exited(&mut self, exit: proto::ExecExit) {
        self.saw_exit = true;
        tokio::spawn(self.handle.clone().end_command(self.running.clone(), Some(exit)));
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if !self.saw_exit {
            self.running.is_awaited.store(false, Ordering::Relaxed);
            tokio::spawn(self.handle.clone().poll_command(self.running.clone()));
        }
    }
}

impl Observer {
    pub fn was_given(&self, stdin: &[u8]) {
        self.0.texts.lock().add_stdin(stdin);
    }

    pub fn acknowledged(&self, output_bytes: u64) {
        self.0.acknowledged_bytes.fetch_max(output_bytes, Ordering::Relaxed);
    }

    pub fn client_is_done(&self) {
        self.0.client_is_done.store(true, Ordering::Relaxed);
    }
}

/// The last reference goes once the end is stored and the client has let go.
impl Drop for Running {
    fn drop(&mut self) {
        if *self.client_is_done.get_mut() {
            self.finished.lock().push(self.id.to_string());
        }
    }
}
