use anyhow::Result;
use clap::Subcommand;
use console::Style;
use pols_api::{EgressConnection, EgressPolicy, SandboxEgress, Verdict};
use pols_client::Client;

use crate::{
    format::{self, bytes},
    output::Output,
    table::{Cell, cell},
};

/// See and change what a sandbox may reach
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols egress get web
  pols egress set web 'github.com,*.example.com:443,@npm'
  pols egress connections web")]
pub enum Egress {
    /// Print a sandbox's policy
    Get {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
    },
    /// Replace a sandbox's policy, and close the connections that it no longer allows
    Set {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
        /// open, none, or hosts, address ranges and presets separated by commas
        policy: EgressPolicy,
    },
    /// List a sandbox's open and recent outgoing connections, newest first
    Connections {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
    },
}

impl Egress {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Get { sandbox } => show(&client.get_egress(&sandbox).await?, out),
            Self::Set { sandbox, policy } => {
                show(&client.set_egress(&sandbox, &pols_api::SetEgress { policy }).await?, out)
            }
            Self::Connections { sandbox } => out.list(
                &client.list_connections(&sandbox).await?,
                &format!("No connections of {sandbox} are on record."),
                ["TIME", "DESTINATION", "RESULT", "SENT", "RECEIVED", "DETAIL"],
                row,
            ),
        }
    }
}

fn show(egress: &SandboxEgress, out: Output) -> Result<()> {
    out.show(egress, || egress.policy.to_string())?;
    if let Some(ceiling) = &egress.ceiling {
        out.note(&format!("The org allows no more than {ceiling}."));
    }
    Ok(())
}

fn row(connection: &EgressConnection) -> [Cell; 6] {
    let result = match (connection.open, connection.attempts) {
        (true, _) => "open".to_owned(),
        (false, 0 | 1) => connection.verdict.to_string(),
        (false, attempts) => format!("{} {attempts} times", connection.verdict),
    };
    let colour = match connection.verdict {
        Verdict::Allowed => Style::new().green(),
        Verdict::Denied => Style::new().red(),
        Verdict::Failed => Style::new().yellow(),
    };
    let secrets =
        (!connection.secrets.is_empty()).then(|| format!("Was sent {}.", connection.secrets.join(", ")));
    [
        cell(format::moment(connection.at)).dim(),
        cell(format!("{}:{}", connection.host, connection.port)),
        cell(result).styled(colour),
        cell(bytes(connection.sent_bytes)),
        cell(bytes(connection.received_bytes)),
        cell(connection.reason.clone().or(secrets).unwrap_or_default()),
    ]
}
