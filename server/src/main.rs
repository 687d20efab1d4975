//! The pols server: thin HTTP adapters over `pols_control`, and the commands that operate it.

mod api;
mod assets;
mod backup;
mod commands;
mod compat;
mod console;
mod data_folder;
mod download;
mod drain;
mod host_router;
mod installer;
mod listener;
mod logging;
mod mcp;
mod metrics;
mod plain_routes;
mod port_proxy;
mod privileges;
mod problem;
mod settings;
mod sockets;
mod sso;
mod tls;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    if let Some(code) = pols_runtime::helper_main() {
        return code;
    }
    commands::Arguments::parse().run().unwrap_or_else(|error| {
        eprintln!("pols-server: {error:#}");
        ExitCode::FAILURE
    })
}
