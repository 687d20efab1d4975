//! Which image and runtime new sandboxes get, and getting an image that is not there yet.

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use pols_api::{
    Change, ErrorCode, ImageStatus, RuntimeKind,
    text::{quoted, shortened},
};
use pols_driver::{Drivers, ImageJob};
use pols_store as store;
use pols_store::{Store, Topic};
use tokio::sync::Notify;

use crate::{Error, Result};

const POLL_WHILE_BUILDING: Duration = Duration::from_millis(500);
/// `pols-server image` can change the store at any time.
const POLL_AT_REST: Duration = Duration::from_secs(10);
const MAX_NAME_BYTES: usize = 255;

/// A registry that the operator allows: `HOST[:PORT][/PREFIX]`, after `http://` if it has no TLS.
#[derive(Debug, Clone)]
pub struct Registry {
    prefix: String,
    plain_http: bool,
}

impl FromStr for Registry {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let plain = text.strip_prefix("http://");
        let prefix = plain.or(text.strip_prefix("https://")).unwrap_or(text).trim_end_matches('/');
        if !is_reference(prefix) {
            return Err(Error::invalid(format!(
                "--allow-registry {} is not a host, such as registry.example.com.",
                quoted(text)
            )));
        }
        Ok(Self { prefix: format!("{prefix}/"), plain_http: plain.is_some() })
    }
}

fn is_reference(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-:/@".contains(&b))
        && text.split('/').all(|part| part.starts_with(|c: char| c.is_ascii_alphanumeric()))
}

#[derive(Clone)]
pub struct Images {
    store: Store,
    drivers: Drivers,
    registries: Arc<[Registry]>,
    job_started: Arc<Notify>,
}

impl Images {
    pub(crate) fn new(store: Store, drivers: Drivers, registries: Vec<Registry>) -> Self {
        Self { store, drivers, registries: registries.into(), job_started: Arc::default() }
    }

    pub async fn default_runtime(&self) -> Result<RuntimeKind> {
        match self.drivers.fixed {
            Some(fixed) => Ok(fixed),
            None => Ok(store::settings::default_runtime(&mut self.store.read()).await?.unwrap_or_default()),
        }
    }

    pub async fn default_name(&self) -> Result<String> {
        let chosen = store::settings::default_image(&mut self.store.read()).await?;
        Ok(chosen.or_else(|| self.recipe_names().next()).unwrap_or_default())
    }

    pub async fn default_status(&self) -> Result<ImageStatus> {
        Ok(self.drivers.host.image_status(&self.default_name().await?).await?)
    }

    /// Starts to build or pull the default image, unless it is there.
    pub async fn prepare_default(&self) -> Result<()> {
        self.start_unless_ready(&self.default_name().await?).await
    }

    /// The name, or the default's, if that image is there or can be had.
    pub async fn obtainable(&self, name: Option<&str>) -> Result<String> {
        let Some(name) = name else { return self.default_name().await };
        if self.job_for(name, false).is_some() {
            return Ok(name.to_owned());
        }
        let stored = self.drivers.host.images().await?;
        if stored.iter().any(|image| image.is_called(name)) {
            return Ok(name.to_owned());
        }
        let known: BTreeSet<String> = stored.into_iter().flat_map(|image| image.names).collect();
        let unbuilt = match Vec::from_iter(self.recipe_names().filter(|name| !known.contains(name))) {
            names if names.is_empty() => String::new(),
            names => format!(" It can build {}, which takes several minutes.", names.join(", ")),
        };
        let pulling =
            match self.registries.iter().map(|registry| registry.prefix.as_str()).collect::<Vec<_>>() {
                allowed if allowed.is_empty() => {
                    "The operator allows no registry to pull from (--allow-registry)".to_owned()
                }
                allowed => format!("Images can also be pulled from {}", allowed.join(", ")),
            };
        let known = match known.is_empty() {
            true => "none yet".to_owned(),
            false => shortened(&Vec::from_iter(known).join(", "), 1000),
        };
        Err(Error::not_found(format!(
            "There is no image {}. The server has {known}.{unbuilt} {pulling}.",
            quoted(name)
        )))
    }

    /// `None` for an image that can only be imported.
    pub fn job_for(&self, name: &str, refresh: bool) -> Option<ImageJob> {
        if let Some(recipe) = self.recipe_names().find(|recipe| recipe == name) {
            return Some(ImageJob::Build { recipe, refresh });
        }
        let registry = self
            .registries
            .iter()
            .find(|registry| name.starts_with(&registry.prefix) && is_reference(name))?;
        Some(ImageJob::Pull { reference: name.to_owned(), plain_http: registry.plain_http })
    }

    pub async fn start_job(&self, job: &ImageJob) -> Result<()> {
        self.drivers.host.start_image_job(job).await?;
        self.job_started.notify_one();
        Ok(())
    }

    /// The image's digest, once it is there. A build or pull that failed earlier is tried once more.
    pub(crate) async fn obtain(&self, name: &str) -> Result<String> {
        self.start_unless_ready(name).await?;
        loop {
            let cause = match self.drivers.host.image_status(name).await? {
                ImageStatus::Ready { digest } => return Ok(digest),
                ImageStatus::Building { .. } => {
                    tokio::time::sleep(POLL_WHILE_BUILDING).await;
                    continue;
                }
                ImageStatus::Failed { error } => error,
                ImageStatus::Missing => "it is no longer in the store".to_owned(),
            };
            return Err(Error::new(
                ErrorCode::Unavailable,
                format!("The image {name} is not available: {cause}"),
            ));
        }
    }

    /// Tells pages and the warm pool how builds are going.
    pub(crate) async fn announce_progress(self) {
        let mut known = BTreeMap::new();
        loop {
            let jobs = self.image_jobs().await.unwrap_or_default();
            for (name, job) in &jobs {
                match (known.get(name), job) {
                    (before, ImageStatus::Failed { error }) if before != Some(job) => {
                        tracing::error!("image {name}: {error}")
                    }
                    (None, ImageStatus::Building { .. }) => {
                        tracing::info!("making image {name}; the console shows its progress")
                    }
                    _ => {}
                }
            }
            known
                .keys()
                .filter(|name| !jobs.contains_key(*name))
                .for_each(|name| tracing::info!("image {name} is done"));
            if jobs != known {
                self.store.outbox().wake(Topic::Spares);
                self.store.outbox().publish_to_all(Change::Image);
            }
            let building = jobs.values().any(|job| matches!(job, ImageStatus::Building { .. }));
            known = jobs;
            let _ = tokio::time::timeout(
                if building { POLL_WHILE_BUILDING } else { POLL_AT_REST },
                self.job_started.notified(),
            )
            .await;
        }
    }

    /// The running and failed jobs of the images that pages show.
    async fn image_jobs(&self) -> Result<BTreeMap<String, ImageStatus>> {
        let mut jobs = BTreeMap::new();
        for name in self.recipe_names().chain([self.default_name().await?]).collect::<Vec<_>>() {
            jobs.extend(self.drivers.host.image_job_status(&name).await?.map(|job| (name, job)));
        }
        Ok(jobs)
    }

    async fn start_unless_ready(&self, name: &str) -> Result<()> {
        match (self.drivers.host.image_status(name).await?, self.job_for(name, false)) {
            (ImageStatus::Missing | ImageStatus::Failed { .. }, Some(job)) => self.start_job(&job).await,
            _ => Ok(()),
        }
    }

    fn recipe_names(&self) -> impl Iterator<Item = String> {
        self.drivers.host.recipes().into_iter().map(|recipe| recipe.name)
    }
}
