use crate::{LatestStep, SandboxId};

wire! {
    /// What an open page should read again.
    #[serde(tag = "type", rename_all = "snake_case")]
    pub enum Change {
        /// Its state, links, ports, listeners, terminals or watchers.
        Sandbox { id: SandboxId },
        /// A command, a file operation or computer input, which leaves all of that as it was.
        Work { id: SandboxId },
        /// These two hold their news, since every list that is open shows it and would otherwise read again.
        Step { id: SandboxId, step: LatestStep },
        ChangedFiles { id: SandboxId, count: u32, for_watchers: bool },
        /// There is a new sample of each running sandbox.
        Samples,
        Events,
        Image,
        /// Someone's logins.
        Logins,
        Templates,
        Volumes,
        Vault,
        /// Calls that wait for approval, or requests for help.
        Inbox,
        /// MCP clients, or the rules that bind them.
        Agents,
        /// The sandbox's timeline, the output of its commands, or who has control of it.
        Feed { id: SandboxId },
        /// The sandbox's outgoing connections.
        Network { id: SandboxId },
        /// Changes were missed, or people, their rights or their keys changed.
        Everything,
        /// Nothing. Lets a page tell a quiet connection from a dead one.
        Heartbeat,
    }
}
