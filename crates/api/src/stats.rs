use crate::{SandboxId, Timestamp};

/// The time between two samples of a running sandbox.
pub const SAMPLE_SECONDS: u64 = 5;

wire! {
    #[derive(Copy)]
    pub struct Sample {
        pub at: Timestamp,
        /// Mean use since the sample before; 1000 is one whole CPU.
        pub cpu_millicores: u32,
        /// Without the page cache.
        pub memory_bytes: u64,
        pub disk_bytes: u64,
    }

    pub struct SandboxStats {
        pub sandbox_id: SandboxId,
        /// Null unless the sandbox runs.
        pub current: Option<Sample>,
        pub cpu_limit_millicores: u32,
        pub memory_limit_bytes: u64,
        pub disk_limit_bytes: u64,
        /// The last hour, oldest first, with gaps where the sandbox or the server was stopped.
        pub samples: Vec<Sample>,
    }

    /// Use and limits are summed over the running sandboxes.
    #[derive(Default)]
    pub struct OrgStats {
        /// All that are not deleted.
        pub sandboxes: u32,
        pub running: u32,
        pub cpu_millicores: u32,
        pub cpu_limit_millicores: u32,
        pub memory_bytes: u64,
        pub memory_limit_bytes: u64,
        pub disk_bytes: u64,
        pub disk_limit_bytes: u64,
    }
}

#[macro_export]
macro_rules! stats_endpoints {
    ($declare:ident) => {
        $declare! {
            /// CPU, memory and disk, summed over the org's running sandboxes
            get_org_stats() -> Json<OrgStats> {
                route: GET "/stats", tag: records, reply: "The totals",
                who: Viewer, scope: Records, by: stats.org_stats,
            }

            /// A sandbox's CPU, memory and disk, now and over the last hour
            get_sandbox_stats(sb: Path<str>) -> Json<SandboxStats> {
                route: GET "/sandboxes/{sb}/stats", tag: records, reply: "The samples",
                who: Viewer, scope: Records, by: stats.sandbox_stats,
            }
        }
    };
}
