//! Forks and templates, and the Pods that have a claim whose sandbox is not running.
//!
//! Kubernetes clones only a claim that is not in use. A running sandbox's disk, and any disk where the
//! storage cannot clone, is streamed from one Pod to another instead.

use std::time::{Duration, Instant};

use futures::future::join_all;
use kube::ResourceExt;
use pols_api::CheckpointId;
use pols_driver::{DiskSpec, Error, ErrorKind, NewCheckpoint, Result};
use pols_runtime::backup::DiskOwner;

use crate::{
    Cluster,
    client::AgentClient,
    objects::Content,
    protocol::{Call, Plan, id_in_pod},
    status,
};

/// For a node, the claim and the image.
const COPIER_TIMEOUT: Duration = Duration::from_secs(600);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

impl Cluster {
    /// Runs to its end even if the caller gives up, so that it leaves no Pod behind.
    pub(crate) async fn copy(
        &self,
        owner: DiskOwner,
        source: &str,
        at: Option<CheckpointId>,
        disk_bytes: Option<u64>,
    ) -> Result<()> {
        let (cluster, source) = (self.clone(), source.to_owned());
        let copy = async move {
            let _locked = cluster.locks.lock(&[owner.as_str(), &source]).await;
            let copied = cluster.fill(&owner, &source, at, disk_bytes).await;
            let removed = join_all([owner.as_str(), &source].map(|id| cluster.remove_copier(id))).await;
            removed.into_iter().fold(copied, Result::and)
        };
        tokio::spawn(copy).await.map_err(anyhow::Error::from)?
    }

    async fn fill(
        &self,
        owner: &DiskOwner,
        source: &str,
        at: Option<CheckpointId>,
        disk_bytes: Option<u64>,
    ) -> Result<()> {
        let id = owner.as_str();
        match self.claim(id).await? {
            Some((_, Content::Unfinished(_))) => self.remove_claim(id).await?,
            Some(_) => return Ok(()),
            None => {}
        }
        let (source_claim, content) = self.existing_claim(source).await?;
        let (Content::Blank(original) | Content::Disk(original)) = &content else {
            return Err(Error::new(ErrorKind::NotFound, format!("{source} has no disk to copy")));
        };
        let disk = DiskSpec { disk_bytes: disk_bytes.unwrap_or(original.disk_bytes), ..original.clone() };
        if disk.disk_bytes < original.disk_bytes {
            return Err(Error::new(
                ErrorKind::Invalid,
                "a copy cannot be smaller than its source; choose a larger size",
            ));
        }
        self.host.pin_image(owner.clone(), Some(&disk.image_digest)).await?;
        if matches!(content, Content::Blank(_)) {
            return self.make_claim(id, &Content::Blank(disk), None).await;
        }

        let is_running = self.running_pod(source).is_some();
        let settings = &self.blueprints.settings;
        let source_class = source_claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_ref());
        let same_class = settings.storage_class.as_ref().is_none_or(|class| Some(class) == source_class);
        let can_clone = settings.clones && same_class && !is_running && at.is_none();
        let clones = can_clone && disk.disk_bytes == original.disk_bytes;
        if clones {
            self.remove_pod(source, None).await?;
        }
        self.make_claim(id, &Content::Unfinished(disk.clone()), clones.then_some(&source_claim)).await?;
        if clones {
            // Many classes make the clone only once a Pod needs it, and the source must stay as it is until then.
            let copier = self.copier(id, &disk).await?;
            if !copier.call::<bool>(Call::HasDisk).await? {
                let message =
                    "the storage class made an empty claim in place of a clone; turn --kubernetes-clones off";
                return Err(Error::new(ErrorKind::Failed, message));
            }
            // The source's checkpoints came along, with whatever was deleted since.
            copier.call::<()>(Call::KeepCheckpoints(Vec::new())).await?;
            let first =
                NewCheckpoint { id: CheckpointId::first_of(&id_in_pod()), unless_at: None, gives_way: false };
            copier.call::<serde_json::Value>(Call::TakeCheckpoint(first)).await?;
        } else {
            let from = async {
                if is_running { self.agent(source).await } else { self.copier(source, original).await }
            };
            let (from, to) = tokio::try_join!(from, self.copier(id, &disk))?;
            to.upload(Call::PutDisk, from.open(at.map_or(Call::GetDisk, Call::GetCheckpoint)).await?).await?;
        }
        self.mark_whole(id).await
    }

    /// Starts a Pod that has the claim and boots nothing.
    pub(crate) async fn copier(&self, id: &str, disk: &DiskSpec) -> Result<AgentClient> {
        let (claim, _) = self.existing_claim(id).await?;
        self.make_pod(id, &claim, &Plan { disk: disk.clone(), boot: None }).await?;
        let began = Instant::now();
        loop {
            let ready = async {
                let agent = self.agent(id).await?;
                self.supply_image(&agent, &disk.image_digest).await.map(|()| agent)
            };
            match ready.await {
                Ok(agent) => return Ok(agent),
                Err(Error { kind: ErrorKind::Waiting | ErrorKind::TimedOut, .. })
                    if began.elapsed() < COPIER_TIMEOUT => {}
                Err(error) => {
                    let ended = self.pod(id).map(|pod| status::standing(&pod));
                    let cause = match ended {
                        Some(status::Standing::Ended(
                            pols_driver::Exit::Failed(cause) | pols_driver::Exit::Evicted(cause),
                        )) => cause,
                        _ => error.message,
                    };
                    return Err(Error::new(
                        ErrorKind::Failed,
                        format!("cannot start a Pod to copy the disk: {cause}"),
                    ));
                }
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    pub(crate) async fn remove_copier(&self, id: &str) -> Result<()> {
        match self.pod(id) {
            Some(pod) if !status::is_sandbox(&pod) => self.remove_pod(id, None).await,
            _ => Ok(()),
        }
    }

    /// Those of a server that was killed in the middle of a copy.
    pub(crate) async fn remove_abandoned_copiers(self) {
        while self.watches.synced().await.is_err() {}
        for pod in self.watches.now(|seen| seen.pods.all()).iter().filter(|pod| !status::is_sandbox(pod)) {
            let name = pod.name_any();
            let id = name.trim_start_matches("pols-");
            let _locked = self.locks.lock(&[id]).await;
            if let Err(error) = self.remove_copier(id).await {
                tracing::warn!("cannot remove the Pod {name}: {error}");
            }
        }
    }
}
