use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use pols_api::{HostHeader, PortAccess, PublishPort};
use pols_client::Client;

use crate::{format::inert, output::Output, parse, table::cell};

/// Publish a sandbox's port at an address of its own
#[derive(Args)]
#[command(
    subcommand_negates_reqs = true,
    disable_help_subcommand = true,
    after_help = "\
Examples:
  pols host web 3000
  pols host web 3000 --org
  pols host web 3000 --public --wake
  pols host ls web
  pols host rm web 3000"
)]
#[command(
    override_usage = "pols host <SB> <PORT> [--org] [--public] [--wake] [--host-header=<NAME>]\n       pols host <COMMAND>"
)]
pub struct Host {
    #[command(subcommand)]
    command: Option<Manage>,
    /// The sandbox's name or id
    #[arg(value_name = "SB", required = true)]
    sandbox: Option<String>,
    /// The port that the app listens on, inside the sandbox
    #[arg(required = true, value_parser = parse::port)]
    port: Option<u16>,
    /// Let everyone in the org use it, viewers included
    #[arg(long, conflicts_with = "public")]
    org: bool,
    /// Let anyone who can reach the server open it, with no login
    #[arg(long)]
    public: bool,
    /// Let any visit wake the sandbox, even a stranger's, and start it if it is stopped
    #[arg(long)]
    wake: bool,
    /// The name that the app is told it has; auto gives the public one, or localhost if the app refuses that
    #[arg(long, value_name = "NAME", value_parser = parse::one_of(HostHeader::ALL, HostHeader::as_str))]
    host_header: Option<HostHeader>,
}

#[derive(Subcommand)]
enum Manage {
    /// List a sandbox's published ports
    Ls {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
    },
    /// Stop publishing a port
    Rm {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
        /// The port inside the sandbox
        #[arg(value_parser = parse::port)]
        port: u16,
    },
}

impl Host {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let Self { org, public, wake, host_header, .. } = self;
        let has_flags = org || public || wake || host_header.is_some();
        match (self.command, self.sandbox, self.port) {
            (None, Some(sandbox), Some(port)) => {
                let port = client
                    .publish_port(&sandbox, &PublishPort { port, org, public, wake, host_header })
                    .await?;
                out.show(&port, || inert(&port.url))?;
                let access = port.access();
                let wider = if access == PortAccess::Private {
                    " Add --org or --public to open it wider."
                } else {
                    ""
                };
                let wakes = if port.wake { " A visit wakes or starts the sandbox." } else { "" };
                out.note(&format!("It is open to {}.{wider}{wakes}", access.audience()));
                Ok(())
            }
            (Some(Manage::Ls { sandbox }), None, None) if !has_flags => out.list(
                &client.list_ports(&sandbox).await?,
                &format!("{sandbox} has no published ports. Publish one with `pols host {sandbox} PORT`."),
                ["PORT", "ACCESS", "URL", "HOST HEADER", "WAKES"],
                |port| {
                    [
                        cell(port.port),
                        cell(port.access()),
                        cell(&port.url),
                        cell(port.host_header),
                        cell(if port.wake { "yes" } else { "no" }),
                    ]
                },
            ),
            (Some(Manage::Rm { sandbox, port }), None, None) if !has_flags => {
                client.unpublish_port(&sandbox, port).await?;
                out.note(&format!("Port {port} of {sandbox} is no longer published."));
                Ok(())
            }
            _ => bail!(
                "Use `pols host SB PORT [--org | --public]`, `pols host ls SB` or `pols host rm SB PORT`."
            ),
        }
    }
}

/// List the ports on which something in a sandbox listens
#[derive(Args)]
#[command(after_help = "Examples:\n  pols ports web")]
pub struct Listening {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
}

impl Listening {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let (listeners, published) =
            tokio::try_join!(client.list_listeners(&self.sandbox), client.list_ports(&self.sandbox))?;
        out.list(
            &listeners,
            "Nothing is listening, or the sandbox is not running.",
            ["PORT", "PROCESS", "PUBLISHED AT"],
            |listener| {
                let port = published.iter().find(|port| port.port == listener.port);
                [cell(listener.port), cell(&listener.process), cell(port.map_or("-", |port| &port.url))]
            },
        )
    }
}
