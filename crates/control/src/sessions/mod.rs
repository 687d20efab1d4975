//! Work inside a running sandbox: commands, files, terminals, the desktop and tunnels.

pub(crate) mod background;
pub(crate) mod browser;
pub(crate) mod checkpoints;
pub(crate) mod computer;
pub(crate) mod desktop;
pub(crate) mod devtools;
pub(crate) mod exec;
pub(crate) mod exec_stream;
pub(crate) mod files;
mod services;
pub(crate) mod session;
pub(crate) mod system_commands;
pub(crate) mod takeover;
pub(crate) mod terminals;
pub(crate) mod tunnels;
