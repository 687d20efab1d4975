//! The timeline as a file, a page at a time.

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use pols_api::{Event, EventQuery, ExportFormat, Timestamp, limits};

use crate::{Actor, Error, Result, audit::timeline::Timeline, spreadsheet};

const COLUMNS: [&str; 16] = [
    "id",
    "at",
    "kind",
    "operation",
    "sandbox_id",
    "sandbox_name",
    "actor",
    "detail",
    "exit_code",
    "output",
    "cwd",
    "stdin_bytes",
    "stdin",
    "redacted",
    "notices",
    "reported",
];

impl Timeline {
    /// All that matches, oldest first. The stream fails, rather than ends, if it is cut short.
    pub async fn export_events(
        &self,
        actor: &Actor,
        query: EventQuery,
        format: ExportFormat,
    ) -> Result<BoxStream<'static, Result<Bytes>>> {
        let permit = self.permit_timeline(actor, &query).await?;
        let query = EventQuery {
            // A name stops meaning this sandbox once it is deleted.
            sandbox: permit.sandbox.as_ref().map(ToString::to_string),
            until: query.until.or(Some(Timestamp::now())),
            oldest_first: Some(true),
            limit: Some(limits::PAGE_MAX_ITEMS),
            ..query
        };
        let first = self.list_events(actor, query.clone()).await?;
        let start = encode(&first.items, format, true)?;
        let state = (
            self.clone(),
            actor.clone(),
            permit.watch_revocation()?,
            EventQuery { cursor: first.next_cursor, ..query },
        );
        let rest =
            futures::stream::try_unfold(state, move |(timeline, actor, mut ended, query)| async move {
                if query.cursor.is_none() {
                    return Ok(None);
                }
                let page = tokio::select! {
                    page = timeline.list_events(&actor, query.clone()) => page?,
                    reason = &mut ended => return Err(reason),
                };
                let next = EventQuery { cursor: page.next_cursor, ..query };
                Ok(Some((encode(&page.items, format, false)?, (timeline, actor, ended, next))))
            });
        Ok(futures::stream::iter([Ok(start)]).chain(rest).boxed())
    }
}

fn encode(events: &[Event], format: ExportFormat, is_start: bool) -> Result<Bytes> {
    let bytes = match format {
        ExportFormat::Csv => spreadsheet::rows(is_start.then_some(COLUMNS), events.iter().map(cells))?,
        ExportFormat::JsonLines => {
            let lines = events.iter().map(|event| serde_json::to_string(event).map(|line| line + "\n"));
            lines.collect::<Result<String, _>>().map_err(Error::internal)?.into()
        }
    };
    Ok(bytes.into())
}

fn cells(event: &Event) -> [String; 16] {
    let text = |text: &Option<String>| spreadsheet::text_cell(text.as_deref().unwrap_or_default());
    [
        event.id.to_string(),
        event.at.to_string(),
        event.kind.to_string(),
        event.operation.clone(),
        event.sandbox_id.as_ref().map(ToString::to_string).unwrap_or_default(),
        text(&event.sandbox_name),
        spreadsheet::text_cell(&event.actor),
        spreadsheet::text_cell(&event.detail),
        event.exit_code.map(|code| code.to_string()).unwrap_or_default(),
        text(&event.output),
        text(&event.cwd),
        event.stdin_bytes.map(|bytes| bytes.to_string()).unwrap_or_default(),
        text(&event.stdin),
        event.redacted.to_string(),
        spreadsheet::text_cell(&event.notices.join("\n")),
        event.reported.to_string(),
    ]
}
