//! What the console says of the work in each sandbox.

use crate::{Agent, Page, SandboxSummary, Timestamp};

wire! {
    /// The command that is running, or else the last thing that was done.
    pub struct LatestStep {
        /// The id of the sandbox's newest event, which says which of two is later.
        pub as_of: u64,
        pub operation: String,
        /// Its start, with credentials masked.
        pub text: String,
        pub at: Timestamp,
        pub is_running: bool,
        pub exit_code: Option<i32>,
    }

    /// What a person is needed for.
    pub struct Need {
        pub text: String,
        pub since: Timestamp,
        /// It is answered in the Inbox, and not on the sandbox's page.
        pub is_approval: bool,
    }

    pub struct Work {
        pub summary: SandboxSummary,
        pub agent: Option<Agent>,
        pub need: Option<Need>,
        pub step: Option<LatestStep>,
        /// Up to its latest checkpoint. Null until they have been counted.
        pub changed_files: Option<u32>,
    }

    pub struct WorkList {
        /// The first page begins with those that need a person, the longest waiting first.
        pub page: Page<Work>,
        /// Of the whole org, like the next.
        pub needing_a_person: u32,
        pub working_agents: u32,
    }
}

wire_enum! {
    /// A part of the list that no status names.
    pub enum WorkFilter {
        NeedsYou,
        HasAgent,
    }
}
