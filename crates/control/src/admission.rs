//! Whether there is room for what a request adds: on the host, and in the org's quota.

use pols_api::{
    DesiredState, ErrorCode, HostCapacity, OrgId, Quota, QuotaStatus, Resources, RuntimeKind, Status,
    text::size_in_words,
};
use pols_driver::Drivers;
use pols_store as store;
use pols_store::{Db, Transaction, checkpoints::Held, sandboxes::SandboxRow, usage::Allocated};
use pols_supervisor::{Prices, Supervisor};

use crate::{Error, Result};

const BOOT_DISK_BYTES: u64 = 256 << 20;

/// What a transaction has added. A quota that it does not touch may be exceeded, since quotas can be lowered.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Claim {
    NewSandbox,
    /// This many more are to follow, each of this size.
    Forks(u64, Resources),
    Start,
    Memory,
    Disk,
}

/// What `request_start` must know of the host. Read it before the transaction begins, since that takes a call to
/// the root process. A sandbox that is paused in memory needs nothing more.
pub(crate) async fn host_for(supervisor: &Supervisor, sandbox: &SandboxRow) -> Result<Option<HostCapacity>> {
    let drivers = &supervisor.drivers;
    if sandbox.desired_state == DesiredState::Paused
        && drivers.capabilities(sandbox.runtime)?.pauses_in_memory
    {
        return Ok(None);
    }
    Ok(Some(drivers.host.capacity().await?))
}

/// Stores that a paused, stopped or failed sandbox is to run. False if it is on its way there already.
pub(crate) async fn request_start(
    tx: &mut Transaction,
    supervisor: &Supervisor,
    host: Option<&HostCapacity>,
    sandbox: &mut SandboxRow,
) -> Result<bool> {
    if sandbox.has_failed_to_copy() {
        return Err(Error::conflict(format!(
            "The disk of {} was never copied, and its source has changed since. Delete it, and fork again.",
            sandbox.name
        )));
    }
    let status = match (sandbox.desired_state, sandbox.status) {
        (DesiredState::Paused, _) => Status::Resuming,
        (_, Status::Stopped) => Status::Starting,
        // What is left of a failed boot has to go before the next.
        (_, Status::Failed) | (DesiredState::Stopped, _) => Status::Stopping,
        _ => return Ok(false),
    };
    host.map(|host| check_capacity(&supervisor.drivers, host, sandbox.runtime)).transpose()?;
    // A paused one has never let go of its volumes.
    if status != Status::Resuming {
        check_volumes_are_free(tx, &supervisor.drivers, sandbox).await?;
    }
    store::sandboxes::request_state(tx, sandbox, DesiredState::Running, status).await?;
    check_quota(tx, &sandbox.org_id, &supervisor.prices, Claim::Start).await.map(|()| true)
}

/// Limits are caps, not reservations, so a sandbox is admitted if the host has room for it to boot.
pub(crate) fn check_capacity(drivers: &Drivers, host: &HostCapacity, runtime: RuntimeKind) -> Result<()> {
    let Some(boot_memory_bytes) = drivers.capabilities(runtime)?.boot_memory_bytes else { return Ok(()) };
    let (short_of, left, fix) = if host.memory_available_bytes < boot_memory_bytes {
        ("memory", host.memory_available_bytes, "Stop a sandbox")
    } else if host.disk_available_bytes < BOOT_DISK_BYTES {
        ("disk", host.disk_available_bytes, "Delete a sandbox or free space on the host")
    } else {
        return Ok(());
    };
    let detail = format!(
        "The host is short of {short_of}: {} MiB is left above its reserve. {fix}, then try again.",
        left >> 20
    );
    Err(Error::new(ErrorCode::NoCapacity, detail))
}

/// Refuses to let a sandbox have a volume while one that it cannot share it with has it.
pub(crate) async fn check_volumes_are_free(
    tx: &mut Transaction,
    drivers: &Drivers,
    sandbox: &SandboxRow,
) -> Result<()> {
    let runtime = sandbox.runtime;
    if sandbox.mounts.is_empty() || drivers.capabilities(runtime)?.shares_volumes {
        return Ok(());
    }
    store::volumes::in_use_elsewhere(tx, &sandbox.id).await?.map_or(Ok(()), |(volume, holder)| {
        Err(Error::conflict(format!(
            "The volume {volume} is in use by {holder}. On the {runtime} runtime only one running sandbox can have \
             a volume, since two kernels would corrupt it. Stop {holder} first."
        )))
    })
}

/// Refuses if the org, with what the transaction has just added, is past its quota.
pub(crate) async fn check_quota(
    tx: &mut Transaction,
    org: &OrgId,
    prices: &Prices,
    claim: Claim,
) -> Result<()> {
    if store::orgs::quota(tx, org).await? == Quota::default() {
        return Ok(());
    }
    let mut used = quota_status(tx, org, prices).await?;
    // Those give way instead.
    used.disk_bytes -=
        store::checkpoints::held(tx, org).await?.iter().map(Held::counted_automatic_bytes).sum::<u64>();
    if let Claim::Forks(count, each) = claim {
        used.running_sandboxes += count;
        used.memory_bytes += count * each.memory_bytes;
        used.disk_bytes += count * each.disk_bytes;
    }
    let past =
        |limit: Option<u64>, amount: u64, applies: bool| limit.filter(|limit| applies && amount > *limit);
    let runs = matches!(claim, Claim::NewSandbox | Claim::Forks(..) | Claim::Start);
    let stores = matches!(claim, Claim::NewSandbox | Claim::Forks(..) | Claim::Disk);
    let closed = [
        ("running sandboxes", used.quota.running_sandboxes, runs),
        ("memory", used.quota.memory_bytes, claim != Claim::Disk),
        ("disk", used.quota.disk_bytes, stores),
        ("monthly spending", used.quota.monthly_budget_micros, runs),
    ];
    // Nothing that the org could give up would make room.
    if let Some((part, ..)) = closed.iter().find(|(_, limit, applies)| *applies && *limit == Some(0)) {
        let detail = format!("The org's quota of {part} is 0. Ask the operator to raise it.");
        return Err(Error::new(ErrorCode::QuotaExceeded, detail));
    }
    let refusal = if let Some(limit) = past(used.quota.running_sandboxes, used.running_sandboxes, runs) {
        format!("The org's quota of running sandboxes is {limit}. Stop one")
    } else if let Some(limit) = past(used.quota.memory_bytes, used.memory_bytes, claim != Claim::Disk) {
        format!(
            "This would make {} of memory, and the org's quota is {}. Stop a sandbox, choose a smaller size",
            size_in_words(used.memory_bytes),
            size_in_words(limit)
        )
    } else if let Some(limit) = past(used.quota.disk_bytes, used.disk_bytes, stores) {
        format!(
            "This would make {} of disk, and the org's quota is {}. Delete something, choose a smaller size",
            size_in_words(used.disk_bytes),
            size_in_words(limit)
        )
    } else if past(used.quota.monthly_budget_micros, used.spent_micros + 1, runs).is_some() {
        "The org has spent its budget for this month. Wait for the next".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorCode::QuotaExceeded, format!("{refusal}, or ask the operator for more.")))
}

pub(crate) async fn quota_status(db: &mut Db, org: &OrgId, prices: &Prices) -> Result<QuotaStatus> {
    let Allocated { running_sandboxes, memory_bytes, disk_bytes } = store::usage::allocated(db, org).await?;
    let held = store::checkpoints::held(db, org).await?;
    let checkpoint_bytes = held.iter().map(Held::counted_bytes).sum();
    Ok(QuotaStatus {
        quota: store::orgs::quota(db, org).await?,
        running_sandboxes,
        memory_bytes,
        disk_bytes: disk_bytes + checkpoint_bytes,
        checkpoint_bytes,
        spent_micros: store::usage::spent_this_month(db, org).await?,
        currency: prices.currency.clone(),
    })
}
