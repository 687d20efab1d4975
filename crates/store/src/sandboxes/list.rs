//! Lists and counts of sandboxes.

use std::collections::HashMap;

use pols_api::{OrgId, SandboxId, SandboxOrder, Size, Status};
use sqlx::QueryBuilder;

use super::row::SELECT;
use crate::{Db, Result, sandboxes::SandboxRow};

pub struct Filter {
    pub status: Option<Status>,
    pub ephemeral: Option<bool>,
    pub include_deleted: bool,
    /// A whole id or a part of a name, in lower case.
    pub search: Option<String>,
    pub order: SandboxOrder,
    /// The last of the page before.
    pub after: Option<SandboxId>,
    pub limit: u32,
}

pub async fn list(db: &mut Db, org: &OrgId, filter: Filter) -> Result<Vec<SandboxRow>> {
    let mut sql = QueryBuilder::new(SELECT);
    sql.push(" WHERE s.org_id = ").push_bind(org);
    if let Some(status) = filter.status {
        sql.push(" AND s.status = ").push_bind(status);
    }
    if let Some(ephemeral) = filter.ephemeral {
        sql.push(" AND s.ephemeral = ").push_bind(ephemeral);
    }
    if !filter.include_deleted {
        sql.push(" AND s.status <> 'deleted'");
    }
    if let Some(search) = &filter.search {
        sql.push(" AND (s.id = ")
            .push_bind(search)
            .push(" OR instr(s.name, ")
            .push_bind(search)
            .push(") > 0)");
    }
    let (key, beyond, order) = match filter.order {
        SandboxOrder::Newest => ("s.serial", "<", "s.serial DESC"),
        SandboxOrder::Oldest => ("s.serial", ">", "s.serial"),
        SandboxOrder::Name => ("s.name, s.serial", ">", "s.name, s.serial"),
    };
    if let Some(last) = filter.after {
        sql.push(format_args!(" AND ({key}) {beyond} (SELECT {key} FROM sandboxes s WHERE s.id = "));
        sql.push_bind(last).push(" AND s.org_id = ").push_bind(org).push(")");
    }
    sql.push(format_args!(" ORDER BY {order} LIMIT ")).push_bind(filter.limit);
    db.all(sql.build()).await
}

/// Those of every org that are neither stopped nor deleted.
pub async fn active_ids(db: &mut Db) -> Result<Vec<SandboxId>> {
    db.values(sql!("SELECT id FROM sandboxes WHERE status NOT IN ('stopped', 'deleted')")).await
}

pub async fn running_in_org(db: &mut Db, org: &OrgId) -> Result<Vec<(SandboxId, Size)>> {
    db.all(sql!("SELECT id, size FROM sandboxes WHERE org_id = $1 AND status = 'running'", org)).await
}

pub async fn count_in_org(db: &mut Db, org: &OrgId) -> Result<u32> {
    db.value(sql!("SELECT COUNT(*) FROM sandboxes WHERE org_id = $1 AND status <> 'deleted'", org)).await
}

/// Over every org, without those that are deleted.
pub async fn count_by_status(db: &mut Db) -> Result<HashMap<Status, u32>> {
    let select = "SELECT status, COUNT(*) FROM sandboxes WHERE status <> 'deleted' GROUP BY status";
    Ok(db.all(sql!(select)).await?.into_iter().collect())
}
