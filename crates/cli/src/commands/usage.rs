use anyhow::Result;
use clap::Args;
use console::Style;
use pols_api::UsageQuery;
use pols_client::Client;

use crate::{
    format::{bytes, exact_duration, money},
    labels::ByLabels,
    output::Output,
    stdio::Stream,
    table::{Table, cell},
};

/// Show a month's running time and its cost
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols usage
  pols usage --month 2030-01 --csv > january.csv")]
pub struct Usage {
    /// A month in UTC [default: this one]
    #[arg(long, value_name = "YYYY-MM")]
    month: Option<String>,
    #[command(flatten)]
    labels: ByLabels,
    /// Print it for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

impl Usage {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let query = UsageQuery { month: self.month, label: self.labels.selector()? };
        if self.csv {
            return Stream::Stdout.write_blocking(&client.export_usage(&query).await?.whole().await?);
        }
        let usage = client.get_usage(&query).await?;
        // The total is the widest amount, and the others line up with its decimal point.
        let width = money(usage.cost_micros).len();
        let cost = |micros| cell(format!("{:>width$} {}", money(micros), usage.currency));
        let rows = usage.sandboxes.iter().map(|used| {
            let running = cell(exact_duration(used.running_seconds));
            [
                cell(&used.name),
                cell(used.size),
                cell(&used.owner.name),
                running,
                cell(exact_duration(used.paused_seconds)),
                cell(bytes(used.checkpoint_bytes)),
                cost(used.cost_micros),
            ]
        });
        let running = cell(exact_duration(usage.running_seconds));
        let total = [
            cell(format!("Total for {}", usage.month)),
            cell(""),
            cell(""),
            running,
            cell(exact_duration(usage.sandboxes.iter().map(|used| used.paused_seconds).sum())),
            cell(bytes(usage.sandboxes.iter().map(|used| used.checkpoint_bytes).sum())),
            cost(usage.cost_micros),
        ];
        let rows = rows.chain([total.map(|cell| cell.styled(Style::new().bold()))]);
        out.show(&usage, || {
            Table::new(["SANDBOX", "SIZE", "OWNER", "RUNNING", "PAUSED", "CHECKPOINTS", "COST"], rows)
                .to_string()
        })
    }
}
