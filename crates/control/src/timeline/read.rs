//! Pages of the timeline. Each is found through an index, however many events there are.

use futures::TryStreamExt;
use pols_api::{Event, EventKind, EventQuery, Feed, KeyId, Page, Point, Timestamp, UserId};
use sqlx::{FromRow, QueryBuilder, Sqlite};

use super::{BRIEF_CHARS, Restricted};
use crate::{
    Actor, Control, Error, Result,
    access::{Operation, Permit},
    store::{PageSize, parse_cursor},
};

const FEED_EVENTS: usize = 40;
const SEARCH_CHARS: usize = 200;
/// Commands are kept whole, so a page ends early once it holds this much of them.
const PAGE_DETAIL_BYTES: usize = 2 << 20;
const DETAIL: &str = "COALESCE(started.detail, e.detail)";
/// An event gets its id when it is written, which is at most this long after its time.
const WRITE_LAG_SECONDS: u64 = 60;

#[derive(FromRow)]
struct EventRow {
    id: u64,
    #[sqlx(try_from = "i64")]
    at: Timestamp,
    kind: String,
    operation: String,
    sandbox_id: Option<String>,
    sandbox_name: Option<String>,
    grant_id: Option<String>,
    actor: String,
    detail: String,
    exit_code: Option<i32>,
    output: Option<String>,
    x: Option<u32>,
    y: Option<u32>,
    cwd: Option<String>,
    stdin_bytes: Option<u64>,
    redacted: bool,
    owner_id: Option<String>,
    sealed_text: Option<String>,
}

/// A command's input can be a credential, so it is for those who could have run the command.
fn sees_input(actor: &Actor, owner: &UserId) -> bool {
    Operation::ReadCommands.check(actor, Some(owner)).is_ok() && !actor.is_denied(Operation::ReadCommands)
}

impl From<EventRow> for Event {
    fn from(row: EventRow) -> Self {
        Self {
            id: row.id,
            at: row.at,
            kind: row.kind.parse().unwrap_or(EventKind::Other),
            operation: row.operation,
            sandbox_id: row.sandbox_id.and_then(|id| id.parse().ok()),
            sandbox_name: row.sandbox_name,
            actor: row.actor,
            by_agent: row.grant_id.is_some_and(|id| id.parse::<KeyId>().is_ok()),
            detail: row.detail,
            cwd: row.cwd,
            stdin_bytes: row.stdin_bytes,
            stdin: None,
            redacted: row.redacted,
            exit_code: row.exit_code,
            output: row.output,
            point: row.x.zip(row.y).map(|(x, y)| Point { x, y }),
        }
    }
}

impl Control {
    pub async fn list_events(&self, actor: &Actor, query: EventQuery) -> Result<Page<Event>> {
        self.events(&self.permit_timeline(actor, &query).await?, &query, false).await
    }

    /// Whoever may watch the desktop sees what is done to it. The rest needs the timeline.
    pub async fn feed(&self, actor: &Actor, sandbox: &str) -> Result<Feed> {
        use EventKind::{Approval, Command, Computer, File, Takeover};
        let (permit, sandbox) = self.permit_on(actor, Operation::ReadFeed, sandbox).await?;
        let sees_all = Operation::ReadTimeline.check(actor, Some(&sandbox.owner_id)).is_ok();
        let kinds: &[_] =
            if sees_all { &[Computer, Takeover, Command, File, Approval] } else { &[Computer, Takeover] };
        let mut feed = Feed::default();
        for kind in kinds {
            let query = EventQuery { kind: Some(*kind), ..EventQuery::default() };
            feed.events.extend(self.events(&permit, &query, true).await?.items);
        }
        feed.events.sort_by_key(|event| std::cmp::Reverse(event.id));
        feed.events.truncate(FEED_EVENTS);
        if sees_all {
            feed.running = self.running_commands(&sandbox.id, sees_input(actor, &sandbox.owner_id));
        }
        Ok(feed)
    }

    pub(super) async fn permit_timeline<'a>(
        &'a self,
        actor: &'a Actor,
        query: &EventQuery,
    ) -> Result<Permit<'a>> {
        match &query.sandbox {
            Some(sandbox) => Ok(self.permit_on(actor, Operation::ReadTimeline, sandbox).await?.0),
            None => self.permit(actor, Operation::ReadTimeline),
        }
    }

    async fn events(&self, permit: &Permit<'_>, query: &EventQuery, brief: bool) -> Result<Page<Event>> {
        let size = PageSize::new(query.limit)?;
        let detail = match brief {
            true => format!(
                "substr({DETAIL}, 1, {BRIEF_CHARS}) || CASE WHEN length({DETAIL}) > {BRIEF_CHARS} THEN '…' ELSE '' END"
            ),
            false => DETAIL.to_owned(),
        };
        let mut sql = QueryBuilder::new(format!(
            "SELECT e.id, e.at, e.kind, e.operation, e.sandbox_id, e.grant_id, e.actor, e.exit_code, e.output, e.x, e.y,
                    e.stdin_bytes, {detail} AS detail, COALESCE(started.cwd, e.cwd) AS cwd,
                    COALESCE(started.redacted, e.redacted) AS redacted, s.name AS sandbox_name, s.owner_id, r.sealed_text
             FROM events e LEFT JOIN sandboxes s ON s.id = e.sandbox_id
             LEFT JOIN events started ON started.id = e.start_id LEFT JOIN restricted_texts r ON r.event_id = e.id
             WHERE "
        ));
        match &permit.sandbox {
            Some(id) => sql.push("e.sandbox_id = ").push_bind(id.as_str()),
            None => sql.push("e.org_id = ").push_bind(permit.actor.org.as_str()),
        };
        if let Some(kind) = query.kind {
            sql.push(" AND e.kind = ").push_bind(kind.as_str());
        }
        if let Some(by_agent) = query.by_agent {
            sql.push(" AND (COALESCE(e.grant_id, '') LIKE 'key-%') = ").push_bind(by_agent);
        }
        push_search(&mut sql, query.search.as_deref().unwrap_or_default().trim())?;

        let oldest_first = query.oldest_first == Some(true);
        let (mut after, mut before) = self.ids_between(query.since, query.until).await?;
        match parse_cursor::<i64>(query.cursor.as_deref())? {
            Some(cursor) if oldest_first => after = after.max(cursor),
            Some(cursor) => before = before.min(cursor),
            None => {}
        }
        sql.push(" AND e.id > ").push_bind(after).push(" AND e.id < ").push_bind(before);
        // The plus keeps SQLite from the index of times, which would have it sort every match.
        sql.push(" AND +e.at >= ").push_bind(query.since.map_or(0, Timestamp::millis));
        sql.push(" AND +e.at <= ").push_bind(query.until.map_or(i64::MAX, Timestamp::millis));
        sql.push(if oldest_first { " ORDER BY e.id LIMIT " } else { " ORDER BY e.id DESC LIMIT " });
        sql.push_bind(size.rows_to_fetch());
        let mut rows = sql.build_query_as::<EventRow>().fetch(self.store.read());
        let (mut items, mut bytes) = (Vec::<Event>::new(), 0);
        while let Some(row) = rows.try_next().await? {
            if bytes > PAGE_DETAIL_BYTES {
                return Ok(Page { next_cursor: items.last().map(|event| event.id.to_string()), items });
            }
            bytes += row.detail.len();
            items.push(self.event_seen_by(permit.actor, row));
        }
        Ok(size.page(items, |event| event.id.to_string()))
    }

    fn event_seen_by(&self, actor: &Actor, mut row: EventRow) -> Event {
        let mut restricted = || {
            let (sealed, owner) = (row.sealed_text.take()?, row.owner_id.take()?.parse().ok()?);
            let json = sees_input(actor, &owner)
                .then(|| self.keyring.try_unseal(&row.id.to_string(), &sealed))??;
            serde_json::from_slice(&json).ok()
        };
        match restricted() {
            Some(Restricted { stdin, output }) => {
                Event { stdin: Some(stdin), output: output.or(row.output.take()), ..row.into() }
            }
            None => row.into(),
        }
    }

    /// Two ids between which all events of that time lie.
    async fn ids_between(&self, since: Option<Timestamp>, until: Option<Timestamp>) -> Result<(i64, i64)> {
        let (mut after, mut before) = (None, None);
        if let Some(since) = since {
            let last = sqlx::query_scalar("SELECT id FROM events WHERE at < $1 ORDER BY at DESC LIMIT 1");
            after = last
                .bind(since.minus_seconds(WRITE_LAG_SECONDS).millis())
                .fetch_optional(self.store.read())
                .await?;
        }
        if let Some(until) = until {
            let first = sqlx::query_scalar("SELECT id FROM events WHERE at > $1 ORDER BY at LIMIT 1");
            before = first
                .bind(until.plus_seconds(WRITE_LAG_SECONDS).millis())
                .fetch_optional(self.store.read())
                .await?;
        }
        Ok((after.unwrap_or(0), before.unwrap_or(i64::MAX)))
    }
}

fn push_search(sql: &mut QueryBuilder<Sqlite>, text: &str) -> Result<()> {
    if text.chars().count() > SEARCH_CHARS || text.contains('\0') {
        return Err(Error::invalid(format!("A search can have {SEARCH_CHARS} characters, and no NUL.")));
    }
    if !text.is_empty() {
        let literal = text.replace('!', "!!").replace('%', "!%").replace('_', "!_");
        sql.push(format_args!(
            " AND e.operation || ' ' || e.actor || ' ' || {DETAIL} || ' ' || COALESCE(e.output, '') LIKE "
        ));
        sql.push_bind(format!("%{literal}%")).push(" ESCAPE '!'");
    }
    Ok(())
}
