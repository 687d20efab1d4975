//! `pod`: what a sandbox's Pod runs. As in `serve`, a root process has the sandbox, and its child the network.

use std::{os::fd::AsFd, path::Path, process::ExitCode};

use anyhow::{Context, Result};
use pols_driver::Exit;
use pols_kubernetes::agent::{self, NODE_FOLDER, Orders};
use pols_runtime::{Config, Host, RuntimeClient};

use super::{block_on, serve::serve_child};
use crate::{privileges, settings::Settings};

pub fn run(settings: &Settings) -> Result<ExitCode> {
    // Outside a Pod this fails, before anything is mounted.
    Orders::read()?;
    let config = Config {
        data_dir: agent::data_dir(),
        image_dir: Path::new(NODE_FOLDER).join("images"),
        claims_dir: Some(agent::claims_dir()),
        ..settings.runtime_config()
    };
    host_sandbox(config).inspect_err(|error| drop(agent::record_exit(&Exit::Failed(format!("{error:#}")))))
}

fn host_sandbox(config: Config) -> Result<ExitCode> {
    pols_runtime::take_over_container()?;
    pols_runtime::enter_delegated_cgroup()?;
    // It holds the leases that keep the user ids of a node's sandboxes apart.
    let shared = Path::new(NODE_FOLDER).join("run");
    [&shared, Path::new("/run/pols")].into_iter().try_for_each(std::fs::create_dir_all)?;
    rustix::mount::mount_bind(shared, "/run/pols").context("cannot mount the node's folder")?;
    block_on(async {
        let exit = serve_child(Host::open(config.clone()).await?, "pod-agent", &[]).await?;
        pols_runtime::teardown(&config).await?;
        Ok(if exit.is_none_or(|status| status.success()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

pub fn run_agent() -> Result<()> {
    let (orders, runtime_socket) = (Orders::read()?, std::io::stdin().as_fd().try_clone_to_owned()?);
    privileges::become_server_user()?;
    block_on(async { agent::record_exit(&agent::serve(orders, RuntimeClient::new(runtime_socket)?).await?) })
}
