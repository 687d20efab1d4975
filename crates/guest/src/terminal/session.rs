//! One terminal: its shell, its screen and its viewers.

use std::collections::HashMap;
use std::future::pending;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use bytes::Bytes;
use pols_channel::proto::terminal_input::Input;
use pols_channel::proto::terminal_output::Output as Message;
use pols_channel::proto::{TerminalInput, TerminalOutput};
use rustix::process::Signal;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, timeout, timeout_at};
use tonic::{Status, Streaming};

use super::flood::{Flood, Show};
use super::screen::Screen;
use super::tap::Feed;
use super::viewer::{Change, Viewer};
use crate::error::Result;
use crate::lock;
use crate::process::{ExitTime, Output, Pipe, Process, Size};

const MAX_VIEWERS: usize = 128;
/// The screen model trims its scrollback only between reads, and each byte can add a row.
const READ_BYTES: usize = 4 << 10;
const READS_PER_TURN: u8 = 16;
/// Acknowledgements travel behind typed input, so a long paste must not hold up the stream.
const MAX_TYPED_AHEAD_BYTES: u32 = 2 << 20;
const HANG_UP_GRACE: Duration = Duration::from_secs(2);

pub struct Session {
    state: Mutex<State>,
    /// Closes when the shell is gone, even while viewers linger.
    pty: Weak<Pipe>,
    keyboard: mpsc::UnboundedSender<(Bytes, Sender, OwnedSemaphorePermit)>,
    /// Bounds `keyboard`, in bytes.
    keyboard_room: Arc<Semaphore>,
    viewer_advanced: Notify,
    hang_up: Notify,
    recorded: Feed,
}

#[derive(PartialEq)]
enum Sender {
    Viewer,
    /// The screen model, which answers a program's queries.
    Screen,
    /// pols, with a prompt for a coding agent.
    Host,
}

struct State {
    screen: Screen,
    viewers: HashMap<u64, (Viewer, Arc<Notify>)>,
    viewers_so_far: u64,
    exit_code: Option<i32>,
}

impl Session {
    /// The future drives the terminal, and gives the shell's exit code. `admits_keys` runs whenever
    /// a viewer types.
    pub fn start<F: Future<Output = bool>>(
        mut shell: Process,
        pty: Arc<Pipe>,
        size: Size,
        recorded: Feed,
        admits_keys: impl Fn() -> F,
    ) -> (Arc<Self>, impl Future<Output = i32>) {
        let (keyboard, mut typed) = mpsc::unbounded_channel::<(Bytes, _, _)>();
        let state =
            State { screen: Screen::new(size), viewers: HashMap::new(), viewers_so_far: 0, exit_code: None };
        let session = Arc::new(Self {
            state: Mutex::new(state),
            pty: Arc::downgrade(&pty),
            keyboard,
            keyboard_room: Arc::new(Semaphore::new(MAX_TYPED_AHEAD_BYTES as usize)),
            viewer_advanced: Notify::new(),
            hang_up: Notify::new(),
            recorded,
        });
        let running = |session: Arc<Self>| async move {
            let exit_time = ExitTime::default();
            let showing = session.show(Output::new(pty.clone(), &exit_time));
            let supervising = async {
                let code = session.wait_for(&mut shell).await;
                exit_time.send_replace(Some(Instant::now()));
                code
            };
            let typing = async {
                while let Some((data, sender, _room)) = typed.recv().await {
                    if sender == Sender::Viewer && pols_channel::is_typing(&data) && !admits_keys().await {
                        continue;
                    }
                    let _ = pty.write_all(&data).await;
                }
                pending().await
            };
            tokio::select! {
                (code, ()) = async { tokio::join!(supervising, showing) } => code,
                never = typing => never,
            }
        };
        (session.clone(), running(session))
    }

    /// As when a window is closed: jobs end with the shell, unless they ran under `nohup`.
    pub fn hang_up(&self) {
        self.hang_up.notify_one();
    }

    /// Nothing is typed while the program leaves much input unread.
    pub fn type_in(&self, keys: &str) {
        self.try_to_send(keys.to_owned().into(), Sender::Host);
    }

    pub fn text(&self) -> Vec<String> {
        lock(&self.state).screen.text()
    }

    fn try_to_send(&self, data: Bytes, sender: Sender) {
        if let Ok(room) = self.keyboard_room.clone().try_acquire_many_owned(cost(&data)) {
            let _ = self.keyboard.send((data, sender, room));
        }
    }

    pub fn finish(&self, exit_code: i32) {
        let mut state = lock(&self.state);
        state.exit_code = Some(exit_code);
        self.recorded.end();
        state.viewers.values().for_each(|(_, wake)| wake.notify_one());
    }

    async fn wait_for(&self, shell: &mut Process) -> i32 {
        tokio::select! {
            code = shell.wait() => return code,
            () = self.hang_up.notified() => shell.signal_group(Signal::HUP),
        }
        match timeout(HANG_UP_GRACE, shell.wait()).await {
            Ok(code) => code,
            Err(_) => shell.kill().await,
        }
    }

    async fn show(&self, mut output: Output) {
        let (mut flood, mut reads) = (Flood::default(), 0u8);
        loop {
            let data = match flood.next_unless_quiet(output.next(READ_BYTES)).await {
                Some(Some(data)) => data,
                quiet_or_ended => {
                    if flood.end() {
                        lock(&self.state).for_each_viewer(Viewer::skip_to_screen_and_scrollback);
                    }
                    if quiet_or_ended.is_some() { return } else { continue }
                }
            };
            self.draw(&data, flood.add(data.len(), Instant::now()));
            // Keys and acknowledgements get their turn, however fast the output comes.
            reads = reads.wrapping_add(1);
            if reads % READS_PER_TURN == 0 {
                tokio::task::yield_now().await;
            }
            while let Some(deadline) = self.pause_until() {
                let _ = timeout_at(deadline, self.viewer_advanced.notified()).await;
            }
        }
    }

    fn draw(&self, data: &[u8], show: Show) {
        let mut state = lock(&self.state);
        let drawn = state.screen.feed(data);
        if !drawn.for_viewers.is_empty() {
            self.recorded.write(state.screen.size(), &drawn.for_viewers);
        }
        match show {
            Show::Output if !drawn.for_viewers.is_empty() => {
                state.broadcast(Change::Data(drawn.for_viewers.into()));
            }
            Show::Screen => state.for_each_viewer(Viewer::skip_to_screen),
            Show::Output | Show::Nothing => {}
        }
        // A program that asks and never reads goes unanswered in the end.
        if !drawn.answers.is_empty() {
            self.try_to_send(drawn.answers.into(), Sender::Screen);
        }
    }

    /// Short of a flood, the program runs at the pace of its fastest viewer, so that one misses nothing. Viewers that
    /// have fallen behind do not count, and with none left it runs freely.
    fn pause_until(&self) -> Option<Instant> {
        let now = Instant::now();
        let mut state = lock(&self.state);
        let in_step =
            state.viewers.values_mut().filter_map(|(viewer, _)| viewer.is_in_step(now).then_some(viewer));
        in_step.map(|viewer| viewer.full_until()).min().flatten()
    }

    pub fn attach(
        self: Arc<Self>,
        input: Streaming<TerminalInput>,
    ) -> Result<mpsc::Receiver<Result<TerminalOutput>>> {
        let wake = Arc::new(Notify::new());
        let id = lock(&self.state).add_viewer(wake.clone())?;
        let (messages, receiver) = mpsc::channel(1);
        tokio::spawn(async move {
            tokio::select! {
                () = self.send_to_viewer(id, &wake, &messages) => {}
                () = async { self.listen_to_viewer(id, input).await; pending().await } => {}
                () = messages.closed() => {}
            }
            lock(&self.state).viewers.remove(&id);
            self.viewer_advanced.notify_one();
        });
        Ok(receiver)
    }

    async fn send_to_viewer(&self, id: u64, wake: &Notify, messages: &mpsc::Sender<Result<TerminalOutput>>) {
        while let Ok(slot) = messages.reserve().await {
            let Some(message) = lock(&self.state).next_message(id) else {
                wake.notified().await;
                continue;
            };
            self.viewer_advanced.notify_one();
            let is_last = matches!(message, Message::ExitCode(_));
            slot.send(Ok(TerminalOutput { output: Some(message) }));
            if is_last {
                return;
            }
        }
    }

    async fn listen_to_viewer(&self, id: u64, mut input: Streaming<TerminalInput>) {
        while let Ok(Some(message)) = input.message().await {
            match message.input {
                Some(Input::Data(data)) => {
                    if let Ok(room) = self.keyboard_room.clone().acquire_many_owned(cost(&data)).await {
                        let _ = self.keyboard.send((data, Sender::Viewer, room));
                    }
                }
                Some(Input::Resize(size)) => self.resize(size.into()),
                Some(Input::AckBytes(bytes)) => {
                    if let Some((viewer, wake)) = lock(&self.state).viewers.get_mut(&id) {
                        viewer.acknowledge(bytes as usize, Instant::now());
                        wake.notify_one();
                    }
                }
                Some(Input::Attach(_)) | None => {}
            }
        }
    }

    fn resize(&self, size: Size) {
        let mut state = lock(&self.state);
        if let Some(pty) = self.pty.upgrade().filter(|_| size != state.screen.size()) {
            state.screen.resize(size);
            self.recorded.write(size, "");
            state.broadcast(Change::Resize(size));
            size.apply_to(&pty);
        }
    }
}

impl State {
    fn add_viewer(&mut self, wake: Arc<Notify>) -> Result<u64> {
        if self.viewers.len() >= MAX_VIEWERS {
            return Err(Status::resource_exhausted(format!("a terminal has at most {MAX_VIEWERS} viewers")));
        }
        self.viewers_so_far += 1;
        self.viewers.insert(self.viewers_so_far, (Viewer::new(), wake));
        Ok(self.viewers_so_far)
    }

    fn broadcast(&mut self, change: Change) {
        let now = Instant::now();
        self.for_each_viewer(|viewer| viewer.push(change.clone(), now));
    }

    fn for_each_viewer(&mut self, change: impl Fn(&mut Viewer)) {
        for (viewer, wake) in self.viewers.values_mut() {
            change(viewer);
            wake.notify_one();
        }
    }

    fn next_message(&mut self, id: u64) -> Option<Message> {
        let (viewer, _) = self.viewers.get_mut(&id)?;
        let message = viewer.next_message(&self.screen, Instant::now());
        message.or(self.exit_code.filter(|_| viewer.has_been_sent_all()).map(Message::ExitCode))
    }
}

/// Even a single key takes a place in the queue.
fn cost(typed: &[u8]) -> u32 {
    typed.len().clamp(64, MAX_TYPED_AHEAD_BYTES as usize) as u32
}
