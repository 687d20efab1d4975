//! A terminal's files, in asciicast version 2.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use pols_api::{Timestamp, WindowSize};
use serde_json::{Value, json};

pub(super) fn header(title: &str, size: WindowSize, started_at: Timestamp) -> String {
    let timestamp = started_at.millis() / 1000;
    let header = json!({ "version": 2, "width": size.cols, "height": size.rows, "timestamp": timestamp, "title": title });
    format!("{header}\n")
}

/// `code` is `o` for output, `r` for a new size and `m` for a marker.
pub(super) fn event(started_at: Timestamp, at: Timestamp, code: &str, data: &str) -> String {
    format!("{}\n", json!([at.since(started_at).as_millis() as f64 / 1000.0, code, data]))
}

pub(super) fn title(path: &Path) -> String {
    let header = File::open(path).ok().and_then(|file| BufReader::new(file).lines().next()?.ok());
    let header: Value = serde_json::from_str(&header.unwrap_or_default()).unwrap_or_default();
    header["title"].as_str().unwrap_or("Terminal").to_owned()
}

/// Without a last line that is still being written.
pub(super) fn read(path: &Path) -> Option<Vec<u8>> {
    let mut content = std::fs::read(path).ok()?;
    content.truncate(content.iter().rposition(|byte| *byte == b'\n')? + 1);
    Some(content)
}
