//! Makes text from people and guests fit to stand in a message or an event.

use crate::limits;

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

/// For bytes that were cut off, perhaps within a character.
pub fn without_cut_character(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len() - bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len())]
}

/// The first `EXEC_OUTPUT_BYTES` of a command's stream.
#[derive(Default)]
pub struct CappedOutput {
    bytes: Vec<u8>,
    pub truncated: bool,
}

impl CappedOutput {
    pub fn push(&mut self, data: &[u8]) {
        let room = limits::EXEC_OUTPUT_BYTES - self.bytes.len();
        self.truncated |= data.len() > room;
        self.bytes.extend_from_slice(&data[..data.len().min(room)]);
    }

    pub fn into_text(self) -> String {
        String::from_utf8_lossy(if self.truncated { without_cut_character(&self.bytes) } else { &self.bytes })
            .into_owned()
    }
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
    fn the_cut_falls_between_characters() {
        for room in 0..3 {
            let mut output = CappedOutput::default();
            output.push(&vec![b'a'; limits::EXEC_OUTPUT_BYTES - room]);
            output.push("語".as_bytes());
            assert!(output.truncated);
            assert_eq!(output.into_text(), "a".repeat(limits::EXEC_OUTPUT_BYTES - room));
        }
    }

    #[test]
    fn a_character_split_across_reads_survives_and_a_stray_byte_is_replaced() {
        let mut output = CappedOutput::default();
        "🙂".bytes().chain([0xFF]).for_each(|byte| output.push(&[byte]));
        assert_eq!(output.into_text(), "🙂\u{FFFD}");
    }
}
