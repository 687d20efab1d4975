//! The index that a search of the timeline uses: which events have which runs of three characters.
//!
//! It is a database of its own, filled in the background, so no request waits for it and no backup holds
//! it. It only names candidates, which the search then checks, and what it has not reached yet is scanned.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use futures::TryStreamExt;
use pols_api::EventType;
use sqlx::{
    ConnectOptions, Connection, FromRow, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};
use tokio::sync::{Mutex, MutexGuard};

use crate::{Error, Result, Store};

/// Of an event `e`, with its command's start as `started`.
pub(super) const SEARCHED_TEXT: &str = "e.operation || ' ' || e.actor || ' ' || COALESCE(started.detail, '') || e.detail
    || ' ' || COALESCE(e.output, '') || ' ' || COALESCE(started.cwd, e.cwd, '') || COALESCE(' exit ' || e.exit_code, '')";
/// It starts as the main database's name does, which leaves it out of backups.
const FILE: &str = "pols.db.search";
const BATCH_EVENTS: u32 = 500;
const BATCH_BYTES: usize = 256 << 10;
const IDLE_PAUSE: Duration = Duration::from_secs(10);
const FAILURE_PAUSE: Duration = Duration::from_secs(600);
/// More of a search's trigrams would narrow it little further.
const QUERY_TRIGRAMS: usize = 24;
const SCHEMA: &str = "
    CREATE VIRTUAL TABLE IF NOT EXISTS trigrams USING fts5(text, content='', detail=none, columnsize=0, tokenize='trigram');
    CREATE TABLE IF NOT EXISTS progress (last_id BIGINT NOT NULL, last_at BIGINT NOT NULL, newest_at_start BIGINT NOT NULL);";

pub(crate) struct SearchIndex {
    path: PathBuf,
    open: Mutex<Option<Open>>,
    searching: Mutex<()>,
}

struct Open {
    connection: SqliteConnection,
    progress: Progress,
}

#[derive(Clone, Copy, FromRow)]
struct Progress {
    last_id: i64,
    /// That event's time, which shows that it is still the same database.
    last_at: i64,
    /// What was redacted up to this event was never indexed.
    newest_at_start: i64,
}

#[derive(FromRow)]
struct Text {
    id: i64,
    at: i64,
    operation: String,
    text: String,
}

impl SearchIndex {
    pub fn new(state_dir: &Path) -> Self {
        Self { path: state_dir.join(FILE), open: Mutex::default(), searching: Mutex::default() }
    }

    /// Held for one step of a search, so that all searches together use one reader.
    pub(super) async fn lock(&self) -> MutexGuard<'_, ()> {
        self.searching.lock().await
    }

    /// The first ids within the range that may hold one of `texts`, and the last id that is indexed. `None` if the index
    /// cannot say: it has not reached `first`, or a text is too short.
    pub(super) async fn candidates(
        &self,
        texts: &[&str],
        first: i64,
        (after, before): (i64, i64),
        order: &'static str,
        limit: u32,
    ) -> Option<(Vec<i64>, i64)> {
        let quoted = |trigram: &[char]| format!("\"{}\"", String::from_iter(trigram).replace('"', "\"\""));
        let query = |text: &&str| {
            let characters = Vec::from_iter(text.chars());
            let trigrams = characters.windows(3).step_by(characters.len() / QUERY_TRIGRAMS + 1).map(quoted);
            (characters.len() >= 3).then(|| format!("({})", Vec::from_iter(trigrams).join(" ")))
        };
        let queries: Vec<String> = texts.iter().map(query).collect::<Option<_>>()?;
        let mut open = self.open.lock().await;
        let open = open.as_mut().filter(|open| first <= open.progress.last_id)?;
        let select = sql!(
            [
                "SELECT rowid FROM trigrams WHERE trigrams MATCH $1 AND rowid > $2 AND rowid < $3 ORDER BY rowid ",
                order,
                " LIMIT $4"
            ],
            queries.join(" OR "),
            after,
            before,
            limit
        );
        let ids = select.try_map(|row| sqlx::Row::try_get(&row, 0)).fetch_all(&mut open.connection).await;
        Some((
            ids.inspect_err(|error| tracing::warn!("cannot use the timeline's search index: {error}"))
                .ok()?,
            open.progress.last_id,
        ))
    }

    async fn remove(&self, open: &mut Option<Open>) -> Result<()> {
        if let Some(open) = open.take() {
            let _ = open.connection.close().await;
        }
        for suffix in ["-wal", "-shm", ""] {
            let mut path = self.path.clone().into_os_string();
            path.push(suffix);
            match tokio::fs::remove_file(path).await {
                Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                    return Err(Error::failed(error));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Store {
    /// Runs for as long as the server does.
    pub async fn keep_search_index(self) {
        loop {
            let started = tokio::time::Instant::now();
            let pause = match self.index_more_events().await {
                // Half a core at most.
                Ok(true) => started.elapsed(),
                Ok(false) => IDLE_PAUSE,
                Err(error) => {
                    tracing::warn!(
                        error = &error as &dyn std::error::Error,
                        "will build the timeline's search index again"
                    );
                    let _ = self.discard_search_index().await;
                    FAILURE_PAUSE
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    /// For when text has been erased, of which it would keep fragments. It is then built again.
    pub async fn discard_search_index(&self) -> Result<()> {
        self.0.search.remove(&mut *self.0.search.open.lock().await).await
    }

    /// Returns whether there may be more to do.
    pub async fn index_more_events(&self) -> Result<bool> {
        let index = &self.0.search;
        let mut slot = index.open.lock().await;
        let Some(open) = slot.as_mut() else {
            *slot = self.open_search_index().await?;
            if slot.is_none() {
                index.remove(&mut slot).await?;
            }
            return Ok(true);
        };
        let texts = self.texts_after(open.progress.last_id).await?;
        let Some(last) = texts.last() else { return Ok(false) };
        // The server may have ended between a redaction and the removal that follows it.
        let is_new_redaction = |text: &Text| {
            text.id > open.progress.newest_at_start && text.operation == EventType::TimelineRedact.as_str()
        };
        if texts.iter().any(is_new_redaction) {
            return index.remove(&mut slot).await.map(|()| true);
        }
        let mut tx = open.connection.begin().await?;
        let rows = serde_json::to_string(&Vec::from_iter(texts.iter().map(|text| (text.id, &text.text))))?;
        sql!("INSERT INTO trigrams (rowid, text) SELECT value ->> 0, value ->> 1 FROM json_each($1)", rows)
            .execute(&mut *tx)
            .await?;
        sql!("UPDATE progress SET last_id = $1, last_at = $2", last.id, last.at).execute(&mut *tx).await?;
        tx.commit().await?;
        (open.progress.last_id, open.progress.last_at) = (last.id, last.at);
        Ok(texts.len() == BATCH_EVENTS as usize
            || texts.iter().map(|text| text.text.len()).sum::<usize>() >= BATCH_BYTES)
    }

    /// `None` if it was made for another database.
    async fn open_search_index(&self) -> Result<Option<Open>> {
        let options = SqliteConnectOptions::new().filename(&self.0.search.path).create_if_missing(true);
        let mut connection = options
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Normal)
            .connect()
            .await?;
        sqlx::raw_sql(SCHEMA).execute(&mut connection).await?;
        let newest: i64 = self.read().value(sql!("SELECT COALESCE(MAX(id), 0) FROM events")).await?;
        sql!("INSERT INTO progress SELECT 0, 0, $1 WHERE NOT EXISTS (SELECT 1 FROM progress)", newest)
            .execute(&mut connection)
            .await?;
        let progress = Progress::from_row(&sql!("SELECT * FROM progress").fetch_one(&mut connection).await?)?;
        let at: Vec<i64> =
            self.read().values(sql!("SELECT at FROM events WHERE id = $1", progress.last_id)).await?;
        if progress.last_id > 0 && at != [progress.last_at] {
            connection.close().await?;
            return Ok(None);
        }
        Ok(Some(Open { connection, progress }))
    }

    async fn texts_after(&self, id: i64) -> Result<Vec<Text>> {
        let select = sql!(
            [
                "SELECT e.id, e.at, e.operation, ",
                SEARCHED_TEXT,
                " AS text FROM events e LEFT JOIN events started ON started.id = e.start_id WHERE e.id > $1 ORDER BY e.id LIMIT $2"
            ],
            id,
            BATCH_EVENTS
        );
        let (mut db, mut texts, mut bytes) = (self.read(), Vec::new(), 0);
        let mut rows = db.rows(select);
        while bytes < BATCH_BYTES
            && let Some(row) = rows.try_next().await?
        {
            let text = Text::from_row(&row)?;
            bytes += text.text.len();
            texts.push(text);
        }
        Ok(texts)
    }
}
