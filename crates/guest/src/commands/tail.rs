//! The end of a stream, to be polled.

use std::collections::VecDeque;

use pols_channel::proto::OutputPiece;

const MAX_PIECE_BYTES: usize = 256 << 10;

pub struct Tail {
    max_bytes: usize,
    dropped_bytes: u64,
    kept: VecDeque<u8>,
}

impl Tail {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, dropped_bytes: 0, kept: VecDeque::new() }
    }

    /// Returns the stream's whole length.
    pub fn append(&mut self, data: &[u8]) -> u64 {
        let (skipped, data) = data.split_at(data.len().saturating_sub(self.max_bytes));
        let excess = (self.kept.len() + data.len()).saturating_sub(self.max_bytes);
        self.dropped_bytes += (self.kept.drain(..excess).len() + skipped.len()) as u64;
        self.kept.extend(data);
        self.dropped_bytes + self.kept.len() as u64
    }

    pub fn end(&self, max_bytes: usize) -> Vec<u8> {
        self.kept.range(self.kept.len().saturating_sub(max_bytes)..).copied().collect()
    }

    pub fn piece(&self, offset: u64, ended: bool) -> OutputPiece {
        let mut start = offset.saturating_sub(self.dropped_bytes).min(self.kept.len() as u64) as usize;
        if offset < self.dropped_bytes {
            // What is kept may begin within a character.
            start = self.kept.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count();
        }
        let mut data: Vec<_> = self.kept.range(start..).take(MAX_PIECE_BYTES).copied().collect();
        if !ended || start + data.len() < self.kept.len() {
            data.truncate(data.len() - crate::utf8::unfinished_bytes(&data));
        }
        OutputPiece { offset: self.dropped_bytes + start as u64, data: data.into() }
    }
}
