//! Connects the host to something that listens in the sandbox.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use bytes::Bytes;
use pols_channel::proto::dial_input::Input;
use pols_channel::proto::{Chunk, DialInput};
use pols_channel::{CHUNK_BYTES, PICTURE_CHUNK_BYTES};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_stream::{Stream, StreamExt};
use tonic::{Status, Streaming};

use crate::computer::Computer;
use crate::error::Result;
use crate::machine::{Machine, VNC_SOCKET, X_SOCKET};
use crate::ssh::Ssh;

const DESKTOP_START_TIMEOUT: Duration = Duration::from_secs(30);
const DESKTOP_POLL: Duration = Duration::from_millis(15);

type Chunks = mpsc::Receiver<Result<Chunk>>;

pub async fn dial(
    machine: &Machine,
    ssh: &Ssh,
    computer: &Computer,
    mut input: Streaming<DialInput>,
) -> Result<Chunks> {
    let target = input.message().await?.and_then(|first| first.input);
    let data = input.map_while(|message| match message.ok()?.input? {
        Input::Data(data) => Some(data),
        _ => None,
    });
    match target {
        Some(Input::Port(port)) => {
            let (reader, writer) = to_port(port).await?.into_split();
            Ok(relay(reader, copy_inward(data, writer), CHUNK_BYTES, ()))
        }
        Some(Input::Desktop(_)) => {
            let (reader, writer) = to_desktop(machine).await?.into_split();
            Ok(relay(reader, computer.viewer_input().pass(data, writer), PICTURE_CHUNK_BYTES, ()))
        }
        Some(Input::SshPublicKey(key)) => {
            let (stream, server) = ssh.start_server(machine, &key).await?;
            let (reader, writer) = stream.into_split();
            Ok(relay(reader, copy_inward(data, writer), CHUNK_BYTES, server))
        }
        Some(Input::Data(_)) | None => Err(Status::invalid_argument("the first message must name a target")),
    }
}

async fn to_port(port: u32) -> Result<TcpStream> {
    let port = u16::try_from(port).map_err(|_| Status::invalid_argument("ports end at 65535"))?;
    for address in [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()] {
        if let Ok(stream) = TcpStream::connect((address, port)).await {
            let _ = stream.set_nodelay(true);
            return Ok(stream);
        }
    }
    Err(Status::unavailable(format!("nothing is listening on port {port} in the sandbox")))
}

async fn to_desktop(machine: &Machine) -> Result<UnixStream> {
    let vnc = machine.path(VNC_SOCKET);
    if let Ok(stream) = UnixStream::connect(&vnc).await {
        return Ok(stream);
    }
    let _waiting_client = UnixStream::connect(machine.path(X_SOCKET))
        .await
        .map_err(|_| Status::unavailable("this sandbox has no desktop: nothing listens on display :1"))?;
    let started = timeout(DESKTOP_START_TIMEOUT, async {
        loop {
            sleep(DESKTOP_POLL).await;
            if let Ok(stream) = UnixStream::connect(&vnc).await {
                return stream;
            }
        }
    });
    let late = "the desktop did not start; run `sudo journalctl -u pols-desktop` in the sandbox to see why";
    started.await.map_err(|_| Status::unavailable(late))
}

/// `kept` is dropped when the connection ends.
fn relay(
    reader: impl AsyncRead + Unpin + Send + 'static,
    inward: impl Future<Output = io::Result<()>> + Send + 'static,
    chunk_bytes: usize,
    kept: impl Send + 'static,
) -> Chunks {
    let (chunks, receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        // A target that stops reading may still have an answer to give, so only reading can fail it.
        let both_ways = async {
            let inward = async { inward.await.or(Ok(())) };
            if let Err(error) = tokio::try_join!(copy_outward(reader, chunk_bytes, &chunks), inward) {
                let _ = chunks.send(Err(Status::aborted(error.to_string()))).await;
            }
        };
        tokio::select! {
            () = both_ways => {}
            () = chunks.closed() => {}
        }
        drop(kept);
    });
    receiver
}

async fn copy_inward(
    mut input: impl Stream<Item = Bytes> + Unpin,
    mut writer: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    while let Some(data) = input.next().await {
        writer.write_all(&data).await?;
    }
    writer.shutdown().await
}

async fn copy_outward(
    mut reader: impl AsyncRead + Unpin,
    chunk_bytes: usize,
    chunks: &mpsc::Sender<Result<Chunk>>,
) -> io::Result<()> {
    loop {
        let mut data = Vec::with_capacity(chunk_bytes);
        let at_end = reader.read_buf(&mut data).await? == 0;
        if chunks.send(Ok(Chunk { data: Bytes::from(data) })).await.is_err() || at_end {
            return Ok(());
        }
    }
}
