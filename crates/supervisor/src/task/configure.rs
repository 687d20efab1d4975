//! Gives a guest its name, variables, secrets, services, agent and privacy, the gateway its rules, and a machine that
//! can be resized its CPUs and memory.
//!
//! A request that changes any of them only raises the sandbox's `config_generation`, in its own
//! transaction. The sandbox's task applies the rows whenever it is behind that, and at each connect.

use std::{convert::Infallible, time::Duration};

use futures::future::BoxFuture;
use pols_api::{ErrorCode, Resources, SandboxId, SecretKind, Timestamp};
use pols_channel::{Connection, proto};
use pols_driver::{Network, Runtime};
use pols_gateway::{BoundSecret, Gateway, Rules};
use pols_store as store;
use pols_store::{
    sandboxes::{Booted, SandboxRow},
    services::ServiceRow,
    vault::Secret,
};
use tokio::sync::{Mutex, MutexGuard, watch};

use super::{agent_setup::agent_setup, limits_of};
use crate::{Error, Handle, Result, Supervisor, guest};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Lasts for one boot. Each lock is held from reading the rows until they are applied, so that older ones
/// never arrive last.
pub(super) struct Configurator<'a> {
    supervisor: &'a Supervisor,
    handle: &'a Handle,
    driver: &'a dyn Runtime,
    /// What the guest was last given.
    guest: Mutex<Option<proto::Configuration>>,
    gateway: Mutex<()>,
}

/// The part that is the same whoever owns the sandbox.
pub(crate) fn common_configuration(gateway: &Gateway, id: &SandboxId) -> proto::Configuration {
    proto::Configuration {
        sandbox_id: id.to_string(),
        nameserver: pols_gateway::NAMESERVER.to_string(),
        trusted_cas: gateway.ca_pem().to_owned(),
        ..proto::Configuration::default()
    }
}

/// The result ends if the sandbox loses its gateway while it runs.
pub(crate) async fn attach_to_gateway(
    gateway: &Gateway,
    id: &SandboxId,
    network: Network,
    rules: Rules,
) -> Result<BoxFuture<'static, ()>> {
    match network {
        Network::Here(link) => {
            gateway.attach(id, link.packets, link.listener, rules).map_err(Error::internal)?;
            Ok(Box::pin(std::future::pending()))
        }
        Network::Elsewhere(stream) => match gateway.attach_elsewhere(id, stream, rules).await {
            Ok(ended) => Ok(Box::pin(ended.cancelled_owned())),
            Err(error) => Err(Error::new(ErrorCode::Unavailable, format!("Its network is down: {error:#}."))),
        },
    }
}

impl<'a> Configurator<'a> {
    pub fn new(supervisor: &'a Supervisor, handle: &'a Handle, driver: &'a dyn Runtime) -> Self {
        Self { supervisor, handle, driver, guest: Mutex::default(), gateway: Mutex::default() }
    }

    /// `generation` is that of a row which was read before the gateway and the guest were connected. With
    /// `has_changes`, that row's size differed from its machine's.
    pub async fn converge(&self, generation: u64, has_changes: bool) -> Infallible {
        let generations = &self.handle.generations;
        // A change has raised the generation, so the one before it is what the machine has.
        let sized = generation.saturating_sub(has_changes.into());
        // Apart, since a guest could stall in order to keep the gateway's old rules.
        tokio::select! {
            never = self.keep_applied(&generations.gateway, generation, || self.update_gateway()) => never,
            never = self.keep_applied(&generations.guest, generation, || self.update_guest()) => never,
            never = self.keep_applied(&generations.machine, sized, || self.update_machine()) => never,
        }
    }

    /// The generation that both the gateway and the guest have.
    pub fn applied(&self) -> Option<u64> {
        let generations = &self.handle.generations;
        (*generations.gateway.borrow()).min(*generations.guest.borrow())
    }

    pub async fn attach_network(&self, network: Network) -> Result<BoxFuture<'static, ()>> {
        let _in_order = self.gateway.lock().await;
        let (_, rules) = self.read_rules().await?;
        attach_to_gateway(&self.supervisor.gateway, &self.handle.id, network, rules).await
    }

    /// Hold the result until the connection is in the handle, or it could miss a change.
    pub async fn configure_new(
        &self,
        connection: &Connection,
    ) -> Result<MutexGuard<'_, Option<proto::Configuration>>> {
        let mut given = self.guest.lock().await;
        let (sandbox, configuration) = self.prepare().await?;
        send(connection, configuration, &mut given).await?;
        self.handle.settle_privacy(&sandbox);
        Ok(given)
    }

    /// `apply` returns the generation that it read.
    async fn keep_applied<F: Future<Output = Result<u64>>>(
        &self,
        applied: &watch::Sender<Option<u64>>,
        mut generation: u64,
        apply: impl Fn() -> F,
    ) -> Infallible {
        let mut stored = self.handle.generations.stored.subscribe();
        loop {
            applied.send_replace(Some(generation));
            let _ = stored.wait_for(|stored| *stored > generation).await;
            match apply().await {
                Ok(read) => generation = read,
                Err(error) => {
                    tracing::warn!(sandbox = %self.handle.id, "will try again to configure it: {error:#}");
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    /// What the driver refuses waits for a restart, as the row goes on saying.
    async fn update_machine(&self) -> Result<u64> {
        let (database, id) = (&self.supervisor.store, &self.handle.id);
        let sandbox = store::sandboxes::get(&mut database.read(), id).await?;
        let present = sandbox.resources_in_force();
        let resources = Resources { disk_bytes: present.disk_bytes, ..sandbox.resources };
        if resources == present || !self.driver.capabilities(sandbox.runtime).resizes_in_place {
            return Ok(sandbox.config_generation);
        }
        if let Err(error) = self.driver.resize(id, &limits_of(resources, sandbox.no_root)).await {
            tracing::warn!(sandbox = %id, "cannot resize it while it runs: {error}");
            return Ok(sandbox.config_generation);
        }
        *self.handle.resources.lock() = resources;
        let mut tx = database.begin().await?;
        let mut now = store::sandboxes::get(&mut tx, id).await?;
        let booted = Booted { resources, ..now.booted.clone().unwrap_or_else(|| now.next_boot()) };
        store::sandboxes::set_booted(&mut tx, &mut now, booted).await?;
        store::usage::end_run(&mut tx, id, Some(Timestamp::now())).await?;
        self.supervisor.start_run(&mut tx, &now).await?;
        tx.commit().await?;
        Ok(sandbox.config_generation)
    }

    async fn update_gateway(&self) -> Result<u64> {
        let _in_order = self.gateway.lock().await;
        let (generation, rules) = self.read_rules().await?;
        self.supervisor.gateway.set_rules(&self.handle.id, rules).await;
        Ok(generation)
    }

    async fn read_rules(&self) -> Result<(u64, Rules)> {
        let db = &mut self.supervisor.store.read();
        let sandbox = store::sandboxes::get(db, &self.handle.id).await?;
        let secrets = store::vault::held_by(db, &sandbox.id).await?;
        let bound =
            secrets.into_iter().filter(|secret| secret.kind == SecretKind::Bound).map(|secret| BoundSecret {
                name: secret.name,
                placeholder: secret.placeholder,
                value: String::from_utf8_lossy(&secret.value).into_owned(),
                hosts: secret.hosts,
            });
        let ceiling = store::orgs::egress(db, &sandbox.org_id).await?.ceiling;
        Ok((sandbox.config_generation, Rules { policy: sandbox.egress, ceiling, secrets: bound.collect() }))
    }

    async fn update_guest(&self) -> Result<u64> {
        let mut given = self.guest.lock().await;
        let (sandbox, configuration) = self.prepare().await?;
        let connection = self.handle.channel.borrow().clone();
        if let Some(connection) = connection.filter(|_| given.as_ref() != Some(&configuration)) {
            // The next connection starts with the configuration, so nothing can use the guest without it.
            if let Err(error) = send(&connection, configuration, &mut given).await {
                tracing::warn!(sandbox = %self.handle.id, "cannot configure it, so reconnecting: {error:#}");
                connection.close();
            }
        }
        self.handle.settle_privacy(&sandbox);
        Ok(sandbox.config_generation)
    }

    /// Also does what must come before the guest has it: masks its secrets, and cuts others off from a private entry.
    async fn prepare(&self) -> Result<(SandboxRow, proto::Configuration)> {
        let db = &mut self.supervisor.store.read();
        let sandbox = store::sandboxes::get(db, &self.handle.id).await?;
        self.handle.hold_privacy(&sandbox);
        let secrets = store::vault::held_by(db, &sandbox.id).await?;
        self.supervisor.load_masks(&sandbox, &secrets, Vec::new()).await?;
        let mut configuration = self.supervisor.configuration_of(&sandbox, secrets).await?;
        configuration.agent = agent_setup(db, &sandbox.id).await?;
        Ok((sandbox, configuration))
    }
}

impl Supervisor {
    pub(crate) async fn configuration_of(
        &self,
        sandbox: &SandboxRow,
        secrets: Vec<Secret>,
    ) -> Result<proto::Configuration> {
        let service = |ServiceRow { name, program, revision }| proto::Service {
            name,
            command: program.command,
            cwd: program.cwd.unwrap_or_default(),
            revision,
        };
        let mut configuration = proto::Configuration {
            services: store::services::list(&mut self.store.read(), &sandbox.id)
                .await?
                .into_iter()
                .map(service)
                .collect(),
            env: sandbox.variables(&self.store)?.into_iter().collect(),
            hostname: sandbox.name.clone(),
            screen: Some(proto::PictureSize { width: sandbox.screen.width, height: sandbox.screen.height }),
            no_root: sandbox.no_root,
            private_entry: sandbox.private_entry.is_some(),
            ..common_configuration(&self.gateway, &sandbox.id)
        };
        for Secret { name, kind, path, placeholder, value, .. } in secrets {
            match kind {
                SecretKind::Bound => drop(configuration.env.insert(name, placeholder)),
                SecretKind::Env => {
                    drop(configuration.env.insert(name, String::from_utf8_lossy(&value).into_owned()))
                }
                SecretKind::File => configuration.files.push(proto::SecretFile {
                    name,
                    path: path.unwrap_or_default(),
                    data: value.into(),
                }),
            }
        }
        Ok(configuration)
    }
}

impl Drop for Configurator<'_> {
    fn drop(&mut self) {
        self.handle.generations.gateway.send_replace(None);
        self.handle.generations.guest.send_replace(None);
        self.handle.generations.machine.send_replace(None);
    }
}

async fn send(
    connection: &Connection,
    configuration: proto::Configuration,
    given: &mut Option<proto::Configuration>,
) -> Result<()> {
    *given = None;
    let timed = proto::Configuration { unix_millis: Timestamp::now().millis(), ..configuration.clone() };
    guest::reply(connection.client().configure(timed)).await?;
    *given = Some(configuration);
    Ok(())
}
