//! A sandbox's row, and the ways to find it.

use std::collections::BTreeMap;

use pols_api::{
    BootSetting, CheckpointId, DesiredState, EgressPolicy, Labels, OrgId, Origin, OriginKind, Person,
    Resources, RuntimeKind, Sandbox, SandboxId, ScreenSize, Status, Timestamp, UserId, VolumeAttachment,
    VolumeId, WakeBlock,
};
use serde::{Deserialize, Serialize};
use sqlx::FromRow;

use super::labels;
use crate::{Db, Result, Store, leases::StoredEntry, sql::CommaList};

pub type Variables = BTreeMap<String, String>;

/// Of the sandbox `s`. `labels::COLUMN` completes them.
pub(super) const COLUMNS: &str = "
    SELECT s.*, (SELECT name FROM users WHERE id = s.owner_id) AS owner_name,
        (SELECT json_group_array(json_object('id', v.id, 'name', v.name, 'path', a.path) ORDER BY a.path)
         FROM attachments a JOIN volumes v ON v.id = a.volume_id WHERE a.sandbox_id = s.id) AS mounts,
        (SELECT COALESCE(string_agg(e.name, ',' ORDER BY e.name), '')
         FROM held_secrets ss JOIN vault_entries e ON e.id = ss.entry_id WHERE ss.sandbox_id = s.id) AS secret_names,
        (SELECT json_object('holder_id', p.holder_id, 'holder_name', p.holder_name, 'help_id', p.help_id)
         FROM private_entries p WHERE p.sandbox_id = s.id) AS private_entry, ";

/// A volume at its path in a sandbox.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub id: VolumeId,
    pub name: String,
    pub path: String,
}

/// What a machine is given when it starts.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Booted {
    pub resources: Resources,
    pub mounts: Vec<Mount>,
}

#[derive(Clone, FromRow)]
pub struct SandboxRow {
    pub id: SandboxId,
    pub org_id: OrgId,
    pub owner_id: UserId,
    pub owner_name: String,
    pub name: String,
    #[sqlx(json)]
    pub labels: Labels,
    #[sqlx(flatten)]
    pub resources: Resources,
    /// What its machine has, while that differs from `resources` and `mounts`.
    #[sqlx(json(nullable))]
    pub booted: Option<Booted>,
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
    origin_checkpoint: Option<CheckpointId>,
    #[sqlx(json)]
    pub mounts: Vec<Mount>,
    #[sqlx(try_from = "CommaList<String>")]
    pub secret_names: Vec<String>,
    pub stop_reason: Option<String>,
    pub wake_block: Option<WakeBlock>,
    pub held_memory_bytes: u64,
    pub idle_pause_seconds: Option<u32>,
    pub idle_stop_seconds: Option<u32>,
    pub max_life_seconds: Option<u32>,
    /// When it came up after it was created or stopped.
    pub life_started_at: Option<Timestamp>,
    pub ephemeral: bool,
    pub no_root: bool,
    pub automatic_checkpoints: bool,
    pub checkpoint_error: Option<String>,
    restore_to: Option<CheckpointId>,
    restore_undo: Option<CheckpointId>,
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
        Some(Origin {
            kind: self.origin_kind?,
            id: self.origin_id.clone()?,
            name: self.origin_name.clone()?,
            checkpoint: self.origin_checkpoint.clone(),
        })
    }

    /// While a restore is under way: its checkpoint, and the id of the one that it takes first.
    pub fn restore(&self) -> Option<(&CheckpointId, &CheckpointId)> {
        self.restore_to.as_ref().zip(self.restore_undo.as_ref())
    }

    /// Whether it is a fork whose disk has not been copied.
    pub fn is_uncopied_fork(&self) -> bool {
        self.origin_kind == Some(OriginKind::Fork) && !self.disk_made
    }

    pub fn has_failed_to_copy(&self) -> bool {
        self.is_uncopied_fork() && matches!(self.status, Status::Failed | Status::Stopped)
    }

    /// What its machine will have at its next start.
    pub fn next_boot(&self) -> Booted {
        Booted { resources: self.resources, mounts: self.mounts.clone() }
    }

    /// Those of its machine as it is now.
    pub fn resources_in_force(&self) -> Resources {
        self.booted.as_ref().map_or(self.resources, |booted| booted.resources)
    }

    pub fn attachments(&self) -> Vec<VolumeAttachment> {
        let attachment =
            |mount: &Mount| VolumeAttachment { volume: mount.name.clone(), path: mount.path.clone() };
        self.mounts.iter().map(attachment).collect()
    }

    fn restart_needed(&self) -> Vec<BootSetting> {
        let Some(Booted { resources, mounts }) = &self.booted else { return Vec::new() };
        let differences = [
            (BootSetting::Cpus, resources.cpus != self.resources.cpus),
            (BootSetting::Memory, resources.memory_bytes != self.resources.memory_bytes),
            (BootSetting::Disk, resources.disk_bytes != self.resources.disk_bytes),
            (BootSetting::Volumes, *mounts != self.mounts),
        ];
        differences.into_iter().filter_map(|(setting, differs)| differs.then_some(setting)).collect()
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
            volumes: row.attachments(),
            restart_needed: row.restart_needed(),
            activity: None,
            labels: row.labels,
            wake_block: row.wake_block,
            held_memory_bytes: (row.status == Status::Paused).then_some(row.held_memory_bytes),
            idle_pause_seconds: row.idle_pause_seconds.map(u64::from),
            secrets: row.secret_names,
            id: row.id,
            name: row.name,
            size: row.resources.name(),
            screen: row.screen,
            status: row.status,
            desired_state: row.desired_state,
            last_error: row.last_error,
            isolation: row.runtime.isolation(),
            runtime: row.runtime,
            cpus: row.resources.cpus,
            memory_bytes: row.resources.memory_bytes,
            disk_bytes: row.resources.disk_bytes,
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
            automatic_checkpoints: row.automatic_checkpoints,
            checkpoint_error: row.checkpoint_error.filter(|_| row.automatic_checkpoints),
        }
    }
}

/// A deleted sandbox has given up its name, and is found by id alone.
pub async fn find(db: &mut Db, org: &OrgId, id_or_name: &str) -> Result<Option<SandboxRow>> {
    let condition = match id_or_name.parse::<SandboxId>() {
        Ok(_) => " WHERE s.org_id = $1 AND s.id = $2",
        Err(_) => " WHERE s.org_id = $1 AND s.name = $2 AND s.status <> 'deleted'",
    };
    db.optional(sql!([COLUMNS, labels::COLUMN, " FROM sandboxes s", condition], org, id_or_name)).await
}

/// For an id that is known to have a row.
pub async fn get(db: &mut Db, id: &SandboxId) -> Result<SandboxRow> {
    db.one(sql!([COLUMNS, labels::COLUMN, " FROM sandboxes s WHERE s.id = $1"], id)).await
}

/// Whether a disk is about to be copied from this sandbox or template, which must stay until it is.
pub async fn is_being_copied(db: &mut Db, source_id: &str) -> Result<bool> {
    let select = "SELECT EXISTS (SELECT 1 FROM sandboxes
                          WHERE origin_id = $1 AND NOT disk_made AND status IN ('creating', 'stopping', 'starting'))
                      OR EXISTS (SELECT 1 FROM templates t JOIN jobs j ON j.subject = t.id
                          WHERE t.source_id = $1 AND j.run_at IS NOT NULL AND j.work ->> 'type' = 'save_template')";
    db.value(sql!(select, source_id)).await
}
