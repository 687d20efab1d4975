//! The command line.

mod accounts;
mod doctor;
mod image;
mod pod;
mod serve;
mod web;

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use rustix::process::{Resource, Rlimit};

use crate::{
    assets, backup, data_folder, logging,
    privileges::require_root,
    settings::{FolderFlags, ServeFlags, Settings},
};

/// Linux sandboxes for AI agents, with a browser console.
#[derive(Parser)]
#[command(name = "pols-server", version)]
pub struct Arguments {
    #[command(flatten)]
    folders: FolderFlags,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the console, the API and the sandboxes
    Serve(Box<ServeFlags>),
    /// Make the first account, reading its password from stdin, and print an API key
    Bootstrap(accounts::BootstrapFlags),
    /// Set an account's password, read from stdin; turn its two-step login off and end its logins
    ResetPassword {
        /// The account's email address
        #[arg(long)]
        email: String,
    },
    /// Manage the images that sandboxes start from
    #[command(subcommand)]
    Image(image::Command),
    /// Check that this machine can run sandboxes, and that visitors can reach a running server
    Doctor(Box<ServeFlags>),
    /// Copy the database, keys, disks and their images into a new folder, while the server runs or not
    Backup {
        /// A folder that is empty or does not exist yet
        folder: PathBuf,
    },
    /// Fill an empty data folder from a backup
    Restore {
        /// The folder that `backup` made
        folder: PathBuf,
    },
    /// Print the licences of the software that pols includes
    Licences,
    /// Stop a data folder's sandboxes and release their mounts, loop devices and cgroups; keep the data
    Teardown,
    /// The unprivileged half of `serve`
    #[command(hide = true)]
    Web {
        #[arg(env = "POLS_WEB_SETTINGS")]
        settings: String,
    },
    /// What a sandbox's Pod runs
    #[command(hide = true)]
    Pod,
    /// The unprivileged half of `pod`
    #[command(hide = true)]
    PodAgent,
    /// The unprivileged part of `backup` and `restore`
    #[command(hide = true)]
    State { way: backup::state::Way },
    /// List every route, for the test that each is guarded
    #[command(hide = true)]
    Routes,
}

impl Arguments {
    pub fn settings(self) -> Result<Settings> {
        Ok(self.into_settings()?.0)
    }

    fn into_settings(self) -> Result<(Settings, Command)> {
        let Self { folders, mut command } = self;
        let settings = match &mut command {
            Command::Web { settings } => serde_json::from_str(settings)?,
            Command::Serve(flags) | Command::Doctor(flags) => {
                Settings::gather(folders, std::mem::take(flags))?
            }
            _ => Settings::gather(folders, ServeFlags::default())?,
        };
        Ok((settings, command))
    }

    pub fn run(self) -> Result<ExitCode> {
        // Anyone may ask, also if only root can read the settings.
        if matches!(self.command, Command::Licences) {
            return print_licences();
        }
        let (settings, command) = self.into_settings()?;
        logging::start(settings.log());
        // Every viewer, sandbox and disk takes a descriptor, and the usual soft limit is 1024.
        let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        match command {
            Command::Serve(_) => return serve::run(&settings),
            Command::Doctor(_) => return doctor::run(&settings),
            Command::Bootstrap(flags) => accounts::bootstrap(&settings, flags)?,
            Command::ResetPassword { email } => accounts::reset_password(&settings, &email)?,
            Command::Image(command) => image::run(&settings, command)?,
            Command::Backup { folder } => backup::back_up(&settings, &folder)?,
            Command::Restore { folder } => backup::restore(&settings, &folder)?,
            Command::Licences => return print_licences(),
            Command::Teardown => {
                require_root("teardown")?;
                data_folder::check(&settings.data_dir)?;
                block_on(pols_runtime::teardown(&settings.runtime_config()))?;
            }
            Command::Web { .. } => web::run(&settings)?,
            Command::Pod => return pod::run(&settings),
            Command::PodAgent => pod::run_agent()?,
            Command::State { way } => backup::state::run_child(&settings.data_dir, way)?,
            Command::Routes => {
                println!("{}", block_on(async { Ok(crate::host_router::route_list()) })?.join("\n"))
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print_licences() -> Result<ExitCode> {
    let notices = assets::find(assets::NOTICES).context("this build has no notices")?;
    // The reader may be `head`.
    let _ = std::io::stdout().write_all(notices.bytes);
    Ok(ExitCode::SUCCESS)
}

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // An image build that is under way must not hold up the exit; the next start clears it away.
    runtime.shutdown_background();
    result
}
