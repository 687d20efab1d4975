//! Who gets into a published port.
//!
//! The console's cookie never reaches a port's origin. A person who is logged in gets a single-use
//! ticket from the console, and the port's origin swaps it for a pass: a cookie that names their
//! login and is signed for that one port.
//!
//! A page of one port may call another port of its sandbox if the visitor may use both. A public
//! port's page never reaches one that is not public.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use pols_api::{DesiredState, ErrorCode, LinkId, PortAccess, Timestamp};
use pols_store as store;
use pols_store::{ports::PortRow, sandboxes::SandboxRow, tokens, tokens::Purpose};

use crate::{
    Actor, Ended, Error, PortAddress, Result,
    authz::{authenticate::Credential, operations::Operation},
    port_address::unpublished,
    sharing::{port_session::PortSession, ports::Ports},
};

/// On a port's origin, where it is the one path that the app does not get.
pub const REDEEM_PATH: &str = "/.pols/enter";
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
        let mut session = self.let_in(address, &visitor, caller).await?;
        if session.actor.is_none() && session.sandbox.desired_state != DesiredState::Running {
            session.known_visitor = self.known_visitor(address, &visitor, &session).await;
        }
        let in_use = session.in_use.clone();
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
        let others = rows.iter().filter(|row| row.port != session.port.port && !row.public);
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
            authz: self.authz.clone(),
            supervisor: self.supervisor.clone(),
            sandbox,
            port: row.clone(),
            actor,
            known_visitor: None,
            in_use: Arc::new(OnceLock::new()),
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
        let actor = self.identify(address, visitor).await?.ok_or_else(private)?;
        if let Some(calling) = calling {
            self.permit_visit(&actor, &calling).await?;
        }
        Ok(session(self.permit_visit(&actor, &row).await?, Some(actor)))
    }

    async fn identify(&self, address: &PortAddress, visitor: &PortVisitor) -> Result<Option<Actor>> {
        let is_signed = |(grant, signature): &(&str, &str)| {
            self.store.signer().verifies(Purpose::PortCookie, &format!("{grant} {address}"), signature)
        };
        match visitor {
            PortVisitor::Anonymous => Ok(None),
            PortVisitor::Key(key) => self.authz.authenticate(Credential::Key(key)).await.map(Some),
            PortVisitor::Pass(pass) => match pass.split_once('_').filter(is_signed) {
                Some((grant, _)) => self.authz.actor_of_grant(grant).await.map(Some),
                None => Ok(None),
            },
        }
    }

    /// On a public port: a visitor who controls the sandbox, or whose link names the port.
    async fn known_visitor(
        &self,
        address: &PortAddress,
        visitor: &PortVisitor,
        session: &PortSession,
    ) -> Option<Actor> {
        let actor = self.identify(address, visitor).await.ok()??;
        let sandbox = self.permit_visit(&actor, &session.port).await.ok()?;
        let was_given = actor.holder().is_some_and(|holder| holder.ports.contains(&address.port));
        (was_given || actor.may_wake(&sandbox)).then_some(actor)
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
