//! Spares: machines that are booted ahead of need, and belong to nobody until a new sandbox claims one.
//!
//! A claim moves the spare's id from its table to the sandbox's row in one transaction, so no crash
//! can hand a machine out twice or remove one that is in use. The sandbox's task then finds it
//! already running, and gives it its name, environment, secrets and policy as it does any other.

mod plan;

use std::{sync::Arc, time::Duration};

pub use plan::WarmPoolPlan;
use pols_api::{ImageStatus, SandboxId, Size};
use pols_channel::proto;
use pols_driver::{DiskSpec, Drivers};
use pols_gateway::Gateway;
use pols_store as store;
use pols_store::{Store, Topic, spares::Spare, tokens};
use tokio::sync::Mutex;

use crate::{
    Images, Result, guest,
    task::{common_configuration, limits_of},
};

/// For what no request announces: the host's memory, and images that `pols-server image` changes.
const POLL_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_secs(60);
/// Lets a claimed sandbox's first commands run before the next boot competes with them.
const REFILL_DELAY: Duration = Duration::from_millis(300);
/// Spares are booted while the host has this much memory and disk to spare, and given up at half of it.
const ROOM_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub struct WarmPool {
    store: Store,
    drivers: Drivers,
    gateway: Gateway,
    images: Images,
    plan: WarmPoolPlan,
    /// Held while a spare is booted or removed.
    changing: Arc<Mutex<()>>,
}

impl WarmPool {
    /// An earlier server's spares run its pols-guest and trust its CAs, so they are replaced.
    pub(crate) async fn open(
        store: Store,
        drivers: Drivers,
        gateway: Gateway,
        images: Images,
        plan: WarmPoolPlan,
    ) -> Result<Self> {
        let pool = Self { store, drivers, gateway, images, plan, changing: Arc::default() };
        pool.withdraw_except(None).await?;
        Ok(pool)
    }

    async fn withdraw_except(&self, digest: Option<&str>) -> Result<Vec<Spare>> {
        let runtime = self.images.default_runtime().await?;
        let mut tx = self.store.begin().await?;
        let withdrawn = store::spares::withdraw_except(&mut tx, runtime, digest).await?;
        tx.commit().await?;
        Ok(withdrawn)
    }

    pub(crate) async fn keep_filled(self) {
        loop {
            let pause = match self.fill().await {
                Ok(true) => continue,
                Ok(false) => POLL_INTERVAL,
                Err(error) => {
                    tracing::warn!("cannot fill the warm pool: {error:#}");
                    // Remove the failed spare now. If that fails too, the next round does it.
                    let _ = self.remove_stale().await;
                    RETRY_PAUSE
                }
            };
            if tokio::time::timeout(pause, self.store.outbox().woken(Topic::Spares)).await.is_ok() {
                tokio::time::sleep(REFILL_DELAY).await;
            }
        }
    }

    /// Returns whether it booted a spare.
    async fn fill(&self) -> Result<bool> {
        let Some(digest) = self.remove_stale().await? else { return Ok(false) };
        let _alone = self.changing.lock().await;
        let spares = store::spares::list(&mut self.store.read()).await?;
        let is_short = |size: &Size| {
            spares.iter().filter(|spare| spare.ready && spare.size == *size).count() < self.plan.spares(*size)
        };
        let Some(size) = [Size::default()].iter().chain(Size::ALL).copied().find(is_short) else {
            return Ok(false);
        };
        self.boot_spare(size, digest).await.map(|()| true)
    }

    /// Returns the default image's digest, if it is built and the host has room for more spares.
    pub async fn remove_stale(&self) -> Result<Option<String>> {
        let _alone = self.changing.lock().await;
        let capacity = self.drivers.host.capacity().await?;
        let room_bytes = capacity.memory_available_bytes.min(capacity.disk_available_bytes);
        let wanted = match self.images.default_status().await? {
            ImageStatus::Ready { digest } if room_bytes >= ROOM_BYTES / 2 => Some(digest),
            _ => None,
        };
        for Spare { id, runtime, .. } in self.withdraw_except(wanted.as_deref()).await? {
            // It waits for a server that has its driver.
            let Ok(driver) = self.drivers.of(runtime) else { continue };
            driver.delete(&id).await?;
            let mut tx = self.store.begin().await?;
            store::spares::delete(&mut tx, &id).await?;
            tx.commit().await?;
        }
        Ok(wanted.filter(|_| room_bytes >= ROOM_BYTES))
    }

    async fn boot_spare(&self, size: Size, image_digest: String) -> Result<()> {
        let id = SandboxId::from_entropy(tokens::random());
        let runtime = self.images.default_runtime().await?;
        let driver = self.drivers.of(runtime)?;
        let spare = Spare { id: id.clone(), size, runtime, image_digest: image_digest.clone(), ready: false };
        let mut tx = self.store.begin().await?;
        store::spares::insert(&mut tx, &spare).await?;
        tx.commit().await?;
        driver
            .create(&id, &DiskSpec { image_digest, disk_bytes: size.resources().disk_bytes, runtime })
            .await?;
        driver.start(&id, &limits_of(size.resources(), false), &[]).await?;
        // The runtime keeps the network open. No gateway serves it before the claim, so a spare reaches nothing.
        let (_, stream) = guest::await_boot(driver, &id, runtime).await?;
        let connection = guest::connect(stream).await?;
        // What is the same for every sandbox is done now. The guest then dials again, and waits.
        let common =
            proto::Configuration { hostname: "spare".to_owned(), ..common_configuration(&self.gateway, &id) };
        let configured = guest::reply(connection.client().configure(common)).await;
        connection.close();
        configured?;
        let mut tx = self.store.begin().await?;
        store::spares::mark_ready(&mut tx, &id).await?;
        Ok(tx.commit().await?)
    }
}
