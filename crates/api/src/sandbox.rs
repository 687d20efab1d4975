use std::collections::BTreeMap;

use crate::{
    CheckpointId, EgressPolicy, Isolation, Labels, Person, Port, Resources, RuntimeKind, Sample, SandboxId,
    ScreenSize, Selector, Size, SizeName, Timestamp,
};

/// For an ephemeral sandbox that is given no limit of its own.
pub const EPHEMERAL_IDLE_SECONDS: u32 = 30 * 60;

wire_enum! {
    pub enum Status {
        Creating,
        Starting,
        Running,
        Pausing,
        Paused,
        Resuming,
        Stopping,
        Stopped,
        Deleting,
        Deleted,
        Failed,
    }
}

impl Status {
    /// Whether the sandbox stays in this status until someone asks for another.
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Running | Self::Paused | Self::Stopped | Self::Deleted | Self::Failed)
    }

    /// Whether its processes exist, but do not run.
    pub fn is_within_pause(self) -> bool {
        matches!(self, Self::Pausing | Self::Paused | Self::Resuming)
    }
}

wire_enum! {
    pub enum DesiredState {
        Running,
        Paused,
        Stopped,
        Deleted,
    }
}

wire_enum! {
    /// A setting that a sandbox may take up only when it next starts.
    pub enum BootSetting {
        Cpus,
        Memory,
        Disk,
        Volumes,
    }
}

wire_enum! {
    /// Why using a sandbox does not wake it.
    pub enum WakeBlock {
        /// A person paused it in the console, and only a person can resume it.
        Person,
        /// Its maximum life stopped it. It has to be resumed.
        MaxLife,
    }
}

wire_enum! {
    pub enum OriginKind {
        Fork,
        Template,
    }
}

wire_enum! {
    #[derive(Default)]
    pub enum SandboxOrder {
        #[default]
        Newest,
        Oldest,
        Name,
    }
}

wire! {
    pub struct Sandbox {
        pub id: SandboxId,
        pub name: String,
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
        pub labels: Labels,
        pub size: SizeName,
        pub status: Status,
        pub desired_state: DesiredState,
        pub last_error: Option<String>,
        pub isolation: Isolation,
        pub runtime: RuntimeKind,
        pub cpus: u32,
        pub memory_bytes: u64,
        pub disk_bytes: u64,
        pub screen: ScreenSize,
        pub owner: Person,
        pub created_at: Timestamp,
        pub status_changed_at: Timestamp,
        /// The image beneath its disk, as it was named when the first disk of its line was made.
        pub image: String,
        /// What its disk was copied from, if anything.
        pub origin: Option<Origin>,
        pub volumes: Vec<VolumeAttachment>,
        /// What it may reach, within its org's ceiling.
        pub egress: EgressPolicy,
        /// The names of its vault entries.
        pub secrets: Vec<String>,
        /// Changes that it takes up once it is stopped and resumed.
        pub restart_needed: Vec<BootSetting>,
        /// Null unless it is running or paused.
        pub activity: Option<Activity>,
        pub idle_pause_seconds: Option<u64>,
        pub idle_stop_seconds: Option<u64>,
        pub max_life_seconds: Option<u64>,
        /// When its maximum life will stop it.
        pub stops_at: Option<Timestamp>,
        /// Why it is paused, stopped or deleted, when nobody asked for that.
        pub stop_reason: Option<String>,
        pub wake_block: Option<WakeBlock>,
        /// How much of the host's memory it holds while it is paused.
        pub held_memory_bytes: Option<u64>,
        /// Whether its idle stop and maximum life delete it.
        pub ephemeral: bool,
        /// Whether nobody can be root in it.
        pub no_root: bool,
        /// Whether a checkpoint is taken after each step that writes.
        pub automatic_checkpoints: bool,
        /// Why the last automatic checkpoint was not taken.
        pub checkpoint_error: Option<String>,
    }

    /// The source may have been deleted since.
    pub struct Origin {
        pub kind: OriginKind,
        pub id: String,
        pub name: String,
        /// For a fork of a checkpoint.
        pub checkpoint: Option<CheckpointId>,
    }

    #[serde(deny_unknown_fields)]
    pub struct VolumeAttachment {
        /// A volume's name, or in a request also its id.
        pub volume: String,
        /// Where the sandbox sees it.
        pub path: String,
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct ForkSandbox {
        /// One is made up if it is left out.
        pub name: Option<String>,
        /// Vault entries to add to those of the source, by name or id.
        pub secrets: Vec<String>,
        /// Labels to set on top of those of the source.
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
        pub labels: Labels,
        /// Copy this checkpoint of the source, by id or name, and not its disk as it is now.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub checkpoint: Option<String>,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct ForkMany {
        /// From 1 to 100.
        pub count: u32,
        /// Its name, if it has one, gets `-1`, `-2` and so on.
        #[serde(default)]
        pub fork: ForkSandbox,
    }

    /// What is left out stays as it is, and zero turns a limit off. Removals come before additions.
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct UpdateSandbox {
        /// Its links and ports keep their addresses.
        pub name: Option<String>,
        /// Labels to set. Others stay.
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
        pub labels: Labels,
        pub remove_labels: Vec<String>,
        /// Sets CPUs and memory, and makes the disk at least as large as this size's.
        pub size: Option<Size>,
        pub cpus: Option<u32>,
        /// Refused if it is less than the sandbox uses.
        pub memory_bytes: Option<u64>,
        /// A disk can only grow.
        pub disk_bytes: Option<u64>,
        /// Variables to set, for commands and terminals that start from now on. Others stay.
        pub env: BTreeMap<String, String>,
        pub remove_env: Vec<String>,
        /// Vault entries to attach, by name or id.
        pub secrets: Vec<String>,
        pub remove_secrets: Vec<String>,
        /// Volumes to attach. One that it has already moves to the new path.
        pub volumes: Vec<VolumeAttachment>,
        /// By name.
        pub remove_volumes: Vec<String>,
        pub idle_pause_seconds: Option<u64>,
        pub idle_stop_seconds: Option<u64>,
        pub max_life_seconds: Option<u64>,
        /// A desktop that is running is resized at once.
        pub screen: Option<ScreenSize>,
        pub automatic_checkpoints: Option<bool>,
    }

    #[serde(deny_unknown_fields)]
    pub struct SetEgress {
        pub policy: EgressPolicy,
    }

    /// A connection must be allowed by both.
    pub struct SandboxEgress {
        pub policy: EgressPolicy,
        pub ceiling: Option<EgressPolicy>,
    }

    /// The latest thing that kept a sandbox from being idle.
    pub struct Activity {
        /// In words, such as "SSH, by Operator".
        pub what: String,
        pub at: Timestamp,
        /// Whether it is still going on.
        pub ongoing: bool,
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct CreateSandbox {
        /// A lowercase DNS label of up to 40 characters. One is made up if it is left out.
        pub name: Option<String>,
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
        pub labels: Labels,
        pub size: Option<Size>,
        /// In place of the size's, as are the next two.
        pub cpus: Option<u32>,
        pub memory_bytes: Option<u64>,
        pub disk_bytes: Option<u64>,
        /// The size of its desktop, from 320x320 to 3840x2160. It is 1920x1080 by default.
        pub screen: Option<ScreenSize>,
        /// Set for every command and terminal.
        pub env: BTreeMap<String, String>,
        /// Start from a copy of this template's disk, by id or name. Its size is then the default.
        pub template: Option<String>,
        /// The name of an image on the server, or a reference in a registry that the operator allows.
        pub image: Option<String>,
        pub volumes: Vec<VolumeAttachment>,
        /// The org's default if it is left out.
        pub egress: Option<EgressPolicy>,
        /// Vault entries, by name or id.
        pub secrets: Vec<String>,
        /// Pause it after this long with no command running, no connection open and no busy CPU.
        pub idle_pause_seconds: Option<u64>,
        /// Stop it after this long with no command running and no connection open.
        pub idle_stop_seconds: Option<u64>,
        /// Stop it this long after each start, however busy it is.
        pub max_life_seconds: Option<u64>,
        /// Delete it rather than stop it at either limit. With neither given, it goes after 30 idle minutes.
        pub ephemeral: bool,
        /// Leave no way to root, in it or in its forks: no sudo, no Docker, and `root` is refused.
        pub no_root: bool,
        /// Take a checkpoint after each step that writes. True by default.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub automatic_checkpoints: Option<bool>,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct SandboxQuery {
        /// Part of a name, or an id.
        pub search: Option<String>,
        /// Only those that have all of these labels, such as `job=42,team=web`.
        #[cfg_attr(feature = "openapi", param(value_type = Option<String>), schema(value_type = Option<String>))]
        pub label: Option<Selector>,
        /// Only the caller's own.
        pub mine: Option<bool>,
        #[cfg_attr(feature = "openapi", param(inline))]
        pub status: Option<Status>,
        #[cfg_attr(feature = "openapi", param(inline))]
        pub order: Option<SandboxOrder>,
        pub include_deleted: Option<bool>,
        /// Only those that are ephemeral, or only those that are not.
        pub ephemeral: Option<bool>,
        pub cursor: Option<String>,
        /// 50 by default, 500 at most.
        pub limit: Option<u32>,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct Wait {
        /// Answer when the sandbox is running, paused, stopped, deleted or failed, or after this long (600 at most).
        pub wait_seconds: Option<u64>,
    }

    /// A sandbox with what the console shows beside it.
    pub struct SandboxSummary {
        pub sandbox: Sandbox,
        /// The last two minutes, oldest first. Empty unless it runs.
        pub recent: Vec<Sample>,
        pub ports: Vec<Port>,
        pub live_links: u32,
        /// Who has its desktop, a terminal or one of its links open.
        pub watchers: Vec<String>,
        pub desktop_running: bool,
        /// Whether the caller may control it, rather than only watch.
        pub can_control: bool,
    }
}

impl Sandbox {
    pub fn resources(&self) -> Resources {
        Resources { cpus: self.cpus, memory_bytes: self.memory_bytes, disk_bytes: self.disk_bytes }
    }

    /// What waits for a restart, in a sentence.
    pub fn restart_notice(&self) -> Option<String> {
        let name =
            |setting: &BootSetting| if *setting == BootSetting::Cpus { "CPUs" } else { setting.as_str() };
        let names: Vec<&str> = self.restart_needed.iter().map(name).collect();
        let list = match names.split_last()? {
            (only, []) => (*only).to_owned(),
            (last, others) => format!("{} and {last}", others.join(", ")),
        };
        Some(format!("A restart is needed for the change to its {list}. Stop it and resume it."))
    }
}

#[macro_export]
macro_rules! sandbox_endpoints {
    ($declare:ident) => { $declare! {
        /// List the org's sandboxes
        list_sandboxes(query: Query<SandboxQuery>) -> Paged<Sandbox> {
            route: GET "/sandboxes", tag: sandboxes, reply: "One page",
            who: Viewer, scope: Any, by: sandboxes.list_sandboxes,
        }

        /// Create a sandbox
        create_sandbox(request: Json<CreateSandbox>, key: IdempotencyKey, wait: Wait) -> Created<Sandbox> {
            route: POST "/sandboxes", tag: sandboxes, reply: "The sandbox",
            who: Member, scope: Sandboxes, by: adapter,
        }

        /// Get a sandbox. A deleted one is found by its id.
        get_sandbox(sb: Path<str>, wait: Wait) -> Json<Sandbox> {
            route: GET "/sandboxes/{sb}", tag: sandboxes, reply: "The sandbox",
            who: Viewer, scope: Any, by: adapter,
        }

        /// Fork a sandbox's disk into a new running sandbox
        fork_sandbox(
            sb: Path<str>, request: Json<ForkSandbox>, key: IdempotencyKey, wait: Wait
        ) -> Created<Sandbox> {
            route: POST "/sandboxes/{sb}/fork", tag: sandboxes, reply: "The fork",
            who: Controller, scope: Sandboxes, by: adapter,
            seconds: limits::WAIT_MAX_SECONDS,
        }

        /// Make several forks of one checkpoint, or of the disk as it is now
        ///
        /// All are admitted or none.
        fork_many(sb: Path<str>, request: Json<ForkMany>, key: IdempotencyKey, wait: Wait) -> List<Sandbox> {
            route: POST "/sandboxes/{sb}/forks", tag: sandboxes, reply: "The forks",
            who: Controller, scope: Sandboxes, by: adapter,
            seconds: limits::WAIT_MAX_SECONDS,
        }

        /// Change a sandbox's name, labels, size, variables, secrets, volumes, timers or screen
        ///
        /// All of it is stored or none. `restart_needed` in the answer names what does not apply yet.
        update_sandbox(sb: Path<str>, request: Json<UpdateSandbox>) -> Json<Sandbox> {
            route: PATCH "/sandboxes/{sb}", tag: sandboxes, reply: "The sandbox",
            who: Controller, scope: Sandboxes, by: adapter,
        }

        /// Delete a sandbox and its disk
        delete_sandbox(sb: Path<str>, wait: Wait) -> Json<Sandbox> {
            route: DELETE "/sandboxes/{sb}", tag: sandboxes, reply: "The sandbox",
            who: Controller, scope: Sandboxes, by: adapter,
        }

        /// Stop a sandbox and keep its disk
        stop_sandbox(sb: Path<str>, wait: Wait) -> Json<Sandbox> {
            route: POST "/sandboxes/{sb}/stop", tag: sandboxes, reply: "The sandbox",
            who: Controller, scope: Sandboxes, by: adapter,
        }

        /// Pause a sandbox and keep its processes. Using it wakes it.
        pause_sandbox(sb: Path<str>, wait: Wait) -> Json<Sandbox> {
            route: POST "/sandboxes/{sb}/pause", tag: sandboxes, reply: "The sandbox",
            who: Controller, scope: Sandboxes, by: adapter,
        }

        /// Let a paused sandbox go on, start a stopped one, or restart one that has failed
        resume_sandbox(sb: Path<str>, wait: Wait) -> Json<Sandbox> {
            route: POST "/sandboxes/{sb}/resume", tag: sandboxes, reply: "The sandbox",
            who: Controller, scope: Sandboxes, by: adapter,
        }
    } };
}
