//! The images that sandboxes start from: built from a recipe, imported, or pulled on demand.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

use pols_api::{BuildImage, Change, ErrorCode, Image, ImageStatus, Recipe, Timestamp};
use pols_runtime::{ImageJob, image::Flavour};
use tokio::sync::watch;

use crate::{
    Actor, Control, Error, Result,
    access::Operation,
    store,
    validate::{self, quoted},
};

const POLL_WHILE_BUILDING: Duration = Duration::from_millis(500);
/// `pols-server image` can change the store at any time.
const POLL_AT_REST: Duration = Duration::from_secs(10);
pub(crate) const DEFAULT_SETTING: &str = "default_image";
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

/// Wakes the task that tells pages how builds are going.
pub(crate) struct Watched(watch::Sender<()>);

impl Watched {
    pub fn new() -> Self {
        Self(watch::Sender::new(()))
    }
}

impl Control {
    /// Of the default image.
    pub async fn image_status(&self, actor: &Actor) -> Result<ImageStatus> {
        self.permit(actor, Operation::ReadImages)?;
        self.default_image_status().await
    }

    /// The recipes, built or not, and then what else the store holds.
    pub async fn list_images(&self, actor: &Actor) -> Result<Vec<Image>> {
        let mut images = self.list_images_uncounted(actor).await?;
        let (pins, spares) = (self.runtimes.host.image_pin_counts().await?, self.digests_of_spares().await?);
        for image in &mut images {
            let ImageStatus::Ready { digest } = &image.status else { continue };
            let spares = spares.iter().filter(|spare| *spare == digest).count();
            let users = pins.get(digest).unwrap_or(&0).saturating_sub(spares);
            image.used_by = users.try_into().unwrap_or(u32::MAX);
        }
        Ok(images)
    }

    /// The same with `used_by` left at 0, since counting takes a read for every sandbox of the host.
    pub async fn list_images_uncounted(&self, actor: &Actor) -> Result<Vec<Image>> {
        self.permit(actor, Operation::ReadImages)?;
        let (stored, default) = (self.runtimes.host.images().await?, self.default_image().await?);
        let mut names: Vec<&str> = Flavour::ALL.iter().map(|flavour| flavour.name()).collect();
        for image in &stored {
            let own = image.names.iter().chain(image.names.is_empty().then_some(&image.digest));
            names.extend(own.map(String::as_str).filter(|name| Flavour::from_name(name).is_none()));
        }
        let mut images = Vec::new();
        for name in names {
            let found =
                stored.iter().find(|image| image.digest == name || image.names.iter().any(|own| own == name));
            let flavour = Flavour::from_name(name);
            let job = if flavour.is_some() { self.runtimes.host.image_job_status(name).await? } else { None };
            let (status, refresh) = match found {
                Some(image) => (ImageStatus::Ready { digest: image.digest.clone() }, job),
                None => (job.unwrap_or(ImageStatus::Missing), None),
            };
            images.push(Image {
                name: name.to_owned(),
                recipe: flavour.map(recipe),
                default: name == default,
                status,
                refresh,
                built_at: found.map(|image| Timestamp::from(0).plus_seconds(image.created_at)),
                size_bytes: found.map_or(0, |image| image.size_bytes),
                old: found.is_some_and(|image| image.is_old()),
                used_by: 0,
            });
        }
        Ok(images)
    }

    /// What the set-up page offers, the default first.
    pub fn recipes(&self) -> Vec<Recipe> {
        Flavour::ALL.into_iter().map(recipe).collect()
    }

    pub async fn build_image(&self, actor: &Actor, request: BuildImage) -> Result<ImageStatus> {
        let permit = self.permit(actor, Operation::BuildImage)?;
        let name = self.obtainable_image(request.name.as_deref()).await?;
        let job = match Flavour::from_name(&name) {
            Some(flavour) => ImageJob::Build { flavour, refresh: request.refresh },
            None => self.job_for(&name).ok_or_else(|| {
                Error::invalid(format!(
                    "{name} was imported, so pols cannot build it. Run `pols-server image import` again."
                ))
            })?,
        };
        permit.record(&name).await?;
        self.start_job(&job).await?;
        Ok(self.runtimes.host.image_status(&name).await?)
    }

    /// Makes new sandboxes start from this image, and gets it if need be.
    pub async fn choose_default_image(&self, actor: &Actor, name: &str) -> Result<ImageStatus> {
        let permit = self.permit(actor, Operation::ChooseImage)?;
        let name = self.obtainable_image(Some(name)).await?;
        let mut transaction = self.store.begin().await?;
        store::set_setting(&mut transaction, DEFAULT_SETTING, Some(&name)).await?;
        permit.commit(transaction, &name).await?;
        self.prepare_default_image().await?;
        self.warm_pool.look_again();
        self.changes.publish_to_all(Change::Image);
        self.default_image_status().await
    }

    pub async fn remove_image(&self, actor: &Actor, name: &str) -> Result<()> {
        let actor = &actor.about(name);
        let permit = self.permit(actor, Operation::RemoveImage)?;
        let default = self.default_image().await?;
        let stored = self.runtimes.host.images().await?;
        let image =
            stored.iter().find(|image| image.digest == name || image.names.iter().any(|own| own == name));
        let image = image
            .ok_or_else(|| Error::not_found(format!("There is no image {} in the store.", quoted(name))))?;
        if image.digest == default || image.names.contains(&default) {
            return Err(Error::conflict(
                "New sandboxes start from this image. Choose another default first.",
            ));
        }
        self.remove_stale_spares().await?;
        self.runtimes.host.remove_image(name).await?;
        self.changes.publish_to_all(Change::Image);
        permit.record(name).await
    }

    /// Whether a sandbox made now would start without waiting.
    pub async fn is_ready(&self) -> bool {
        matches!(self.default_image_status().await, Ok(ImageStatus::Ready { .. }))
    }

    pub(crate) async fn prepare_default_image(&self) -> Result<()> {
        self.start_unless_ready(&self.default_image().await?).await
    }

    /// The name, or the default's, if that image is there or can be had.
    pub(crate) async fn obtainable_image(&self, name: Option<&str>) -> Result<String> {
        let Some(name) = name else { return self.default_image().await };
        if self.job_for(name).is_some() {
            return Ok(name.to_owned());
        }
        let stored = self.runtimes.host.images().await?;
        if stored.iter().any(|image| image.digest == name || image.names.iter().any(|own| own == name)) {
            return Ok(name.to_owned());
        }
        let mut known: Vec<&str> = stored.iter().flat_map(|image| &image.names).map(String::as_str).collect();
        known.extend(Flavour::ALL.map(Flavour::name));
        known.sort_unstable();
        known.dedup();
        let pulling =
            match self.registries.iter().map(|registry| registry.prefix.as_str()).collect::<Vec<_>>() {
                allowed if allowed.is_empty() => {
                    "The operator allows no registry to pull from (--allow-registry)".to_owned()
                }
                allowed => format!("Images can also be pulled from {}", allowed.join(", ")),
            };
        let known = validate::shortened(&known.join(", "), 1000);
        Err(Error::not_found(format!(
            "There is no image {}. The server has {known}. {pulling}.",
            quoted(name)
        )))
    }

    /// The image's digest, once it is there. A build or pull that failed earlier is tried once more.
    pub(crate) async fn obtain_image(&self, name: &str) -> Result<String> {
        self.start_unless_ready(name).await?;
        loop {
            let cause = match self.runtimes.host.image_status(name).await? {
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

    pub(crate) async fn watch_images(self) {
        let mut started = self.image.0.subscribe();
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
                self.warm_pool.look_again();
                self.changes.publish_to_all(Change::Image);
            }
            let building = jobs.values().any(|job| matches!(job, ImageStatus::Building { .. }));
            known = jobs;
            let _ = tokio::time::timeout(
                if building { POLL_WHILE_BUILDING } else { POLL_AT_REST },
                started.changed(),
            )
            .await;
        }
    }

    /// The running and failed jobs of the images that pages show.
    async fn image_jobs(&self) -> Result<BTreeMap<String, ImageStatus>> {
        let mut jobs = BTreeMap::new();
        for name in Flavour::ALL
            .map(|flavour| flavour.name().to_owned())
            .into_iter()
            .chain([self.default_image().await?])
        {
            jobs.extend(self.runtimes.host.image_job_status(&name).await?.map(|job| (name, job)));
        }
        Ok(jobs)
    }

    async fn default_image(&self) -> Result<String> {
        let chosen = store::setting(self.store.read(), DEFAULT_SETTING).await?;
        Ok(chosen.unwrap_or_else(|| Flavour::default().name().to_owned()))
    }

    pub(crate) async fn default_image_status(&self) -> Result<ImageStatus> {
        Ok(self.runtimes.host.image_status(&self.default_image().await?).await?)
    }

    fn job_for(&self, name: &str) -> Option<ImageJob> {
        if let Some(flavour) = Flavour::from_name(name) {
            return Some(ImageJob::Build { flavour, refresh: false });
        }
        let registry = self
            .registries
            .iter()
            .find(|registry| name.starts_with(&registry.prefix) && is_reference(name))?;
        Some(ImageJob::Pull { reference: name.to_owned(), plain_http: registry.plain_http })
    }

    async fn start_unless_ready(&self, name: &str) -> Result<()> {
        match (self.runtimes.host.image_status(name).await?, self.job_for(name)) {
            (ImageStatus::Missing | ImageStatus::Failed { .. }, Some(job)) => self.start_job(&job).await,
            _ => Ok(()),
        }
    }

    async fn start_job(&self, job: &ImageJob) -> Result<()> {
        self.runtimes.host.start_image_job(job).await?;
        self.image.0.send_replace(());
        Ok(())
    }
}

fn recipe(flavour: Flavour) -> Recipe {
    Recipe { name: flavour.name().to_owned(), title: flavour.title().to_owned(), tested: flavour.is_tested() }
}
