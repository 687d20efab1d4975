//! Which files can be shown and edited as text, and how an edit keeps their line ends.

use pols_api::Timestamp;
use serde::{Deserialize, Serialize};

/// A save must fit in a request even if JSON escapes every byte.
pub const TEXT_BYTES: usize = 512 << 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub content: String,
    /// False if the file goes on beyond `content`.
    pub whole: bool,
    pub modified_at: Timestamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub text: Text,
    /// Of a Markdown file, and safe to put in the page.
    pub html: Option<String>,
}

impl Text {
    /// `start` is the file's first bytes, one more than the limit if it has them. None unless it is UTF-8 text.
    #[cfg(any(feature = "ssr", test))]
    pub fn read(start: &[u8], modified_at: Timestamp) -> Option<Self> {
        let whole = start.len() <= TEXT_BYTES;
        let bytes = if whole { start } else { pols_api::text::without_cut_character(&start[..TEXT_BYTES]) };
        let content = str::from_utf8(bytes).ok()?;
        (!content.contains('\0')).then(|| Self { content: content.to_owned(), whole, modified_at })
    }

    /// As the editor holds it.
    pub fn shown(&self) -> String {
        self.content.replace("\r\n", "\n").replace('\r', "\n")
    }

    /// What the editor holds, with this file's line ends.
    pub fn to_save(&self, edited: &str) -> String {
        if self.content.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited.to_owned() }
    }

    pub fn why_read_only(&self) -> Option<&'static str> {
        if !self.whole {
            Some("This is only the first 512 KiB. Download the file for the rest.")
        } else if self.to_save(&self.shown()) != self.content {
            Some("This file mixes kinds of line end, which saving it here would change.")
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> Option<Text> {
        Text::read(bytes.as_ref(), 0.into())
    }

    #[test]
    fn only_utf8_without_nul_is_text() {
        assert_eq!(read("é\n").unwrap().content, "é\n");
        for bytes in [&b"a\0b"[..], b"\xff", b"cut \xc3"] {
            assert_eq!(read(bytes), None);
        }
    }

    #[test]
    fn a_long_file_is_cut_between_characters_and_cannot_be_edited() {
        let text = read("a".repeat(TEXT_BYTES - 1) + "é").unwrap();
        assert_eq!(text.content.len(), TEXT_BYTES - 1);
        assert!(text.why_read_only().is_some());
        assert_eq!(read("a".repeat(TEXT_BYTES)).unwrap().why_read_only(), None);
    }

    #[test]
    fn an_edit_keeps_line_ends_or_is_not_offered() {
        let windows = read("a\r\nb\r\n").unwrap();
        assert_eq!(windows.why_read_only(), None);
        assert_eq!(windows.to_save(&(windows.shown() + "c\n")), "a\r\nb\r\nc\r\n");
        for mixed in ["a\r\nb\n", "a\rb"] {
            assert!(read(mixed).unwrap().why_read_only().is_some());
        }
    }
}
