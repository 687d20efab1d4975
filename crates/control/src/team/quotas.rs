//! What the operator lets each org use. Sandboxes count at their full size, whatever they use of it.

use pols_api::{Change, DesiredState, ErrorCode, Org, OrgId, OrgOverview, Quota, QuotaStatus, Size, Status};
use sqlx::SqliteConnection;

use crate::{
    Actor, Control, Error, Prices, Result,
    access::Operation,
    metering, sandboxes,
    store::{Transaction, check_unchanged, signed},
    timeline::Entry,
};

/// What a transaction has added. A quota that it does not touch may be exceeded, since quotas can be lowered.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Claim {
    NewSandbox,
    Start,
    Disk,
}

impl Control {
    pub async fn quota_status(&self, actor: &Actor) -> Result<QuotaStatus> {
        self.permit(actor, Operation::ReadQuota)?;
        status(&mut *self.store.read().acquire().await?, &actor.org, &self.prices).await
    }

    /// `None` for an org with no limits, which spares adding up what it uses.
    pub async fn quota_status_if_limited(&self, actor: &Actor) -> Result<Option<QuotaStatus>> {
        self.permit(actor, Operation::ReadQuota)?;
        let mut database = self.store.read().acquire().await?;
        if quota_of(&mut database, &actor.org).await? == Quota::default() {
            return Ok(None);
        }
        status(&mut database, &actor.org, &self.prices).await.map(Some)
    }

    /// What is left of this month's budget, in hundredths of the currency's unit.
    pub async fn credits_remaining(&self, actor: &Actor) -> Result<u32> {
        const WITHOUT_BUDGET: u32 = i32::MAX as u32;
        let status = status(&mut *self.store.read().acquire().await?, &actor.org, &self.prices).await?;
        let left =
            status.quota.monthly_budget_micros.map(|budget| budget.saturating_sub(status.spent_micros));
        Ok(left.and_then(|micros| (micros / 10_000).try_into().ok()).unwrap_or(u32::MAX).min(WITHOUT_BUDGET))
    }

    /// Every org on the server, by name.
    pub async fn list_orgs(&self, actor: &Actor) -> Result<Vec<OrgOverview>> {
        self.permit(actor, Operation::ReadServer)?;
        let mut database = self.store.read().acquire().await?;
        let orgs: Vec<(String, String, u32)> = sqlx::query_as(
            "SELECT id, name, (SELECT COUNT(*) FROM members WHERE org_id = orgs.id) FROM orgs
             WHERE deleted_at IS NULL ORDER BY lower(name)",
        )
        .fetch_all(&mut *database)
        .await?;
        let mut overviews = Vec::new();
        for (id, name, members) in orgs {
            let id = id.parse().map_err(Error::internal)?;
            overviews.push(OrgOverview {
                usage: status(&mut database, &id, &self.prices).await?,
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
        let name =
            sqlx::query_scalar::<_, String>("SELECT name FROM orgs WHERE id = $1 AND deleted_at IS NULL");
        let name = name.bind(org.as_str()).fetch_optional(self.store.read()).await?;
        let name = name
            .ok_or_else(|| Error::not_found(format!("There is no org {org}. The System page lists them.")))?;
        let actor = &actor.about(name);
        let permit = self.permit(actor, Operation::SetQuota)?;
        let mut transaction = self.store.begin().await?;
        check_unchanged(seen, &quota_of(&mut transaction, org).await?, in_words)?;
        sqlx::query(
            "UPDATE orgs SET quota_running = $1, quota_memory_bytes = $2, quota_disk_bytes = $3, monthly_budget_micros = $4
             WHERE id = $5 AND deleted_at IS NULL",
        )
        .bind(quota.running_sandboxes.map(signed))
        .bind(quota.memory_bytes.map(signed))
        .bind(quota.disk_bytes.map(signed))
        .bind(quota.monthly_budget_micros.map(signed))
        .bind(org.as_str())
        .execute(&mut *transaction)
        .await?;
        let status = status(&mut transaction, org, &self.prices).await?;
        permit.commit(transaction, &format!("{org}: {}", in_words(&quota))).await?;
        self.changes.publish(org, Change::Everything);
        Ok(status)
    }

    /// Stops the sandboxes of orgs that have spent their budget. Their disks are kept.
    pub(crate) async fn enforce_budgets(&self) -> Result<()> {
        let running: Vec<(String, u64, String)> = sqlx::query_as(
            "SELECT o.id, o.monthly_budget_micros, string_agg(r.sandbox_id, ',') FROM runs r JOIN orgs o ON o.id = r.org_id
             WHERE r.open AND o.monthly_budget_micros IS NOT NULL GROUP BY o.id",
        )
        .fetch_all(self.store.read())
        .await?;
        for (org, budget, ids) in running {
            let org = org.parse().map_err(Error::internal)?;
            if metering::spent_this_month(self.store.read(), &org).await? < budget {
                continue;
            }
            for id in crate::store::split_words(&ids) {
                let mut transaction = self.store.begin().await?;
                let mut sandbox = sandboxes::load(&mut *transaction, &id).await?;
                if sandbox.desired_state != DesiredState::Running {
                    continue;
                }
                let detail = "The org has spent its budget for this month.";
                sandbox.stop_reason = Some(detail.to_owned());
                sandbox.set_state(&mut transaction, DesiredState::Stopped, Status::Stopping, None).await?;
                Entry::new(&org, Some(&id), "sandbox.stopping", detail).insert(&mut transaction).await?;
                transaction.commit().await?;
                self.reconcile(&id);
            }
            self.changes.publish(&org, Change::Everything);
        }
        Ok(())
    }
}

/// Refuses if the org, with what the transaction has just added, is past its quota.
pub(crate) async fn check(
    transaction: &mut Transaction,
    org: &OrgId,
    prices: &Prices,
    claim: Claim,
) -> Result<()> {
    if quota_of(transaction, org).await? == Quota::default() {
        return Ok(());
    }
    let used = status(transaction, org, prices).await?;
    let past =
        |limit: Option<u64>, amount: u64, applies: bool| limit.filter(|limit| applies && amount > *limit);
    let (runs, stores) = (claim != Claim::Disk, claim != Claim::Start);
    let refusal = if let Some(limit) = past(used.quota.running_sandboxes, used.running_sandboxes, runs) {
        format!("The org's quota of running sandboxes is {limit}. Stop one")
    } else if let Some(limit) = past(used.quota.memory_bytes, used.memory_bytes, runs) {
        format!(
            "This would make {} GiB of memory, and the org's quota is {} GiB. Stop a sandbox, choose a smaller size",
            used.memory_bytes >> 30,
            limit >> 30
        )
    } else if let Some(limit) = past(used.quota.disk_bytes, used.disk_bytes, stores) {
        format!(
            "This would make {} GiB of disk, and the org's quota is {} GiB. Delete something, choose a smaller size",
            used.disk_bytes.div_ceil(1 << 30),
            limit >> 30
        )
    } else if past(used.quota.monthly_budget_micros, used.spent_micros + 1, runs).is_some() {
        "The org has spent its budget for this month. Wait for the next".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorCode::QuotaExceeded, format!("{refusal}, or ask the operator for more.")))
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

async fn quota_of(database: &mut SqliteConnection, org: &OrgId) -> Result<Quota> {
    let query = sqlx::query_as(
        "SELECT quota_running, quota_memory_bytes, quota_disk_bytes, monthly_budget_micros FROM orgs WHERE id = $1",
    );
    let (running_sandboxes, memory_bytes, disk_bytes, monthly_budget_micros) =
        query.bind(org.as_str()).fetch_one(database).await?;
    Ok(Quota { running_sandboxes, memory_bytes, disk_bytes, monthly_budget_micros })
}

async fn status(database: &mut SqliteConnection, org: &OrgId, prices: &Prices) -> Result<QuotaStatus> {
    // For each size: how many disks, and how many of those should be running.
    let sizes: Vec<(String, u64, u64)> = sqlx::query_as(
        "SELECT size, COUNT(*), COUNT(*) FILTER (WHERE desired_state = 'running') FROM sandboxes
         WHERE org_id = $1 AND desired_state <> 'deleted' GROUP BY size
         UNION ALL SELECT s.size, COUNT(*), 0 FROM templates t JOIN sandboxes s ON s.id = t.source_id WHERE t.org_id = $1 GROUP BY s.size",
    )
    .bind(org.as_str())
    .fetch_all(&mut *database)
    .await?;
    let volumes = sqlx::query_scalar("SELECT COALESCE(SUM(size_bytes), 0) FROM volumes WHERE org_id = $1")
        .bind(org.as_str());
    let mut status = QuotaStatus {
        quota: quota_of(database, org).await?,
        running_sandboxes: 0,
        memory_bytes: 0,
        disk_bytes: volumes.fetch_one(&mut *database).await?,
        spent_micros: metering::spent_this_month(&mut *database, org).await?,
        currency: prices.currency.clone(),
    };
    for (size, disks, running) in sizes {
        let size: Size = size.parse().map_err(Error::internal)?;
        status.running_sandboxes += running;
        status.memory_bytes += running * size.memory_bytes();
        status.disk_bytes += disks * size.disk_bytes();
    }
    Ok(status)
}
