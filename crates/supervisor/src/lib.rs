//! Makes the machines follow the rows.
//!
//! Each sandbox that is not at rest has one task (`task/`), which alone calls its driver, and one [`Handle`],
//! which is the only way to its channel, lease and stats. Work that belongs to no sandbox is a durable job
//! (`jobs/`). Nothing here knows who asked or whether they may.

pub mod checkpoints;
pub mod commands;
mod connections;
mod error;
pub mod guest;
mod handle;
mod images;
mod jobs;
pub mod lease;
mod masks;
mod prices;
pub mod recording;
mod sampler;
mod task;
mod timeline_retention;
pub mod video;
mod warm_pool;

use std::{collections::HashMap, ops::Deref, path::Path, sync::Arc, time::Duration};

use checkpoints::Checkpoints;
pub use error::{Error, Result};
pub use handle::{GuestReport, Handle, InUse};
pub use images::{Images, Registry};
pub use jobs::Jobs;
use parking_lot::Mutex;
use pols_api::{EgressConnection, ErrorCode, SandboxId, Status};
use pols_channel::Connection;
use pols_driver::Drivers;
use pols_gateway::Gateway;
use pols_store::{self as store, Store, leases::StoredLease, sandboxes::SandboxRow};
pub use prices::Prices;
use recording::Recordings;
use tokio::sync::mpsc;
pub use warm_pool::{WarmPool, WarmPoolPlan};

/// A guest that stalls is disconnected sooner than this, which counts as applied.
const APPLY_TIMEOUT: Duration = Duration::from_secs(90);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// What the operator sets when starting the server.
pub struct Settings {
    /// `None` keeps events for ever.
    pub timeline_days: Option<std::num::NonZeroU32>,
    pub prices: Prices,
    /// Where images may be pulled from.
    pub registries: Vec<Registry>,
    pub warm_pool: WarmPoolPlan,
}

#[derive(Clone)]
pub struct Supervisor(Arc<Shared>);

pub struct Shared {
    pub checkpoints: Checkpoints,
    pub drivers: Drivers,
    pub images: Images,
    pub jobs: Jobs,
    pub prices: Prices,
    pub recordings: Recordings,
    pub warm_pool: WarmPool,
    store: Store,
    gateway: Gateway,
    /// A task removes its own handle, under this lock, when it comes to rest.
    handles: Mutex<HashMap<SandboxId, Handle>>,
    /// Each new channel to a guest, until the control plane takes it up.
    connected: mpsc::UnboundedSender<(Handle, Connection)>,
    newly_connected: tokio::sync::Mutex<mpsc::UnboundedReceiver<(Handle, Connection)>>,
}

impl Deref for Supervisor {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Supervisor {
    /// Adopts the sandboxes and jobs that an earlier server left, and starts the background work.
    pub async fn start(
        state_dir: &Path,
        store: Store,
        drivers: Drivers,
        gateway: Gateway,
        settings: Settings,
    ) -> Result<Self> {
        let timeline_days = settings.timeline_days;
        let images = Images::new(store.clone(), drivers.clone(), settings.registries);
        let (connected, newly_connected) = mpsc::unbounded_channel();
        let supervisor = Self(Arc::new(Shared {
            checkpoints: Checkpoints::new(store.clone(), drivers.clone()),
            jobs: Jobs::new(store.clone(), drivers.clone(), gateway.clone()),
            prices: settings.prices,
            recordings: Recordings::new(store.clone(), state_dir),
            warm_pool: WarmPool::open(
                store.clone(),
                drivers.clone(),
                gateway.clone(),
                images.clone(),
                settings.warm_pool,
            )
            .await?,
            images,
            drivers,
            store,
            gateway,
            handles: Mutex::default(),
            connected,
            newly_connected: newly_connected.into(),
        }));
        supervisor.images.prepare_default().await?;
        // Before any request is served, so that none passes a person who has control.
        let mut leases = store::leases::all(&mut supervisor.store.read()).await?;
        for id in store::sandboxes::active_ids(&mut supervisor.store.read()).await? {
            supervisor.wake(&id, leases.remove(&id).unwrap_or_default()).await?;
            tokio::spawn(supervisor.checkpoints.clone().prune_after_crash(id));
        }
        tokio::task::spawn_blocking(pols_masking::compile_patterns);
        tokio::spawn(supervisor.clone().wake_changed_sandboxes());
        tokio::spawn(supervisor.store.clone().write_queued_events());
        tokio::spawn(supervisor.store.clone().keep_search_index());
        if let Some(days) = timeline_days {
            tokio::spawn(timeline_retention::enforce(supervisor.store.clone(), days));
        }
        tokio::spawn(supervisor.jobs.clone().run(supervisor.clone()));
        tokio::spawn(supervisor.checkpoints.clone().keep_room());
        tokio::spawn(supervisor.checkpoints.clone().tidy_regularly());
        tokio::spawn(supervisor.images.clone().announce_progress());
        tokio::spawn(supervisor.warm_pool.clone().keep_filled());
        tokio::spawn(supervisor.recordings.clone().enforce_retention());
        tokio::spawn(sampler::run(supervisor.clone()));
        tokio::spawn(connections::record(supervisor.clone()));
        Ok(supervisor)
    }

    /// `None` for a sandbox at rest.
    pub fn handle(&self, id: &SandboxId) -> Option<Handle> {
        self.handles.lock().get(id).cloned()
    }

    /// The next guest that has connected, whose own calls are to be answered. For one caller only.
    pub async fn connected_guest(&self) -> Option<(Handle, Connection)> {
        self.newly_connected.lock().await.recv().await
    }

    /// Fails unless the sandbox is running.
    pub fn running(&self, sandbox: &SandboxRow) -> Result<Handle> {
        let handle = self.handle(&sandbox.id).filter(|_| sandbox.status == Status::Running);
        handle.ok_or_else(|| guest::not_running(sandbox))
    }

    /// The channel to a running sandbox.
    pub async fn connection(&self, sandbox: &SandboxRow) -> Result<Connection> {
        self.running(sandbox)?.connection().await
    }

    /// The guest's latest report, which is empty unless the sandbox runs.
    pub async fn report(&self, sandbox: &SandboxRow) -> Result<GuestReport> {
        if sandbox.status == Status::Running {
            self.connection(sandbox).await?;
        }
        Ok(self.handle(&sandbox.id).map(|handle| handle.report()).unwrap_or_default())
    }

    /// Keeps a sandbox that is up from being idle, until the result is dropped.
    pub fn begin_use(&self, id: &SandboxId, what: String) -> Option<InUse> {
        self.handle(id)?.begin_use(what)
    }

    /// Newest first, with credentials masked.
    pub fn egress_connections(&self, id: &SandboxId) -> Vec<EgressConnection> {
        let (mut connections, masks) = (self.gateway.connections(id), self.known_masks(id));
        for connection in &mut connections {
            connection.host = masks.apply(&connection.host);
            connection.reason = connection.reason.as_deref().map(|reason| masks.apply(reason));
        }
        connections
    }

    /// Returns once each running sandbox has been configured up to its generation.
    pub async fn until_applied(&self, generations: &[(SandboxId, u64)]) -> Result<()> {
        let applied = async {
            for (id, generation) in generations {
                if let Some(handle) = self.handle(id) {
                    handle.until_applied(*generation).await;
                }
            }
        };
        tokio::time::timeout(APPLY_TIMEOUT, applied).await.map_err(|_| {
            let detail = "The change is stored, but a sandbox does not have it yet. pols keeps trying.";
            Error::new(ErrorCode::Unavailable, detail)
        })
    }

    /// The status of the answer to a GET, under the guard that sandboxes have. `None` if there is no answer.
    pub async fn status_of(&self, url: &str) -> Option<u16> {
        Some(self.gateway.get(&url.parse().ok()?).await.ok()?.as_u16())
    }

    /// For a server that is about to exit: returns once the events that it has queued are written.
    pub async fn flush(&self) {
        self.store.flush_events().await;
    }

    async fn wake_changed_sandboxes(self) {
        while let Some(id) = self.store.outbox().changed_sandbox().await {
            while let Err(error) = self.wake(&id, StoredLease::default()).await {
                tracing::warn!(sandbox = %id, "will try again to read it: {error:#}");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }

    /// Makes the sandbox's task read its row again, and starts the task if there is none. For one caller at a time.
    async fn wake(&self, id: &SandboxId, lease: StoredLease) -> Result<()> {
        if self.handles.lock().get(id).inspect(|handle| handle.wake()).is_some() {
            return Ok(());
        }
        let row = store::sandboxes::get(&mut self.store.read(), id).await?;
        let handle = Handle::new(self, &row, lease);
        self.handles.lock().insert(id.clone(), handle.clone());
        tokio::spawn(task::run(self.clone(), handle));
        Ok(())
    }
}
