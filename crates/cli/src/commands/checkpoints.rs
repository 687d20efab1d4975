//! Taking, listing and deleting checkpoints, and going back to one.

use anyhow::Result;
use clap::{Args, Subcommand};
use pols_api::{CreateCheckpoint, RestoreSandbox, restore_notices};
use pols_client::Client;

use super::lifecycle::{Confirmation, Waiting};
use crate::{
    format::{self, bytes, inert},
    output::Output,
    progress::Progress,
    table::cell,
};

/// Keep states of a sandbox's disk, to compare, restore or fork later
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  pols checkpoint new web before-upgrade
  pols checkpoint ls web
  pols checkpoint rm web before-upgrade

A checkpoint holds the disk with Docker's data, and no memory or volume. pols also takes one after each step that
writes. CP is a checkpoint's name or id, or `creation`.")]
pub enum Checkpoints {
    /// Take a checkpoint that stays until it is deleted, and print its id
    New {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
        /// Letters, digits, dots, dashes and underscores
        name: Option<String>,
    },
    /// List a sandbox's checkpoints, oldest first
    Ls {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
    },
    /// Delete a checkpoint
    Rm {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

#[derive(Args)]
pub struct Which {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    /// The checkpoint's name or id, or `creation`
    #[arg(value_name = "CP")]
    checkpoint: String,
}

impl Checkpoints {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::New { sandbox, name } => {
                let checkpoint = client.create_checkpoint(&sandbox, &CreateCheckpoint { name }).await?;
                out.show(&checkpoint, || inert(checkpoint.id.as_str()))?;
                out.note(&format!("`pols restore {sandbox} {}` goes back to it.", checkpoint.name_or_id()));
                Ok(())
            }
            Self::Ls { sandbox } => out.list(
                &client.list_checkpoints(&sandbox).await?,
                &format!("{sandbox} has no checkpoints. Take one with `pols checkpoint new {sandbox}`."),
                ["ID", "NAME", "TAKEN", "HOLDS", "WHY"],
                |checkpoint| {
                    [
                        cell(&checkpoint.id),
                        cell(checkpoint.name.as_deref().unwrap_or("-")),
                        cell(format::ago(checkpoint.created_at)),
                        cell(bytes(checkpoint.held_bytes)),
                        cell(checkpoint.summary()),
                    ]
                },
            ),
            Self::Rm { which: Which { sandbox, checkpoint }, confirmation } => {
                confirmation.ask(&format!("Delete the checkpoint {checkpoint} of {sandbox}?"))?;
                client.delete_checkpoint(&sandbox, &checkpoint).await?;
                out.note(&format!("The checkpoint {checkpoint} is deleted."));
                Ok(())
            }
        }
    }
}

/// Put a sandbox's disk, or some paths of it, back to a checkpoint
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols restore web before-upgrade
  pols restore web creation --yes
  pols restore web cpt-7k2m9x4qh0vd --path app/src --path app/package.json

It first takes a checkpoint, so it can be undone. The sandbox keeps its id, links, ports and timeline.")]
pub struct Restore {
    #[command(flatten)]
    which: Which,
    /// Only this file or folder, which ends no process; relative to /home/user
    #[arg(long, value_name = "P")]
    path: Vec<String>,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    waiting: Waiting,
}

impl Restore {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let Self { which: Which { sandbox, checkpoint }, path: paths, confirmation, waiting } = self;
        // By id from here on, so that what was confirmed is what changes.
        let sandbox = client.get_sandbox(&sandbox, 0).await?;
        let what = match paths.is_empty() {
            true => sandbox.name.clone(),
            false => format!("{} in {}", paths.join(", "), sandbox.name),
        };
        let notices = restore_notices(&sandbox, paths.is_empty()).join(" ");
        confirmation.ask(&format!("{notices} Restore {what} to {checkpoint}?"))?;

        let progress = Progress::spinner(&format!("Restoring {what}"));
        let request = RestoreSandbox { checkpoint, paths, paths_hex: Vec::new() };
        let mut restored = client.restore_sandbox(sandbox.id.as_str(), &request, 0).await?;
        drop(progress);
        let only: Vec<&str> = request.paths.iter().flat_map(|path| ["--path", path]).collect();
        let undo = [&["pols", "restore", &sandbox.name, restored.undo.id.as_str()], &only[..]].concat();
        let done = match restored.files {
            Some(0) => format!("Nothing in {what} differs from {}.", request.checkpoint),
            _ => {
                format!("Restored {what} to {}. `{}` undoes it.", request.checkpoint, shlex::try_join(undo)?)
            }
        };
        // Said before the wait, since the disk is restored even if the boot fails.
        out.note(&[done, restored.notices.join("\n")].join("\n"));
        if request.paths.is_empty() {
            restored.sandbox = waiting.finish(client, restored.sandbox).await?;
        }
        if out.json { out.show(&restored, String::new) } else { Ok(()) }
    }
}
