//! What a replay plays: a stretch of the timeline, and the recordings of that time.

use leptos::prelude::*;
use pols_api::{Event, Recording};
use serde::{Deserialize, Serialize};

use crate::{
    error::Error,
    ui::{Done, Fields},
};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplayData {
    /// Oldest first.
    pub events: Vec<Event>,
    /// Those of terminals.
    pub casts: Vec<Recording>,
    pub has_desktop: bool,
    /// Like `end`, in milliseconds since the epoch.
    pub start: i64,
    pub end: i64,
    /// The first moment that has a picture.
    pub opens_at: i64,
    pub has_earlier: bool,
    pub has_later: bool,
    pub can_erase: bool,
}

#[server(prefix = "/fn", endpoint = "erase_recordings")]
pub async fn erase_recordings(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        control.recordings.erase_recordings(&actor, fields.text("sandbox")).await?;
        Ok(Done::saying("Erased the recordings."))
    })
    .await
}

/// Around the event that the address's `query` names, or else up to the latest.
#[cfg(feature = "ssr")]
pub async fn read(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    sandbox: &str,
    query: &str,
) -> pols_control::Result<ReplayData> {
    use pols_api::{EventQuery, Page, RecordingKind, Role};
    const EVENTS_EACH_WAY: u32 = 150;
    let page = |cursor: Option<u64>, oldest_first| {
        let (sandbox, cursor) = (Some(sandbox.to_owned()), cursor.map(|id| id.to_string()));
        let query = EventQuery {
            sandbox,
            cursor,
            oldest_first: Some(oldest_first),
            limit: Some(EVENTS_EACH_WAY),
            ..Default::default()
        };
        control.timeline.list_events(actor, query)
    };
    let focus = crate::paths::query_value(query, "event").parse::<u64>().ok().filter(|id| *id < 1 << 62);
    let earlier = page(focus.map(|id| id + 1), false).await?;
    let later = if focus.is_some() { page(focus, true).await? } else { Page::whole(Vec::new()) };
    let (has_earlier, has_later) = (earlier.next_cursor.is_some(), later.next_cursor.is_some());
    let mut events: Vec<Event> = earlier.items.into_iter().rev().chain(later.items).collect();
    events.sort_by_key(|event| event.at);

    let recordings = control.recordings.list_recordings(actor, sandbox).await?;
    let last_change = recordings.iter().map(|recording| recording.ended_at).max().filter(|_| !has_later);
    let start = events.first().map_or(0, |event| event.at.millis());
    let end = events.last().map(|event| event.at).max(last_change).map_or(0, |at| at.millis())
        + super::SETTLE_MILLIS;
    let is_cast = |one: &&Recording| {
        one.kind == RecordingKind::Terminal
            && one.ended_at.millis() >= start
            && one.started_at.millis() <= end
    };
    let pictures =
        recordings.iter().filter(|one| one.kind == RecordingKind::Desktop && one.ended_at.millis() >= start);
    let first_picture = pictures.map(|one| one.started_at.millis() + super::SETTLE_MILLIS).min();
    Ok(ReplayData {
        opens_at: first_picture.unwrap_or(start).min(end).max(start),
        events,
        casts: recordings.iter().filter(is_cast).cloned().collect(),
        has_desktop: recordings.iter().any(|recording| recording.kind == RecordingKind::Desktop),
        start,
        end,
        has_earlier,
        has_later,
        can_erase: control.accounts.identity(actor).await?.role >= Role::Admin,
    })
}
