use anyhow::{Result, bail};
use clap::Subcommand;
use pols_api::{Command, CommandId, CommandInput, CommandQuery};
use pols_client::Client;

use crate::{
    format,
    output::{Output, print, warn},
    stdio::Stream,
    table::cell,
};

const POLL_SECONDS: u64 = 15;

/// List, read, answer and kill the commands that `pols exec --background` started
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols command ls web
  pols command logs web cmd-7k2m9x4qh0vd --follow
  pols command send web cmd-7k2m9x4qh0vd yes
  pols command kill web cmd-7k2m9x4qh0vd")]
pub enum Background {
    /// List a sandbox's background commands
    Ls {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
    },
    /// Print a command's output so far
    Logs {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
        /// The command's id, from `pols command ls`
        id: CommandId,
        /// Go on until the command ends, and exit with its exit code
        #[arg(long, short)]
        follow: bool,
    },
    /// Send a line to a command that was started with --open-stdin
    Send {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
        /// The command's id, from `pols command ls`
        id: CommandId,
        /// The line, without its end
        #[arg(required_unless_present = "close")]
        text: Option<String>,
        /// End the command's input afterwards
        #[arg(long)]
        close: bool,
    },
    /// Kill a command and all that it started
    Kill {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
        /// The command's id, from `pols command ls`
        id: CommandId,
    },
}

impl Background {
    pub async fn run(self, client: &Client, out: Output) -> Result<i32> {
        match self {
            Self::Ls { sandbox } => out.list(
                &client.list_commands(&sandbox).await?,
                &format!("{sandbox} has no background commands. Start one with `pols exec --background`."),
                ["ID", "STATE", "STARTED", "COMMAND"],
                |command| {
                    let started = format::ago(command.started_at);
                    [cell(&command.id), cell(state(command)), cell(started), cell(command.command.join(" "))]
                },
            )?,
            Self::Logs { sandbox, id, follow } => return logs(client, &sandbox, &id, follow, out).await,
            Self::Send { sandbox, id, text, close } => {
                let input = CommandInput {
                    text: text.map(|line| line + "\n").unwrap_or_default(),
                    close_stdin: close,
                };
                out.done(&client.send_to_command(&sandbox, &id, &input).await?, &format!("Sent to {id}."))?;
            }
            Self::Kill { sandbox, id } => {
                let command = client.kill_command(&sandbox, &id).await?;
                out.done(&command, &format!("{id} has ended: {}.", state(&command)))?;
            }
        }
        Ok(0)
    }
}

fn state(command: &Command) -> String {
    match command.exit_code {
        None if command.ended_at.is_some() => "cut off".into(),
        None => "running".into(),
        Some(_) if command.timed_out => "timed out".into(),
        Some(code) => format!("exit {code}"),
    }
}

async fn logs(client: &Client, sandbox: &str, id: &CommandId, follow: bool, out: Output) -> Result<i32> {
    let mut query = CommandQuery { wait_seconds: follow.then_some(POLL_SECONDS), ..CommandQuery::default() };
    loop {
        let polled = client.follow_command(sandbox, id, &query).await?;
        (query.stdout_offset, query.stderr_offset) =
            (Some(polled.stdout.next_offset), Some(polled.stderr.next_offset));
        // A short piece was all that there was. A chatty command might never give an empty one.
        let caught_up = polled.stdout.text.len().max(polled.stderr.text.len()) < 128 << 10;
        if out.json {
            print(&serde_json::to_string(&polled)?)?;
        } else {
            for (stream, piece) in [(Stream::Stdout, polled.stdout), (Stream::Stderr, polled.stderr)] {
                if piece.skipped_bytes > 0 {
                    warn(&format!(
                        "{} of earlier output is no longer kept.",
                        format::bytes(piece.skipped_bytes)
                    ));
                }
                stream.write_blocking(piece.text.as_bytes())?;
            }
            if polled.finished {
                super::exec::show_notices(&polled.command.notices);
            }
        }
        if follow && polled.finished && polled.command.exit_code.is_none() {
            bail!(
                "{id} was cut off, by a stop of its sandbox or a restart of pols-guest. It has no exit code."
            );
        }
        if polled.finished || (caught_up && !follow) {
            return Ok(polled.command.exit_code.filter(|_| follow).unwrap_or(0));
        }
    }
}
