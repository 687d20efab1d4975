//! The credentials to keep out of a sandbox's events, recordings and approvals: those that pols holds for it,
//! and those that it was once given.

use std::collections::HashSet;

use pols_api::SandboxId;
use pols_masking::{Credential, Masks};
use pols_store as store;
use pols_store::{sandboxes::SandboxRow, vault::Secret};

use crate::{Error, Result, Supervisor};

impl Supervisor {
    /// A sandbox's own are known once it has been configured, or `masks_of` has read them.
    pub fn known_masks(&self, sandbox: &SandboxId) -> Masks {
        self.handle(sandbox).map(|handle| handle.known_masks()).unwrap_or_default()
    }

    /// Reads them from the database unless they are known.
    pub async fn masks_of(&self, sandbox: &SandboxRow) -> Result<Masks> {
        match self.handle(&sandbox.id).and_then(|handle| handle.masks.lock().clone()) {
            Some(masks) => Ok(masks),
            None => self.add_masks(sandbox, Vec::new()).await,
        }
    }

    /// Call it before a command gets these variables.
    pub async fn mask_variables(&self, sandbox: &SandboxRow, mut given: Vec<Credential>) -> Result<Masks> {
        let masks = self.masks_of(sandbox).await?;
        given.retain(|credential| !masks.knows(&credential.value));
        if given.is_empty() { Ok(masks) } else { self.add_masks(sandbox, given).await }
    }

    async fn add_masks(&self, sandbox: &SandboxRow, given: Vec<Credential>) -> Result<Masks> {
        let secrets = store::vault::held_by(&mut self.store.read(), &sandbox.id).await?;
        self.load_masks(sandbox, &secrets, given).await
    }

    /// Stores the sandbox's present credentials and those `given`, and masks them with all earlier ones.
    pub(crate) async fn load_masks(
        &self,
        sandbox: &SandboxRow,
        secrets: &[Secret],
        given: Vec<Credential>,
    ) -> Result<Masks> {
        let handle = self.handle(&sandbox.id);
        let _in_order =
            futures::future::OptionFuture::from(handle.as_ref().map(|handle| handle.loading_masks.lock()))
                .await;
        let mut credentials =
            store::masked_values::credentials_among(&sandbox.variables(&self.store)?, secrets);
        credentials.extend(given);
        let earlier = store::masked_values::list(&mut self.store.read(), &sandbox.id).await?;
        let known: HashSet<&str> = earlier.iter().map(|known| known.value.as_str()).collect();
        let new: Vec<_> =
            credentials.iter().filter(|one| !known.contains(one.value.as_str())).cloned().collect();
        // A sandbox must come up on a full disk, so that its owner can free space.
        if !new.is_empty()
            && let Err(error) = self.store_masked(&sandbox.id, &new).await
        {
            tracing::warn!(sandbox = %sandbox.id, "cannot store what to mask: {error:#}");
        }
        credentials.extend(earlier);
        let masks = match credentials.is_empty() {
            true => Masks::new(credentials),
            false => {
                tokio::task::spawn_blocking(|| Masks::new(credentials)).await.map_err(Error::internal)?
            }
        };
        handle.iter().for_each(|handle| *handle.masks.lock() = Some(masks.clone()));
        Ok(masks)
    }

    async fn store_masked(&self, sandbox: &SandboxId, credentials: &[Credential]) -> Result<()> {
        let mut tx = self.store.begin().await?;
        store::masked_values::add(&mut tx, sandbox, credentials).await?;
        Ok(tx.commit().await?)
    }
}
