//! The SQLite database.

use std::{path::Path, time::Duration};

use pols_api::{ErrorCode, Page, limits};
use sqlx::{
    Sqlite, SqliteExecutor, SqlitePool,
    migrate::MigrateError,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use crate::{Error, Result, upgrade};

pub(crate) type Transaction = sqlx::Transaction<'static, Sqlite>;

pub(crate) const FILE: &str = "pols.db";
const READERS: u32 = 4;

pub(crate) struct Store {
    readers: SqlitePool,
    /// One connection, so writers queue here in order instead of retrying on SQLite's lock.
    writer: SqlitePool,
}

impl Store {
    pub async fn open(state_dir: &Path) -> Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(state_dir.join(FILE))
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            // So that a value sealed under a retired key does not linger in a free page.
            .pragma("secure_delete", "ON")
            .busy_timeout(Duration::from_secs(10));
        let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false);
        let writer = pool(1).connect_with(options.clone()).await.map_err(|error| unopened(&error))?;
        let store = Self { readers: pool(READERS).connect_lazy_with(options.read_only(true)), writer };
        store.migrate(state_dir).await?;
        Ok(store)
    }

    async fn migrate(&self, state_dir: &Path) -> Result<()> {
        let failed = |error| match error {
            MigrateError::VersionMissing(_) => unopened(&"a newer pols has written it. Upgrade pols-server"),
            error => unopened(&error),
        };
        let migrator = sqlx::migrate!();
        migrator.run_to(upgrade::AFTER_MIGRATION, &self.writer).await.map_err(failed)?;
        let mut transaction = self.begin().await?;
        let latest = sqlx::query_scalar::<_, i64>("SELECT MAX(version) FROM _sqlx_migrations");
        let is_due = latest.fetch_one(&mut *transaction).await? == upgrade::AFTER_MIGRATION;
        if is_due {
            upgrade::seal_and_mask(&mut transaction, state_dir).await?;
        }
        transaction.commit().await?;
        migrator.run(&self.writer).await.map_err(failed)?;
        if is_due { self.erase_old_pages().await } else { Ok(()) }
    }

    /// Empties the write-ahead log, which still holds what was overwritten or deleted.
    pub async fn erase_old_pages(&self) -> Result<()> {
        sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&self.writer).await?;
        Ok(())
    }

    pub fn read(&self) -> &SqlitePool {
        &self.readers
    }

    /// Takes the write lock at once, so what the transaction reads still holds when it commits.
    pub async fn begin(&self) -> Result<Transaction> {
        Ok(self.writer.begin_with("BEGIN IMMEDIATE").await?)
    }

    /// For a write of one statement.
    pub fn write(&self) -> &SqlitePool {
        &self.writer
    }
}

fn unopened(cause: &dyn std::fmt::Display) -> Error {
    Error::new(ErrorCode::Unavailable, format!("Cannot open the database in the data folder: {cause}."))
}

/// The size of one page of a collection.
#[derive(Clone, Copy)]
pub(crate) struct PageSize(u32);

impl PageSize {
    pub fn new(limit: Option<u32>) -> Result<Self> {
        match limit.unwrap_or(limits::PAGE_DEFAULT_ITEMS) {
            size @ 1..=limits::PAGE_MAX_ITEMS => Ok(Self(size)),
            _ => Err(Error::invalid(format!("limit must be from 1 to {}.", limits::PAGE_MAX_ITEMS))),
        }
    }

    /// One more than the page holds, which shows whether another page follows.
    pub fn rows_to_fetch(self) -> u32 {
        self.0 + 1
    }

    pub fn page<T>(self, mut items: Vec<T>, cursor_of: impl Fn(&T) -> String) -> Page<T> {
        let more = items.len() > self.0 as usize;
        items.truncate(self.0 as usize);
        let next_cursor = items.last().filter(|_| more).map(cursor_of);
        Page { items, next_cursor }
    }
}

pub(crate) fn parse_cursor<T: std::str::FromStr>(cursor: Option<&str>) -> Result<Option<T>> {
    let parsed = cursor.filter(|cursor| !cursor.is_empty()).map(str::parse).transpose();
    parsed.map_err(|_| Error::invalid("That cursor is not valid. Pass the next_cursor of the page before."))
}

/// Refuses a save whose form was filled in from settings that have changed since. `describe` gives them as they are.
pub(crate) fn check_unchanged<T: PartialEq>(
    seen: Option<&T>,
    stored: &T,
    describe: impl FnOnce(&T) -> String,
) -> Result<()> {
    if seen.is_none_or(|seen| seen == stored) {
        return Ok(());
    }
    Err(Error::conflict(format!(
        "Someone else changed this while you were editing, so nothing was saved. It is now: {}. Load their \
         version, then make your change again.",
        crate::validate::shortened(&describe(stored), 500)
    )))
}

/// SQLite has no unsigned integers.
pub(crate) fn signed(value: u64) -> i64 {
    i64::try_from(value).unwrap_or(i64::MAX)
}

/// A list of an enum's words, as one column.
pub(crate) fn join_words(words: &[impl ToString]) -> String {
    words.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

pub(crate) fn split_words<T: std::str::FromStr>(joined: &str) -> Vec<T> {
    joined.split(',').filter_map(|word| word.parse().ok()).collect()
}

pub(crate) async fn setting(database: impl SqliteExecutor<'_>, name: &str) -> Result<Option<String>> {
    Ok(sqlx::query_scalar("SELECT value FROM settings WHERE name = $1")
        .bind(name)
        .fetch_optional(database)
        .await?)
}

pub(crate) async fn set_setting(
    transaction: &mut Transaction,
    name: &str,
    value: Option<&str>,
) -> Result<()> {
    sqlx::query("DELETE FROM settings WHERE name = $1").bind(name).execute(&mut **transaction).await?;
    if let Some(value) = value {
        sqlx::query("INSERT INTO settings (name, value) VALUES ($1, $2)")
            .bind(name)
            .bind(value)
            .execute(&mut **transaction)
            .await?;
    }
    Ok(())
}

/// Runs each statement with the same values bound to `$1`, `$2` and so on.
pub(crate) async fn run_each(
    transaction: &mut Transaction,
    statements: &[&'static str],
    values: &[&str],
) -> Result<()> {
    for statement in statements {
        values
            .iter()
            .fold(sqlx::query(*statement), |query, value| query.bind(*value))
            .execute(&mut **transaction)
            .await?;
    }
    Ok(())
}
