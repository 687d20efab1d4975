//! The MCP toolsets. They are written once, over the REST API, so a tool can do exactly what its key can,
//! whichever transport carries it.

mod browser;
mod call;
mod coding;
mod coerce;
mod compat;
mod content;

mod inside;
#[cfg(feature = "local")]
pub mod local;
mod page_text;
mod pols;
mod presence;
mod schema;
mod server;
mod tool;

pub use server::{Server, Toolset};
