//! Background commands. They and their output live in the guest, so they outlast the server.

use std::time::Duration;

use pols_api::{Command, CommandId, CommandOutput, CommandQuery, ExecRequest, OutputPiece, limits};
use pols_channel::proto;
use pols_store::tokens;
use pols_supervisor::{
    commands::{Follower, KEPT_BYTES},
    guest,
};

use crate::{
    Actor, Error, Result, WaitTime,
    authz::operations::Operation,
    detached::detached,
    sessions::exec::{Commands, checked_start},
};

impl Commands {
    /// It has no timeout unless the request gives one.
    pub async fn start_command(
        &self,
        actor: &Actor,
        sandbox: &str,
        mut request: ExecRequest,
    ) -> Result<Command> {
        let actor = &actor.running(Operation::StartCommand, &request).await?;
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::StartCommand, sandbox).await?;
        let stdin = request.stdin.take().unwrap_or_default();
        if stdin.len() > limits::BACKGROUND_STDIN_BYTES {
            let kib = limits::BACKGROUND_STDIN_BYTES >> 10;
            return Err(Error::invalid(format!(
                "A background command takes {kib} KiB of stdin. Write more to a file first."
            )));
        }
        let (id, start) = (CommandId::from_entropy(tokens::random()), checked_start(request, &sandbox)?);
        let mut guest = permit.client(&sandbox).await?;
        let follower =
            self.follow_command(&permit, &sandbox, &start, stdin.as_bytes(), Some(id.clone())).await?;
        let new = proto::NewCommand { id: id.to_string(), start: Some(start), stdin: stdin.into() };
        // The command runs whether or not the caller waits, so it is followed in any case.
        detached(async move {
            let started = guest::reply(guest.start_command(new)).await?;
            tokio::spawn(follow(guest, id, follower));
            command(started)
        })
        .await
    }

    /// Oldest first.
    pub async fn list_commands(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Command>> {
        let (_, sandbox) = self.authz.permit_on(actor, Operation::ReadCommands, sandbox).await?;
        let listed =
            guest::reply(self.supervisor.connection(&sandbox).await?.client().list_commands(proto::Empty {}))
                .await?;
        listed.commands.into_iter().map(command).collect()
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
        let mut guest = self.supervisor.connection(&sandbox).await?.client();
        let polled = tokio::select! {
            polled = tokio::time::timeout(wait + guest::REPLY_TIMEOUT, guest.read_command(read)) => polled,
            reason = permit.watch_revocation()? => return Err(reason),
        };
        let output = polled.map_err(|_| guest::silent())??.into_inner();
        let state = output.command.unwrap_or_default();
        let (stdout, stderr) = (piece(output.stdout, stdout_offset), piece(output.stderr, stderr_offset));
        let finished = state.exit.is_some()
            && stdout.next_offset >= state.stdout_bytes
            && stderr.next_offset >= state.stderr_bytes;
        Ok(CommandOutput { command: command(state)?, stdout, stderr, finished })
    }

    /// Kills it and all that it started.
    pub async fn kill_command(&self, actor: &Actor, sandbox: &str, id: &CommandId) -> Result<Command> {
        let handle = self.supervisor.handle(&self.authz.find_for(actor, sandbox).await?.id);
        let line = handle.and_then(|handle| handle.background_line(id));
        let actor = &actor.about(line.unwrap_or_else(|| id.to_string()));
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::KillCommand, sandbox).await?;
        let (mut guest, which) = (permit.client(&sandbox).await?, proto::CommandRef { id: id.to_string() });
        let killing = async move { guest::reply(guest.kill_command(which)).await };
        command(permit.perform(killing, guest::if_done(id.to_string())).await?)
    }
}

/// Reads along until the command ends or the channel does, skipping all but the end of a flood.
async fn follow(mut guest: pols_channel::Client, id: CommandId, mut follower: Follower) -> Option<()> {
    const WAIT: Duration = Duration::from_secs(60);
    const PAUSE: Duration = Duration::from_millis(250);
    let mut read =
        proto::CommandRead { id: id.to_string(), wait_millis: WAIT.as_millis() as u32, ..Default::default() };
    loop {
        let output =
            guest::reply_within(WAIT + guest::REPLY_TIMEOUT, guest.read_command(read.clone())).await.ok()?;
        let state = output.command?;
        let streams = [
            (output.stdout, state.stdout_bytes, &mut read.stdout_offset),
            (output.stderr, state.stderr_bytes, &mut read.stderr_offset),
        ];
        let mut has_all = true;
        for (piece, total, offset) in streams {
            if let Some(piece) = piece {
                follower.printed(&piece.data);
                *offset = piece.offset.saturating_add(piece.data.len() as u64);
            }
            has_all &= *offset >= total;
            *offset = total.saturating_sub(KEPT_BYTES as u64).max(*offset);
        }
        if let Some(exit) = state.exit.filter(|_| has_all) {
            follower.exited(exit.code);
            return Some(());
        }
        tokio::time::sleep(PAUSE).await;
    }
}

fn command(reported: proto::Command) -> Result<Command> {
    Ok(Command {
        id: reported.id.parse().map_err(|_| guest::malformed())?,
        command: reported.command,
        started_at: reported.started_unix_millis.into(),
        ended_at: reported.ended_unix_millis.map(Into::into),
        exit_code: reported.exit.map(|exit| exit.code),
        timed_out: reported.exit.is_some_and(|exit| exit.timed_out),
    })
}

fn piece(reported: Option<proto::OutputPiece>, asked_offset: u64) -> OutputPiece {
    let proto::OutputPiece { offset, data } =
        reported.unwrap_or(proto::OutputPiece { offset: asked_offset, data: Default::default() });
    OutputPiece {
        text: String::from_utf8_lossy(&data).into_owned(),
        next_offset: offset.saturating_add(data.len() as u64),
        skipped_bytes: offset.saturating_sub(asked_offset),
    }
}
