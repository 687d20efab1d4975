//! The server's calls to one Pod's agent.

use std::{io, net::IpAddr, time::Duration};

use pols_driver::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use tokio::{io::AsyncRead, net::TcpStream};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::protocol::{self, Call};

const DIAL_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct AgentClient {
    pub connector: TlsConnector,
    pub pod: String,
    pub node: String,
    pub address: IpAddr,
}

impl AgentClient {
    fn lost(&self, cause: impl std::fmt::Display) -> Error {
        let Self { pod, address, .. } = self;
        let message = format!("cannot reach the Pod {pod} at {address}, port {}: {cause}", protocol::PORT);
        Error::new(ErrorKind::TimedOut, message)
    }

    async fn request(&self, call: &Call) -> Result<TlsStream<TcpStream>> {
        let dial = async {
            let socket = TcpStream::connect((self.address, protocol::PORT)).await?;
            protocol::tune(&socket)?;
            let name = self.pod.clone().try_into().map_err(io::Error::other)?;
            let mut stream = self.connector.connect(name, socket).await?;
            protocol::send(&mut stream, call).await.map(|()| stream)
        };
        let dialled =
            tokio::time::timeout(DIAL_LIMIT, dial).await.map_err(|_| self.lost("it does not answer"))?;
        dialled.map_err(|error| self.lost(error))
    }

    async fn reply<T: DeserializeOwned>(&self, stream: &mut TlsStream<TcpStream>) -> Result<T> {
        let outcome: Result<T> = protocol::receive(stream).await.map_err(|error| self.lost(error))?;
        // Through `new`, which bounds what a Pod can make the server store.
        outcome.map_err(|error| Error::new(error.kind, error.message))
    }

    pub async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        self.reply(&mut self.request(&call).await?).await
    }

    /// For a call that goes on as a stream.
    pub async fn open(&self, call: Call) -> Result<TlsStream<TcpStream>> {
        let mut stream = self.request(&call).await?;
        protocol::give_up_on_silence(stream.get_ref().0).map_err(|error| self.lost(error))?;
        self.reply(&mut stream).await.map(|()| stream)
    }

    pub async fn upload(&self, call: Call, archive: impl AsyncRead + Unpin) -> Result<()> {
        let mut stream = self.request(&call).await?;
        protocol::pour(archive, &mut stream).await.map_err(|error| self.lost(error))?;
        self.reply(&mut stream).await
    }
}
