use pols_api::{CreateLink, Link, LinkId, Listener, Port, PublishPort, UpdateLink, Viewer, ViewerId};

use crate::{Client, Result};

impl Client {
    pub async fn create_link(&self, sandbox: &str, request: &CreateLink) -> Result<Link> {
        self.post(&["sandboxes", sandbox, "links"])?.body(request).json().await
    }

    /// Those that have neither expired nor been revoked.
    pub async fn links(&self, sandbox: &str) -> Result<Vec<Link>> {
        self.all(&["sandboxes", sandbox, "links"], &()).await
    }

    pub async fn update_link(&self, link: &LinkId, request: &UpdateLink) -> Result<Link> {
        self.patch(&["links", link.as_str()])?.body(request).json().await
    }

    pub async fn revoke_link(&self, link: &LinkId) -> Result<()> {
        self.delete(&["links", link.as_str()])?.no_content().await
    }

    /// Who has the sandbox's desktop, a terminal or one of its links open.
    pub async fn viewers(&self, sandbox: &str) -> Result<Vec<Viewer>> {
        self.all(&["sandboxes", sandbox, "viewers"], &()).await
    }

    pub async fn remove_viewer(&self, sandbox: &str, viewer: &ViewerId) -> Result<()> {
        self.delete(&["sandboxes", sandbox, "viewers", viewer.as_str()])?.no_content().await
    }

    /// Publishing a port again changes who may use it.
    pub async fn publish_port(&self, sandbox: &str, request: &PublishPort) -> Result<Port> {
        self.post(&["sandboxes", sandbox, "ports"])?.body(request).json().await
    }

    pub async fn ports(&self, sandbox: &str) -> Result<Vec<Port>> {
        self.all(&["sandboxes", sandbox, "ports"], &()).await
    }

    pub async fn unpublish_port(&self, sandbox: &str, port: u16) -> Result<()> {
        self.delete(&["sandboxes", sandbox, "ports", &port.to_string()])?.no_content().await
    }

    pub async fn listeners(&self, sandbox: &str) -> Result<Vec<Listener>> {
        self.all(&["sandboxes", sandbox, "listeners"], &()).await
    }
}
