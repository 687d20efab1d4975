//! This server's Pods and claims, as watches report them.

use std::{collections::HashMap, fmt::Debug, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::{
    Api, Resource, ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use pols_driver::{Error, ErrorKind, Exit, Result};
use serde::de::DeserializeOwned;
use tokio::sync::watch::{Receiver, Sender};

use crate::status;

const SYNC_LIMIT: Duration = Duration::from_secs(10);

pub struct Listed<K> {
    /// By name. None until the first list has arrived.
    objects: Option<HashMap<String, Arc<K>>>,
    problem: String,
}

impl<K> Default for Listed<K> {
    fn default() -> Self {
        Self { objects: None, problem: "it does not answer".into() }
    }
}

impl<K> Listed<K> {
    pub fn get(&self, name: &str) -> Option<Arc<K>> {
        self.objects.as_ref()?.get(name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.objects.iter().flat_map(HashMap::values).cloned().collect()
    }
}

#[derive(Default)]
pub struct Seen {
    pub pods: Listed<Pod>,
    pub claims: Listed<PersistentVolumeClaim>,
    /// How the last Pod of each name ended, once it is gone.
    pub endings: HashMap<String, Exit>,
}

pub struct Watches(Receiver<Seen>);

impl Watches {
    pub fn start(pods: Api<Pod>, claims: Api<PersistentVolumeClaim>, selector: &str) -> Self {
        let (sender, receiver) = tokio::sync::watch::channel(Seen::default());
        let config = watcher::Config::default().labels(selector);
        let pod_went = |seen: &mut Seen, pod: &Pod| {
            if status::is_sandbox(pod) && seen.claims.get(&pod.name_any()).is_some() {
                seen.endings.insert(pod.name_any(), status::exit_of_removed(pod));
            }
        };
        let claim_went =
            |seen: &mut Seen, claim: &PersistentVolumeClaim| drop(seen.endings.remove(&claim.name_any()));
        tokio::spawn(follow(pods, config.clone(), sender.clone(), |seen| &mut seen.pods, pod_went));
        tokio::spawn(follow(claims, config, sender, |seen| &mut seen.claims, claim_went));
        Self(receiver)
    }

    pub fn now<T>(&self, look: impl FnOnce(&Seen) -> T) -> T {
        look(&self.0.borrow())
    }

    /// Whether `holds` came true within `limit`.
    pub async fn until(&self, limit: Duration, holds: impl FnMut(&Seen) -> bool) -> bool {
        matches!(tokio::time::timeout(limit, self.0.clone().wait_for(holds)).await, Ok(Ok(_)))
    }

    /// Until the first lists have arrived, nothing may be taken for absent.
    pub async fn synced(&self) -> Result<()> {
        if self.until(SYNC_LIMIT, |seen| seen.pods.objects.is_some() && seen.claims.objects.is_some()).await {
            return Ok(());
        }
        let problem = self.now(|seen| {
            if seen.pods.objects.is_some() { &seen.claims.problem } else { &seen.pods.problem }.clone()
        });
        Err(Error::new(
            ErrorKind::Waiting,
            format!("pols cannot watch the cluster, and keeps trying: {problem}"),
        ))
    }
}

async fn follow<K>(
    api: Api<K>,
    config: watcher::Config,
    seen: Sender<Seen>,
    listed: fn(&mut Seen) -> &mut Listed<K>,
    went: fn(&mut Seen, &K),
) where
    K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    // The largest part of an object, and of no use here.
    let events =
        watcher::watcher(api, config).default_backoff().modify(|object| object.managed_fields_mut().clear());
    let (mut events, mut relisted) = (std::pin::pin!(events), HashMap::new());
    while let Some(event) = events.next().await {
        seen.send_modify(|seen| match event {
            Ok(Event::Init) => relisted.clear(),
            Ok(Event::InitApply(object)) => drop(relisted.insert(object.name_any(), Arc::new(object))),
            Ok(Event::InitDone) => listed(seen).objects = Some(std::mem::take(&mut relisted)),
            Ok(Event::Apply(object)) => {
                listed(seen).objects.get_or_insert_default().insert(object.name_any(), Arc::new(object));
            }
            Ok(Event::Delete(object)) => {
                listed(seen).objects.get_or_insert_default().remove(&object.name_any());
                went(seen, &object);
            }
            Err(error) => {
                tracing::warn!("cannot watch the cluster: {error}");
                listed(seen).problem = error.to_string();
            }
        });
    }
}
