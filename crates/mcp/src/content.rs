//! Files, pictures and output, in sizes that fit in a result.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use pols_api::{ExecResult, FileInfo, PictureFormat, ReadFile, WriteFile, text::CappedOutput};
use rmcp::model::ContentBlock;

use crate::call::{Call, Failure, Result};

/// The most that a result holds, as JSON or as a picture in base64.
pub const RESULT_BYTES: usize = 4 << 20;
pub const FILE_BYTES: u64 = 1 << 20;

pub struct Picture {
    base64: String,
    format: PictureFormat,
}

impl Picture {
    /// `advice` says what to do if it is too large.
    pub fn new(bytes: &[u8], format: PictureFormat, advice: &str) -> Result<Self> {
        Self::encoded(BASE64_STANDARD.encode(bytes), format, advice)
    }

    pub fn encoded(base64: String, format: PictureFormat, advice: &str) -> Result<Self> {
        if base64.len() > RESULT_BYTES {
            return Err(Failure::new(format!(
                "The picture is {} KiB in base64, and a result can be at most {} KiB. {advice}",
                base64.len() >> 10,
                RESULT_BYTES >> 10
            )));
        }
        Ok(Self { base64, format })
    }

    pub fn into_content(self) -> ContentBlock {
        ContentBlock::image(self.base64, self.format.media_type())
    }
}

/// The start of something that may be longer.
pub struct Excerpt {
    pub bytes: Vec<u8>,
    pub truncated: bool,
}

impl Excerpt {
    pub fn of(mut bytes: Vec<u8>, max_bytes: u64) -> Self {
        let truncated = bytes.len() as u64 > max_bytes;
        bytes.truncate(max_bytes as usize);
        Self { bytes, truncated }
    }

    /// `None` for binary data. A character that the cut went through is left out.
    pub fn text(&self) -> Option<&str> {
        let bytes =
            if self.truncated { pols_api::text::without_cut_character(&self.bytes) } else { &self.bytes };
        // With nothing left, it may as well be binary.
        let text = str::from_utf8(bytes).ok().filter(|text| !text.is_empty() || self.bytes.is_empty())?;
        Some(text).filter(|text| !text.contains('\0'))
    }

    /// For tools that have no way to return binary data.
    pub fn into_text(self, path: &str) -> Result<Text> {
        let content = self.text().ok_or_else(|| {
            Failure::new(format!("{path:?} is not UTF-8 text. Read it with a command such as `base64`."))
        })?;
        Ok(Text { content: content.to_owned(), truncated: self.truncated })
    }
}

crate::tool::results! {
    pub struct Text {
        pub content: String,
        /// Whether there is more than the first MiB, which is what `content` holds.
        pub truncated: bool,
    }
}

impl Call {
    pub async fn read(&self, sandbox: &str, file: ReadFile) -> Result<Excerpt> {
        let max_bytes = file.max_bytes.unwrap_or(FILE_BYTES);
        // One byte more shows whether there is more.
        let file = ReadFile { max_bytes: Some(max_bytes + 1), ..file };
        let mut download = self.api(|api| api.read_file(sandbox, &file)).await?;
        let mut bytes = Vec::new();
        while bytes.len() as u64 <= max_bytes
            && let Some(chunk) = download.next().await?
        {
            bytes.extend_from_slice(&chunk);
        }
        Ok(Excerpt::of(bytes, max_bytes))
    }

    pub async fn write(&self, sandbox: &str, file: WriteFile, content: impl Into<Bytes>) -> Result<FileInfo> {
        let content = futures::stream::iter([Ok(content.into())]);
        self.api(|api| api.write_file(sandbox, &file, Box::pin(content))).await
    }
}

/// JSON spells a control character in six bytes. The command has run, so its exit code must not be lost to that.
pub fn fitted(mut result: ExecResult) -> ExecResult {
    const STREAM_JSON_BYTES: usize = RESULT_BYTES / 2 - 1024;
    for stream in [&mut result.stdout, &mut result.stderr] {
        while serde_json::json!(stream).to_string().len() > STREAM_JSON_BYTES {
            let (shorter, more_omitted) = CappedOutput::halved(stream);
            (*stream, result.truncated) = (shorter, true);
            result.omitted_bytes += more_omitted;
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_is_cut_inside_a_character_is_still_text() {
        assert_eq!(Excerpt::of("aČ".into(), 2).text(), Some("a"));
        assert_eq!(Excerpt::of("aČ".into(), 3).text(), Some("aČ"));
        for (binary, max_bytes) in [(&b"a\xC4"[..], 9), (b"a\0", 9), (b"\xFFab", 2), ("Č".as_bytes(), 1)] {
            assert_eq!(Excerpt::of(binary.into(), max_bytes).text(), None, "{binary:?}");
        }
    }
}
