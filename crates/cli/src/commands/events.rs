use std::time::Duration;

use anyhow::Result;
use clap::Args;
use pols_api::{Event, EventKind, EventQuery, ExportFormat, StepCheckpoint, Timestamp, limits};
use pols_client::Client;

use super::lifecycle::Confirmation;
use crate::{
    format,
    labels::ByLabels,
    output::{Output, print, warn},
    parse,
    stdio::Stream,
    table::{Cell, Table, cell},
};

const HEADINGS: [&str; 6] = ["ID", "TIME", "SANDBOX", "OPERATION", "BY", "DETAIL"];

/// Show the timeline of a sandbox or of the whole org, oldest first
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols events web
  pols events --kind command --search pytest --since 2h
  pols events web --export csv > timeline.csv
  pols events --follow --json   # one object a line")]
pub struct Events {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: Option<String>,
    /// Keep printing events as they happen
    #[arg(long, short, conflicts_with_all = ["until", "export"])]
    follow: bool,
    /// How many of the latest events to show
    #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    #[command(flatten)]
    labels: ByLabels,
    /// Only events of this kind
    #[arg(long, value_parser = parse::one_of(EventKind::ALL, EventKind::as_str))]
    kind: Option<EventKind>,
    /// Only what API keys did, or with `false` all else
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    by_agent: Option<bool>,
    /// Only events whose operation, actor, detail or output holds this text
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// A time in RFC 3339, or how long ago, such as 2h
    #[arg(long, value_name = "WHEN", value_parser = parse::moment)]
    since: Option<Timestamp>,
    /// The same
    #[arg(long, value_name = "WHEN", value_parser = parse::moment)]
    until: Option<Timestamp>,
    /// Print all that match, in this format
    #[arg(long, value_name = "FORMAT", conflicts_with = "limit", value_parser = parse::one_of(ExportFormat::ALL, ExportFormat::as_str))]
    export: Option<ExportFormat>,
}

impl Events {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let Self { sandbox, follow, limit, labels, kind, by_agent, search, since, until, export } = self;
        let mut query = EventQuery {
            sandbox,
            label: labels.selector()?,
            kind,
            by_agent,
            search,
            since,
            until,
            ..EventQuery::default()
        };
        if let Some(format) = export {
            let mut file =
                client.export_events(&query, &pols_api::ExportQuery { format: Some(format) }).await?;
            while let Some(piece) = file.next().await? {
                Stream::Stdout.write(piece).await?;
            }
            return Ok(());
        }
        if !follow {
            return out.list(
                &latest(client, query, limit).await?,
                "There are no such events.",
                HEADINGS,
                row,
            );
        }
        // A name stops meaning this sandbox once it is deleted.
        if let Some(name) = &mut query.sandbox {
            *name = client.get_sandbox(name, 0).await?.id.to_string();
        }
        let mut events = latest(client, query.clone(), limit).await?;
        (query.oldest_first, query.limit) = (Some(true), Some(limits::PAGE_MAX_ITEMS));
        let (mut table, mut connected) = (Table::new(HEADINGS, []), true);
        loop {
            if let Some(newest) = events.last() {
                query.cursor = Some(newest.id.to_string());
                print(&if out.json {
                    events.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?.join("\n")
                } else {
                    table.continue_with(events.iter().map(row))
                })?;
            }
            if events.len() < limits::PAGE_MAX_ITEMS as usize {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            (events, connected) = match client.list_events(&query).await {
                Ok(page) => (page.items, true),
                Err(error) if error.is_transient() => {
                    if connected {
                        warn(&format!("{error} Trying again."));
                    }
                    (Vec::new(), false)
                }
                Err(error) => return Err(error.into()),
            };
        }
    }
}

/// Erase an event's text, as when it holds a credential (admins only)
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols events --search hunter2
  pols redact 4182

Who did what and when stays, and the redaction is recorded. A command's start and end are erased together.")]
pub struct Redact {
    /// The event's id, from `pols events`
    id: u64,
    #[command(flatten)]
    confirmation: Confirmation,
}

impl Redact {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        self.confirmation.ask(&format!("Erase the text of event {}?", self.id))?;
        client.redact_event(self.id).await?;
        out.note(&format!("Event {} is redacted.", self.id));
        Ok(())
    }
}

/// Up to `count` of the newest, oldest first.
async fn latest(client: &Client, mut query: EventQuery, count: u32) -> pols_client::Result<Vec<Event>> {
    let mut events = Vec::new();
    query.limit = Some(count.min(limits::PAGE_MAX_ITEMS));
    loop {
        let page = client.list_events(&query).await?;
        events.extend(page.items);
        query.cursor = page.next_cursor;
        if events.len() >= count as usize || query.cursor.is_none() {
            events.truncate(count as usize);
            events.reverse();
            return Ok(events);
        }
    }
}

fn row(event: &Event) -> [Cell; 6] {
    let exit = event.exit_code.map(|code| format!("exit {code}: ")).unwrap_or_default();
    let detail = if event.redacted { "(redacted)" } else { &event.detail };
    let folder = event.cwd.as_ref().map(|cwd| format!("{cwd}$ ")).unwrap_or_default();
    let input =
        event.stdin_bytes.map(|count| format!("  ({} on stdin)", format::bytes(count))).unwrap_or_default();
    let notices: String = event.notices.iter().map(|notice| format!("  {notice}")).collect();
    let checkpoint = match &event.checkpoint {
        None | Some(StepCheckpoint { steps: 0, .. }) => String::new(),
        Some(StepCheckpoint { id, steps: 1 }) => format!("  [{id}]"),
        Some(StepCheckpoint { id, steps }) => format!("  [{id}, shared by {steps} steps]"),
    };
    [
        cell(event.id).dim(),
        cell(format::moment(event.at)).dim(),
        cell(event.sandbox_name.as_deref().unwrap_or("-")),
        cell(&event.operation),
        cell(if event.reported { format!("reported by {}", event.actor) } else { event.actor.clone() }),
        cell([&exit, &folder, detail, &input, &notices, &checkpoint].concat()),
    ]
}
