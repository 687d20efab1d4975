//! Results go to stdout, and everything else to stderr.

use std::{fmt, io::Write, path::Path};

use anyhow::{Context, Result};
use bytes::Bytes;
use console::style;
use pols_api::ErrorCode;
use serde::Serialize;
use serde_json::json;

use crate::{
    credentials,
    format::inert,
    stdio::Stream,
    table::{Cell, Table},
};

/// Whoever read our output has gone, which is no cause for a message.
#[derive(Debug)]
pub struct ClosedPipe;

impl fmt::Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("The output was closed")
    }
}

impl std::error::Error for ClosedPipe {}

#[derive(Debug, Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` as JSON if that was asked for, and otherwise the text.
    pub fn show(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        print(&if self.json { serde_json::to_string_pretty(value)? } else { text() })
    }

    /// Prints one row for each item. `when_empty` says what to do about having none.
    pub fn list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        when_empty: &str,
        headings: [&str; N],
        row: impl Fn(&T) -> [Cell; N],
    ) -> Result<()> {
        if items.is_empty() && !self.json {
            self.note(when_empty);
            return Ok(());
        }
        self.show(&items, || Table::new(headings, items.iter().map(row)).to_string())
    }

    /// For a command whose only result, short of JSON, is that it worked.
    pub fn done(self, value: &impl Serialize, note: &str) -> Result<()> {
        self.note(note);
        if self.json { self.show(value, String::new) } else { Ok(()) }
    }

    /// Writes to a file, or for `-` to standard output.
    pub async fn save(self, file: &Path, format: &str, content: Bytes) -> Result<()> {
        if file.as_os_str() == "-" {
            return Stream::Stdout.write(content).await;
        }
        let path = file.display().to_string();
        std::fs::write(file, &content).with_context(|| format!("Cannot write {path}"))?;
        self.done(
            &json!({ "path": path, "format": format, "size_bytes": content.len() }),
            &format!("Saved {path}."),
        )
    }

    /// A remark for people.
    pub fn note(self, text: &str) {
        if !self.json {
            say(text);
        }
    }
}

pub fn print(text: &str) -> Result<()> {
    Stream::Stdout.write_blocking(format!("{text}\n").as_bytes())
}

/// Tells the user something, even beside JSON.
pub fn say(text: &str) {
    writeln!(std::io::stderr(), "{}", inert_lines(text)).ok();
}

pub fn warn(text: &str) {
    writeln!(std::io::stderr(), "{} {}", style("warning:").yellow().bold().for_stderr(), inert_lines(text))
        .ok();
}

pub fn report(error: &anyhow::Error) {
    let mut text = inert_lines(&format!("{error:#}"));
    let step = error.downcast_ref().and_then(pols_client::Error::next_step);
    if let Some(command) = step.and_then(crate::advice::command_for) {
        text += &format!("\nTry `{}`.", inert(&command));
    }
    if error.downcast_ref().and_then(pols_client::Error::code) == Some(ErrorCode::Unauthenticated) {
        text += match credentials::variable("POLS_API_KEY") {
            Some(_) => "\nThe key came from POLS_API_KEY.",
            None => "\nThe key came from `pols login`.",
        };
    }
    writeln!(std::io::stderr(), "{} {text}", style("error:").red().bold().for_stderr()).ok();
}

pub fn inert_lines(text: &str) -> String {
    text.split('\n').map(inert).collect::<Vec<_>>().join("\n")
}
