//! Passes a viewer's messages to the VNC server, once each character that they type has a key.
//!
//! The VNC server would add a missing character to the keyboard by itself, but in a way that Chromium never hears
//! of, and it reuses keys that a program has yet to look up.

use std::io;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use pols_rfb::{OUTGOING_HANDSHAKE_BYTES, next_outgoing};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{Mutex, mpsc};
use tokio_stream::{Stream, StreamExt};

use super::{display, keyboard};
use crate::error::log_failure;
use crate::machine::Machine;

/// Each change of the keyboard keeps every program busy, so text that comes in a burst shares one.
const QUEUED_MESSAGES: usize = 64;

pub struct ViewerInput {
    pub(super) machine: Arc<Machine>,
    pub(super) hands: Arc<Mutex<()>>,
}

impl ViewerInput {
    pub async fn pass(
        self,
        input: impl Stream<Item = Bytes>,
        server: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let (queue, queued) = mpsc::channel(QUEUED_MESSAGES);
        let read = async move {
            let mut input = std::pin::pin!(input);
            while let Some(data) = input.next().await
                && queue.send(data).await.is_ok()
            {}
            Ok(())
        };
        tokio::try_join!(read, self.write(queued, server)).map(drop)
    }

    async fn write(
        &self,
        mut queued: mpsc::Receiver<Bytes>,
        mut server: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let (mut pieces, mut unsent) = (Vec::new(), BytesMut::new());
        let mut handshake_bytes = OUTGOING_HANDSHAKE_BYTES;
        while queued.recv_many(&mut pieces, QUEUED_MESSAGES).await > 0 {
            unsent.extend(pieces.drain(..));
            let handshake = unsent.split_to(handshake_bytes.min(unsent.len()));
            handshake_bytes -= handshake.len();
            server.write_all(&handshake).await?;
            while let length @ 1.. = self.prepare(&unsent).await? {
                server.write_all(&unsent.split_to(length)).await?;
            }
        }
        server.shutdown().await
    }

    /// How much of `unsent` the server can now be given.
    async fn prepare(&self, unsent: &[u8]) -> io::Result<usize> {
        let (mut starts, mut keysyms, mut end) = (Vec::new(), Vec::new(), 0);
        while let Some(message) = next_outgoing(&unsent[end..]).map_err(io::Error::other)? {
            match message.keysym.map(|keysym| (keysym, keyboard::is_unusual(keysym))) {
                // What comes before may turn Caps Lock on, so it goes first.
                Some((_, true)) if keysyms.is_empty() && end > 0 => break,
                Some((_, false)) if !keysyms.is_empty() => break,
                Some((keysym, true)) => {
                    starts.push(end);
                    keysyms.push(keysym);
                }
                _ => {}
            }
            end += message.length;
        }
        if keysyms.is_empty() {
            return Ok(end);
        }
        let providing =
            display::run(&self.machine, &self.hands, move |display| keyboard::provide(display, &keysyms));
        Ok(log_failure(providing.await).and_then(|provided| starts.get(provided).copied()).unwrap_or(end))
    }
}
