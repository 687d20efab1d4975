//! A command's input and output: for those who watch while it runs, and for the timeline after.

mod text;

use std::{collections::HashSet, convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use pols_api::{Change, CommandId, EventType, RunningCommand, Timestamp, text::spelled_out};
use pols_channel::proto::ExecStart;
use pols_masking::{Credential, Masks};
use pols_store::events::{BRIEF_CHARS, NewEvent, Restricted};
pub use text::{KEPT_BYTES, command_line};
use tokio::sync::Notify;

use crate::{
    Handle,
    commands::text::{end_of_output, start_of_input},
    guest,
};

const SHOWN_COMMANDS: usize = 8;
const ANNOUNCE_PAUSE: Duration = Duration::from_millis(250);
const ECHOED: &str = "(The output repeats the command's input, which watchers do not see.)";
const PRIVATE: &[u8] = b"\n(Output during a private entry is left out.)\n";

/// Those of one sandbox.
#[derive(Default)]
pub(crate) struct RunningCommands {
    /// Oldest first.
    all: Mutex<Vec<Arc<Running>>>,
    /// One has started or printed something.
    changed: Notify,
}

/// A command that is about to start.
pub struct CommandLog {
    /// Its `command.run` or `command.start`.
    pub start: NewEvent,
    background_id: Option<CommandId>,
    texts: Texts,
}

/// Adds the command's end to the timeline when it is dropped.
pub struct Follower {
    handle: Handle,
    running: Arc<Running>,
    end: NewEvent,
}

pub struct Running {
    event_id: u64,
    background_id: Option<CommandId>,
    texts: Mutex<Texts>,
}

#[derive(Default)]
struct Texts {
    /// Cut short. `None` once the command's event is redacted.
    line: Option<String>,
    /// On a terminal it is a person's keystrokes, which are only counted.
    keeps_stdin: bool,
    stdin_bytes: u64,
    stdin_head: Vec<u8>,
    stdin_tail: Vec<u8>,
    output_tail: Vec<u8>,
}

impl CommandLog {
    /// `event` says who runs it, and `stdin` is the input that came with the request.
    pub fn new(
        event: NewEvent,
        command: &ExecStart,
        stdin: &[u8],
        background_id: Option<CommandId>,
        masks: &Masks,
    ) -> Self {
        let root = if command.root { "(root) " } else { "" };
        let id = background_id.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
        let line = format!("{root}{}{id}", command_line(&command.command, masks));
        let brief = line
            .char_indices()
            .nth(BRIEF_CHARS)
            .map_or_else(|| line.clone(), |(end, _)| format!("{}…", &line[..end]));
        let mut texts = Texts { line: Some(brief), keeps_stdin: command.tty.is_none(), ..Texts::default() };
        texts.add_stdin(stdin);
        let cwd = Some(spelled_out(&masks.apply(&guest::absolute_path(&command.cwd))));
        Self {
            start: texts.fill(NewEvent { detail: line, cwd, ..event }, masks, false),
            background_id,
            texts,
        }
    }
}

impl Handle {
    /// For a command whose start has been stored as `event_id`.
    pub fn follow_command(&self, log: CommandLog, event_id: u64) -> Follower {
        let end = NewEvent {
            author: log.start.author,
            start_id: Some(event_id),
            ..self.event(EventType::CommandExit, "")
        };
        let running =
            Arc::new(Running { event_id, background_id: log.background_id, texts: log.texts.into() });
        self.commands.all.lock().push(running.clone());
        self.commands.changed.notify_one();
        Follower { handle: self.clone(), running, end }
    }

    /// The latest few, newest first.
    pub fn running_commands(&self, sees_input: bool) -> Vec<RunningCommand> {
        let masks = self.known_masks();
        let shown = |running: Arc<Running>| {
            let texts = running.texts.lock();
            let output = match &texts.line {
                None => String::new(),
                Some(_) if !sees_input && texts.echoes_stdin() => ECHOED.to_owned(),
                Some(_) => end_of_output(&texts.output_tail, &masks, false),
            };
            RunningCommand {
                event_id: running.event_id,
                line: texts.line.clone().unwrap_or_default(),
                output,
            }
        };
        let latest: Vec<_> = self.commands.all.lock().iter().rev().take(SHOWN_COMMANDS).cloned().collect();
        latest.into_iter().map(shown).collect()
    }

    pub fn background_line(&self, id: &CommandId) -> Option<String> {
        let all = self.commands.all.lock();
        all.iter().find(|running| running.background_id.as_ref() == Some(id))?.texts.lock().line.clone()
    }

    /// So that the end of a command that is still running does not bring its text back.
    pub fn redact_command(&self, event_id: u64) {
        for running in self.commands.all.lock().iter().filter(|running| running.event_id == event_id) {
            running.texts.lock().line = None;
        }
    }

    pub(crate) async fn announce_output(&self) -> Infallible {
        loop {
            self.commands.changed.notified().await;
            self.publish(Change::Feed { id: self.id.clone() });
            tokio::time::sleep(ANNOUNCE_PAUSE).await;
        }
    }
}

fn long_words(text: &str) -> HashSet<&str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() >= Masks::SHORTEST_BYTES).collect()
}

fn keep_end(tail: &mut Vec<u8>, data: &[u8]) {
    tail.extend_from_slice(&data[data.len().saturating_sub(KEPT_BYTES)..]);
    tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
}

impl Texts {
    fn add_stdin(&mut self, data: &[u8]) {
        self.stdin_bytes += data.len() as u64;
        if self.keeps_stdin {
            let (head, rest) = data.split_at(data.len().min(KEPT_BYTES - self.stdin_head.len()));
            self.stdin_head.extend_from_slice(head);
            keep_end(&mut self.stdin_tail, rest);
        }
    }

    /// As `tee` does with a whole line, and `jq` with a word of it.
    fn echoes_stdin(&self) -> bool {
        if self.stdin_head.is_empty() || self.output_tail.is_empty() {
            return false;
        }
        let value = String::from_utf8_lossy(&[&self.stdin_head[..], &self.stdin_tail].concat()).into_owned();
        let output = String::from_utf8_lossy(&self.output_tail);
        !long_words(&value).is_disjoint(&long_words(&output))
            || Masks::new(vec![Credential { name: String::new(), value }]).occur_in(&output)
    }

    fn fill(&self, mut event: NewEvent, masks: &Masks, is_whole: bool) -> NewEvent {
        event.stdin_bytes = Some(self.stdin_bytes).filter(|bytes| *bytes > 0);
        if self.line.is_none() {
            return event;
        }
        event.output =
            Some(end_of_output(&self.output_tail, masks, is_whole)).filter(|output| !output.is_empty());
        if !self.stdin_head.is_empty() {
            let output = if self.echoes_stdin() { event.output.replace(ECHOED.to_owned()) } else { None };
            event.restricted = Some(Restricted { stdin: start_of_input(&self.stdin_head, masks), output });
        }
        event
    }
}

impl Running {
    pub fn was_given(&self, stdin: &[u8]) {
        self.texts.lock().add_stdin(stdin);
    }
}

impl Follower {
    pub fn running(&self) -> Arc<Running> {
        self.running.clone()
    }

    pub fn printed(&self, data: &[u8]) {
        // A server goes on during a private entry, and may log what is sent to it.
        let is_private = self.handle.lease().is_private();
        let tail = &mut self.running.texts.lock().output_tail;
        if !is_private {
            keep_end(tail, data);
        } else if !data.is_empty() && !tail.ends_with(PRIVATE) {
            keep_end(tail, PRIVATE);
        }
        self.handle.commands.changed.notify_one();
    }

    pub fn exited(&mut self, code: i32) {
        self.end.exit_code = Some(code);
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.handle.commands.all.lock().retain(|other| !Arc::ptr_eq(other, &self.running));
        let end = NewEvent { at: Timestamp::now(), ..self.end.clone() };
        let end =
            self.running.texts.lock().fill(end, &self.handle.known_masks(), self.end.exit_code.is_some());
        self.handle.store.queue_event(end);
    }
}
