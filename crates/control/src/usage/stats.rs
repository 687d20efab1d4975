//! CPU, memory and disk use, as the supervisor has sampled it.

use pols_api::{OrgStats, Sample, SandboxId, SandboxStats, Status};
use pols_store as store;
use pols_store::Store;
use pols_supervisor::Supervisor;

use crate::{
    Actor, Result,
    authz::{Authz, operations::Operation},
};

#[derive(Clone)]
pub struct Stats {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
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

    fn latest_sample(&self, id: &SandboxId) -> Option<Sample> {
        self.supervisor.handle(id)?.recent_samples().pop()
    }
}
