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
