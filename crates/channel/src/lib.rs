//! The protocol between the host and pols-guest: a hello from the guest, then gRPC on the same byte
//! stream. The guest dials, but the host is the gRPC client.

mod connection;
mod hello;
pub mod keys;
mod serve;
pub mod strips;
mod transport;
mod tunnel;

pub use connection::{Client, Connection, connect};
pub use serve::serve;
pub use transport::Transport;
pub use tunnel::{Target, Tunnel};

pub mod proto {
    tonic::include_proto!("pols.guest");
}

/// Rises when pols-guest starts to enforce a field that an older one would silently ignore.
pub const GUEST_REVISION: u32 = 6;

/// Chrome's DevTools in the guest, which is as good as a shell. VNC and the channel have no TCP port.
pub const DEVTOOLS_PORT: u16 = 9222;

/// How long a key or a button that an agent holds stays down after its last action.
pub const HOLD_TIME: std::time::Duration = std::time::Duration::from_secs(30);

/// The most that either side puts in one `bytes` field of a stream.
pub const CHUNK_BYTES: usize = 64 << 10;
/// The exception is what the VNC server sends, where each piece costs a wake-up in three processes.
pub const PICTURE_CHUNK_BYTES: usize = 240 << 10;
/// A resumable command blocks while more than this of its output is in chunks that are not wholly acknowledged.
pub const EXEC_OUTPUT_WINDOW_BYTES: u64 = 4 << 20;

/// How much unread data one call can hold, in each direction.
const STREAM_WINDOW_BYTES: u32 = 512 << 10;
const MAX_CALLS: u32 = 2048;
/// Room for every call to stall at once, so that none can starve another.
const CONNECTION_WINDOW_BYTES: u32 = STREAM_WINDOW_BYTES * MAX_CALLS;
const FRAME_BYTES: u32 = 256 << 10;

/// What a list shows of a command.
pub fn first_words(command: &[String]) -> Vec<String> {
    let mut room: usize = 2 << 10;
    let fit = |word: &String| {
        let kept = &word[..word.floor_char_boundary(room.checked_sub(1)?)];
        room = room.saturating_sub(word.len() + 1);
        Some(kept.to_owned())
    };
    command.iter().map_while(fit).collect()
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the guest did not say hello in time")]
    Silent,
    #[error("the other end of the channel is not pols-guest")]
    NotAGuest,
    #[error("pols-guest speaks protocol version {0}, newer than this server's; stop and resume the sandbox")]
    TooNew(u32),
    #[error("the guest channel broke")]
    Broken(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    fn broken(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Broken(Box::new(cause))
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whether input to a terminal is a person's keys, rather than a report on the focus or the mouse.
pub fn is_typing(input: &[u8]) -> bool {
    !matches!(input, [] | [0x1b, b'[', b'I' | b'O' | b'<' | b'M', ..])
}
