use bytes::Bytes;
use pols_api::{
    OpenTerminal, RenameTerminal, Terminal, TerminalControl, TerminalEvent, TerminalId, WindowSize,
};

use crate::{
    Client, Result,
    socket::{Received, Receiver, Sender},
};

impl Client {
    pub async fn terminals(&self, sandbox: &str) -> Result<Vec<Terminal>> {
        self.all(&["sandboxes", sandbox, "terminals"], &()).await
    }

    pub async fn open_terminal(&self, sandbox: &str, request: &OpenTerminal) -> Result<Terminal> {
        self.post(&["sandboxes", sandbox, "terminals"])?.body(request).json().await
    }

    pub async fn rename_terminal(
        &self,
        sandbox: &str,
        terminal: &TerminalId,
        name: String,
    ) -> Result<Terminal> {
        let call = self.patch(&["sandboxes", sandbox, "terminals", terminal.as_str()])?;
        call.body(&RenameTerminal { name }).json().await
    }

    pub async fn close_terminal(&self, sandbox: &str, terminal: &TerminalId) -> Result<()> {
        self.delete(&["sandboxes", sandbox, "terminals", terminal.as_str()])?.no_content().await
    }

    pub async fn attach_terminal(
        &self,
        sandbox: &str,
        terminal: &TerminalId,
    ) -> Result<(TerminalInput, TerminalOutput)> {
        let (sender, receiver) =
            self.socket(self.get(&["sandboxes", sandbox, "terminals", terminal.as_str(), "stream"])?).await?;
        Ok((TerminalInput(sender.clone()), TerminalOutput { receiver, sender, unacknowledged_bytes: 0 }))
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
