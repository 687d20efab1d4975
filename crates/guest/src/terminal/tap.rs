//! A copy of every terminal's output, for the host to record.
//!
//! It is no viewer: it never holds a program back, and never replays a screen. So a recording holds
//! only what was written while its call was open, and of a flood only the latest lines.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use pols_channel::CHUNK_BYTES;
use pols_channel::proto::{Terminal, TerminalActivity};
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;

use crate::error::Result;
use crate::lock;
use crate::machine::Machine;
use crate::process::Size;

const BURST_BYTES: usize = 1 << 20;
const BYTES_PER_SECOND: f64 = 32_768.0;
const BATCH_INTERVAL: Duration = Duration::from_millis(50);
/// Terminals that have ended wait here too, so this bounds what a host that does not read can cost.
const MAX_TRACKS: usize = 2 * super::MAX_TERMINALS;

/// Leads to the latest call, if that is still open.
#[derive(Default)]
pub struct Tap(Mutex<Weak<Recorder>>);

/// One terminal's way into the tap.
pub struct Feed {
    tap: Arc<Tap>,
    id: String,
}

struct Recorder {
    machine: Arc<Machine>,
    tracks: Mutex<Vec<Track>>,
    wake: Notify,
}

struct Track {
    terminal: Terminal,
    size: Size,
    text: String,
    skipped_bytes: usize,
    ended: bool,
    has_news: bool,
    budget_bytes: usize,
    allowed_at: Instant,
}

impl Tap {
    pub fn feed(self: &Arc<Self>, id: &str) -> Feed {
        Feed { tap: self.clone(), id: id.to_owned() }
    }

    pub fn record(&self, machine: Arc<Machine>) -> mpsc::Receiver<Result<TerminalActivity>> {
        let recorder = Arc::new(Recorder { machine, tracks: Mutex::default(), wake: Notify::new() });
        *lock(&self.0) = Arc::downgrade(&recorder);
        let (messages, receiver) = mpsc::channel(1);
        tokio::spawn(async move {
            let sending = async {
                loop {
                    recorder.wake.notified().await;
                    for message in recorder.take() {
                        let _ = messages.send(Ok(message)).await;
                    }
                    tokio::time::sleep(BATCH_INTERVAL).await;
                }
            };
            tokio::select! {
                () = sending => {}
                () = messages.closed() => {}
            }
        });
        receiver
    }
}

impl Feed {
    /// An empty text tells of a new size.
    pub fn write(&self, size: Size, text: &str) {
        self.with_track(Some(size), |track| track.push(size, text));
    }

    pub fn end(&self) {
        self.with_track(None, |track| track.ended = true);
    }

    /// Makes the track if there is none and its size is given.
    fn with_track(&self, size: Option<Size>, change: impl FnOnce(&mut Track)) {
        let Some(recorder) = lock(&self.tap.0).upgrade() else { return };
        let mut tracks = lock(&recorder.tracks);
        let is_ours = |track: &Track| track.terminal.id == self.id && !track.ended;
        if let Some(size) = size.filter(|_| !tracks.iter().any(is_ours) && tracks.len() < MAX_TRACKS) {
            let state = recorder.machine.activity.borrow();
            let terminal = state.terminals.iter().find(|terminal| terminal.id == self.id).cloned();
            let unnamed = || Terminal { id: self.id.clone(), name: String::new() };
            tracks.push(Track::new(terminal.unwrap_or_else(unnamed), size));
        }
        if let Some(track) = tracks.iter_mut().find(|track| is_ours(track)) {
            change(track);
            track.has_news = true;
            recorder.wake.notify_one();
        }
    }
}

impl Recorder {
    fn take(&self) -> Vec<TerminalActivity> {
        let (mut tracks, now) = (lock(&self.tracks), Instant::now());
        let messages = tracks.iter_mut().filter(|track| track.has_news).flat_map(|track| track.take(now));
        let messages = messages.collect();
        tracks.retain(|track| !track.ended);
        messages
    }
}

impl Track {
    fn new(terminal: Terminal, size: Size) -> Self {
        Self {
            terminal,
            size,
            text: String::new(),
            skipped_bytes: 0,
            ended: false,
            has_news: false,
            budget_bytes: BURST_BYTES,
            allowed_at: Instant::now(),
        }
    }

    fn push(&mut self, size: Size, text: &str) {
        self.size = size;
        self.text += text;
        if self.text.len() > BURST_BYTES {
            self.keep_last(BURST_BYTES / 2);
        }
    }

    /// Cuts where a line begins if it can, since that is outside any escape sequence.
    fn keep_last(&mut self, bytes: usize) {
        if self.text.len() > bytes {
            let least = self.text.ceil_char_boundary(self.text.len() - bytes);
            let cut = least + self.text[least..].find('\n').map_or(0, |end| end + 1);
            self.text.drain(..cut);
            self.skipped_bytes += cut;
        }
    }

    fn take(&mut self, now: Instant) -> Vec<TerminalActivity> {
        let earned = (now - self.allowed_at).as_secs_f64() * BYTES_PER_SECOND;
        let budget = BURST_BYTES.min(self.budget_bytes.saturating_add(earned as usize));
        self.keep_last(budget);
        let text = std::mem::take(&mut self.text);
        (self.budget_bytes, self.allowed_at, self.has_news) = (budget - text.len(), now, false);

        let (mut messages, mut rest) = (Vec::new(), text.as_str());
        while messages.is_empty() || !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(CHUNK_BYTES));
            messages.push(TerminalActivity {
                terminal: Some(self.terminal.clone()),
                size: Some(self.size.into()),
                skipped_bytes: std::mem::take(&mut self.skipped_bytes) as u64,
                text: piece.to_owned(),
                ended: self.ended && rest.is_empty(),
            });
        }
        messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_to_its_latest_lines_and_every_byte_is_accounted_for() {
        let size = Size { cols: 80, rows: 24 };
        let mut track = Track::new(Terminal::default(), size);
        let (start, lines) = (track.allowed_at, "é flood\r\n".repeat(40_000));
        let mut sent = Vec::new();
        for round in 1..=20 {
            track.push(size, &lines);
            track.push(size, "$ ");
            sent.extend(track.take(start + round * BATCH_INTERVAL));
        }
        let kept: usize = sent.iter().map(|message| message.text.len()).sum();
        let skipped: u64 = sent.iter().map(|message| message.skipped_bytes).sum();
        assert!(kept <= BURST_BYTES + BYTES_PER_SECOND as usize);
        assert_eq!(kept + skipped as usize, 20 * (lines.len() + 2));
        let last = &sent.last().unwrap().text;
        assert!(last.starts_with("é flood") && last.ends_with("flood\r\n$ "));
    }
}
