//! Pages of the timeline.

use std::collections::HashMap;

use futures::TryStreamExt;
use pols_api::{
    Event, EventKind, KeyId, OrgId, Page, Point, SandboxId, Selector, StepCheckpoint, Timestamp, UserId,
    operations_titled,
};
use sqlx::{FromRow, QueryBuilder};

use super::{BRIEF_CHARS, search_index::SEARCHED_TEXT};
use crate::{Db, Result, Store, checkpoints::IS_STEP, events::Restricted, sandboxes::labels};

/// Commands are kept whole, so a page ends early once it holds this much of them.
const PAGE_DETAIL_BYTES: usize = 2 << 20;
const STEP_EVENTS: u32 = 500;
/// A search finds the events of this many sandboxes by their name, the newest first.
const NAMED_SANDBOXES: u32 = 100;
const DETAIL: &str = "COALESCE(started.detail, e.detail)";
/// An event gets its id when it is written, which is at most this long after its time.
const WRITE_LAG_SECONDS: u64 = 60;

pub struct Filter<'a> {
    pub org: &'a OrgId,
    /// Must be one of the org's.
    pub sandbox: Option<&'a SandboxId>,
    pub label: Option<&'a Selector>,
    pub kind: Option<EventKind>,
    pub by_agent: Option<bool>,
    pub merge_commands: bool,
    pub search: &'a str,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub oldest_first: bool,
    /// The last id of the page before.
    pub cursor: Option<i64>,
    pub limit: u32,
    /// Cuts each detail after `BRIEF_CHARS`.
    pub brief: bool,
}

#[derive(FromRow)]
pub struct EventRow {
    id: u64,
    at: Timestamp,
    kind: EventKind,
    operation: String,
    sandbox_id: Option<SandboxId>,
    sandbox_name: Option<String>,
    grant_id: Option<String>,
    actor: String,
    detail: String,
    start_id: Option<u64>,
    started_at: Option<Timestamp>,
    exit_code: Option<i32>,
    output: Option<String>,
    notices: String,
    x: Option<u32>,
    y: Option<u32>,
    cwd: Option<String>,
    stdin_bytes: Option<u64>,
    redacted: bool,
    reported: bool,
    owner_id: Option<UserId>,
    sealed_text: Option<String>,
    #[sqlx(json(nullable))]
    checkpoint: Option<StepCheckpoint>,
}

impl EventRow {
    /// `sees_restricted` is asked, with the owner of the event's sandbox, if the event has a restricted part.
    pub fn into_event(self, store: &Store, sees_restricted: impl FnOnce(&UserId) -> bool) -> Event {
        let sealed = self.sealed_text.filter(|_| self.owner_id.as_ref().is_some_and(sees_restricted));
        let json = sealed.and_then(|sealed| store.keyring().try_unseal(&self.id.to_string(), &sealed));
        let restricted: Option<Restricted> = json.and_then(|json| serde_json::from_slice(&json).ok());
        let (stdin, output) = restricted.map(|restricted| (restricted.stdin, restricted.output)).unzip();
        Event {
            id: self.id,
            at: self.at,
            kind: self.kind,
            operation: self.operation,
            sandbox_id: self.sandbox_id,
            sandbox_name: self.sandbox_name,
            actor: self.actor,
            by_agent: self
                .grant_id
                .is_some_and(|id| id.parse::<KeyId>().is_ok() || id.parse::<SandboxId>().is_ok()),
            reported: self.reported,
            detail: self.detail,
            cwd: self.cwd,
            stdin_bytes: self.stdin_bytes,
            stdin,
            redacted: self.redacted,
            start_id: self.start_id,
            started_at: self.started_at,
            exit_code: self.exit_code,
            output: output.flatten().or(self.output),
            notices: self.notices.lines().map(String::from).collect(),
            point: self.x.zip(self.y).map(|(x, y)| Point { x, y }),
            checkpoint: self.checkpoint,
        }
    }
}

/// A search goes in short steps, so that it ends when it is dropped, and searches take turns.
pub async fn list(db: &mut Db, filter: &Filter<'_>) -> Result<Page<EventRow>> {
    let mut range = ids_between(db, filter).await?;
    let mut page = PageSoFar::default();
    if filter.search.is_empty() {
        add_rows(db, filter, range, None, &mut page).await?;
    }
    let (store, named) = (db.store.clone(), Named::read(db, filter).await?);
    while !filter.search.is_empty() && !page.is_full {
        let _guard = store.0.search.lock().await;
        let Some(step) = next_step(db, filter, &named, range).await? else { break };
        add_rows(db, filter, range, Some((&step.ids, &named)), &mut page).await?;
        range = if filter.oldest_first { (step.last, range.1) } else { (range.0, step.last) };
    }
    let next_cursor = page.items.last().filter(|_| page.is_full).map(|event| event.id.to_string());
    Ok(Page { items: page.items, next_cursor })
}

#[derive(Default)]
struct PageSoFar {
    items: Vec<EventRow>,
    detail_bytes: usize,
    /// Another event has been found that does not fit.
    is_full: bool,
}

/// What a search finds by words that the timeline shows and does not store.
#[derive(Default)]
struct Named {
    operations: Vec<&'static str>,
    sandboxes: Vec<SandboxId>,
}

impl Named {
    async fn read(db: &mut Db, filter: &Filter<'_>) -> Result<Self> {
        if filter.search.is_empty() {
            return Ok(Self::default());
        }
        let select = "SELECT id FROM sandboxes WHERE org_id = $1 AND instr(name, $2) > 0 ORDER BY serial DESC LIMIT $3";
        let sandboxes = match filter.sandbox {
            Some(_) => Vec::new(),
            None => {
                db.values(sql!(select, filter.org, filter.search.to_lowercase(), NAMED_SANDBOXES)).await?
            }
        };
        Ok(Self { operations: operations_titled(filter.search), sandboxes })
    }
}

/// The events that a search looks at next.
struct Step {
    ids: Vec<i64>,
    /// No others up to this id can match.
    last: i64,
}

async fn next_step(
    db: &mut Db,
    filter: &Filter<'_>,
    named: &Named,
    (after, before): (i64, i64),
) -> Result<Option<Step>> {
    let order = if filter.oldest_first { "ASC" } else { "DESC" };
    let (column, owner) =
        filter.sandbox.map_or(("org_id", filter.org.as_str()), |id| ("sandbox_id", id.as_str()));
    let select = sql!(
        [
            "SELECT id FROM events WHERE ",
            column,
            " = $1 AND id > $2 AND id < $3 ORDER BY id ",
            order,
            " LIMIT $4"
        ],
        owner,
        after,
        before,
        STEP_EVENTS
    );
    let ids: Vec<i64> = db.values(select).await?;
    let (Some(&first), Some(&last)) = (ids.first(), ids.last()) else { return Ok(None) };
    let range = if filter.oldest_first { (first - 1, before) } else { (after, first + 1) };
    let texts = [&[filter.search], &named.operations[..]].concat();
    let found = match ids.len() == STEP_EVENTS as usize {
        true => db.store.0.search.candidates(&texts, first, range, order, STEP_EVENTS).await,
        false => None,
    };
    let Some((mut ids, indexed)) = found else { return Ok(Some(Step { ids, last })) };
    for sandbox in &named.sandboxes {
        let select = "SELECT id FROM events WHERE sandbox_id = $1 AND id > $2 AND id < $3 ORDER BY id ";
        let end = range.1.min(indexed + 1);
        ids.extend(
            db.values::<i64>(sql!([select, order, " LIMIT $4"], sandbox, range.0, end, STEP_EVENTS)).await?,
        );
    }
    ids.sort_by_key(|id| if filter.oldest_first { *id } else { -id });
    ids.dedup();
    ids.truncate(STEP_EVENTS as usize);
    let last = match ids.get(STEP_EVENTS as usize - 1) {
        Some(last) => *last,
        None if filter.oldest_first => indexed,
        None => after,
    };
    Ok(Some(Step { ids, last }))
}

async fn add_rows(
    db: &mut Db,
    filter: &Filter<'_>,
    (after, before): (i64, i64),
    among: Option<(&[i64], &Named)>,
    page: &mut PageSoFar,
) -> Result<()> {
    let detail = match filter.brief {
        true => format!(
            "substr({DETAIL}, 1, {BRIEF_CHARS}) || CASE WHEN length({DETAIL}) > {BRIEF_CHARS} THEN '…' ELSE '' END"
        ),
        false => DETAIL.to_owned(),
    };
    let mut sql = QueryBuilder::new(format!(
        "SELECT e.id, e.at, e.kind, e.operation, e.sandbox_id, e.grant_id, e.actor, e.exit_code, e.output, e.x, e.y,
             e.stdin_bytes, e.reported, e.start_id, started.at AS started_at, {detail} AS detail, COALESCE(started.cwd, e.cwd) AS cwd,
             CASE WHEN started.id IS NULL THEN '' ELSE e.detail END AS notices,
             COALESCE(started.redacted, e.redacted) AS redacted, s.name AS sandbox_name, s.owner_id, r.sealed_text,
             CASE WHEN {IS_STEP} THEN (
                 SELECT json_object('id', c.id, 'steps', CASE WHEN e.id <= c.last_event THEN c.steps ELSE 0 END)
                 FROM checkpoints c WHERE c.sandbox_id = e.sandbox_id AND c.unchanged_until >= e.id AND c.after_event < e.id
                 ORDER BY c.unchanged_until LIMIT 1
             ) END AS checkpoint
         FROM events e LEFT JOIN sandboxes s ON s.id = e.sandbox_id LEFT JOIN events started ON started.id = e.start_id
         LEFT JOIN restricted_texts r ON r.event_id = e.id WHERE "
    ));
    if let Some((ids, _)) = among {
        // The plus keeps SQLite from the owner's index, which holds far more than these.
        sql.push("e.id IN (SELECT value FROM json_each(")
            .push_bind(serde_json::to_string(ids)?)
            .push(")) AND +");
    }
    match filter.sandbox {
        Some(id) => sql.push("e.sandbox_id = ").push_bind(id),
        None => sql.push("e.org_id = ").push_bind(filter.org),
    };
    if let Some(selector) = filter.label {
        sql.push(" AND e.sandbox_id IN (SELECT s.id FROM ");
        labels::push_selected(db, &mut sql, filter.org, selector, true).await?;
        sql.push(")");
    }
    if let Some(kind) = filter.kind {
        sql.push(" AND e.kind = ").push_bind(kind);
    }
    if let Some(by_agent) = filter.by_agent {
        sql.push(" AND (substr(COALESCE(e.grant_id, ''), 1, 4) IN ('key-', 'sbx-')) = ").push_bind(by_agent);
    }
    if filter.merge_commands {
        sql.push(" AND NOT EXISTS (SELECT 1 FROM events ended WHERE ended.start_id = e.id)");
    }
    if let Some((_, named)) = among {
        let literal = filter.search.replace('!', "!!").replace('%', "!%").replace('_', "!_");
        sql.push(format_args!(" AND ({SEARCHED_TEXT} LIKE "));
        sql.push_bind(format!("%{literal}%"))
            .push(" ESCAPE '!' OR +e.operation IN (SELECT value FROM json_each(");
        sql.push_bind(serde_json::to_string(&named.operations)?);
        sql.push(")) OR +e.sandbox_id IN (SELECT value FROM json_each(");
        sql.push_bind(serde_json::to_string(&named.sandboxes)?).push(")))");
    }
    let id = if among.is_some() { "+e.id" } else { "e.id" };
    sql.push(format_args!(" AND {id} > "))
        .push_bind(after)
        .push(format_args!(" AND {id} < "))
        .push_bind(before);
    // The plus keeps SQLite from the index of times, which would have it sort every match.
    sql.push(" AND +e.at >= ").push_bind(filter.since.map_or(0, Timestamp::millis));
    sql.push(" AND +e.at <= ").push_bind(filter.until.map_or(i64::MAX, Timestamp::millis));
    sql.push(if filter.oldest_first { " ORDER BY e.id LIMIT " } else { " ORDER BY e.id DESC LIMIT " });
    sql.push_bind(filter.limit + 1);

    let mut rows = db.rows(sql.build());
    while let Some(row) = rows.try_next().await? {
        page.is_full = page.detail_bytes > PAGE_DETAIL_BYTES || page.items.len() == filter.limit as usize;
        if page.is_full {
            break;
        }
        let row = EventRow::from_row(&row)?;
        page.detail_bytes += row.detail.len();
        page.items.push(row);
    }
    Ok(())
}

/// How often each operation occurs among the org's first `limit` events.
pub async fn count_early(db: &mut Db, org: &OrgId, limit: u32) -> Result<HashMap<String, u32>> {
    let select = "SELECT operation, COUNT(*) FROM (SELECT operation FROM events WHERE org_id = $1 ORDER BY id LIMIT $2) GROUP BY 1";
    Ok(db.all(sql!(select, org, limit)).await?.into_iter().collect())
}

/// Two ids between which all events of the filter's time and beyond its cursor lie.
async fn ids_between(db: &mut Db, filter: &Filter<'_>) -> Result<(i64, i64)> {
    let (mut after, mut before) = (0, i64::MAX);
    if let Some(since) = filter.since {
        let last = sql!(
            "SELECT id FROM events WHERE at < $1 ORDER BY at DESC LIMIT 1",
            since.minus_seconds(WRITE_LAG_SECONDS)
        );
        after = db.values(last).await?.pop().unwrap_or(after);
    }
    if let Some(until) = filter.until {
        let first = sql!(
            "SELECT id FROM events WHERE at > $1 ORDER BY at LIMIT 1",
            until.plus_seconds(WRITE_LAG_SECONDS)
        );
        before = db.values(first).await?.pop().unwrap_or(before);
    }
    Ok(match filter.cursor {
        Some(cursor) if filter.oldest_first => (after.max(cursor), before),
        Some(cursor) => (after, before.min(cursor)),
        None => (after, before),
    })
}
