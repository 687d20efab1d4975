//! How much is kept. The oldest recordings are removed to stay within an org's limits and the disk's.

use std::{fs, io, path::Path, sync::atomic::Ordering, time::Duration};

use pols_api::{OrgId, Timestamp};
use pols_store as store;
use pols_store::{Topic, orgs::Retention};

use super::on_disk;
use crate::{
    Result,
    recording::{Recordings, segment, segment::SegmentFile},
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const SWEEP_PAUSE: Duration = Duration::from_secs(2);
const GIB: u64 = 1 << 30;

impl Recordings {
    pub async fn used_bytes(&self, org: &OrgId) -> Result<u64> {
        let folder = self.root.join(org.as_str());
        on_disk(move || Ok(of_org(&folder).iter().map(SegmentFile::cost_bytes).sum())).await
    }

    pub(crate) async fn enforce_retention(self) {
        loop {
            if let Err(error) = self.sweep().await {
                tracing::warn!("cannot drop old recordings: {error:#}");
            }
            tokio::time::sleep(SWEEP_PAUSE).await;
            let _ = tokio::time::timeout(SWEEP_INTERVAL, self.store.outbox().woken(Topic::Recordings)).await;
        }
    }

    async fn sweep(&self) -> Result<()> {
        let orgs = store::orgs::retentions(&mut self.store.read()).await?;
        let root = self.root.clone();
        let has_room = on_disk(move || {
            let mut kept = Vec::new();
            for Retention { id, recording_days, recording_bytes, is_deleted } in orgs {
                let mut files = of_org(&root.join(id.as_str()));
                let too_old = files.partition_point(|stored| {
                    stored.changed_at.plus_seconds(recording_days * 86_400) < Timestamp::now()
                });
                files.drain(..too_old).try_for_each(|stored| stored.remove())?;
                let used: u64 = files.iter().map(SegmentFile::cost_bytes).sum();
                drop_oldest(&mut files, used.saturating_sub(if is_deleted { 0 } else { recording_bytes }))?;
                kept.extend(files);
            }
            kept.sort_by_key(|stored| stored.changed_at);
            drop_oldest(&mut kept, disk_shortfall(&root.with_file_name(""))?)
        });
        self.has_room.store(has_room.await?, Ordering::Relaxed);
        Ok(())
    }
}

/// In the order in which they last changed.
fn of_org(folder: &Path) -> Vec<SegmentFile> {
    let sandboxes = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = sandboxes.flat_map(|sandbox| segment::list(&sandbox.path())).collect();
    files.sort_by_key(|stored| stored.changed_at);
    files
}

/// Says whether that freed enough.
fn drop_oldest(files: &mut Vec<SegmentFile>, mut wanted_bytes: u64) -> io::Result<bool> {
    let mut dropped = 0;
    while let Some(oldest) = files.get(dropped).filter(|_| wanted_bytes > 0) {
        oldest.remove()?;
        (wanted_bytes, dropped) = (wanted_bytes.saturating_sub(oldest.cost_bytes()), dropped + 1);
    }
    files.drain(..dropped);
    Ok(wanted_bytes == 0)
}

/// Recordings stay a GiB clear of the reserve at which the runtime refuses and pauses sandboxes.
fn disk_shortfall(folder: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(folder)?;
    let floor = pols_driver::disk_reserve_bytes(disk.f_blocks * disk.f_frsize) + GIB;
    Ok(floor.saturating_sub(disk.f_bavail * disk.f_frsize))
}
