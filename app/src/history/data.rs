//! What History reads: one page of steps, the step that is shown, and the recordings of that time.

use pols_api::{Checkpoint, Event, Recording, TimelineSpan};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Past {
    /// Newest first, with each command once and without its output.
    pub steps: Vec<Event>,
    pub has_newer: bool,
    pub has_older: bool,
    /// The ids of the commands that have not ended.
    pub running: Vec<u64>,
    /// The one that the address asks for, or else the latest. Whole.
    pub shown: Option<Event>,
    pub span: TimelineSpan,
    /// Where the axis ends, in milliseconds since the epoch. Recordings go on after the last event.
    pub end: i64,
    /// Newest first.
    pub checkpoints: Vec<Checkpoint>,
    /// The recordings of terminals.
    pub casts: Vec<Recording>,
    pub has_desktop: bool,
    pub is_admin: bool,
}

#[cfg(feature = "ssr")]
pub async fn read(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    sandbox: &str,
    query: &str,
) -> pols_control::Result<Past> {
    use pols_api::{EventKind, EventQuery, RecordingKind, Timestamp, text::shortened};

    use crate::timeline::{self, step_id};
    const PAGE_STEPS: u32 = 100;
    const ROW_CHARS: usize = 200;
    let number =
        |name| crate::paths::query_value(query, name).parse::<u64>().ok().filter(|number| *number < 1 << 47);
    let filtered =
        EventQuery { limit: Some(PAGE_STEPS), ..timeline::asked(Some(sandbox.to_owned()), query)? };
    let list = |query| control.timeline.list_events(actor, query);
    let beyond = |id: u64, oldest_first, limit| EventQuery {
        cursor: Some(id.to_string()),
        oldest_first: Some(oldest_first),
        limit: Some(limit),
        ..filtered.clone()
    };

    let wanted = match (number("event"), number("at")) {
        (Some(id), _) => Some(control.timeline.merged_id(actor, sandbox, id).await?),
        (None, Some(at)) => {
            // Unmerged, so that a command is found while it ran.
            let until = Some(Timestamp::from(at as i64 + 1));
            let latest =
                EventQuery { until, cursor: None, limit: Some(1), merge_commands: None, ..filtered.clone() };
            Some(list(latest).await?.items.pop().map_or(0, |event| event.id))
        }
        (None, None) => None,
    };
    let is_wanted = |event: &&Event| wanted.is_some_and(|id| id == event.id || id == step_id(event));
    let mut page = list(filtered.clone()).await?;
    let mut has_newer = number("cursor").is_some();
    if let Some(id) = wanted.filter(|_| !page.items.iter().any(|event| is_wanted(&event))) {
        let newer = list(beyond(id, true, PAGE_STEPS / 2)).await?;
        page = list(beyond(id + 1, false, PAGE_STEPS / 2)).await?;
        has_newer = newer.next_cursor.is_some();
        page.items.splice(..0, newer.items.into_iter().rev());
    }
    let is_work = |event: &&Event| {
        matches!(event.kind, EventKind::Command | EventKind::File | EventKind::Computer | EventKind::Agent)
    };
    let mut shown = match wanted {
        Some(id) => page
            .items
            .iter()
            .find(is_wanted)
            .or(page.items.iter().find(|event| event.id < id))
            .or(page.items.last()),
        None => page
            .items
            .iter()
            .find(|event| event.checkpoint.is_some())
            .or(page.items.iter().find(is_work))
            .or(page.items.first()),
    }
    .cloned();
    let running = control.timeline.running_commands(actor, sandbox).await?;
    if let Some(shown) = &mut shown {
        let so_far = running.iter().find(|command| command.event_id == shown.id);
        shown.output = shown.output.take().or(so_far.map(|command| command.output.clone()));
    }

    let (span, recordings) = (
        control.timeline.span(actor, sandbox).await?,
        control.recordings.list_recordings(actor, sandbox).await?,
    );
    let last_change = recordings.iter().map(|recording| recording.ended_at.millis()).max();
    let end = span.end.max(last_change.unwrap_or(0)) + super::SETTLE_MILLIS;
    let from =
        page.items.last().filter(|_| page.next_cursor.is_some()).map_or(0, |oldest| oldest.at.millis());
    let to = page.items.first().filter(|_| has_newer).map_or(end, |newest| newest.at.millis());
    let is_cast = |one: &&Recording| {
        one.kind == RecordingKind::Terminal && one.ended_at.millis() >= from && one.started_at.millis() <= to
    };
    let row = |event: Event| Event {
        detail: shortened(&event.detail, ROW_CHARS),
        output: None,
        stdin: None,
        notices: Vec::new(),
        ..event
    };
    let mut checkpoints = control.checkpoints.list_checkpoints(actor, sandbox).await?;
    checkpoints.reverse();
    Ok(Past {
        has_newer,
        has_older: page.next_cursor.is_some(),
        steps: page.items.into_iter().map(row).collect(),
        running: running.iter().map(|command| command.event_id).collect(),
        shown,
        span,
        end,
        checkpoints,
        casts: recordings.iter().filter(is_cast).cloned().collect(),
        has_desktop: recordings.iter().any(|recording| recording.kind == RecordingKind::Desktop),
        is_admin: actor.may_redact(),
    })
}
