//! Saved states of a sandbox's disk, and going back to one.

use crate::{CheckpointId, Sandbox, Timestamp};

/// Stands for the checkpoint that was taken when the sandbox was made, unless one has this name.
pub const CREATION: &str = "creation";

wire_enum! {
    pub enum CheckpointKind {
        /// The disk as it was made, before its first boot.
        Creation,
        /// Taken between steps.
        Automatic,
        BeforeRestore,
        /// Someone asked for it. It stays until it is deleted.
        Manual,
    }
}

wire! {
    /// A sandbox's disk at one moment, with Docker's data. It holds no memory and no volume.
    pub struct Checkpoint {
        pub id: CheckpointId,
        pub name: Option<String>,
        /// False only for the kind `manual`.
        pub automatic: bool,
        pub kind: CheckpointKind,
        pub created_at: Timestamp,
        /// Who asked for it, in words.
        pub created_by: Option<String>,
        /// How many steps it is the first to hold.
        pub steps: u32,
        /// The last of those steps, in the words of the timeline. Null for a caller who may not read that.
        pub last_step: Option<String>,
        /// The space that only it takes.
        pub held_bytes: u64,
    }

    /// The checkpoint that holds the disk as a step left it.
    pub struct StepCheckpoint {
        pub id: CheckpointId,
        /// How many steps share it. Zero if this one wrote nothing, so that an earlier checkpoint serves.
        pub steps: u32,
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct CreateCheckpoint {
        /// Up to 40 letters, digits, dots, dashes and underscores.
        pub name: Option<String>,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct RestoreSandbox {
        /// An id, a name or `creation`.
        pub checkpoint: String,
        /// Only these files and folders, which ends no process. The whole disk by default.
        #[serde(default)]
        pub paths: Vec<String>,
        /// More paths, for names that are not UTF-8, as a change's `path_hex` gives them.
        #[serde(default)]
        pub paths_hex: Vec<String>,
    }

    pub struct Restored {
        pub sandbox: Sandbox,
        pub checkpoint: Checkpoint,
        /// Taken just before. Restoring it undoes this restore.
        pub undo: Checkpoint,
        /// How many files and folders were put back or removed, if only some paths were restored.
        pub files: Option<u64>,
        /// What it did not bring back, in sentences.
        pub notices: Vec<String>,
    }
}

impl Checkpoint {
    /// What a person would type for it.
    pub fn name_or_id(&self) -> &str {
        self.name.as_deref().unwrap_or(self.id.as_str())
    }

    /// Why it was taken, in a few words.
    pub fn summary(&self) -> String {
        match (self.kind, &self.last_step, self.steps) {
            (CheckpointKind::Creation, ..) => "Creation".to_owned(),
            (CheckpointKind::BeforeRestore, ..) => "Before a restore".to_owned(),
            (CheckpointKind::Manual, ..) => match &self.created_by {
                Some(maker) => format!("Taken by {maker}"),
                None => "Taken on request".to_owned(),
            },
            (CheckpointKind::Automatic, Some(step), 1) => format!("After {step}"),
            (CheckpointKind::Automatic, Some(step), steps @ 2..) => {
                format!("After {steps} steps, the last: {step}")
            }
            (CheckpointKind::Automatic, None, steps @ 2..) => format!("After {steps} steps"),
            (CheckpointKind::Automatic, ..) => "Automatic".to_owned(),
        }
    }
}

/// What a restore of this sandbox leaves as it is, and what it brings back that may be unwanted.
pub fn restore_notices(sandbox: &Sandbox, is_whole: bool) -> Vec<String> {
    let processes = match is_whole {
        true => "Memory is not restored: running programs end, and services start again.",
        false => {
            "Running programs go on, and keep what they have read or opened. Docker's data stays as it is."
        }
    };
    let places: Vec<String> =
        sandbox.volumes.iter().map(|at| format!("{} at {}", at.volume, at.path)).collect();
    let volumes = match &places[..] {
        [] => "Volumes are not restored, nor is anything that was sent over the network.".to_owned(),
        places => format!(
            "Volumes are not restored ({}), nor is anything that was sent over the network.",
            places.join(", ")
        ),
    };
    let settings = "Vault entries, variables and the network policy stay as they are now. Any copy of a secret \
                    that was on the disk comes back.";
    vec![processes.to_owned(), volumes, settings.to_owned()]
}

#[macro_export]
macro_rules! checkpoint_endpoints {
    ($declare:ident) => { $declare! {
        /// List a sandbox's checkpoints
        list_checkpoints(sb: Path<str>) -> List<Checkpoint> {
            route: GET "/sandboxes/{sb}/checkpoints", tag: checkpoints, reply: "Oldest first",
            who: Viewer, scope: Any, by: checkpoints.list_checkpoints,
        }

        /// Keep a sandbox's disk as it is now
        create_checkpoint(sb: Path<str>, request: Json<CreateCheckpoint>) -> Created<Checkpoint> {
            route: POST "/sandboxes/{sb}/checkpoints", tag: checkpoints, reply: "The checkpoint",
            who: Controller, scope: Sandboxes, by: checkpoints.create_checkpoint,
            seconds: limits::WAIT_MAX_SECONDS,
        }

        /// Delete a checkpoint, by id or name
        delete_checkpoint(sb: Path<str>, checkpoint: Path<str>) -> NoContent {
            route: DELETE "/sandboxes/{sb}/checkpoints/{checkpoint}", tag: checkpoints, reply: "Deleted",
            who: Controller, scope: Sandboxes, by: checkpoints.delete_checkpoint,
        }

        /// Put a sandbox's disk, or some paths of it, back to a checkpoint
        ///
        /// It first takes a checkpoint, so that it can be undone. Restoring the whole disk ends the sandbox's
        /// processes and boots it again, unless it is stopped.
        restore_sandbox(sb: Path<str>, request: Json<RestoreSandbox>, wait: Wait) -> Json<Restored> {
            route: POST "/sandboxes/{sb}/restore", tag: checkpoints, reply: "What was done, and how to undo it",
            who: Controller, scope: Sandboxes, by: adapter,
            seconds: limits::WAIT_MAX_SECONDS,
        }
    } };
}
