//! A command's input and output: for those who watch while it runs, and for the timeline after.

use std::{collections::HashSet, convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use pols_api::{CommandId, RunningCommand, SandboxId, Timestamp};
use pols_channel::proto::ExecStart;

use super::{
    BRIEF_CHARS, Entry, Restricted,
    text::{KEPT_BYTES, command_line, end_of_output, spelled_out, start_of_input},
};
use crate::{
    Control, Result,
    access::Permit,
    files,
    live::Live,
    masking::{Credential, Masks},
    sandboxes::SandboxRow,
    takeover::Desk,
};

const SHOWN_COMMANDS: usize = 8;
const ANNOUNCE_PAUSE: Duration = Duration::from_millis(250);
const ECHOED: &str = "(The output repeats the command's input, which watchers do not see.)";
const PRIVATE: &[u8] = b"\n(Output during a private entry is left out.)\n";

pub(crate) struct Running {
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

/// Adds the command's end to the timeline when it is dropped.
pub(crate) struct Follower {
    control: Control,
    live: Arc<Live>,
    running: Arc<Running>,
    end: Entry,
}

impl Control {
    /// Records that the command starts. `stdin` is the input that came with the request.
    pub(crate) async fn follow_command(
        &self,
        permit: &Permit<'_>,
        sandbox: &SandboxRow,
        command: &ExecStart,
        stdin: Option<&[u8]>,
        background_id: Option<&CommandId>,
    ) -> Result<Follower> {
        self.mask_variables(sandbox, &command.env.clone().into_iter().collect()).await?;
        let masks = self.known_masks(&sandbox.id);
        let root = if command.root { "(root) " } else { "" };
        let id = background_id.map(|id| format!(" ({id})")).unwrap_or_default();
        let line = format!("{root}{}{id}", command_line(&command.command, &masks));
        let brief = line
            .char_indices()
            .nth(BRIEF_CHARS)
            .map_or_else(|| line.clone(), |(end, _)| format!("{}…", &line[..end]));
        let mut texts = Texts { line: Some(brief), keeps_stdin: command.tty.is_none(), ..Texts::default() };
        texts.add_stdin(stdin.unwrap_or_default());

        let blank = permit.entry("");
        let cwd = Some(spelled_out(&masks.apply(&files::absolute(&command.cwd))));
        let start = texts.fill(Entry { detail: line, cwd, ..blank.clone() }, &masks, false);
        let event_id = permit.commit_entry(self.store.begin().await?, start).await?;
        let end = Entry { operation: "command.exit".to_owned(), start_id: Some(event_id), ..blank };
        let running =
            Arc::new(Running { event_id, background_id: background_id.cloned(), texts: texts.into() });
        let live = self.live.get(&sandbox.id).unwrap_or_default();
        live.observed.lock().commands.push(running.clone());
        live.output_arrived.notify_one();
        Ok(Follower { control: self.clone(), live, running, end })
    }

    /// The latest few, newest first.
    pub(super) fn running_commands(&self, sandbox: &SandboxId, sees_input: bool) -> Vec<RunningCommand> {
        let masks = self.known_masks(sandbox);
        let shown = |running: &Arc<Running>| {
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
        self.commands_in(sandbox).iter().rev().take(SHOWN_COMMANDS).map(shown).collect()
    }

    pub(crate) fn background_line(&self, sandbox: &SandboxId, id: &CommandId) -> Option<String> {
        let commands = self.commands_in(sandbox);
        commands.iter().find(|running| running.background_id.as_ref() == Some(id))?.texts.lock().line.clone()
    }

    /// So that the end of a command that is still running does not bring its text back.
    pub(super) fn redact_running(&self, sandbox: &SandboxId, event_id: u64) {
        for running in self.commands_in(sandbox).iter().filter(|running| running.event_id == event_id) {
            running.texts.lock().line = None;
        }
    }

    fn commands_in(&self, sandbox: &SandboxId) -> Vec<Arc<Running>> {
        self.live.read(sandbox, |observed| observed.commands.clone())
    }
}

pub(crate) async fn announce_output(desk: &Desk) -> Infallible {
    loop {
        desk.live.output_arrived.notified().await;
        desk.announce();
        tokio::time::sleep(ANNOUNCE_PAUSE).await;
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

    fn fill(&self, mut entry: Entry, masks: &Masks, is_whole: bool) -> Entry {
        entry.stdin_bytes = Some(self.stdin_bytes).filter(|bytes| *bytes > 0);
        if self.line.is_none() {
            return entry;
        }
        entry.output =
            Some(end_of_output(&self.output_tail, masks, is_whole)).filter(|output| !output.is_empty());
        if !self.stdin_head.is_empty() {
            let output = if self.echoes_stdin() { entry.output.replace(ECHOED.to_owned()) } else { None };
            entry.restricted = Some(Restricted { stdin: start_of_input(&self.stdin_head, masks), output });
        }
        entry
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
        let is_private = self.live.lease.borrow().is_private();
        let tail = &mut self.running.texts.lock().output_tail;
        if !is_private {
            keep_end(tail, data);
        } else if !data.is_empty() && !tail.ends_with(PRIVATE) {
            keep_end(tail, PRIVATE);
        }
        self.live.output_arrived.notify_one();
    }

    pub fn exited(&mut self, code: i32) {
        self.end.exit_code = Some(code);
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let masks = {
            let mut observed = self.live.observed.lock();
            observed.commands.retain(|other| !Arc::ptr_eq(other, &self.running));
            observed.masks.clone().unwrap_or_default()
        };
        let end = Entry { at: Timestamp::now(), ..self.end.clone() };
        self.control.note(self.running.texts.lock().fill(end, &masks, self.end.exit_code.is_some()));
    }
}
