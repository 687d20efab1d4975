//! Calls into a sandbox, whose replies are bounded here because its user has root inside.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use bytes::{Bytes, BytesMut};
use futures::{Stream, StreamExt};
use pols_api::{
    DesiredState, ErrorCode, FileKind, NextOperation, RuntimeKind, SandboxId, Status, WindowSize, limits,
    text::shortened,
};
use pols_channel::{Connection, proto};
use pols_driver::{ByteStream, ErrorKind, Network, Runtime};
use pols_store::sandboxes::SandboxRow;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Code;

use crate::{Error, Result};

pub const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

/// Pure noise on the largest screen takes 24 MiB.
pub(crate) const PICTURE_BYTES: usize = 32 << 20;

pub const HOME: &str = "/home/user";

const ERROR_CHARS: usize = 1200;
const QUEUED_INPUTS: usize = 4;
/// Long enough to copy an image to a node.
const WAITING_TIMEOUT: Duration = Duration::from_secs(600);
const BOOT_POLL: Duration = Duration::from_millis(300);

/// For a machine that has no task: its network and its channel, once it has booted.
pub(crate) async fn await_boot(
    driver: &dyn Runtime,
    id: &SandboxId,
    kind: RuntimeKind,
) -> Result<(Network, ByteStream)> {
    let (began, boot_timeout) = (Instant::now(), driver.capabilities(kind).boot_timeout);
    loop {
        let reached =
            async { Ok::<_, pols_driver::Error>((driver.network(id).await?, driver.connect(id).await?)) };
        match reached.await {
            Err(error) if error.kind == ErrorKind::TimedOut && began.elapsed() < boot_timeout => {}
            Err(error) if error.kind == ErrorKind::Waiting && began.elapsed() < WAITING_TIMEOUT => {}
            reached => return Ok(reached?),
        }
        tokio::time::sleep(BOOT_POLL).await;
    }
}

pub(crate) async fn connect(stream: ByteStream) -> Result<Connection> {
    let failed =
        |error: pols_channel::Error| Error::new(ErrorCode::GuestFailed, error.to_string()).caused_by(error);
    pols_channel::connect(stream).await.map_err(failed)
}

pub fn not_running(sandbox: &SandboxRow) -> Error {
    let name = &sandbox.name;
    let why = sandbox.last_error.as_ref().filter(|_| sandbox.status == Status::Paused);
    let state = if sandbox.status == Status::Failed { "has" } else { "is" };
    let refusal = |advice: &str| {
        Error::new(ErrorCode::NotRunning, format!("The sandbox {name} {state} {}. {advice}", sandbox.status))
    };
    match (sandbox.desired_state, sandbox.status) {
        (DesiredState::Deleted, _) => refusal("Create another.").next(NextOperation::CreateSandbox),
        (DesiredState::Paused | DesiredState::Stopped, _) | (_, Status::Failed) => {
            refusal(why.map_or("Resume it first.", String::as_str))
                .next_on(NextOperation::ResumeSandbox, name)
        }
        (DesiredState::Running, _) => refusal("Try again once it is running."),
    }
}

pub(crate) fn outdated() -> Error {
    Error::new(
        ErrorCode::GuestOutdated,
        "This sandbox has run since before the server's upgrade. Stop and resume it.",
    )
}

pub fn silent() -> Error {
    Error::new(ErrorCode::GuestFailed, "The sandbox is not answering. Try again, or stop and resume it.")
}

pub fn malformed() -> Error {
    Error::new(ErrorCode::GuestFailed, "The sandbox sent an answer that is not valid. Stop and resume it.")
}

pub fn lost() -> Error {
    Error::new(ErrorCode::GuestFailed, "The connection to the sandbox ended. Check whether it has stopped.")
        .next(NextOperation::GetSandbox)
}

/// Waits a bounded time for the guest's reply, or for the start of its stream.
pub async fn reply<T>(call: impl Future<Output = Result<tonic::Response<T>, tonic::Status>>) -> Result<T> {
    reply_within(REPLY_TIMEOUT, call).await
}

pub async fn reply_within<T>(
    wait: Duration,
    call: impl Future<Output = Result<tonic::Response<T>, tonic::Status>>,
) -> Result<T> {
    Ok(tokio::time::timeout(wait, call).await.map_err(|_| silent())??.into_inner())
}

/// The detail of an event: `detail` if the guest did the work, and with a remark if it may have.
pub fn if_done<T>(detail: String) -> impl FnOnce(&Result<T>) -> Option<String> + Send + 'static {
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
pub async fn dial(guest: &Connection, target: pols_channel::Target) -> Result<Option<pols_channel::Tunnel>> {
    match tokio::time::timeout(REPLY_TIMEOUT, guest.dial(target)).await.map_err(|_| silent())? {
        Ok(tunnel) => Ok(Some(tunnel)),
        Err(status) if status.code() == Code::Unavailable && !guest.is_closed() => Ok(None),
        Err(status) => Err(status.into()),
    }
}

/// A request stream that opens with `first` and goes on with what `convert` makes of each input.
pub fn requests<I: Send + 'static, M: Send + 'static>(
    first: Vec<M>,
    convert: impl Fn(I) -> Vec<M> + Send + 'static,
) -> (mpsc::Sender<I>, impl Stream<Item = M> + Send + 'static) {
    let (sender, receiver) = mpsc::channel(QUEUED_INPUTS);
    let rest = ReceiverStream::new(receiver).flat_map(move |input| futures::stream::iter(convert(input)));
    (sender, futures::stream::iter(first).chain(rest))
}

/// `data` in pieces that the channel takes.
pub fn pieces(mut data: bytes::Bytes) -> impl Iterator<Item = bytes::Bytes> {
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
            _ if std::error::Error::source(&status).is_some() => return lost().caused_by(status),
            _ => ErrorCode::GuestFailed,
        };
        let error = Self::new(code, shortened(status.message(), ERROR_CHARS));
        if status.code() == Code::DataLoss { error.partial() } else { error }
    }
}

/// A PNG or JPEG of the desktop.
pub async fn screenshot(mut guest: pols_channel::Client, request: proto::ScreenshotRequest) -> Result<Bytes> {
    let taken = async {
        let (mut chunks, mut picture) = (guest.screenshot(request).await?.into_inner(), BytesMut::new());
        while let Some(chunk) = chunks.message().await? {
            picture.extend_from_slice(&chunk.data);
            if picture.len() > PICTURE_BYTES {
                return Err(malformed());
            }
        }
        Ok(picture.freeze())
    };
    tokio::time::timeout(REPLY_TIMEOUT, taken).await.map_err(|_| silent())?
}

/// A viewer allocates a screen of whatever size it is told.
pub fn bounded_size(size: proto::WindowSize) -> WindowSize {
    let side =
        |cells: u32| u16::try_from(cells).unwrap_or(u16::MAX).clamp(1, limits::TERMINAL_MAX_CELLS_A_SIDE);
    WindowSize { cols: side(size.cols), rows: side(size.rows) }
}

pub fn file_kind(kind: proto::FileKind) -> FileKind {
    match kind {
        proto::FileKind::File => FileKind::File,
        proto::FileKind::Directory => FileKind::Directory,
        proto::FileKind::Symlink => FileKind::Symlink,
        proto::FileKind::Other => FileKind::Other,
    }
}

/// A path as the guest resolves it. `..` stays, since only the guest knows its symlinks.
pub fn absolute_path(path: &str) -> String {
    let path = Path::new(path);
    let joined = Path::new(HOME).join(path.strip_prefix("~").unwrap_or(path));
    joined.components().collect::<std::path::PathBuf>().to_string_lossy().into_owned()
}

pub fn nothing_listens(port: u16) -> Error {
    Error::new(
        ErrorCode::GuestFailed,
        format!("Nothing is listening on port {port} in this sandbox. Start your app, then try again."),
    )
}
