//! A copy of the database and its keys that agree with each other, made beside a running server.

use std::{collections::HashMap, fs, path::Path};

use pols_api::{CheckpointId, RuntimeKind};
use serde::{Deserialize, Serialize};
use sqlx::{ConnectOptions, Connection, Row, SqliteConnection, sqlite::SqliteConnectOptions};

use crate::{Error, Result, checkpoints::IS_AWAITED, keyring, settings};

/// What a copy of the database counts on.
#[derive(Serialize, Deserialize)]
pub struct SnapshotNeeds {
    /// The ids of sandboxes, templates and volumes.
    pub disks: Vec<String>,
    /// By sandbox, and newest first.
    pub checkpoints: HashMap<String, Vec<CheckpointId>>,
    /// How many more lie in a cluster, out of reach.
    pub cluster_disks: usize,
    /// The default image, if the operator has chosen one.
    pub image: Option<String>,
}

/// Writes both into the folder `into`.
/// It runs no migration, since the server may be older than this program.
pub async fn snapshot(state_dir: &Path, into: &Path) -> Result<SnapshotNeeds> {
    let failed = |error: std::io::Error| Error::Unusable(format!("Cannot copy the keys: {error}."));
    let read_keys = || fs::read(state_dir.join(keyring::FILE)).ok();
    let open =
        async |folder: &Path| SqliteConnectOptions::new().filename(folder.join(crate::FILE)).connect().await;
    let (mut database, copy) = (open(state_dir).await?, into.join(crate::FILE));
    loop {
        let keys = read_keys();
        sqlx::query("VACUUM INTO $1").bind(copy.to_string_lossy()).execute(&mut database).await?;
        if keys == read_keys() {
            keys.map_or(Ok(()), |keys| fs::write(into.join(keyring::FILE), keys)).map_err(failed)?;
            break;
        }
        // The key was rotated meanwhile.
        fs::remove_file(&copy).map_err(failed)?;
    }
    database.close().await?;
    let mut copied = open(into).await?;
    let (mut disks, mut cluster_disks) = (Vec::new(), 0);
    for query in [
        "SELECT id AS disk, * FROM sandboxes WHERE disk_made AND desired_state <> 'deleted'",
        "SELECT t.id AS disk, s.* FROM templates t JOIN sandboxes s ON s.id = t.source_id WHERE t.ready",
        "SELECT id AS disk, * FROM volumes WHERE ready",
    ] {
        for row in sqlx::query(query).fetch_all(&mut copied).await? {
            if row.try_get::<RuntimeKind, _>("runtime")? == RuntimeKind::Kubernetes {
                cluster_disks += 1;
            } else {
                disks.push(row.try_get("disk")?);
            }
        }
    }
    let image =
        sqlx::query_scalar("SELECT value FROM settings WHERE name = $1").bind(settings::DEFAULT_IMAGE);
    let image = image.fetch_optional(&mut copied).await?;
    let checkpoints = keep_lasting_checkpoints(&mut copied).await?;
    copied.close().await?;
    Ok(SnapshotNeeds { disks, checkpoints, cluster_disks, image })
}

/// Removes the rows of the automatic ones, whose disks a backup leaves out, and lists the rest.
async fn keep_lasting_checkpoints(copy: &mut SqliteConnection) -> Result<HashMap<String, Vec<CheckpointId>>> {
    let mut lasting = HashMap::<String, Vec<CheckpointId>>::new();
    let has_table = sql!("SELECT 1 FROM sqlite_schema WHERE name = 'checkpoints'");
    if has_table.fetch_optional(&mut *copy).await?.is_none() {
        return Ok(lasting);
    }
    let delete = "DELETE FROM checkpoints AS c WHERE kind IN ('automatic', 'before_restore')
                  AND (SELECT runtime FROM sandboxes WHERE id = c.sandbox_id) <> 'kubernetes' AND NOT ";
    sql!([delete, IS_AWAITED]).execute(&mut *copy).await?;
    for row in sql!("SELECT sandbox_id, id FROM checkpoints ORDER BY serial DESC").fetch_all(copy).await? {
        lasting.entry(row.try_get(0)?).or_default().push(row.try_get(1)?);
    }
    Ok(lasting)
}
