//! Shell scripts: run to their end, or started and then followed, answered and stopped.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use pols_api::{
    CommandId, CommandInput, CommandQuery, ExecRequest, ExecResult, Notice, WindowSize, limits,
    text::CappedOutput,
};

use crate::{
    call::{Call, Failure, Result, in_range},
    tool::{Hint, Tool, arguments, results},
};

const DEFAULT_OUTPUT_BYTES: u64 = 16 << 10;
/// So that two streams of control characters still fit in a result.
const MAX_OUTPUT_BYTES: u64 = 256 << 10;
/// Well short of the minute after which some clients give up.
const DEFAULT_WAIT_SECONDS: u64 = 10;
/// A command that has printed and then stays silent for this long may be asking something.
const QUIET_SECONDS: u64 = 1;
/// Keeps a command that prints without a pause from using up the key's rate limit.
const POLL_PAUSE: Duration = Duration::from_millis(100);
/// A poll that returns less has reached the end of what there is.
const FULL_PIECE_BYTES: usize = 128 << 10;
const TERMINAL: WindowSize = WindowSize { cols: 200, rows: 50 };

pub fn tools() -> Vec<Tool> {
    use Hint::{Destructive, OpenWorld, ReadOnly};
    vec![
        Tool::new(
            "shell_run",
            OpenWorld,
            "Run a script in a login shell and wait for its end. Of long output it returns the start and the end. An \
             exit code other than zero is a result, not an error. Nothing carries over to the next call but files.",
            run,
        ),
        Tool::new(
            "shell_start",
            OpenWorld,
            "Start a script that goes on running and can be sent input. It returns the first output once the script \
             ends or pauses.",
            start,
        ),
        Tool::new("shell_read", ReadOnly, "Wait for a started script's next output, or for its end.", read),
        Tool::new(
            "shell_send",
            OpenWorld,
            "Send a line of input to a started script, and return what it prints next.",
            send,
        ),
        Tool::new("shell_stop", Destructive, "Kill a started script and all that it started.", stop),
    ]
}

arguments! {
    struct Run {
        /// The sandbox's id or name.
        sandbox: String,
        /// Such as `npm test -- --run`.
        script: String,
        /// The working directory; /home/user by default.
        cwd: Option<String>,
        /// Environment variables to add.
        #[serde(default)]
        env: BTreeMap<String, String>,
        /// Text for standard input.
        stdin: Option<String>,
        /// It is then killed, with exit code 124.
        #[schema(default = 600, minimum = 1)]
        timeout_seconds: Option<u64>,
        /// How much of each stream to return.
        #[schema(default = 16384, minimum = 256, maximum = 262144)]
        max_output_bytes: Option<u64>,
        /// For an image that has no bash.
        #[schema(default = "bash")]
        shell: Option<String>,
    }

    struct Start {
        /// The sandbox's id or name.
        sandbox: String,
        /// Such as `npm run dev`.
        script: String,
        /// The working directory; /home/user by default.
        cwd: Option<String>,
        /// Environment variables to add.
        #[serde(default)]
        env: BTreeMap<String, String>,
        /// Run on a terminal, for a program that prompts or prints at once only there. All output is then stdout.
        #[serde(default)]
        tty: bool,
        /// The longest to wait for the first output.
        #[schema(default = 10, maximum = 600)]
        wait_seconds: Option<u64>,
        /// For an image that has no bash.
        #[schema(default = "bash")]
        shell: Option<String>,
    }

    struct Read {
        /// The sandbox's id or name.
        sandbox: String,
        command_id: CommandId,
        /// From the result before. Without it, the output is read from its start.
        cursor: Option<String>,
        /// The longest to wait.
        #[schema(default = 10, maximum = 600)]
        wait_seconds: Option<u64>,
        /// Wait for its end, and not only until its output pauses.
        #[serde(default)]
        until_exit: bool,
        /// How much of each stream to return.
        #[schema(default = 16384, minimum = 256, maximum = 262144)]
        max_output_bytes: Option<u64>,
    }

    struct SendLine {
        /// The sandbox's id or name.
        sandbox: String,
        command_id: CommandId,
        /// On a terminal, "\u0003" is Ctrl-C.
        text: Option<String>,
        /// Whether a line end follows the text, unless it has one.
        #[schema(default = true)]
        enter: Option<bool>,
        /// End its input afterwards.
        #[serde(default)]
        close_stdin: bool,
        /// From the result before. Without it, the output is read from its start.
        cursor: Option<String>,
        /// The longest to wait for output.
        #[schema(default = 10, maximum = 600)]
        wait_seconds: Option<u64>,
    }

    struct Stop {
        /// The sandbox's id or name.
        sandbox: String,
        command_id: CommandId,
        /// From the result before. Without it, the output is read from its start.
        cursor: Option<String>,
    }
}

results! {
    struct Progress {
        command_id: CommandId,
        running: bool,
        /// Null while it runs, and if its sandbox was stopped.
        exit_code: Option<i32>,
        stdout: String,
        stderr: String,
        /// How much of this output is left out. A line in each stream says where.
        omitted_bytes: u64,
        /// For the next call.
        cursor: String,
        notices: Vec<Notice>,
    }
}

/// What to read of a started command, and for how long.
struct Reading {
    offsets: [u64; 2],
    wait: Duration,
    until_exit: bool,
    max_bytes: usize,
}

impl Reading {
    fn new(cursor: Option<&str>, wait_seconds: Option<u64>) -> Result<Self> {
        let offsets = cursor.map_or(Some([0; 2]), |cursor| {
            let (stdout, stderr) = cursor.split_once(':')?;
            Some([stdout.parse().ok()?, stderr.parse().ok()?])
        });
        let seconds = in_range(
            "wait_seconds",
            wait_seconds.unwrap_or(DEFAULT_WAIT_SECONDS),
            0..=limits::WAIT_MAX_SECONDS,
        )?;
        Ok(Self {
            offsets: offsets.ok_or_else(|| {
                Failure::new("cursor is not valid. Copy it from the result before, or leave it out.")
            })?,
            wait: Duration::from_secs(seconds),
            until_exit: false,
            max_bytes: output_bytes(None)?,
        })
    }

    async fn follow(mut self, call: &Call, sandbox: &str, id: &CommandId) -> Result<Progress> {
        call.say("Waiting for output");
        let (deadline, mut has_printed) = (Instant::now() + self.wait, false);
        let mut streams = [(); 2].map(|()| CappedOutput::new(self.max_bytes));
        let last = loop {
            let left = deadline.saturating_duration_since(Instant::now()).as_secs_f64().ceil() as u64;
            let wait_seconds =
                Some(if has_printed && !self.until_exit { left.min(QUIET_SECONDS) } else { left });
            let [stdout_offset, stderr_offset] = self.offsets.map(Some);
            let query = CommandQuery { stdout_offset, stderr_offset, wait_seconds };
            let polled = call.api(|api| api.follow_command(sandbox, id, &query)).await?;
            let pieces = [&polled.stdout, &polled.stderr];
            for (stream, piece) in streams.iter_mut().zip(pieces) {
                stream.skip(piece.skipped_bytes);
                stream.push(piece.text.as_bytes());
            }
            self.offsets = pieces.map(|piece| piece.next_offset);
            let longest = polled.stdout.text.len().max(polled.stderr.text.len());
            // What an ended command has left is bounded, so it is read to its end.
            let is_late = left == 0 && polled.command.ended_at.is_none();
            if polled.finished || longest == 0 || is_late {
                break polled;
            }
            has_printed = true;
            if longest < FULL_PIECE_BYTES {
                tokio::time::sleep(POLL_PAUSE).await;
            }
        };
        let [(stdout, from_stdout), (stderr, from_stderr)] = streams.map(CappedOutput::finish);
        Ok(Progress {
            command_id: last.command.id,
            running: !last.finished,
            exit_code: last.command.exit_code,
            stdout: plain(&stdout),
            stderr: plain(&stderr),
            omitted_bytes: from_stdout.saturating_add(from_stderr),
            cursor: format!("{}:{}", self.offsets[0], self.offsets[1]),
            notices: last.command.notices,
        })
    }
}

/// Without a terminal's colours and carriage returns. The library would drop tabs too, and all that follows an
/// escape with no end.
fn plain(output: &str) -> String {
    let lines = output.replace("\r\n", "\n").replace('\r', "\n");
    let line =
        |line: &str| line.split('\t').map(strip_ansi_escapes::strip_str).collect::<Vec<_>>().join("\t");
    lines.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

fn output_bytes(asked: Option<u64>) -> Result<usize> {
    let range = limits::EXEC_MIN_OUTPUT_BYTES as u64..=MAX_OUTPUT_BYTES;
    Ok(in_range("max_output_bytes", asked.unwrap_or(DEFAULT_OUTPUT_BYTES), range)? as usize)
}

fn in_shell(
    shell: Option<String>,
    script: String,
    cwd: Option<String>,
    env: BTreeMap<String, String>,
) -> ExecRequest {
    let command = vec![shell.unwrap_or_else(|| "bash".into()), "-lc".into(), script];
    ExecRequest { command, cwd, env, ..ExecRequest::default() }
}

async fn run(call: Call, args: Run) -> Result<ExecResult> {
    let Run { sandbox, script, cwd, env, stdin, timeout_seconds, max_output_bytes, shell } = args;
    let max_output_bytes = Some(output_bytes(max_output_bytes)?);
    call.exec(
        &sandbox,
        &ExecRequest { stdin, timeout_seconds, max_output_bytes, ..in_shell(shell, script, cwd, env) },
    )
    .await
}

async fn start(call: Call, args: Start) -> Result<Progress> {
    let Start { sandbox, script, cwd, env, tty, wait_seconds, shell } = args;
    let reading = Reading::new(None, wait_seconds)?;
    let request =
        ExecRequest { tty: tty.then_some(TERMINAL), open_stdin: true, ..in_shell(shell, script, cwd, env) };
    let id = call.api(|api| api.start_command(&sandbox, &request)).await?.id;
    let followed = reading.follow(&call, &sandbox, &id).await;
    followed.map_err(|failure| failure.after(&format!("It has started as {id}, but cannot be read.")))
}

async fn read(call: Call, args: Read) -> Result<Progress> {
    let reading = Reading::new(args.cursor.as_deref(), args.wait_seconds)?;
    let reading =
        Reading { until_exit: args.until_exit, max_bytes: output_bytes(args.max_output_bytes)?, ..reading };
    reading.follow(&call, &args.sandbox, &args.command_id).await
}

async fn send(call: Call, args: SendLine) -> Result<Progress> {
    let SendLine { sandbox, command_id, text, enter, close_stdin, cursor, wait_seconds } = args;
    let reading = Reading::new(cursor.as_deref(), wait_seconds)?;
    let enter = enter.unwrap_or(text.is_some() || !close_stdin);
    let mut text = text.unwrap_or_default();
    if enter && !text.ends_with('\n') {
        text.push('\n');
    }
    let input = CommandInput { text, close_stdin };
    call.api(|api| api.send_to_command(&sandbox, &command_id, &input)).await?;
    let followed = reading.follow(&call, &sandbox, &command_id).await;
    followed.map_err(|failure| failure.after("It was sent, but the output cannot be read."))
}

async fn stop(call: Call, args: Stop) -> Result<Progress> {
    let reading = Reading::new(args.cursor.as_deref(), None)?;
    call.api(|api| api.kill_command(&args.sandbox, &args.command_id)).await?;
    reading.follow(&call, &args.sandbox, &args.command_id).await
}
