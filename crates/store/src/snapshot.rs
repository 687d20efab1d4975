//! A copy of the database and its keys that agree with each other, made beside a running server.

use std::{fs, path::Path};

use pols_api::RuntimeKind;
use serde::{Deserialize, Serialize};
use sqlx::{ConnectOptions, Connection, Row, sqlite::SqliteConnectOptions};

use crate::{Error, Result, keyring, settings};

/// What a copy of the database counts on.
#[derive(Serialize, Deserialize)]
pub struct SnapshotNeeds {
    /// The ids of sandboxes, templates and volumes.
    pub disks: Vec<String>,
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
    copied.close().await?;
    Ok(SnapshotNeeds { disks, cluster_disks, image })
}
