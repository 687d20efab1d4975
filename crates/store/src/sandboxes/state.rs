//! Changes of a sandbox's state and configuration, with the rows that follow from each.

use pols_api::{Change, DesiredState, OrgId, SandboxId, Status, Timestamp};

use sqlx::types::Json;

use crate::{
    Result, Topic, Transaction, agents, help, masked_values, outbox::Notice, sandboxes::SandboxRow, services,
    sql::signed, usage,
};

#[derive(Debug, Clone, PartialEq)]
pub struct State {
    pub desired: DesiredState,
    pub status: Status,
    pub last_error: Option<String>,
}

/// The sandboxes whose configuration a change can alter.
#[derive(Clone, Copy)]
pub enum Affected<'a> {
    Sandbox(&'a SandboxId),
    Org(&'a OrgId),
    All,
}

/// For a request: stores where the sandbox is to go and its first status on the way, and wakes its task.
pub async fn request_state(
    tx: &mut Transaction,
    row: &mut SandboxRow,
    desired: DesiredState,
    status: Status,
) -> Result<()> {
    tx.notify(Notice::Sandbox(row.id.clone()));
    set_state(tx, row, State { desired, status, last_error: None }).await
}

/// Stores the state with the row's `stop_reason`, `wake_block` and `held_memory_bytes`, and updates `row`, which this
/// transaction must have read.
pub async fn set_state(tx: &mut Transaction, row: &mut SandboxRow, state: State) -> Result<()> {
    let now = Timestamp::now();
    if state.status != row.status {
        row.status_changed_at = now;
    }
    if state.desired != row.desired_state && row.desired_state == DesiredState::Stopped {
        row.stop_reason = None;
    }
    if state.desired != row.desired_state && state.desired == DesiredState::Running {
        (row.stop_reason, row.wake_block) = (None, None);
    }
    // Paused time has a price of its own.
    if state.status != row.status && matches!(state.status, Status::Paused | Status::Resuming) {
        usage::end_run(tx, &row.id, Some(now)).await?;
    }
    if state.desired != row.desired_state && state.desired == DesiredState::Deleted {
        withdraw(tx, row).await?;
    }
    row.desired_state = state.desired;
    row.status = state.status;
    row.last_error = state.last_error;
    match row.status {
        Status::Running => row.life_started_at = row.life_started_at.or(Some(now)),
        Status::Stopping | Status::Deleting => {
            row.life_started_at = None;
            usage::end_run(tx, &row.id, Some(now)).await?;
            help::cancel_open(tx, &row.id).await?;
            tx.run(sql!("DELETE FROM leases WHERE sandbox_id = $1", &row.id)).await?;
            tx.publish(&row.org_id, Change::Inbox);
        }
        Status::Deleted => {
            agents::erase(tx, &row.id).await?;
            for table in ["attachments", "sandbox_secrets", "private_entries", "commands", "checkpoints"] {
                tx.run(sql!(["DELETE FROM ", table, " WHERE sandbox_id = $1"], &row.id)).await?;
            }
            masked_values::erase(tx, row.id.as_str()).await?;
            services::erase(tx, row.id.as_str()).await?;
            let mark = "UPDATE sandbox_labels SET deleted = TRUE WHERE serial = (SELECT serial FROM sandboxes WHERE id = $1)";
            tx.run(sql!(mark, &row.id)).await?;
            row.booted = None;
        }
        Status::Stopped => row.booted = None,
        Status::Creating
        | Status::Starting
        | Status::Pausing
        | Status::Paused
        | Status::Resuming
        | Status::Failed => {}
    }
    tx.publish(&row.org_id, Change::Sandbox { id: row.id.clone() });
    tx.run(sql!(
        "UPDATE sandboxes SET desired_state = $2, status = $3, last_error = $4, status_changed_at = $5,
             stop_reason = $6, life_started_at = $7, wake_block = $8, held_memory_bytes = $9, booted = $10
         WHERE id = $1",
        &row.id,
        row.desired_state,
        row.status,
        &row.last_error,
        row.status_changed_at,
        &row.stop_reason,
        row.life_started_at,
        row.wake_block,
        signed(row.held_memory_bytes),
        row.booted.as_ref().map(Json),
    ))
    .await
    .map(drop)
}

/// Its links, ports, variables and waiting calls go as soon as its deletion is wanted.
async fn withdraw(tx: &mut Transaction, row: &SandboxRow) -> Result<()> {
    tx.recheck_rights(&row.org_id);
    tx.notify(Notice::Topic(Topic::Approvals));
    let revoke = "UPDATE links SET revoked_at = $2 WHERE sandbox_id = $1 AND revoked_at IS NULL";
    tx.run(sql!(revoke, &row.id, Timestamp::now())).await?;
    tx.run(sql!("DELETE FROM ports WHERE sandbox_id = $1", &row.id)).await?;
    tx.run(sql!("UPDATE sandboxes SET sealed_env = NULL WHERE id = $1", &row.id)).await.map(drop)
}

/// Has the tasks of those that may be running apply their rows again. Returns each with its new generation.
pub async fn raise_generations(
    tx: &mut Transaction,
    affected: Affected<'_>,
) -> Result<Vec<(SandboxId, u64)>> {
    const RAISE: &str = "UPDATE sandboxes SET config_generation = config_generation + 1 WHERE status NOT IN ('stopped', 'deleted')";
    const RETURNING: &str = " RETURNING id, config_generation";
    let raise = match affected {
        Affected::Sandbox(id) => sql!([RAISE, " AND id = $1", RETURNING], id),
        Affected::Org(org) => sql!([RAISE, " AND org_id = $1", RETURNING], org),
        Affected::All => sql!([RAISE, RETURNING]),
    };
    let raised: Vec<(SandboxId, u64)> = tx.all(raise).await?;
    raised.iter().for_each(|(id, _)| tx.notify(Notice::Sandbox(id.clone())));
    Ok(raised)
}
