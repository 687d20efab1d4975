//! Pictures of the whole screen through shared memory, which takes a fraction of the time that the socket does.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Result, ensure};
use rustix::fs::{MemfdFlags, memfd_create};
use x11rb::connection::Connection;
use x11rb::protocol::shm::ConnectionExt as _;
use x11rb::protocol::xproto::ImageFormat;

use crate::computer::changes::PIXEL_BYTES;
use crate::computer::display::Display;

pub struct Capture<'a> {
    display: &'a Display,
    memory: File,
    segment: u32,
    pub size: (u16, u16),
    pub before: Vec<u8>,
    pub pixels: Vec<u8>,
}

impl<'a> Capture<'a> {
    pub fn new(display: &'a Display, size: (u16, u16)) -> Result<Self> {
        let bytes = usize::from(size.0) * usize::from(size.1) * PIXEL_BYTES;
        let memory = File::from(memfd_create("screen", MemfdFlags::CLOEXEC)?);
        memory.set_len(bytes as u64)?;
        let segment = display.x.generate_id()?;
        display.x.shm_attach_fd(segment, memory.try_clone()?, false)?.check()?;
        Ok(Self { display, memory, segment, size, before: vec![0; bytes], pixels: vec![0; bytes] })
    }

    pub fn take(&mut self) -> Result<()> {
        let (Display { x, root, .. }, (width, height)) = (self.display, self.size);
        let format = ImageFormat::Z_PIXMAP.into();
        let taken = x.shm_get_image(*root, 0, 0, width, height, !0, format, self.segment, 0)?.reply()?;
        ensure!(taken.size as usize == self.pixels.len(), "it does not use 24-bit colour");
        std::mem::swap(&mut self.before, &mut self.pixels);
        Ok(self.memory.read_exact_at(&mut self.pixels, 0)?)
    }
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        let _ = self.display.x.shm_detach(self.segment);
    }
}
