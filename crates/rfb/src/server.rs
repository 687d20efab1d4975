//! Frames the server's stream, from ServerInit on, to take the clipboard out of it or to put video into it.
//!
//! Messages carry no overall length, so finding the next one means walking every rectangle. Only
//! headers are looked at; bodies are counted as they pass.

use crate::encodings::*;
use crate::pixels::PixelSize;
use crate::{Access, Area, Error, Result, field};

/// Tight sends pixel data shorter than this as it is, without a length.
const TIGHT_MIN_COMPRESSED_BYTES: u64 = 12;

/// The header that comes next.
#[derive(Debug, Clone, Copy)]
enum Header {
    ServerInit,
    MessageType,
    Update,
    ColourMap,
    Clipboard,
    Fence,
    Rectangle,
    /// A 32-bit length that ends the rectangle with so many bytes.
    Length,
    VmwareCursor,
    TightControl,
    TightFilter,
    TightPalette,
    TightLength {
        so_far: u64,
        shift: u8,
    },
}

impl Header {
    fn length(self) -> usize {
        match self {
            Self::ServerInit => 24,
            Self::Rectangle => 12,
            Self::Fence => 8,
            Self::Clipboard => 7,
            Self::ColourMap => 5,
            Self::Length => 4,
            Self::Update => 3,
            Self::VmwareCursor => 2,
            _ => 1,
        }
    }
}

/// What has passed the filter.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Passed {
    Screen {
        width: u16,
        height: u16,
    },
    Jpeg(Area),
    /// The end of one.
    Update {
        bytes: usize,
    },
}

#[derive(Debug)]
pub struct ServerFilter {
    access: Access,
    /// Bytes of body that precede `next`.
    body_left: u64,
    next: Header,
    header: Vec<u8>,
    in_clipboard: bool,
    /// Of the update that is passing.
    update_bytes: Option<usize>,
    rectangles_left: u16,
    rectangle: Area,
    /// The viewer's choice, or else the server's from ServerInit.
    pixel: Option<PixelSize>,
    picture_requested: bool,
}

impl ServerFilter {
    pub fn new(access: Access) -> Self {
        Self {
            access,
            body_left: 0,
            next: Header::ServerInit,
            header: Vec::new(),
            in_clipboard: false,
            update_bytes: None,
            rectangles_left: 0,
            rectangle: Area::default(),
            pixel: None,
            picture_requested: false,
        }
    }

    pub fn note_picture_request(&mut self) {
        self.picture_requested = true;
    }

    /// With pictures under way, nothing marks where the server changes size. A viewer could use that
    /// to have the clipboard counted as pixels.
    pub fn set_pixel_size(&mut self, pixel: PixelSize) -> Result<()> {
        if self.picture_requested && self.pixel != Some(pixel) {
            return Err(Error::LatePixelFormat);
        }
        self.pixel = Some(pixel);
        Ok(())
    }

    pub fn is_between_messages(&self) -> bool {
        self.body_left == 0 && matches!(self.next, Header::MessageType)
    }

    pub fn filter(
        &mut self,
        mut input: &[u8],
        output: &mut Vec<u8>,
        passed: &mut impl FnMut(Passed),
    ) -> Result<()> {
        while let Some(&first) = input.first() {
            let taken;
            if self.body_left > 0 {
                (taken, input) = input.split_at(self.body_left.min(input.len() as u64) as usize);
                self.body_left -= taken.len() as u64;
            } else {
                if matches!(self.next, Header::MessageType) {
                    self.in_clipboard = first == 3;
                    self.update_bytes = (first == 0).then_some(0);
                }
                (taken, input) = input.split_at(input.len().min(self.next.length() - self.header.len()));
                self.header.extend(taken);
                if self.header.len() == self.next.length() {
                    (self.body_left, self.next) = self.read_header(passed)?;
                    self.header.clear();
                }
            }
            if !self.in_clipboard || self.access == Access::Control {
                output.extend(taken);
            }
            self.update_bytes = self.update_bytes.map(|bytes| bytes.saturating_add(taken.len()));
            if let Some(bytes) = self.update_bytes.filter(|_| self.is_between_messages()) {
                passed(Passed::Update { bytes });
            }
        }
        Ok(())
    }

    /// The length of the body after this header, and the header after that.
    fn read_header(&mut self, passed: &mut impl FnMut(Passed)) -> Result<(u64, Header)> {
        let byte = self.header[0];
        Ok(match self.next {
            Header::ServerInit => {
                if self.pixel.is_none() {
                    self.pixel = Some(PixelSize::of(self.field(4))?);
                }
                let [width, height] = [0, 2].map(|offset| u16::from_be_bytes(self.field(offset)));
                passed(Passed::Screen { width, height });
                (u32::from_be_bytes(self.field(20)).into(), Header::MessageType)
            }
            Header::MessageType => match byte {
                0 => (0, Header::Update),
                1 => (0, Header::ColourMap),
                // The bell, and the end of continuous updates.
                2 | 150 => (0, Header::MessageType),
                3 => (0, Header::Clipboard),
                248 => (0, Header::Fence),
                _ => return Err(unknown("message type", byte)),
            },
            Header::ColourMap => (6 * self.u16_at(3), Header::MessageType),
            Header::Clipboard => {
                (i32::from_be_bytes(self.field(3)).unsigned_abs().into(), Header::MessageType)
            }
            Header::Fence => (self.header[7].into(), Header::MessageType),
            Header::Update => {
                self.rectangles_left = u16::from_be_bytes(self.field(1));
                self.then_next_rectangle(0)
            }
            Header::Rectangle => self.read_rectangle(passed)?,
            Header::Length => self.then_next_rectangle(u32::from_be_bytes(self.field(0)).into()),
            Header::VmwareCursor => match byte {
                0 => self.then_next_rectangle(2 * self.area() * self.pixel()?.bytes),
                1 => self.then_next_rectangle(4 * self.area()),
                _ => return Err(unknown("kind of cursor", byte)),
            },
            Header::TightControl => match byte >> 4 {
                0..=3 => self.tight_data(0, self.area() * self.pixel()?.tight_bytes),
                4..=7 => (0, Header::TightFilter),
                8 => self.then_next_rectangle(self.pixel()?.tight_bytes),
                9 => {
                    passed(Passed::Jpeg(self.rectangle));
                    (0, Header::TightLength { so_far: 0, shift: 0 })
                }
                _ => return Err(unknown("Tight compression", byte)),
            },
            Header::TightFilter => match byte {
                0 | 2 => self.tight_data(0, self.area() * self.pixel()?.tight_bytes),
                1 => (0, Header::TightPalette),
                _ => return Err(unknown("Tight filter", byte)),
            },
            Header::TightPalette => {
                let colours = u64::from(byte) + 1;
                let data_bytes = if colours <= 2 { self.bitmap_bytes() } else { self.area() };
                self.tight_data(colours * self.pixel()?.tight_bytes, data_bytes)
            }
            Header::TightLength { so_far, shift } if byte & 0x80 != 0 && shift < 14 => (
                0,
                Header::TightLength { so_far: so_far | u64::from(byte & 0x7f) << shift, shift: shift + 7 },
            ),
            Header::TightLength { so_far, shift } => {
                self.then_next_rectangle(so_far | u64::from(byte) << shift)
            }
        })
    }

    fn read_rectangle(&mut self, passed: &mut impl FnMut(Passed)) -> Result<(u64, Header)> {
        self.rectangles_left -= 1;
        let [x, y, width, height] = [0, 2, 4, 6].map(|offset| u16::from_be_bytes(self.field(offset)));
        self.rectangle = Area { x, y, width, height };
        let pixels = self.area() * self.pixel()?.bytes;
        Ok(match i32::from_be_bytes(self.field(8)) {
            RAW => self.then_next_rectangle(pixels),
            COPY_RECT => self.then_next_rectangle(4),
            CURSOR => self.then_next_rectangle(pixels + self.bitmap_bytes()),
            DESKTOP_SIZE => {
                passed(Passed::Screen { width, height });
                self.then_next_rectangle(0)
            }
            QEMU_KEYS => self.then_next_rectangle(0),
            LED_STATE => self.then_next_rectangle(1),
            TIGHT => (0, Header::TightControl),
            ZRLE | DESKTOP_NAME => (0, Header::Length),
            VMWARE_CURSOR => (0, Header::VmwareCursor),
            LAST_RECT => (0, Header::MessageType),
            encoding => return Err(unknown("encoding", encoding)),
        })
    }

    fn tight_data(&self, palette_bytes: u64, data_bytes: u64) -> (u64, Header) {
        if data_bytes < TIGHT_MIN_COMPRESSED_BYTES {
            self.then_next_rectangle(palette_bytes + data_bytes)
        } else {
            (palette_bytes, Header::TightLength { so_far: 0, shift: 0 })
        }
    }

    fn then_next_rectangle(&self, body_bytes: u64) -> (u64, Header) {
        (body_bytes, if self.rectangles_left == 0 { Header::MessageType } else { Header::Rectangle })
    }

    fn area(&self) -> u64 {
        u64::from(self.rectangle.width) * u64::from(self.rectangle.height)
    }

    /// With one bit for each pixel.
    fn bitmap_bytes(&self) -> u64 {
        u64::from(self.rectangle.width.div_ceil(8)) * u64::from(self.rectangle.height)
    }

    fn pixel(&self) -> Result<PixelSize> {
        self.pixel.ok_or(Error::PixelFormat)
    }

    fn field<const N: usize>(&self, offset: usize) -> [u8; N] {
        field(&self.header, offset).unwrap_or([0; N])
    }

    fn u16_at(&self, offset: usize) -> u64 {
        u16::from_be_bytes(self.field(offset)).into()
    }
}

fn unknown(what: &'static str, value: impl Into<i32>) -> Error {
    Error::ServerMessage { what, value: value.into() }
}
