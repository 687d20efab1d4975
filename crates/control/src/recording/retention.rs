//! How much is kept. The oldest recordings give way, to an org's limits and to the disk's.

use std::{fs, io, path::Path, sync::atomic::Ordering, time::Duration};

use pols_api::{OrgId, RecordingSettings, RecordingStatus, Timestamp, limits};
use sqlx::SqliteExecutor;

use super::{
    on_disk,
    segment::{self, Stored},
};
use crate::{
    Actor, Control, Error, Result,
    access::Operation,
    store::{check_unchanged, signed},
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const SWEEP_PAUSE: Duration = Duration::from_secs(2);
const GIB: u64 = 1 << 30;

pub(crate) async fn settings_of(database: impl SqliteExecutor<'_>, org: &OrgId) -> Result<RecordingSettings> {
    let query = sqlx::query_as("SELECT records, recording_days, recording_bytes FROM orgs WHERE id = $1");
    let (enabled, max_days, max_bytes) = query.bind(org.as_str()).fetch_one(database).await?;
    Ok(RecordingSettings { enabled, max_days, max_bytes })
}

fn in_words(RecordingSettings { enabled, max_days, max_bytes }: &RecordingSettings) -> String {
    format!("{}, {max_days} days, {} MiB", if *enabled { "on" } else { "off" }, max_bytes >> 20)
}

impl Control {
    pub async fn recording_status(&self, actor: &Actor) -> Result<RecordingStatus> {
        self.permit(actor, Operation::ReadRecordings)?;
        let folder = self.recordings.root.join(actor.org.as_str());
        let used_bytes = on_disk(move || Ok(of_org(&folder).iter().map(Stored::cost_bytes).sum())).await?;
        Ok(RecordingStatus { settings: settings_of(self.store.read(), &actor.org).await?, used_bytes })
    }

    /// Turning it off keeps what was recorded, until that is too old.
    pub async fn set_recording(
        &self,
        actor: &Actor,
        settings: RecordingSettings,
        seen: Option<&RecordingSettings>,
    ) -> Result<()> {
        let permit = self.permit(actor, Operation::SetRecording)?;
        let RecordingSettings { enabled, max_days, max_bytes } = settings;
        if !(1..=limits::RECORDING_MAX_DAYS).contains(&max_days) || max_bytes < limits::RECORDING_MIN_BYTES {
            let (days, mib) = (limits::RECORDING_MAX_DAYS, limits::RECORDING_MIN_BYTES >> 20);
            return Err(Error::invalid(format!(
                "Recordings are kept from 1 to {days} days, in at least {mib} MiB."
            )));
        }
        let mut transaction = self.store.begin().await?;
        check_unchanged(seen, &settings_of(&mut *transaction, &actor.org).await?, in_words)?;
        let update = sqlx::query(
            "UPDATE orgs SET records = $1, recording_days = $2, recording_bytes = $3 WHERE id = $4",
        );
        let update = update.bind(enabled).bind(max_days).bind(signed(max_bytes)).bind(actor.org.as_str());
        update.execute(&mut *transaction).await?;
        permit.commit(transaction, &in_words(&settings)).await?;
        self.recordings.sweep_wanted.notify_one();
        Ok(())
    }

    pub(crate) async fn sweep_recordings_forever(self) {
        loop {
            if let Err(error) = self.sweep_recordings().await {
                tracing::warn!("cannot drop old recordings: {error}");
            }
            tokio::time::sleep(SWEEP_PAUSE).await;
            let _ = tokio::time::timeout(SWEEP_INTERVAL, self.recordings.sweep_wanted.notified()).await;
        }
    }

    async fn sweep_recordings(&self) -> Result<()> {
        let query =
            sqlx::query_as("SELECT id, recording_days, recording_bytes, deleted_at IS NOT NULL FROM orgs");
        let orgs: Vec<(String, u64, u64, bool)> = query.fetch_all(self.store.read()).await?;
        let root = self.recordings.root.clone();
        let has_room = on_disk(move || {
            let mut kept = Vec::new();
            for (org, days, max_bytes, is_deleted) in orgs {
                let mut files = of_org(&root.join(org));
                let too_old = files.partition_point(|stored| {
                    stored.changed_at.plus_seconds(days * 86_400) < Timestamp::now()
                });
                files.drain(..too_old).try_for_each(|stored| stored.remove())?;
                let used: u64 = files.iter().map(Stored::cost_bytes).sum();
                drop_oldest(&mut files, used.saturating_sub(if is_deleted { 0 } else { max_bytes }))?;
                kept.extend(files);
            }
            kept.sort_by_key(|stored| stored.changed_at);
            drop_oldest(&mut kept, disk_shortfall(&root.with_file_name(""))?)
        });
        self.recordings.has_room.store(has_room.await?, Ordering::Relaxed);
        Ok(())
    }
}

/// In the order in which they last changed.
fn of_org(folder: &Path) -> Vec<Stored> {
    let sandboxes = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = sandboxes.flat_map(|sandbox| segment::list(&sandbox.path())).collect();
    files.sort_by_key(|stored| stored.changed_at);
    files
}

/// Says whether that freed enough.
fn drop_oldest(files: &mut Vec<Stored>, mut wanted_bytes: u64) -> io::Result<bool> {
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
    let floor = pols_runtime::disk_reserve_bytes(disk.f_blocks * disk.f_frsize) + GIB;
    Ok(floor.saturating_sub(disk.f_bavail * disk.f_frsize))
}
