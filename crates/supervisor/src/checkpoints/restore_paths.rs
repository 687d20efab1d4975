//! Puts some paths back: a reader says how, and the sandbox's guest does it. For a stopped one the reader does both.

use bytes::Bytes;
use pols_api::limits;
use pols_channel::{Client, Connection, proto};
use pols_driver::{DiskAt, Reading};
use pols_store::{checkpoints::CheckpointRow, sandboxes::SandboxRow};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::{
    Locked,
    diff::{READER_TIMEOUT, from_reader, next},
    readers::settled_unix_millis,
};
use crate::{Result, guest};

/// They are not on the disk, or are no files that can be put back one by one.
pub const UNRESTORED_PATHS: [&str; 7] =
    ["/dev", "/proc", "/run", "/sys", "/var/lib/containerd", "/var/lib/docker", "/var/lib/pols"];

impl Locked {
    /// Goes from `undo`, which was just taken, to `wanted`. Without `guest` the sandbox must be stopped.
    /// Returns how many entries changed.
    pub async fn restore_paths(
        &self,
        sandbox: &SandboxRow,
        [undo, wanted]: [&CheckpointRow; 2],
        paths: Vec<Bytes>,
        guest: Option<Connection>,
    ) -> Result<u64> {
        let present = if guest.is_some() { DiskAt::Checkpoint(undo.id.clone()) } else { DiskAt::Now };
        let reading =
            Reading { disks: vec![DiskAt::Checkpoint(wanted.id.clone()), present], edits: guest.is_none() };
        let reader = self.checkpoints.reader(sandbox, reading).await?;
        let mounts = sandbox.booted.iter().flat_map(|booted| &booted.mounts).chain(&sandbox.mounts);
        let skipped = mounts.map(|mount| mount.path.as_str()).chain(UNRESTORED_PATHS);
        let query = proto::RestoreQuery {
            wanted: 0,
            present: 1,
            paths,
            skipped_paths: skipped.map(|path| path.to_owned().into()).collect(),
            settled_unix_millis: settled_unix_millis([undo.created_at, wanted.created_at]),
            seconds: limits::DIFF_SECONDS,
        };
        let target = guest.as_ref().unwrap_or(&reader.connection).client();
        let entries = relay(reader.connection.client(), query, target).await?;
        if let Some(version) = reader.version.clone() {
            drop(reader);
            self.checkpoints.driver(sandbox)?.commit_edit(&self.id, &version).await?;
        }
        Ok(entries)
    }
}

async fn relay(mut reader: Client, query: proto::RestoreQuery, mut target: Client) -> Result<u64> {
    let mut steps = reader.read_restore(query).await.map_err(from_reader)?.into_inner();
    let (sender, requests) = mpsc::channel(4);
    let pass_on = async move {
        while let Some(step) = next(&mut steps).await? {
            match tokio::time::timeout(READER_TIMEOUT, sender.send(step)).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => break,
                Err(_) => return Err(guest::silent()),
            }
        }
        drop(sender);
        tokio::time::sleep(READER_TIMEOUT).await;
        Err(guest::silent())
    };
    tokio::select! {
        biased;
        failed = pass_on => failed,
        applied = target.apply_restore(ReceiverStream::new(requests)) => Ok(applied?.into_inner().entries),
    }
}
