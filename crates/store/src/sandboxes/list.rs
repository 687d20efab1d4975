//! Lists and counts of sandboxes.

use std::collections::HashMap;

use pols_api::{OrgId, Resources, SandboxId, SandboxOrder, Selector, Status, UserId};
use sqlx::QueryBuilder;

use super::{labels, row::COLUMNS};
use crate::{
    Db, Result,
    events::steps::{LAST_STEP, OPEN_COMMANDS},
    sandboxes::SandboxRow,
};

/// What a row of the console's list says of the sandbox `s`.
fn shown_text() -> String {
    format!(
        "lower(s.name || ' ' || COALESCE((SELECT name FROM users WHERE id = s.owner_id), '')
         || ' ' || COALESCE((SELECT group_concat(key || '=' || value, ' ') FROM sandbox_labels WHERE serial = s.serial), '')
         || ' ' || COALESCE((SELECT task || ' ' || detail FROM agents WHERE sandbox_id = s.id), '')
         || ' ' || COALESCE((SELECT group_concat(substr(detail, 1, 200), ' ') FROM events WHERE id IN (
             SELECT start_id FROM ({OPEN_COMMANDS})
             UNION ALL SELECT COALESCE(start_id, id) FROM events WHERE id = ({LAST_STEP}))), ''))"
    )
}

#[derive(Clone, Default)]
pub struct Filter {
    pub status: Option<Status>,
    pub label: Option<Selector>,
    pub owner: Option<UserId>,
    pub ephemeral: Option<bool>,
    pub include_deleted: bool,
    /// A whole id or a part of a name, with ASCII in lower case, as SQLite has it.
    pub search: Option<String>,
    /// Also finds it in the owner's name, the labels, the agent's task, the running commands and the last step.
    pub searches_work: bool,
    /// These fit the search, whatever their text.
    pub found: Vec<SandboxId>,
    pub has_agent: bool,
    pub only: Option<Vec<SandboxId>>,
    pub except: Vec<SandboxId>,
    pub order: SandboxOrder,
    /// The last of the page before.
    pub after: Option<SandboxId>,
    pub limit: u32,
}

pub async fn list(db: &mut Db, org: &OrgId, filter: Filter) -> Result<Vec<SandboxRow>> {
    let mut sql = QueryBuilder::new([COLUMNS, labels::COLUMN, " FROM "].concat());
    match &filter.label {
        Some(selector) => labels::push_selected(db, &mut sql, org, selector, filter.include_deleted).await?,
        None => drop(sql.push("sandboxes s WHERE s.org_id = ").push_bind(org)),
    }
    if let Some(owner) = &filter.owner {
        sql.push(" AND s.owner_id = ").push_bind(owner);
    }
    if let Some(status) = filter.status {
        sql.push(" AND s.status = ").push_bind(status);
    }
    if let Some(ephemeral) = filter.ephemeral {
        sql.push(" AND s.ephemeral = ").push_bind(ephemeral);
    }
    if !filter.include_deleted {
        sql.push(" AND s.status <> 'deleted'");
    }
    if filter.has_agent {
        sql.push(" AND s.id IN (SELECT sandbox_id FROM agents WHERE org_id = ").push_bind(org).push(")");
    }
    if let Some(only) = &filter.only {
        sql.push(" AND s.id IN (SELECT value FROM json_each(")
            .push_bind(serde_json::to_string(only)?)
            .push("))");
    }
    if !filter.except.is_empty() {
        let except = serde_json::to_string(&filter.except)?;
        sql.push(" AND s.id NOT IN (SELECT value FROM json_each(").push_bind(except).push("))");
    }
    if let Some(search) = &filter.search {
        let text = if filter.searches_work { shown_text() } else { "s.name".into() };
        sql.push(" AND (s.id IN (SELECT value FROM json_each(")
            .push_bind(serde_json::to_string(&filter.found)?);
        sql.push(")) OR s.id = ").push_bind(search);
        sql.push(format_args!(" OR instr({text}, ")).push_bind(search).push(") > 0)");
    }
    let serial = if filter.label.is_some() { "l.serial" } else { "s.serial" };
    let (name, beyond, direction) = match filter.order {
        SandboxOrder::Newest => ("", "<", "DESC"),
        SandboxOrder::Oldest => ("", ">", "ASC"),
        SandboxOrder::Name => ("s.name, ", ">", "ASC"),
    };
    if let Some(last) = filter.after {
        sql.push(format_args!(
            " AND ({name}{serial}) {beyond} (SELECT {name}s.serial FROM sandboxes s WHERE s.id = "
        ));
        sql.push_bind(last).push(" AND s.org_id = ").push_bind(org).push(")");
    }
    sql.push(format_args!(" ORDER BY {name}{serial} {direction} LIMIT ")).push_bind(filter.limit);
    db.all(sql.build()).await
}

/// Those of every org that are neither stopped nor deleted.
pub async fn active_ids(db: &mut Db) -> Result<Vec<SandboxId>> {
    db.values(sql!("SELECT id FROM sandboxes WHERE status NOT IN ('stopped', 'deleted')")).await
}

pub async fn running_in_org(db: &mut Db, org: &OrgId) -> Result<Vec<(SandboxId, Resources)>> {
    let select =
        "SELECT id, cpus, memory_bytes, disk_bytes FROM sandboxes WHERE org_id = $1 AND status = 'running'";
    let pair = |(id, cpus, memory_bytes, disk_bytes)| (id, Resources { cpus, memory_bytes, disk_bytes });
    Ok(db.all(sql!(select, org)).await?.into_iter().map(pair).collect())
}

pub async fn count_in_org(db: &mut Db, org: &OrgId) -> Result<u32> {
    db.value(sql!("SELECT COUNT(*) FROM sandboxes WHERE org_id = $1 AND status <> 'deleted'", org)).await
}

/// Over every org, without those that are deleted.
pub async fn count_by_status(db: &mut Db) -> Result<HashMap<Status, u32>> {
    let select = "SELECT status, COUNT(*) FROM sandboxes WHERE status <> 'deleted' GROUP BY status";
    Ok(db.all(sql!(select)).await?.into_iter().collect())
}
