//! What outlives sandboxes: templates and volumes.

use crate::{Labels, Person, Resources, RuntimeKind, SandboxId, SizeName, TemplateId, Timestamp, VolumeId};

wire! {
    /// A saved disk that sandboxes can start from.
    pub struct Template {
        pub id: TemplateId,
        pub name: String,
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
        pub labels: Labels,
        /// Its source's, which sandboxes that start from it get by default.
        pub size: SizeName,
        pub cpus: u32,
        pub memory_bytes: u64,
        /// The smallest disk that can start from it.
        pub disk_bytes: u64,
        pub image: String,
        /// Sandboxes that start from it run there too.
        pub runtime: RuntimeKind,
        pub source_id: SandboxId,
        pub source_name: String,
        pub owner: Person,
        pub created_at: Timestamp,
        /// Whether the whole org may use it, rather than its maker and the admins.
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
        #[serde(default)]
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
        pub labels: Labels,
    }

    /// What is left out stays as it is.
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct UpdateTemplate {
        /// Whether every member may start from it.
        pub org: Option<bool>,
        /// Labels to set.
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
        pub labels: Labels,
        pub remove_labels: Vec<String>,
    }

    /// A folder with a size limit, which several containers can have at once.
    pub struct Volume {
        pub id: VolumeId,
        pub name: String,
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
        pub labels: Labels,
        pub size_bytes: u64,
        /// Only sandboxes of this runtime can have it.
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
        #[serde(default)]
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
        pub labels: Labels,
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct UpdateVolume {
        /// Labels to set. Others stay.
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
        pub labels: Labels,
        pub remove_labels: Vec<String>,
    }
}

impl Template {
    pub fn resources(&self) -> Resources {
        Resources { cpus: self.cpus, memory_bytes: self.memory_bytes, disk_bytes: self.disk_bytes }
    }
}

#[macro_export]
macro_rules! storage_endpoints {
    ($declare:ident) => {
        $declare! {
            /// List the templates that you may use
            list_templates(query: Query<LabelQuery>) -> List<Template> {
                route: GET "/templates", tag: templates, reply: "By name",
                who: Viewer, scope: Storage, by: templates.list_templates,
            }

            /// Save a sandbox's disk as a template
            ///
            /// A disk holds credentials, so the template is its maker's and the admins' until it is shared with the org.
            save_template(request: Json<SaveTemplate>, key: IdempotencyKey) -> Created<Template> {
                route: POST "/templates", tag: templates, reply: "The template",
                who: Controller, scope: Storage, by: templates.save_template,
                seconds: limits::WAIT_MAX_SECONDS,
            }

            /// Get a template
            get_template(template: Path<str>) -> Json<Template> {
                route: GET "/templates/{template}", tag: templates, reply: "The template",
                who: Viewer, scope: Storage, by: templates.get_template,
            }

            /// Share a template with the org, take it back, or change its labels
            update_template(template: Path<str>, request: Json<UpdateTemplate>) -> Json<Template> {
                route: PATCH "/templates/{template}", tag: templates, reply: "The template",
                who: Controller, scope: Storage, by: templates.update_template,
            }

            /// Delete a template. Sandboxes made from it are unharmed.
            delete_template(template: Path<str>) -> NoContent {
                route: DELETE "/templates/{template}", tag: templates, reply: "Deleted",
                who: Controller, scope: Storage, by: templates.delete_template,
            }

            /// List the org's volumes
            list_volumes(query: Query<LabelQuery>) -> List<Volume> {
                route: GET "/volumes", tag: volumes, reply: "By name",
                who: Viewer, scope: Storage, by: volumes.list_volumes,
            }

            /// Create an empty volume
            create_volume(request: Json<CreateVolume>, key: IdempotencyKey) -> Created<Volume> {
                route: POST "/volumes", tag: volumes, reply: "The volume",
                who: Member, scope: Storage, by: volumes.create_volume,
            }

            /// Get a volume
            get_volume(volume: Path<str>) -> Json<Volume> {
                route: GET "/volumes/{volume}", tag: volumes, reply: "The volume",
                who: Viewer, scope: Storage, by: volumes.get_volume,
            }

            /// Change a volume's labels
            update_volume(volume: Path<str>, request: Json<UpdateVolume>) -> Json<Volume> {
                route: PATCH "/volumes/{volume}", tag: volumes, reply: "The volume",
                who: Controller, scope: Storage, by: volumes.update_volume,
            }

            /// Delete a volume that no sandbox has
            delete_volume(volume: Path<str>) -> NoContent {
                route: DELETE "/volumes/{volume}", tag: volumes, reply: "Deleted",
                who: Controller, scope: Storage, by: volumes.delete_volume,
            }
        }
    };
}
