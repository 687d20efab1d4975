//! The host's end.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::proto::guest_client::GuestClient;
use crate::{CHUNK_BYTES, CONNECTION_WINDOW_BYTES, Error, FRAME_BYTES, MAX_CALLS, Result};
use crate::{STREAM_WINDOW_BYTES, Target, Transport, Tunnel, hello};

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_HEADER_BYTES: u32 = 32 << 10;
/// Over a whole session. Late data for cancelled calls counts, so h2's default is too tight.
const MAX_STRAY_FRAMES: usize = 100_000;
/// Leaves half of the calls for commands, terminals and files.
const MAX_TUNNELS: usize = MAX_CALLS as usize / 2;

/// Dropping a call's future or its reply stream cancels the call in the guest at once.
pub type Client = GuestClient<Transport>;

/// One session with one guest; it never reconnects. It ends when the stream breaks, when the guest
/// stops answering pings, on `close`, or when every clone, client and call has been dropped.
#[derive(Clone)]
pub struct Connection {
    transport: Transport,
    closed: CancellationToken,
    tunnel_slots: Arc<Semaphore>,
    is_paused: watch::Sender<bool>,
}

pub async fn connect<S>(mut stream: S) -> Result<Connection>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let handshake = async {
        hello::expect(&mut stream).await?;
        h2::client::Builder::new()
            .initial_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .initial_max_send_streams(MAX_CALLS as usize)
            .max_frame_size(FRAME_BYTES)
            .max_header_list_size(MAX_HEADER_BYTES)
            .max_send_buffer_size(2 * CHUNK_BYTES)
            .max_concurrent_reset_streams(MAX_CALLS as usize)
            .max_local_error_reset_streams(Some(MAX_STRAY_FRAMES))
            .enable_push(false)
            .handshake(stream)
            .await
            .map_err(Error::broken)
    };
    let (requests, mut driver) = timeout(HELLO_TIMEOUT, handshake).await.map_err(|_| Error::Silent)??;
    let pings = driver.ping_pong();
    let closed = CancellationToken::new();
    let ended = closed.clone();
    let (is_paused, pauses) = watch::channel(false);
    tokio::spawn(async move {
        tokio::select! {
            _ = driver => {}
            _ = until_unresponsive(pings, pauses) => {}
            () = ended.cancelled() => {}
        }
        ended.cancel();
    });
    let tunnel_slots = Arc::new(Semaphore::new(MAX_TUNNELS));
    Ok(Connection { transport: Transport::new(requests), closed, tunnel_slots, is_paused })
}

async fn until_unresponsive(pings: Option<h2::PingPong>, mut is_paused: watch::Receiver<bool>) -> Option<()> {
    let mut pings = pings?;
    loop {
        sleep(PING_INTERVAL).await;
        let overdue = async {
            loop {
                drop(is_paused.wait_for(|is_paused| !is_paused).await);
                tokio::select! {
                    Ok(()) = is_paused.changed() => {}
                    () = sleep(PING_TIMEOUT) => return,
                }
            }
        };
        tokio::select! {
            pong = pings.ping(h2::Ping::opaque()) => pong.ok()?,
            () = overdue => return None,
        };
    }
}

impl Connection {
    pub fn client(&self) -> Client {
        GuestClient::with_origin(self.transport.clone(), http::Uri::from_static("http://guest"))
            .max_decoding_message_size(MAX_REPLY_BYTES)
    }

    /// Fails with `Unavailable` when nothing listens at the target.
    pub async fn dial(&self, target: Target) -> Result<Tunnel, Status> {
        let slot = self.tunnel_slots.clone().try_acquire_owned().map_err(|_| {
            Status::resource_exhausted(format!("a sandbox takes at most {MAX_TUNNELS} connections at once"))
        })?;
        Tunnel::open(self.client(), target, slot).await
    }

    /// A paused guest need not answer pings, so its calls go on afterwards.
    pub fn set_paused(&self, is_paused: bool) {
        self.is_paused.send_replace(is_paused);
    }

    /// Ends the session for every clone. Calls under way fail with `Unavailable`.
    pub fn close(&self) {
        self.closed.cancel();
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Connection").field("closed", &self.is_closed()).finish_non_exhaustive()
    }
}
