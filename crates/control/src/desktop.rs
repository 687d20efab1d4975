//! Connections to a sandbox's desktop.

use pols_api::ErrorCode;
use pols_channel::{Target, Tunnel};

use crate::{Actor, Control, Ended, Error, Result, Seat, access::Operation, guest, presence::Presence};

pub struct DesktopSession {
    /// The VNC server, which trusts whatever it is sent.
    pub tunnel: Tunnel,
    /// `None` for a viewer who may only watch.
    pub seat: Option<Seat>,
    pub ended: Ended,
    _presence: Presence,
}

impl Control {
    /// The desktop that a link opens.
    pub async fn open_linked_desktop(&self, holder: &Actor) -> Result<DesktopSession> {
        self.open_desktop(holder, holder.linked_sandbox().map_or("", |id| id.as_str())).await
    }

    /// Starts the desktop if it is not running.
    pub async fn open_desktop(&self, actor: &Actor, sandbox: &str) -> Result<DesktopSession> {
        let (permit, sandbox) =
            self.permit_either(actor, [Operation::ControlDesktop, Operation::WatchDesktop], sandbox).await?;
        let desk = self.desk(&sandbox)?;
        let tunnel = guest::dial(&self.guest(&sandbox).await?, Target::Desktop).await?.ok_or_else(|| {
            let detail = "The desktop did not start. `systemctl --failed` in the sandbox may show why.";
            Error::new(ErrorCode::GuestFailed, detail)
        })?;
        // Control is recorded when it is used.
        permit.record_as(Operation::WatchDesktop, "").await?;
        Ok(DesktopSession {
            tunnel,
            seat: (permit.operation == Operation::ControlDesktop).then(|| desk.seat(actor)),
            ended: self.tether(&permit)?,
            _presence: self.presence(actor, &sandbox.id),
        })
    }
}
