//! Connections to a sandbox's desktop.

use std::sync::Arc;

use pols_api::ErrorCode;
use pols_channel::{Target, Tunnel};
use pols_store::Store;
use pols_supervisor::{Supervisor, guest, video::Video};

use crate::{
    Actor, Ended, Error, Result, Site,
    authz::{Authz, operations::Operation},
    sessions::takeover::ControlConnection,
    sharing::viewers::{Presence, Viewers},
};

pub struct DesktopSession {
    /// The VNC server, which trusts whatever it is sent.
    pub tunnel: Tunnel,
    /// `None` for a viewer who may only watch.
    pub controller: Option<ControlConnection>,
    /// `None` where the sandbox has no encoder.
    pub video: Option<Video>,
    pub ended: Ended,
    _presence: Presence,
}

/// VNC, computer use, the browser and DevTools.
#[derive(Clone)]
pub struct Desktops {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
    pub(crate) site: Arc<Site>,
    pub(crate) viewers: Viewers,
}

impl Desktops {
    /// The desktop that a link opens.
    pub async fn open_linked_desktop(&self, holder: &Actor) -> Result<DesktopSession> {
        self.open_desktop(holder, holder.linked_sandbox().map_or("", |id| id.as_str())).await
    }

    /// Starts the desktop if it is not running.
    pub async fn open_desktop(&self, actor: &Actor, sandbox: &str) -> Result<DesktopSession> {
        let (permit, sandbox) = self
            .authz
            .permit_either(actor, [Operation::ControlDesktop, Operation::WatchDesktop], sandbox)
            .await?;
        let handle = self.supervisor.running(&sandbox)?;
        let tunnel = guest::dial(&self.supervisor.connection(&sandbox).await?, Target::Desktop)
            .await?
            .ok_or_else(|| {
                let detail = "The desktop did not start. `systemctl --failed` in the sandbox may show why.";
                Error::new(ErrorCode::GuestFailed, detail)
            })?;
        // Control is recorded when it is used.
        permit.record_as(Operation::WatchDesktop, "").await?;
        Ok(DesktopSession {
            tunnel,
            video: handle.video(),
            controller: (permit.operation == Operation::ControlDesktop)
                .then(|| ControlConnection::new(handle, self.store.clone(), actor)),
            ended: permit.watch_revocation_and_pause(&sandbox)?,
            _presence: self.viewers.presence(actor, &sandbox.id),
        })
    }
}
