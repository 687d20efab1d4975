//! The `Runtime` trait across a socket, from the unprivileged process to the root one.
//!
//! Each message is one packet of JSON. Both ends are the same program, so the format has no versions.

mod checkpoints;
mod client;
mod server;
mod socket;

use pols_api::{CheckpointId, RuntimeKind, SandboxId, TemplateId, VolumeId};
use serde::{Deserialize, Serialize};

pub use self::{client::RuntimeClient, server::serve, socket::socket_pair};
use crate::{
    DiskSpec, DiskVersion, Limits, MemoryKey, NewCheckpoint, Reading, Result, Source, VolumeMount,
    backup::DiskOwner, image::SavedImage,
};

/// How many sandboxes' usage fits in one message, with room to spare.
const USAGE_PAGE: usize = 256;

#[derive(Serialize, Deserialize)]
struct Call<R = Request> {
    number: u64,
    request: R,
}

#[derive(Serialize, Deserialize)]
enum Request {
    ImageStatus(String),
    ImageJobStatus(String),
    StartImageJob(crate::ImageJob),
    Images,
    ImagePinCounts,
    RemoveImage(String),
    Checks,
    Capacity,
    VmSupport,
    Create(SandboxId, DiskSpec),
    CreateFrom(SandboxId, Source, u64),
    Start(SandboxId, Limits, Vec<VolumeMount>),
    Resize(SandboxId, Limits),
    Pause(SandboxId, MemoryKey),
    Resume(SandboxId, MemoryKey),
    Stop(SandboxId),
    Delete(SandboxId),
    State(SandboxId),
    Usage {
        after: Option<SandboxId>,
    },
    UsageOf(SandboxId),
    Connect(SandboxId),
    Network(SandboxId),
    SaveTemplate(TemplateId, SandboxId),
    DeleteTemplate(TemplateId),
    CreateVolume(VolumeId, u64, RuntimeKind),
    DeleteVolume(VolumeId),
    VolumeUsedBytes(VolumeId),
    TakeCheckpoint(SandboxId, NewCheckpoint),
    KeepCheckpoints(SandboxId, Vec<CheckpointId>),
    Restore(SandboxId, CheckpointId, CheckpointId),
    DiskVersion(SandboxId),
    HeldBytes(SandboxId, CheckpointId, Option<CheckpointId>),
    OpenReader(SandboxId, Reading),
    CommitEdit(SandboxId, DiskVersion),
    PinImage(DiskOwner, Option<String>),
    DescribeImage(String),
    /// Each of these comes with the descriptor of its archive.
    PackImage(String),
    UnpackImage(SavedImage),
    PackDisk(SandboxId, Option<CheckpointId>),
    UnpackDisk(SandboxId, DiskSpec),
}

#[derive(Serialize, Deserialize)]
struct Reply {
    number: u64,
    outcome: Result<serde_json::Value>,
}
