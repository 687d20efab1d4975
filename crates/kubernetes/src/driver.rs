//! The `Runtime` trait, on a cluster. A sandbox counts as running from when it has a Pod.

use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use pols_api::{RuntimeKind, SandboxId, TemplateId, VolumeId};
use pols_driver::{
    ByteStream, Capabilities, DiskSpec, Error, ErrorKind, Exit, Limits, MachineState, MemoryKey, Network,
    Result, Runtime, Source, Usage, VolumeMount,
};
use pols_runtime::backup::DiskOwner;

use crate::{
    Cluster,
    checkpoints::in_pod,
    client::AgentClient,
    objects::{Content, SANDBOX_LABEL, name_of},
    protocol::{Boot, Call, Plan},
    status::{self, Standing},
};

const MEASURE_LIMIT: Duration = Duration::from_secs(2);
const MEASURED_AT_ONCE: usize = 64;

impl Cluster {
    /// The agent of a sandbox, once that has booted.
    pub(crate) async fn booted(&self, id: &SandboxId) -> Result<AgentClient> {
        let agent = self.agent(id.as_str()).await?;
        if let (_, Content::Blank(disk) | Content::Disk(disk)) = self.existing_claim(id.as_str()).await? {
            self.supply_image(&agent, &disk.image_digest).await?;
        }
        agent.call::<()>(Call::Boot).await.map_err(ending)?;
        self.mark_whole(id.as_str()).await.map(|()| agent)
    }

    async fn measure<T: serde::de::DeserializeOwned>(&self, pod: &Pod, call: Call) -> Option<T> {
        tokio::time::timeout(MEASURE_LIMIT, self.agent_of(pod)?.call(call)).await.ok()?.ok()
    }

    /// The Pod that has the volume's claim, unless it has ended.
    fn holder_of(&self, volume: &VolumeId) -> Option<std::sync::Arc<Pod>> {
        let name = name_of(volume.as_str());
        let has_it = |pod: &Pod| {
            let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
            volumes.any(|volume| {
                volume.persistent_volume_claim.as_ref().is_some_and(|claim| claim.claim_name == name)
            })
        };
        let pods = self.watches.now(|seen| seen.pods.all());
        pods.into_iter().find(|pod| has_it(pod) && !matches!(status::standing(pod), Standing::Ended(_)))
    }

    async fn remove(&self, owner: DiskOwner) -> Result<()> {
        let _locked = self.locks.lock(&[owner.as_str()]).await;
        self.remove_claim(owner.as_str()).await?;
        self.host.pin_image(owner, None).await
    }
}

/// An agent knows first that its sandbox has ended or cannot boot. Its Pod's status then says why.
fn ending(error: Error) -> Error {
    Error { kind: ErrorKind::TimedOut, ..error }
}

#[async_trait]
impl Runtime for Cluster {
    fn capabilities(&self, _: RuntimeKind) -> Capabilities {
        Capabilities {
            shares_volumes: false,
            pauses_in_memory: true,
            has_quick_readers: false,
            // A Pod's own limits are fixed.
            resizes_in_place: false,
            boot_memory_bytes: None,
            boot_timeout: Duration::from_secs(60),
        }
    }

    async fn create(&self, id: &SandboxId, disk: &DiskSpec) -> Result<()> {
        let _locked = self.locks.lock(&[id.as_str()]).await;
        self.host.pin_image(DiskOwner::Sandbox(id.clone()), Some(&disk.image_digest)).await?;
        self.make_claim(id.as_str(), &Content::Blank(disk.clone()), None).await
    }

    async fn create_from(&self, id: &SandboxId, source: &Source, disk_bytes: u64) -> Result<()> {
        let (source, at) = match source {
            Source::Sandbox(id) => (id.as_str(), None),
            Source::Checkpoint(id, checkpoint) => (id.as_str(), Some(in_pod(id, checkpoint))),
            Source::Template(id) => (id.as_str(), None),
        };
        self.copy(DiskOwner::Sandbox(id.clone()), source, at, Some(disk_bytes)).await
    }

    async fn check_growth(&self, id: &SandboxId, disk_bytes: u64) -> Result<()> {
        self.expand_claim(id.as_str(), disk_bytes, true).await.map(drop)
    }

    async fn start(&self, id: &SandboxId, limits: &Limits, mounts: &[VolumeMount]) -> Result<()> {
        let ids: Vec<&str> = mounts.iter().map(|mount| mount.volume.as_str()).chain([id.as_str()]).collect();
        let _locked = self.locks.lock(&ids).await;
        let (claim, _) = self.existing_claim(id.as_str()).await?;
        if self.running_pod(id.as_str()).is_some() {
            return Ok(());
        }
        let content = self.expand_claim(id.as_str(), limits.disk_bytes, false).await?;
        let (Content::Blank(disk) | Content::Disk(disk)) = content.clone() else {
            return Err(Error::new(ErrorKind::NotFound, "its disk was never copied whole; delete it"));
        };
        // Pinning again covers a data folder that has moved.
        self.host.pin_image(DiskOwner::Sandbox(id.clone()), Some(&disk.image_digest)).await?;
        let mut volumes = Vec::new();
        for mount in mounts {
            if let Some(holder) = self.holder_of(&mount.volume) {
                let message =
                    format!("the Pod {} has one of its volumes; stop that sandbox first", holder.name_any());
                return Err(Error::new(ErrorKind::InUse, message));
            }
            if let (_, Content::Volume { size_bytes }) = self.existing_claim(mount.volume.as_str()).await? {
                volumes.push((mount.clone(), size_bytes));
            }
        }
        let boot = Boot { limits: limits.clone(), volumes, is_first: matches!(content, Content::Blank(_)) };
        self.make_pod(id.as_str(), &claim, &Plan { disk, boot: Some(boot) }).await
    }

    async fn resize(&self, _: &SandboxId, _: &Limits) -> Result<()> {
        Err(Error::new(ErrorKind::Invalid, "a Pod is resized by a restart"))
    }

    async fn pause(&self, id: &SandboxId, _: &MemoryKey) -> Result<u64> {
        self.agent(id.as_str()).await?.call(Call::Pause).await
    }

    async fn resume(&self, id: &SandboxId, _: &MemoryKey) -> Result<()> {
        self.agent(id.as_str()).await?.call(Call::Resume).await
    }

    async fn stop(&self, id: &SandboxId) -> Result<()> {
        let _locked = self.locks.lock(&[id.as_str()]).await;
        self.remove_pod(id.as_str(), None).await
    }

    async fn delete(&self, id: &SandboxId) -> Result<()> {
        self.remove(DiskOwner::Sandbox(id.clone())).await
    }

    async fn state(&self, id: &SandboxId) -> Result<MachineState> {
        if !matches!(self.claim(id.as_str()).await?, Some((_, Content::Blank(_) | Content::Disk(_)))) {
            return Ok(MachineState::Absent);
        }
        let name = name_of(id.as_str());
        Ok(self.watches.now(|seen| match seen.pods.get(&name).filter(|pod| status::is_sandbox(pod)) {
            Some(pod) => match status::standing(&pod) {
                Standing::Ended(exit) => MachineState::Stopped(exit),
                _ => MachineState::Running,
            },
            None => MachineState::Stopped(seen.endings.get(&name).cloned().unwrap_or(Exit::Halted)),
        }))
    }

    async fn usage(&self) -> Result<Vec<(SandboxId, Usage)>> {
        let pods = self.watches.now(|seen| seen.pods.all());
        let ids: Vec<SandboxId> =
            pods.iter().filter_map(|pod| pod.labels().get(SANDBOX_LABEL)?.parse().ok()).collect();
        let measure = |id: SandboxId| async move { self.usage_of(&id).await.ok()?.map(|usage| (id, usage)) };
        let measured: Vec<_> =
            stream::iter(ids).map(measure).buffer_unordered(MEASURED_AT_ONCE).collect().await;
        Ok(measured.into_iter().flatten().collect())
    }

    async fn usage_of(&self, id: &SandboxId) -> Result<Option<Usage>> {
        let Some(pod) = self.running_pod(id.as_str()) else { return Ok(None) };
        Ok(self.measure(&pod, Call::Usage).await.flatten())
    }

    async fn connect(&self, id: &SandboxId) -> Result<ByteStream> {
        Ok(Box::new(self.booted(id).await?.open(Call::Channel).await.map_err(ending)?))
    }

    async fn network(&self, id: &SandboxId) -> Result<Network> {
        Ok(Network::Elsewhere(Box::new(self.booted(id).await?.open(Call::Gateway).await.map_err(ending)?)))
    }

    async fn save_template(&self, id: &TemplateId, source: &SandboxId) -> Result<()> {
        self.copy(DiskOwner::Template(id.clone()), source.as_str(), None, None).await
    }

    async fn delete_template(&self, id: &TemplateId) -> Result<()> {
        self.remove(DiskOwner::Template(id.clone())).await
    }

    async fn create_volume(&self, id: &VolumeId, size_bytes: u64, _: RuntimeKind) -> Result<()> {
        self.make_claim(id.as_str(), &Content::Volume { size_bytes }, None).await
    }

    async fn delete_volume(&self, id: &VolumeId) -> Result<()> {
        if self.holder_of(id).is_some() {
            return Err(Error::new(ErrorKind::InUse, "a running sandbox has this volume; stop it first"));
        }
        self.remove(DiskOwner::Volume(id.clone())).await
    }

    async fn volume_used_bytes(&self, id: &VolumeId) -> Result<u64> {
        let measure = async { self.measure(&*self.holder_of(id)?, Call::VolumeUsedBytes(id.clone())).await };
        measure.await.ok_or_else(|| Error::new(ErrorKind::NotRunning, "no running sandbox has the volume"))
    }
}
