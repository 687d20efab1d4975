use anyhow::Result;
use clap::Args;
use console::Style;
use futures::{StreamExt, TryStreamExt, stream};
use pols_api::{Sandbox, SandboxOrder, SandboxQuery, SandboxStats, Status, WakeBlock};
use pols_client::Client;

use crate::{
    format::{self, bytes},
    labels::{ByLabels, labels_cell},
    output::{Output, print},
    parse,
    table::{Cell, Table, cell},
};

fn status(status: Status) -> Cell {
    cell(status).styled(match status {
        Status::Running => Style::new().green(),
        Status::Failed => Style::new().red(),
        Status::Stopped | Status::Deleted => Style::new().dim(),
        Status::Paused => Style::new().blue(),
        Status::Pausing
        | Status::Resuming
        | Status::Creating
        | Status::Starting
        | Status::Stopping
        | Status::Deleting => Style::new().yellow(),
    })
}

/// List sandboxes, newest first
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols ls
  pols ls --label job=42 --status running --mine
  pols ls --json | jq -r '.[].name'")]
pub struct Ls {
    /// Include deleted sandboxes
    #[arg(long, short)]
    all: bool,
    #[command(flatten)]
    labels: ByLabels,
    /// Only those in this state
    #[arg(long, value_parser = parse::one_of(Status::ALL, Status::as_str))]
    status: Option<Status>,
    /// Only your own
    #[arg(long)]
    mine: bool,
}

impl Ls {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let query = SandboxQuery {
            include_deleted: Some(self.all),
            label: self.labels.selector()?,
            status: self.status,
            mine: self.mine.then_some(true),
            ..SandboxQuery::default()
        };
        let is_narrowed = query.label.is_some() || self.status.is_some() || self.mine;
        out.list(
            &client.all_sandboxes(query).await?,
            if is_narrowed {
                "No sandbox matches."
            } else {
                "There are no sandboxes. Create one with `pols new`."
            },
            ["NAME", "STATUS", "SIZE", "OWNER", "CREATED", "ID", "LABELS"],
            |sandbox| {
                [
                    cell(&sandbox.name),
                    status(sandbox.status),
                    cell(sandbox.size),
                    cell(&sandbox.owner.name),
                    cell(format::ago(sandbox.created_at)),
                    cell(&sandbox.id).dim(),
                    labels_cell(&sandbox.labels),
                ]
            },
        )
    }
}

/// Show a sandbox
#[derive(Args)]
#[command(after_help = "Examples:\n  pols get web\n  pols get web --json | jq -r .status")]
pub struct Get {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
}

impl Get {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let sandbox = client.get_sandbox(&self.sandbox, 0).await?;
        out.show(&sandbox, || Table::facts(facts(client, &sandbox)).to_string())
    }
}

fn facts(client: &Client, sandbox: &Sandbox) -> Vec<(&'static str, Cell)> {
    let when = |at| cell(format!("{} ({})", format::moment(at), format::ago(at)));
    let (memory, disk) = (bytes(sandbox.memory_bytes), bytes(sandbox.disk_bytes));
    let mut facts = vec![
        ("Name", cell(&sandbox.name)),
        ("Id", cell(&sandbox.id)),
        ("Status", status(sandbox.status)),
        ("Since", when(sandbox.status_changed_at)),
    ];
    facts.extend((!sandbox.labels.is_empty()).then(|| ("Labels", labels_cell(&sandbox.labels))));
    facts.extend(sandbox.activity.as_ref().map(|last| {
        let when = if last.ongoing { "now".to_owned() } else { format::ago(last.at) };
        ("Activity", cell(format!("{} ({when})", last.what)))
    }));
    facts.extend(sandbox.held_memory_bytes.map(|held| ("Holds", cell(format!("{} of memory", bytes(held))))));
    facts.extend(
        (sandbox.wake_block == Some(WakeBlock::Person))
            .then(|| ("Held", cell("a person paused it, and resumes it in the console"))),
    );
    facts.extend(sandbox.restart_notice().map(|notice| ("Pending", cell(notice))));
    facts.extend(sandbox.last_error.as_ref().map(|error| ("Last error", cell(error))));
    facts.extend(sandbox.stop_reason.as_ref().map(|reason| ("Reason", cell(reason))));
    facts.extend(sandbox.origin.as_ref().map(|from| {
        let at = from.checkpoint.as_ref().map(|checkpoint| format!(" at {checkpoint}")).unwrap_or_default();
        ("Origin", cell(format!("{} {}{at}", from.kind, from.name)))
    }));
    facts.extend((!sandbox.automatic_checkpoints).then(|| ("Checkpoints", cell("only on request"))));
    facts.extend(sandbox.checkpoint_error.as_ref().map(|error| ("Checkpoints", cell(error))));
    facts.extend(sandbox.volumes.iter().map(|at| ("Volume", cell(format!("{} at {}", at.volume, at.path)))));
    facts.extend((!sandbox.secrets.is_empty()).then(|| ("Secrets", cell(sandbox.secrets.join(", ")))));
    facts.extend(sandbox.idle_pause_seconds.map(|limit| ("Idle pause", cell(format::exact_duration(limit)))));
    facts.extend(sandbox.idle_stop_seconds.map(|limit| ("Idle stop", cell(format::exact_duration(limit)))));
    facts.extend(sandbox.max_life_seconds.map(|limit| ("Maximum life", cell(format::exact_duration(limit)))));
    let end = if sandbox.ephemeral { "Deleted" } else { "Stops" };
    facts.extend(sandbox.stops_at.map(|at| (end, cell(format::until(at)))));
    facts.extend(sandbox.ephemeral.then(|| ("Ephemeral", cell("deleted, not stopped, at these limits"))));
    facts.extend(sandbox.no_root.then(|| ("Root", cell("none"))));
    facts.extend([
        ("Egress", cell(&sandbox.egress)),
        ("Image", cell(&sandbox.image)),
        ("Size", cell(format!("{} ({} CPUs, {memory} memory, {disk} disk)", sandbox.size, sandbox.cpus))),
        ("Screen", cell(sandbox.screen)),
        ("Isolation", cell(sandbox.isolation)),
        ("Runtime", cell(sandbox.runtime)),
        ("Owner", cell(&sandbox.owner.name)),
        ("Created", when(sandbox.created_at)),
        ("Console", cell(format!("{}/sandboxes/{}", client.server(), sandbox.id))),
    ]);
    facts
}

/// Show the CPU, memory and disk that one sandbox uses, or all that run
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols stats
  pols stats web --json   # with the last hour's samples")]
pub struct Stats {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: Option<String>,
}

impl Stats {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        const HEADINGS: [&str; 4] = ["NAME", "CPUS", "MEMORY", "DISK"];
        if let Some(sandbox) = &self.sandbox {
            let stats = client.get_sandbox_stats(sandbox).await?;
            return out.show(&stats, || Table::new(HEADINGS, [sandbox_row(sandbox, &stats)]).to_string());
        }
        let org = client.get_org_stats().await?;
        if out.json {
            return out.show(&org, String::new);
        }
        let query = SandboxQuery {
            status: Some(Status::Running),
            order: Some(SandboxOrder::Name),
            ..SandboxQuery::default()
        };
        let mut rows: Vec<_> = stream::iter(client.all_sandboxes(query).await?)
            .map(|sandbox| async move {
                client
                    .get_sandbox_stats(sandbox.id.as_str())
                    .await
                    .map(|stats| sandbox_row(&sandbox.name, &stats))
            })
            .buffered(8)
            .try_collect()
            .await?;
        let total = row(
            &format!("{} of {} running", org.running, org.sandboxes),
            Some((org.cpu_millicores, org.memory_bytes, org.disk_bytes)),
            (org.cpu_limit_millicores, org.memory_limit_bytes, org.disk_limit_bytes),
        );
        rows.push(total.map(|cell| cell.styled(Style::new().bold())));
        print(&Table::new(HEADINGS, rows).to_string())
    }
}

/// Thousandths of a CPU, and bytes of memory and disk.
type Amounts = (u32, u64, u64);

fn sandbox_row(name: &str, stats: &SandboxStats) -> [Cell; 4] {
    let used = stats.current.map(|sample| (sample.cpu_millicores, sample.memory_bytes, sample.disk_bytes));
    row(name, used, (stats.cpu_limit_millicores, stats.memory_limit_bytes, stats.disk_limit_bytes))
}

fn row(name: &str, used: Option<Amounts>, limit: Amounts) -> [Cell; 4] {
    let of = |used: Option<String>, limit| cell(format!("{} / {limit}", used.as_deref().unwrap_or("-")));
    [
        cell(name),
        of(used.map(|used| format!("{:.2}", f64::from(used.0) / 1000.0)), (limit.0 / 1000).to_string()),
        of(used.map(|used| bytes(used.1)), bytes(limit.1)),
        of(used.map(|used| bytes(used.2)), bytes(limit.2)),
    ]
}
