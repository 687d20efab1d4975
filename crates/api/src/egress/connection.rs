use crate::Timestamp;

wire_enum! {
    pub enum Verdict {
        Allowed,
        /// The gateway refused it, or closed it when the rules changed.
        Denied,
        /// The rules allow it, but the destination could not be reached or verified.
        Failed,
    }
}

wire_enum! {
    pub enum Denial {
        /// The sandbox's policy does not list it. Adding the connection's `host` allows it.
        Policy,
        /// The org's ceiling does not list it.
        Ceiling,
        /// The address is the host's own or not public, and only the operator can open it.
        ClosedRange,
        /// The sandbox or the server has too many connections.
        Limit,
        /// It is neither TCP nor DNS.
        Protocol,
    }
}

wire! {
    /// A connection that a sandbox made or tried to make.
    pub struct EgressConnection {
        /// Grows with each connection, and starts again with the server.
        pub id: u64,
        /// When the last of its attempts began.
        pub at: Timestamp,
        /// The name that the sandbox looked up, or else the address.
        pub host: String,
        pub port: u16,
        /// The address that the gateway dialled, if it did.
        pub address: Option<String>,
        pub sent_bytes: u64,
        pub received_bytes: u64,
        pub verdict: Verdict,
        pub denial: Option<Denial>,
        /// Why it was denied or failed.
        pub reason: Option<String>,
        pub open: bool,
        /// Attempts that are refused in the same way share one record.
        pub attempts: u32,
        /// The names of the bound secrets that were put into its requests.
        pub secrets: Vec<String>,
    }
}
