use pols_api::{ErrorCode, NextStep, Problem};

use crate::ServerUrl;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server refused or failed the request.
    #[error(transparent)]
    Api(#[from] Problem),
    /// The request could not be made, so nothing was sent.
    #[error("{0}")]
    Invalid(String),
    #[error("Cannot reach {server}: {reason}. Check the address, and that the server is running.")]
    Unreachable { server: ServerUrl, reason: String },
    /// The request may have taken effect.
    #[error("The connection to {server} was lost: {reason}.")]
    Disconnected { server: ServerUrl, reason: String },
    #[error(
        "{server} did not answer as a pols server does: {reason}. Check the address, and that this \
         client is as new as the server."
    )]
    NotPols { server: ServerUrl, reason: String },
}

impl Error {
    /// The server's reason, if it gave one.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Api(problem) => Some(problem.code),
            _ => None,
        }
    }

    pub fn next_step(&self) -> Option<&NextStep> {
        let Self::Api(problem) = self else { return None };
        problem.next.as_deref()
    }

    /// Whether this is what a restart of the server or a break in the network looks like.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Disconnected { .. })
            || self.code() == Some(ErrorCode::Unavailable)
    }

    /// The pause after which a request that came too fast may pass.
    pub(crate) fn retry_after(&self) -> Option<std::time::Duration> {
        let Self::Api(problem) = self else { return None };
        problem.retry_after_seconds.map(|seconds| std::time::Duration::from_secs(seconds.into()))
    }

    /// Whether the server, the network or the sandbox's guest may soon be back.
    pub(crate) fn may_pass(&self) -> bool {
        self.is_transient() || matches!(self.code(), Some(ErrorCode::GuestFailed | ErrorCode::RateLimited))
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The innermost error says what happened; those around it only name the layers of the HTTP stack.
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
