use anyhow::Result;
use clap::Subcommand;
use pols_api::{AddService, Service, ServiceLogQuery, ServiceState};
use pols_client::Client;

use crate::{
    format,
    output::{Output, warn},
    stdio::Stream,
    table::cell,
};

const POLL_SECONDS: u64 = 15;

/// Keep commands running in a sandbox: at every boot, and again whenever they fail
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols service add web dev --cwd app -- npm run dev
  pols service ls web
  pols service logs web dev --follow
  pols service rm web dev

Forks and templates carry services. With `pols host web 3000 --wake`, a visit starts the sandbox and so the service.")]
pub enum Services {
    /// Add a service and start it
    Add {
        #[command(flatten)]
        which: Which,
        /// The folder that it runs in [default: /home/user]
        #[arg(long, value_name = "DIR")]
        cwd: Option<String>,
        /// The program and its arguments
        #[arg(value_name = "CMD", last = true, required = true)]
        command: Vec<String>,
    },
    /// List a sandbox's services and their states
    Ls {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
    },
    /// Print the end of what a service has printed since the sandbox booted
    Logs {
        #[command(flatten)]
        which: Which,
        /// Keep printing what it prints
        #[arg(long, short, conflicts_with = "json")]
        follow: bool,
    },
    /// End a service and start it again, with the sandbox's present variables
    Restart(Which),
    /// End a service and remove it
    Rm(Which),
}

#[derive(clap::Args)]
pub struct Which {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    /// The service's name: lowercase letters, digits and dashes
    name: String,
}

impl Services {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Add { which: Which { sandbox, name }, cwd, command } => announce(
                &sandbox,
                &client.add_service(&sandbox, &AddService { name, command, cwd }).await?,
                out,
            ),
            Self::Restart(Which { sandbox, name }) => {
                announce(&sandbox, &client.restart_service(&sandbox, &name).await?, out)
            }
            Self::Rm(Which { sandbox, name }) => {
                client.remove_service(&sandbox, &name).await?;
                out.note(&format!("The service {name} is removed."));
                Ok(())
            }
            Self::Ls { sandbox } => out.list(
                &client.list_services(&sandbox).await?,
                &format!("{sandbox} has no services. Add one with `pols service add {sandbox} NAME -- CMD`."),
                ["NAME", "STATE", "STARTED", "FAILURES", "COMMAND"],
                |service| {
                    let started = service.started_at.map_or("-".into(), format::ago);
                    let line =
                        shlex::try_join(service.command.iter().map(String::as_str)).unwrap_or_default();
                    [
                        cell(&service.name),
                        cell(service.state),
                        cell(started),
                        cell(service.failures),
                        cell(line),
                    ]
                },
            ),
            Self::Logs { which, follow } => logs(client, which, follow, out).await,
        }
    }
}

fn announce(sandbox: &str, service: &Service, out: Output) -> Result<()> {
    let Service { name, state, .. } = service;
    let next = match state {
        ServiceState::Stopped => "It starts when the sandbox does.".to_owned(),
        _ => format!("`pols service logs {sandbox} {name}` shows its output."),
    };
    out.done(service, &format!("The service {name} is {state}. {next}"))
}

async fn logs(client: &Client, Which { sandbox, name }: Which, follow: bool, out: Output) -> Result<()> {
    let mut query = ServiceLogQuery::default();
    loop {
        let piece = client.read_service_logs(&sandbox, &name, &query).await?;
        if out.json {
            return out.show(&piece, String::new);
        }
        if piece.skipped_bytes > 0 {
            warn(&format!("{} of earlier output is no longer kept.", format::bytes(piece.skipped_bytes)));
        }
        Stream::Stdout.write(piece.text.into()).await?;
        if !follow {
            return Ok(());
        }
        query = ServiceLogQuery { offset: Some(piece.next_offset), wait_seconds: Some(POLL_SECONDS) };
    }
}
