//! Accepts connections, and bounds how many there are and how long a client may take to send a request.

use std::{convert::Infallible, io, net::IpAddr, sync::Arc, time::Duration};

use axum::body::Body;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::{net::sockopt, process::Resource};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::timeout,
};
use tokio_util::io::InspectReader;

use crate::{
    host_router::{HostRouter, Peer},
    tls::Certificates,
};

/// For the head of each request, and so also for an idle connection.
const HEAD_WAIT: Duration = Duration::from_secs(20);
const HEAD_BYTES: usize = 256 << 10;
/// How long what a client still sends after the last answer is read and dropped.
const CLOSE_WAIT: Duration = Duration::from_secs(5);
const KEEPALIVE_IDLE: Duration = Duration::from_secs(60);
const MAX_CONNECTIONS: u64 = 50_000;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const TLS_HANDSHAKE_RECORD: u8 = 0x16;

#[derive(Clone)]
pub struct HttpListener {
    router: Arc<HostRouter>,
    certificates: Option<Certificates>,
    room: Arc<Semaphore>,
}

impl HttpListener {
    pub fn new(router: HostRouter, certificates: Option<Certificates>) -> Self {
        // The other half is for the database, the sandboxes and their connections to the outside.
        let half = rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 2;
        let room = Arc::new(Semaphore::new(half.min(MAX_CONNECTIONS) as usize));
        Self { router: Arc::new(router), certificates, room }
    }

    pub async fn serve(self, listener: TcpListener) -> Infallible {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.clone().serve_connection(stream))),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn serve_connection(self, stream: TcpStream) -> Option<()> {
        let address = stream.peer_addr().ok()?.ip().to_canonical();
        let is_local = address == stream.local_addr().ok()?.ip().to_canonical();
        let held = (
            self.room.clone().try_acquire_owned().ok()?,
            self.slot_of(address, is_local)?,
            self.router.metrics.connection(),
        );
        // Keystrokes and pointer moves are tiny, and must not wait for more.
        stream.set_nodelay(true).ok()?;
        sockopt::set_socket_keepalive(&stream, true)
            .and_then(|()| sockopt::set_tcp_keepidle(&stream, KEEPALIVE_IDLE))
            .ok()?;

        let mut first = [0];
        if self.certificates.is_some() {
            timeout(HEAD_WAIT, stream.peek(&mut first)).await.ok()?.ok()?;
        }
        // A WebSocket takes the stream with it, so the stream is what must hold these.
        let stream = InspectReader::new(stream, move |_: &[u8]| _ = &held);
        let mut peer = Peer { address, is_local, skipped_tls: false };
        match &self.certificates {
            Some(certificates) if first == [TLS_HANDSHAKE_RECORD] => {
                self.speak_http(certificates.accept(stream, HEAD_WAIT).await?, peer).await
            }
            unused => {
                peer.skipped_tls = unused.is_some();
                self.speak_http(stream, peer).await
            }
        }
    }

    /// `None` if the address has too many. A proxy, or this machine, speaks for many and has no limit.
    fn slot_of(
        &self,
        address: IpAddr,
        is_local: bool,
    ) -> Option<Option<pols_control::ConnectionSlot<IpAddr>>> {
        if is_local || self.router.proxies.include(address) {
            return Some(None);
        }
        self.router.control.authz.admit_connection_from(address).ok().map(Some)
    }

    async fn speak_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Peer,
    ) -> Option<()> {
        let service = service_fn(|request: http::Request<Incoming>| {
            let router = self.router.clone();
            async move { Ok::<_, Infallible>(router.answer(peer, request.map(Body::new)).await) }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_WAIT).max_buf_size(HEAD_BYTES);
        let mut connection = http.serve_connection(TokioIo::new(stream), service).with_upgrades();
        (&mut connection).await.ok()?;
        // Closing with a refused upload unread would reset the connection, and the client would lose the answer.
        let mut stream = connection.into_parts()?.io.into_inner();
        timeout(CLOSE_WAIT, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await.ok()?.ok().map(drop)
    }
}
