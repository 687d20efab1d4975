//! Who may do what, and what a request means.
//!
//! Pages, REST and WebSockets all call the services of [`Control`] with an [`Actor`]. A method gets a permit
//! for a row of the table in `authz/operations.rs`, checks its input, and commits its rows through that permit.
//! Whatever must follow from the rows is the supervisor's work.

// The areas. Each may use only those above it.
mod authz;

mod identity;

mod sharing;

mod system;

mod usage;

mod vault;

mod storage;

mod sandboxes;

mod sessions;

mod agents;

mod audit;

mod work;

// What any area may use.
mod admission;
mod browser_tokens;
mod checks;
mod detached;
mod large_input;
mod paging;
mod port_address;
mod services;
mod shell;
mod site;
mod spreadsheet;
mod validate;
mod wait_time;

pub use agents::McpRelay;
pub use authz::{
    actor::Actor,
    authenticate::Credential,
    rate_limits::{ConnectionSlot, RateLimit},
    revocation::Ended,
};
pub use browser_tokens::{BrowserToken, BrowserTokens};
pub use identity::{
    first_account::{NewAccount, bootstrap},
    keys::is_api_key,
    logins::{Browser, LoginStep},
    resets::reset_password,
    sso::{SsoIntent, SsoOutcome},
    users::NewMember,
};
pub use large_input::with_input_of;
pub use pols_channel::DEVTOOLS_PORT;
pub use pols_supervisor::{
    Error, Result,
    recording::Frame,
    video::{Video, VideoEvent},
};
pub use port_address::PortAddress;
pub use services::{Control, Options};
pub use sessions::{
    computer::{Outcome, Scale},
    desktop::DesktopSession,
    devtools::{DevToolsGate, DevToolsSession},
    exec_stream::{Attachment, ExecInput, ExecOutput, ExecSession},
    session::Session,
    takeover::{ControlConnection, moves::Move},
    terminals::{TerminalInput, TerminalOutput},
};
pub use sharing::{
    port_session::PortSession,
    port_visits::{PortVisitor, REDEEM_PATH},
};
pub use site::{Destination, Site};
pub use system::{
    health::ServerMetrics,
    reachability::{PROBE_PATH, ProbeResult, check_reach},
};
pub use usage::metering::usage_csv;
pub use wait_time::WaitTime;

/// Where a request came from. The server puts it in every request's extensions.
#[derive(Debug, Clone, Copy)]
pub struct ClientAddress(pub std::net::IpAddr);
