//! The buffers between a foreground command and whichever call is attached to it.
//!
//! Offsets count bytes from the command's start: one for stdin, and one for stdout and stderr together.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use pols_channel::proto::ExecExit;
use pols_channel::proto::exec_input::Input;
use pols_channel::proto::exec_output::Output as Event;
use pols_channel::{CHUNK_BYTES, EXEC_OUTPUT_WINDOW_BYTES};
use tokio::sync::{Notify, mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::Status;

use crate::error::Result;

/// Small writes are joined past this many, so that their number is bounded too.
const SEPARATE_PIECES: usize = 64;
/// More than a caller may leave unacknowledged, so that its acknowledgements never wait behind its stdin.
const STDIN_WINDOW_BYTES: u64 = 2 << 20;

#[derive(Clone)]
pub struct Buffers(watch::Sender<State>);

#[derive(Default)]
struct State {
    is_resumable: bool,
    /// Each with the offset of its first byte, from the first that is not wholly acknowledged.
    output: VecDeque<(u64, Piece)>,
    output_end: u64,
    exit: Option<ExecExit>,
    input: VecDeque<Input>,
    stdin_received: u64,
    stdin_taken: u64,
    /// Counts the calls that have attached. Only the latest is served.
    call: u64,
    is_attached: bool,
    /// No call will come, so output is dropped.
    is_abandoned: bool,
}

struct Piece {
    is_stderr: bool,
    data: Vec<u8>,
}

/// How far one call has been served.
struct Cursor {
    call: u64,
    output: u64,
    stdin: u64,
}

impl Buffers {
    pub fn new(is_resumable: bool) -> Self {
        Self(watch::Sender::new(State { is_resumable, ..State::default() }))
    }

    pub fn is_resumable(&self) -> bool {
        self.0.borrow().is_resumable
    }

    pub fn stdin_bytes(&self) -> u64 {
        self.0.borrow().stdin_received
    }

    /// What the calls send, for the command. It lasts until it is dropped.
    pub fn stdin(&self) -> impl Stream<Item = Input> + use<> {
        let (sender, receiver) = mpsc::channel(1);
        let buffers = self.clone();
        tokio::spawn(async move {
            while let Ok(place) = sender.reserve().await {
                tokio::select! {
                    () = buffers.until(|state| !state.input.is_empty()) => {}
                    () = sender.closed() => return,
                }
                buffers.0.send_modify(|state| {
                    if let Some(input) = state.take_input() {
                        place.send(input);
                    }
                });
            }
        });
        ReceiverStream::new(receiver)
    }

    /// Returns once there is room for more.
    pub async fn push_output(&self, event: Event) {
        self.0.send_modify(|state| state.push_output(event));
        self.until(|state| {
            let window = if state.is_resumable { EXEC_OUTPUT_WINDOW_BYTES } else { CHUNK_BYTES as u64 };
            state.output_end - state.output_start() <= window
        })
        .await;
    }

    /// Takes over from any earlier call. The last event is the exit.
    pub fn attach(
        &self,
        input: impl Stream<Item = Input> + Send + Unpin + 'static,
        output_offset: u64,
        stdin_offset: u64,
    ) -> Result<mpsc::Receiver<Event>> {
        let state = self.0.borrow();
        if state.is_abandoned
            || !(state.output_start()..=state.output_end).contains(&output_offset)
            || stdin_offset > state.stdin_received
        {
            return Err(Status::out_of_range(
                "the command cannot be resumed from there: its client was away too long, or gave a wrong offset",
            ));
        }
        let cursor = Cursor { call: state.call + 1, output: output_offset, stdin: stdin_offset };
        drop(state);
        self.0.send_modify(|state| {
            (state.call, state.is_attached) = (cursor.call, true);
            state.acknowledge(output_offset);
        });
        let ((events, receiver), buffers, call) = (mpsc::channel(1), self.clone(), cursor.call);
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = buffers.until(|state| state.call != call) => {}
                () = events.closed() => {}
                () = buffers.send_output(cursor, &events) => {}
                () = buffers.receive_input(input, stdin_offset) => {}
            }
            buffers.0.send_modify(|state| state.is_attached &= state.call != call);
        });
        Ok(receiver)
    }

    /// Also drops the output of a command that has ended, once nobody can come for it.
    pub async fn kill_when_abandoned(self, detach_timeout: Duration, kill: Arc<Notify>) {
        loop {
            self.until(|state| !state.is_attached).await;
            let is_done = |state: &State| state.is_abandoned || (state.exit.is_some() && !state.is_resumable);
            let attached = self.until(|state| state.is_attached || is_done(state));
            let is_overdue = tokio::select! {
                biased;
                () = attached => false,
                () = crate::clock::sleep_while_running(detach_timeout) => true,
            };
            if is_overdue || is_done(&self.0.borrow()) {
                self.abandon();
                return kill.notify_one();
            }
        }
    }

    pub fn abandon(&self) {
        self.0.send_modify(|state| (state.is_abandoned, state.output) = (true, VecDeque::new()));
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        let _ = self.0.subscribe().wait_for(holds).await;
    }

    async fn send_output(&self, mut cursor: Cursor, events: &mpsc::Sender<Event>) {
        let mut changes = self.0.subscribe();
        loop {
            let next = changes.borrow_and_update().next_event(&mut cursor);
            let Some(event) = next else {
                let _ = changes.changed().await;
                continue;
            };
            let is_exit = matches!(event, Event::Exit(_));
            if events.send(event).await.is_err() || is_exit {
                return;
            }
            self.0.send_if_modified(|state| !state.is_resumable && state.acknowledge(cursor.output));
        }
    }

    /// Never returns, since a call that has sent all its input still takes output.
    async fn receive_input(&self, mut input: impl Stream<Item = Input> + Unpin, mut offset: u64) {
        while let Some(message) = input.next().await {
            self.0.send_modify(|state| state.receive(message, &mut offset));
            self.until(|state| state.stdin_received - state.stdin_taken <= STDIN_WINDOW_BYTES).await;
        }
        // A resumable command's input may go on in the next call.
        self.0.send_modify(|state| {
            state.input.extend((!state.is_resumable).then(|| Input::CloseStdin(Default::default())))
        });
        std::future::pending().await
    }
}

impl State {
    fn output_start(&self) -> u64 {
        self.output.front().map_or(self.output_end, |(offset, _)| *offset)
    }

    fn push_output(&mut self, event: Event) {
        let (is_stderr, data) = match event {
            Event::Stdout(data) => (false, data),
            Event::Stderr(data) => (true, data),
            Event::Exit(exit) => return self.exit = Some(exit),
            Event::StdinOffset(_) => return,
        };
        let (offset, is_crowded) = (self.output_end, self.output.len() >= SEPARATE_PIECES);
        self.output_end += data.len() as u64;
        match self.output.back_mut() {
            _ if self.is_abandoned => {}
            Some((_, last))
                if is_crowded
                    && last.is_stderr == is_stderr
                    && last.data.len() + data.len() <= CHUNK_BYTES =>
            {
                last.data.extend_from_slice(&data);
            }
            _ => self.output.push_back((offset, Piece { is_stderr, data: data.into() })),
        }
    }

    /// Says whether that freed anything.
    fn acknowledge(&mut self, offset: u64) -> bool {
        let whole = self.output.partition_point(|(start, piece)| start + piece.data.len() as u64 <= offset);
        self.output.drain(..whole).len() > 0
    }

    fn next_event(&self, cursor: &mut Cursor) -> Option<Event> {
        if self.is_resumable && self.stdin_taken > cursor.stdin {
            cursor.stdin = self.stdin_taken;
            return Some(Event::StdinOffset(cursor.stdin));
        }
        let at =
            self.output.partition_point(|(start, piece)| start + piece.data.len() as u64 <= cursor.output);
        let Some((start, piece)) = self.output.get(at) else { return self.exit.clone().map(Event::Exit) };
        let data =
            bytes::Bytes::copy_from_slice(&piece.data[cursor.output.saturating_sub(*start) as usize..]);
        cursor.output = start + piece.data.len() as u64;
        Some(if piece.is_stderr { Event::Stderr(data) } else { Event::Stdout(data) })
    }

    /// `offset` is that of the call's next byte of stdin.
    fn receive(&mut self, message: Input, offset: &mut u64) {
        match message {
            Input::Stdin(data) => {
                let known = (self.stdin_received - *offset).min(data.len() as u64);
                *offset += data.len() as u64;
                self.stdin_received = self.stdin_received.max(*offset);
                self.input.extend(
                    Some(data.slice(known as usize..)).filter(|new| !new.is_empty()).map(Input::Stdin),
                );
            }
            Input::OutputOffset(acknowledged) => _ = self.acknowledge(acknowledged),
            // A repeat replaces what is queued, so that neither can pile up. The first end of stdin keeps its place.
            Input::CloseStdin(_)
                if self.input.iter().any(|queued| matches!(queued, Input::CloseStdin(_))) => {}
            Input::CloseStdin(_) => self.input.push_back(message),
            Input::Resize(_) => {
                self.input.retain(|queued| !matches!(queued, Input::Resize(_)));
                self.input.push_back(message);
            }
            Input::Start(_) | Input::Attach(_) => {}
        }
    }

    fn take_input(&mut self) -> Option<Input> {
        let input = self.input.pop_front()?;
        if let Input::Stdin(data) = &input {
            self.stdin_taken += data.len() as u64;
        }
        Some(input)
    }
}
