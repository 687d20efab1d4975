use std::collections::BTreeMap;

use pols_api::{Sandbox, Size, UpdateSandbox, VolumeAttachment};

use crate::{
    call::{Call, Result},
    tool::{Hint, Tool, arguments},
};

pub fn tools() -> Vec<Tool> {
    vec![Tool::new(
        "sandbox_update",
        Hint::Destructive,
        "Change a sandbox in place. What you leave out stays. `restart_needed` in the result names what applies only \
         after sandbox_stop and sandbox_resume.",
        update,
    )]
}

arguments! {
    struct Update {
        /// The sandbox's id or name.
        sandbox: String,
        /// Its new name.
        name: Option<String>,
        /// Labels to set.
        #[serde(default)]
        labels: BTreeMap<String, String>,
        /// Keys of labels to remove.
        #[serde(default)]
        remove_labels: Vec<String>,
        /// Sets its CPUs and memory.
        size: Option<Size>,
        /// In place of the size's CPUs.
        cpus: Option<u32>,
        /// It cannot be less than the sandbox uses.
        memory_mib: Option<u32>,
        /// A disk can only grow.
        disk_gib: Option<u32>,
        /// Environment variables to set, for later commands.
        #[serde(default)]
        env: BTreeMap<String, String>,
        /// Names of variables to remove.
        #[serde(default)]
        remove_env: Vec<String>,
        /// Names of vault entries to attach.
        #[serde(default)]
        secrets: Vec<String>,
        /// Names of vault entries to withdraw.
        #[serde(default)]
        remove_secrets: Vec<String>,
        /// Volumes to attach, each name with its path, such as {"data": "/mnt/data"}.
        #[serde(default)]
        volumes: BTreeMap<String, String>,
        /// Names of volumes to detach.
        #[serde(default)]
        remove_volumes: Vec<String>,
        /// Pause it after this long unused. 0 turns that off.
        idle_pause_seconds: Option<u64>,
        /// Stop it after this long unused. 0 turns that off.
        idle_stop_seconds: Option<u64>,
        /// Stop it this long after each start. 0 turns that off.
        max_life_seconds: Option<u64>,
    }
}

async fn update(call: Call, args: Update) -> Result<Sandbox> {
    let request = UpdateSandbox {
        name: args.name,
        labels: args.labels,
        remove_labels: args.remove_labels,
        size: args.size,
        cpus: args.cpus,
        memory_bytes: args.memory_mib.map(|mib| u64::from(mib) << 20),
        disk_bytes: args.disk_gib.map(|gib| u64::from(gib) << 30),
        env: args.env,
        remove_env: args.remove_env,
        secrets: args.secrets,
        remove_secrets: args.remove_secrets,
        volumes: args.volumes.into_iter().map(|(volume, path)| VolumeAttachment { volume, path }).collect(),
        remove_volumes: args.remove_volumes,
        idle_pause_seconds: args.idle_pause_seconds,
        idle_stop_seconds: args.idle_stop_seconds,
        max_life_seconds: args.max_life_seconds,
        ..Default::default()
    };
    call.api(|api| api.update_sandbox(&args.sandbox, &request)).await
}
