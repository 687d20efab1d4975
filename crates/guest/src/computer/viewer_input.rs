//! Passes a viewer's messages to the VNC server, once each character that they type has a key.
//!
//! The VNC server would add a missing character to the keyboard by itself, but in a way that Chromium never hears
//! of, and it reuses keys that a program has yet to look up.
//!
//! Only input waits for that. Requests for pictures pass it, since a viewer that gets no answer takes its connection
//! for dead, and hangs up on the rest of its text.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use pols_rfb::{OUTGOING_HANDSHAKE_BYTES, next_outgoing};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Mutex;
use tokio_stream::{Stream, StreamExt};

use super::{display, keyboard};
use crate::error::log_failure;
use crate::machine::Machine;

/// About 250,000 typed characters. Past it, the viewer is not read until there is room.
const WAITING_INPUT_BYTES: usize = 4 << 20;
/// More than a keyboard has keys to spare. Each change of it keeps every program busy, so a burst shares one.
const BURST_KEYS: usize = 1024;

pub struct ViewerInput {
    pub(super) machine: Arc<Machine>,
    pub(super) hands: Arc<Mutex<()>>,
}

impl ViewerInput {
    pub async fn pass(
        self,
        viewer: impl Stream<Item = Bytes>,
        mut server: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut viewer = pin!(viewer.fuse());
        let mut queue = Queue { handshake_bytes: OUTGOING_HANDSHAKE_BYTES, ..Queue::default() };
        while let Some(data) = viewer.next().await {
            server.write_all(&queue.receive(&data)?).await?;
            while let Some(burst) = queue.next_burst()? {
                let mut prepared = pin!(self.prepare(burst));
                let length = loop {
                    tokio::select! {
                        biased;
                        length = &mut prepared => break length,
                        Some(data) = viewer.next(), if queue.input.len() < WAITING_INPUT_BYTES => {
                            server.write_all(&queue.receive(&data)?).await?;
                        }
                    }
                };
                server.write_all(&queue.input.split_to(length)).await?;
            }
        }
        server.shutdown().await
    }

    /// How much of the burst the server can now be given.
    async fn prepare(&self, Burst { keysyms, starts, length }: Burst) -> usize {
        if keysyms.is_empty() {
            return length;
        }
        let providing =
            display::run(&self.machine, &self.hands, move |display| keyboard::provide(display, &keysyms));
        log_failure(providing.await).and_then(|provided| starts.get(provided).copied()).unwrap_or(length)
    }
}

#[derive(Default)]
struct Queue {
    /// Of the handshake, how much is still to come.
    handshake_bytes: usize,
    unparsed: BytesMut,
    /// Whole messages that wait for the keyboard, in their order.
    input: BytesMut,
}

/// The start of the waiting input, whose key presses are all unusual or all usual.
#[derive(Default)]
struct Burst {
    /// The unusual ones.
    keysyms: Vec<u32>,
    /// Where the message of each starts.
    starts: Vec<usize>,
    length: usize,
}

impl Queue {
    /// Returns what need not wait.
    fn receive(&mut self, data: &[u8]) -> io::Result<BytesMut> {
        self.unparsed.extend_from_slice(data);
        let mut ready = self.unparsed.split_to(self.handshake_bytes.min(self.unparsed.len()));
        self.handshake_bytes -= ready.len();
        while let Some(message) = next_outgoing(&self.unparsed).map_err(io::Error::other)? {
            let waits = message.keysym.is_some_and(keyboard::is_unusual)
                || (message.is_input && !self.input.is_empty());
            let target = if waits { &mut self.input } else { &mut ready };
            target.unsplit(self.unparsed.split_to(message.length));
        }
        Ok(ready)
    }

    fn next_burst(&self) -> io::Result<Option<Burst>> {
        let mut burst = Burst::default();
        while burst.keysyms.len() < BURST_KEYS
            && let Some(message) = next_outgoing(&self.input[burst.length..]).map_err(io::Error::other)?
        {
            match message.keysym.map(|keysym| (keysym, keyboard::is_unusual(keysym))) {
                // What comes before may turn Caps Lock on, so it goes first.
                Some((_, true)) if burst.keysyms.is_empty() && burst.length > 0 => break,
                Some((_, false)) if !burst.keysyms.is_empty() => break,
                Some((keysym, true)) => {
                    burst.starts.push(burst.length);
                    burst.keysyms.push(keysym);
                }
                _ => {}
            }
            burst.length += message.length;
        }
        Ok((burst.length > 0).then_some(burst))
    }
}
