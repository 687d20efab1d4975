//! Coding agents that run inside a sandbox. A sandbox has at most one.

use crate::{CheckpointId, CreateSandbox, EgressPreset, Labels, SandboxId, Selector, TerminalId, Timestamp};

/// The label that the sandboxes of several tries have in common.
pub const TRIES_LABEL: &str = "tries";

wire_enum! {
    pub enum AgentKind {
        Claude,
        Codex,
    }
}

/// What the host must know of an agent. How it is run is in pols-guest.
pub struct AgentFacts {
    pub title: &'static str,
    /// The vault entries that can hold its key. The first that exists is used.
    pub key_names: &'static [&'static str],
    pub api_host: &'static str,
    pub preset: EgressPreset,
}

impl AgentKind {
    pub fn facts(self) -> AgentFacts {
        match self {
            Self::Claude => AgentFacts {
                title: "Claude Code",
                key_names: &["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"],
                api_host: "api.anthropic.com",
                preset: EgressPreset::Anthropic,
            },
            Self::Codex => AgentFacts {
                title: "Codex",
                key_names: &["OPENAI_API_KEY"],
                api_host: "api.openai.com",
                preset: EgressPreset::Openai,
            },
        }
    }
}

wire_enum! {
    pub enum AgentState {
        Working,
        NeedsYou,
        Done,
        Failed,
    }
}

wire_enum! {
    /// What an agent needs a person for.
    pub enum AgentNeed {
        /// To its `question`.
        Answer,
        /// Of a command or another tool, in the Inbox.
        Approval,
        /// It has asked for a person to take over the desktop.
        Help,
        /// A subscription login, which a person makes in the console.
        Login,
        /// It has had none yet, or was interrupted.
        Prompt,
        /// Its sandbox was paused while it worked, or stopped before it began.
        Resume,
        /// Something in its terminal keeps it from starting.
        Terminal,
    }
}

wire! {
    pub struct Agent {
        /// Its sandbox's name.
        pub sandbox: String,
        pub sandbox_id: SandboxId,
        pub kind: AgentKind,
        pub state: AgentState,
        /// With `needs_you`.
        pub needs: Option<AgentNeed>,
        /// Its question, its last message, why it failed or what it waits for, with credentials masked.
        pub detail: String,
        pub question: Option<AgentQuestion>,
        /// The start of its first prompt.
        pub task: String,
        pub folder: String,
        pub repository: Option<String>,
        /// Its sandbox's.
        #[cfg_attr(feature = "openapi", schema(value_type = std::collections::BTreeMap<String, String>))]
        pub labels: Labels,
        /// Null unless its program is running.
        pub terminal_id: Option<TerminalId>,
        /// The disk before its first prompt. Null until its code is in place, and in a fork that was made later.
        pub base_checkpoint: Option<CheckpointId>,
        /// As it reports them, with cached ones.
        pub input_tokens: u64,
        pub output_tokens: u64,
        /// Those of its events that were unknown or malformed.
        pub skipped_events: u64,
        pub started_by: String,
        pub started_at: Timestamp,
        pub state_changed_at: Timestamp,
        /// Its page in the console.
        pub url: String,
    }

    pub struct AgentQuestion {
        pub id: i64,
        /// Any other text is an answer too.
        pub options: Vec<String>,
    }

    #[serde(deny_unknown_fields)]
    pub struct StartAgent {
        pub kind: AgentKind,
        /// Up to 32 KiB. Without one, it waits for its first.
        pub prompt: Option<String>,
        /// A running sandbox, by id or name. A new one is made if it is left out.
        pub sandbox: Option<String>,
        /// What a new one is made of. Its default network policy allows the model's API, the repository's host and
        /// the package registries.
        pub new_sandbox: Option<CreateSandbox>,
        /// A git repository to clone, such as `https://github.com/rust-lang/log`.
        pub repository: Option<String>,
        /// A branch or a tag of it.
        pub branch: Option<String>,
        /// Where it works. /home/user by default, or the repository's name beneath that.
        pub folder: Option<String>,
        /// As the agent's own `--model` takes it.
        pub model: Option<String>,
        /// Use a subscription in place of a key. Its token lands on the disk, and so in forks and checkpoints.
        #[serde(default)]
        pub login: bool,
        /// Try the prompt this many times, up to 20: in the sandbox and in forks of it, which share the label `tries`.
        pub count: Option<u32>,
        /// Only check the request, the keys and the network policy. The list is then empty.
        #[serde(default)]
        pub dry_run: bool,
    }

    #[serde(deny_unknown_fields)]
    pub struct PromptAgent {
        /// Up to 32 KiB.
        pub text: String,
        /// Refuse it unless this question is still open.
        pub question_id: Option<i64>,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct AgentQuery {
        /// Only those whose sandboxes have all of these labels, such as `job=42,team=web`.
        #[cfg_attr(feature = "openapi", param(value_type = Option<String>), schema(value_type = Option<String>))]
        pub label: Option<Selector>,
        #[cfg_attr(feature = "openapi", param(inline))]
        pub state: Option<AgentState>,
    }
}

impl StartAgent {
    pub fn new(kind: AgentKind) -> Self {
        Self {
            kind,
            prompt: None,
            sandbox: None,
            new_sandbox: None,
            repository: None,
            branch: None,
            folder: None,
            model: None,
            login: false,
            count: None,
            dry_run: false,
        }
    }
}

impl Agent {
    /// Approvals and requests for help have entries of their own there.
    pub fn is_in_inbox(&self) -> bool {
        matches!(self.needs, Some(AgentNeed::Answer | AgentNeed::Login | AgentNeed::Terminal))
    }

    /// Selects it and the other tries of its prompt.
    pub fn tries(&self) -> Option<Selector> {
        Selector::new(Labels::from([(TRIES_LABEL.into(), self.labels.get(TRIES_LABEL)?.clone())]))
    }
}

#[macro_export]
macro_rules! coding_agent_endpoints {
    ($declare:ident) => {
        $declare! {
            /// List the coding agents in the org's sandboxes
            list_agents(query: Query<AgentQuery>) -> List<Agent> {
                route: GET "/agents", tag: agents, reply: "Those that need a person, then the newest",
                who: Viewer, scope: Commands, by: agents.list_agents,
            }

            /// Start Claude Code or Codex in a sandbox
            ///
            /// Nothing is created unless the vault has the keys that it needs. With `wait_seconds`, it answers once
            /// the code is in place and every try has its sandbox, or the agent is not `working`.
            start_agent(request: Json<StartAgent>, key: IdempotencyKey, wait: Wait) -> List<Agent> {
                route: POST "/agents", tag: agents, reply: "One for each try so far",
                who: Controller, scope: Commands, by: agents.start_agent,
            }

            /// Get a sandbox's agent, or wait until it is no longer working
            get_agent(sb: Path<str>, wait: Wait) -> Json<Agent> {
                route: GET "/sandboxes/{sb}/agent", tag: agents, reply: "The agent",
                who: Viewer, scope: Commands, by: agents.get_agent,
            }

            /// Answer an agent's question, or add a prompt
            ///
            /// An agent that is working takes the prompt when its turn ends.
            prompt_agent(sb: Path<str>, request: Json<PromptAgent>) -> Json<Agent> {
                route: POST "/sandboxes/{sb}/agent/prompts", tag: agents, reply: "The agent",
                who: Controller, scope: Commands, by: agents.prompt_agent,
            }

            /// Start an agent's program with its conversation, unless that is running
            open_agent(sb: Path<str>) -> Json<Agent> {
                route: POST "/sandboxes/{sb}/agent/open", tag: agents, reply: "The agent, with its terminal",
                who: Controller, scope: Commands, by: agents.open_agent,
            }

            /// End an agent's program and all that it has started
            ///
            /// Its conversation goes on with the next prompt.
            stop_agent(sb: Path<str>) -> Json<Agent> {
                route: POST "/sandboxes/{sb}/agent/stop", tag: agents, reply: "The agent",
                who: Controller, scope: Commands, by: agents.stop_agent,
            }
        }
    };
}
