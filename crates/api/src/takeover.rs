//! People and agents on one desktop: who has control, and asking for a person.

use crate::{HelpId, SandboxId, Timestamp};

wire_enum! {
    pub enum HelpStatus {
        Waiting,
        /// A person has taken control.
        Helping,
        Done,
        Declined,
        /// It was withdrawn or replaced, or its sandbox stopped.
        Cancelled,
    }
}

impl HelpStatus {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Helping)
    }
}

wire! {
    #[derive(Default)]
    pub struct ControlState {
        /// Null while no person has control.
        pub holder: Option<ControlHolder>,
        /// Those who have asked the holder for it, in order.
        pub waiting: Vec<Contender>,
        /// Whether an API key has sent computer input or a DevTools command in the last 30 seconds.
        pub agent_active: bool,
        pub last_hand_back: Option<HandBack>,
        /// The sandbox's open request for help.
        pub help: Option<HelpRequest>,
        /// Whether the desktop and the terminals are being recorded.
        pub recorded: bool,
    }

    pub struct ControlHolder {
        pub person: Contender,
        /// It was taken by a click or a key, and lapses 10 seconds after the last.
        pub brief: bool,
        pub holds_commands: bool,
        pub private: bool,
    }

    /// It lasts until its holder or an admin ends it.
    pub struct PrivateEntry {
        pub sandbox_id: SandboxId,
        pub sandbox_name: String,
        pub holder: String,
        pub started_at: Timestamp,
        /// Its holder no longer has the desktop open.
        pub abandoned: bool,
        /// Whether the caller may end it.
        pub can_end: bool,
    }

    pub struct Contender {
        pub id: String,
        pub name: String,
        pub is_you: bool,
    }

    pub struct HandBack {
        pub by: String,
        pub note: String,
        pub at: Timestamp,
    }

    #[serde(deny_unknown_fields)]
    pub struct AskForHelp {
        /// What the person should do, in up to 1,000 characters.
        pub reason: String,
    }

    pub struct HelpRequest {
        pub id: HelpId,
        pub status: HelpStatus,
        pub sandbox_id: SandboxId,
        pub sandbox_name: String,
        pub asked_by: String,
        pub reason: String,
        /// Where a member takes over.
        pub desktop_url: String,
        /// Who is helping, or answered.
        pub helper: Option<String>,
        /// What they told the agent.
        pub note: Option<String>,
        pub created_at: Timestamp,
    }
}

#[macro_export]
macro_rules! takeover_endpoints {
    ($declare:ident) => {
        $declare! {
            /// See who has control of a sandbox, or wait until no person has
            get_control(sb: Path<str>, wait: Wait) -> Json<ControlState> {
                route: GET "/sandboxes/{sb}/control", tag: takeover, reply: "Who has it, and the last note",
                who: Viewer, scope: Any, by: takeover.control_state,
            }

            /// List the org's private entries, each of which lasts until a person ends it in the console
            list_private_entries() -> List<PrivateEntry> {
                route: GET "/private-entries", tag: takeover, reply: "Oldest first",
                who: Viewer, scope: Desktop, by: takeover.list_private_entries,
            }

            /// Ask for a person
            ///
            /// A sandbox has one open request. The same reason returns it, or its answer if this key has not read that
            /// yet. Another reason replaces it.
            ask_for_help(sb: Path<str>, request: Json<AskForHelp>) -> Created<HelpRequest> {
                route: POST "/sandboxes/{sb}/help-requests", tag: takeover, reply: "The request",
                who: Controller, scope: Desktop, by: takeover.ask_for_help,
            }

            /// List the org's open requests for help
            list_help() -> List<HelpRequest> {
                route: GET "/help-requests", tag: takeover, reply: "Oldest first",
                who: Viewer, scope: Desktop, by: takeover.list_help,
            }

            /// Get a request for help, or wait for its answer
            get_help(request: Path<HelpId>, wait: Wait) -> Json<HelpRequest> {
                route: GET "/help-requests/{request}", tag: takeover, reply: "The request",
                who: Viewer, scope: Desktop, by: takeover.get_help,
            }

            /// Withdraw a request for help
            cancel_help(request: Path<HelpId>) -> Json<HelpRequest> {
                route: DELETE "/help-requests/{request}", tag: takeover, reply: "The request",
                who: Controller, scope: Desktop, by: takeover.cancel_help,
            }
        }
    };
}
