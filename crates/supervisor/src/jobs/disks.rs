//! Makes and removes the disks of templates and volumes, whose rows are not ready meanwhile, and removes those of
//! checkpoints.

use pols_api::{Change, RuntimeKind, SandboxId, TemplateId, Timestamp, VolumeId};
use pols_store as store;
use pols_store::{
    Db, Transaction,
    events::NewEvent,
    jobs::{Job, JobRow},
};

use crate::{Error, Jobs, Result, Supervisor};

const LONGEST_PAUSE_SECONDS: u64 = 300;

#[derive(Clone, Copy)]
pub(super) enum Disk<'a> {
    Template(&'a TemplateId),
    Volume(&'a VolumeId),
}

impl Disk<'_> {
    fn change(self) -> Change {
        match self {
            Self::Template(_) => Change::Templates,
            Self::Volume(_) => Change::Volumes,
        }
    }

    fn removal(self) -> Job {
        match self {
            Self::Template(id) => Job::DeleteTemplate { id: id.clone() },
            Self::Volume(id) => Job::DeleteVolume { id: id.clone() },
        }
    }

    async fn runtime(self, db: &mut Db) -> pols_store::Result<RuntimeKind> {
        match self {
            Self::Template(id) => store::templates::runtime_of(db, id).await,
            Self::Volume(id) => store::volumes::runtime_of(db, id).await,
        }
    }

    async fn mark_ready(self, tx: &mut Transaction) -> pols_store::Result<()> {
        match self {
            Self::Template(id) => store::templates::set_ready(tx, id, true).await,
            Self::Volume(id) => store::volumes::set_ready(tx, id, true).await,
        }
    }

    async fn delete_row(self, tx: &mut Transaction) -> pols_store::Result<()> {
        match self {
            Self::Template(id) => store::templates::delete(tx, id).await,
            Self::Volume(id) => store::volumes::delete(tx, id).await,
        }
    }
}

impl Jobs {
    pub(super) async fn save_template(
        &self,
        job: &JobRow,
        id: &TemplateId,
        source: &SandboxId,
        event: &NewEvent,
    ) -> Result<()> {
        let runtime = Disk::Template(id).runtime(&mut self.store.read()).await?;
        let made = async { self.drivers.of(runtime)?.save_template(id, source).await };
        self.finish_making(job, Disk::Template(id), made.await, event).await
    }

    pub(super) async fn create_volume(
        &self,
        job: &JobRow,
        id: &VolumeId,
        size_bytes: u64,
        event: &NewEvent,
    ) -> Result<()> {
        let runtime = Disk::Volume(id).runtime(&mut self.store.read()).await?;
        let made = async { self.drivers.of(runtime)?.create_volume(id, size_bytes, runtime).await };
        self.finish_making(job, Disk::Volume(id), made.await, event).await
    }

    /// It is tried until it succeeds.
    pub(super) async fn remove(&self, job: &JobRow, disk: Disk<'_>) -> Result<()> {
        let removed = self.remove_from_driver(disk).await;
        let mut tx = self.store.begin().await?;
        match removed {
            Ok(()) => {
                disk.delete_row(&mut tx).await?;
                store::jobs::succeed(&mut tx, job.id).await?;
            }
            Err(error) => put_off(&mut tx, job, &error).await?,
        }
        tx.publish(&job.org_id, disk.change());
        Ok(tx.commit().await?)
    }

    /// It is tried until it succeeds.
    pub(super) async fn prune_checkpoints(
        &self,
        supervisor: &Supervisor,
        job: &JobRow,
        id: &SandboxId,
    ) -> Result<()> {
        supervisor.checkpoints.drop_idle_reader(id);
        let locked = supervisor.checkpoints.lock(id).await;
        let pruned = locked.prune().await.and(locked.measure().await);
        let mut tx = self.store.begin().await?;
        match pruned {
            Ok(()) => store::jobs::succeed(&mut tx, job.id).await?,
            Err(error) => put_off(&mut tx, job, &error).await?,
        }
        tx.publish(&job.org_id, Change::Work { id: id.clone() });
        Ok(tx.commit().await?)
    }

    /// A disk that could not be made is removed, which frees its name and its Idempotency-Key.
    async fn finish_making(
        &self,
        job: &JobRow,
        disk: Disk<'_>,
        made: pols_driver::Result<()>,
        event: &NewEvent,
    ) -> Result<()> {
        let is_removed = made.is_err() && self.remove_from_driver(disk).await.is_ok();
        let mut tx = self.store.begin().await?;
        match made {
            Ok(()) => {
                disk.mark_ready(&mut tx).await?;
                store::events::insert(&mut tx, &NewEvent { at: Timestamp::now(), ..event.clone() }).await?;
                store::jobs::succeed(&mut tx, job.id).await?;
            }
            Err(error) => {
                store::jobs::fail(&mut tx, job.id, &Error::from(error), None).await?;
                match is_removed {
                    true => disk.delete_row(&mut tx).await?,
                    false => store::jobs::enqueue(&mut tx, &job.org_id, &disk.removal()).await?,
                }
            }
        }
        tx.publish(&job.org_id, disk.change());
        Ok(tx.commit().await?)
    }

    async fn remove_from_driver(&self, disk: Disk<'_>) -> Result<()> {
        let driver = self.drivers.of(disk.runtime(&mut self.store.read()).await?)?;
        match disk {
            Disk::Template(id) => Ok(driver.delete_template(id).await?),
            Disk::Volume(id) => Ok(driver.delete_volume(id).await?),
        }
    }
}

async fn put_off(tx: &mut Transaction, job: &JobRow, error: &Error) -> pols_store::Result<()> {
    let pause = 2_u64.saturating_pow(job.attempts).min(LONGEST_PAUSE_SECONDS);
    store::jobs::fail(tx, job.id, error, Some(Timestamp::now().plus_seconds(pause))).await
}
