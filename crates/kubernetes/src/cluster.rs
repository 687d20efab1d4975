//! The steps that every call is made of. Each returns once the watches show what it did.

use std::{collections::HashMap, ops::Deref, path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use parking_lot::Mutex;
use pols_api::SandboxId;
use pols_driver::{Error, ErrorKind, Result};
use pols_runtime::{KeyedMutex, RuntimeClient};
use tokio_rustls::TlsConnector;

use crate::{
    Access, Settings,
    client::AgentClient,
    objects::{Blueprints, Content, SERVER_LABEL, name_of},
    outcome::{ALREADY_EXISTS, NOT_FOUND, done},
    protocol::{self, Call, Plan},
    status::{self, Standing},
    tls::Authority,
    watch::Watches,
};

/// How far a watch may lag behind.
const WATCH_LIMIT: Duration = Duration::from_secs(30);
const REMOVAL_LIMIT: Duration = Duration::from_secs(90);
/// Long enough for a new claim to be bound, until which the scheduler reports it as an obstacle.
const AGENT_WAIT: Duration = Duration::from_secs(5);
const SLOW_START_SECONDS: i64 = 30;

type Delivery = Shared<BoxFuture<'static, Result<()>>>;

#[derive(Clone)]
pub struct Cluster(Arc<Connected>);

pub struct Connected {
    pub(crate) host: Arc<RuntimeClient>,
    pub(crate) watches: Watches,
    pub(crate) locks: KeyedMutex,
    pub(crate) blueprints: Blueprints,
    /// The users of each Pod that is only there for a stopped sandbox's checkpoints.
    pub(crate) copiers: Mutex<HashMap<SandboxId, usize>>,
    pods: Api<Pod>,
    claims: Api<PersistentVolumeClaim>,
    secrets: Api<Secret>,
    authority: Authority,
    connector: TlsConnector,
    /// Images on their way, by node and digest.
    deliveries: Mutex<HashMap<(String, String), Delivery>>,
}

impl Deref for Cluster {
    type Target = Connected;

    fn deref(&self) -> &Connected {
        &self.0
    }
}

impl Cluster {
    /// Does not wait for the cluster, so that the server also starts while that is down.
    pub async fn connect(
        settings: Settings,
        access: Access,
        state_dir: &Path,
        host: Arc<RuntimeClient>,
    ) -> anyhow::Result<Self> {
        pols_gateway::install_crypto_provider();
        let client = access.client().await.context("cannot use the cluster's credentials")?;
        let namespace = settings.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned());
        let (pods, claims) =
            (Api::namespaced(client.clone(), &namespace), Api::namespaced(client.clone(), &namespace));
        let authority = Authority::open(state_dir)?;
        let selector = format!("{SERVER_LABEL}={}", authority.fingerprint);
        let cluster = Self(Arc::new(Connected {
            host,
            watches: Watches::start(pods.clone(), claims.clone(), &selector),
            locks: KeyedMutex::default(),
            blueprints: Blueprints { settings, server: authority.fingerprint.clone() },
            pods,
            claims,
            secrets: Api::namespaced(client, &namespace),
            connector: authority.connector()?,
            authority,
            deliveries: Mutex::default(),
            copiers: Mutex::default(),
        }));
        tokio::spawn(cluster.clone().remove_abandoned_copiers());
        Ok(cluster)
    }

    pub(crate) fn pod(&self, id: &str) -> Option<Arc<Pod>> {
        self.watches.now(|seen| seen.pods.get(&name_of(id)))
    }

    /// The Pod of a sandbox that has not ended.
    pub(crate) fn running_pod(&self, id: &str) -> Option<Arc<Pod>> {
        self.pod(id)
            .filter(|pod| status::is_sandbox(pod) && !matches!(status::standing(pod), Standing::Ended(_)))
    }

    pub(crate) async fn claim(&self, id: &str) -> Result<Option<(Arc<PersistentVolumeClaim>, Content)>> {
        self.watches.synced().await?;
        let claim = self.watches.now(|seen| seen.claims.get(&name_of(id)));
        Ok(claim.map(|claim| Content::of(&claim).map(|content| (claim, content))).transpose()?)
    }

    pub(crate) async fn existing_claim(&self, id: &str) -> Result<(Arc<PersistentVolumeClaim>, Content)> {
        let missing = || Error::new(ErrorKind::NotFound, format!("the cluster has no claim {}", name_of(id)));
        self.claim(id).await?.ok_or_else(missing)
    }

    async fn shown(&self, holds: impl FnMut(&crate::watch::Seen) -> bool) -> Result<()> {
        let lagging = || Error::new(ErrorKind::Waiting, "The cluster took a change but does not report it.");
        self.watches.until(WATCH_LIMIT, holds).await.then_some(()).ok_or_else(lagging)
    }

    pub(crate) async fn make_claim(
        &self,
        id: &str,
        content: &Content,
        clone_of: Option<&PersistentVolumeClaim>,
    ) -> Result<()> {
        self.watches.synced().await?;
        let name = name_of(id);
        let claim = self.blueprints.claim(&name, content, clone_of)?;
        done(self.claims.create(&PostParams::default(), &claim).await, ALREADY_EXISTS, "make a claim")?;
        self.shown(|seen| seen.claims.get(&name).is_some()).await
    }

    pub(crate) async fn mark_whole(&self, id: &str) -> Result<()> {
        let (claim, Content::Blank(disk) | Content::Unfinished(disk)) = self.existing_claim(id).await? else {
            return Ok(());
        };
        let (name, patch) = (claim.name_any(), Patch::Merge(Content::Disk(disk).as_patch()?));
        done(self.claims.patch(&name, &PatchParams::default(), &patch).await, NOT_FOUND, "mark a claim")?;
        self.shown(|seen| {
            seen.claims.get(&name).is_none_or(|claim| matches!(Content::of(&claim), Ok(Content::Disk(_))))
        })
        .await
    }

    /// Asks for a claim that holds a disk of this size, and returns its content then.
    pub(crate) async fn expand_claim(&self, id: &str, disk_bytes: u64, dry_run: bool) -> Result<Content> {
        let (claim, content) = self.existing_claim(id).await?;
        let Some(grown) = content.grown_to(disk_bytes) else { return Ok(content) };
        let (name, patch) = (claim.name_any(), Patch::Merge(grown.as_growth_patch()?));
        let options = PatchParams { dry_run, ..PatchParams::default() };
        done(self.claims.patch(&name, &options, &patch).await, NOT_FOUND, "expand its claim")?;
        let is_grown =
            |claim: Arc<_>| Content::of(&claim).is_ok_and(|seen| seen.grown_to(disk_bytes).is_none());
        self.shown(|seen| dry_run || seen.claims.get(&name).is_none_or(is_grown)).await.map(|()| grown)
    }

    pub(crate) async fn remove_claim(&self, id: &str) -> Result<()> {
        // There is nothing more to lose, so it need not shut down.
        self.remove_pod(id, Some(1)).await?;
        let name = name_of(id);
        done(self.claims.delete(&name, &DeleteParams::background()).await, NOT_FOUND, "delete a claim")?;
        self.shown(|seen| seen.claims.get(&name).is_none()).await
    }

    /// Replaces whatever Pod the claim has.
    pub(crate) async fn make_pod(&self, id: &str, claim: &PersistentVolumeClaim, plan: &Plan) -> Result<()> {
        self.remove_pod(id, None).await?;
        let name = name_of(id);
        let secret = self.blueprints.secret(claim, &self.authority.identity_of_pod(&name)?)?;
        done(self.secrets.create(&PostParams::default(), &secret).await, ALREADY_EXISTS, "make a Secret")?;
        done(
            self.pods.create(&PostParams::default(), &self.blueprints.pod(id, claim, plan)?).await,
            ALREADY_EXISTS,
            "make a Pod",
        )?;
        self.shown(|seen| seen.pods.get(&name).is_some()).await
    }

    /// Never by force: a Pod on a silent node may still be writing to its claims.
    pub(crate) async fn remove_pod(&self, id: &str, grace_period_seconds: Option<u32>) -> Result<()> {
        self.watches.synced().await?;
        let name = name_of(id);
        // Also if the watch shows none, since a call that was given up may only just have made one.
        let deleted =
            self.pods.delete(&name, &DeleteParams { grace_period_seconds, ..DeleteParams::default() }).await;
        if deleted.is_ok() {
            self.watches.until(Duration::from_millis(100), |seen| seen.pods.get(&name).is_some()).await;
        }
        done(deleted, NOT_FOUND, "delete a Pod")?;
        if self.watches.until(REMOVAL_LIMIT, |seen| seen.pods.get(&name).is_none()).await {
            return Ok(());
        }
        let node = self.pod(id).map(|pod| status::node_of(&pod).to_owned()).unwrap_or_default();
        let message = format!(
            "Its node {node} has not confirmed that its Pod has ended. If the node is gone for good, delete it or mark \
             it out of service."
        );
        Err(Error::new(ErrorKind::Waiting, message))
    }

    pub(crate) fn agent_of(&self, pod: &Pod) -> Option<AgentClient> {
        let Standing::Up(address) = status::standing(pod) else { return None };
        Some(AgentClient {
            connector: self.connector.clone(),
            pod: pod.name_any(),
            node: status::node_of(pod).into(),
            address,
        })
    }

    /// Waits a few seconds for the Pod to come up, and otherwise says what it waits for.
    pub(crate) async fn agent(&self, id: &str) -> Result<AgentClient> {
        let name = name_of(id);
        let is_decided =
            |pod: Arc<Pod>| matches!(status::standing(&pod), Standing::Up(_) | Standing::Ended(_));
        self.watches.until(AGENT_WAIT, |seen| seen.pods.get(&name).is_none_or(is_decided)).await;
        let not_running = || Error::new(ErrorKind::NotRunning, "the sandbox is not running");
        let pod = self.pod(id).ok_or_else(not_running)?;
        let age_seconds = pod
            .creation_timestamp()
            .map_or(0, |at| pols_api::Timestamp::now().millis() / 1000 - at.0.as_second());
        match status::standing(&pod) {
            Standing::Up(_) | Standing::Ended(_) => self.agent_of(&pod).ok_or_else(not_running),
            Standing::HeldUp(reason) => Err(Error::new(ErrorKind::Waiting, reason)),
            Standing::Starting if age_seconds < SLOW_START_SECONDS => {
                Err(Error::new(ErrorKind::TimedOut, "its Pod is starting"))
            }
            Standing::Starting => Err(Error::new(
                ErrorKind::Waiting,
                format!(
                    "Its Pod is slow to start, perhaps for its image or its claim. `kubectl describe pod {name}` says why."
                ),
            )),
        }
    }

    /// Waits a few seconds for the node to have the image. The copy goes on in the background, once for each node.
    pub(crate) async fn supply_image(&self, agent: &AgentClient, digest: &str) -> Result<()> {
        let key = (agent.node.clone(), digest.to_owned());
        let under_way = self.deliveries.lock().get(&key).cloned();
        let delivery = match under_way {
            Some(delivery) => delivery,
            None if agent.call(Call::HasImage).await? => return Ok(()),
            None => {
                let mut deliveries = self.deliveries.lock();
                let deliver = || {
                    let task = tokio::spawn(deliver(self.host.clone(), agent.clone(), digest.to_owned()));
                    async { task.await.map_err(anyhow::Error::from)? }.boxed().shared()
                };
                deliveries.entry(key.clone()).or_insert_with(deliver).clone()
            }
        };
        let waiting = |detail: &str| {
            Error::new(ErrorKind::Waiting, format!("Its image is being copied to {}{detail}.", agent.node))
        };
        let outcome = tokio::time::timeout(AGENT_WAIT, delivery)
            .await
            .map_err(|_| waiting(", once for all sandboxes"))?;
        self.deliveries.lock().remove(&key);
        outcome.map_err(|error| waiting(&format!(" again, as the last try failed: {error}")))
    }
}

async fn deliver(host: Arc<RuntimeClient>, agent: AgentClient, digest: String) -> Result<()> {
    let image = host.describe_image(&digest).await?;
    let (ours, theirs) = protocol::archive_pipe().map_err(anyhow::Error::from)?;
    let (packed, sent) =
        tokio::join!(host.pack_image(&digest, theirs), agent.upload(Call::PutImage(image), ours));
    sent.and(packed)
}
