//! What binds agents, what they wait for, and which are connected.

use crate::{ApprovalId, FileChange, Person, SandboxId, Timestamp};

/// The rules of a key that is made with "Ask before destructive".
pub const ASK_BEFORE_DESTRUCTIVE: &str = "ask class destructive";

wire_enum! {
    pub enum ApprovalStatus {
        Waiting,
        /// The same request now passes, once.
        Approved,
        Used,
        Denied,
        /// Nobody answered in time, which denies it.
        Expired,
        /// Its key has ended, its sandbox was deleted, or the agent inside no longer waits.
        Withdrawn,
    }
}

wire_enum! {
    pub enum McpTransport {
        Stdio,
        Http,
        /// The older HTTP+SSE transport.
        Sse,
    }
}

wire! {
    /// Rules are text, one to a line.
    pub struct ToolPolicy {
        pub org_rules: String,
        /// Those of the key that asks.
        pub key_rules: String,
        /// How long a call waits for a person.
        pub approval_seconds: u32,
    }

    #[serde(deny_unknown_fields)]
    pub struct SetOrgRules {
        /// One to a line. They replace all that the org has.
        pub rules: String,
        /// How long a call waits for a person. It stays as it is if it is left out.
        pub approval_seconds: Option<u32>,
    }

    #[serde(deny_unknown_fields)]
    pub struct SetKeyRules {
        /// One to a line. They replace all that the key has.
        pub rules: String,
    }

    #[serde(deny_unknown_fields)]
    pub struct SetWebhook {
        pub url: String,
    }

    /// Where the org hears that an agent is waiting for a person.
    pub struct Webhook {
        /// Null if the org has none.
        pub url: Option<String>,
        /// What its deliveries are signed with. Only the answer that sets it has it.
        pub secret: Option<String>,
    }

    /// A call that a rule has parked for a person.
    pub struct Approval {
        pub id: ApprovalId,
        pub status: ApprovalStatus,
        /// Such as `sandbox.delete`.
        pub operation: String,
        /// What it would do, in words, such as "Delete the volume data".
        pub summary: String,
        pub sandbox_id: Option<SandboxId>,
        pub sandbox_name: Option<String>,
        pub asked_by: String,
        /// The rule that asks.
        pub rule: String,
        /// Its method, path and query.
        pub request: String,
        /// Its body, whole. Empty once it is answered.
        pub arguments: String,
        /// The command among its arguments, as bash would take it.
        #[serde(default)]
        pub command: Option<String>,
        pub answered_by: Option<String>,
        pub created_at: Timestamp,
        pub expires_at: Timestamp,
    }

    /// A run of a command that waits for approval, in a fork that is thrown away. Only people see it.
    #[serde(tag = "status", rename_all = "snake_case")]
    pub enum Rehearsal {
        NotRun,
        Running,
        Done(Rehearsed),
        Failed { error: String },
    }

    pub struct Rehearsed {
        pub exit_code: i32,
        pub timed_out: bool,
        /// The start and the end of both streams, with credentials masked.
        pub output: String,
        pub changes: Vec<FileChange>,
        /// What it could not show, in sentences.
        pub notices: Vec<String>,
        /// Something has been written in the sandbox since it was forked.
        pub is_outdated: bool,
    }

    /// What an MCP server says of its client.
    #[serde(deny_unknown_fields)]
    pub struct McpClientReport {
        /// Tells two processes of one client apart.
        pub instance: String,
        pub name: String,
        pub version: String,
        pub transport: McpTransport,
        pub toolset: String,
        /// The tool that it has just called.
        pub tool: Option<String>,
        /// It has disconnected.
        #[serde(default)]
        pub gone: bool,
    }

    pub struct McpClient {
        /// As the client names itself.
        pub name: String,
        pub version: String,
        pub transport: McpTransport,
        pub toolset: String,
        pub key_name: String,
        pub owner: Person,
        pub connected_at: Timestamp,
        pub last_tool: Option<String>,
        pub last_call_at: Option<Timestamp>,
    }
}

#[macro_export]
macro_rules! agent_endpoints {
    ($declare:ident) => {
        $declare! {
            /// The rules that bind this key
            get_tool_policy() -> Json<ToolPolicy> {
                route: GET "/tool-policy", tag: agents, reply: "The org's and its own",
                who: Viewer, scope: Any, by: policies.tool_policy,
            }

            /// Replace the rules that bind every key of the org
            ///
            /// Nothing changes unless every line is a rule. The error names the first that is not.
            set_org_rules(request: Json<SetOrgRules>) -> Json<ToolPolicy> {
                route: PUT "/tool-policy", tag: agents, reply: "The rules as stored",
                who: Admin, scope: Manage, by: adapter,
            }

            /// Replace the rules of a key of this key's maker
            set_key_rules(key: Path<KeyId>, request: Json<SetKeyRules>) -> NoContent {
                route: PUT "/keys/{key}/rules", tag: agents, reply: "Stored",
                who: Viewer, scope: Manage, by: adapter,
            }

            /// Get the org's webhook
            get_webhook() -> Json<Webhook> {
                route: GET "/webhook", tag: agents, reply: "Its address",
                who: Admin, scope: Manage, by: adapter,
            }

            /// Set the org's webhook, with a new signing secret
            set_webhook(request: Json<SetWebhook>) -> Json<Webhook> {
                route: PUT "/webhook", tag: agents, reply: "Its address and its secret",
                who: Admin, scope: Manage, by: adapter,
            }

            /// Remove the org's webhook
            remove_webhook() -> NoContent {
                route: DELETE "/webhook", tag: agents, reply: "Removed",
                who: Admin, scope: Manage, by: adapter,
            }

            /// Send a test message to the org's webhook
            test_webhook() -> NoContent {
                route: POST "/webhook/test", tag: agents, reply: "It was accepted",
                who: Admin, scope: Manage, by: webhooks.test_webhook,
            }

            /// List this key's calls that wait for a person
            list_approvals() -> List<Approval> {
                route: GET "/approvals", tag: agents, reply: "Oldest first",
                who: Viewer, scope: Any, by: policies.list_approvals,
            }

            /// Get an approval, or wait for its answer
            ///
            /// Once it is no longer `waiting`, send the same request again: it passes, or says why not.
            get_approval(approval: Path<ApprovalId>, wait: Wait) -> Json<Approval> {
                route: GET "/approvals/{approval}", tag: agents, reply: "The approval",
                who: Viewer, scope: Any, by: policies.get_approval,
            }

            /// List the org's connected MCP clients
            list_mcp_clients() -> List<McpClient> {
                route: GET "/mcp-clients", tag: agents, reply: "In the order in which they connected",
                who: Viewer, scope: Records, by: mcp_clients.list_mcp_clients,
            }

            /// Say that an MCP client uses this key, as `pols mcp` does
            report_mcp_client(report: Json<McpClientReport>) -> NoContent {
                route: POST "/mcp-clients", tag: agents, reply: "Noted",
                who: Viewer, scope: Any, by: mcp_clients.report_mcp_client,
            }
        }
    };
}
