//! The lifecycle of the fake machines, with the errors that the trait promises.

use std::{
    net::{Ipv4Addr, TcpListener},
    os::unix::net::UnixDatagram,
    time::Duration,
};

use async_trait::async_trait;
use pols_api::{CheckpointId, RuntimeKind, SandboxId, TemplateId, VolumeId};

use super::{Boot, Call, Disks, FakeDriver, Machine};
use crate::{
    ByteStream, Capabilities, DiskSpec, Error, ErrorKind, Exit, Limits, Link, MachineState, MemoryKey,
    Network, Result, Runtime, Source, Usage, VolumeMount,
};

const MEMORY_BYTES: u64 = 512 << 20;

impl Boot {
    fn usage(&self) -> Usage {
        Usage {
            cpu_nanos: self.cpu_nanos,
            memory_bytes: MEMORY_BYTES,
            disk_bytes: 1 << 20,
            paused_for_disk: false,
            is_short_of_room: false,
        }
    }
}

impl Disks {
    fn add_machine(&mut self, id: &SandboxId, content: String) {
        let checkpoints = [(CheckpointId::first_of(id), content.clone())].into();
        let machine =
            Machine { content, checkpoints, state: MachineState::Stopped(Exit::Halted), boot: None };
        self.machines.entry(id.clone()).or_insert(machine);
    }

    fn content_of(&self, source: &Source) -> Result<String> {
        let content = match source {
            Source::Sandbox(id) => self.machines.get(id).map(|machine| &machine.content),
            Source::Template(id) => self.templates.get(id),
            Source::Checkpoint(id, of) => {
                self.machines.get(id).and_then(|machine| machine.checkpoints.get(of))
            }
        };
        content.cloned().ok_or_else(no_disk)
    }

    pub(super) fn boot_of(&mut self, id: &SandboxId) -> Result<&mut Boot> {
        let boot = self.machines.get_mut(id).and_then(|machine| machine.boot.as_mut());
        boot.ok_or_else(|| Error::new(ErrorKind::NotRunning, "the sandbox is not running"))
    }
}

pub(super) fn no_disk() -> Error {
    Error::new(ErrorKind::NotFound, "there is no such disk")
}

/// No packet ever arrives on it. The second descriptor keeps the first from reporting its end.
fn silent_link() -> std::io::Result<(Link, UnixDatagram)> {
    let (packets, other_end) = UnixDatagram::pair()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    packets.set_nonblocking(true)?;
    listener.set_nonblocking(true)?;
    Ok((Link { packets: packets.into(), listener: listener.into() }, other_end))
}

#[async_trait]
impl Runtime for FakeDriver {
    fn capabilities(&self, kind: RuntimeKind) -> Capabilities {
        Capabilities {
            shares_volumes: kind == RuntimeKind::Container,
            pauses_in_memory: kind != RuntimeKind::Vm,
            has_quick_readers: kind != RuntimeKind::Vm,
            resizes_in_place: kind == RuntimeKind::Container,
            boot_memory_bytes: Some(0),
            boot_timeout: Duration::from_secs(60),
        }
    }

    async fn create(&self, id: &SandboxId, _: &DiskSpec) -> Result<()> {
        self.enter(Call::Create).await?;
        self.disks.lock().add_machine(id, String::new());
        Ok(())
    }

    async fn create_from(&self, id: &SandboxId, source: &Source, _: u64) -> Result<()> {
        self.enter(Call::CreateFrom).await?;
        let mut disks = self.disks.lock();
        let content = disks.content_of(source)?;
        disks.add_machine(id, content);
        Ok(())
    }

    async fn start(&self, id: &SandboxId, limits: &Limits, _: &[VolumeMount]) -> Result<()> {
        self.enter(Call::Start).await?;
        let mut disks = self.disks.lock();
        let machine = disks.machines.get_mut(id).ok_or_else(no_disk)?;
        machine.state = MachineState::Running;
        machine.boot.get_or_insert_default().limits.get_or_insert(limits.clone());
        Ok(())
    }

    async fn resize(&self, id: &SandboxId, limits: &Limits) -> Result<()> {
        self.enter(Call::Resize).await?;
        self.disks.lock().boot_of(id)?.limits = Some(limits.clone());
        Ok(())
    }

    async fn pause(&self, id: &SandboxId, _: &MemoryKey) -> Result<u64> {
        self.enter(Call::Pause).await?;
        self.disks.lock().boot_of(id)?.is_paused = true;
        Ok(MEMORY_BYTES)
    }

    async fn resume(&self, id: &SandboxId, _: &MemoryKey) -> Result<()> {
        self.enter(Call::Resume).await?;
        self.disks.lock().boot_of(id)?.is_paused = false;
        Ok(())
    }

    async fn stop(&self, id: &SandboxId) -> Result<()> {
        self.enter(Call::Stop).await?;
        if let Some(machine) = self.disks.lock().machines.get_mut(id) {
            (machine.state, machine.boot) = (MachineState::Stopped(Exit::Halted), None);
        }
        Ok(())
    }

    async fn delete(&self, id: &SandboxId) -> Result<()> {
        self.enter(Call::Delete).await?;
        self.disks.lock().machines.remove(id);
        Ok(())
    }

    async fn state(&self, id: &SandboxId) -> Result<MachineState> {
        self.enter(Call::State).await.map(|()| self.machine_state(id))
    }

    async fn usage(&self) -> Result<Vec<(SandboxId, Usage)>> {
        let disks = self.disks.lock();
        let boots = disks.machines.iter().filter_map(|(id, machine)| Some((id, machine.boot.as_ref()?)));
        Ok(boots.filter(|(_, boot)| !boot.is_paused).map(|(id, boot)| (id.clone(), boot.usage())).collect())
    }

    async fn usage_of(&self, id: &SandboxId) -> Result<Option<Usage>> {
        Ok(self.disks.lock().boot_of(id).ok().map(|boot| boot.usage()))
    }

    async fn connect(&self, id: &SandboxId) -> Result<ByteStream> {
        self.enter(Call::Connect).await?;
        let (ours, theirs) = tokio::io::duplex(pols_channel::CHUNK_BYTES);
        let mut disks = self.disks.lock();
        let boot = disks.boot_of(id)?;
        let guest = boot.guest.clone();
        boot.connections.spawn(async move { drop(pols_channel::serve(theirs, guest).await) });
        Ok(Box::new(ours))
    }

    async fn network(&self, id: &SandboxId) -> Result<Network> {
        let (link, other_end) = silent_link().map_err(anyhow::Error::from)?;
        self.disks.lock().boot_of(id)?.network = Some(other_end.into());
        Ok(Network::Here(link))
    }

    async fn save_template(&self, id: &TemplateId, source: &SandboxId) -> Result<()> {
        self.enter(Call::SaveTemplate).await?;
        let mut disks = self.disks.lock();
        let content = disks.content_of(&Source::Sandbox(source.clone()))?;
        disks.templates.entry(id.clone()).or_insert(content);
        Ok(())
    }

    async fn delete_template(&self, id: &TemplateId) -> Result<()> {
        self.enter(Call::DeleteTemplate).await?;
        self.disks.lock().templates.remove(id);
        Ok(())
    }

    async fn create_volume(&self, id: &VolumeId, _: u64, _: RuntimeKind) -> Result<()> {
        self.enter(Call::CreateVolume).await?;
        let volumes = &mut self.disks.lock().volumes;
        volumes.retain(|other| other != id);
        volumes.push(id.clone());
        Ok(())
    }

    async fn delete_volume(&self, id: &VolumeId) -> Result<()> {
        self.enter(Call::DeleteVolume).await?;
        self.disks.lock().volumes.retain(|other| other != id);
        Ok(())
    }

    async fn volume_used_bytes(&self, id: &VolumeId) -> Result<u64> {
        self.disks.lock().volumes.contains(id).then_some(0).ok_or_else(no_disk)
    }
}
