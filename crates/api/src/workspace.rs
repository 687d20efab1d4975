//! Workspaces: sandboxes with no way to root that go when they are idle, and Embedenv's shapes for them.

use crate::{ExecRequest, SandboxId};

wire! {
    #[derive(Default, Copy)]
    #[serde(rename_all = "lowercase")]
    pub enum Language {
        #[default]
        #[serde(alias = "py", alias = "python3")]
        Python,
        #[serde(alias = "js", alias = "node", alias = "nodejs")]
        JavaScript,
        #[serde(alias = "sh", alias = "shell")]
        Bash,
    }

    pub struct WorkspaceCreated {
        pub ok: bool,
        pub sandbox_id: SandboxId,
        /// `building`. Code that is sent meanwhile waits.
        pub status: String,
        /// It needs no other credential, so treat it as a secret.
        pub ws_url: String,
        pub message: String,
    }

    #[serde(deny_unknown_fields)]
    pub struct ExecuteCode {
        pub sandbox_id: String,
        #[serde(default)]
        pub language: Language,
        pub code: String,
    }

    pub struct CodeResult {
        /// Whether it exited with zero.
        pub ok: bool,
        pub stdout: String,
        pub stderr: String,
        pub exit_code: i32,
        /// What is left of the org's monthly budget, in hundredths of its currency. 2147483647 with no budget.
        pub credits_remaining: u32,
    }

    /// A message to a workspace's `ws_url`. Text that is no JSON object is run by bash.
    pub struct RunCode {
        #[serde(default)]
        pub language: Language,
        pub code: String,
    }

    /// A message from a workspace's `ws_url`. Each run ends with `exit` or `error`.
    #[serde(tag = "type", rename_all = "snake_case")]
    pub enum CodeOutput {
        Stdout { data: String },
        Stderr { data: String },
        Exit { ok: bool, exit_code: i32, credits_remaining: u32 },
        Error { ok: bool, error: String },
    }
}

impl Language {
    pub fn command(self, code: String) -> ExecRequest {
        let [program, flag] = match self {
            Self::Python => ["python3", "-uc"],
            Self::JavaScript => ["node", "-e"],
            Self::Bash => ["bash", "-lc"],
        };
        ExecRequest { command: vec![program.into(), flag.into(), code], ..ExecRequest::default() }
    }
}

#[macro_export]
macro_rules! workspace_endpoints {
    ($declare:ident) => {
        $declare! {
            /// Get this key's own workspace, running, and make it if there is none
            open_workspace() -> Json<Sandbox> {
                route: POST "/workspace", tag: workspaces, reply: "The workspace",
                who: Member, scope: Sandboxes, by: workspaces.open_workspace,
                seconds: limits::WAIT_MAX_SECONDS,
            }
        }
    };
}
