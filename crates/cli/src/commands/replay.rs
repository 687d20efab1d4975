use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Subcommand;
use pols_api::Timestamp;
use pols_client::Client;

use crate::{format, output::Output, parse, table::cell};

/// Get a sandbox's recordings, which outlive it
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols replay ls web
  pols replay frame web 2030-01-31T09:00:00Z screen.jpg
  pols replay cast web 1896080400000-trm-7k2m9x4qh0vd.cast shell.cast

Name a deleted sandbox by its id. The console plays recordings in step with the timeline.")]
pub enum Replay {
    /// List them, oldest first
    #[command(alias = "list")]
    Ls {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
    },
    /// Save the desktop as it was at a moment
    Frame {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
        /// A time in RFC 3339, or how long ago, such as 10m
        #[arg(value_parser = parse::moment)]
        at: Timestamp,
        /// A JPEG; - writes to standard output
        file: PathBuf,
    },
    /// Save a terminal's recording, which asciinema plays
    Cast {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
        /// The recording's id, from `pols replay ls`
        id: String,
        /// An asciicast; - writes to standard output
        file: PathBuf,
    },
}

impl Replay {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let (file, format, content) = match self {
            Self::Ls { sandbox } => {
                let headings = ["ID", "OF", "STARTED", "LENGTH", "SIZE"];
                return out.list(
                    &client.list_recordings(&sandbox).await?,
                    "Nothing is recorded.",
                    headings,
                    |one| {
                        let length = format::duration(one.ended_at.since(one.started_at));
                        [
                            cell(&one.id),
                            cell(&one.name),
                            cell(format::moment(one.started_at)),
                            cell(length),
                            cell(format::bytes(one.size_bytes)),
                        ]
                    },
                );
            }
            Self::Frame { sandbox, at, file } => {
                let none =
                    || format!("The desktop was not recorded at {at}. `pols replay ls` shows when it was.");
                (
                    file,
                    "jpeg",
                    client
                        .get_recorded_frame(&sandbox, &pols_api::FrameQuery { at })
                        .await?
                        .with_context(none)?,
                )
            }
            Self::Cast { sandbox, id, file } => {
                (file, "asciicast", client.get_recorded_terminal(&sandbox, &id).await?)
            }
        };
        out.save(&file, format, content.whole().await?.into()).await
    }
}
