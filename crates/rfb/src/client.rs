//! Frames the messages that a viewer sends.

use crate::{Error, Result, field};

const MAX_CLIPBOARD_BYTES: usize = 1 << 20;
const MAX_ENCODINGS_BYTES: usize = 4 << 10;
const MAX_FENCE_BYTES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    PixelFormat,
    Encodings,
    /// Asks for one picture, or for a stream of them.
    UpdateRequest,
    Fence,
    Key,
    QemuKey,
    Pointer,
    Clipboard,
    /// Resizing, power control and audio.
    Forbidden,
}

impl Kind {
    pub fn is_input(self) -> bool {
        matches!(self, Self::Key | Self::QemuKey | Self::Pointer | Self::Clipboard)
    }

    /// Whether a whole `message` of this kind has a key or a button down.
    pub fn is_press(self, message: &[u8]) -> bool {
        match self {
            Self::Key | Self::Pointer => message[1] != 0,
            Self::QemuKey => message[2..4] != [0, 0],
            _ => false,
        }
    }
}

/// A whole message on its way to the server.
pub struct Outgoing {
    pub length: usize,
    /// Whether it is for the keyboard, the pointer or the clipboard.
    pub is_input: bool,
    /// The keysym that it presses, if any.
    pub keysym: Option<u32>,
}

/// For the far end of a proxy's connection, after the handshake.
pub fn next_outgoing(input: &[u8]) -> Result<Option<Outgoing>> {
    Ok(frame(input)?.map(|(kind, length)| {
        let is_key_down = matches!(kind, Kind::Key | Kind::QemuKey) && kind.is_press(input);
        let keysym = field(input, 4).filter(|_| is_key_down).map(u32::from_be_bytes);
        Outgoing { length, is_input: kind.is_input(), keysym }
    }))
}

/// The kind and length of the message that `input` starts with, once all of it is there.
pub fn frame(input: &[u8]) -> Result<Option<(Kind, usize)>> {
    Ok(measure(input).transpose()?.filter(|&(_, length)| length <= input.len()))
}

fn measure(input: &[u8]) -> Option<Result<(Kind, usize)>> {
    let capped = |kind, header: usize, body: usize, what, limit_bytes| {
        Some(if body > limit_bytes {
            Err(Error::TooLong { what, limit_bytes })
        } else {
            Ok((kind, header + body))
        })
    };
    Some(Ok(match *input.first()? {
        0 => (Kind::PixelFormat, 20),
        2 => {
            let count = usize::from(u16::from_be_bytes(field(input, 2)?));
            return capped(Kind::Encodings, 4, 4 * count, "list of encodings", MAX_ENCODINGS_BYTES);
        }
        3 | 150 => (Kind::UpdateRequest, 10),
        4 => (Kind::Key, 8),
        5 => (Kind::Pointer, 6),
        6 => {
            // A negative length marks the extended clipboard.
            let length = i32::from_be_bytes(field(input, 4)?).unsigned_abs() as usize;
            return capped(Kind::Clipboard, 8, length, "clipboard", MAX_CLIPBOARD_BYTES);
        }
        248 => return capped(Kind::Fence, 9, usize::from(*input.get(8)?), "fence", MAX_FENCE_BYTES),
        250 => (Kind::Forbidden, 4),
        251 => (Kind::Forbidden, 8 + 16 * usize::from(*input.get(6)?)),
        255 => match *input.get(1)? {
            0 => (Kind::QemuKey, 12),
            1 => (Kind::Forbidden, if field(input, 2)? == [0, 2] { 10 } else { 4 }),
            _ => return Some(Err(Error::ViewerMessage(255))),
        },
        other => return Some(Err(Error::ViewerMessage(other))),
    }))
}
