//! Calls into a sandbox, whose replies are bounded here because its user has root inside.

use std::time::Duration;

use futures::{Stream, StreamExt, stream::BoxStream};
use pols_api::{DesiredState, ErrorCode, Status};
use pols_channel::Connection;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Code;

use crate::{
    Control, Ended, Error, Result, access::Permit, live::GuestReport, sandboxes::SandboxRow,
    validate::shortened,
};

/// Covers the moments after a restart of the server or of pols-guest.
const RECONNECT_WAIT: Duration = Duration::from_secs(10);
pub(crate) const REPLY_WAIT: Duration = Duration::from_secs(30);
const REPORT_WAIT: Duration = Duration::from_secs(2);
const ERROR_CHARS: usize = 1200;
const QUEUED_INPUTS: usize = 4;

/// A two-way stream with something in a sandbox. Dropping `output` ends it.
pub struct Session<I, O> {
    pub input: mpsc::Sender<I>,
    pub output: BoxStream<'static, Result<O>>,
    pub ended: Ended,
}

impl Control {
    pub(crate) async fn guest(&self, sandbox: &SandboxRow) -> Result<Connection> {
        let live = self.live.get(&sandbox.id).filter(|_| sandbox.status == Status::Running);
        let Some(live) = live else { return Err(not_running(sandbox)) };
        let mut connections = live.connection.subscribe();
        let open =
            connections.wait_for(|connection| connection.as_ref().is_some_and(|open| !open.is_closed()));
        let connection =
            tokio::time::timeout(RECONNECT_WAIT, open).await.ok().and_then(|found| found.ok()?.clone());
        connection.ok_or_else(silent)
    }

    /// A client for one use of the sandbox, which counts as its latest activity.
    pub(crate) async fn client(
        &self,
        permit: &Permit<'_>,
        sandbox: &SandboxRow,
    ) -> Result<pols_channel::Client> {
        drop(self.in_use_by(permit));
        Ok(self.guest(sandbox).await?.client())
    }

    /// Refuses a guest that was started by an earlier version, and would ignore a safeguard that it does not know.
    pub(crate) async fn require_current_guest(&self, sandbox: &SandboxRow) -> Result<()> {
        self.guest(sandbox).await?;
        let revision = self.live.read(&sandbox.id, |observed| observed.guest.revision);
        if revision < pols_channel::GUEST_REVISION { Err(outdated()) } else { Ok(()) }
    }

    /// Reads the guest's latest report, which is empty unless the sandbox runs.
    pub(crate) async fn reported<T>(
        &self,
        sandbox: &SandboxRow,
        read: impl FnOnce(&GuestReport) -> T,
    ) -> Result<T> {
        if sandbox.status == Status::Running {
            self.guest(sandbox).await?;
        }
        Ok(self.live.read(&sandbox.id, |observed| read(&observed.guest)))
    }

    /// Waits briefly for the guest's report to show a change, so that the next read finds it.
    pub(crate) async fn until_reported(&self, sandbox: &SandboxRow, shows: impl Fn(&GuestReport) -> bool) {
        let mut changes = self.changes.of(&sandbox.org_id);
        let shown = async {
            while !self.live.read(&sandbox.id, |observed| shows(&observed.guest)) {
                changes.next().await;
            }
        };
        let _ = tokio::time::timeout(REPORT_WAIT, shown).await;
    }
}

pub(crate) fn not_running(sandbox: &SandboxRow) -> Error {
    let name = &sandbox.name;
    let next = match (sandbox.desired_state, sandbox.status) {
        (DesiredState::Deleted, _) => "Create another with `pols new`.".to_owned(),
        (DesiredState::Stopped, _) | (_, Status::Failed) => format!("Start it with `pols resume {name}`."),
        (DesiredState::Running, _) => "Try again once it is running.".to_owned(),
    };
    let state = if sandbox.status == Status::Failed { "has" } else { "is" };
    Error::new(ErrorCode::NotRunning, format!("The sandbox {name} {state} {}. {next}", sandbox.status))
}

fn outdated() -> Error {
    Error::conflict("This sandbox has run since before the server's upgrade. Stop and resume it.")
}

pub(crate) fn silent() -> Error {
    Error::new(ErrorCode::GuestFailed, "The sandbox is not answering. Try again, or stop and resume it.")
}

pub(crate) fn malformed() -> Error {
    Error::new(ErrorCode::GuestFailed, "The sandbox's answer made no sense. Stop and resume it.")
}

pub(crate) fn lost() -> Error {
    Error::new(
        ErrorCode::GuestFailed,
        "The connection to the sandbox ended. It may have stopped; `pols get` shows its state.",
    )
}

/// Waits a bounded time for the guest's reply, or for the start of its stream.
pub(crate) async fn reply<T>(
    call: impl Future<Output = Result<tonic::Response<T>, tonic::Status>>,
) -> Result<T> {
    reply_within(REPLY_WAIT, call).await
}

pub(crate) async fn reply_within<T>(
    wait: Duration,
    call: impl Future<Output = Result<tonic::Response<T>, tonic::Status>>,
) -> Result<T> {
    Ok(tokio::time::timeout(wait, call).await.map_err(|_| silent())??.into_inner())
}

/// For `Permit::perform`: `detail` if the guest did the work, and with a remark if it may have.
pub(crate) fn if_done<T>(detail: String) -> impl FnOnce(&Result<T>) -> Option<String> + Send + 'static {
    move |outcome| match outcome {
        Ok(_) => Some(detail),
        Err(error) if error.code == ErrorCode::GuestFailed => {
            Some(format!("{detail} (the sandbox did not confirm it)"))
        }
        Err(error) if error.is_partial() => Some(format!("{detail} (done in part)")),
        Err(_) => None,
    }
}

/// The tunnel, or `None` when nothing listens at the target.
pub(crate) async fn dial(
    guest: &Connection,
    target: pols_channel::Target,
) -> Result<Option<pols_channel::Tunnel>> {
    match tokio::time::timeout(REPLY_WAIT, guest.dial(target)).await.map_err(|_| silent())? {
        Ok(tunnel) => Ok(Some(tunnel)),
        Err(status) if status.code() == Code::Unavailable && !guest.is_closed() => Ok(None),
        Err(status) => Err(status.into()),
    }
}

/// A request stream that opens with `first` and goes on with what `convert` makes of each input.
pub(crate) fn requests<I: Send + 'static, M: Send + 'static>(
    first: Vec<M>,
    convert: impl Fn(I) -> Vec<M> + Send + 'static,
) -> (mpsc::Sender<I>, impl Stream<Item = M> + Send + 'static) {
    let (sender, receiver) = mpsc::channel(QUEUED_INPUTS);
    let rest = ReceiverStream::new(receiver).flat_map(move |input| futures::stream::iter(convert(input)));
    (sender, futures::stream::iter(first).chain(rest))
}

/// `data` in pieces that the channel takes.
pub(crate) fn pieces(mut data: bytes::Bytes) -> impl Iterator<Item = bytes::Bytes> {
    std::iter::from_fn(move || {
        (!data.is_empty()).then(|| data.split_to(data.len().min(pols_channel::CHUNK_BYTES)))
    })
}

impl From<tonic::Status> for Error {
    fn from(status: tonic::Status) -> Self {
        let code = match status.code() {
            Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange => ErrorCode::InvalidRequest,
            Code::NotFound => ErrorCode::NotFound,
            Code::AlreadyExists | Code::Aborted | Code::DataLoss => ErrorCode::Conflict,
            Code::PermissionDenied => ErrorCode::Forbidden,
            Code::ResourceExhausted => ErrorCode::LimitExceeded,
            Code::Unimplemented => return outdated(),
            // A status with a source was made on this side, from a broken connection.
            _ if std::error::Error::source(&status).is_some() => return lost(),
            _ => ErrorCode::GuestFailed,
        };
        let error = Self::new(code, shortened(status.message(), ERROR_CHARS));
        if status.code() == Code::DataLoss { error.partial() } else { error }
    }
}
