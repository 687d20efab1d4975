//! What passes between the server and a Pod.
//!
//! Each call has a connection of its own: a request and a reply, each JSON after its length. Some
//! then go on as a plain stream. Pods outlive an upgrade of the server, so these types may only grow.

use std::{io, time::Duration};

use pols_api::{CheckpointId, SandboxId, VolumeId};
use pols_driver::{DiskSpec, DiskVersion, Limits, NewCheckpoint, Reading, VolumeMount};
use pols_runtime::image::SavedImage;
use rustix::net::sockopt;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};

pub const PORT: u16 = 7658;
/// The variable that holds a Pod's `Plan`.
pub const PLAN_VARIABLE: &str = "POLS_POD_PLAN";
/// A Pod leaves its `Exit` here.
pub const EXIT_FILE: &str = "/exit.json";
pub const IDENTITY_FOLDER: &str = "/identity";
pub const IDENTITY_FILE: &str = "identity.pem";
pub const DISK_FOLDER: &str = "/disk";
pub const VOLUMES_FOLDER: &str = "/volumes";
/// What all Pods on a node share. It has the same path on the node.
pub const NODE_FOLDER: &str = "/var/lib/pols-node";
pub const COPY_BUFFER_BYTES: usize = 256 << 10;

const MAX_MESSAGE_BYTES: u32 = 64 << 10;
/// After this long without a sign of life, the other end's node counts as lost.
const SILENCE_LIMIT: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub disk: DiskSpec,
    /// None in a Pod that is only there to copy the disk.
    pub boot: Option<Boot>,
}

#[derive(Serialize, Deserialize)]
pub struct Boot {
    pub limits: Limits,
    /// Each with its size.
    pub volumes: Vec<(VolumeMount, u64)>,
    /// Otherwise an empty claim means that the storage has lost the disk.
    pub is_first: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Call {
    HasImage,
    /// The archive follows the request, and the reply follows that.
    PutImage(SavedImage),
    /// Likewise.
    PutDisk,
    /// The archive follows the reply.
    GetDisk,
    HasDisk,
    /// Boots the sandbox unless that has been done.
    Boot,
    Usage,
    VolumeUsedBytes(VolumeId),
    /// After the reply, the connection is the guest's channel.
    Channel,
    /// After the reply, the connection leads to the gateway.
    Gateway,
    Pause,
    Resume,
    /// As `GetDisk`.
    GetCheckpoint(CheckpointId),
    TakeCheckpoint(NewCheckpoint),
    KeepCheckpoints(Vec<CheckpointId>),
    Restore {
        to: CheckpointId,
        undo: CheckpointId,
    },
    DiskVersion,
    HeldBytes {
        of: CheckpointId,
        next: Option<CheckpointId>,
    },
    /// After the reply, the connection is the reader's channel.
    Reader(Reading),
    CommitEdit(DiskVersion),
}

/// The same in every Pod, so that a clone of a claim is a disk as it stands.
pub fn id_in_pod() -> SandboxId {
    SandboxId::from_entropy(Default::default())
}

pub async fn send(stream: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    let length = u32::try_from(json.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), &*json].concat()).await?;
    stream.flush().await
}

pub async fn receive<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let length = stream.read_u32().await?;
    if length > MAX_MESSAGE_BYTES {
        return Err(io::Error::other("the message is too long"));
    }
    let mut json = vec![0; length as usize];
    stream.read_exact(&mut json).await?;
    Ok(serde_json::from_slice(&json)?)
}

/// Returns once all of `from` has been passed on, and its end too.
pub async fn pour(from: impl AsyncRead + Unpin, mut into: impl AsyncWrite + Unpin) -> io::Result<()> {
    tokio::io::copy_buf(&mut tokio::io::BufReader::with_capacity(COPY_BUFFER_BYTES, from), &mut into).await?;
    into.shutdown().await
}

/// One end for this process, and one for a program that packs or unpacks an archive.
pub fn archive_pipe() -> io::Result<(tokio::net::UnixStream, std::os::fd::OwnedFd)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((tokio::net::UnixStream::from_std(ours)?, theirs.into()))
}

pub fn tune(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    sockopt::set_socket_keepalive(socket, true)?;
    sockopt::set_tcp_keepidle(socket, SILENCE_LIMIT / 4)?;
    sockopt::set_tcp_keepintvl(socket, SILENCE_LIMIT / 4)?;
    Ok(sockopt::set_tcp_keepcnt(socket, 3)?)
}

/// For a connection that is always read, and so never waits long for its peer unless that is gone.
pub fn give_up_on_silence(socket: &TcpStream) -> io::Result<()> {
    Ok(sockopt::set_tcp_user_timeout(socket, SILENCE_LIMIT.as_millis() as u32)?)
}
