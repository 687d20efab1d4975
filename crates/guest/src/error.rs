//! Failures, worded for the person whose command or file it was.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use tonic::{Code, Status};

pub type Result<T> = std::result::Result<T, Status>;

const OUT_OF_PROCESSES: &str = "the sandbox is out of processes; end some, or stop and resume it";
const MAX_QUOTED_BYTES: usize = 512;

pub trait Context<T> {
    /// Gives "cannot {action}: {cause}".
    fn cannot(self, action: impl Display) -> Result<T>;

    /// Gives "cannot {verb} {subject}: {cause}".
    fn cannot_on(self, verb: &str, subject: impl AsRef<std::path::Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for std::result::Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|error| {
            let (code, cause) = explain(&error.into());
            Status::new(code, format!("cannot {action}: {cause}"))
        })
    }

    fn cannot_on(self, verb: &str, subject: impl AsRef<std::path::Path>) -> Result<T> {
        self.or_else(|error| Err(error).cannot(format_args!("{verb} {}", quoted(subject.as_ref().display()))))
    }
}

fn explain(error: &io::Error) -> (Code, String) {
    let code = match error.kind() {
        ErrorKind::WouldBlock => return (Code::ResourceExhausted, OUT_OF_PROCESSES.into()),
        ErrorKind::StorageFull => return (Code::ResourceExhausted, "the disk is full".into()),
        ErrorKind::OutOfMemory | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            Code::ResourceExhausted
        }
        ErrorKind::ConnectionAborted => Code::Cancelled,
        ErrorKind::NotFound => Code::NotFound,
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Code::PermissionDenied,
        ErrorKind::AlreadyExists => Code::AlreadyExists,
        ErrorKind::InvalidInput
        | ErrorKind::InvalidFilename
        | ErrorKind::IsADirectory
        | ErrorKind::NotADirectory
        | ErrorKind::ArgumentListTooLong => Code::InvalidArgument,
        _ => Code::FailedPrecondition,
    };
    let text = error.to_string();
    (code, text.split_once(" (os error").map_or(text.clone(), |(cause, _)| cause.to_lowercase()))
}

/// Cut short, since a status travels in a header of limited size.
pub fn quoted(text: impl Display) -> String {
    let text = text.to_string();
    let kept = &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)];
    format!("\"{kept}{}\"", if kept.len() < text.len() { "..." } else { "" })
}

/// For failures that should not fail the call. `eprintln!` would panic if the journal were gone.
pub fn log_failure<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|status| drop(writeln!(io::stderr(), "pols-guest: {}", status.message()))).ok()
}
