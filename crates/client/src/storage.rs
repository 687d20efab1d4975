use pols_api::{CreateVolume, Image, SaveTemplate, Template, UpdateTemplate, Volume, limits};

use crate::{Client, Result};

/// A `template` or `volume` is an id or a name.
impl Client {
    pub async fn images(&self) -> Result<Vec<Image>> {
        self.all(&["images"], &()).await
    }

    pub async fn save_template(
        &self,
        request: &SaveTemplate,
        idempotency_key: Option<&str>,
    ) -> Result<Template> {
        let call = self.post(&["templates"])?.body(request).idempotent(idempotency_key);
        call.lasting(limits::WAIT_MAX_SECONDS).json().await
    }

    pub async fn templates(&self) -> Result<Vec<Template>> {
        self.all(&["templates"], &()).await
    }

    pub async fn template(&self, template: &str) -> Result<Template> {
        self.get(&["templates", template])?.json().await
    }

    pub async fn update_template(&self, template: &str, request: &UpdateTemplate) -> Result<Template> {
        self.patch(&["templates", template])?.body(request).json().await
    }

    pub async fn delete_template(&self, template: &str) -> Result<()> {
        self.delete(&["templates", template])?.no_content().await
    }

    pub async fn create_volume(
        &self,
        request: &CreateVolume,
        idempotency_key: Option<&str>,
    ) -> Result<Volume> {
        self.post(&["volumes"])?.body(request).idempotent(idempotency_key).json().await
    }

    pub async fn volumes(&self) -> Result<Vec<Volume>> {
        self.all(&["volumes"], &()).await
    }

    pub async fn volume(&self, volume: &str) -> Result<Volume> {
        self.get(&["volumes", volume])?.json().await
    }

    /// Refused while any sandbox has it.
    pub async fn delete_volume(&self, volume: &str) -> Result<()> {
        self.delete(&["volumes", volume])?.no_content().await
    }
}
