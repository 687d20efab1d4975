//! Sandboxes: what is wanted of each, and how far it has got. A deleted one keeps its row.

pub(crate) mod labels;
mod list;
mod row;
mod state;

pub use labels::set_labels;
pub use list::{Filter, active_ids, count_by_status, count_in_org, list, running_in_org};
use pols_api::{
    Change, EgressPolicy, KeyId, Labels, OrgId, Origin, Resources, RuntimeKind, SandboxId, ScreenSize,
    Timestamp, UserId,
};
pub use row::{Booted, Mount, SandboxRow, Variables, find, get, is_being_copied};
pub use state::{Affected, State, raise_generations, request_state, set_state};

use sqlx::types::Json;

use crate::{Result, Transaction, agents, checkpoints, masked_values, outbox::Notice, services, sql::signed};

pub struct NewSandbox<'a> {
    pub id: &'a SandboxId,
    pub org: &'a OrgId,
    pub owner: &'a UserId,
    /// The key that makes it, whose rules hold for calls from inside.
    pub key: Option<&'a KeyId>,
    pub name: &'a str,
    pub labels: &'a Labels,
    pub resources: Resources,
    pub screen: ScreenSize,
    pub runtime: RuntimeKind,
    pub variables: &'a Variables,
    pub image: &'a str,
    pub egress: &'a EgressPolicy,
    pub origin: Option<&'a Origin>,
    pub idle_pause_seconds: Option<u32>,
    pub idle_stop_seconds: Option<u32>,
    pub max_life_seconds: Option<u32>,
    pub ephemeral: bool,
    pub no_root: bool,
    pub automatic_checkpoints: bool,
    /// For a sandbox that takes over a spare's disk: the digest of that disk's image.
    pub spare_digest: Option<&'a str>,
}

pub async fn insert(tx: &mut Transaction, sandbox: NewSandbox<'_>) -> Result<()> {
    let sealed_env = sealed_variables(tx, sandbox.id, sandbox.variables)?;
    tx.run(sql!(
        "INSERT INTO sandboxes (id, org_id, owner_id, name, cpus, runtime, sealed_env, image, egress, origin_kind,
             origin_id, origin_name, idle_stop_seconds, max_life_seconds, ephemeral, no_root, image_digest, disk_made,
             status, desired_state, created_at, status_changed_at, screen, memory_bytes, disk_bytes, idle_pause_seconds,
             automatic_checkpoints, origin_checkpoint, inside_key_id)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $17 IS NOT NULL,
             'creating', 'running', $18, $18, $19, $20, $21, $22, $23, $24, $25)",
        sandbox.id,
        sandbox.org,
        sandbox.owner,
        sandbox.name,
        sandbox.resources.cpus,
        sandbox.runtime,
        sealed_env,
        sandbox.image,
        sandbox.egress.to_string(),
        sandbox.origin.map(|origin| origin.kind),
        sandbox.origin.map(|origin| &origin.id),
        sandbox.origin.map(|origin| &origin.name),
        sandbox.idle_stop_seconds,
        sandbox.max_life_seconds,
        sandbox.ephemeral,
        sandbox.no_root,
        sandbox.spare_digest,
        Timestamp::now(),
        sandbox.screen.to_string(),
        signed(sandbox.resources.memory_bytes),
        signed(sandbox.resources.disk_bytes),
        sandbox.idle_pause_seconds,
        sandbox.automatic_checkpoints,
        sandbox.origin.and_then(|origin| origin.checkpoint.as_ref()),
 sandbox.key,
    ))
    .await?;
    if sandbox.spare_digest.is_some() {
        checkpoints::insert_first(tx, sandbox.id, sandbox.org).await?;
    }
    if !sandbox.labels.is_empty() {
        set_labels(tx, sandbox.id, sandbox.labels).await?;
    }
    if let Some(origin) = sandbox.origin {
        masked_values::copy(tx, &origin.id, sandbox.id.as_str()).await?;
        services::copy(tx, &origin.id, sandbox.id.as_str()).await?;
        agents::copy(tx, origin, sandbox.id).await?;
    }
    tx.notify(Notice::Sandbox(sandbox.id.clone()));
    Ok(())
}

/// Stores the row's name, resources, timers, screen and whether it has automatic checkpoints.
pub async fn set_settings(tx: &mut Transaction, row: &SandboxRow) -> Result<()> {
    tx.notify(Notice::Sandbox(row.id.clone()));
    tx.run(sql!(
        "UPDATE sandboxes SET name = $2, cpus = $3, memory_bytes = $4, disk_bytes = $5, idle_pause_seconds = $6,
             idle_stop_seconds = $7, max_life_seconds = $8, screen = $9, automatic_checkpoints = $10
         WHERE id = $1",
        &row.id,
        &row.name,
        row.resources.cpus,
        signed(row.resources.memory_bytes),
        signed(row.resources.disk_bytes),
        row.idle_pause_seconds,
        row.idle_stop_seconds,
        row.max_life_seconds,
        row.screen.to_string(),
        row.automatic_checkpoints,
    ))
    .await
    .map(drop)
}

pub async fn set_variables(tx: &mut Transaction, id: &SandboxId, variables: &Variables) -> Result<()> {
    let sealed = sealed_variables(tx, id, variables)?;
    tx.run(sql!("UPDATE sandboxes SET sealed_env = $2 WHERE id = $1", id, sealed)).await.map(drop)
}

/// Stores what the machine has, and updates `row`, which this transaction must have read.
pub async fn set_booted(tx: &mut Transaction, row: &mut SandboxRow, booted: Booted) -> Result<()> {
    row.booted = Some(booted).filter(|booted| *booted != row.next_boot());
    tx.publish(&row.org_id, Change::Sandbox { id: row.id.clone() });
    tx.run(sql!("UPDATE sandboxes SET booted = $2 WHERE id = $1", &row.id, row.booted.as_ref().map(Json)))
        .await
        .map(drop)
}

/// Whose rights and rules hold for calls from inside.
pub async fn set_inside(
    tx: &mut Transaction,
    id: &SandboxId,
    user: &UserId,
    key: Option<&KeyId>,
) -> Result<()> {
    let update = "UPDATE sandboxes SET inside_user_id = $2, inside_key_id = $3 WHERE id = $1";
    tx.run(sql!(update, id, user, key)).await.map(drop)
}

pub async fn set_egress(tx: &mut Transaction, id: &SandboxId, policy: &EgressPolicy) -> Result<()> {
    tx.run(sql!("UPDATE sandboxes SET egress = $2 WHERE id = $1", id, policy.to_string())).await.map(drop)
}

pub async fn set_image_digest(tx: &mut Transaction, id: &SandboxId, digest: &str) -> Result<()> {
    tx.run(sql!("UPDATE sandboxes SET image_digest = $2 WHERE id = $1", id, digest)).await.map(drop)
}

pub async fn mark_disk_made(tx: &mut Transaction, row: &SandboxRow) -> Result<()> {
    tx.publish(&row.org_id, Change::Sandbox { id: row.id.clone() });
    checkpoints::insert_first(tx, &row.id, &row.org_id).await?;
    tx.run(sql!("UPDATE sandboxes SET disk_made = TRUE WHERE id = $1", &row.id)).await.map(drop)
}

pub(crate) fn sealed_variables(
    tx: &Transaction,
    id: &SandboxId,
    variables: &Variables,
) -> Result<Option<String>> {
    let json = serde_json::to_vec(variables)?;
    (!variables.is_empty()).then(|| tx.store.keyring().seal(id.as_str(), &json)).transpose()
}
