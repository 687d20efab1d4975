//! Sandboxes' labels, and the SQL that selects by them.

use pols_api::{Labels, OrgId, SandboxId, Selector};
use sqlx::{QueryBuilder, Sqlite, types::Json};

use crate::{Db, Result, Transaction};

/// A label that this many sandboxes have counts as common.
const COUNTED_MATCHES: u32 = 200;

/// The labels of the sandbox `s`, as a column.
pub(crate) const COLUMN: &str =
    "(SELECT json_group_object(key, value) FROM sandbox_labels WHERE serial = s.serial) AS labels";

pub async fn set_labels(tx: &mut Transaction, id: &SandboxId, labels: &Labels) -> Result<()> {
    tx.run(sql!(
        "DELETE FROM sandbox_labels WHERE serial = (SELECT serial FROM sandboxes WHERE id = $1)",
        id
    ))
    .await?;
    let insert = "INSERT INTO sandbox_labels (serial, key, value, org_id)
                  SELECT s.serial, label.key, label.value, s.org_id FROM sandboxes s, json_each($2) label WHERE s.id = $1";
    tx.run(sql!(insert, id, Json(labels))).await.map(drop)
}

/// Adds the conditions that the sandbox `s` has each label.
fn push_conditions(sql: &mut QueryBuilder<Sqlite>, selector: &Selector) {
    for (key, value) in selector.labels() {
        sql.push(" AND (SELECT value FROM sandbox_labels WHERE serial = s.serial AND key = ");
        sql.push_bind(key).push(") = ").push_bind(value);
    }
}

/// Adds the tables `l` and `s` and the start of a condition, for the org's sandboxes that the selector finds.
/// They come in the order of `l.serial`, at a cost that follows the rarest label and not the table.
pub(crate) async fn push_selected(
    db: &mut Db,
    sql: &mut QueryBuilder<Sqlite>,
    org: &OrgId,
    selector: &Selector,
    include_deleted: bool,
) -> Result<()> {
    let undeleted = if include_deleted { "" } else { " AND NOT deleted" };
    let mut labels: Vec<_> = selector.labels().iter().map(|label| (0, label)).collect();
    if labels.len() > 1 {
        for (count, (key, value)) in &mut labels {
            let select = "SELECT COUNT(*) FROM (SELECT 1 FROM sandbox_labels WHERE org_id = $1 AND key = $2 AND value = $3";
            *count = db
                .value::<u32>(sql!([select, undeleted, " LIMIT $4)"], org, *key, *value, COUNTED_MATCHES))
                .await?;
        }
    }
    // A cross join keeps SQLite from starting with the sandboxes.
    sql.push("sandbox_labels l CROSS JOIN sandboxes s ON s.serial = l.serial WHERE l.org_id = ")
        .push_bind(org);
    if let Some((_, (key, value))) = labels.into_iter().min() {
        sql.push(" AND l.key = ").push_bind(key).push(" AND l.value = ").push_bind(value).push(undeleted);
    }
    push_conditions(sql, selector);
    Ok(())
}
