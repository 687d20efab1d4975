//! Services. A fork or a template gets a copy of its source's.

use pols_api::{SandboxId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Db, Result, Transaction};

/// Sealed, since a command may hold a credential.
#[derive(Default, Serialize, Deserialize)]
pub struct Program {
    pub command: Vec<String>,
    pub cwd: Option<String>,
}

pub struct ServiceRow {
    pub name: String,
    /// Empty if its key was lost.
    pub program: Program,
    pub revision: u64,
}

/// By name.
pub async fn list(db: &mut Db, sandbox: &SandboxId) -> Result<Vec<ServiceRow>> {
    let select = "SELECT name, sealed_program, revision FROM services WHERE disk_id = $1 ORDER BY name";
    let rows = db.all(sql!(select, sandbox)).await?;
    let unsealed = |(name, sealed, revision): (String, String, u64)| {
        let json = db.store.keyring().try_unseal(&name, &sealed);
        let program = json.map(|json| serde_json::from_slice(&json)).transpose()?.unwrap_or_default();
        Ok(ServiceRow { name, program, revision })
    };
    rows.into_iter().map(unsealed).collect()
}

/// False if the name is taken.
pub async fn insert(
    tx: &mut Transaction,
    sandbox: &SandboxId,
    name: &str,
    program: &Program,
) -> Result<bool> {
    let sealed = tx.store.keyring().seal(name, &serde_json::to_vec(program)?)?;
    // The time, so that the guest tells it from an earlier service of the same name.
    let insert = "INSERT INTO services (disk_id, name, sealed_program, revision) VALUES ($1, $2, $3, $4)
                  ON CONFLICT DO NOTHING";
    Ok(tx.run(sql!(insert, sandbox, name, sealed, Timestamp::now())).await? > 0)
}

/// False if there is no such service.
pub async fn raise_revision(tx: &mut Transaction, sandbox: &SandboxId, name: &str) -> Result<bool> {
    let update = "UPDATE services SET revision = revision + 1 WHERE disk_id = $1 AND name = $2";
    Ok(tx.run(sql!(update, sandbox, name)).await? > 0)
}

/// False if there is no such service.
pub async fn delete(tx: &mut Transaction, sandbox: &SandboxId, name: &str) -> Result<bool> {
    Ok(tx.run(sql!("DELETE FROM services WHERE disk_id = $1 AND name = $2", sandbox, name)).await? > 0)
}

pub(crate) async fn copy(tx: &mut Transaction, from_id: &str, to_id: &str) -> Result<()> {
    let copy = "INSERT INTO services (disk_id, name, sealed_program, revision)
                SELECT $2, name, sealed_program, revision FROM services WHERE disk_id = $1";
    tx.run(sql!(copy, from_id, to_id)).await.map(drop)
}

pub(crate) async fn erase(tx: &mut Transaction, disk_id: &str) -> Result<()> {
    tx.run(sql!("DELETE FROM services WHERE disk_id = $1", disk_id)).await.map(drop)
}
