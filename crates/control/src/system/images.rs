//! The images that sandboxes start from: built from a recipe, imported, or pulled on demand.

use pols_api::{BuildImage, Change, Image, ImageStatus, Recipe, text::quoted};
use pols_store as store;
use pols_store::Store;
use pols_supervisor::Supervisor;

use crate::{
    Actor, Error, Result,
    authz::{Authz, operations::Operation},
};

#[derive(Clone)]
pub struct Images {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
}

impl Images {
    /// Of the default image.
    pub async fn image_status(&self, actor: &Actor) -> Result<ImageStatus> {
        self.authz.permit(actor, Operation::ReadImages).await?;
        self.supervisor.images.default_status().await
    }

    /// The recipes, built or not, and then what else the store holds.
    pub async fn list_images(&self, actor: &Actor) -> Result<Vec<Image>> {
        let mut images = self.list_images_uncounted(actor).await?;
        let (pins, spares) = (
            self.supervisor.drivers.host.image_pin_counts().await?,
            store::spares::list(&mut self.store.read()).await?,
        );
        for image in &mut images {
            let ImageStatus::Ready { digest } = &image.status else { continue };
            let spares = spares.iter().filter(|spare| spare.image_digest == *digest).count();
            let users = pins.get(digest).unwrap_or(&0).saturating_sub(spares);
            image.used_by = users.try_into().unwrap_or(u32::MAX);
        }
        Ok(images)
    }

    /// The same with `used_by` left at 0, since counting takes a read for every sandbox of the host.
    pub async fn list_images_uncounted(&self, actor: &Actor) -> Result<Vec<Image>> {
        self.authz.permit(actor, Operation::ReadImages).await?;
        let (stored, default) =
            (self.supervisor.drivers.host.images().await?, self.supervisor.images.default_name().await?);
        let recipes = self.recipes();
        let recipe_of = |name: &str| recipes.iter().find(|recipe| recipe.name == name).cloned();
        let mut names: Vec<&str> = recipes.iter().map(|recipe| recipe.name.as_str()).collect();
        for image in &stored {
            let own = image.names.iter().chain(image.names.is_empty().then_some(&image.digest));
            names.extend(own.map(String::as_str).filter(|name| recipe_of(name).is_none()));
        }
        let mut images = Vec::new();
        for name in names {
            let found = stored.iter().find(|image| image.is_called(name));
            let recipe = recipe_of(name);
            let job = if recipe.is_some() {
                self.supervisor.drivers.host.image_job_status(name).await?
            } else {
                None
            };
            let (status, refresh) = match found {
                Some(image) => (ImageStatus::Ready { digest: image.digest.clone() }, job),
                None => (job.unwrap_or(ImageStatus::Missing), None),
            };
            images.push(Image {
                name: name.to_owned(),
                recipe,
                default: name == default,
                status,
                refresh,
                built_at: found.map(|image| image.built_at()),
                size_bytes: found.map_or(0, |image| image.size_bytes),
                old: found.is_some_and(|image| image.is_old()),
                used_by: 0,
            });
        }
        Ok(images)
    }

    /// What the set-up page offers, the default first.
    pub fn recipes(&self) -> Vec<Recipe> {
        self.supervisor.drivers.host.recipes()
    }

    pub async fn build_image(&self, actor: &Actor, request: BuildImage) -> Result<ImageStatus> {
        let permit = self.authz.permit(actor, Operation::BuildImage).await?;
        let name = self.supervisor.images.obtainable(request.name.as_deref()).await?;
        let job = self.supervisor.images.job_for(&name, request.refresh).ok_or_else(|| {
            Error::invalid(format!(
                "{name} was imported, so pols cannot build it. Run `pols-server image import` again."
            ))
        })?;
        permit.record(&name).await?;
        self.supervisor.images.start_job(&job).await?;
        Ok(self.supervisor.drivers.host.image_status(&name).await?)
    }

    /// Makes new sandboxes start from this image, and gets it if need be.
    pub async fn choose_default_image(&self, actor: &Actor, name: &str) -> Result<ImageStatus> {
        let permit = self.authz.permit(actor, Operation::ChooseImage).await?;
        let name = self.supervisor.images.obtainable(Some(name)).await?;
        let mut tx = self.store.begin().await?;
        store::settings::set_default_image(&mut tx, &name).await?;
        permit.commit(tx, &name).await?;
        self.supervisor.images.prepare_default().await?;

        self.supervisor.images.default_status().await
    }

    pub async fn remove_image(&self, actor: &Actor, name: &str) -> Result<()> {
        let actor = &actor.with_object(name);
        let permit = self.authz.permit(actor, Operation::RemoveImage).await?;
        let default = self.supervisor.images.default_name().await?;
        let stored = self.supervisor.drivers.host.images().await?;
        let image = stored.iter().find(|image| image.is_called(name));
        let image = image
            .ok_or_else(|| Error::not_found(format!("There is no image {} in the store.", quoted(name))))?;
        if image.is_called(&default) {
            return Err(Error::conflict(
                "New sandboxes start from this image. Choose another default first.",
            ));
        }
        self.supervisor.warm_pool.remove_stale().await?;
        self.supervisor.drivers.host.remove_image(name).await?;
        self.store.outbox().publish_to_all(Change::Image);
        permit.record(name).await
    }

    /// Whether a sandbox made now would start without waiting.
    pub async fn is_ready(&self) -> bool {
        matches!(self.supervisor.images.default_status().await, Ok(ImageStatus::Ready { .. }))
    }
}
