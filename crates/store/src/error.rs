//! Why the store failed.

use std::fmt;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// The message of `Unusable` and `DiskFull` is for the operator. The others are for the log alone.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file of the data folder cannot be used, for the reason and with the fix given.
    #[error("{0}")]
    Unusable(String),
    #[error("The disk of the server's data folder is full. Free some space.")]
    DiskFull(#[source] Cause),
    #[error("the database failed")]
    Failed(#[source] Cause),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn failed(cause: impl Into<Cause>) -> Self {
        Self::Failed(cause.into())
    }

    pub(crate) fn cannot_open(cause: impl fmt::Display) -> Self {
        Self::Unusable(format!("Cannot open the database in the data folder: {cause}."))
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        const SQLITE_FULL: &str = "13";
        match error.as_database_error().and_then(|error| error.code()) {
            Some(code) if code == SQLITE_FULL => Self::DiskFull(error.into()),
            _ => Self::failed(error),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(error)
    }
}
