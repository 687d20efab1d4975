use bytes::Bytes;
use serde::de::IgnoredAny;

use crate::{
    Result, Socket,
    socket::{Received, Receiver, Sender},
};

impl Socket {
    /// For the reply of `open_ssh` or `forward_port`.
    pub fn into_tunnel(self) -> (TunnelInput, TunnelOutput) {
        (TunnelInput(self.sender), TunnelOutput(self.receiver))
    }
}

#[derive(Debug)]
pub struct TunnelInput(Sender);

impl TunnelInput {
    pub async fn write(&self, data: Bytes) {
        self.0.bytes(data).await;
    }

    /// Ends this direction alone.
    pub async fn close(self) {
        self.0.empty_message().await;
    }
}

/// Dropping it cuts both directions.
#[derive(Debug)]
pub struct TunnelOutput(Receiver);

impl TunnelOutput {
    /// `None` when the far side has finished writing. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            if let Received::Bytes(data) = self.0.next::<IgnoredAny>().await? {
                return Ok(Some(data).filter(|data| !data.is_empty()));
            }
        }
    }

    /// Waits until the server closes the tunnel, which it does once it has all of the input too.
    pub async fn closed(mut self) {
        while self.next().await.is_ok() {}
    }
}
