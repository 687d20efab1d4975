use std::collections::BTreeMap;

use pols_api::{Command, CommandId, CommandOutput, CommandQuery, ExecRequest, ExecResult};

use crate::{
    call::{Call, Result},
    tool::{Hint, Tool, arguments},
};

/// Well short of the minute after which some clients give up.
const DEFAULT_POLL_SECONDS: u64 = 30;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "sandbox_exec",
            Hint::OpenWorld,
            "Run a command and return its exit code, stdout and stderr. Of a long stream it returns the start and \
             the end. An exit code other than zero is a result, not an error.",
            exec,
        ),
        Tool::new(
            "command_start",
            Hint::OpenWorld,
            "Start a command and return its id at once, for command_poll and command_kill. Use it for servers, \
             and for anything that may take over a minute.",
            start,
        ),
        Tool::new(
            "command_poll",
            Hint::ReadOnly,
            "Get a started command's state and its output from the offsets on, waiting if there is nothing new. \
             Repeat with each stream's next_offset until `finished` is true.",
            poll,
        ),
        Tool::new("command_kill", Hint::Destructive, "Kill a started command and all that it started.", kill),
    ]
}

arguments! {
    struct Exec {
        /// The sandbox's id or name.
        sandbox: String,
        /// The program and its arguments. No shell reads them; for one, use ["bash", "-lc", "npm test"].
        #[schema(min_items = 1)]
        command: Vec<String>,
        /// The working directory; /home/user by default.
        cwd: Option<String>,
        /// Environment variables to add.
        #[serde(default)]
        env: BTreeMap<String, String>,
        /// Run as root rather than as `user`.
        #[serde(default)]
        root: bool,
        /// Text for standard input.
        stdin: Option<String>,
        /// It is then killed, with exit code 124.
        #[schema(default = 600, minimum = 1)]
        timeout_seconds: Option<u64>,
        /// How much of each stream to return.
        #[schema(default = 524288, minimum = 256, maximum = 524288)]
        max_output_bytes: Option<usize>,
    }

    struct Start {
        /// The sandbox's id or name.
        sandbox: String,
        /// The program and its arguments. No shell reads them; for one, use ["bash", "-lc", "npm test"].
        #[schema(min_items = 1)]
        command: Vec<String>,
        /// The working directory; /home/user by default.
        cwd: Option<String>,
        /// Environment variables to add.
        #[serde(default)]
        env: BTreeMap<String, String>,
        /// Run as root rather than as `user`.
        #[serde(default)]
        root: bool,
        /// Text for standard input.
        stdin: Option<String>,
        /// It is then killed, with exit code 124. There is no limit by default.
        #[schema(minimum = 1)]
        timeout_seconds: Option<u64>,
    }

    struct Poll {
        /// The sandbox's id or name.
        sandbox: String,
        /// The id that command_start returned.
        command_id: CommandId,
        /// stdout.next_offset of the poll before.
        stdout_offset: Option<u64>,
        /// stderr.next_offset of the poll before.
        stderr_offset: Option<u64>,
        /// How long to wait for new output or the end.
        #[schema(default = 30, maximum = 600)]
        wait_seconds: Option<u64>,
    }

    struct Kill {
        /// The sandbox's id or name.
        sandbox: String,
        /// The id that command_start returned.
        command_id: CommandId,
    }
}

async fn exec(call: Call, args: Exec) -> Result<ExecResult> {
    let Exec { sandbox, command, cwd, env, root, stdin, timeout_seconds, max_output_bytes } = args;
    let request = ExecRequest {
        command,
        cwd,
        env,
        root,
        stdin,
        timeout_seconds,
        max_output_bytes,
        ..Default::default()
    };
    call.exec(&sandbox, &request).await
}

async fn start(call: Call, args: Start) -> Result<Command> {
    let Start { sandbox, command, cwd, env, root, stdin, timeout_seconds } = args;
    let request = ExecRequest { command, cwd, env, root, stdin, timeout_seconds, ..Default::default() };
    call.api(|api| api.start_command(&sandbox, &request)).await
}

async fn poll(call: Call, args: Poll) -> Result<CommandOutput> {
    let Poll { sandbox, command_id, stdout_offset, stderr_offset, wait_seconds } = args;
    let wait_seconds = wait_seconds.or(Some(DEFAULT_POLL_SECONDS));
    let query = CommandQuery { stdout_offset, stderr_offset, wait_seconds };
    call.say("Waiting for output");
    call.api(|api| api.follow_command(&sandbox, &command_id, &query)).await
}

async fn kill(call: Call, args: Kill) -> Result<Command> {
    call.api(|api| api.kill_command(&args.sandbox, &args.command_id)).await
}
