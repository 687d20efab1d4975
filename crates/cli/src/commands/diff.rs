use std::io::{IsTerminal, stdout};

use anyhow::{Result, bail};
use clap::Args;
use console::Style;
use pols_api::{ChangeKind, DiffQuery, FileChange};
use pols_client::Client;

use crate::{
    format::inert,
    output::{Output, print, warn},
    stdio::Stream,
    table::{Cell, cell},
};

/// Show which files have changed since a sandbox was made, or between two checkpoints
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols diff web
  pols diff web --from before-upgrade --all
  pols diff web --from previous --to cpt-7k2m9x4qh0vd
  pols diff web --path app --patch | git apply

It works on running, paused and stopped sandboxes, and wakes none. CP is a checkpoint's name or id.")]
pub struct Diff {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    /// The earlier state, or `previous` for the checkpoint before --to [default: creation, or an agent's start]
    #[arg(long, value_name = "CP")]
    from: Option<String>,
    /// The later state [default: now]
    #[arg(long, value_name = "CP")]
    to: Option<String>,
    /// Only this folder or file; a patch's paths are relative to it [default: /, and /home/user for a patch]
    #[arg(long, value_name = "DIR")]
    path: Option<String>,
    /// Include each file of dependencies, caches, build output and logs
    #[arg(long)]
    all: bool,
    /// Print a patch for `git apply`
    #[arg(long, conflicts_with = "json")]
    patch: bool,
}

impl Diff {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let Self { sandbox, from, to, path, all, patch } = self;
        let query = DiffQuery { from, to, path, all: all.then_some(true), ..DiffQuery::default() };
        if patch {
            return print_patch(client, &sandbox, &query).await;
        }
        let diff = client.get_diff(&sandbox, &query).await?;
        out.list(&diff.items, "Nothing has changed.", ["CHANGE", "PATH", "LINES", "NOTE"], row)?;
        if diff.withheld_items > 0 {
            warn(&format!("Changes that are hidden from those who only watch: {}.", diff.withheld_items));
        }
        if !diff.complete {
            bail!("The comparison did not cover everything. Give --path to compare a smaller part.");
        }
        Ok(())
    }
}

fn row(change: &FileChange) -> [Cell; 4] {
    let kind = match (&change.folded, change.change) {
        (Some(_), _) => cell("folded").dim(),
        (None, ChangeKind::Added) => cell(change.change).styled(Style::new().green()),
        (None, ChangeKind::Deleted) => cell(change.change).styled(Style::new().red()),
        (None, ChangeKind::Modified | ChangeKind::Renamed) => {
            cell(change.change).styled(Style::new().yellow())
        }
    };
    [kind, cell(&change.path), cell(change.line_counts().unwrap_or_default()), cell(change.note()).dim()]
}

pub async fn print_patch(client: &Client, sandbox: &str, query: &DiffQuery) -> Result<()> {
    let mut patch = client.get_patch(sandbox, query).await?;
    if stdout().is_terminal() {
        return String::from_utf8_lossy(&patch.whole().await?)
            .lines()
            .try_for_each(|line| print(&coloured(line)));
    }
    while let Some(piece) = patch.next().await? {
        Stream::Stdout.write(piece).await?;
    }
    Ok(())
}

fn coloured(line: &str) -> String {
    let style = match line.as_bytes().first() {
        Some(b'+') => Style::new().green(),
        Some(b'-') => Style::new().red(),
        Some(b'@') => Style::new().cyan(),
        Some(b' ') => Style::new(),
        _ => Style::new().bold(),
    };
    style.apply_to(line.split('\t').map(inert).collect::<Vec<_>>().join("\t")).to_string()
}
