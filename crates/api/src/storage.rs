//! What outlives sandboxes: templates and volumes.

use crate::{Person, RuntimeKind, SandboxId, Size, TemplateId, Timestamp, VolumeId};

wire! {
    /// A saved disk that sandboxes can start from.
    pub struct Template {
        pub id: TemplateId,
        pub name: String,
        /// Of its source, and the smallest that can start from it.
        pub size: Size,
        pub disk_bytes: u64,
        pub image: String,
        /// Sandboxes that start from it run there too.
        #[serde(default)]
        pub runtime: RuntimeKind,
        pub source_id: SandboxId,
        pub source_name: String,
        pub owner: Person,
        pub created_at: Timestamp,
        /// Whether the whole org may use it, rather than its maker and the admins.
        #[serde(default)]
        pub org: bool,
        /// Whether the caller may share and delete it.
        pub can_control: bool,
    }

    #[serde(deny_unknown_fields)]
    pub struct SaveTemplate {
        /// A running or stopped sandbox, by id or name.
        pub sandbox: String,
        pub name: String,
        /// Let every member start from it, and so read all that is on its disk.
        #[serde(default)]
        pub org: bool,
    }

    #[serde(deny_unknown_fields)]
    pub struct UpdateTemplate {
        /// Whether every member may start from it.
        pub org: bool,
    }

    /// A folder with a size limit, which several containers can have at once.
    pub struct Volume {
        pub id: VolumeId,
        pub name: String,
        pub size_bytes: u64,
        /// Only sandboxes of this runtime can have it.
        #[serde(default)]
        pub runtime: RuntimeKind,
        /// Null if it could not be measured.
        pub used_bytes: Option<u64>,
        /// The names of the sandboxes that have it, running or stopped.
        pub sandboxes: Vec<String>,
        pub owner: Person,
        pub created_at: Timestamp,
        /// Whether the caller may attach and delete it.
        pub can_control: bool,
    }

    #[serde(deny_unknown_fields)]
    pub struct CreateVolume {
        pub name: String,
        /// 10 GiB by default.
        pub size_bytes: Option<u64>,
    }
}
