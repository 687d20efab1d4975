//! Published ports.

use pols_api::{HostHeader, PortAccess, SandboxId};
use sqlx::{FromRow, types::Json};

use crate::{Db, Result, Topic, Transaction, outbox::Notice};

#[derive(Clone, FromRow)]
pub struct PortRow {
    pub sandbox_id: SandboxId,
    pub port: u16,
    pub org: bool,
    pub public: bool,
    pub wake: bool,
    pub host_header: HostHeader,
}

impl PortRow {
    pub fn access(&self) -> PortAccess {
        PortAccess::new(self.org, self.public)
    }
}

pub async fn find(db: &mut Db, sandbox: &SandboxId, port: u16) -> Result<Option<PortRow>> {
    db.optional(sql!("SELECT * FROM ports WHERE sandbox_id = $1 AND port = $2", sandbox, port)).await
}

/// By number.
pub async fn list(db: &mut Db, sandboxes: &[&SandboxId]) -> Result<Vec<PortRow>> {
    db.all(sql!(
        "SELECT * FROM ports WHERE sandbox_id IN (SELECT value FROM json_each($1)) ORDER BY port",
        Json(sandboxes)
    ))
    .await
}

/// Of every org.
pub async fn all(db: &mut Db) -> Result<Vec<PortRow>> {
    db.all(sql!("SELECT * FROM ports")).await
}

pub async fn upsert(tx: &mut Transaction, row: &PortRow) -> Result<()> {
    tx.notify(Notice::Topic(Topic::Ports));
    let upsert = "INSERT INTO ports (sandbox_id, port, org, public, host_header, wake) VALUES ($1, $2, $3, $4, $5, $6)
                  ON CONFLICT (sandbox_id, port) DO UPDATE SET org = $3, public = $4, host_header = $5, wake = $6";
    tx.run(sql!(upsert, &row.sandbox_id, row.port, row.org, row.public, row.host_header, row.wake))
        .await
        .map(drop)
}

/// Says whether it was published.
pub async fn delete(tx: &mut Transaction, sandbox: &SandboxId, port: u16) -> Result<bool> {
    Ok(tx.run(sql!("DELETE FROM ports WHERE sandbox_id = $1 AND port = $2", sandbox, port)).await? > 0)
}
