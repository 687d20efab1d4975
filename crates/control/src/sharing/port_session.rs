//! A visit that has been let into a port: waking its sandbox, and reaching its app.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use pols_api::{ErrorCode, HostHeader, Timestamp, limits};
use pols_channel::{Target, Tunnel};
use pols_store::{ports::PortRow, sandboxes::SandboxRow};
use pols_supervisor::{InUse, Supervisor, guest};

use crate::{
    Actor, Error, Result,
    authz::{Authz, operations::Operation, wake::Wake},
};

const FIRST_DIAL_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_DIAL_PAUSE: Duration = Duration::from_millis(200);

pub struct PortSession {
    pub(super) authz: Authz,
    pub(super) supervisor: Supervisor,
    pub(super) sandbox: SandboxRow,
    pub(super) port: PortRow,
    /// `None` on a public port, which asks nobody who they are.
    pub actor: Option<Actor>,
    /// On a public port of a sandbox that sleeps: a visitor who has shown that the port is theirs to use.
    pub(super) known_visitor: Option<Actor>,
    /// The visit's `Ended` shares it, since the connection outlives this.
    pub(super) in_use: Arc<OnceLock<InUse>>,
}

impl PortSession {
    pub fn host_header(&self) -> HostHeader {
        self.port.host_header
    }

    /// Returns once the sandbox runs, if this visit may wake it. The wake goes on if this is dropped.
    pub async fn wake(&mut self) -> Result<()> {
        let cause = format!("A visit to port {}", self.port.port);
        let actor = self.actor.as_ref().or(self.known_visitor.as_ref());
        let may_wake =
            self.port.wake || actor.is_some_and(|actor| !actor.is_denied(Operation::ResumeSandbox));
        let in_use = if may_wake {
            let woken =
                self.authz.wake(self.sandbox.clone(), Wake { actor, cause, boots: self.port.wake }).await;
            let (sandbox, in_use) = woken.map_err(|error| self.worded(error))?;
            self.sandbox = sandbox;
            in_use
        } else {
            self.supervisor.begin_use(&self.sandbox.id, cause)
        };
        drop(in_use.map(|in_use| self.in_use.set(in_use)));
        Ok(())
    }

    /// Whether its sandbox has only just booted, so that a waking port's app may be about to listen.
    pub fn is_starting_up(&self) -> bool {
        let is_recent = |at: Timestamp| Timestamp::now() < at.plus_seconds(limits::WAKING_PORT_SECONDS);
        self.port.wake && self.sandbox.life_started_at.is_some_and(is_recent)
    }

    /// Fails with `GuestFailed` when nothing listens on the port.
    pub async fn dial(&self) -> Result<Tunnel> {
        let dialled = async {
            let mut pause = FIRST_DIAL_PAUSE;
            loop {
                let guest = self.supervisor.connection(&self.sandbox).await?;
                match guest::dial(&guest, Target::Port(self.port.port)).await? {
                    None if self.is_starting_up() => tokio::time::sleep(pause).await,
                    tunnel => return Ok(tunnel),
                }
                pause = LONGEST_DIAL_PAUSE.min(pause + pause / 8);
            }
        };
        let port = self.port.port;
        dialled.await.map_err(|error| self.worded(error))?.ok_or_else(|| match self.is_for_controller() {
            true => guest::nothing_listens(port),
            false => for_guests(
                ErrorCode::GuestFailed,
                &format!("Nothing is listening on port {port}, so the app may still be starting."),
            ),
        })
    }

    /// Changes when another process takes the port.
    pub fn listener(&self) -> Option<u32> {
        self.supervisor.handle(&self.sandbox.id)?.listener_on(self.port.port)
    }

    fn is_for_controller(&self) -> bool {
        self.actor
            .as_ref()
            .is_some_and(|actor| actor.holder().is_none() && actor.controls(&self.sandbox.owner_id))
    }

    /// Others are not told the sandbox's name or its org's quota, or to do what they cannot.
    fn worded(&self, error: Error) -> Error {
        use ErrorCode::{Conflict, HumanInControl, NoCapacity, NotRunning, QuotaExceeded};
        match error.code {
            _ if self.is_for_controller() => error,
            NotRunning | Conflict | HumanInControl | NoCapacity | QuotaExceeded => {
                for_guests(NotRunning, "The machine that serves this app is not running.")
            }
            code => for_guests(code, "The machine that serves this app did not answer."),
        }
    }
}

fn for_guests(code: ErrorCode, fault: &str) -> Error {
    Error::new(code, format!("{fault} Try again later, or ask whoever gave you this address."))
}
