//! CPU, memory and disk use, as the supervisor has sampled it.

use std::sync::Arc;

use pols_api::{HostCapacity, OrgStats, Sample, SandboxId, SandboxStats, Status};
use pols_store as store;
use pols_store::Store;
use pols_supervisor::Supervisor;
use tokio::sync::OnceCell;

use crate::{
    Actor, Result,
    authz::{Authz, operations::Operation},
};

#[derive(Clone)]
pub struct Stats {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
    /// Only its totals are used, which do not change.
    pub(crate) host: Arc<OnceCell<HostCapacity>>,
}

impl Stats {
    pub async fn sandbox_stats(&self, actor: &Actor, sandbox: &str) -> Result<SandboxStats> {
        let (_, sandbox) = self.authz.permit_on(actor, Operation::ReadStats, sandbox).await?;
        let current = self.latest_sample(&sandbox.id).filter(|_| sandbox.status == Status::Running);
        let mut samples = store::samples::list(&mut self.store.read(), &sandbox.id).await?;
        samples.extend(current.filter(|current| samples.last().is_none_or(|stored| stored.at < current.at)));
        let limits = sandbox.resources_in_force();
        Ok(SandboxStats {
            sandbox_id: sandbox.id,
            current,
            cpu_limit_millicores: limits.cpus * 1000,
            memory_limit_bytes: limits.memory_bytes,
            disk_limit_bytes: limits.disk_bytes,
            samples,
        })
    }

    pub async fn org_stats(&self, actor: &Actor) -> Result<OrgStats> {
        self.authz.permit(actor, Operation::ReadStats).await?;
        let db = &mut self.store.read();
        let mut total = OrgStats {
            sandboxes: store::sandboxes::count_in_org(db, &actor.org).await?,
            ..OrgStats::default()
        };
        for (id, limits) in store::sandboxes::running_in_org(db, &actor.org).await? {
            total.running += 1;
            total.cpu_limit_millicores += limits.cpus * 1000;
            total.memory_limit_bytes += limits.memory_bytes;
            total.disk_limit_bytes += limits.disk_bytes;
            if let Some(sample) = self.latest_sample(&id) {
                total.cpu_millicores = total.cpu_millicores.saturating_add(sample.cpu_millicores);
                total.memory_bytes += sample.memory_bytes;
                total.disk_bytes += sample.disk_bytes;
            }
        }
        Ok(total)
    }

    /// The host's CPUs and bytes of memory. `None` if sandboxes run elsewhere.
    pub async fn host_size(&self, actor: &Actor) -> Result<Option<(u32, u64)>> {
        self.authz.permit(actor, Operation::ReadStats).await?;
        let drivers = &self.supervisor.drivers;
        if drivers.cluster.is_some() {
            return Ok(None);
        }
        let host = self.host.get_or_try_init(|| drivers.host.capacity()).await?;
        Ok(Some((host.cpus, host.memory_bytes)))
    }

    fn latest_sample(&self, id: &SandboxId) -> Option<Sample> {
        self.supervisor.handle(id)?.recent_samples().pop()
    }
}
