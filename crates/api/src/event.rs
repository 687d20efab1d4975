use crate::{SandboxId, Selector, StepCheckpoint, Timestamp};

wire_enum! {
    pub enum EventKind {
        Lifecycle,
        /// What a coding agent inside was told, and what it said.
        Agent,
        /// Commands, terminals and SSH.
        Command,
        File,
        /// Computer use, the browser and DevTools.
        Computer,
        /// Who had control, private entry and requests for help.
        Takeover,
        /// Calls that the tool policy parked or refused.
        Approval,
        Network,
        Secret,
        /// Links, published ports and viewers.
        Sharing,
        /// Accounts, the team and settings.
        #[serde(other)]
        Other,
    }
}

wire_enum! {
    #[derive(Default)]
    pub enum ExportFormat {
        #[default]
        #[serde(rename = "jsonl")]
        #[strum(serialize = "jsonl")]
        JsonLines,
        Csv,
    }
}

wire! {
    /// One entry of the timeline.
    pub struct Event {
        /// Rises with each event.
        pub id: u64,
        pub at: Timestamp,
        pub kind: EventKind,
        /// Such as `sandbox.create` or `link.revoke`.
        pub operation: String,
        pub sandbox_id: Option<SandboxId>,
        pub sandbox_name: Option<String>,
        /// Who did it and by which grant, in words. `pols` for what nobody asked for.
        pub actor: String,
        /// Whether the actor was an API key, or a program inside the sandbox.
        pub by_agent: bool,
        /// The sandbox said this of itself, and pols has not seen it happen.
        #[serde(default)]
        pub reported: bool,
        /// Exact, with credentials masked. A command is whole, quoted as bash would take it.
        pub detail: String,
        /// Of a command: the folder that it ran in.
        pub cwd: Option<String>,
        /// Of a command: how much input it was given. Streamed input is counted on its `command.exit`.
        pub stdin_bytes: Option<u64>,
        /// The first 4 KiB of that input, masked. Null for a caller who may only watch.
        pub stdin: Option<String>,
        /// An admin has erased its text.
        pub redacted: bool,
        /// Of a `command.exit`: the id of its command's start.
        #[serde(default)]
        pub start_id: Option<u64>,
        /// The time of that start.
        #[serde(default)]
        pub started_at: Option<Timestamp>,
        /// Of a `command.exit`, unless the command was cut off.
        pub exit_code: Option<i32>,
        /// Of a `command.exit`: the last 4 KiB of both streams, with credentials masked.
        pub output: Option<String>,
        /// Of a `command.exit`: the limits and refusals that the command met, in words.
        #[serde(default)]
        pub notices: Vec<String>,
        /// Where on the desktop a `computer.input` or a `browser.input` happened.
        pub point: Option<Point>,
        /// Of a step: a command's end, a change to a file, or input to the desktop. Null until it has one.
        #[serde(default)]
        pub checkpoint: Option<StepCheckpoint>,
    }

    #[derive(Copy)]
    pub struct Point {
        pub x: u32,
        pub y: u32,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct EventQuery {
        /// An id or a name. The whole org by default.
        pub sandbox: Option<String>,
        /// Only sandboxes that have all of these labels now, such as `job=42,team=web`.
        #[cfg_attr(feature = "openapi", param(value_type = Option<String>), schema(value_type = Option<String>))]
        pub label: Option<Selector>,
        #[cfg_attr(feature = "openapi", param(inline))]
        pub kind: Option<EventKind>,
        /// True for only what API keys and programs inside did, false for all else.
        pub by_agent: Option<bool>,
        /// Leave out the start of each command that has ended, so that a command is listed once.
        pub merge_commands: Option<bool>,
        /// Text in the operation or its title, the actor, the detail, the folder or the output, in either case. For
        /// the whole org, also in a sandbox's name.
        pub search: Option<String>,
        pub since: Option<Timestamp>,
        pub until: Option<Timestamp>,
        /// Oldest first, rather than newest. An event's id then serves as the cursor of those after it.
        pub oldest_first: Option<bool>,
        pub cursor: Option<String>,
        /// 50 by default, 500 at most.
        pub limit: Option<u32>,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct ExportQuery {
        #[cfg_attr(feature = "openapi", param(inline))]
        pub format: Option<ExportFormat>,
    }

    /// From a sandbox's first event to its last.
    #[derive(Default)]
    pub struct TimelineSpan {
        /// Like `end`, in milliseconds since the epoch.
        pub start: i64,
        pub end: i64,
        /// For each of some equal parts of that time, whether it has an event.
        pub busy: Vec<bool>,
    }

    /// A sandbox's latest steps, with each command once.
    #[derive(Default)]
    pub struct Feed {
        /// Newest first.
        pub events: Vec<Event>,
        pub running: Vec<RunningCommand>,
    }

    pub struct RunningCommand {
        /// Of its `command.run` or `command.start`.
        pub event_id: u64,
        /// The last 4 KiB so far, with credentials masked.
        pub output: String,
    }
}

#[macro_export]
macro_rules! event_endpoints {
    ($declare:ident) => {
        $declare! {
            /// The timeline of the org or of one sandbox
            list_events(query: Query<EventQuery>) -> Paged<Event> {
                route: GET "/events", tag: records, reply: "Newest first, unless asked otherwise",
                who: Viewer, scope: Records, by: timeline.list_events,
            }

            /// The same as a file, oldest first and without a limit
            export_events(query: Query<EventQuery>, export: Query<ExportQuery>) -> Download {
                route: GET "/events/export", tag: records, reply: "A line for each event",
                who: Viewer, scope: Records, by: adapter,
                types: ["application/jsonl", "text/csv"],
            }

            /// Erase an event's text (admins only)
            ///
            /// Who did what and when stays. A command's start and end are erased together, and the redaction is recorded.
            redact_event(event: Number<u64>) -> NoContent {
                route: POST "/events/{event}/redact", tag: records, reply: "Erased",
                who: Admin, scope: Admin, by: timeline.redact_event,
            }
        }
    };
}
