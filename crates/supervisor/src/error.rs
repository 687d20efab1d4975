//! The error of the supervisor, and of the control plane above it.

use std::{fmt, ops::Deref, sync::Arc};

use pols_api::{ErrorCode, NeededSecret, NextOperation, NextStep, Problem};

type Source = Box<dyn std::error::Error + Send + Sync>;

/// A [`Problem`] that is safe to show to whoever asked, and its causes for the log, which `{:#}` adds.
#[derive(Debug, Clone)]
pub struct Error {
    problem: Problem,
    source: Option<Arc<Source>>,
    /// Some of the work was done before it failed.
    is_partial: bool,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(code: ErrorCode, detail: impl Into<String>) -> Self {
        Problem::new(code, detail).into()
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

    pub fn conflict(detail: impl Into<String>) -> Self {
        Self::new(ErrorCode::Conflict, detail)
    }

    /// Logs the cause, which may name paths and queries, and keeps it from the caller.
    pub fn internal(cause: impl Into<Source>) -> Self {
        let cause = cause.into();
        tracing::error!("{}", chain(Some(&*cause)).join(": "));
        Self::new(ErrorCode::Internal, "pols failed on its side. Try again; the server's log has the cause.")
            .caused_by(cause)
    }

    /// Names the operation that helps, so that the text need not name a command or a tool.
    pub fn next(mut self, operation: NextOperation) -> Self {
        self.problem.next = Some(Box::new(NextStep { operation, sandbox: None, secret: None }));
        self
    }

    pub fn next_on(mut self, operation: NextOperation, sandbox: &str) -> Self {
        self.problem.next =
            Some(Box::new(NextStep { operation, sandbox: Some(sandbox.to_owned()), secret: None }));
        self
    }

    pub fn needs_secret(mut self, name: &str, host: &str) -> Self {
        let secret = Some(NeededSecret { name: name.into(), host: host.into() });
        self.problem.next =
            Some(Box::new(NextStep { operation: NextOperation::SetSecret, sandbox: None, secret }));
        self
    }

    /// Puts a sentence before its own.
    pub fn after(mut self, sentence: &str) -> Self {
        self.problem.detail = format!("{sentence} {}", self.problem.detail);
        self
    }

    pub fn caused_by(self, source: impl Into<Source>) -> Self {
        Self { source: Some(Arc::new(source.into())), ..self }
    }

    pub(crate) fn partial(self) -> Self {
        Self { is_partial: true, ..self }
    }

    pub(crate) fn is_partial(&self) -> bool {
        self.is_partial
    }
}

fn chain(first: Option<&(dyn std::error::Error + 'static)>) -> Vec<String> {
    std::iter::successors(first, |cause| cause.source()).map(ToString::to_string).collect()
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
        Self { problem, source: None, is_partial: false }
    }
}

impl From<pols_store::Error> for Error {
    fn from(error: pols_store::Error) -> Self {
        let detail = error.to_string();
        match error {
            pols_store::Error::Unusable(_) => Self::new(ErrorCode::Unavailable, detail),
            pols_store::Error::DiskFull(cause) => Self::new(ErrorCode::NoCapacity, detail).caused_by(cause),
            pols_store::Error::Failed(_) => Self::internal(error),
        }
    }
}

impl From<pols_driver::Error> for Error {
    fn from(error: pols_driver::Error) -> Self {
        use pols_driver::ErrorKind;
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
        self.problem.fmt(f)?;
        match chain(std::error::Error::source(self)) {
            causes if f.alternate() && !causes.is_empty() => write!(f, " ({})", causes.join(": ")),
            _ => Ok(()),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| &**source as _)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_gets_every_cause_and_the_caller_none() {
        let error = Error::from(pols_store::Error::Failed("no such table: /state/pols.db".into()));
        assert!(!error.to_string().contains("pols.db") && !error.detail.contains("pols.db"));
        assert!(format!("{error:#}").ends_with("(the database failed: no such table: /state/pols.db)"));
    }
}
