//! Which ports are published, and which could be.

use pols_api::{ErrorCode, Listener, Port, PortAccess, PublishPort, SandboxId, limits};

use crate::{Actor, Control, Error, PortAddress, Result, access::Operation, sandboxes};

/// Chrome's DevTools, which is as good as a shell. VNC and the channel have no TCP port.
pub const DEVTOOLS_PORT: u16 = 9222;

pub(crate) fn is_reserved(port: u16) -> bool {
    port == DEVTOOLS_PORT
}

impl Control {
    pub async fn list_ports(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Port>> {
        let (_, sandbox) = self.permit_on(actor, Operation::ListPorts, sandbox).await?;
        let mut ports = self.published_ports(&sandbox.id).await?;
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

    /// By number.
    pub(crate) async fn published_ports(&self, sandbox: &SandboxId) -> Result<Vec<Port>> {
        let query = sqlx::query_as("SELECT port, org, public FROM ports WHERE sandbox_id = $1 ORDER BY port");
        let rows: Vec<(u16, bool, bool)> = query.bind(sandbox.as_str()).fetch_all(self.store.read()).await?;
        Ok(rows.into_iter().map(|(port, org, public)| self.port(sandbox, port, org, public)).collect())
    }

    pub async fn list_listeners(&self, actor: &Actor, sandbox: &str) -> Result<Vec<Listener>> {
        let (_, sandbox) = self.permit_on(actor, Operation::ListListeners, sandbox).await?;
        self.reported(&sandbox, |report| report.listeners.clone()).await
    }

    /// Publishing a port again changes who may use it.
    pub async fn publish_port(&self, actor: &Actor, sandbox: &str, request: PublishPort) -> Result<Port> {
        let PublishPort { port, org, public } = request;
        let access = PortAccess::new(org, public);
        let actor = &actor.about(format!("port {port} ({access})"));
        let (permit, sandbox) = self.permit_on(actor, Operation::PublishPort, sandbox).await?;
        if org && public {
            return Err(Error::invalid("A port is for the org or public, not both. Choose one."));
        }
        if port == 0 {
            return Err(Error::invalid("The port must be from 1 to 65535."));
        }
        if is_reserved(port) {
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

        let mut transaction = self.store.begin().await?;
        sandboxes::undeleted(&mut transaction, &sandbox.id).await?;
        let others: u32 =
            sqlx::query_scalar("SELECT COUNT(*) FROM ports WHERE sandbox_id = $1 AND port <> $2")
                .bind(sandbox.id.as_str())
                .bind(port)
                .fetch_one(&mut *transaction)
                .await?;
        if others as usize >= limits::PORTS_PER_SANDBOX {
            let detail =
                format!("A sandbox can publish {} ports. Unpublish one first.", limits::PORTS_PER_SANDBOX);
            return Err(Error::new(ErrorCode::LimitExceeded, detail));
        }
        sqlx::query(
            "INSERT INTO ports (sandbox_id, port, org, public) VALUES ($1, $2, $3, $4)
             ON CONFLICT (sandbox_id, port) DO UPDATE SET org = excluded.org, public = excluded.public",
        )
        .bind(sandbox.id.as_str())
        .bind(port)
        .bind(org)
        .bind(public)
        .execute(&mut *transaction)
        .await?;
        permit.commit(transaction, &format!("{port} ({access})")).await?;
        self.ports_published.notify_one();
        Ok(self.port(&sandbox.id, port, org, public))
    }

    /// The host names of the console and of every published port.
    pub async fn served_names(&self) -> Result<Vec<String>> {
        let ports: Vec<String> = sqlx::query_scalar("SELECT port || '-' || sandbox_id FROM ports")
            .fetch_all(self.store.read())
            .await?;
        let ports = ports.iter().map(|label| format!("{label}.{}", self.site.ports_domain()));
        Ok([self.site.console_name().to_owned()].into_iter().chain(ports).collect())
    }

    /// Resolves once a port has been published since the last call. For one caller only.
    pub async fn until_port_is_published(&self) {
        self.ports_published.notified().await;
    }

    pub async fn unpublish_port(&self, actor: &Actor, sandbox: &str, port: u16) -> Result<()> {
        let actor = &actor.about(format!("port {port}"));
        let (permit, sandbox) = self.permit_on(actor, Operation::UnpublishPort, sandbox).await?;
        let mut transaction = self.store.begin().await?;
        let removed = sqlx::query("DELETE FROM ports WHERE sandbox_id = $1 AND port = $2")
            .bind(sandbox.id.as_str())
            .bind(port)
            .execute(&mut *transaction)
            .await?;
        if removed.rows_affected() == 0 {
            let name = &sandbox.name;
            return Err(Error::not_found(format!(
                "Port {port} is not published. `pols host ls {name}` lists those that are."
            )));
        }
        permit.commit(transaction, &port.to_string()).await
    }

    pub(crate) fn port(&self, sandbox: &SandboxId, port: u16, org: bool, public: bool) -> Port {
        Port {
            port,
            url: self.site.port_origin(&PortAddress { sandbox: sandbox.clone(), port }),
            org,
            public,
        }
    }
}
