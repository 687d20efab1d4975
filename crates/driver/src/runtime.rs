//! What the control plane may ask of a runtime: lifecycle, and nothing else.
//!
//! Every call can be repeated, and finishes whatever an interrupted earlier call left half done.

use std::{os::fd::OwnedFd, time::Duration};

use async_trait::async_trait;
use pols_api::{CheckpointId, RuntimeKind, SandboxId, TemplateId, VolumeId};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{Checkpoints, Result};

#[async_trait]
pub trait Runtime: Checkpoints + 'static {
    /// For one of the kinds that this driver serves.
    fn capabilities(&self, kind: RuntimeKind) -> Capabilities;

    /// Makes the sandbox's disk and pins its base image.
    async fn create(&self, id: &SandboxId, disk: &DiskSpec) -> Result<()>;

    /// Makes the sandbox's disk as an independent copy.
    /// `disk_bytes` must be at least the size of the source's disk.
    async fn create_from(&self, id: &SandboxId, source: &Source, disk_bytes: u64) -> Result<()>;

    /// Fails, with the reason, if the next `start` could not grow the disk to this size.
    async fn check_growth(&self, _id: &SandboxId, _disk_bytes: u64) -> Result<()> {
        Ok(())
    }

    /// Boots the sandbox. It is usable once its guest answers on the channel.
    async fn start(&self, id: &SandboxId, limits: &Limits, volumes: &[VolumeMount]) -> Result<()>;

    /// Gives a running sandbox these CPUs, memory and processes, where `Capabilities::resizes_in_place`.
    async fn resize(&self, id: &SandboxId, limits: &Limits) -> Result<()>;

    /// Suspends all its processes, and returns how much of the host's memory it still holds.
    async fn pause(&self, id: &SandboxId, key: &MemoryKey) -> Result<u64>;

    /// Lets a sandbox go on, if `pause` has suspended it. A failure leaves it paused.
    async fn resume(&self, id: &SandboxId, key: &MemoryKey) -> Result<()>;

    /// Shuts the sandbox down, by force after a grace period, and keeps its disk. It may be paused.
    async fn stop(&self, id: &SandboxId) -> Result<()>;

    /// Removes the sandbox and its disk, from any state.
    async fn delete(&self, id: &SandboxId) -> Result<()>;

    async fn state(&self, id: &SandboxId) -> Result<MachineState>;

    /// Usage of every running sandbox, measured from outside. Those that are paused may be left out.
    async fn usage(&self) -> Result<Vec<(SandboxId, Usage)>>;

    /// `None` unless the sandbox is running.
    async fn usage_of(&self, id: &SandboxId) -> Result<Option<Usage>>;

    /// Waits for the guest to dial in and returns its byte stream. Fails when the sandbox is not
    /// running or stops meanwhile, and with `ErrorKind::TimedOut` after a few seconds.
    async fn connect(&self, id: &SandboxId) -> Result<ByteStream>;

    /// The far ends of a running sandbox's network, which lead nowhere until a gateway serves them.
    async fn network(&self, id: &SandboxId) -> Result<Network>;

    /// Keeps an independent copy of a running or stopped sandbox's disk.
    async fn save_template(&self, id: &TemplateId, source: &SandboxId) -> Result<()>;

    async fn delete_template(&self, id: &TemplateId) -> Result<()>;

    /// Makes an empty volume that belongs to the guest's `user`.
    async fn create_volume(&self, id: &VolumeId, size_bytes: u64, runtime: RuntimeKind) -> Result<()>;

    /// Fails with `ErrorKind::InUse` while a running sandbox has the volume.
    async fn delete_volume(&self, id: &VolumeId) -> Result<()>;

    async fn volume_used_bytes(&self, id: &VolumeId) -> Result<u64>;
}

/// How runtimes differ, as far as rules depend on it.
#[derive(Debug, Clone, Copy)]
pub struct Capabilities {
    /// Several running sandboxes can have one volume, which takes a kernel that they share.
    pub shares_volumes: bool,
    /// A paused sandbox keeps its memory, channel and network. Otherwise its memory is saved and given back.
    pub pauses_in_memory: bool,
    pub resizes_in_place: bool,
    /// A reader starts in a moment, so changes can be counted before anyone asks to see them.
    pub has_quick_readers: bool,
    /// The memory that the server's host must have free for a boot. `None` if sandboxes run elsewhere.
    pub boot_memory_bytes: Option<u64>,
    /// A sandbox whose guest has not answered for this long has failed.
    pub boot_timeout: Duration,
}

/// Encrypts a paused sandbox's memory, where that is saved. A runtime never stores it.
#[derive(Clone, Serialize, Deserialize)]
pub struct MemoryKey(pub [u8; 32]);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type ByteStream = Box<dyn Duplex>;

pub enum Network {
    Here(Link),
    /// Leads to a gateway on the sandbox's own node, which awaits its rules.
    Elsewhere(ByteStream),
}

/// Neither descriptor blocks.
#[derive(Debug)]
pub struct Link {
    /// A TUN device that gives every IPv4 packet of the sandbox, but of a TCP connection only its SYN.
    pub packets: OwnedFd,
    /// Accepts each connection whose SYN is written back to `packets`, under the address that it dialled.
    pub listener: OwnedFd,
}

/// What a new disk is copied from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Source {
    /// Running or stopped.
    Sandbox(SandboxId),
    Template(TemplateId),
    Checkpoint(SandboxId, CheckpointId),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct VolumeMount {
    pub volume: VolumeId,
    /// Where the guest sees the volume.
    pub guest_path: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DiskSpec {
    /// The content digest of the base image.
    pub image_digest: String,
    pub disk_bytes: u64,
    #[serde(default)]
    pub runtime: RuntimeKind,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Limits {
    pub cpus: u32,
    pub memory_bytes: u64,
    pub pids: u32,
    /// A smaller disk grows to this before the boot.
    #[serde(default)]
    pub disk_bytes: u64,
    /// No process can gain rights by running a program, and Docker does not start.
    pub no_root: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum MachineState {
    /// There is no disk.
    Absent,
    Stopped(Exit),
    /// Its processes exist, though they may be paused.
    Running,
}

/// Why a sandbox with a disk is not running.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// It was never started, `stop` ended it, or the host restarted.
    Halted,
    /// The guest ran `poweroff`.
    PoweredOff,
    /// The guest ran `reboot`.
    Rebooted,
    /// Its init died.
    Crashed,
    /// It ended for this reason, and would probably do so again.
    Failed(String),
    /// The cluster took it off its node, for this reason. It can start again.
    Evicted(String),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Usage {
    /// CPU time since boot, summed over cores.
    pub cpu_nanos: u64,
    /// Without the page cache, unless that is a virtual machine's own.
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    /// The sandbox kept writing while the host's disk was nearly full, and is paused until there is room.
    pub paused_for_disk: bool,
    /// Its disk lies apart from the host's, with less than `CHECKPOINT_ROOM_BYTES` of room.
    #[serde(default)]
    pub is_short_of_room: bool,
}
