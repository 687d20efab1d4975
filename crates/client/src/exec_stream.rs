//! A command with exact bytes both ways, which goes on across a restart of the server or a break in the network.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use bytes::Bytes;
use pols_api::{
    ErrorCode, ExecControl, ExecEnd, ExecRequest, ExecStreamQuery, RESUMABLE_FLAG, STARTED_TAG, STDERR_TAG,
    STDIN_OFFSET_TAG, STDOUT_TAG, WindowSize, limits,
};
use tokio::{sync::mpsc, task::JoinHandle};
use tokio_tungstenite::tungstenite::handshake::client::generate_key;

use crate::{
    Client, Error, Result, Socket,
    socket::{Received, Receiver, Sender},
};

const PIECE_BYTES: usize = 64 << 10;
/// Output is acknowledged whenever this much more has arrived.
const ACK_BYTES: u64 = 256 << 10;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const PAUSE_POLL: Duration = Duration::from_secs(1);
const RESUME_TIMEOUT: Duration = Duration::from_secs(limits::EXEC_DETACH_SECONDS as u64);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ExecEvent {
    Stdout(Bytes),
    Stderr(Bytes),
    /// The last event.
    Exit {
        exit_code: i32,
        timed_out: bool,
        notices: Vec<pols_api::Notice>,
    },
}

/// Input after the command's end is dropped.
#[derive(Debug, Clone)]
pub struct ExecInput(mpsc::Sender<Input>);

/// Dropping it kills the command.
#[derive(Debug)]
pub struct ExecOutput {
    events: mpsc::Receiver<Result<ExecEvent>>,
    relay: JoinHandle<()>,
}

#[derive(Debug, Clone)]
enum Input {
    Stdin(Bytes),
    Control(ExecControl),
}

struct Attached {
    sender: Sender,
    receiver: Receiver,
    is_resumable: bool,
}

/// All that a new socket needs to go on where the last one ended.
struct Relay {
    client: Client,
    sandbox: String,
    request: ExecRequest,
    /// `None` for a request with its own stdin, which cannot be resumed.
    key: Option<String>,
    output_offset: u64,
    /// Of the first byte of `unacknowledged`.
    stdin_offset: u64,
    unacknowledged: VecDeque<u8>,
    stdin_is_closed: bool,
    size: Option<WindowSize>,
}

impl Client {
    /// Runs a command with exact bytes both ways. Write and read concurrently, as with any pipe.
    pub async fn run_command(&self, sandbox: &str, request: &ExecRequest) -> Result<(ExecInput, ExecOutput)> {
        let mut relay = Relay {
            client: self.clone(),
            sandbox: sandbox.to_owned(),
            request: request.clone(),
            key: None,
            output_offset: 0,
            stdin_offset: 0,
            unacknowledged: VecDeque::new(),
            stdin_is_closed: false,
            size: None,
        };
        let socket = relay.start().await?;
        let ((input, inputs), (sender, events)) = (mpsc::channel(1), mpsc::channel(1));
        let relay = tokio::spawn(async move {
            let last = relay.run(socket, inputs, &sender).await;
            let _ = sender.send(last).await;
        });
        Ok((ExecInput(input), ExecOutput { events, relay }))
    }
}

impl Relay {
    /// A command is never sent twice, unless the server has refused it.
    async fn start(&mut self) -> Result<Attached> {
        self.key = self.request.stdin.is_none().then(generate_key);
        loop {
            let socket = self.open(false).await?;
            match self.begin(socket).await {
                // The request may have arrived, and then the command runs.
                Err(lost) if self.key.is_some() && lost.is_transient() && lost.code().is_none() => {
                    return self.resume().await.map_err(|error| {
                        if error.code() == Some(ErrorCode::NotFound) { lost } else { error }
                    });
                }
                Err(refusal) => self.client.until_answered(refusal).await?,
                attached => return attached,
            }
        }
    }

    async fn resume(&self) -> Result<Attached> {
        let mut deadline = Instant::now() + RESUME_TIMEOUT;
        loop {
            match async { self.begin(self.open(true).await?).await }.await {
                Err(error) if error.may_pass() && Instant::now() < deadline => {
                    tokio::time::sleep(RETRY_PAUSE).await
                }
                Err(error) if error.code() == Some(ErrorCode::NotRunning) && self.outlasts_pause().await => {
                    deadline = Instant::now() + RESUME_TIMEOUT;
                }
                outcome => return outcome,
            }
        }
    }

    /// Waits while the sandbox is paused, and says whether its processes are still there.
    async fn outlasts_pause(&self) -> bool {
        loop {
            tokio::time::sleep(PAUSE_POLL).await;
            match self.client.get_sandbox(&self.sandbox, 0).await {
                Ok(sandbox) if !sandbox.status.is_within_pause() => {
                    return sandbox.status == pols_api::Status::Running;
                }
                Err(error) if !error.may_pass() => return false,
                _ => {}
            }
        }
    }

    async fn open(&self, resuming: bool) -> Result<Socket> {
        let query = ExecStreamQuery {
            resume_key: self.key.clone(),
            output_offset: resuming.then_some(self.output_offset),
            stdin_offset: resuming.then_some(self.stdin_offset),
        };
        self.client.exec_stream(&self.sandbox, &query).await
    }

    async fn begin(&self, Socket { sender, mut receiver }: Socket) -> Result<Attached> {
        sender.json(&self.request).await;
        match receiver.next().await? {
            Received::Json(ExecEnd::Error(refusal)) => Err(refusal.into()),
            Received::Bytes(first) if first.first() == Some(&STARTED_TAG) => {
                Ok(Attached { sender, receiver, is_resumable: first.get(1) == Some(&RESUMABLE_FLAG) })
            }
            _ => Err(self.client.not_pols("it did not say that the command had started".to_owned())),
        }
    }

    /// Returns the exit.
    async fn run(
        mut self,
        mut socket: Attached,
        mut inputs: mpsc::Receiver<Input>,
        events: &mpsc::Sender<Result<ExecEvent>>,
    ) -> Result<ExecEvent> {
        loop {
            match self.relay(&mut socket, &mut inputs, events).await {
                // The old socket stays open until then, since closing it would be hanging up.
                Err(error) if socket.is_resumable && error.may_pass() => socket = self.resume().await?,
                outcome => return outcome,
            }
        }
    }

    async fn relay(
        &mut self,
        socket: &mut Attached,
        inputs: &mut mpsc::Receiver<Input>,
        events: &mpsc::Sender<Result<ExecEvent>>,
    ) -> Result<ExecEvent> {
        let mut outgoing = self.inputs_to_repeat();
        let (mut acknowledged, mut incoming) = (self.output_offset, None);
        loop {
            if socket.is_resumable && self.output_offset >= acknowledged + ACK_BYTES {
                acknowledged = self.output_offset;
                outgoing.push_front(Input::Control(ExecControl::Ack { output_offset: acknowledged }));
            }
            let takes_input = outgoing.is_empty()
                && self.unacknowledged.len() + PIECE_BYTES <= limits::EXEC_STDIN_WINDOW_BYTES;
            tokio::select! {
                Some(input) = inputs.recv(), if takes_input => {
                    self.remember(&input, socket.is_resumable);
                    outgoing.push_back(input);
                }
                () = send(&socket.sender, outgoing.front()), if !outgoing.is_empty() => drop(outgoing.pop_front()),
                Ok(place) = events.reserve(), if incoming.is_some() => incoming.take().map_or((), |event| place.send(Ok(event))),
                received = socket.receiver.next(), if incoming.is_none() => match received? {
                    Received::Bytes(message) => incoming = self.receive(&message),
                    Received::Json(ExecEnd::Exit { exit_code, timed_out, notices }) => {
                        return Ok(ExecEvent::Exit { exit_code, timed_out, notices });
                    }
                    Received::Json(ExecEnd::Error(problem)) => return Err(problem.into()),
                },
                else => return std::future::pending().await,
            }
        }
    }

    fn inputs_to_repeat(&mut self) -> VecDeque<Input> {
        let stdin = self
            .unacknowledged
            .make_contiguous()
            .chunks(PIECE_BYTES)
            .map(|piece| Input::Stdin(Bytes::copy_from_slice(piece)));
        let controls = self
            .size
            .map(ExecControl::Resize)
            .into_iter()
            .chain(self.stdin_is_closed.then_some(ExecControl::CloseStdin));
        stdin.chain(controls.map(Input::Control)).collect()
    }

    fn remember(&mut self, input: &Input, is_resumable: bool) {
        match input {
            Input::Stdin(data) if is_resumable => self.unacknowledged.extend(&data[..]),
            Input::Control(ExecControl::CloseStdin) => self.stdin_is_closed = true,
            Input::Control(ExecControl::Resize(size)) => self.size = Some(*size),
            _ => {}
        }
    }

    fn receive(&mut self, message: &Bytes) -> Option<ExecEvent> {
        let (tag, data) = (*message.first()?, message.slice(1..));
        if tag == STDIN_OFFSET_TAG {
            let taken = u64::from_be_bytes(data[..].try_into().ok()?).saturating_sub(self.stdin_offset);
            self.stdin_offset +=
                self.unacknowledged.drain(..taken.min(self.unacknowledged.len() as u64) as usize).len()
                    as u64;
        }
        let event = match tag {
            STDOUT_TAG => ExecEvent::Stdout,
            STDERR_TAG => ExecEvent::Stderr,
            _ => return None,
        };
        self.output_offset += data.len() as u64;
        Some(event(data))
    }
}

/// Cancel-safe, since a piece is one message.
async fn send(sender: &Sender, input: Option<&Input>) {
    match input {
        Some(Input::Stdin(data)) => sender.bytes(data.clone()).await,
        Some(Input::Control(control)) => sender.json(control).await,
        None => {}
    }
}

impl ExecInput {
    pub async fn write(&self, mut data: Bytes) {
        while !data.is_empty() {
            let _ = self.0.send(Input::Stdin(data.split_to(data.len().min(PIECE_BYTES)))).await;
        }
    }

    pub async fn close_stdin(&self) {
        let _ = self.0.send(Input::Control(ExecControl::CloseStdin)).await;
    }

    pub async fn resize(&self, size: WindowSize) {
        let _ = self.0.send(Input::Control(ExecControl::Resize(size))).await;
    }
}

impl ExecOutput {
    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<ExecEvent> {
        self.events
            .recv()
            .await
            .unwrap_or_else(|| Err(Error::Invalid("The command has already ended.".to_owned())))
    }
}

impl Drop for ExecOutput {
    fn drop(&mut self) {
        self.relay.abort();
    }
}
