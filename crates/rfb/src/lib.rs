//! RFB parsing and filtering, without I/O.
//!
//! A [`Proxy`] stands between one viewer and the VNC server. Feed it what either side sends, split
//! anywhere, and send on what it returns. It trusts neither side: its memory is bounded, and whatever
//! it cannot frame is an error that ends the session.

mod client;
mod encodings;
mod handshake;
mod held;
mod mixer;
mod pixels;
mod proxy;
mod server;
mod tiles;

pub use client::{Outgoing, next_outgoing};
pub use mixer::{Demand, VideoFrame};
pub use proxy::{Access, Forward, OUTGOING_HANDSHAKE_BYTES, Proxy};
pub use tiles::{Area, TILE_PIXELS};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the viewer does not speak RFB 3.3, 3.7 or 3.8")]
    ViewerVersion,
    #[error("the viewer chose security type {0}; only None (1) is offered")]
    ViewerSecurity(u8),
    #[error("the viewer sent a message of unknown type {0}")]
    ViewerMessage(u8),
    #[error("the viewer's {what} is longer than {limit_bytes} bytes")]
    TooLong { what: &'static str, limit_bytes: usize },
    #[error("the pixel format is not supported")]
    PixelFormat,
    #[error("this viewer cannot change its pixel size once it has asked for a picture")]
    LatePixelFormat,
    #[error("the desktop's VNC server does not offer RFB 3.8 without a password")]
    ServerHandshake,
    #[error("the desktop's VNC server sent an unknown {what}, {value}")]
    ServerMessage { what: &'static str, value: i32 },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The `N` bytes at `offset`, once they have arrived.
fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}
