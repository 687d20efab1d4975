//! The database: all of pols's SQL, its migrations, and the keys that seal parts of it.
//!
//! Each public module holds the rows and queries of one subject. A query takes a [`Db`], which is the
//! pool of readers or a [`Transaction`]; a write takes a transaction. No type of the SQL library appears
//! in their signatures. Sealed values go in and come out plain.
//!
//! A write also says what it changed, and the [`Outbox`] announces that once the transaction has committed.

#[macro_use]
mod sql;

pub mod agents;
pub mod api_keys;
pub mod approvals;
pub mod checkpoints;
pub mod commands;
mod error;
mod event_queue;
pub mod events;
pub mod help;
pub mod idempotency;
pub mod invitations;
pub mod jobs;
mod keyring;
pub mod leases;
pub mod links;
pub mod logins;
pub mod masked_values;
pub mod members;
mod migrate;
pub mod orgs;
mod outbox;
pub mod ports;
mod replace_file;
mod rotation;
pub mod samples;
pub mod sandboxes;
pub mod services;
pub mod settings;
mod snapshot;
pub mod spares;
pub mod templates;
pub mod tokens;
mod transaction;
pub mod usage;
pub mod users;
pub mod vault;
pub mod volumes;

use std::{path::Path, sync::Arc, time::Duration};

pub use error::{Error, Result};
use event_queue::EventQueue;
use events::search_index::SearchIndex;
pub use keyring::Keyring;
pub use outbox::{Outbox, RightsWatch, Topic};
pub use replace_file::replace_file;
pub use snapshot::{SnapshotNeeds, snapshot};
use sqlx::{
    SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tokens::Signer;
pub use transaction::{Db, Transaction};

const FILE: &str = "pols.db";
const READERS: u32 = 4;

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    readers: SqlitePool,
    /// One connection, so writers queue here in order instead of retrying on SQLite's lock.
    writer: SqlitePool,
    keyring: Keyring,
    signer: Signer,
    outbox: Outbox,
    queue: EventQueue,
    search: SearchIndex,
}

impl Store {
    /// Makes the database and its keys if need be, and brings it to the present format.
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
        let store = Self(Arc::new(Shared {
            writer: pool(1).connect_with(options.clone()).await.map_err(Error::cannot_open)?,
            readers: pool(READERS).connect_lazy_with(options.read_only(true)),
            keyring: Keyring::open(state_dir)?,
            signer: Signer::open(state_dir)?,
            outbox: Outbox::new(),
            queue: EventQueue::new(),
            search: SearchIndex::new(state_dir),
        }));
        store.migrate().await?;
        Ok(store)
    }

    pub fn keyring(&self) -> &Keyring {
        &self.0.keyring
    }

    pub fn signer(&self) -> &Signer {
        &self.0.signer
    }

    pub fn outbox(&self) -> &Outbox {
        &self.0.outbox
    }

    /// Empties the write-ahead log, which still holds what was overwritten or deleted.
    pub async fn erase_old_pages(&self) -> Result<()> {
        sql!("PRAGMA wal_checkpoint(TRUNCATE)").execute(&self.0.writer).await?;
        Ok(())
    }
}
