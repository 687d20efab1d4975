//! Keeps credentials out of the timeline, recordings and approvals: those that pols holds for a sandbox,
//! those that it once gave it, and text that looks like one.

mod masks;
mod patterns;
pub(crate) mod remembered;
mod stream;
mod variables;

pub(crate) use masks::Masks;
pub(crate) use patterns::compile as compile_patterns;
use pols_api::{SandboxId, SecretKind};
pub(crate) use stream::MaskedStream;

use crate::{
    Control, Result,
    sandboxes::{SandboxRow, Variables},
    vault::Secret,
};

/// A value to mask, and the name that is shown in its place.
#[derive(Clone)]
pub(crate) struct Credential {
    pub name: String,
    pub value: String,
}

/// A variable counts if its name or value looks like a credential. A vault entry counts unless it is
/// plainly a setting, as an imported .env file has many.
pub(crate) fn credentials_among(variables: &Variables, secrets: &[Secret]) -> Vec<Credential> {
    let held = secrets.iter().filter_map(|Secret { name, kind, value, .. }| {
        let value = String::from_utf8_lossy(value).into_owned();
        let is_setting = *kind == SecretKind::Env && variables::is_plain_setting(name, &value);
        (!is_setting).then(|| Credential { name: name.clone(), value })
    });
    let given = variables.iter().flat_map(|(name, value)| {
        let parts = variables::secret_parts(name, value).into_iter();
        parts.map(|part| Credential { name: name.clone(), value: part.to_owned() })
    });
    held.chain(given).collect()
}

impl Control {
    /// `text` with each credential replaced by its name. A sandbox's own are known once it has been
    /// configured, or an operation on it has been permitted.
    pub(crate) fn masked(&self, sandbox: &SandboxId, text: &str) -> String {
        self.known_masks(sandbox).apply(text)
    }

    pub(crate) fn known_masks(&self, sandbox: &SandboxId) -> Masks {
        self.live.read(sandbox, |observed| observed.masks.clone()).unwrap_or_default()
    }

    /// Reads them from the database unless they are known.
    pub(crate) async fn masks_of(&self, sandbox: &SandboxRow) -> Result<Masks> {
        match self.live.read(&sandbox.id, |observed| observed.masks.clone()) {
            Some(masks) => Ok(masks),
            None => self.load_masks(sandbox, &self.secrets_of(sandbox).await?, &[]).await,
        }
    }

    /// Call it before a command gets these variables.
    pub(crate) async fn mask_variables(&self, sandbox: &SandboxRow, variables: &Variables) -> Result<()> {
        let (masks, mut given) = (self.known_masks(&sandbox.id), credentials_among(variables, &[]));
        given.retain(|credential| !masks.knows(&credential.value));
        if !given.is_empty() {
            self.load_masks(sandbox, &self.secrets_of(sandbox).await?, &given).await?;
        }
        Ok(())
    }

    /// Remembers the sandbox's present credentials and those `given`, and masks them with all earlier ones.
    pub(crate) async fn load_masks(
        &self,
        sandbox: &SandboxRow,
        secrets: &[Secret],
        given: &[Credential],
    ) -> Result<Masks> {
        let live = self.live.get(&sandbox.id).unwrap_or_default();
        // Or masks that were read earlier could replace these.
        let _in_order = live.masking.lock().await;
        let mut credentials = credentials_among(&sandbox.variables(&self.keyring)?, secrets);
        credentials.extend_from_slice(given);
        let earlier = remembered::of(self.store.read(), &self.keyring, &sandbox.id).await?;
        let known: std::collections::HashSet<&str> =
            earlier.iter().map(|known| known.value.as_str()).collect();
        let new: Vec<_> =
            credentials.iter().filter(|one| !known.contains(one.value.as_str())).cloned().collect();
        // A sandbox must come up on a full disk, so that its owner can mend it.
        if !new.is_empty()
            && let Err(error) = self.remember_masked(&sandbox.id, &new).await
        {
            tracing::warn!(sandbox = %sandbox.id, "cannot store what to mask: {error}");
        }
        credentials.extend(earlier);
        let masks = Masks::new(credentials);
        live.observed.lock().masks = Some(masks.clone());
        Ok(masks)
    }

    async fn remember_masked(&self, sandbox: &SandboxId, credentials: &[Credential]) -> Result<()> {
        let mut transaction = self.store.begin().await?;
        crate::sandboxes::undeleted(&mut transaction, sandbox).await?;
        remembered::add(&mut transaction, &self.keyring, &self.signer, sandbox, credentials).await?;
        Ok(transaction.commit().await?)
    }
}
