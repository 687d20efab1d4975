//! What each sandbox may reach. This stores it, and the gateway enforces it.

use pols_api::{
    EgressConnection, EgressEntry, EgressPolicy, OrgEgress, OrgId, SandboxEgress, text::shortened,
};
use pols_store as store;
use pols_store::Store;
use pols_supervisor::Supervisor;

use crate::{
    Actor, Error, Result,
    authz::{Authz, operations::Operation},
    checks::{check_unchanged, undeleted},
};

#[derive(Clone)]
pub struct Egress {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
    pub(crate) default_egress: EgressPolicy,
}

impl Egress {
    pub async fn egress(&self, actor: &Actor, sandbox: &str) -> Result<SandboxEgress> {
        let (_, sandbox) = self.authz.permit_on(actor, Operation::ReadSandbox, sandbox).await?;
        Ok(SandboxEgress {
            policy: sandbox.egress,
            ceiling: store::orgs::egress(&mut self.store.read(), &actor.org).await?.ceiling,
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
        let (_, sandbox) = self.authz.permit_on(actor, Operation::ReadConnections, sandbox).await?;
        Ok(self.supervisor.egress_connections(&sandbox.id))
    }

    pub async fn org_egress(&self, actor: &Actor) -> Result<OrgEgress> {
        self.authz.permit(actor, Operation::ReadSandbox).await?;
        Ok(store::orgs::egress(&mut self.store.read(), &actor.org).await?)
    }

    /// What a new sandbox gets if it names no policy.
    pub async fn default_policy(&self, actor: &Actor) -> Result<EgressPolicy> {
        self.authz.permit(actor, Operation::ReadSandbox).await?;
        self.policy_for_new_sandbox(&actor.org, None).await
    }

    /// The ceiling binds running sandboxes at once, whatever their own policies say.
    pub async fn set_org_egress(
        &self,
        actor: &Actor,
        egress: OrgEgress,
        seen: Option<&OrgEgress>,
    ) -> Result<()> {
        let permit = self.authz.permit(actor, Operation::SetOrgEgress).await?;
        egress.default.iter().try_for_each(|default| check_within(default, egress.ceiling.as_ref()))?;

        let mut tx = self.store.begin().await?;
        check_unchanged(seen, &store::orgs::egress(&mut tx, &actor.org).await?, in_words)?;
        store::orgs::set_egress(&mut tx, &actor.org, &egress).await?;
        permit.commit(tx, &in_words(&egress)).await
    }

    pub(crate) async fn policy_for_new_sandbox(
        &self,
        org: &OrgId,
        asked: Option<EgressPolicy>,
    ) -> Result<EgressPolicy> {
        let OrgEgress { default, ceiling } = store::orgs::egress(&mut self.store.read(), org).await?;
        match asked.or(default) {
            Some(policy) => check_within(&policy, ceiling.as_ref()).map(|()| policy),
            None => Ok(ceiling
                .filter(|_| self.default_egress == EgressPolicy::Open)
                .unwrap_or_else(|| self.default_egress.clone())),
        }
    }

    async fn change_egress(
        &self,
        actor: &Actor,
        sandbox: &str,
        change: impl FnOnce(EgressPolicy) -> Result<EgressPolicy>,
    ) -> Result<SandboxEgress> {
        let (permit, sandbox) = self.authz.permit_on(actor, Operation::SetEgress, sandbox).await?;
        let mut tx = self.store.begin().await?;
        let policy = change(undeleted(&mut tx, &sandbox.id).await?.egress)?;
        let ceiling = store::orgs::egress(&mut tx, &actor.org).await?.ceiling;
        check_within(&policy, ceiling.as_ref())?;
        store::sandboxes::set_egress(&mut tx, &sandbox.id, &policy).await?;
        permit.commit(tx, &policy.to_string()).await?;
        Ok(SandboxEgress { policy, ceiling })
    }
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
            shortened(&ceiling.to_string(), 300)
        ))),
        None => Ok(()),
    }
}
