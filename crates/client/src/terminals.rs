use bytes::Bytes;
use pols_api::{TerminalControl, TerminalEvent, WindowSize};

use crate::{
    Result, Socket,
    socket::{Received, Receiver, Sender},
};

impl Socket {
    /// For the reply of `attach_terminal`.
    pub fn into_terminal(self) -> (TerminalInput, TerminalOutput) {
        let Self { sender, receiver } = self;
        (TerminalInput(sender.clone()), TerminalOutput { receiver, sender, unacknowledged_bytes: 0 })
    }
}

#[derive(Debug, Clone)]
pub struct TerminalInput(Sender);

impl TerminalInput {
    pub async fn write(&self, keys: Bytes) {
        self.0.bytes(keys).await;
    }

    pub async fn resize(&self, size: WindowSize) {
        self.0.json(&TerminalControl::Resize(size)).await;
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum TerminalUpdate {
    /// Clear the screen; the data that follows redraws it.
    Reset(WindowSize),
    Data(Bytes),
    Resized(WindowSize),
    /// The last update.
    Exit {
        exit_code: i32,
    },
}

/// Dropping it leaves the terminal running.
#[derive(Debug)]
pub struct TerminalOutput {
    receiver: Receiver,
    sender: Sender,
    unacknowledged_bytes: u32,
}

impl TerminalOutput {
    /// Cancel-safe. Calling it tells the server that all earlier data has been drawn.
    pub async fn next(&mut self) -> Result<TerminalUpdate> {
        loop {
            // Reading goes on while an acknowledgement waits for room behind a large paste.
            let ack = TerminalControl::Ack { bytes: self.unacknowledged_bytes };
            let received = tokio::select! {
                biased;
                () = self.sender.json(&ack), if self.unacknowledged_bytes > 0 => {
                    self.unacknowledged_bytes = 0;
                    continue;
                }
                received = self.receiver.next() => received?,
            };
            return Ok(match received {
                Received::Bytes(data) => {
                    let bytes = u32::try_from(data.len()).unwrap_or(u32::MAX);
                    self.unacknowledged_bytes = self.unacknowledged_bytes.saturating_add(bytes);
                    TerminalUpdate::Data(data)
                }
                Received::Json(TerminalEvent::Reset(size)) => TerminalUpdate::Reset(size),
                Received::Json(TerminalEvent::Resized(size)) => TerminalUpdate::Resized(size),
                Received::Json(TerminalEvent::Exit { exit_code }) => TerminalUpdate::Exit { exit_code },
                Received::Json(TerminalEvent::Error(problem)) => return Err(problem.into()),
                Received::Json(TerminalEvent::Heartbeat) => continue,
            });
        }
    }
}
