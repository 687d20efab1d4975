//! Does the jobs that requests have stored. A job ends in the transaction that stores its result, so one that
//! a crash cuts off is run again.

mod disks;
mod rehearsal;
mod webhooks;

use std::{collections::HashMap, time::Duration};

use futures::StreamExt;
use pols_api::{Change, OrgId, Timestamp};
use pols_driver::Drivers;
use pols_gateway::Gateway;
use pols_store as store;
use pols_store::{
    Store, Topic,
    jobs::{Job, JobRow},
};
use tokio::task::JoinSet;

use crate::{Result, Supervisor, jobs::disks::Disk};

const MAX_RUNNING: usize = 64;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const IDLE_POLL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Jobs {
    store: Store,
    drivers: Drivers,
    gateway: Gateway,
}

impl Jobs {
    pub(crate) fn new(store: Store, drivers: Drivers, gateway: Gateway) -> Self {
        Self { store, drivers, gateway }
    }

    /// Waits until a template, a volume or a sandbox's checkpoints have no job left, or the job has failed at least once.
    pub async fn until_done(&self, org: &OrgId, subject: &str) -> Result<()> {
        let is_about_disks = |change: &Change| {
            matches!(change, Change::Templates | Change::Volumes | Change::Work { .. } | Change::Everything)
        };
        let mut changes =
            self.store.outbox().changes(org).filter(|change| std::future::ready(is_about_disks(change)));
        while let Some(job) = store::jobs::unfinished(&mut self.store.read(), subject).await? {
            if let Some(problem) = job.problem {
                return Err(problem.into());
            }
            changes.next().await;
        }
        Ok(())
    }

    pub(crate) async fn run(self, supervisor: Supervisor) {
        let (mut tasks, mut running) = (JoinSet::new(), HashMap::new());
        loop {
            let ids: Vec<i64> = running.values().copied().collect();
            let (due, pause) = self.read_due(&ids).await.unwrap_or((Vec::new(), RETRY_PAUSE));
            for job in due {
                let id = job.id;
                running.insert(tasks.spawn(self.clone().attempt(supervisor.clone(), job)).id(), id);
            }
            tokio::select! {
                Some(ended) = tasks.join_next_with_id() => {
                    running.remove(&ended.map_or_else(|error| error.id(), |(task, ())| task));
                }
                () = self.store.outbox().woken(Topic::Jobs) => {}
                () = tokio::time::sleep(pause) => {}
            }
        }
    }

    /// Also says how long it is until the next one is due.
    async fn read_due(&self, running: &[i64]) -> Result<(Vec<JobRow>, Duration)> {
        let (db, now) = (&mut self.store.read(), Timestamp::now());
        let room = u32::try_from(MAX_RUNNING - running.len()).unwrap_or(0);
        let due = store::jobs::due(db, now, running, room).await?;
        Ok((
            due,
            store::jobs::next_due_after(db, now).await?.map_or(IDLE_POLL, |at| at.since(now).min(IDLE_POLL)),
        ))
    }

    async fn attempt(self, supervisor: Supervisor, row: JobRow) {
        let stored = match &row.job {
            Job::SaveTemplate { id, source, event } => self.save_template(&row, id, source, event).await,
            Job::CreateVolume { id, size_bytes, event } => {
                self.create_volume(&row, id, *size_bytes, event).await
            }
            Job::DeleteTemplate { id } => self.remove(&row, Disk::Template(id)).await,
            Job::DeleteVolume { id } => self.remove(&row, Disk::Volume(id)).await,
            Job::PruneCheckpoints { sandbox } => self.prune_checkpoints(&supervisor, &row, sandbox).await,
            Job::Rehearse { approval, sandbox, machine } => {
                supervisor.rehearse(&row, approval, sandbox, machine).await
            }
            Job::DeliverWebhook { id, kind, body } => self.deliver(&row, id, kind, body).await,
        };
        if let Err(error) = stored {
            tracing::warn!("will try job {} again: {error:#}", row.id);
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}
