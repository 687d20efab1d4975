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

use std::{net::TcpListener, process::ExitCode};

use clap::Parser;
use pols_control::Control;
use pols_driver::Drivers;

use crate::{host_router::HostRouter, installer::Installer, listener::HttpListener};

/// The program `pols-server`.
pub fn run() -> ExitCode {
    if let Some(code) = pols_runtime::helper_main() {
        return code;
    }
    commands::Arguments::parse().run().unwrap_or_else(|error| {
        eprintln!("pols-server: {error:#}");
        ExitCode::FAILURE
    })
}

/// Serves plain HTTP within this process and without root, as the tests on the fake driver do. `arguments`
/// are a command line of `pols-server serve`. It goes on until the runtime ends.
pub async fn serve_with(
    arguments: Vec<String>,
    drivers: Drivers,
    listener: TcpListener,
) -> anyhow::Result<()> {
    let (settings, address) =
        (commands::Arguments::try_parse_from(&arguments)?.settings()?, listener.local_addr()?);
    let (options, state_dir) = (settings.control_options(address.port())?, settings.data_dir.join("state"));
    let installer = Installer::open(&options.site, arguments.first().map_or("", String::as_str).as_ref());
    let gateway = pols_gateway::Gateway::start(pols_gateway::Config {
        state_dir: state_dir.clone(),
        ..settings.gateway_config()?
    })?;
    let router = HostRouter::new(
        Control::start(&state_dir, options, drivers, gateway).await?,
        address,
        &settings,
        installer,
    );
    listener.set_nonblocking(true)?;
    tokio::spawn(HttpListener::new(router, None).serve(tokio::net::TcpListener::from_std(listener)?));
    Ok(())
}
