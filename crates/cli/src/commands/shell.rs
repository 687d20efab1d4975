use std::{
    io::{IsTerminal, stdin},
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::Args;
use pols_api::{ExecRequest, OpenTerminal, Terminal};
use pols_client::Client;

use super::exec::execute;
use crate::{
    attach::{Ending, attend},
    output::{Output, say},
    stdio, tty,
};

/// Open a shell in a sandbox
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols shell web
  pols shell web --terminal build

The shell is one of the sandbox's terminals, so the console shows it, and it outlasts a restart of the
server. To leave it running, type Enter ~ . in turn.")]
pub struct Shell {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    /// Join the terminal with this name or id, or open one with this name
    #[arg(long, short, value_name = "NAME")]
    terminal: Option<String>,
}

impl Shell {
    pub async fn run(self, client: &Client, out: Output) -> Result<i32> {
        if !stdin().is_terminal() {
            ensure!(self.terminal.is_none(), "--terminal needs a terminal. For a script, use `pols exec`.");
            let request = ExecRequest { command: vec!["bash".into(), "-l".into()], ..ExecRequest::default() };
            return execute(client, &self.sandbox, &request, out).await;
        }
        let terminal = self.find_or_open(client).await?;
        let ending = tokio::select! {
            biased;
            code = stdio::termination()? => Ending::Signalled(code),
            ending = attend(client, &self.sandbox, &terminal.id) => ending?,
        };
        match ending {
            Ending::Exited(code) => Ok(code),
            Ending::Detached => {
                say(&format!(
                    "\nReturn to it with `pols shell {} --terminal {}`.",
                    self.sandbox, terminal.id
                ));
                Ok(0)
            }
            // Closing the window ends the shell, as with ssh, unless it was given a name to return to.
            Ending::Signalled(code) => {
                if self.terminal.is_none() {
                    let closing = client.close_terminal(&self.sandbox, &terminal.id);
                    tokio::time::timeout(Duration::from_secs(3), closing).await.ok();
                }
                Ok(code)
            }
        }
    }

    async fn find_or_open(&self, client: &Client) -> Result<Terminal> {
        if let Some(wanted) = &self.terminal {
            let mut terminals = client.list_terminals(&self.sandbox).await?.into_iter();
            if let Some(found) =
                terminals.find(|terminal| terminal.name == *wanted || terminal.id.as_str() == wanted)
            {
                return Ok(found);
            }
        }
        let name = self.terminal.clone().unwrap_or_else(|| "pols shell".into());
        Ok(client
            .open_terminal(&self.sandbox, &OpenTerminal { name: Some(name), size: Some(tty::size()) })
            .await?)
    }
}
