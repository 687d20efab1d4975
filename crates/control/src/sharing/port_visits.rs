//! Who gets into a published port.
//!
//! The console's cookie never reaches a port's origin. A person who is logged in gets a single-use
//! ticket from the console, and the port's origin swaps it for a pass: a cookie that names their
//! login and is signed for that one port.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use pols_api::{ErrorCode, PortAccess, Timestamp};
use pols_channel::{Target, Tunnel};
use pols_store as store;
use pols_store::{sandboxes::SandboxRow, tokens, tokens::Purpose};
use pols_supervisor::{Supervisor, guest};

use crate::{
    Actor, Ended, Error, PortAddress, Result,
    authz::{authenticate::Credential, operations::Operation},
    port_address::unpublished,
    sharing::ports::Ports,
};

const TICKET_SECONDS: u64 = 60;
const MAX_TICKETS: usize = 10_000;

#[derive(Default)]
pub(crate) struct Tickets(Mutex<HashMap<String, Ticket>>);

struct Ticket {
    grant: String,
    address: PortAddress,
    expires_at: Timestamp,
}

/// What a request to a port's origin came with.
#[derive(Clone)]
pub enum PortVisitor {
    Anonymous,
    /// From the port's cookie.
    Pass(String),
    Key(String),
}

/// A visitor who has been let in.
pub struct PortSession {
    supervisor: Supervisor,
    sandbox: SandboxRow,
    port: u16,
    pub public: bool,
}

impl PortSession {
    /// Fails with `GuestFailed` when nothing listens on the port.
    pub async fn dial(&self) -> Result<Tunnel> {
        let guest = self.supervisor.connection(&self.sandbox).await?;
        guest::dial(&guest, Target::Port(self.port)).await?.ok_or_else(|| guest::nothing_listens(self.port))
    }
}

/// The port of another org looks like one that is not published.
fn hide_other_orgs(error: Error) -> Error {
    if error.code == ErrorCode::NotFound { unpublished() } else { error }
}

impl Ports {
    /// Refuses with `Unauthenticated` when logging in could help.
    pub async fn visit_port(
        &self,
        address: &PortAddress,
        visitor: PortVisitor,
    ) -> Result<(PortSession, Ended)> {
        let (session, actor) = self.let_in(address, &visitor).await?;
        let in_use = self.supervisor.begin_use(&address.sandbox, format!("A visit to port {}", address.port));
        let watched = Arc::new((self.clone(), address.clone(), visitor));
        let ended = self.authz.until_refused(&session.sandbox.org_id, actor.as_ref(), move || {
            let (_while_connected, watched) = (&in_use, watched.clone());
            async move {
                let (ports, address, visitor) = &*watched;
                Ok(ports.let_in(address, visitor).await?.1.and_then(|actor| actor.expires_at))
            }
        });
        Ok((session, ended))
    }

    pub async fn issue_port_ticket(&self, actor: &Actor, address: &PortAddress) -> Result<String> {
        self.permit_visit(actor, address, self.access_to(address).await?).await?;
        let (secret, now) = (tokens::new_token(), Timestamp::now());
        let mut tickets = self.tickets.0.lock();
        tickets.retain(|_, ticket| ticket.expires_at > now);
        if tickets.len() >= MAX_TICKETS {
            return Err(Error::new(
                ErrorCode::RateLimited,
                "Too many ports are being opened. Try again in a minute.",
            ));
        }
        let expires_at = now.plus_seconds(TICKET_SECONDS);
        tickets.insert(
            tokens::hash(&secret),
            Ticket { grant: actor.grant.handle(), address: address.clone(), expires_at },
        );
        Ok(secret)
    }

    /// Uses the ticket up and returns its pass.
    pub fn redeem_port_ticket(&self, address: &PortAddress, secret: &str) -> Result<String> {
        let ticket = self.tickets.0.lock().remove(&tokens::hash(secret));
        let Ticket { grant, .. } = ticket
            .filter(|ticket| ticket.address == *address && ticket.expires_at > Timestamp::now())
            .ok_or_else(|| {
                Error::forbidden("This ticket has expired or was used. Open the port's own address again.")
            })?;
        let signature = self.store.signer().sign(Purpose::PortCookie, &format!("{grant} {address}"));
        Ok(format!("{grant}_{signature}"))
    }

    /// Also returns who the visitor is, unless the port is public.
    async fn let_in(
        &self,
        address: &PortAddress,
        visitor: &PortVisitor,
    ) -> Result<(PortSession, Option<Actor>)> {
        let session = |sandbox, public| PortSession {
            supervisor: self.supervisor.clone(),
            sandbox,
            port: address.port,
            public,
        };
        let access = self.access_to(address).await?;
        if access == PortAccess::Public {
            return Ok((
                session(store::sandboxes::get(&mut self.store.read(), &address.sandbox).await?, true),
                None,
            ));
        }
        let private = || {
            let detail = "This port is private. Open it in a browser and log in, or send `Authorization: Bearer` with an API key.";
            Error::new(ErrorCode::Unauthenticated, detail)
        };
        let actor = match visitor {
            PortVisitor::Anonymous => return Err(private()),
            PortVisitor::Key(key) => self.authz.authenticate(Credential::Key(key)).await?,
            PortVisitor::Pass(pass) => {
                let signed = pass.split_once('_').filter(|(grant, signature)| {
                    self.store.signer().verifies(
                        Purpose::PortCookie,
                        &format!("{grant} {address}"),
                        signature,
                    )
                });
                self.authz.actor_of_grant(signed.ok_or_else(private)?.0).await?
            }
        };
        Ok((session(self.permit_visit(&actor, address, access).await?, false), Some(actor)))
    }

    /// Using an app is not watching: a notebook or an admin page gives its visitors a shell.
    async fn permit_visit(
        &self,
        actor: &Actor,
        address: &PortAddress,
        access: PortAccess,
    ) -> Result<SandboxRow> {
        let sandbox = self.authz.find_for(actor, address.sandbox.as_str()).await.map_err(hide_other_orgs)?;
        let (port, is_private) = (address.port, access == PortAccess::Private);
        if access != PortAccess::Public && actor.holder().is_some_and(|holder| !holder.ports.contains(&port))
        {
            return Err(Error::forbidden(format!(
                "This link does not open port {port}. Ask for one that does."
            )));
        }
        // For a link, this asks about its maker.
        if is_private && !actor.controls(&sandbox.owner_id) {
            return Err(Error::forbidden(format!(
                "Port {port} is open only to those who control its sandbox. Ask its owner to open it to the org, \
                 or for a link to it."
            )));
        }
        let is_own = is_private && actor.holder().is_none();
        let operation = if is_own { Operation::VisitPort } else { Operation::VisitSharedPort };
        Ok(self.authz.permit_on(actor, operation, sandbox.id.as_str()).await?.1)
    }

    async fn access_to(&self, address: &PortAddress) -> Result<PortAccess> {
        let row = store::ports::find(&mut self.store.read(), &address.sandbox, address.port).await?;
        row.map(|row| PortAccess::new(row.org, row.public)).ok_or_else(unpublished)
    }
}
