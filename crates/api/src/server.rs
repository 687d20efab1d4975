use crate::Timestamp;

wire_enum! {
    pub enum CheckStatus {
        Ok,
        /// pols works, with a drawback.
        Warn,
        Fail,
    }
}

wire! {
    /// One thing that pols needs of its host or its network.
    pub struct Check {
        pub name: String,
        pub status: CheckStatus,
        /// What was found.
        pub detail: String,
        /// Present unless the status is `ok`.
        pub fix: Option<String>,
    }

    #[derive(Copy)]
    pub struct HostCapacity {
        pub cpus: u32,
        pub memory_bytes: u64,
        /// What new sandboxes can have, after the host's reserve.
        pub memory_available_bytes: u64,
        pub disk_bytes: u64,
        /// What disks can still grow by, after the host's reserve.
        pub disk_available_bytes: u64,
    }

    pub struct ServerStatus {
        pub version: String,
        pub public_url: String,
        pub started_at: Timestamp,
        pub capacity: HostCapacity,
        /// In every org.
        pub running_sandboxes: u32,
        /// Booted machines in the warm pool.
        pub spares: u32,
        pub checks: Vec<Check>,
    }
}

impl Check {
    pub fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self { name: name.to_owned(), status: CheckStatus::Ok, detail: detail.into(), fix: None }
    }

    pub fn warn(name: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: CheckStatus::Warn, fix: Some(fix.into()), ..Self::ok(name, detail) }
    }

    pub fn fail(name: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: CheckStatus::Fail, ..Self::warn(name, detail, fix) }
    }
}

#[macro_export]
macro_rules! server_endpoints {
    ($declare:ident) => {
        $declare! {
            /// The host's capacity, and what `pols-server doctor` checks (operator only)
            get_server() -> Json<ServerStatus> {
                route: GET "/server", tag: server, reply: "Its state",
                who: Operator, scope: Admin, by: health.server_status,
            }
        }
    };
}
