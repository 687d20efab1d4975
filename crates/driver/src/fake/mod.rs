//! A driver whose machines are entries in a map. It needs no root and no image, and a test decides
//! which of its calls fail or wait.

mod checkpoints;
mod guest;
mod host;
mod runtime;

use std::{collections::HashMap, os::fd::OwnedFd, sync::Arc};

use parking_lot::Mutex;
use pols_api::{CheckpointId, SandboxId, TemplateId, VolumeId};
use pols_channel::proto::{Configuration, GuestState, HostReply, guest_call};
use tokio::{sync::watch, task::JoinSet};

use self::guest::FakeGuest;
use crate::{Drivers, Error, ErrorKind, Exit, Limits, MachineState, Result};

/// The calls that a test can fail or hold up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Call {
    Create,
    CreateFrom,
    Start,
    Resize,
    Pause,
    Resume,
    Stop,
    Delete,
    State,
    Connect,
    SaveTemplate,
    DeleteTemplate,
    CreateVolume,
    DeleteVolume,
    TakeCheckpoint,
    KeepCheckpoints,
    Restore,
}

/// It outlives any number of servers, as real machines do.
#[derive(Default)]
pub struct FakeDriver {
    disks: Mutex<Disks>,
    failures: Mutex<HashMap<Call, Error>>,
    held: watch::Sender<Vec<Call>>,
    calls: Mutex<HashMap<Call, usize>>,
    /// `None` is plenty.
    available_disk_bytes: Mutex<Option<u64>>,
}

/// A disk's content is one string.
#[derive(Default)]
struct Disks {
    machines: HashMap<SandboxId, Machine>,
    templates: HashMap<TemplateId, String>,
    volumes: Vec<VolumeId>,
}

struct Machine {
    content: String,
    checkpoints: HashMap<CheckpointId, String>,
    state: MachineState,
    boot: Option<Boot>,
}

/// What lasts from a start to the next stop. Dropping it ends the guest's connections.
#[derive(Default)]
struct Boot {
    guest: Arc<FakeGuest>,
    connections: JoinSet<()>,
    network: Option<OwnedFd>,
    limits: Option<Limits>,
    is_paused: bool,
    cpu_nanos: u64,
}

impl FakeDriver {
    pub fn drivers(self: &Arc<Self>) -> Drivers {
        Drivers { host: self.clone(), local: self.clone(), cluster: None, fixed: None }
    }

    pub fn fail_next(&self, call: Call, kind: ErrorKind) {
        self.failures.lock().insert(call, Error::new(kind, format!("{call:?} was told to fail")));
    }

    /// Makes such calls wait, before they have any effect, until `release`.
    pub fn hold(&self, call: Call) {
        self.held.send_modify(|held| held.push(call));
    }

    pub fn release(&self, call: Call) {
        self.held.send_modify(|held| held.retain(|other| *other != call));
    }

    /// Counts those that failed or are held too.
    pub fn count(&self, call: Call) -> usize {
        self.calls.lock().get(&call).copied().unwrap_or(0)
    }

    /// Ends a running machine from inside or from below.
    pub fn exit(&self, id: &SandboxId, exit: Exit) {
        if let Some(machine) = self.disks.lock().machines.get_mut(id).filter(|machine| machine.boot.is_some())
        {
            (machine.state, machine.boot) = (MachineState::Stopped(exit), None);
        }
    }

    pub fn write_disk(&self, id: &SandboxId, content: &str) {
        self.disks
            .lock()
            .machines
            .get_mut(id)
            .into_iter()
            .for_each(|machine| machine.content = content.into());
    }

    pub fn read_disk(&self, id: &SandboxId) -> Option<String> {
        self.disks.lock().machines.get(id).map(|machine| machine.content.clone())
    }

    pub fn machine_state(&self, id: &SandboxId) -> MachineState {
        self.disks.lock().machines.get(id).map_or(MachineState::Absent, |machine| machine.state.clone())
    }

    pub fn is_paused(&self, id: &SandboxId) -> bool {
        self.disks.lock().boot_of(id).is_ok_and(|boot| boot.is_paused)
    }

    /// Those of the running machine.
    pub fn limits(&self, id: &SandboxId) -> Option<Limits> {
        self.disks.lock().boot_of(id).ok()?.limits.clone()
    }

    pub fn set_available_disk(&self, bytes: u64) {
        *self.available_disk_bytes.lock() = Some(bytes);
    }

    pub fn use_cpu(&self, id: &SandboxId, nanos: u64) {
        self.disks.lock().boot_of(id).into_iter().for_each(|boot| boot.cpu_nanos += nanos);
    }

    /// Of sandboxes, templates and volumes together.
    pub fn disk_count(&self) -> usize {
        let disks = self.disks.lock();
        disks.machines.len() + disks.templates.len() + disks.volumes.len()
    }

    /// What the running guest was last given.
    pub fn configuration(&self, id: &SandboxId) -> Option<Configuration> {
        self.disks.lock().machines.get(id)?.boot.as_ref()?.guest.configuration.lock().clone()
    }

    /// Has the running guest tell the server of this state. `None` if no server is listening.
    pub fn report(&self, id: &SandboxId, state: GuestState) -> Option<()> {
        self.disks.lock().machines.get(id)?.boot.as_ref()?.guest.reports.lock().as_ref()?.send(state).ok()
    }

    /// Has the running guest make a call of its own.
    pub async fn call_host(&self, id: &SandboxId, call: guest_call::Call) -> Option<HostReply> {
        let guest = self.disks.lock().boot_of(id).ok()?.guest.clone();
        guest.call_host(call).await
    }

    async fn enter(&self, call: Call) -> Result<()> {
        *self.calls.lock().entry(call).or_default() += 1;
        let _ = self.held.subscribe().wait_for(|held| !held.contains(&call)).await;
        self.failures.lock().remove(&call).map_or(Ok(()), Err)
    }
}
