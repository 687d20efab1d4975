//! What the operator lets each org use. Sandboxes count at their full size, whatever they use of it.

use pols_api::{Org, OrgId, OrgOverview, Quota, QuotaStatus};
use pols_store as store;
use pols_store::{Store, orgs::OrgRow};
use pols_supervisor::Supervisor;

use crate::{
    Actor, Error, Result,
    admission::quota_status,
    authz::{Authz, operations::Operation},
    checks::check_unchanged,
};

#[derive(Clone)]
pub struct Quotas {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
}

impl Quotas {
    pub async fn quota_status(&self, actor: &Actor) -> Result<QuotaStatus> {
        self.authz.permit(actor, Operation::ReadQuota).await?;
        quota_status(&mut self.store.read(), &actor.org, &self.supervisor.prices).await
    }

    /// `None` for an org with no limits, which spares adding up what it uses.
    pub async fn quota_status_if_limited(&self, actor: &Actor) -> Result<Option<QuotaStatus>> {
        self.authz.permit(actor, Operation::ReadQuota).await?;
        let db = &mut self.store.read();
        if store::orgs::quota(db, &actor.org).await? == Quota::default() {
            return Ok(None);
        }
        quota_status(db, &actor.org, &self.supervisor.prices).await.map(Some)
    }

    /// What is left of this month's budget, in hundredths of the currency's unit.
    pub async fn credits_remaining(&self, actor: &Actor) -> Result<u32> {
        const WITHOUT_BUDGET: u32 = i32::MAX as u32;
        let status = quota_status(&mut self.store.read(), &actor.org, &self.supervisor.prices).await?;
        let left =
            status.quota.monthly_budget_micros.map(|budget| budget.saturating_sub(status.spent_micros));
        Ok(left.and_then(|micros| (micros / 10_000).try_into().ok()).unwrap_or(u32::MAX).min(WITHOUT_BUDGET))
    }

    /// Every org on the server, by name.
    pub async fn list_orgs(&self, actor: &Actor) -> Result<Vec<OrgOverview>> {
        self.authz.permit(actor, Operation::ReadServer).await?;
        let db = &mut self.store.read();
        let mut overviews = Vec::new();
        for OrgRow { id, name, members } in store::orgs::list(db).await? {
            overviews.push(OrgOverview {
                usage: quota_status(db, &id, &self.supervisor.prices).await?,
                org: Org { id, name },
                members,
            });
        }
        Ok(overviews)
    }

    /// What already runs goes on running, unless the budget is spent.
    pub async fn set_quota(
        &self,
        actor: &Actor,
        org: &OrgId,
        quota: Quota,
        seen: Option<&Quota>,
    ) -> Result<QuotaStatus> {
        Operation::SetQuota.check(actor, None)?;
        let name = store::orgs::name(&mut self.store.read(), org)
            .await?
            .ok_or_else(|| Error::not_found(format!("There is no org {org}. The System page lists them.")))?;
        let actor = &actor.with_object(name);
        let permit = self.authz.permit(actor, Operation::SetQuota).await?;
        let mut tx = self.store.begin().await?;
        check_unchanged(seen, &store::orgs::quota(&mut tx, org).await?, in_words)?;
        store::orgs::set_quota(&mut tx, org, quota).await?;
        let status = quota_status(&mut tx, org, &self.supervisor.prices).await?;
        permit.commit(tx, &format!("{org}: {}", in_words(&quota))).await?;

        Ok(status)
    }
}

fn in_words(quota: &Quota) -> String {
    let shown = |limit: Option<u64>, unit: u32| {
        limit.map_or_else(|| "no limit".to_owned(), |limit| (limit as f64 / f64::from(unit)).to_string())
    };
    format!(
        "running sandboxes {}, GiB of memory {}, GiB of disk {}, monthly budget {}",
        shown(quota.running_sandboxes, 1),
        shown(quota.memory_bytes, 1 << 30),
        shown(quota.disk_bytes, 1 << 30),
        shown(quota.monthly_budget_micros, 1_000_000)
    )
}
