//! What is kept of a command's input and output while it runs.

use std::collections::HashSet;

use pols_api::limits;
use pols_masking::{Credential, Masks};
use pols_store::{
    commands::Tail,
    events::{BRIEF_CHARS, NewEvent, Restricted},
};

use super::{
    Stream,
    text::{KEPT_BYTES, end_of_output, start_of_input},
};

const ECHOED: &str = "(The output repeats the command's input, which watchers do not see.)";
const PRIVATE: &[u8] = b"\n(Output that may be from a private entry is left out.)\n";

#[derive(Default)]
pub(super) struct Texts {
    /// Cut short. `None` once the command's event is redacted.
    pub line: Option<String>,
    /// Its input is a person's keystrokes, and its output echoes them, so neither is kept.
    pub on_terminal: bool,
    /// Some output may have been printed during a private entry that was not seen, so none is kept.
    pub is_hidden: bool,
    /// Of each stream, for a background command. Otherwise only their lengths are kept.
    pub keeps_tails: bool,
    /// Of stdout and stderr.
    pub tails: [Tail; 2],
    stdin_bytes: u64,
    /// Some input passed through another connection or an earlier server.
    has_unseen_stdin: bool,
    stdin_head: Vec<u8>,
    stdin_tail: Vec<u8>,
    /// Both streams, as they came.
    output_tail: Vec<u8>,
}

impl Texts {
    /// `line` is the command as the timeline has it.
    pub fn new(line: Option<&str>, on_terminal: bool, is_background: bool) -> Self {
        let brief = |line: &str| {
            line.char_indices()
                .nth(BRIEF_CHARS)
                .map_or_else(|| line.to_owned(), |(end, _)| format!("{}…", &line[..end]))
        };
        Self { line: line.map(brief), on_terminal, keeps_tails: is_background, ..Self::default() }
    }

    pub fn add_stdin(&mut self, data: &[u8]) {
        self.stdin_bytes += data.len() as u64;
        if !self.on_terminal {
            let (head, rest) = data.split_at(data.len().min(KEPT_BYTES - self.stdin_head.len()));
            self.stdin_head.extend_from_slice(head);
            keep_end(&mut self.stdin_tail, rest, KEPT_BYTES);
        }
    }

    /// From the guest's own count.
    pub fn count_stdin(&mut self, total_bytes: u64) {
        self.has_unseen_stdin |= total_bytes > self.stdin_bytes;
        self.stdin_bytes = self.stdin_bytes.max(total_bytes);
    }

    /// `data` starts at `offset` of the stream. What was added before is skipped.
    pub fn add_output(&mut self, stream: Stream, offset: u64, data: &[u8], is_private: bool) {
        let tail = &mut self.tails[stream as usize];
        if offset > tail.end_offset {
            *tail = Tail { end_offset: offset, data: Vec::new() };
        }
        let known = usize::try_from(tail.end_offset - offset).unwrap_or(usize::MAX);
        let Some(data) = data.get(known..).filter(|new| !new.is_empty()) else { return };
        tail.end_offset = tail.end_offset.saturating_add(data.len() as u64);
        let is_private = is_private || self.is_hidden;
        if is_private {
            tail.data.clear();
        } else if self.keeps_tails {
            keep_end(&mut tail.data, data, limits::BACKGROUND_STORED_BYTES);
        }
        // A server in the sandbox keeps running during a private entry, and may log what is sent to it.
        match is_private {
            _ if self.on_terminal => {}
            false => keep_end(&mut self.output_tail, data, KEPT_BYTES),
            true if self.output_tail.ends_with(PRIVATE) => {}
            true => keep_end(&mut self.output_tail, PRIVATE, KEPT_BYTES),
        }
    }

    /// For those who watch while it runs.
    pub fn output_so_far(&self, masks: &Masks, sees_input: bool) -> String {
        match &self.line {
            None => String::new(),
            Some(_) if !sees_input && self.may_echo_stdin() => ECHOED.to_owned(),
            Some(_) => end_of_output(&self.output_tail, masks, false),
        }
    }

    pub fn fill(&self, mut event: NewEvent, masks: &Masks, is_whole: bool) -> NewEvent {
        event.stdin_bytes = Some(self.stdin_bytes).filter(|bytes| *bytes > 0);
        if self.line.is_none() {
            return event;
        }
        event.output =
            Some(end_of_output(&self.output_tail, masks, is_whole)).filter(|output| !output.is_empty());
        let output = if self.may_echo_stdin() { event.output.replace(ECHOED.to_owned()) } else { None };
        if !self.stdin_head.is_empty() || output.is_some() {
            event.restricted = Some(Restricted { stdin: start_of_input(&self.stdin_head, masks), output });
        }
        event
    }

    /// Whether the output may repeat a line of stdin, as `tee` does, or a word, as `jq` does.
    fn may_echo_stdin(&self) -> bool {
        if self.stdin_bytes == 0 || self.output_tail.is_empty() {
            return false;
        }
        let value = String::from_utf8_lossy(&[&self.stdin_head[..], &self.stdin_tail].concat()).into_owned();
        let output = String::from_utf8_lossy(&self.output_tail);
        self.has_unseen_stdin
            || !long_words(&value).is_disjoint(&long_words(&output))
            || Masks::new(vec![Credential { name: String::new(), value }]).occur_in(&output)
    }
}

fn long_words(text: &str) -> HashSet<&str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() >= Masks::SHORTEST_BYTES).collect()
}

fn keep_end(tail: &mut Vec<u8>, data: &[u8], max_bytes: usize) {
    tail.extend_from_slice(&data[data.len().saturating_sub(max_bytes)..]);
    tail.drain(..tail.len().saturating_sub(max_bytes));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_that_may_be_private_is_neither_shown_nor_kept() {
        let mut texts = Texts::new(Some("serve"), false, true);
        texts.add_output(Stream::Stdout, 0, b"before", false);
        texts.add_output(Stream::Stdout, 6, b"secret", true);
        texts.is_hidden = true;
        texts.add_output(Stream::Stdout, 12, b"secret", false);
        let shown = texts.output_so_far(&Masks::new(Vec::new()), true);
        assert!(shown.starts_with("before") && !shown.contains("secret"), "{shown}");
        assert_eq!((texts.tails[0].end_offset, texts.tails[0].data.len()), (18, 0));
    }
}
