//! Running a command to its end, and what every way of running one shares.

use std::time::{Duration, Instant};

use futures::StreamExt;
use pols_api::{CommandId, ExecRequest, ExecResult, ExecStreamQuery, limits, text::CappedOutput};
use pols_channel::proto;
use pols_masking::Credential;
use pols_store as store;
use pols_store::{Store, commands::NewCommand, sandboxes::SandboxRow};
use pols_supervisor::{
    Supervisor,
    commands::{CommandLog, Follower},
    guest,
};

use crate::{
    Actor, Error, Result,
    authz::{Authz, operations::Operation, permit::Permit},
    sessions::{
        exec_stream::{ExecInput, ExecOutput, ExecSession},
        session::Session,
        system_commands::refuse_system_commands,
    },
    validate,
};

/// How long after its timeout a guest may take to report a command's end.
const TIMEOUT_GRACE: Duration = Duration::from_secs(30);
/// Linux refuses a longer argument.
const ARGUMENT_BYTES: usize = 128 << 10;
const COMMAND_BYTES: usize = 512 << 10;

/// Commands in the foreground and in the background.
#[derive(Clone)]
pub struct Commands {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
    pub(crate) attachments: super::exec_stream::Attachments,
}

impl Commands {
    /// Runs a command to its end and keeps the start and the end of its output.
    pub async fn exec(&self, actor: &Actor, sandbox: &str, mut request: ExecRequest) -> Result<ExecResult> {
        let timeout =
            Duration::from_secs(*request.timeout_seconds.get_or_insert(limits::EXEC_DEFAULT_TIMEOUT_SECONDS));
        let max_bytes = request.max_output_bytes.take().unwrap_or(limits::EXEC_OUTPUT_BYTES);
        let (least, most) = (limits::EXEC_MIN_OUTPUT_BYTES, limits::EXEC_OUTPUT_BYTES);
        if !(least..=most).contains(&max_bytes) {
            return Err(Error::invalid(format!("max_output_bytes must be from {least} to {most}.")));
        }
        let started = Instant::now();
        let ExecSession { streams, attachment: killed_on_hang_up, .. } =
            self.exec_stream(actor, sandbox, request, ExecStreamQuery::default()).await?;
        let Session { input, mut output, ended } = streams;
        let _ = input.send(ExecInput::CloseStdin).await;
        let collected = async {
            let (mut stdout, mut stderr) = (CappedOutput::new(max_bytes), CappedOutput::new(max_bytes));
            loop {
                match output.next().await.ok_or_else(guest::lost)?? {
                    ExecOutput::Stdout(data) => stdout.push(&data),
                    ExecOutput::Stderr(data) => stderr.push(&data),
                    ExecOutput::StdinOffset(_) => {}
                    ExecOutput::Exit { code, timed_out, notices } => {
                        let result = ExecResult::new(code, stdout, stderr, started.elapsed());
                        return Ok(ExecResult { timed_out, notices, ..result });
                    }
                }
            }
        };
        tokio::select! {
            result = collected => result,
            () = killed_on_hang_up.handle.sleep_while_running(timeout + TIMEOUT_GRACE) => Err(guest::lost()),
            reason = ended => Err(reason),
        }
    }

    /// Stores the command's row and its start. `stdin` is the input that came with the request.
    pub(super) async fn follow_command(
        &self,
        permit: &Permit<'_>,
        sandbox: &SandboxRow,
        id: &CommandId,
        command: &proto::ExecStart,
        stdin: &[u8],
    ) -> Result<Follower> {
        let handle = self.supervisor.running(sandbox)?;
        let masks = self.supervisor.mask_variables(sandbox, Credential::among(&command.env)).await?;
        let log = CommandLog::new(
            permit.event(""),
            id.clone(),
            command,
            &handle.folder_of(&command.cwd),
            stdin,
            &masks,
        );
        let words = (permit.operation == Operation::StartCommand)
            .then(|| pols_channel::first_words(&command.command));
        let mut tx = self.store.begin().await?;
        let start_id = store::events::insert(&mut tx, &log.start).await?;
        let row = NewCommand {
            id,
            sandbox: &sandbox.id,
            start_id,
            on_terminal: command.tty.is_some(),
            background: words.as_deref(),
        };
        if !store::commands::insert(&mut tx, row).await? {
            return Err(Error::conflict(
                "A command is running under this resume_key. Give output_offset to resume it, or use a new key.",
            ));
        }
        permit.commit_recorded(tx).await?;
        Ok(handle.follow_command(log, start_id, permit.step.clone()))
    }
}

pub(super) fn size_of_request(request: &ExecRequest) -> usize {
    let texts =
        request.command.iter().chain(request.env.keys()).chain(request.env.values()).chain(&request.stdin);
    texts.map(|text| text.len() + 1).sum()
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
    // Whoever takes one of these has removed it by now.
    if request.max_output_bytes.is_some() {
        return Err(Error::invalid(
            "max_output_bytes is only for a command whose result is waited for. Leave it out.",
        ));
    }
    if request.open_stdin {
        return Err(Error::invalid("open_stdin is only for a background command. Leave it out."));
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
        ..Default::default()
    })
}
