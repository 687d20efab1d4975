//! Background commands. The guest has their output while it runs. The database has the end of it afterwards.

use std::{collections::HashSet, time::Duration};

use bytes::Bytes;
use pols_api::{
    Command, CommandId, CommandInput, CommandOutput, CommandQuery, ExecRequest, OutputPiece, Status, limits,
};
use pols_channel::proto;
use pols_store as store;
use pols_store::{commands::Tail, sandboxes::SandboxRow, tokens};
use pols_supervisor::guest;

use crate::{
    Actor, Error, Result, WaitTime,
    authz::operations::Operation,
    detached::detached,
    sessions::exec::{Commands, checked_start, size_of_request},
    with_input_of,
};

impl Commands {
    /// It has no timeout unless the request gives one.
    pub async fn start_command(&self, actor: &Actor, sandbox: &str, request: ExecRequest) -> Result<Command> {
        let (commands, actor, sandbox) = (self.clone(), actor.clone(), sandbox.to_owned());
        // The command runs whether or not the caller waits, so it must be followed in any case.
        let bytes = size_of_request(&request);
        let start = async move { commands.start_in_background(&actor, &sandbox, request).await };
        detached(with_input_of(bytes, start)).await
    }

    async fn start_in_background(
        &self,
        actor: &Actor,
        sandbox: &str,
        mut request: ExecRequest,
    ) -> Result<Command> {
        let actor = &actor.running(Operation::StartCommand, &request).await?;
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::StartCommand, sandbox).await?;
        let stdin = request.stdin.take().unwrap_or_default();
        check_stdin(&stdin)?;
        let open_stdin = std::mem::take(&mut request.open_stdin);
        if open_stdin {
            self.supervisor.running(&sandbox)?.require_current_guest().await?;
        }
        let (id, start) = (CommandId::from_entropy(tokens::random()), checked_start(request, &sandbox)?);
        let mut guest = permit.client(&sandbox).await?;
        // Dropped at the end of this call, from when on the guest is polled.
        let _follower = self.follow_command(&permit, &sandbox, &id, &start, stdin.as_bytes()).await?;
        let new =
            proto::NewCommand { id: id.to_string(), start: Some(start), stdin: stdin.into(), open_stdin };
        self.command(&sandbox, guest::reply(guest.start_command(new)).await?)
    }

    pub async fn send_to_command(
        &self,
        actor: &Actor,
        sandbox: &str,
        id: &CommandId,
        input: CommandInput,
    ) -> Result<Command> {
        let actor = &self.acting_on(actor, sandbox, id).await?;
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::SendToCommand, sandbox).await?;
        let CommandInput { text, close_stdin } = input;
        check_stdin(&text)?;
        let (mut guest, handle) = (permit.client(&sandbox).await?, self.supervisor.running(&sandbox)?);
        // Before it is sent, so that watchers are never shown its echo.
        let event = handle.command_input(id, text.as_bytes(), permit.event(id.as_str()));
        let input = proto::CommandInput { id: id.to_string(), data: text.into(), close_stdin };
        let store = self.store.clone();
        let sent = detached(async move {
            let sent = guest::reply(guest.send_to_command(input)).await;
            if let Some(detail) = guest::if_done(event.detail.clone())(&sent) {
                store.queue_event(store::events::NewEvent { detail, ..event });
            }
            sent
        });
        self.command(&sandbox, sent.await?)
    }

    /// Oldest first.
    pub async fn list_commands(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Command>> {
        let (_, sandbox) = self.authz.permit_on(actor, Operation::ReadCommands, sandbox).await?;
        let mut commands = store::commands::list_background(&mut self.store.read(), &sandbox.id).await?;
        if sandbox.status == Status::Running {
            let listed = guest::reply(
                self.supervisor.connection(&sandbox).await?.client().list_commands(proto::Empty {}),
            )
            .await?;
            let live = listed
                .commands
                .into_iter()
                .map(|one| self.command(&sandbox, one))
                .collect::<Result<Vec<_>>>()?;
            let ids: HashSet<&CommandId> = live.iter().map(|command| &command.id).collect();
            commands.retain(|stored| !ids.contains(&stored.id));
            commands.extend(live);
        }
        commands.sort_by_key(|command| command.started_at);
        Ok(commands)
    }

    pub async fn poll_command(
        &self,
        actor: &Actor,
        sandbox: &str,
        id: &CommandId,
        query: CommandQuery,
    ) -> Result<CommandOutput> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::ReadCommands, sandbox).await?;
        let wait: Duration = WaitTime::new(query.wait_seconds)?.0;
        let (stdout_offset, stderr_offset) =
            (query.stdout_offset.unwrap_or(0), query.stderr_offset.unwrap_or(0));
        let wait_millis = wait.as_millis().try_into().unwrap_or(u32::MAX);
        let read = proto::CommandRead { id: id.to_string(), stdout_offset, stderr_offset, wait_millis };
        let polling = async {
            let mut guest = self.supervisor.connection(&sandbox).await?.client();
            guest::reply_within(wait + guest::REPLY_TIMEOUT, guest.read_command(read)).await
        };
        let polled = tokio::select! {
        polled = polling => polled,
        reason = permit.watch_revocation()? => return Err(reason),
        };
        let output = match polled {
            Ok(output) => output,
            Err(error) => {
                let (command, [stdout, stderr]) = self.stored_command(&sandbox, id, error).await?;
                let (stdout, stderr) =
                    (stored_piece(stdout, stdout_offset), stored_piece(stderr, stderr_offset));
                return Ok(CommandOutput { command, stdout, stderr, finished: true });
            }
        };
        let state = output.command.unwrap_or_default();
        let (stdout, stderr) = (piece(output.stdout, stdout_offset), piece(output.stderr, stderr_offset));
        let finished = state.exit.is_some()
            && stdout.next_offset >= state.stdout_bytes
            && stderr.next_offset >= state.stderr_bytes;
        Ok(CommandOutput { command: self.command(&sandbox, state)?, stdout, stderr, finished })
    }

    /// Kills it and all that it started.
    pub async fn kill_command(&self, actor: &Actor, sandbox: &str, id: &CommandId) -> Result<Command> {
        let actor = &self.acting_on(actor, sandbox, id).await?;
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::KillCommand, sandbox).await?;
        let killed = async {
            let (mut guest, which) =
                (permit.client(&sandbox).await?, proto::CommandRef { id: id.to_string() });
            let killing = async move { guest::reply(guest.kill_command(which)).await };
            self.command(&sandbox, permit.perform(killing, guest::if_done(id.to_string())).await?)
        };
        match killed.await {
            Err(error) => Ok(self.stored_command(&sandbox, id, error).await?.0),
            killed => killed,
        }
    }

    /// Names the command for whoever must approve the call.
    async fn acting_on(&self, actor: &Actor, sandbox: &str, id: &CommandId) -> Result<Actor> {
        let handle = self.supervisor.handle(&self.authz.find_for(actor, sandbox).await?.id);
        let line = handle.and_then(|handle| handle.command_line(id));
        Ok(actor.with_object(line.unwrap_or_else(|| id.to_string())))
    }

    /// For a command that the guest could not be asked about, for the reason `error`.
    async fn stored_command(
        &self,
        sandbox: &SandboxRow,
        id: &CommandId,
        error: Error,
    ) -> Result<(Command, [Tail; 2])> {
        match store::commands::find_background(&mut self.store.read(), &sandbox.id, id).await? {
            Some(stored) if stored.0.ended_at.is_some() => Ok(stored),
            Some(_) if sandbox.desired_state == pols_api::DesiredState::Paused => Err(error),
            // Its guest is away, or its end is about to be stored.
            Some(_) => Err(guest::silent()),
            None => Err(error),
        }
    }

    fn command(&self, sandbox: &SandboxRow, reported: proto::Command) -> Result<Command> {
        let exit = reported.exit.as_ref();
        let notices = exit.and_then(|exit| Some(self.supervisor.handle(&sandbox.id)?.notices(exit)));
        Ok(Command {
            id: reported.id.parse().map_err(|_| guest::malformed())?,
            command: reported.command,
            started_at: reported.started_unix_millis.into(),
            ended_at: reported.ended_unix_millis.map(Into::into),
            exit_code: exit.map(|exit| exit.code),
            timed_out: exit.is_some_and(|exit| exit.timed_out),
            notices: notices.unwrap_or_default(),
        })
    }
}

fn check_stdin(text: &str) -> Result<()> {
    if text.len() > limits::BACKGROUND_STDIN_BYTES {
        let kib = limits::BACKGROUND_STDIN_BYTES >> 10;
        return Err(Error::invalid(format!(
            "A background command takes {kib} KiB of stdin at a time. Write more to a file first."
        )));
    }
    Ok(())
}

pub(super) fn piece(reported: Option<proto::OutputPiece>, asked_offset: u64) -> OutputPiece {
    let proto::OutputPiece { offset, data } =
        reported.unwrap_or(proto::OutputPiece { offset: asked_offset, data: Default::default() });
    OutputPiece {
        text: String::from_utf8_lossy(&data).into_owned(),
        next_offset: offset.saturating_add(data.len() as u64),
        skipped_bytes: offset.saturating_sub(asked_offset),
    }
}

fn stored_piece(tail: Tail, asked_offset: u64) -> OutputPiece {
    let start = tail.end_offset.saturating_sub(tail.data.len() as u64);
    let offset = asked_offset.clamp(start, tail.end_offset);
    let data = Bytes::from(tail.data).slice((offset - start) as usize..);
    piece(Some(proto::OutputPiece { offset, data }), asked_offset)
}
