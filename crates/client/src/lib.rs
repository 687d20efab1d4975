//! The typed client of the pols REST API and its WebSockets.
//!
//! [`Client`] has a method for each endpoint that `pols_api::endpoint` declares. Names in replies about a
//! sandbox's files come from the sandbox: check them before using them on this machine.

mod approvals;
mod call;
mod endpoints;
mod error;
mod exec_stream;
mod inputs;
mod replies;
mod server_url;
mod socket;
mod terminals;
mod transport;
mod tunnels;

pub use error::{Error, Result};
pub use exec_stream::{ExecEvent, ExecInput, ExecOutput};
pub use replies::Download;
pub use server_url::ServerUrl;
pub use socket::Socket;
pub use terminals::{TerminalInput, TerminalOutput, TerminalUpdate};
pub use transport::Client;
pub use tunnels::{TunnelInput, TunnelOutput};
