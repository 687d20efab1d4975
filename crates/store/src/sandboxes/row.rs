//! A sandbox's row, and the ways to find it.

use std::collections::BTreeMap;

use pols_api::{
    DesiredState, EgressPolicy, OrgId, Origin, OriginKind, Person, RuntimeKind, Sandbox, SandboxId,
    ScreenSize, Size, Status, Timestamp, UserId, VolumeAttachment,
};
use sqlx::FromRow;

use crate::{Db, Result, Store, leases::StoredEntry, sql::CommaList};

pub type Variables = BTreeMap<String, String>;

pub(super) const SELECT: &str = "
    SELECT s.*, u.name AS owner_name,
        (SELECT json_group_array(json_object('volume', v.name, 'path', a.path))
         FROM attachments a JOIN volumes v ON v.id = a.volume_id WHERE a.sandbox_id = s.id) AS volumes,
        (SELECT COALESCE(string_agg(e.name, ',' ORDER BY e.name), '')
         FROM held_secrets ss JOIN vault_entries e ON e.id = ss.entry_id WHERE ss.sandbox_id = s.id) AS secret_names,
        (SELECT json_object('holder_id', p.holder_id, 'holder_name', p.holder_name, 'help_id', p.help_id)
         FROM private_entries p WHERE p.sandbox_id = s.id) AS private_entry
    FROM sandboxes s JOIN users u ON u.id = s.owner_id";

#[derive(Clone, FromRow)]
pub struct SandboxRow {
    pub id: SandboxId,
    pub org_id: OrgId,
    pub owner_id: UserId,
    pub owner_name: String,
    pub name: String,
    pub size: Size,
    #[sqlx(try_from = "String")]
    pub screen: ScreenSize,
    pub runtime: RuntimeKind,
    sealed_env: Option<String>,
    pub config_generation: u64,
    #[sqlx(json(nullable))]
    pub private_entry: Option<StoredEntry>,
    pub image: String,
    #[sqlx(try_from = "String")]
    pub egress: EgressPolicy,
    origin_kind: Option<OriginKind>,
    origin_id: Option<String>,
    origin_name: Option<String>,
    #[sqlx(json)]
    pub volumes: Vec<VolumeAttachment>,
    #[sqlx(try_from = "CommaList<String>")]
    pub secret_names: Vec<String>,
    pub stop_reason: Option<String>,
    pub idle_stop_seconds: Option<u32>,
    pub max_life_seconds: Option<u32>,
    pub(super) life_started_at: Option<Timestamp>,
    pub ephemeral: bool,
    pub no_root: bool,
    pub image_digest: Option<String>,
    pub disk_made: bool,
    pub status: Status,
    pub desired_state: DesiredState,
    pub last_error: Option<String>,
    pub created_at: Timestamp,
    pub status_changed_at: Timestamp,
}

impl SandboxRow {
    pub fn variables(&self, store: &Store) -> Result<Variables> {
        let Some(sealed) = &self.sealed_env else { return Ok(Variables::new()) };
        // Failing here would make the loss of the key also put the disk out of reach.
        let Some(json) = store.keyring().try_unseal(self.id.as_str(), sealed) else {
            tracing::warn!(sandbox = %self.id, "it has no variables until state/vault.keys is restored");
            return Ok(Variables::new());
        };
        Ok(serde_json::from_slice(&json)?)
    }

    pub fn origin(&self) -> Option<Origin> {
        Some(Origin { kind: self.origin_kind?, id: self.origin_id.clone()?, name: self.origin_name.clone()? })
    }

    /// Whether it is a fork whose disk has not been copied.
    pub fn is_uncopied_fork(&self) -> bool {
        self.origin_kind == Some(OriginKind::Fork) && !self.disk_made
    }

    /// When its maximum life ends.
    pub fn stops_at(&self) -> Option<Timestamp> {
        Some(self.life_started_at?.plus_seconds(self.max_life_seconds?.into()))
    }
}

impl From<SandboxRow> for Sandbox {
    fn from(row: SandboxRow) -> Self {
        Self {
            origin: row.origin(),
            stops_at: row.stops_at(),
            volumes: row.volumes,
            secrets: row.secret_names,
            id: row.id,
            name: row.name,
            size: row.size,
            screen: row.screen,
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
pub async fn find(db: &mut Db, org: &OrgId, id_or_name: &str) -> Result<Option<SandboxRow>> {
    let condition = match id_or_name.parse::<SandboxId>() {
        Ok(_) => " WHERE s.org_id = $1 AND s.id = $2",
        Err(_) => " WHERE s.org_id = $1 AND s.name = $2 AND s.status <> 'deleted'",
    };
    db.optional(sql!([SELECT, condition], org, id_or_name)).await
}

/// For an id that is known to have a row.
pub async fn get(db: &mut Db, id: &SandboxId) -> Result<SandboxRow> {
    db.one(sql!([SELECT, " WHERE s.id = $1"], id)).await
}

/// Whether a disk is about to be copied from this sandbox or template, which must stay until it is.
pub async fn is_being_copied(db: &mut Db, source_id: &str) -> Result<bool> {
    let select = "SELECT EXISTS (SELECT 1 FROM sandboxes
                          WHERE origin_id = $1 AND NOT disk_made AND status IN ('creating', 'stopping', 'starting'))
                      OR EXISTS (SELECT 1 FROM templates t JOIN jobs j ON j.subject = t.id
                          WHERE t.source_id = $1 AND j.run_at IS NOT NULL AND j.work ->> 'type' = 'save_template')";
    db.value(sql!(select, source_id)).await
}
