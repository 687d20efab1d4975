//! Runs one command and streams its output.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use pols_channel::CHUNK_BYTES;
use pols_channel::proto::exec_input::Input;
use pols_channel::proto::exec_output::Output as Event;
use pols_channel::proto::{ExecExit, ExecStart};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_stream::{Stream, StreamExt};
use tonic::Status;

use crate::account::{self, Account};
use crate::error::Result;
use crate::limits::Counters;
use crate::machine::Machine;
use crate::process::{Cgroup, ExitTime, Launch, Output, Pipe, Process, Size, Streams};
use crate::{clock, environment, privacy};

const TIMED_OUT_CODE: i32 = 124;
const END_OF_FILE_KEY: u8 = 4;

/// The last event is the exit. Dropping the receiver before then kills the command, as `kill` does.
pub fn start(
    machine: &Arc<Machine>,
    start: ExecStart,
    input: impl Stream<Item = Input> + Send + 'static,
    kill: impl Future<Output = ()> + Send + 'static,
) -> Result<mpsc::Receiver<Event>> {
    let time_limit = (start.timeout_millis > 0).then(|| Duration::from_millis(start.timeout_millis));
    let (started_unix_millis, counted) = (clock::now_unix_millis(), Counters::read(machine));
    let (mut process, Streams { input: stdin, output, errors }) =
        launch(machine, start, machine.new_cgroup())?;
    let (events, receiver) = mpsc::channel(1);
    let machine = machine.clone();
    machine.activity.send_modify(|state| state.running_commands += 1);
    tokio::spawn(async move {
        let exit_time = ExitTime::default();
        let on_pty = errors.is_none();
        // Apart from the output, so that a client that stops reading cannot put off the time limit.
        let supervise = async {
            let ended = |code| ExecExit {
                code,
                timed_out: false,
                obstacles: Counters::read(&machine).met_since(counted).map(i32::from).collect(),
                started_unix_millis,
                ended_unix_millis: clock::now_unix_millis(),
            };
            let exit = tokio::select! {
                biased;
                code = process.wait() => ended(code),
                () = clock::sleep_while_running(time_limit.unwrap_or_default()), if time_limit.is_some() => {
                    process.kill().await;
                    ExecExit { timed_out: true, ..ended(TIMED_OUT_CODE) }
                }
                () = events.closed() => ended(process.kill().await),
                () = kill => ended(process.kill().await),
            };
            exit_time.send_replace(Some(Instant::now()));
            machine.activity.send_modify(|state| state.running_commands -= 1);
            exit
        };
        let stdout = forward(Output::new(output, &exit_time), Event::Stdout, &events);
        let stderr = async {
            if let Some(errors) = errors {
                forward(Output::new(errors, &exit_time), Event::Stderr, &events).await;
            }
        };
        let (exit, (), ()) = tokio::select! {
            finished = async { tokio::join!(supervise, stdout, stderr) } => finished,
            never = async { feed(input, stdin, on_pty).await; pending().await } => never,
        };
        let _ = events.send(Event::Exit(exit)).await;
    });
    Ok(receiver)
}

pub(super) fn launch(
    machine: &Machine,
    start: ExecStart,
    cgroup: Option<Cgroup>,
) -> Result<(Process, Streams)> {
    let Some(program) = start.command.first().filter(|program| !program.is_empty()).cloned() else {
        return Err(Status::invalid_argument("the command is empty"));
    };
    if start.command.iter().any(|word| word.contains('\0')) {
        return Err(Status::invalid_argument("the command holds a NUL byte"));
    }
    privacy::refuse_during_entry(machine)?;
    let account = Account::user_or_root(machine, start.root)?;
    let cwd = match start.cwd.as_str() {
        "" => account::working_directory(machine),
        path => account::resolve(&account::home(machine), path),
    };
    let mut variables = environment::for_account(machine, &account);
    if start.tty.is_some() {
        variables.entry("TERM".into()).or_insert("xterm-256color".into());
    }
    environment::add_own(&mut variables, environment::checked(start.env)?);
    let launch = Launch { program, arguments: start.command, variables, account, cwd, cgroup };
    match start.tty {
        Some(size) => launch.on_pty(size.into()),
        None => launch.on_pipes(),
    }
}

async fn forward(mut output: Output, event: fn(Bytes) -> Event, events: &mpsc::Sender<Event>) {
    while let Some(data) = output.next(CHUNK_BYTES).await {
        if events.send(event(data)).await.is_err() {
            break;
        }
    }
    output.discard_rest();
}

async fn feed(input: impl Stream<Item = Input>, stdin: Arc<Pipe>, on_pty: bool) {
    let mut input = pin!(input.chain(tokio_stream::once(Input::CloseStdin(Default::default()))));
    let pty = on_pty.then(|| stdin.clone());
    let mut stdin = Some(stdin);
    let mut within_line = false;
    while let Some(message) = input.next().await {
        match (message, &stdin, &pty) {
            (Input::Stdin(data), Some(pipe), _) => {
                within_line = data.last().map_or(within_line, |last| !b"\r\n".contains(last));
                if pipe.write_all(&data).await.is_err() {
                    stdin = None;
                }
            }
            // A PTY cannot be half closed. The key means end of file only at the start of a line.
            (Input::CloseStdin(_), Some(_), Some(pty)) => {
                let _ = pty.write_all(&[END_OF_FILE_KEY; 2][..1 + usize::from(within_line)]).await;
                stdin = None;
            }
            (Input::CloseStdin(_), ..) => stdin = None,
            (Input::Resize(size), _, Some(pty)) => Size::from(size).apply_to(pty),
            _ => {}
        }
    }
}
