//! A sandbox's row, and the ways to find it.

use std::collections::BTreeMap;

use pols_api::{
    DesiredState, EgressPolicy, OrgId, Origin, Person, RuntimeKind, Sandbox, SandboxId, Size, Status,
    Timestamp, UserId, VolumeAttachment,
};
use sqlx::{AssertSqlSafe, FromRow, SqliteExecutor};

use crate::{
    Error, Result,
    keyring::Keyring,
    masking::remembered,
    metering,
    store::{Transaction, run_each, split_words},
    takeover::{self, StoredEntry},
};

pub(crate) type Variables = BTreeMap<String, String>;

pub(super) const SELECT: &str = "
    SELECT s.*, u.name AS owner_name,
           (SELECT json_group_array(json_object('volume', v.name, 'path', a.path))
            FROM attachments a JOIN volumes v ON v.id = a.volume_id WHERE a.sandbox_id = s.id) AS volumes_json,
           (SELECT string_agg(e.name, ',') FROM held_secrets ss JOIN vault_entries e ON e.id = ss.entry_id
            WHERE ss.sandbox_id = s.id) AS secret_names,
           (SELECT json_object('holder_id', p.holder_id, 'holder_name', p.holder_name, 'help_id', p.help_id)
            FROM private_entries p WHERE p.sandbox_id = s.id) AS private_entry_json
    FROM sandboxes s JOIN users u ON u.id = s.owner_id";

#[derive(Clone, FromRow)]
pub(crate) struct SandboxRow {
    #[sqlx(try_from = "String")]
    pub id: SandboxId,
    #[sqlx(try_from = "String")]
    pub org_id: OrgId,
    #[sqlx(try_from = "String")]
    pub owner_id: UserId,
    pub owner_name: String,
    pub name: String,
    #[sqlx(try_from = "String")]
    pub size: Size,
    #[sqlx(try_from = "String")]
    pub runtime: RuntimeKind,
    sealed_env: Option<String>,
    pub config_generation: u64,
    private_entry_json: Option<String>,
    pub image: String,
    #[sqlx(try_from = "String")]
    pub egress: EgressPolicy,
    origin_kind: Option<String>,
    origin_id: Option<String>,
    origin_name: Option<String>,
    volumes_json: String,
    secret_names: Option<String>,
    pub stop_reason: Option<String>,
    pub idle_stop_seconds: Option<u32>,
    pub max_life_seconds: Option<u32>,
    life_started_at: Option<i64>,
    pub ephemeral: bool,
    pub no_root: bool,
    pub image_digest: Option<String>,
    pub disk_made: bool,
    #[sqlx(try_from = "String")]
    pub status: Status,
    #[sqlx(try_from = "String")]
    pub desired_state: DesiredState,
    pub last_error: Option<String>,
    #[sqlx(try_from = "i64")]
    pub created_at: Timestamp,
    #[sqlx(try_from = "i64")]
    pub status_changed_at: Timestamp,
}

impl SandboxRow {
    pub fn variables(&self, keyring: &Keyring) -> Result<Variables> {
        let Some(sealed) = &self.sealed_env else { return Ok(Variables::new()) };
        // Or the loss of the key would also put the disk out of reach.
        let Some(json) = keyring.try_unseal(self.id.as_str(), sealed) else {
            tracing::warn!(sandbox = %self.id, "it has no variables until state/vault.keys is restored");
            return Ok(Variables::new());
        };
        serde_json::from_slice(&json).map_err(Error::internal)
    }

    /// A row that cannot be read still counts as private.
    pub fn private_entry(&self) -> Option<StoredEntry> {
        self.private_entry_json.as_deref().map(|json| serde_json::from_str(json).unwrap_or_default())
    }

    pub fn origin(&self) -> Option<Origin> {
        Some(Origin {
            kind: self.origin_kind.as_ref()?.parse().ok()?,
            id: self.origin_id.clone()?,
            name: self.origin_name.clone()?,
        })
    }

    pub fn volumes(&self) -> Vec<VolumeAttachment> {
        serde_json::from_str(&self.volumes_json).unwrap_or_default()
    }

    /// When its maximum life ends.
    pub fn stops_at(&self) -> Option<Timestamp> {
        Some(Timestamp::from(self.life_started_at?).plus_seconds(self.max_life_seconds?.into()))
    }

    /// Stores a new state and what follows from it, in the row and in `self`.
    pub async fn set_state(
        &mut self,
        transaction: &mut Transaction,
        desired: DesiredState,
        status: Status,
        last_error: Option<String>,
    ) -> Result<()> {
        let now = Timestamp::now();
        if status != self.status {
            self.status_changed_at = now;
        }
        if desired != self.desired_state && self.desired_state == DesiredState::Stopped {
            self.stop_reason = None;
        }
        if desired != self.desired_state && desired == DesiredState::Deleted {
            self.withdraw(transaction, now).await?;
        }
        (self.desired_state, self.status, self.last_error) = (desired, status, last_error);
        match status {
            Status::Running => self.life_started_at = self.life_started_at.or(Some(now.millis())),
            Status::Stopping | Status::Deleting => {
                self.life_started_at = None;
                metering::end_run(transaction, &self.id, Some(now)).await?;
                takeover::cancel_help(transaction, &self.id).await?;
            }
            Status::Deleted => {
                let detach = [
                    "DELETE FROM attachments WHERE sandbox_id = $1",
                    "DELETE FROM sandbox_secrets WHERE sandbox_id = $1",
                    "DELETE FROM private_entries WHERE sandbox_id = $1",
                ];
                run_each(transaction, &detach, &[self.id.as_str()]).await?;
                remembered::erase(transaction, self.id.as_str()).await?;
            }
            Status::Creating | Status::Starting | Status::Stopped | Status::Failed => {}
        }
        sqlx::query(
            "UPDATE sandboxes SET desired_state = $1, status = $2, last_error = $3, status_changed_at = $4,
                                  stop_reason = $5, life_started_at = $6
             WHERE id = $7",
        )
        .bind(desired.as_str())
        .bind(status.as_str())
        .bind(&self.last_error)
        .bind(self.status_changed_at.millis())
        .bind(&self.stop_reason)
        .bind(self.life_started_at)
        .bind(self.id.as_str())
        .execute(&mut **transaction)
        .await?;
        Ok(())
    }

    /// Its links, ports and variables go as soon as its deletion is wanted.
    async fn withdraw(&self, transaction: &mut Transaction, now: Timestamp) -> Result<()> {
        sqlx::query("UPDATE links SET revoked_at = $1 WHERE sandbox_id = $2 AND revoked_at IS NULL")
            .bind(now.millis())
            .bind(self.id.as_str())
            .execute(&mut **transaction)
            .await?;
        let forget = [
            "DELETE FROM ports WHERE sandbox_id = $1",
            "UPDATE sandboxes SET sealed_env = NULL WHERE id = $1",
        ];
        run_each(transaction, &forget, &[self.id.as_str()]).await
    }
}

/// Call it inside the transaction that stores the result.
pub(crate) fn seal_variables(
    keyring: &Keyring,
    id: &SandboxId,
    variables: &Variables,
) -> Result<Option<String>> {
    let json = serde_json::to_vec(variables).map_err(Error::internal)?;
    (!variables.is_empty()).then(|| keyring.seal(id.as_str(), &json)).transpose()
}

impl From<SandboxRow> for Sandbox {
    fn from(row: SandboxRow) -> Self {
        Self {
            origin: row.origin(),
            volumes: row.volumes(),
            secrets: row.secret_names.as_deref().map(split_words).unwrap_or_default(),
            stops_at: row.stops_at(),
            id: row.id,
            name: row.name,
            size: row.size,
            status: row.status,
            desired_state: row.desired_state,
            last_error: row.last_error,
            isolation: row.runtime.isolation(),
            runtime: row.runtime,
            cpus: row.size.cpus(),
            memory_bytes: row.size.memory_bytes(),
            disk_bytes: row.size.disk_bytes(),
            owner: Person { id: row.owner_id, name: row.owner_name },
            created_at: row.created_at,
            status_changed_at: row.status_changed_at,
            image: row.image,
            egress: row.egress,
            idle_stop_seconds: row.idle_stop_seconds.map(u64::from),
            max_life_seconds: row.max_life_seconds.map(u64::from),
            stop_reason: row.stop_reason,
            ephemeral: row.ephemeral,
            no_root: row.no_root,
        }
    }
}

/// A deleted sandbox has given up its name, and is found by id alone.
pub(crate) async fn find(
    database: impl SqliteExecutor<'_>,
    org: &OrgId,
    id_or_name: &str,
) -> Result<Option<SandboxRow>> {
    let matches = if id_or_name.parse::<SandboxId>().is_ok() {
        "s.id = $2"
    } else {
        "s.name = $2 AND s.status <> 'deleted'"
    };
    let query = sqlx::query_as(AssertSqlSafe(format!("{SELECT} WHERE s.org_id = $1 AND {matches}")));
    Ok(query.bind(org.as_str()).bind(id_or_name).fetch_optional(database).await?)
}

pub(crate) async fn load(database: impl SqliteExecutor<'_>, id: &SandboxId) -> Result<SandboxRow> {
    let query = sqlx::query_as(AssertSqlSafe(format!("{SELECT} WHERE s.id = $1")));
    Ok(query.bind(id.as_str()).fetch_one(database).await?)
}

/// The row as it is now, unless its deletion has been asked for.
pub(crate) async fn undeleted(transaction: &mut Transaction, id: &SandboxId) -> Result<SandboxRow> {
    let sandbox = load(&mut **transaction, id).await?;
    if sandbox.desired_state == DesiredState::Deleted {
        return Err(Error::conflict(format!(
            "The sandbox {} was deleted. Create another with `pols new`.",
            sandbox.name
        )));
    }
    Ok(sandbox)
}

/// The row as it is now, if it has a disk that can be copied.
pub(crate) async fn copyable(transaction: &mut Transaction, id: &SandboxId) -> Result<SandboxRow> {
    let sandbox = undeleted(transaction, id).await?;
    if !sandbox.disk_made {
        let name = &sandbox.name;
        return Err(Error::conflict(format!(
            "The sandbox {name} has no disk yet. Try again once it has started."
        )));
    }
    Ok(sandbox)
}

/// Whether a disk is about to be copied from this sandbox or template, which must stay until it is.
pub(crate) async fn is_being_copied(database: impl SqliteExecutor<'_>, source_id: &str) -> Result<bool> {
    let query = sqlx::query_scalar(
        "SELECT EXISTS (SELECT 1 FROM sandboxes WHERE origin_id = $1 AND status = 'creating')",
    );
    Ok(query.bind(source_id).fetch_one(database).await?)
}
