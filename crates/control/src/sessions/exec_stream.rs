//! A foreground command's streams, which a client can take up again after losing its connection.

use std::{collections::HashMap, sync::Arc, task::Poll};

use bytes::Bytes;
use futures::StreamExt;
use parking_lot::Mutex;
use pols_api::{CommandId, DesiredState, ExecRequest, ExecStreamQuery, Notice, Status, WindowSize, limits};
use pols_channel::{
    proto,
    proto::{exec_input::Input, exec_output::Output},
};
use pols_store::tokens;
use pols_supervisor::{
    Handle,
    commands::{Follower, Observer, Stream},
    guest,
};
use sha2::{Digest, Sha256};

use crate::{
    Actor, Ended, Error, Result,
    authz::operations::Operation,
    detached::detached,
    sessions::{
        exec::{Commands, checked_start, size_of_request},
        session::Session,
    },
    validate, with_input_of,
};

const MAX_KEY_BYTES: usize = 255;

pub enum ExecInput {
    Stdin(Bytes),
    CloseStdin,
    Resize(WindowSize),
    /// The client has this many bytes of stdout and stderr together.
    Ack(u64),
}

pub enum ExecOutput {
    Stdout(Bytes),
    Stderr(Bytes),
    /// The command has taken this much stdin.
    StdinOffset(u64),
    Exit {
        code: i32,
        timed_out: bool,
        notices: Vec<Notice>,
    },
}

pub struct ExecSession {
    pub streams: Session<ExecInput, ExecOutput>,
    /// False if the client did not ask for it, or the guest is too old.
    pub is_resumable: bool,
    pub attachment: Attachment,
}

/// Dropping it is hanging up, which kills the command and all that it started.
pub struct Attachment {
    pub(super) handle: Handle,
    id: CommandId,
    guest: pols_channel::Client,
    observer: Option<Observer>,
    progress: Arc<Mutex<Progress>>,
    all: Attachments,
}

/// The latest attachment of each command, which alone may kill it.
#[derive(Clone, Default)]
pub(crate) struct Attachments(Arc<Mutex<HashMap<CommandId, Arc<Mutex<Progress>>>>>);

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Running,
    Exited,
    /// The stream broke or the client fell silent, so another may attach.
    Detached,
}

impl Commands {
    /// Starts a command or, if the query has an offset, resumes it.
    pub async fn exec_stream(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: ExecRequest,
        query: ExecStreamQuery,
    ) -> Result<ExecSession> {
        let id = match (&query.resume_key, query.output_offset) {
            (Some(key), _) => resumable_id(actor, key, &request)?,
            (None, None) => CommandId::from_entropy(tokens::random()),
            (None, Some(_)) => {
                return Err(Error::invalid("output_offset needs the resume_key that started the command."));
            }
        };
        if let Some(output_offset) = query.output_offset {
            let attach = proto::ExecAttach {
                id: id.to_string(),
                output_offset,
                stdin_offset: query.stdin_offset.unwrap_or(0),
            };
            return self.resume(actor, sandbox, &request, id, attach).await;
        }
        let (commands, actor, sandbox) = (self.clone(), actor.clone(), sandbox.to_owned());
        // Between its row and the guest's answer, a hang-up would leave it unknown whether the command runs.
        let bytes = size_of_request(&request);
        let start =
            async move { commands.start(&actor, &sandbox, request, id, query.resume_key.is_some()).await };
        detached(with_input_of(bytes, start)).await
    }

    async fn start(
        &self,
        actor: &Actor,
        sandbox: &str,
        mut request: ExecRequest,
        id: CommandId,
        wants_resuming: bool,
    ) -> Result<ExecSession> {
        let actor = &actor.running(Operation::Exec, &request).await?;
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::Exec, sandbox).await?;
        let stdin = Bytes::from(request.stdin.take().unwrap_or_default());
        let mut start = checked_start(request, &sandbox)?;
        let handle = self.supervisor.running(&sandbox)?;
        // So that the guest has said which revision it is.
        handle.connection().await?;
        let ended = permit.watch_revocation()?;
        start.resumable = wants_resuming && handle.has_current_guest();
        let follower = self.follow_command(&permit, &sandbox, &id, &start, &stdin).await?;
        start.id = id.to_string();
        start.detach_millis = limits::EXEC_DETACH_SECONDS * 1000;
        start.forget = handle.take_finished_commands();
        let is_resumable = start.resumable;
        let first = [Input::Start(start)].into_iter().chain(guest::pieces(stdin).map(Input::Stdin)).collect();
        open_streams(&self.attachments, handle, id, first, Some(follower), ended, is_resumable).await
    }

    async fn resume(
        &self,
        actor: &Actor,
        sandbox: &str,
        request: &ExecRequest,
        id: CommandId,
        attach: proto::ExecAttach,
    ) -> Result<ExecSession> {
        let actor = &actor.running(Operation::ResumeExec, request).await?.approved();
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::ResumeExec, sandbox).await?;
        // Its guest has stalled, and may come back.
        if (sandbox.desired_state, sandbox.status) == (DesiredState::Running, Status::Starting) {
            return Err(guest::silent());
        }
        let handle = self.supervisor.running(&sandbox)?;
        handle.require_current_guest().await?;
        open_streams(
            &self.attachments,
            handle,
            id,
            vec![Input::Attach(attach)],
            None,
            permit.watch_revocation()?,
            true,
        )
        .await
    }
}

/// Only the same key or login, with the same `key` and request, comes to the same id.
fn resumable_id(actor: &Actor, key: &str, request: &ExecRequest) -> Result<CommandId> {
    if key.is_empty() || key.len() > MAX_KEY_BYTES {
        return Err(Error::invalid(format!("resume_key must have 1 to {MAX_KEY_BYTES} bytes. Use a UUID.")));
    }
    if request.stdin.is_some() {
        return Err(Error::invalid(
            "A resumable command takes its stdin in binary messages. Leave out the field stdin.",
        ));
    }
    let digest =
        Sha256::digest(serde_json::to_vec(&(actor.grant.id(), key, request)).map_err(Error::internal)?);
    Ok(CommandId::from_entropy(std::array::from_fn(|at| digest[at])))
}

async fn open_streams(
    all: &Attachments,
    handle: Handle,
    id: CommandId,
    first: Vec<Input>,
    mut follower: Option<Follower>,
    ended: Ended,
    is_resumable: bool,
) -> Result<ExecSession> {
    let mut guest = handle.connection().await?.client();
    let observer = follower.as_ref().map(Follower::observer);
    let input_observer = observer.clone();
    let (input, requests) = guest::requests(first, move |input| match input {
        ExecInput::Stdin(data) => {
            input_observer.iter().for_each(|observer| observer.was_given(&data));
            guest::pieces(data).map(Input::Stdin).collect()
        }
        ExecInput::CloseStdin => vec![Input::CloseStdin(proto::Empty {})],
        ExecInput::Resize(size) => vec![Input::Resize(validate::window(size))],
        ExecInput::Ack(offset) => {
            input_observer.iter().for_each(|observer| observer.acknowledged(offset));
            vec![Input::OutputOffset(offset)]
        }
    });
    let mut replies =
        guest::reply(guest.exec(requests.map(|input| proto::ExecInput { input: Some(input) }))).await?;
    let progress = Arc::new(Mutex::new(Progress::Running));
    if let Some(earlier) = all.0.lock().insert(id.clone(), progress.clone()) {
        *earlier.lock() = Progress::Detached;
    }
    let attachment = Attachment {
        id,
        handle: handle.clone(),
        guest,
        observer,
        progress: progress.clone(),
        all: all.clone(),
    };
    let output = futures::stream::poll_fn(move |context| {
        loop {
            if *progress.lock() != Progress::Running {
                return Poll::Ready(None);
            }
            let Poll::Ready(reply) = replies.poll_next_unpin(context) else {
                follower.iter().for_each(Follower::awaits_output);
                return Poll::Pending;
            };
            let output = match reply {
                Some(Ok(proto::ExecOutput { output: Some(output) })) => output,
                Some(Ok(_)) => continue,
                // Without an error, a later call has taken over.
                broken => {
                    *progress.lock() = Progress::Detached;
                    return Poll::Ready(Some(Err(broken
                        .and_then(Result::err)
                        .map_or_else(guest::lost, Error::from))));
                }
            };
            if matches!(output, Output::Exit(_)) {
                *progress.lock() = Progress::Exited;
            }
            return Poll::Ready(Some(Ok(for_client(&handle, output, follower.as_mut()))));
        }
    });
    Ok(ExecSession { streams: Session { input, output: output.boxed(), ended }, is_resumable, attachment })
}

fn for_client(handle: &Handle, output: Output, follower: Option<&mut Follower>) -> ExecOutput {
    match (&output, follower) {
        (Output::Stdout(data), Some(follower)) => follower.printed(Stream::Stdout, data),
        (Output::Stderr(data), Some(follower)) => follower.printed(Stream::Stderr, data),
        (Output::Exit(exit), Some(follower)) => follower.exited(exit.clone()),
        _ => {}
    }
    match output {
        Output::Stdout(data) => ExecOutput::Stdout(data),
        Output::Stderr(data) => ExecOutput::Stderr(data),
        Output::StdinOffset(offset) => ExecOutput::StdinOffset(offset),
        Output::Exit(exit) => {
            ExecOutput::Exit { code: exit.code, timed_out: exit.timed_out, notices: handle.notices(&exit) }
        }
    }
}

impl Attachment {
    /// Leaves the command running, for a client that may come back.
    pub fn detach(self) {
        *self.progress.lock() = Progress::Detached;
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        if let std::collections::hash_map::Entry::Occupied(latest) = self.all.0.lock().entry(self.id.clone())
            && Arc::ptr_eq(latest.get(), &self.progress)
        {
            latest.remove();
        }
        let progress = *self.progress.lock();
        if progress != Progress::Detached {
            self.observer.iter().for_each(Observer::client_is_done);
        }
        if progress == Progress::Running {
            let (mut guest, command) = (self.guest.clone(), proto::CommandRef { id: self.id.to_string() });
            // If this fails, the guest kills it when its time to attach is up.
            tokio::spawn(async move { guest::reply(guest.kill_command(command)).await });
        }
    }
}
