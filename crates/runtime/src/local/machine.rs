//! A running sandbox, as the runtime process holds it.

use std::{
    collections::HashMap,
    fs::{self, File, Permissions},
    os::{
        fd::AsFd,
        unix::{fs::PermissionsExt, net::UnixListener as StdListener},
    },
    path::Path,
    sync::{Arc, Mutex, MutexGuard, Weak},
    time::Duration,
};

use anyhow::{Context, Result};
use pols_api::SandboxId;
use tokio::{
    net::{UnixListener, UnixStream},
    sync::{OwnedSemaphorePermit, mpsc},
};

use super::{cgroup::Cgroup, in_use::InUse, process::Process};
use crate::{
    Link, Usage,
    support::{if_present, lock, make_dir, path_of},
    vm::Ports,
};

const SOCKET: &str = "host.sock";
/// A boot that hangs stops holding up others after this long.
const BOOT_TURN_LIMIT: Duration = Duration::from_secs(5);

pub struct Machine {
    pub reaper: Process,
    pub cgroup: Cgroup,
    pub disk: InUse,
    volumes: Vec<InUse>,
    /// Opened on first need, and only once, as the kernel allows no more.
    network: Mutex<Option<Link>>,
    pub channel: Channel,
    /// Whether a request froze it, and not the disk reserve. Held while its cgroup is frozen or thawed for one.
    pub is_paused: Mutex<bool>,
}

#[derive(Clone)]
pub enum Channel {
    /// A container's connections. Ends when the sandbox does.
    Dials(Arc<tokio::sync::Mutex<mpsc::Receiver<UnixStream>>>),
    Ports(Ports),
}

impl Machine {
    /// Rises as the sandbox takes pool space on its disk or volumes. Used space shows new data at once,
    /// and written bytes also show a copy overwriting blocks that it shared.
    pub fn write_pressure_bytes(&self) -> u64 {
        let pressure = |disk: &InUse| {
            disk.used_bytes().unwrap_or(0) + disk.mounted().and_then(|disk| disk.written_bytes()).unwrap_or(0)
        };
        let by_qemu = matches!(self.channel, Channel::Ports(_)).then(|| self.cgroup.written_bytes());
        self.volumes.iter().chain([&self.disk]).map(pressure).chain(by_qemu).sum()
    }

    pub fn network(&self) -> Result<Link> {
        let network = &mut *lock(&self.network);
        let Link { packets, listener } = match network {
            Some(opened) => opened,
            None => network.insert(crate::network::open(self.reaper.0.as_fd())?),
        };
        Ok(Link { packets: packets.try_clone()?, listener: listener.try_clone()? })
    }

    pub fn usage(&self) -> Option<Usage> {
        Some(Usage {
            cpu_nanos: self.cgroup.cpu_nanos()?,
            memory_bytes: self.cgroup.memory_bytes()?,
            disk_bytes: self.disk.used_bytes().ok()?,
            paused_for_disk: self.is_frozen_for_disk(&lock(&self.is_paused)),
            is_short_of_room: false,
        })
    }

    pub fn is_frozen_for_disk(&self, is_paused: &MutexGuard<'_, bool>) -> bool {
        !**is_paused && self.cgroup.is_frozen()
    }

    /// False if the disk reserve had not frozen it.
    pub fn thaw_unless_paused(&self) -> Result<bool> {
        let is_paused = lock(&self.is_paused);
        if !self.is_frozen_for_disk(&is_paused) {
            return Ok(false);
        }
        self.cgroup.set_frozen(false).map(|()| true)
    }

    /// Writes out what a container has left in the page cache.
    pub fn sync_disks(&self) -> Result<()> {
        let mut disks = self.volumes.iter().chain([&self.disk]).filter_map(InUse::mounted);
        disks.try_for_each(|disk| disk.flush())
    }
}

/// Binds the socket that the guest dials. The reaper gives `folder` to guest root, and only that
/// user can enter it.
pub fn listen(folder: &Path) -> Result<StdListener> {
    make_dir(folder, 0o700)?;
    let bind = || {
        // A socket's path may have only 107 bytes.
        let folder = File::open(folder)?;
        let (path, draft) = (path_of(&folder).join(SOCKET), path_of(&folder).join(".new"));
        if_present(fs::remove_file(&draft))?;
        let listener = StdListener::bind(&draft)?;
        // Bounds what a guest that only dials can make the kernel hold.
        rustix::net::listen(&listener, 4)?;
        listener.set_nonblocking(true)?;
        fs::set_permissions(&draft, Permissions::from_mode(0o666))?;
        fs::rename(draft, path).map(|()| listener)
    };
    bind().with_context(|| format!("cannot listen in {}", folder.display()))
}

/// What `Machines::watch` takes over.
pub struct Booted {
    pub reaper: Process,
    pub cgroup: Cgroup,
    pub disk: InUse,
    pub volumes: Vec<InUse>,
    pub way_in: WayIn,
    pub is_paused: bool,
}

pub enum WayIn {
    Listener(StdListener),
    Ports(Ports),
}

#[derive(Default)]
pub struct Machines(Mutex<HashMap<SandboxId, Arc<Machine>>>);

impl Machines {
    pub fn running(&self, id: &SandboxId) -> Option<Arc<Machine>> {
        let machine = lock(&self.0).get(id).cloned();
        machine.filter(|machine| !machine.reaper.has_exited())
    }

    /// `None` unless the sandbox is running. Unlike a `Machine`, this does not keep its disk mounted.
    pub fn channel(&self, id: &SandboxId) -> Option<Channel> {
        let machines = lock(&self.0);
        machines.get(id).filter(|machine| !machine.reaper.has_exited()).map(|machine| machine.channel.clone())
    }

    pub fn all(&self) -> Vec<(SandboxId, Arc<Machine>)> {
        lock(&self.0).iter().map(|(id, machine)| (id.clone(), machine.clone())).collect()
    }

    /// Lets go of the sandbox's disk if it is no longer running. Unmounting can block.
    pub fn forget_if_exited(&self, id: &SandboxId) {
        let mut machines = lock(&self.0);
        let exited = machines.get(id).is_some_and(|machine| machine.reaper.has_exited());
        let machine = exited.then(|| machines.remove(id));
        drop(machines);
        drop(machine);
    }

    /// Keeps the machine until the sandbox ends, and `boot_turn` until the guest first dials.
    pub fn watch(
        self: &Arc<Self>,
        id: &SandboxId,
        booted: Booted,
        boot_turn: Option<OwnedSemaphorePermit>,
    ) -> Result<()> {
        let Booted { reaper, cgroup, disk, volumes, way_in, is_paused } = booted;
        let exit = crate::sys::register(reaper.0.try_clone()?)?;
        let (sender, dials) = mpsc::channel(1);
        let (listener, channel) = match way_in {
            WayIn::Listener(listener) => {
                (Some(UnixListener::from_std(listener)?), Channel::Dials(Arc::new(dials.into())))
            }
            WayIn::Ports(ports) => (None, Channel::Ports(ports)),
        };
        let machine = Machine {
            reaper,
            cgroup,
            disk,
            volumes,
            network: Mutex::default(),
            channel,
            is_paused: is_paused.into(),
        };
        lock(&self.0).insert(id.clone(), Arc::new(machine));

        let attend = async move {
            let Some(listener) = listener else {
                tokio::time::sleep(BOOT_TURN_LIMIT).await;
                drop(boot_turn);
                return std::future::pending().await;
            };
            tokio::select! {
                () = sender.closed() => {}
                () = accept(listener, &sender, boot_turn) => {}
            }
        };
        let (machines, id) = (Arc::downgrade(self), id.clone());
        tokio::spawn(async move {
            tokio::select! {
                _ = exit.readable() => {}
                () = attend => return,
            }
            tokio::task::spawn_blocking(move || {
                Weak::upgrade(&machines).map(|all| all.forget_if_exited(&id))
            });
        });
        Ok(())
    }
}

async fn accept(
    listener: UnixListener,
    sender: &mpsc::Sender<UnixStream>,
    mut boot_turn: Option<OwnedSemaphorePermit>,
) {
    while let Ok(slot) = sender.reserve().await {
        let accepted = tokio::select! {
            accepted = listener.accept() => Some(accepted),
            () = tokio::time::sleep(BOOT_TURN_LIMIT), if boot_turn.is_some() => None,
        };
        boot_turn = None;
        match accepted {
            Some(Ok((stream, _))) => slot.send(stream),
            Some(Err(error)) => {
                tracing::warn!(%error, "cannot accept a guest's connection");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            None => {}
        }
    }
}
