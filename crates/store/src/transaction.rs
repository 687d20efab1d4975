//! The two ways to the database.

use std::ops::{Deref, DerefMut};

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use pols_api::{Change, OrgId};
use sqlx::{Decode, FromRow, Row, Sqlite, Type, sqlite::SqliteRow};

use crate::{Error, Result, Store, outbox::Notice, sql::Statement};

const COMPARED_NOTICES: usize = 8;

/// Where a query runs: on any reader, or within a [`Transaction`].
pub struct Db {
    pub(crate) store: Store,
    transaction: Option<sqlx::Transaction<'static, Sqlite>>,
}

/// Holds the one write lock, so what it reads still holds when it commits. Dropping it undoes its writes.
///
/// Beginning a second transaction while holding one is a deadlock.
pub struct Transaction {
    db: Db,
    notices: Vec<Notice>,
}

impl Store {
    pub fn read(&self) -> Db {
        Db { store: self.clone(), transaction: None }
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let transaction = Some(self.0.writer.begin_with("BEGIN IMMEDIATE").await?);
        Ok(Transaction { db: Db { store: self.clone(), transaction }, notices: Vec::new() })
    }
}

impl Db {
    pub(crate) fn rows<'a>(&'a mut self, statement: Statement<'a>) -> BoxStream<'a, Result<SqliteRow>> {
        match &mut self.transaction {
            Some(transaction) => statement.fetch(&mut **transaction).err_into().boxed(),
            None => statement.fetch(&self.store.0.readers).err_into().boxed(),
        }
    }

    pub(crate) async fn all<T: for<'r> FromRow<'r, SqliteRow>>(
        &mut self,
        statement: Statement<'_>,
    ) -> Result<Vec<T>> {
        let rows: Vec<_> = self.rows(statement).try_collect().await?;
        Ok(rows.iter().map(T::from_row).collect::<sqlx::Result<_>>()?)
    }

    pub(crate) async fn optional<T: for<'r> FromRow<'r, SqliteRow>>(
        &mut self,
        statement: Statement<'_>,
    ) -> Result<Option<T>> {
        Ok(self.all(statement).await?.into_iter().next())
    }

    pub(crate) async fn one<T: for<'r> FromRow<'r, SqliteRow>>(
        &mut self,
        statement: Statement<'_>,
    ) -> Result<T> {
        Ok(self.optional(statement).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    /// The first column of each row.
    pub(crate) async fn values<T>(&mut self, statement: Statement<'_>) -> Result<Vec<T>>
    where
        T: for<'r> Decode<'r, Sqlite> + Type<Sqlite>,
    {
        let rows: Vec<_> = self.rows(statement).try_collect().await?;
        Ok(rows.iter().map(|row| row.try_get(0)).collect::<sqlx::Result<_>>()?)
    }

    /// The first column of the one row.
    pub(crate) async fn value<T>(&mut self, statement: Statement<'_>) -> Result<T>
    where
        T: for<'r> Decode<'r, Sqlite> + Type<Sqlite>,
    {
        Ok(self.values(statement).await?.pop().ok_or(sqlx::Error::RowNotFound)?)
    }
}

impl Transaction {
    /// Returns how many rows it changed.
    pub(crate) async fn run(&mut self, statement: Statement<'_>) -> Result<u64> {
        let transaction = self.db.transaction.as_mut().ok_or(sqlx::Error::PoolClosed)?;
        Ok(statement.execute(&mut **transaction).await?.rows_affected())
    }

    pub(crate) fn notify(&mut self, notice: Notice) {
        // A batch of events would otherwise say the same for each.
        if !self.notices.iter().rev().take(COMPARED_NOTICES).any(|earlier| *earlier == notice) {
            self.notices.push(notice);
        }
    }

    /// Tells the org's open pages, once this has committed.
    pub fn publish(&mut self, org: &OrgId, change: Change) {
        self.notify(Notice::Change(Some(org.clone()), change));
    }

    /// Has the org's long connections check their grants again, once this has committed.
    pub fn recheck_rights(&mut self, org: &OrgId) {
        self.notify(Notice::Rights(org.to_string()));
    }

    /// Once it is polled, it ends and announces its changes even if the caller hangs up.
    pub async fn commit(self) -> Result<()> {
        let Self { db: Db { store, transaction }, notices } = self;
        let committing = tokio::spawn(async move {
            transaction.ok_or(sqlx::Error::PoolClosed)?.commit().await?;
            notices.into_iter().for_each(|notice| store.outbox().send(notice));
            Ok(())
        });
        committing.await.map_err(Error::failed)?
    }
}

impl Deref for Transaction {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.db
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Db {
        &mut self.db
    }
}
