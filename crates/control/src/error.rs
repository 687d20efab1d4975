use std::{fmt, ops::Deref};

use pols_api::{ErrorCode, Problem};

/// A [`Problem`] that is safe to show to whoever asked.
#[derive(Debug, Clone)]
pub struct Error {
    problem: Problem,
    /// Some of the work was done before it failed.
    is_partial: bool,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(code: ErrorCode, detail: impl Into<String>) -> Self {
        Problem::new(code, detail).into()
    }

    pub(crate) fn partial(self) -> Self {
        Self { is_partial: true, ..self }
    }

    pub(crate) fn is_partial(&self) -> bool {
        self.is_partial
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidRequest, detail)
    }

    pub fn not_found(detail: impl Into<String>) -> Self {
        Self::new(ErrorCode::NotFound, detail)
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(ErrorCode::Forbidden, detail)
    }

    pub(crate) fn conflict(detail: impl Into<String>) -> Self {
        Self::new(ErrorCode::Conflict, detail)
    }

    /// Logs the cause, which may name paths and queries, and keeps it from the caller.
    pub fn internal(cause: impl fmt::Display) -> Self {
        tracing::error!("{cause}");
        Self::new(ErrorCode::Internal, "pols failed on its side. Try again; the server's log has the cause.")
    }
}

impl Deref for Error {
    type Target = Problem;

    fn deref(&self) -> &Problem {
        &self.problem
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        error.problem
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self { problem, is_partial: false }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        const SQLITE_FULL: &str = "13";
        if error.as_database_error().and_then(|error| error.code()).is_some_and(|code| code == SQLITE_FULL) {
            return Self::new(
                ErrorCode::NoCapacity,
                "The disk of the server's data folder is full. Free some space.",
            );
        }
        Self::internal(format_args!("database: {error}"))
    }
}

impl From<pols_runtime::Error> for Error {
    fn from(error: pols_runtime::Error) -> Self {
        use pols_runtime::ErrorKind;
        let code = match error.kind {
            ErrorKind::Invalid => ErrorCode::InvalidRequest,
            ErrorKind::NotFound => ErrorCode::NotFound,
            ErrorKind::InUse => ErrorCode::Conflict,
            ErrorKind::NoSpace => ErrorCode::NoCapacity,
            ErrorKind::NotRunning => ErrorCode::NotRunning,
            ErrorKind::TimedOut | ErrorKind::Waiting | ErrorKind::Failed => ErrorCode::Unavailable,
        };
        Self::new(code, error.message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problem.fmt(f)
    }
}

impl std::error::Error for Error {}
