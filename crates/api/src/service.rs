//! Services: commands that a sandbox starts at every boot.

use crate::Timestamp;

wire_enum! {
    pub enum ServiceState {
        Starting,
        Running,
        /// It has failed, and starts again in a moment.
        Restarting,
        /// It ended with the code 0, and starts again at the next boot.
        Exited,
        /// Its sandbox is paused.
        Paused,
        /// Its sandbox is not running.
        Stopped,
    }
}

wire! {
    pub struct Service {
        pub name: String,
        pub command: Vec<String>,
        pub cwd: Option<String>,
        pub state: ServiceState,
        /// How often it has failed since it was added or restarted, or the sandbox booted.
        pub failures: u32,
        /// Of its last run that ended.
        pub exit_code: Option<i32>,
        /// Of its latest run.
        pub started_at: Option<Timestamp>,
    }

    #[serde(deny_unknown_fields)]
    pub struct AddService {
        /// A lowercase DNS label of up to 40 characters.
        pub name: String,
        /// A program and its arguments. It runs as `user`, with the sandbox's variables and secrets.
        pub command: Vec<String>,
        /// /home/user by default.
        pub cwd: Option<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct ServiceLogQuery {
        /// The `next_offset` of an earlier answer. A call that gives one does not wake the sandbox.
        pub offset: Option<u64>,
        /// How long to wait for new output (600 at most).
        pub wait_seconds: Option<u64>,
    }
}

#[macro_export]
macro_rules! service_endpoints {
    ($declare:ident) => {
        $declare! {
            /// List a sandbox's services
            list_services(sb: Path<str>) -> List<Service> {
                route: GET "/sandboxes/{sb}/services", tag: services, reply: "By name",
                who: Controller, scope: Commands, by: commands.list_services,
            }

            /// Add a command that starts now and at every boot, and again whenever it fails
            add_service(sb: Path<str>, request: Json<AddService>) -> Created<Service> {
                route: POST "/sandboxes/{sb}/services", tag: services, reply: "The service",
                who: Controller, scope: Commands, by: commands.add_service,
            }

            /// End a service and start it again, with the sandbox's present variables
            restart_service(sb: Path<str>, service: Path<str>) -> Json<Service> {
                route: POST "/sandboxes/{sb}/services/{service}/restart", tag: services, reply: "The service",
                who: Controller, scope: Commands, by: commands.restart_service,
            }

            /// End a service and remove it
            remove_service(sb: Path<str>, service: Path<str>) -> NoContent {
                route: DELETE "/sandboxes/{sb}/services/{service}", tag: services, reply: "Removed",
                who: Controller, scope: Commands, by: commands.remove_service,
            }

            /// Read the end of what a service has printed since the sandbox booted
            read_service_logs(sb: Path<str>, service: Path<str>, query: Query<ServiceLogQuery>) -> Json<OutputPiece> {
                route: GET "/sandboxes/{sb}/services/{service}/logs", tag: services, reply: "Both streams together",
                who: Controller, scope: Commands, by: commands.read_service_logs,
                seconds: limits::WAIT_MAX_SECONDS,
            }
        }
    };
}
