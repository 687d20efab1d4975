//! What the control plane may ask of a runtime about the earlier states of a disk.
//!
//! A sandbox gets its first checkpoint, `CheckpointId::first_of`, with its disk, and loses them all with it.

use async_trait::async_trait;
use pols_api::{CheckpointId, SandboxId};
use serde::{Deserialize, Serialize};

use crate::{ByteStream, Result};

/// Automatic checkpoints give way once less than this is left above the disk reserve.
pub const CHECKPOINT_ROOM_BYTES: u64 = 1 << 30;
/// The two that are compared, and the present one.
pub const MAX_READ_DISKS: usize = 3;

/// Each call works whether the sandbox is running, paused or stopped.
#[async_trait]
pub trait Checkpoints: Send + Sync {
    /// Returns the version that the checkpoint holds at least, or `None` if `unless_at` spared it.
    async fn take_checkpoint(&self, id: &SandboxId, new: &NewCheckpoint) -> Result<Option<DiskVersion>>;

    /// Removes all others.
    async fn keep_checkpoints(&self, id: &SandboxId, kept: &[CheckpointId]) -> Result<()>;

    /// Ends the sandbox's processes, keeps its disk as `undo`, and replaces that disk in one step.
    async fn restore(&self, id: &SandboxId, to: &CheckpointId, undo: &CheckpointId) -> Result<()>;

    /// After the sandbox has written out what it had in memory.
    async fn disk_version(&self, id: &SandboxId) -> Result<DiskVersion>;

    /// What a checkpoint has that `next` lacks, or else the disk as it is.
    async fn held_bytes(&self, id: &SandboxId, of: &CheckpointId, next: Option<&CheckpointId>)
    -> Result<u64>;

    /// Starts a reader: pols-guest, isolated as the sandbox is and with no network, which sees copies of these
    /// disks. It lasts as long as its channel.
    async fn open_reader(&self, id: &SandboxId, reading: &Reading) -> Result<ByteStream>;

    /// Makes what a reader has edited the disk of a stopped sandbox, unless that has changed from `version`.
    async fn commit_edit(&self, id: &SandboxId, version: &DiskVersion) -> Result<()>;
}

/// Differs once anything has been written to the disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskVersion(pub String);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NewCheckpoint {
    pub id: CheckpointId,
    /// None is taken if the disk still has this version.
    pub unless_at: Option<DiskVersion>,
    /// It fails with `ErrorKind::NoSpace` where it would at once have to give way.
    pub gives_way: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum DiskAt {
    /// The image alone.
    Image,
    Checkpoint(CheckpointId),
    Now,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// The reader knows them by their place in this list.
    pub disks: Vec<DiskAt>,
    /// It may write to the last one, for `commit_edit`.
    pub edits: bool,
}
