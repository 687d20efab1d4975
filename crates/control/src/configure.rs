//! Gives a guest its name, variables, secrets and privacy, and the gateway its rules.
//!
//! A request that changes any of them only raises the sandbox's `config_generation`, in its own
//! transaction. The sandbox's task applies the rows whenever it is behind that, and at each connect.

use std::{convert::Infallible, time::Duration};

use pols_api::{OrgId, SandboxId, SecretKind};
use pols_channel::{Connection, proto};
use sqlx::{QueryBuilder, Sqlite};
use tokio::sync::watch;

use crate::{
    Control, Error, Result, guest,
    sandboxes::{self, SandboxRow},
    store::Transaction,
    takeover::Desk,
    vault::Secret,
};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A guest that stalls is disconnected sooner than this, which counts as applied.
const APPLY_WAIT: Duration = Duration::from_secs(90);

/// The sandboxes whose configuration an operation can change.
#[derive(Clone, Copy)]
pub(crate) enum Affected {
    Sandbox,
    Org,
    Server,
}

#[derive(Default)]
pub(crate) struct Generations {
    /// The latest that is known to be stored.
    pub stored: watch::Sender<u64>,
    /// Those that are applied. `None` while the sandbox's task is not keeping it running.
    gateway: watch::Sender<Option<u64>>,
    guest: watch::Sender<Option<u64>>,
}

/// Each sandbox that may be running, with its new generation.
pub(crate) async fn raise_generations(
    transaction: &mut Transaction,
    affected: Option<Affected>,
    org: &OrgId,
    sandbox: Option<&SandboxId>,
) -> Result<Vec<(SandboxId, u64)>> {
    let mut sql = QueryBuilder::<Sqlite>::new(
        "UPDATE sandboxes SET config_generation = config_generation + 1 WHERE status NOT IN ('stopped', 'deleted')",
    );
    match affected {
        None => return Ok(Vec::new()),
        Some(Affected::Sandbox) => sql.push(" AND id = ").push_bind(sandbox.map(SandboxId::as_str)),
        Some(Affected::Org) => sql.push(" AND org_id = ").push_bind(org.as_str()),
        Some(Affected::Server) => &mut sql,
    };
    let rows: Vec<(String, u64)> =
        sql.push(" RETURNING id, config_generation").build_query_as().fetch_all(&mut **transaction).await?;
    rows.into_iter().map(|(id, generation)| Ok((id.parse().map_err(Error::internal)?, generation))).collect()
}

impl Control {
    /// Wakes the sandboxes' tasks, once the transaction has committed.
    pub(crate) fn announce_generations(&self, raised: &[(SandboxId, u64)]) {
        for (id, generation) in raised {
            if let Some(live) = self.live.get(id) {
                live.generations.stored.send_modify(|stored| *stored = (*stored).max(*generation));
            }
        }
    }

    /// So that a caller who waits for the answer can count on the change.
    pub(crate) async fn until_applied(&self, raised: &[(SandboxId, u64)]) -> Result<()> {
        let applied = async {
            for (live, generation) in raised.iter().filter_map(|(id, at)| Some((self.live.get(id)?, *at))) {
                for part in [&live.generations.gateway, &live.generations.guest] {
                    let _ =
                        part.subscribe().wait_for(|applied| applied.is_none_or(|at| at >= generation)).await;
                }
            }
        };
        tokio::time::timeout(APPLY_WAIT, applied).await.map_err(|_| {
            let detail = "The change is stored, but a sandbox does not have it yet. pols keeps trying.";
            Error::new(pols_api::ErrorCode::Unavailable, detail)
        })
    }

    /// The part that is the same whoever owns the sandbox.
    pub(crate) fn common_configuration(&self, id: &SandboxId) -> proto::Configuration {
        proto::Configuration {
            sandbox_id: id.to_string(),
            nameserver: pols_gateway::NAMESERVER.to_string(),
            trusted_cas: self.gateway.ca_pem().to_owned(),
            ..proto::Configuration::default()
        }
    }
}

impl Desk {
    /// Runs for as long as the sandbox should. `generation` is that of a row which was read before the
    /// gateway and the guest were connected.
    pub async fn converge(&self, generation: u64) -> Infallible {
        struct Running<'a>(&'a Generations);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                self.0.gateway.send_replace(None);
                self.0.guest.send_replace(None);
            }
        }
        let Running(Generations { gateway, guest, .. }) = &Running(&self.live.generations);
        // Apart, since a guest could stall in order to keep the gateway's old rules.
        tokio::select! {
            never = self.keep_applied(gateway, generation, || self.update_gateway()) => never,
            never = self.keep_applied(guest, generation, || self.update_guest()) => never,
        }
    }

    /// `apply` returns the generation that it read.
    async fn keep_applied<F: Future<Output = Result<u64>>>(
        &self,
        applied: &watch::Sender<Option<u64>>,
        mut generation: u64,
        apply: impl Fn() -> F,
    ) -> Infallible {
        let mut stored = self.live.generations.stored.subscribe();
        loop {
            applied.send_replace(Some(generation));
            let _ = stored.wait_for(|stored| *stored > generation).await;
            match apply().await {
                Ok(read) => generation = read,
                Err(error) => {
                    tracing::warn!(sandbox = %self.sandbox, "will try again to configure it: {error}");
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    async fn update_gateway(&self) -> Result<u64> {
        let (control, _in_order) = (&self.control, self.live.ruling.lock().await);
        let sandbox = sandboxes::load(control.store.read(), &self.sandbox).await?;
        let rules = control.egress_rules(&sandbox, &control.secrets_of(&sandbox).await?).await?;
        control.gateway.set_rules(&self.sandbox, rules).await;
        Ok(sandbox.config_generation)
    }

    async fn update_guest(&self) -> Result<u64> {
        let mut given = self.live.configuring.lock().await;
        let (sandbox, configuration) = self.prepare().await?;
        let connection = self.live.connection.borrow().clone();
        if let Some(connection) = connection.filter(|_| given.as_ref() != Some(&configuration)) {
            // The next connection starts with the configuration, so nothing can use the guest without it.
            if let Err(error) = send(&connection, configuration, &mut given).await {
                tracing::warn!(sandbox = %self.sandbox, "cannot configure it, so reconnecting: {error}");
                connection.close();
            }
        }
        self.settle_privacy(&sandbox);
        Ok(sandbox.config_generation)
    }

    /// For a new connection. `given` is `live.configuring`, which the caller holds until it publishes that.
    pub async fn configure(
        &self,
        connection: &Connection,
        given: &mut Option<proto::Configuration>,
    ) -> Result<()> {
        let (sandbox, configuration) = self.prepare().await?;
        send(connection, configuration, given).await?;
        self.settle_privacy(&sandbox);
        Ok(())
    }

    /// Also does what must come before the guest has it: masks its secrets, and cuts others off from a private entry.
    async fn prepare(&self) -> Result<(SandboxRow, proto::Configuration)> {
        let control = &self.control;
        let sandbox = sandboxes::load(control.store.read(), &self.sandbox).await?;
        self.hold_privacy(&sandbox);
        let secrets = control.secrets_of(&sandbox).await?;
        control.load_masks(&sandbox, &secrets, &[]).await?;
        let mut configuration = proto::Configuration {
            env: sandbox.variables(&control.keyring)?.into_iter().collect(),
            hostname: sandbox.name.clone(),
            no_root: sandbox.no_root,
            private_entry: sandbox.private_entry().is_some(),
            ..control.common_configuration(&self.sandbox)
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
        Ok((sandbox, configuration))
    }
}

async fn send(
    connection: &Connection,
    configuration: proto::Configuration,
    given: &mut Option<proto::Configuration>,
) -> Result<()> {
    *given = None;
    guest::reply(connection.client().configure(configuration.clone())).await?;
    *given = Some(configuration);
    Ok(())
}
