//! Why a driver failed.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The cause and, where there is one, the fix. Users see it as the sandbox's last error.
    pub message: String,
}

impl Error {
    const MAX_MESSAGE_CHARS: usize = 2000;

    pub fn new(kind: ErrorKind, message: impl AsRef<str>) -> Self {
        Self { kind, message: message.as_ref().chars().take(Self::MAX_MESSAGE_CHARS).collect() }
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let kind = match error.downcast_ref() {
            Some(ImageError::NotFound(_)) => ErrorKind::NotFound,
            Some(ImageError::Pinned { .. }) => ErrorKind::InUse,
            Some(ImageError::Invalid(_)) => ErrorKind::Invalid,
            _ => error.downcast_ref::<Self>().map_or(ErrorKind::Failed, |cause| cause.kind),
        };
        Self::new(kind, format!("{error:#}"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    NotRunning,
    TimedOut,
    /// The sandbox is held up, for the reason given, and will go on by itself.
    Waiting,
    /// The sandbox, template or volume that the call needs does not exist.
    NotFound,
    InUse,
    /// The host's disk is down to its reserve.
    NoSpace,
    /// The request can never succeed as it stands.
    Invalid,
    Failed,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("there is no image {0:?}; `pols-server image ls` lists them")]
    NotFound(String),
    #[error("image {image} is in use by {}; delete those first", .owners.join(", "))]
    Pinned { image: String, owners: Vec<String> },
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Failed(String),
}

impl From<anyhow::Error> for ImageError {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::Failed(format!("{error:#}")))
    }
}
