//! Who gets into a published port.
//!
//! The console's cookie never reaches a port's origin. A person who is logged in gets a single-use
//! ticket from the console, and the port's origin swaps it for a pass: a cookie that names their
//! login and is signed for that one port.
//!
//! A page of one port may call another port of its sandbox if the visitor may use both. A public
//! port's page never reaches one that is not public.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use pols_api::{ErrorCode, HostHeader, LinkId, PortAccess, Timestamp};
use pols_channel::{Target, Tunnel};
use pols_store as store;
use pols_store::{ports::PortRow, sandboxes::SandboxRow, tokens, tokens::Purpose};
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

impl PortVisitor {
    /// The link that a pass says it came from, whether or not the pass still holds.
    pub fn link(&self) -> Option<LinkId> {
        let Self::Pass(pass) = self else { return None };
        pass.split_once('~')?.0.parse().ok()
    }
}

/// A visitor who has been let in.
pub struct PortSession {
    supervisor: Supervisor,
    sandbox: SandboxRow,
    port: u16,
    /// `None` on a public port, which asks nobody who they are.
    pub actor: Option<Actor>,
    pub host_header: HostHeader,
}

impl PortSession {
    /// Fails with `GuestFailed` when nothing listens on the port.
    pub async fn dial(&self) -> Result<Tunnel> {
        let dialled = async {
            guest::dial(&self.supervisor.connection(&self.sandbox).await?, Target::Port(self.port)).await
        };
        let is_guest = || self.actor.as_ref().is_none_or(|actor| !self.is_controlled_by(actor));
        // Others are not told the sandbox's name, or to do what they cannot.
        let for_guests = |code, fault: &str| {
            Error::new(code, format!("{fault} Try again later, or ask whoever gave you this address."))
        };
        match dialled.await {
            Ok(Some(tunnel)) => Ok(tunnel),
            Ok(None) if is_guest() => Err(for_guests(
                ErrorCode::GuestFailed,
                &format!("Nothing is listening on port {}, so the app may still be starting.", self.port),
            )),
            Ok(None) => Err(guest::nothing_listens(self.port)),
            Err(error) if is_guest() && error.code == ErrorCode::NotRunning => {
                Err(for_guests(error.code, "The machine that serves this app is not running."))
            }
            Err(error) if is_guest() => {
                Err(for_guests(error.code, "The machine that serves this app did not answer."))
            }
            Err(error) => Err(error),
        }
    }

    /// Changes when another process takes the port.
    pub fn listener(&self) -> Option<u32> {
        self.supervisor.handle(&self.sandbox.id)?.listener_on(self.port)
    }

    fn is_controlled_by(&self, actor: &Actor) -> bool {
        actor.holder().is_none() && actor.controls(&self.sandbox.owner_id)
    }
}

/// The port of another org looks like one that is not published.
fn hide_other_orgs(error: Error) -> Error {
    if error.code == ErrorCode::NotFound { unpublished() } else { error }
}

impl Ports {
    /// Refuses with `Unauthenticated` when logging in could help. `caller` is the port of the same sandbox
    /// whose page makes the request.
    pub async fn visit_port(
        &self,
        address: &PortAddress,
        visitor: PortVisitor,
        caller: Option<u16>,
    ) -> Result<(PortSession, Ended)> {
        let session = self.let_in(address, &visitor, caller).await?;
        let in_use = self.supervisor.begin_use(&address.sandbox, format!("A visit to port {}", address.port));
        let watched = Arc::new((self.clone(), address.clone(), visitor));
        let ended = self.authz.until_refused(&session.sandbox.org_id, session.actor.as_ref(), move || {
            let (_while_connected, watched) = (&in_use, watched.clone());
            async move {
                let (ports, address, visitor) = &*watched;
                Ok(ports.let_in(address, visitor, caller).await?.actor.and_then(|actor| actor.expires_at))
            }
        });
        Ok((session, ended))
    }

    /// Those of the sandbox that are not public, and that the visitor's role or link opens.
    pub async fn other_closed_ports(&self, session: &PortSession) -> Result<Vec<u16>> {
        let Some(actor) = &session.actor else { return Ok(Vec::new()) };
        let rows = store::ports::list(&mut self.store.read(), &[&session.sandbox.id]).await?;
        let others = rows.iter().filter(|row| row.port != session.port && !row.public);
        Ok(others.filter(|row| opens(actor, &session.sandbox, row).is_ok()).map(|row| row.port).collect())
    }

    pub async fn issue_port_ticket(&self, actor: &Actor, address: &PortAddress) -> Result<String> {
        self.permit_visit(actor, &self.published(address).await?).await?;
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

    async fn let_in(
        &self,
        address: &PortAddress,
        visitor: &PortVisitor,
        caller: Option<u16>,
    ) -> Result<PortSession> {
        let row = self.published(address).await?;
        let session = |sandbox, actor| PortSession {
            supervisor: self.supervisor.clone(),
            sandbox,
            port: row.port,
            actor,
            host_header: row.host_header,
        };
        if row.public {
            return Ok(session(store::sandboxes::get(&mut self.store.read(), &address.sandbox).await?, None));
        }
        let calling = match caller {
            Some(caller) => Some(self.closed_caller(address, caller).await?),
            None => None,
        };
        let private = || {
            let detail = match caller {
                Some(_) => "This port is private. Reload the page that calls it, so that it gets a pass.",
                None => {
                    "This port is private. Open it in a browser and log in, or send `Authorization: Bearer` with an \
                     API key."
                }
            };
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
        if let Some(calling) = calling {
            self.permit_visit(&actor, &calling).await?;
        }
        Ok(session(self.permit_visit(&actor, &row).await?, Some(actor)))
    }

    async fn closed_caller(&self, address: &PortAddress, caller: u16) -> Result<PortRow> {
        let row = store::ports::find(&mut self.store.read(), &address.sandbox, caller).await?;
        row.filter(|row| !row.public).ok_or_else(|| {
            Error::forbidden(format!(
                "Port {} is not public, so the pages of a public port cannot call it. Make port {caller} private too.",
                address.port
            ))
        })
    }

    async fn permit_visit(&self, actor: &Actor, row: &PortRow) -> Result<SandboxRow> {
        let sandbox = self.authz.find_for(actor, row.sandbox_id.as_str()).await.map_err(hide_other_orgs)?;
        opens(actor, &sandbox, row)?;
        let is_own = row.access() == PortAccess::Private && actor.holder().is_none();
        let operation = if is_own { Operation::VisitPort } else { Operation::VisitSharedPort };
        Ok(self.authz.permit_on(actor, operation, sandbox.id.as_str()).await?.1)
    }

    async fn published(&self, address: &PortAddress) -> Result<PortRow> {
        store::ports::find(&mut self.store.read(), &address.sandbox, address.port)
            .await?
            .ok_or_else(unpublished)
    }
}

/// Using an app is not watching: a notebook or an admin page gives its visitors a shell.
fn opens(actor: &Actor, sandbox: &SandboxRow, row: &PortRow) -> Result<()> {
    let port = row.port;
    if !row.public && actor.holder().is_some_and(|holder| !holder.ports.contains(&port)) {
        return Err(Error::forbidden(format!("This link does not open port {port}. Ask for one that does.")));
    }
    // For a link, this asks about its maker.
    if row.access() == PortAccess::Private && !actor.controls(&sandbox.owner_id) {
        return Err(Error::forbidden(format!(
            "Port {port} is open only to those who control its sandbox. Ask its owner to open it to the org, \
             or for a link to it."
        )));
    }
    Ok(())
}
