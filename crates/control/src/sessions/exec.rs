//! Running commands.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::StreamExt;
use pols_api::{CommandId, ExecRequest, ExecResult, WindowSize, limits};
use pols_channel::{
    proto,
    proto::{exec_input::Input, exec_output::Output},
};
use pols_masking::Credential;
use pols_store::{Store, sandboxes::SandboxRow};
use pols_supervisor::{
    Supervisor,
    commands::{CommandLog, Follower},
    guest,
    guest::pieces,
};

use crate::{
    Actor, Error, Result,
    authz::{Authz, operations::Operation, permit::Permit},
    sessions::{session::Session, system_commands::refuse_system_commands},
    validate,
};

/// How long after its timeout a guest may take to report a command's end.
const TIMEOUT_GRACE: Duration = Duration::from_secs(30);
/// Linux refuses a longer argument.
const ARGUMENT_BYTES: usize = 128 << 10;
const COMMAND_BYTES: usize = 512 << 10;

pub enum ExecInput {
    Stdin(Bytes),
    CloseStdin,
    Resize(WindowSize),
}

pub enum ExecOutput {
    Stdout(Bytes),
    Stderr(Bytes),
    Exit { code: i32, timed_out: bool },
}

/// Commands in the foreground and in the background.
#[derive(Clone)]
pub struct Commands {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
}

impl Commands {
    /// Runs a command to its end and keeps the start of its output.
    pub async fn exec(&self, actor: &Actor, sandbox: &str, mut request: ExecRequest) -> Result<ExecResult> {
        let timeout =
            Duration::from_secs(*request.timeout_seconds.get_or_insert(limits::EXEC_DEFAULT_TIMEOUT_SECONDS));
        let started = Instant::now();
        let Session { input, mut output, ended } = self.exec_stream(actor, sandbox, request).await?;
        let _ = input.send(ExecInput::CloseStdin).await;

        let collected = async {
            let (mut stdout, mut stderr) = (Capped::default(), Capped::default());
            loop {
                match output.next().await.ok_or_else(guest::lost)?? {
                    ExecOutput::Stdout(data) => stdout.push(&data),
                    ExecOutput::Stderr(data) => stderr.push(&data),
                    ExecOutput::Exit { code, timed_out } => {
                        return Ok(ExecResult {
                            exit_code: code,
                            truncated: stdout.truncated || stderr.truncated,
                            stdout: stdout.into_text(),
                            stderr: stderr.into_text(),
                            timed_out,
                            duration_millis: u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX),
                        });
                    }
                }
            }
        };
        tokio::select! {
            result = tokio::time::timeout(timeout + TIMEOUT_GRACE, collected) => result.map_err(|_| guest::lost())?,
            reason = ended => Err(reason),
        }
    }

    /// Starts a command. It is killed, with all that it started, if its output is dropped early.
    pub async fn exec_stream(
        &self,
        actor: &Actor,
        sandbox: &str,
        mut request: ExecRequest,
    ) -> Result<Session<ExecInput, ExecOutput>> {
        let actor = &actor.running(Operation::Exec, &request).await?;
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::Exec, sandbox).await?;
        let stdin = request.stdin.take().map(Bytes::from);
        let start = checked_start(request, &sandbox)?;
        let guest = self.supervisor.connection(&sandbox).await?;
        let ended = permit.watch_revocation()?;
        let mut follower = self
            .follow_command(&permit, &sandbox, &start, stdin.as_deref().unwrap_or_default(), None)
            .await?;
        // A terminal echoes what a person types.
        let keeps_output = start.tty.is_none();

        let running = follower.running();
        let given = stdin.into_iter().flat_map(pieces).map(Input::Stdin);
        let (input, requests) = guest::requests(
            [Input::Start(start)].into_iter().chain(given).collect(),
            move |input| match input {
                ExecInput::Stdin(data) => {
                    running.was_given(&data);
                    pieces(data).map(Input::Stdin).collect()
                }
                ExecInput::CloseStdin => vec![Input::CloseStdin(proto::Empty {})],
                ExecInput::Resize(size) => vec![Input::Resize(validate::window(size))],
            },
        );
        let requests = requests.map(|input| proto::ExecInput { input: Some(input) });
        let replies = guest::reply(guest.client().exec(requests)).await?;
        let mut convert = move |output| match output {
            Output::Stdout(data) => {
                follower.printed(if keeps_output { &data } else { &[] });
                ExecOutput::Stdout(data)
            }
            Output::Stderr(data) => {
                follower.printed(&data);
                ExecOutput::Stderr(data)
            }
            Output::Exit(exit) => {
                follower.exited(exit.code);
                ExecOutput::Exit { code: exit.code, timed_out: exit.timed_out }
            }
        };
        let output = replies.filter_map(move |reply| {
            std::future::ready(
                reply.map(|reply| reply.output.map(&mut convert)).map_err(Into::into).transpose(),
            )
        });
        Ok(Session { input, output: output.boxed(), ended })
    }

    /// Records that the command starts. `stdin` is the input that came with the request.
    pub(super) async fn follow_command(
        &self,
        permit: &Permit<'_>,
        sandbox: &SandboxRow,
        command: &proto::ExecStart,
        stdin: &[u8],
        background_id: Option<CommandId>,
    ) -> Result<Follower> {
        let handle = self.supervisor.running(sandbox)?;
        let masks = self.supervisor.mask_variables(sandbox, Credential::among(&command.env)).await?;
        let log = CommandLog::new(permit.event(""), command, stdin, background_id, &masks);
        let event_id = permit.commit_event(self.store.begin().await?, log.start.clone()).await?;
        Ok(handle.follow_command(log, event_id))
    }
}

pub(crate) fn checked_start(request: ExecRequest, sandbox: &SandboxRow) -> Result<proto::ExecStart> {
    if request.command.first().is_none_or(String::is_empty) {
        return Err(Error::invalid(
            r#"The command is empty. Give a program and its arguments, such as ["ls", "-l"]."#,
        ));
    }
    for argument in &request.command {
        validate::no_nul("An argument", argument)?;
    }
    if request.command.iter().any(|argument| argument.len() >= ARGUMENT_BYTES)
        || request.command.iter().map(|argument| argument.len() + 4).sum::<usize>() > COMMAND_BYTES
    {
        return Err(Error::invalid(format!(
            "The command is too long: an argument may have {} KiB, and all together {} KiB. Pass large input on stdin.",
            ARGUMENT_BYTES >> 10,
            COMMAND_BYTES >> 10
        )));
    }
    if sandbox.no_root {
        refuse_system_commands(&request.command)?;
    }
    let cwd = request.cwd.unwrap_or_default();
    validate::path("cwd", &cwd)?;
    validate::env(&request.env)?;
    if request
        .timeout_seconds
        .is_some_and(|seconds| !(1..=limits::EXEC_MAX_TIMEOUT_SECONDS).contains(&seconds))
    {
        return Err(Error::invalid(format!(
            "The timeout must be from 1 to {} seconds.",
            limits::EXEC_MAX_TIMEOUT_SECONDS
        )));
    }
    Ok(proto::ExecStart {
        command: request.command,
        cwd,
        env: request.env.into_iter().collect(),
        root: request.root,
        timeout_millis: request.timeout_seconds.unwrap_or(0) * 1000,
        tty: request.tty.map(validate::window),
    })
}

/// The first `EXEC_OUTPUT_BYTES` of a stream.
#[derive(Default)]
struct Capped {
    bytes: Vec<u8>,
    truncated: bool,
}

impl Capped {
    fn push(&mut self, data: &[u8]) {
        let room = limits::EXEC_OUTPUT_BYTES - self.bytes.len();
        self.truncated |= data.len() > room;
        self.bytes.extend_from_slice(&data[..data.len().min(room)]);
    }

    fn into_text(self) -> String {
        // A decoder that is told of more to come holds back a character whose end is missing.
        let mut decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        let mut text =
            String::with_capacity(decoder.max_utf8_buffer_length(self.bytes.len()).unwrap_or_default());
        let _ = decoder.decode_to_string(&self.bytes, &mut text, !self.truncated);
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cut_falls_between_characters() {
        for room in 0..3 {
            let mut output = Capped::default();
            output.push(&vec![b'a'; limits::EXEC_OUTPUT_BYTES - room]);
            output.push("語".as_bytes());
            assert!(output.truncated);
            assert_eq!(output.into_text(), "a".repeat(limits::EXEC_OUTPUT_BYTES - room));
        }
    }

    #[test]
    fn a_character_split_across_reads_survives_and_a_stray_byte_is_replaced() {
        let mut output = Capped::default();
        "🙂".bytes().chain([0xFF]).for_each(|byte| output.push(&[byte]));
        assert_eq!(output.into_text(), "🙂\u{FFFD}");
    }
}
