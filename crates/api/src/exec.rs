use std::{collections::BTreeMap, time::Duration};

use crate::{CommandId, Problem, Timestamp, WindowSize, text::CappedOutput};

/// The first byte of each binary message from `/exec/stream`.
pub const STARTED_TAG: u8 = 0;
pub const STDOUT_TAG: u8 = 1;
pub const STDERR_TAG: u8 = 2;
/// Followed by how much stdin the command has taken, as eight bytes with the highest first.
pub const STDIN_OFFSET_TAG: u8 = 3;
/// Follows `STARTED_TAG` if the command can be resumed.
pub const RESUMABLE_FLAG: u8 = 1;

wire_enum! {
    pub enum NoticeKind {
        MemoryLimit,
        ProcessLimit,
        DiskLimit,
        NetworkDenied,
        /// The sandbox does not allow something, for safety. Also what a client reads for a newer kind.
        #[serde(other)]
        Refused,
    }
}

wire! {
    /// A limit or a refusal that a command met. The sandbox itself reports all but those of the network.
    #[derive(Eq)]
    pub struct Notice {
        pub kind: NoticeKind,
        /// The cause, and what to do about it.
        pub message: String,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct CommandInput {
        /// Sent as it is, so end an answer with a line end.
        #[serde(default)]
        pub text: String,
        /// Ends the command's input after `text`.
        #[serde(default)]
        pub close_stdin: bool,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct ExecRequest {
        /// The program and its arguments. No shell reads them: for one, use `["bash", "-lc", "..."]`.
        pub command: Vec<String>,
        /// By default /home/user, or the working folder of an imported image.
        pub cwd: Option<String>,
        #[serde(default)]
        pub env: BTreeMap<String, String>,
        #[serde(default)]
        pub root: bool,
        /// Text for the command's standard input.
        pub stdin: Option<String>,
        /// 600 by default; none by default on `/exec/stream`.
        pub timeout_seconds: Option<u64>,
        /// Run on a terminal of this size; all output is then stdout.
        pub tty: Option<WindowSize>,
        /// For `/exec`: how much of each stream to keep, from 256 bytes to the default of 512 KiB.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max_output_bytes: Option<usize>,
        /// For a background command: keep its input open, so that it can be sent more.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub open_stdin: bool,
    }

    pub struct ExecResult {
        /// 128 plus the signal for a killed command; 124 after a timeout.
        pub exit_code: i32,
        /// Bytes that are not UTF-8 become U+FFFD. `/exec/stream` gives exact bytes.
        pub stdout: String,
        pub stderr: String,
        /// Whether a stream was too long. It then has its start and its end, and between them a line that says so.
        pub truncated: bool,
        /// How much is left out of both streams together.
        #[serde(default)]
        pub omitted_bytes: u64,
        pub timed_out: bool,
        pub duration_millis: u64,
        #[serde(default)]
        pub notices: Vec<Notice>,
    }

    /// A command that runs in the background until it ends, is killed or its sandbox stops.
    pub struct Command {
        pub id: CommandId,
        /// Cut short if it is long.
        pub command: Vec<String>,
        pub started_at: Timestamp,
        /// Null while it runs.
        pub ended_at: Option<Timestamp>,
        /// Null while it runs, and for one that was cut off by a stop of its sandbox or a restart of pols-guest.
        pub exit_code: Option<i32>,
        pub timed_out: bool,
        /// Known once it has ended.
        #[serde(default)]
        pub notices: Vec<Notice>,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct CommandQuery {
        /// The `next_offset` of the poll before.
        pub stdout_offset: Option<u64>,
        pub stderr_offset: Option<u64>,
        /// How long to wait for new output or the end, when there is neither (600 at most).
        pub wait_seconds: Option<u64>,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct ExecStreamQuery {
        /// A random text of the client's, which makes the command resumable.
        pub resume_key: Option<String>,
        /// Resumes the command that was started with this key and the same request, after this many bytes of
        /// stdout and stderr together.
        pub output_offset: Option<u64>,
        /// Where the stdin that is sent next starts. What the command has had already is skipped.
        pub stdin_offset: Option<u64>,
    }

    pub struct CommandOutput {
        pub command: Command,
        pub stdout: OutputPiece,
        pub stderr: OutputPiece,
        /// Whether the command has ended and this is the last of its output.
        pub finished: bool,
    }

    pub struct OutputPiece {
        /// Bytes that are not UTF-8 become U+FFFD.
        pub text: String,
        pub next_offset: u64,
        /// How much came before `text` that was asked for but is no longer kept.
        pub skipped_bytes: u64,
    }


    /// A text message to `/exec/stream`, after the opening `ExecRequest`. Binary messages are stdin.
    #[serde(tag = "type", rename_all = "snake_case")]
    pub enum ExecControl {
        CloseStdin,
        Resize(WindowSize),
        /// Of a resumable command: this many bytes of stdout and stderr together have arrived.
        Ack { output_offset: u64 },
    }

    /// The one text message from `/exec/stream`, which is also its last.
    #[serde(tag = "type", rename_all = "snake_case")]
    pub enum ExecEnd {
        Exit {
            exit_code: i32,
            timed_out: bool,
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            notices: Vec<Notice>,
        },
        Error(Problem),
    }
}

impl ExecResult {
    /// With no timeout and no notices.
    pub fn new(exit_code: i32, stdout: CappedOutput, stderr: CappedOutput, duration: Duration) -> Self {
        let ((stdout, from_stdout), (stderr, from_stderr)) = (stdout.finish(), stderr.finish());
        Self {
            exit_code,
            stdout,
            stderr,
            truncated: from_stdout + from_stderr > 0,
            omitted_bytes: from_stdout + from_stderr,
            timed_out: false,
            duration_millis: u64::try_from(duration.as_millis()).unwrap_or(u64::MAX),
            notices: Vec::new(),
        }
    }
}

#[macro_export]
macro_rules! exec_endpoints {
    ($declare:ident) => { $declare! {
        /// Run a command and wait for its result
        ///
        /// An exit code other than zero is a result, not an error. Hanging up kills the command.
        exec(sb: Path<str>, request: Json<ExecRequest>) -> Json<ExecResult> {
            route: POST "/sandboxes/{sb}/exec", tag: commands, reply: "The command has ended",
            who: Controller, scope: Commands, by: commands.exec,
            seconds: request.timeout_seconds.unwrap_or(limits::EXEC_DEFAULT_TIMEOUT_SECONDS),
        }

        /// Run a command over a WebSocket
        ///
        /// Send an `ExecRequest` as text, then stdin as binary and `ExecControl` as text. Binary comes back
        /// whose first byte is 0 once it has started, 1 for stdout or 2 for stderr, then one `ExecEnd` as text.
        /// With `resume_key`, a client that loses its connection can go on where it was.
        exec_stream(sb: Path<str>, query: Query<ExecStreamQuery>) -> Socket {
            route: GET "/sandboxes/{sb}/exec/stream", tag: commands, reply: "A WebSocket",
            who: Controller, scope: Commands, by: socket_adapter,
        }

        /// List the background commands
        list_commands(sb: Path<str>) -> List<Command> {
            route: GET "/sandboxes/{sb}/commands", tag: commands, reply: "Oldest first",
            who: Controller, scope: Commands, by: commands.list_commands,
        }

        /// Start a command in the background
        ///
        /// It has no timeout unless one is given, and outlives a restart of the server.
        start_command(sb: Path<str>, request: Json<ExecRequest>) -> Created<Command> {
            route: POST "/sandboxes/{sb}/commands", tag: commands, reply: "The command has started",
            who: Controller, scope: Commands, by: commands.start_command,
        }

        /// Poll a background command's state and output
        poll_command(
            sb: Path<str>, command: Path<CommandId>, query: Query<CommandQuery>
        ) -> Json<CommandOutput> {
            route: GET "/sandboxes/{sb}/commands/{command}", tag: commands,
            reply: "Its output from the offsets on",
            who: Controller, scope: Commands, by: commands.poll_command,
            seconds: query.wait_seconds.unwrap_or(0),
        }

        /// Send input to a background command that was started with `open_stdin`
        send_to_command(sb: Path<str>, command: Path<CommandId>, input: Json<CommandInput>) -> Json<Command> {
            route: POST "/sandboxes/{sb}/commands/{command}/stdin", tag: commands, reply: "The input is queued",
            who: Controller, scope: Commands, by: commands.send_to_command,
        }

        /// Kill a background command and all that it started
        kill_command(sb: Path<str>, command: Path<CommandId>) -> Json<Command> {
            route: DELETE "/sandboxes/{sb}/commands/{command}", tag: commands, reply: "The command has ended",
            who: Controller, scope: Commands, by: commands.kill_command,
        }
    } };
}
