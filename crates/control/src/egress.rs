//! What each sandbox may reach. The gateway enforces it; this stores it and hands it over.

use futures::future::BoxFuture;
use pols_api::{
    EgressConnection, EgressEntry, EgressPolicy, ErrorCode, OrgEgress, OrgId, SandboxEgress, SandboxId,
    SecretKind,
};
use pols_gateway::{BoundSecret, Rules};
use pols_runtime::Network;
use sqlx::SqliteExecutor;

use crate::{
    Actor, Control, Error, Result,
    access::Operation,
    live::Live,
    sandboxes::{self, SandboxRow},
    store::{check_unchanged, run_each},
    vault::Secret,
};

impl Control {
    pub async fn egress(&self, actor: &Actor, sandbox: &str) -> Result<SandboxEgress> {
        let (_, sandbox) = self.permit_on(actor, Operation::ReadSandbox, sandbox).await?;
        Ok(SandboxEgress {
            policy: sandbox.egress,
            ceiling: of_org(self.store.read(), &actor.org).await?.ceiling,
        })
    }

    /// Connections that the new policy does not allow are closed.
    pub async fn set_egress(
        &self,
        actor: &Actor,
        sandbox: &str,
        policy: EgressPolicy,
        seen: Option<&EgressPolicy>,
    ) -> Result<SandboxEgress> {
        let replace = |stored| check_unchanged(seen, &stored, ToString::to_string).map(|()| policy);
        self.change_egress(actor, sandbox, replace).await
    }

    /// Adds one entry, such as a host that was denied.
    pub async fn allow_egress(&self, actor: &Actor, sandbox: &str, entry: &str) -> Result<SandboxEgress> {
        let added = |policy: EgressPolicy| entry.parse::<EgressEntry>().and_then(|entry| policy.with(entry));
        self.change_egress(actor, sandbox, |policy| {
            added(policy).map_err(|error| Error::invalid(format!("{error}.")))
        })
        .await
    }

    /// Newest first.
    pub async fn list_connections(&self, actor: &Actor, sandbox: &str) -> Result<Vec<EgressConnection>> {
        let (_, sandbox) = self.permit_on(actor, Operation::ReadConnections, sandbox).await?;
        let (mut connections, masks) = (self.gateway.connections(&sandbox.id), self.known_masks(&sandbox.id));
        for connection in &mut connections {
            connection.host = masks.apply(&connection.host);
            connection.reason = connection.reason.as_deref().map(|reason| masks.apply(reason));
        }
        Ok(connections)
    }

    pub async fn org_egress(&self, actor: &Actor) -> Result<OrgEgress> {
        self.permit(actor, Operation::ReadSandbox)?;
        of_org(self.store.read(), &actor.org).await
    }

    /// What a new sandbox gets if it names no policy.
    pub async fn default_policy(&self, actor: &Actor) -> Result<EgressPolicy> {
        self.permit(actor, Operation::ReadSandbox)?;
        self.policy_for_new_sandbox(&actor.org, None).await
    }

    /// The ceiling binds running sandboxes at once, whatever their own policies say.
    pub async fn set_org_egress(
        &self,
        actor: &Actor,
        egress: OrgEgress,
        seen: Option<&OrgEgress>,
    ) -> Result<()> {
        let permit = self.permit(actor, Operation::SetOrgEgress)?;
        egress.default.iter().try_for_each(|default| check_within(default, egress.ceiling.as_ref()))?;
        let [default, ceiling] =
            [&egress.default, &egress.ceiling].map(|policy| policy.as_ref().map(ToString::to_string));
        let mut transaction = self.store.begin().await?;
        check_unchanged(seen, &of_org(&mut *transaction, &actor.org).await?, in_words)?;
        let update = sqlx::query("UPDATE orgs SET egress_default = $1, egress_ceiling = $2 WHERE id = $3");
        update.bind(&default).bind(&ceiling).bind(actor.org.as_str()).execute(&mut *transaction).await?;
        permit.commit(transaction, &in_words(&egress)).await
    }

    pub(crate) async fn policy_for_new_sandbox(
        &self,
        org: &OrgId,
        asked: Option<EgressPolicy>,
    ) -> Result<EgressPolicy> {
        let OrgEgress { default, ceiling } = of_org(self.store.read(), org).await?;
        match asked.or(default) {
            Some(policy) => check_within(&policy, ceiling.as_ref()).map(|()| policy),
            None => Ok(ceiling
                .filter(|_| self.default_egress == EgressPolicy::Open)
                .unwrap_or_else(|| self.default_egress.clone())),
        }
    }

    /// The result ends if the sandbox loses its gateway while it runs.
    pub(crate) async fn attach_network(
        &self,
        id: &SandboxId,
        live: &Live,
        network: Network,
    ) -> Result<BoxFuture<'static, ()>> {
        let _in_order = live.ruling.lock().await;
        let sandbox = sandboxes::load(self.store.read(), id).await?;
        let rules = self.egress_rules(&sandbox, &self.secrets_of(&sandbox).await?).await?;
        match network {
            Network::Here(link) => {
                self.gateway.attach(id, link.packets, link.listener, rules).map_err(Error::internal)?;
                Ok(Box::pin(std::future::pending()))
            }
            Network::Elsewhere(stream) => match self.gateway.attach_elsewhere(id, stream, rules).await {
                Ok(ended) => Ok(Box::pin(ended.cancelled_owned())),
                Err(error) => {
                    Err(Error::new(ErrorCode::Unavailable, format!("Its network is down: {error:#}.")))
                }
            },
        }
    }

    pub(crate) async fn egress_rules(&self, sandbox: &SandboxRow, secrets: &[Secret]) -> Result<Rules> {
        let bound = |secret: &Secret| BoundSecret {
            name: secret.name.clone(),
            placeholder: secret.placeholder.clone(),
            value: String::from_utf8_lossy(&secret.value).into_owned(),
            hosts: secret.hosts.clone(),
        };
        Ok(Rules {
            policy: sandbox.egress.clone(),
            ceiling: of_org(self.store.read(), &sandbox.org_id).await?.ceiling,
            secrets: secrets.iter().filter(|secret| secret.kind == SecretKind::Bound).map(bound).collect(),
        })
    }

    async fn change_egress(
        &self,
        actor: &Actor,
        sandbox: &str,
        change: impl FnOnce(EgressPolicy) -> Result<EgressPolicy>,
    ) -> Result<SandboxEgress> {
        let (permit, sandbox) = self.permit_on(actor, Operation::SetEgress, sandbox).await?;
        let mut transaction = self.store.begin().await?;
        let policy = change(sandboxes::undeleted(&mut transaction, &sandbox.id).await?.egress)?;
        let ceiling = of_org(&mut *transaction, &actor.org).await?.ceiling;
        check_within(&policy, ceiling.as_ref())?;
        let text = policy.to_string();
        run_each(
            &mut transaction,
            &["UPDATE sandboxes SET egress = $2 WHERE id = $1"],
            &[sandbox.id.as_str(), &text],
        )
        .await?;
        permit.commit(transaction, &text).await?;
        Ok(SandboxEgress { policy, ceiling })
    }
}

async fn of_org(database: impl SqliteExecutor<'_>, org: &OrgId) -> Result<OrgEgress> {
    let query =
        sqlx::query_as("SELECT egress_default, egress_ceiling FROM orgs WHERE id = $1").bind(org.as_str());
    let (default, ceiling): (Option<String>, Option<String>) = query.fetch_one(database).await?;
    let parse = |text: Option<String>| text.map(|text| text.parse().map_err(Error::internal)).transpose();
    Ok(OrgEgress { default: parse(default)?, ceiling: parse(ceiling)? })
}

fn in_words(OrgEgress { default, ceiling }: &OrgEgress) -> String {
    let [default, ceiling] = [default, ceiling]
        .map(|policy| policy.as_ref().map_or_else(|| "not set".to_owned(), ToString::to_string));
    format!("default {default}; ceiling {ceiling}")
}

fn check_within(policy: &EgressPolicy, ceiling: Option<&EgressPolicy>) -> Result<()> {
    match ceiling.and_then(|ceiling| Some((policy.beyond(ceiling)?, ceiling))) {
        Some((entry, ceiling)) => Err(Error::forbidden(format!(
            "`{entry}` goes beyond the org's egress ceiling, {}. Narrow it, or ask an admin to raise the ceiling.",
            crate::validate::shortened(&ceiling.to_string(), 300)
        ))),
        None => Ok(()),
    }
}
