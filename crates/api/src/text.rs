//! Makes text from people and guests fit to stand in a message or an event.

use std::collections::VecDeque;

use crate::limits;

const GAP_START: &str = "\n[... ";
const GAP_END: &str = " bytes left out ...]\n";

/// Control characters, and those that reverse the text after them. Right-to-left text needs neither.
pub fn is_unsafe_to_show(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The start of someone's text, in quotes.
pub fn quoted(text: &str) -> String {
    format!("{:?}", shortened(text, 60))
}

/// At most `max_chars` characters on one line.
pub fn shortened(text: &str, max_chars: usize) -> String {
    let mut chars = text.chars().map(|c| if is_unsafe_to_show(c) { ' ' } else { c });
    let mut short: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() {
        short.pop();
        short.push('…');
    }
    short
}

pub fn must_be_escaped(character: char) -> bool {
    is_unsafe_to_show(character) && !matches!(character, '\n' | '\t')
}

/// Keeps line ends and tabs, and spells out what could make the text look other than it is.
pub fn spelled_out(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match u32::from(character) {
            _ if !must_be_escaped(character) => shown.push(character),
            code @ ..0x80 => shown += &format!("\\x{code:02x}"),
            code => shown += &format!("\\u{code:04x}"),
        }
    }
    shown
}

/// A duration in the largest unit that divides it, such as "90 minutes".
pub fn duration_in_words(seconds: u32) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| seconds.is_multiple_of(*size)).unwrap_or((1, "second"));
    let count = seconds / size;
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

/// In GiB if that is a whole number, and otherwise in MiB, rounded up.
pub fn size_in_words(bytes: u64) -> String {
    match bytes.div_ceil(1 << 20) {
        mib if mib > 0 && mib.is_multiple_of(1024) => format!("{} GiB", mib / 1024),
        mib => format!("{mib} MiB"),
    }
}

/// A size with its unit. `G` and `GiB` are powers of two, and `GB` of ten.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = match unit.to_lowercase().as_str() {
        "b" => Some(1_u64),
        "k" | "ki" | "kib" => Some(1 << 10),
        "m" | "mi" | "mib" => Some(1 << 20),
        "g" | "gi" | "gib" => Some(1 << 30),
        "t" | "ti" | "tib" => Some(1 << 40),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "tb" => Some(1_000_000_000_000),
        _ => None,
    };
    match (number.trim().parse::<f64>(), scale) {
        (Ok(number), Some(scale)) if number > 0.0 => Ok((number * scale as f64).round() as u64),
        _ => Err("expected a size with its unit, such as 500MiB or 10GiB".into()),
    }
}

/// For bytes that were cut off, perhaps within a character.
pub fn without_cut_character(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len() - bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len())]
}

/// A stream of any length, of which the start and the end are kept.
pub struct CappedOutput {
    max_bytes: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// Between the two.
    omitted_bytes: u64,
}

impl Default for CappedOutput {
    fn default() -> Self {
        Self::new(limits::EXEC_OUTPUT_BYTES)
    }
}

impl CappedOutput {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, head: Vec::new(), tail: VecDeque::new(), omitted_bytes: 0 }
    }

    pub fn push(&mut self, data: &[u8]) {
        let room = if self.omitted_bytes == 0 { self.max_bytes / 2 - self.head.len() } else { 0 };
        let (head, rest) = data.split_at(data.len().min(room));
        self.head.extend_from_slice(head);
        self.tail.extend(rest);
        let excess = (self.head.len() + self.tail.len()).saturating_sub(self.max_bytes);
        self.omitted_bytes = self.omitted_bytes.saturating_add(self.tail.drain(..excess).len() as u64);
    }

    /// For a part of the stream that is not to be had.
    pub fn skip(&mut self, bytes: u64) {
        if bytes > 0 {
            let dropped = std::mem::take(&mut self.tail).len() as u64;
            self.omitted_bytes = self.omitted_bytes.saturating_add(bytes).saturating_add(dropped);
        }
    }

    /// Cuts a text from `finish` to half its length, and says how much more is left out.
    pub fn halved(text: &str) -> (String, u64) {
        let earlier =
            text.rsplit_once(GAP_END).and_then(|(before, _)| before.rsplit_once(GAP_START)?.1.parse().ok());
        let mut output = Self::new(text.len() / 2);
        output.push(text.as_bytes());
        if let Some(earlier) = earlier {
            output.omitted_bytes =
                output.omitted_bytes.saturating_add(earlier).saturating_sub(gap(earlier).len() as u64);
        }
        let (shorter, omitted) = output.finish();
        (shorter, omitted.saturating_sub(earlier.unwrap_or(0)))
    }

    /// The text, which is within the limit with its line on what is left out, and how much that is.
    pub fn finish(self) -> (String, u64) {
        let tail = Vec::from(self.tail);
        if self.omitted_bytes == 0 {
            return (String::from_utf8_lossy(&[self.head, tail].concat()).into_owned(), 0);
        }
        let head = without_cut_character(&self.head);
        let excess = (head.len() + gap(u64::MAX).len() + tail.len()).saturating_sub(self.max_bytes);
        let start = (excess..tail.len())
            .take(4)
            .find(|&at| tail[at] & 0xc0 != 0x80)
            .unwrap_or(excess.min(tail.len()));
        let omitted = self.omitted_bytes.saturating_add((self.head.len() - head.len() + start) as u64);
        let [head, tail] = [head, &tail[start..]].map(String::from_utf8_lossy);
        (format!("{head}{}{tail}", gap(omitted)), omitted)
    }
}

fn gap(bytes: u64) -> String {
    format!("{GAP_START}{bytes}{GAP_END}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortening_cuts_between_characters_and_drops_escapes() {
        assert_eq!(shortened("日本語のテキスト", 4), "日本語…");
        assert_eq!(shortened("a\x1b[2Jb", 6), "a [2Jb");
    }

    #[test]
    fn a_long_stream_keeps_its_start_and_end_within_the_limit_and_counts_the_rest() {
        let text = format!("start{}end", "語".repeat(200));
        for (max_bytes, piece) in (256..=text.len() + 1).zip((1..40).cycle()) {
            let mut output = CappedOutput::new(max_bytes);
            text.as_bytes().chunks(piece).for_each(|piece| output.push(piece));
            let (kept, omitted) = output.finish();
            assert!(kept.len() <= max_bytes && kept.starts_with("start") && kept.ends_with("end"), "{kept}");
            assert_eq!(omitted == 0, max_bytes >= text.len());
            assert_eq!(kept.replace(&gap(omitted), "").len() as u64 + omitted, text.len() as u64, "{kept}");
        }
    }

    #[test]
    fn a_character_split_across_reads_survives_and_a_stray_byte_is_replaced() {
        let mut output = CappedOutput::default();
        "🙂".bytes().chain([0xFF]).for_each(|byte| output.push(&[byte]));
        assert_eq!(output.finish().0, "🙂\u{FFFD}");
    }
}
