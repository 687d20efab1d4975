//! Follows the file in which an agent keeps its conversation, one JSON value to a line.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use serde_json::Value;

use super::home::Home;

const READ_BYTES: u64 = 4 << 20;
/// A longer line holds a picture or a whole file, and nothing that is reported.
const MAX_LINE_BYTES: usize = 4 << 20;

pub struct Transcript {
    pub path: String,
    home: Home,
    /// `None` until it exists.
    file: Option<File>,
    /// `None` within a line that is too long.
    unfinished: Option<Vec<u8>>,
}

impl Transcript {
    /// From its present end.
    pub fn follow(home: Home, path: String) -> Self {
        let file = home.open(&path).and_then(|mut file| file.seek(SeekFrom::End(0)).map(|_| file)).ok();
        Self { path, home, file, unfinished: Some(Vec::new()) }
    }

    /// `None` stands for a line that is not JSON.
    pub fn new_lines(&mut self) -> Vec<Option<Value>> {
        if self.file.is_none() {
            self.file = self.home.open(&self.path).ok();
        }
        let (mut data, mut lines) = (Vec::new(), Vec::new());
        self.file.as_ref().map(|file| file.take(READ_BYTES).read_to_end(&mut data));
        for piece in data.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.iter_mut().for_each(|line| line.extend_from_slice(piece));
            self.unfinished.take_if(|line| line.len() > MAX_LINE_BYTES);
            if piece.ends_with(b"\n") {
                lines.extend(
                    self.unfinished.replace(Vec::new()).map(|line| serde_json::from_slice(&line).ok()),
                );
            }
        }
        lines
    }
}
