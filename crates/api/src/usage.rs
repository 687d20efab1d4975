use crate::{Labels, Person, SandboxId, Selector, Size, SizeName};

wire! {
    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct UsageQuery {
        /// Such as 2030-01, in UTC. This month by default.
        pub month: Option<String>,
        /// Only sandboxes that have all of these labels now, such as `job=42,team=web`.
        #[cfg_attr(feature = "openapi", param(value_type = Option<String>), schema(value_type = Option<String>))]
        pub label: Option<Selector>,
    }

    /// Running time in one month. Money is in millionths of the currency's unit.
    pub struct Usage {
        pub month: String,
        pub currency: String,
        pub running_seconds: u64,
        pub cost_micros: u64,
        /// Dearest first. Deleted sandboxes are included.
        pub sandboxes: Vec<SandboxUsage>,
        /// One for each day of the month, from the first.
        pub days: Vec<DayUsage>,
        /// Today's. Time is metered at the price that held when the sandbox started.
        pub prices: Vec<Price>,
    }

    pub struct SandboxUsage {
        pub sandbox_id: SandboxId,
        pub name: String,
        pub owner: Person,
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
        pub labels: Labels,
        pub size: SizeName,
        pub running_seconds: u64,
        /// It costs what the memory that it holds meanwhile does.
        pub paused_seconds: u64,
        /// What its checkpoints hold now. They have no price.
        pub checkpoint_bytes: u64,
        pub cost_micros: u64,
    }

    #[derive(Default)]
    pub struct DayUsage {
        pub running_seconds: u64,
        pub cost_micros: u64,
    }

    pub struct Price {
        pub size: Size,
        pub micros_per_hour: u64,
    }
}

#[macro_export]
macro_rules! usage_endpoints {
    ($declare:ident) => {
        $declare! {
            /// A month's running time and its cost
            get_usage(query: Query<UsageQuery>) -> Json<Usage> {
                route: GET "/usage", tag: records, reply: "By sandbox and by day",
                who: Viewer, scope: Records, by: metering.usage,
            }

            /// The same as CSV
            export_usage(query: Query<UsageQuery>) -> Download {
                route: GET "/usage.csv", tag: records, reply: "A row for each sandbox",
                who: Viewer, scope: Records, by: adapter,
                types: ["text/csv"],
            }
        }
    };
}
