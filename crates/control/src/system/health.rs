//! The state of the server as a whole, for its operator.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use pols_api::{Check, HostCapacity, ServerStatus, Status, Timestamp};
use pols_store as store;
use pols_store::Store;
use pols_supervisor::Supervisor;

use crate::{
    Actor, Result, Site,
    authz::{Authz, operations::Operation},
    system::reachability::check_reach,
};

/// The checks that go out to the network are repeated no more often than this.
const REACHABILITY_CACHE_TIME: Duration = Duration::from_secs(10);

type TimedChecks = (Instant, Vec<Check>);

/// Counts that name no org, person or sandbox.
pub struct ServerMetrics {
    pub capacity: HostCapacity,
    /// Of every status but `deleted`.
    pub sandboxes: Vec<(Status, u32)>,
    pub spares: u32,
}

#[derive(Clone)]
pub struct Health {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
    pub(crate) site: Arc<Site>,
    pub(crate) started_at: Timestamp,
    pub(crate) latest_reach: Arc<tokio::sync::Mutex<Option<TimedChecks>>>,
    pub(crate) certificates: Arc<Mutex<Option<Check>>>,
}

impl Health {
    pub async fn server_status(&self, actor: &Actor) -> Result<ServerStatus> {
        self.authz.permit(actor, Operation::ReadServer).await?;
        let ServerMetrics { capacity, sandboxes, spares } = self.metrics().await?;
        let running = sandboxes.iter().find(|(status, _)| *status == Status::Running);
        let mut checks = self.reach().await;
        checks.extend(self.certificates.lock().clone());
        checks.extend(self.supervisor.drivers.host.checks().await?);
        Ok(ServerStatus {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            public_url: self.site.origin().to_owned(),
            started_at: self.started_at,
            capacity,
            running_sandboxes: running.map_or(0, |(_, count)| *count),
            spares,
            checks,
        })
    }

    pub async fn metrics(&self) -> Result<ServerMetrics> {
        let db = &mut self.store.read();
        let counts = store::sandboxes::count_by_status(db).await?;
        let statuses = Status::ALL.iter().copied().filter(|status| *status != Status::Deleted);
        let spares = store::spares::list(db).await?.iter().filter(|spare| spare.ready).count();
        Ok(ServerMetrics {
            sandboxes: statuses.map(|status| (status, counts.get(&status).copied().unwrap_or(0))).collect(),
            spares: spares.try_into().unwrap_or(u32::MAX),
            capacity: self.supervisor.drivers.host.capacity().await?,
        })
    }

    /// For the part of the server that holds its certificates.
    pub fn report_certificates(&self, check: Check) {
        *self.certificates.lock() = Some(check);
    }

    async fn reach(&self) -> Vec<Check> {
        let mut kept = self.latest_reach.lock().await;
        match &*kept {
            Some((at, checks)) if at.elapsed() < REACHABILITY_CACHE_TIME => checks.clone(),
            _ => {
                let checks = check_reach(&self.site).await;
                kept.insert((Instant::now(), checks)).1.clone()
            }
        }
    }
}
