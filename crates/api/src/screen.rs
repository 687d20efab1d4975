//! The size of a desktop, or of a picture of one.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// In pixels. On the wire it is text, such as `1280x800`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ScreenSize {
    pub width: u32,
    pub height: u32,
}

#[cfg(feature = "openapi")]
impl utoipa::PartialSchema for ScreenSize {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        let text = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String);
        text.description(Some("Width and height in pixels, such as `1280x800`.")).into()
    }
}

#[cfg(feature = "openapi")]
impl utoipa::ToSchema for ScreenSize {}

impl ScreenSize {
    pub const MIN_SIDE: u32 = 16;
    /// A picture can be smaller than a desktop.
    pub const MIN_DESKTOP_SIDE: u32 = 320;
    pub const MAX_SIDE: u32 = 3840;
    const MAX_SHORT_SIDE: u32 = 2160;
}

impl Default for ScreenSize {
    fn default() -> Self {
        Self { width: 1920, height: 1080 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MalformedSize;

impl fmt::Display for MalformedSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("expected WIDTHxHEIGHT in pixels, such as 1280x800, and at most 3840x2160 or 2160x3840")
    }
}

impl std::error::Error for MalformedSize {}

impl FromStr for ScreenSize {
    type Err = MalformedSize;

    fn from_str(text: &str) -> Result<Self, MalformedSize> {
        let (width, height) = text.split_once(['x', 'X', '×']).ok_or(MalformedSize)?;
        let side = |text: &str| {
            text.trim().parse().ok().filter(|side| (Self::MIN_SIDE..=Self::MAX_SIDE).contains(side))
        };
        let size = side(width).zip(side(height)).map(|(width, height)| Self { width, height });
        size.filter(|size| size.width.min(size.height) <= Self::MAX_SHORT_SIDE).ok_or(MalformedSize)
    }
}

impl TryFrom<String> for ScreenSize {
    type Error = MalformedSize;

    fn try_from(text: String) -> Result<Self, MalformedSize> {
        text.parse()
    }
}

impl fmt::Display for ScreenSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

impl From<ScreenSize> for String {
    fn from(size: ScreenSize) -> Self {
        size.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_read_as_people_write_it_within_its_bounds() {
        for text in ["1280x800", "1280X800", " 1280 × 800 "] {
            assert_eq!(text.parse(), Ok(ScreenSize { width: 1280, height: 800 }));
        }
        assert!("2160x3840".parse::<ScreenSize>().is_ok());
        for bad in ["", "1280", "x800", "1280x800x24", "0x0", "-1x5", "3841x100", "3000x3000"] {
            assert_eq!(bad.parse::<ScreenSize>(), Err(MalformedSize), "{bad}");
        }
    }
}
