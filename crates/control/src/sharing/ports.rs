//! Which ports are published, and which could be.

use std::sync::Arc;

use pols_api::{ErrorCode, HostHeader, Listener, NextOperation, Port, PortAccess, PublishPort, limits};
use pols_store as store;
use pols_store::{Store, Topic, ports::PortRow};
use pols_supervisor::Supervisor;

use crate::{
    Actor, Error, PortAddress, Result, Site,
    authz::{Authz, operations::Operation},
    checks::undeleted,
    sharing::port_visits::Tickets,
};

#[derive(Clone)]
pub struct Ports {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
    pub(crate) site: Arc<Site>,
    pub(crate) tickets: Arc<Tickets>,
}

impl Ports {
    pub async fn list_ports(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Port>> {
        let (_, sandbox) = self.authz.permit_on(actor, Operation::ListPorts, sandbox).await?;
        let rows = store::ports::list(&mut self.store.read(), &[&sandbox.id]).await?;
        let mut ports: Vec<Port> = rows.iter().map(|row| port_of(&self.site, row)).collect();
        if let Some(holder) = actor.holder() {
            ports.retain(|port| port.public || holder.ports.contains(&port.port));
            // A holder has no login, so goes by way of the console, where the link's cookie is.
            for port in ports.iter_mut().filter(|port| !port.public) {
                let address = PortAddress { sandbox: sandbox.id.clone(), port: port.port };
                port.url = format!("{}/ports/{address}?link={}", self.site.origin(), holder.link);
            }
        }
        Ok(ports)
    }

    pub async fn list_listeners(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Listener>> {
        let (_, sandbox) = self.authz.permit_on(actor, Operation::ListListeners, sandbox).await?;
        Ok(self.supervisor.report(&sandbox).await?.listeners)
    }

    /// Publishing a port again changes who may use it, and whether it wakes.
    pub async fn publish_port(&self, actor: &Actor, sandbox: &str, request: PublishPort) -> Result<Port> {
        let PublishPort { port, org, public, wake, host_header } = request;
        let access = PortAccess::new(org, public);
        let wakes = if wake { ", wakes on a visit" } else { "" };
        let actor = &actor
            .amounting_to(wake.then_some(Operation::ResumeSandbox))
            .with_object(format!("port {port} ({access}{wakes})"));
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::PublishPort, sandbox).await?;
        if org && public {
            return Err(Error::invalid("A port is for the org or public, not both. Choose one."));
        }
        if port == 0 {
            return Err(Error::invalid("The port must be from 1 to 65535."));
        }
        if port == pols_channel::DEVTOOLS_PORT {
            return Err(Error::invalid(format!(
                "Port {port} is the browser's DevTools port. Serve your app on another."
            )));
        }
        if !self.site.ports_are_reachable() {
            return Err(Error::conflict(
                "This server has a public URL but no domain for ports. Its operator must point a wildcard DNS name \
                 at it and start it with --ports-domain.",
            ));
        }

        let mut tx = self.store.begin().await?;
        undeleted(&mut tx, &sandbox.id).await?;
        let published = store::ports::list(&mut tx, &[&sandbox.id]).await?;
        let before = published.iter().find(|other| other.port == port);
        if before.is_none() && published.len() >= limits::PORTS_PER_SANDBOX {
            let detail =
                format!("A sandbox can publish {} ports. Unpublish one first.", limits::PORTS_PER_SANDBOX);
            return Err(Error::new(ErrorCode::LimitExceeded, detail));
        }
        let host_header = host_header.or(before.map(|row| row.host_header)).unwrap_or_default();
        let row = PortRow { sandbox_id: sandbox.id, port, org, public, wake, host_header };
        store::ports::upsert(&mut tx, &row).await?;
        let name = if host_header == HostHeader::Auto {
            String::new()
        } else {
            format!(", host header {host_header}")
        };
        permit.commit(tx, &format!("{port} ({access}{wakes}{name})")).await?;
        Ok(port_of(&self.site, &row))
    }

    /// The host names of the console and of every published port.
    pub async fn served_names(&self) -> Result<Vec<String>> {
        let rows = store::ports::all(&mut self.store.read()).await?;
        let labels = rows.into_iter().map(|row| PortAddress { sandbox: row.sandbox_id, port: row.port });
        let ports = labels.map(|label| format!("{label}.{}", self.site.ports_domain()));
        Ok([self.site.console_name().to_owned()].into_iter().chain(ports).collect())
    }

    /// Resolves once a port has been published since the last call. For one caller only.
    pub async fn until_port_is_published(&self) {
        self.store.outbox().woken(Topic::Ports).await;
    }

    pub async fn unpublish_port(&self, actor: &Actor, sandbox: &str, port: u16) -> Result<()> {
        let actor = &actor.with_object(format!("port {port}"));
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::UnpublishPort, sandbox).await?;
        let mut tx = self.store.begin().await?;
        if !store::ports::delete(&mut tx, &sandbox.id, port).await? {
            let name = &sandbox.name;
            return Err(Error::not_found(format!("Port {port} is not published. Check the number."))
                .next_on(NextOperation::ListPorts, name));
        }
        permit.commit(tx, &port.to_string()).await
    }
}

pub(crate) fn port_of(site: &Site, row: &PortRow) -> Port {
    let url = site.port_origin(&PortAddress { sandbox: row.sandbox_id.clone(), port: row.port });
    Port {
        port: row.port,
        url,
        org: row.org,
        public: row.public,
        wake: row.wake,
        host_header: row.host_header,
    }
}
