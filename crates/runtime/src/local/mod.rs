//! Sandboxes on this host: each is a system container or a virtual machine, under a reaper of its own.
//!
//! This file orders calls. The steps themselves block, and are in `lifecycle`, `pause`, `limits`, `storage`
//! and `checkpoints`.

pub mod backup;
pub mod cgroup;
mod checkpoint_calls;
mod checkpoints;
mod delegation;
mod home;
mod host_calls;
mod in_use;
mod launch;
mod lifecycle;
mod limits;
mod machine;
mod nesting;
mod pause;
mod process;
mod reader;
pub mod reaper;
mod reserve;
mod snapshot;
mod storage;
mod transfer;

use pols_driver::bounds;
use std::{path::PathBuf, sync::Arc, time::Duration};

use pols_api::{RuntimeKind, SandboxId, TemplateId, VolumeId};
use tokio::{net::UnixStream, sync::Semaphore};

use self::{
    cgroup::Cgroup,
    home::Home,
    in_use::InUse,
    machine::{Channel, Machines},
};
pub use self::{delegation::enter_delegated_cgroup, lifecycle::teardown, nesting::take_over_container};
use crate::{
    CHECKPOINT_ROOM_BYTES, Config, DiskSpec, Error, ErrorKind, KeyedMutex, Limits, Link, MachineState,
    MemoryKey, Result, Source, Usage, VolumeMount, disk::Pool, image::Store, support::lock, vm::Hypervisor,
};

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const BOOTS_PER_CORE: usize = 2;

pub struct LocalRuntime {
    config: Config,
    driver: Arc<Driver>,
    locks: KeyedMutex,
    boots: Arc<Semaphore>,
}

struct Driver {
    machines: Arc<Machines>,
    pool: Pool,
    claims_dir: Option<PathBuf>,
    images: Store,
    hypervisor: Hypervisor,
    /// The parent of every sandbox's cgroup.
    cgroup: Cgroup,
    /// Last, so that the lock is held until the rest is closed.
    home: Home,
}

impl LocalRuntime {
    /// Blocks, and must be called within a tokio runtime.
    pub fn open(config: Config) -> anyhow::Result<Self> {
        let home = Home::lock(&config.data_dir)?;
        let cgroup = Cgroup::of_sandboxes()?;
        for controller in ["cpu", "memory", "pids"] {
            anyhow::ensure!(
                cgroup.offers(controller),
                "the {controller} cgroup controller is not delegated to pols-server; run it in a systemd unit with \
                 Delegate=yes"
            );
        }
        let images = Store::open(&config.image_dir)?;
        home.install_guest(config.guest_binary)?;
        let (pool, claims_dir) = (Pool::open(&home.path)?, config.claims_dir.clone());
        let hypervisor = Hypervisor::new(images.clone(), config.allow_emulation);
        let driver =
            Arc::new(Driver { machines: Arc::default(), pool, claims_dir, images, hypervisor, cgroup, home });
        driver.adopt_all()?;
        tokio::spawn(reserve::guard(Arc::downgrade(&driver)));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            config,
            driver,
            locks: KeyedMutex::default(),
            boots: Arc::new(Semaphore::new(BOOTS_PER_CORE * cores)),
        })
    }

    /// Runs `step` to its end, once the earlier calls on `ids` have ended.
    async fn run<T: Send + 'static>(
        &self,
        ids: &[&str],
        step: impl FnOnce(&Driver) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (guards, driver) = (self.locks.lock(ids).await, self.driver.clone());
        let step = tokio::task::spawn_blocking(move || {
            let _locked = guards;
            step(&driver)
        });
        Ok(step.await.map_err(anyhow::Error::from)??)
    }
}

/// The calls of the `Runtime` trait.
impl LocalRuntime {
    pub async fn create(&self, id: &SandboxId, disk: &DiskSpec) -> Result<()> {
        let (sandbox, disk) = (id.clone(), disk.clone());
        self.run(&[id.as_str()], move |driver| driver.create(&sandbox, &disk)).await
    }

    pub async fn create_from(&self, id: &SandboxId, source: &Source, disk_bytes: u64) -> Result<()> {
        let (sandbox, from) = (id.clone(), source.clone());
        let source_id = match source {
            Source::Sandbox(id) | Source::Checkpoint(id, _) => id.as_str(),
            Source::Template(id) => id.as_str(),
        };
        self.run(&[id.as_str(), source_id], move |driver| driver.create_from(&sandbox, &from, disk_bytes))
            .await
    }

    pub async fn start(&self, id: &SandboxId, limits: &Limits, volumes: &[VolumeMount]) -> Result<()> {
        bounds::limits(limits)?;
        bounds::volume_mounts(volumes)?;
        let ids: Vec<&str> = volumes.iter().map(|mount| mount.volume.as_str()).chain([id.as_str()]).collect();
        let guards = self.locks.lock(&ids).await;
        if self.driver.machines.channel(id).is_some() {
            return Ok(());
        }
        let boot_turn = self.boots.clone().acquire_owned().await.map_err(anyhow::Error::from)?;
        let (sandbox, limits, volumes) = (id.clone(), limits.clone(), volumes.to_vec());
        let start = move |driver: &Driver| {
            let _locked = guards;
            driver.start(&sandbox, limits, &volumes, boot_turn)
        };
        self.run(&[], start).await
    }

    pub async fn resize(&self, id: &SandboxId, limits: Limits) -> Result<()> {
        bounds::limits(&limits)?;
        let sandbox = id.clone();
        self.run(&[id.as_str()], move |driver| driver.resize(&sandbox, &limits)).await
    }

    pub async fn pause(&self, id: &SandboxId, key: MemoryKey) -> Result<u64> {
        let sandbox = id.clone();
        self.run(&[id.as_str()], move |driver| driver.pause(&sandbox, &key)).await
    }

    pub async fn resume(&self, id: &SandboxId, key: MemoryKey) -> Result<()> {
        let sandbox = id.clone();
        self.run(&[id.as_str()], move |driver| driver.resume(&sandbox, &key)).await
    }

    pub async fn stop(&self, id: &SandboxId) -> Result<()> {
        let sandbox = id.clone();
        self.run(&[id.as_str()], move |driver| driver.stop(&sandbox)).await
    }

    pub async fn delete(&self, id: &SandboxId) -> Result<()> {
        let sandbox = id.clone();
        self.run(&[id.as_str()], move |driver| driver.delete(&sandbox)).await
    }

    pub async fn state(&self, id: &SandboxId) -> Result<MachineState> {
        let sandbox = id.clone();
        self.run(&[id.as_str()], move |driver| driver.state(&sandbox)).await
    }

    pub async fn usage(&self) -> Result<Vec<(SandboxId, Usage)>> {
        let measure = |driver: &Driver| {
            let machines =
                driver.machines.all().into_iter().filter(|(_, machine)| !*lock(&machine.is_paused));
            Ok(machines.filter_map(|(id, machine)| Some((id, machine.usage()?))).collect())
        };
        self.run(&[], measure).await
    }

    pub async fn usage_of(&self, id: &SandboxId) -> Result<Option<Usage>> {
        let sandbox = id.clone();
        let measure = move |driver: &Driver| {
            let is_in_pod = driver.claims_dir.is_some();
            let is_short_of_room =
                is_in_pod && driver.pool.space()?.available_bytes() < CHECKPOINT_ROOM_BYTES;
            let usage = driver.machines.running(&sandbox).and_then(|machine| machine.usage());
            Ok(usage.map(|usage| Usage { is_short_of_room, ..usage }))
        };
        self.run(&[], measure).await
    }

    pub async fn connect(&self, id: &SandboxId) -> Result<UnixStream> {
        let silent = || Error::new(ErrorKind::TimedOut, "pols-guest in the sandbox has not connected");
        match self.driver.machines.channel(id).ok_or_else(not_running)? {
            Channel::Dials(dials) => {
                let dialled = tokio::time::timeout(CONNECT_LIMIT, async { dials.lock().await.recv().await });
                dialled.await.map_err(|_| silent())?.ok_or_else(not_running)
            }
            Channel::Ports(ports) => match self.run(&[], move |_| ports.connect(CONNECT_LIMIT)).await {
                Ok(Some(stream)) => Ok(UnixStream::from_std(stream).map_err(anyhow::Error::from)?),
                _ if self.driver.machines.channel(id).is_none() => Err(not_running()),
                Ok(None) => Err(silent()),
                // QEMU closes its sockets a moment before the reaper ends.
                Err(error) => Err(Error::new(ErrorKind::TimedOut, error.message)),
            },
        }
    }

    pub async fn network(&self, id: &SandboxId) -> Result<Link> {
        let machine = self.driver.machines.running(id).ok_or_else(not_running)?;
        self.run(&[], move |_| machine.network()).await
    }

    pub async fn save_template(&self, id: &TemplateId, source: &SandboxId) -> Result<()> {
        let (template, sandbox) = (id.clone(), source.clone());
        self.run(&[id.as_str(), source.as_str()], move |driver| driver.save_template(&template, &sandbox))
            .await
    }

    pub async fn delete_template(&self, id: &TemplateId) -> Result<()> {
        let template = id.clone();
        self.run(&[id.as_str()], move |driver| driver.delete_template(&template)).await
    }

    pub async fn create_volume(&self, id: &VolumeId, size_bytes: u64, runtime: RuntimeKind) -> Result<()> {
        let volume = id.clone();
        self.run(&[id.as_str()], move |driver| driver.create_volume(&volume, size_bytes, runtime)).await
    }

    pub async fn delete_volume(&self, id: &VolumeId) -> Result<()> {
        let volume = id.clone();
        self.run(&[id.as_str()], move |driver| driver.delete_volume(&volume)).await
    }

    pub async fn volume_used_bytes(&self, id: &VolumeId) -> Result<u64> {
        let volume = id.clone();
        self.run(&[id.as_str()], move |driver| InUse::open(&driver.volume(&volume)?)?.used_bytes()).await
    }
}

fn not_running() -> Error {
    Error::new(ErrorKind::NotRunning, "the sandbox is not running")
}

/// The size in whole blocks, if a disk can have it.
fn disk_size(bytes: u64) -> Result<u64> {
    bounds::disk_bytes(bytes).map(|()| bytes - bytes % u64::from(crate::disk::BLOCK_BYTES))
}
