//! Sandboxes: what is wanted of each, and how far it has got. A deleted one keeps its row.

mod list;
mod row;
mod state;

pub use list::{Filter, active_ids, count_by_status, count_in_org, list, running_in_org};
use pols_api::{
    Change, EgressPolicy, OrgId, Origin, RuntimeKind, SandboxId, ScreenSize, Size, Timestamp, UserId,
};
pub use row::{SandboxRow, Variables, find, get, is_being_copied};
pub use state::{Affected, State, raise_generations, request_state, set_state};

use crate::{Result, Transaction, masked_values, outbox::Notice};

pub struct NewSandbox<'a> {
    pub id: &'a SandboxId,
    pub org: &'a OrgId,
    pub owner: &'a UserId,
    pub name: &'a str,
    pub size: Size,
    pub screen: ScreenSize,
    pub runtime: RuntimeKind,
    pub variables: &'a Variables,
    pub image: &'a str,
    pub egress: &'a EgressPolicy,
    pub origin: Option<&'a Origin>,
    pub idle_stop_seconds: Option<u32>,
    pub max_life_seconds: Option<u32>,
    pub ephemeral: bool,
    pub no_root: bool,
    /// For a sandbox that takes over a spare's disk: the digest of that disk's image.
    pub spare_digest: Option<&'a str>,
}

pub async fn insert(tx: &mut Transaction, sandbox: NewSandbox<'_>) -> Result<()> {
    let sealed_env = sealed_variables(tx, sandbox.id, sandbox.variables)?;
    tx.run(sql!(
        "INSERT INTO sandboxes (id, org_id, owner_id, name, size, runtime, sealed_env, image, egress, origin_kind,
             origin_id, origin_name, idle_stop_seconds, max_life_seconds, ephemeral, no_root, image_digest, disk_made,
             status, desired_state, created_at, status_changed_at, screen)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $17 IS NOT NULL,
             'creating', 'running', $18, $18, $19)",
        sandbox.id,
        sandbox.org,
        sandbox.owner,
        sandbox.name,
        sandbox.size,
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
    ))
    .await?;
    if let Some(origin) = sandbox.origin {
        masked_values::copy(tx, &origin.id, sandbox.id.as_str()).await?;
    }
    tx.notify(Notice::Sandbox(sandbox.id.clone()));
    Ok(())
}

/// Stores the row's idle stop, maximum life and screen.
pub async fn set_settings(tx: &mut Transaction, row: &SandboxRow) -> Result<()> {
    tx.notify(Notice::Sandbox(row.id.clone()));
    let update =
        "UPDATE sandboxes SET idle_stop_seconds = $2, max_life_seconds = $3, screen = $4 WHERE id = $1";
    tx.run(sql!(update, &row.id, row.idle_stop_seconds, row.max_life_seconds, row.screen.to_string()))
        .await
        .map(drop)
}

pub async fn set_egress(tx: &mut Transaction, id: &SandboxId, policy: &EgressPolicy) -> Result<()> {
    tx.run(sql!("UPDATE sandboxes SET egress = $2 WHERE id = $1", id, policy.to_string())).await.map(drop)
}

pub async fn set_image_digest(tx: &mut Transaction, id: &SandboxId, digest: &str) -> Result<()> {
    tx.run(sql!("UPDATE sandboxes SET image_digest = $2 WHERE id = $1", id, digest)).await.map(drop)
}

pub async fn mark_disk_made(tx: &mut Transaction, row: &SandboxRow) -> Result<()> {
    tx.publish(&row.org_id, Change::Sandbox { id: row.id.clone() });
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
