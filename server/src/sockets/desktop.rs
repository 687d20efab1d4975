//! One viewer of a desktop: RFB over a WebSocket, as websockify carries it, but parsed on the way.

use std::time::{Duration, Instant};

use axum::{
    extract::{
        State, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    response::Response,
};
use bytes::Bytes;
use futures::{StreamExt, future::OptionFuture};
use pols_api::{ErrorCode, LinkId};
use pols_channel::Tunnel;
use pols_control::{Control, ControlConnection, Credential, DesktopSession, Video, VideoEvent};
use pols_rfb::{Access, Forward, Proxy};
use serde::Deserialize;
use tokio::{io::AsyncWriteExt, sync::mpsc};
use tokio_stream::wrappers::ReceiverStream;

use super::pump::{Pump, refuse};
use crate::{
    api::extract::{Path, Query, Tokens, Upgrade},
    problem::{Refusal, Result},
};

/// How long the VNC server has to take the release of a leaving viewer's keys.
const RELEASE_WAIT: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
pub struct StockQuery {
    #[serde(default)]
    token: String,
}

pub async fn for_stock_client(
    State(control): State<Control>,
    Query(query): Query<StockQuery>,
    upgrade: Result<Upgrade>,
) -> Result<Response> {
    let holder = control.authz.authenticate(Credential::Link(&query.token)).await?;
    let Upgrade(upgrade) = upgrade?;
    let mut session = control.desktops.open_linked_desktop(&holder).await?;
    // Stock clients get plain RFB.
    session.video = None;
    Ok(accept(upgrade, async { Ok(session) }))
}

pub async fn for_console(
    State(control): State<Control>,
    Path(sb): Path<String>,
    Tokens(tokens): Tokens,
    Upgrade(upgrade): Upgrade,
) -> Response {
    accept(upgrade, async move {
        control.desktops.open_desktop(&control.authz.console_actor(&tokens).await?.passive(), &sb).await
    })
}

pub async fn for_link(
    State(control): State<Control>,
    Path(link): Path<LinkId>,
    Tokens(tokens): Tokens,
    Upgrade(upgrade): Upgrade,
) -> Response {
    accept(upgrade, async move {
        control.desktops.open_linked_desktop(&control.authz.link_actor(&tokens, &link).await?.passive()).await
    })
}

fn accept(
    upgrade: WebSocketUpgrade,
    session: impl Future<Output = pols_control::Result<DesktopSession>> + Send + 'static,
) -> Response {
    // Older clients insist on this subprotocol; newer ones offer none.
    upgrade.protocols(["binary"]).on_upgrade(async |socket| match session.await {
        Ok(session) => run(socket, session).await,
        Err(error) => refuse(socket, error.into(), |_| None).await,
    })
}

async fn run(socket: WebSocket, mut session: DesktopSession) {
    let access = if session.controller.is_some() { Access::Control } else { Access::View };
    let mut proxy = if session.video.is_some() { Proxy::with_video(access) } else { Proxy::new(access) };
    let ((input, from_viewer), (to_viewer, output)) = (mpsc::channel(1), mpsc::channel(2));
    let output = ReceiverStream::new(output).boxed();
    let parse = |message: Message| Ok(message.into_data());
    let pump = Pump { parse, input, output, ended: session.ended, heartbeat: None, error_message: |_| None };
    let (tunnel, controller, video) = (&mut session.tunnel, session.controller.take(), session.video.take());
    tokio::join!(pump.run(socket), async move {
        let relayed = tokio::select! {
            relayed = relay(&mut proxy, tunnel, video, controller.as_ref(), from_viewer, &to_viewer) => relayed,
            () = to_viewer.closed() => Ok(()),
        };
        if let Err(refusal) = relayed {
            let _ = to_viewer.send(Err(refusal)).await;
        }
        let released = async {
            tunnel.write_all(&proxy.release_held()).await?;
            tunnel.shutdown().await
        };
        let _ = tokio::time::timeout(RELEASE_WAIT, released).await;
        // Only now, so that no key is still down when an agent is let in.
        drop(controller);
    });
}

async fn relay(
    proxy: &mut Proxy,
    tunnel: &mut Tunnel,
    mut video: Option<Video>,
    controller: Option<&ControlConnection>,
    mut from_viewer: mpsc::Receiver<Bytes>,
    to_viewer: &mpsc::Sender<Result<Message>>,
) -> Result<()> {
    let gone = || Refusal::new(ErrorCode::GuestFailed, "The desktop closed the connection.");
    let mut has_pressed = false;
    loop {
        if let Some((video, demand)) = video.as_mut().zip(proxy.video_demand()) {
            video.ask(demand);
        }
        // The picture is read only when the viewer has room for it, so input never waits behind it.
        let picture = async {
            drop(to_viewer.reserve().await);
            tunnel.chunk().await
        };
        let frame = video.as_mut().map(async |video| {
            drop(to_viewer.reserve().await);
            video.next().await
        });
        let next_mix = proxy.next_mix().map(|at| tokio::time::sleep_until(at.into()));
        let forward = tokio::select! {
            Some(event) = OptionFuture::from(frame) => {
                match event {
                    VideoEvent::Frame(frame) => proxy.video_sent(Some(frame)),
                    VideoEvent::Rest => proxy.video_sent(None),
                    VideoEvent::Gap => proxy.video_skipped(),
                }
                Forward::default()
            }
            Some(()) = OptionFuture::from(next_mix) => Forward::default(),
            Some(()) = OptionFuture::from(controller.map(ControlConnection::without_control)), if has_pressed => {
                has_pressed = false;
                Forward { to_server: proxy.release_held(), ..Forward::default() }
            }
            chunk = picture => proxy
                .server_sent(chunk.ok().flatten().ok_or_else(gone)?)
                .map_err(|error| Refusal::new(ErrorCode::GuestFailed, error.to_string()))?,
            message = from_viewer.recv() => match message {
                Some(message) => {
                    proxy.take_input(controller.is_some_and(ControlConnection::may_send_input));
                    proxy.viewer_sent(&message).map_err(|error| Refusal::invalid(error.to_string()))?
                }
                None => return Ok(()),
            },
        };
        if let Some(controller) = controller.filter(|_| forward.has_input) {
            controller.press();
            has_pressed = true;
        }
        for Forward { to_server, to_viewer: shown, .. } in [forward, proxy.mix(Instant::now())] {
            tunnel.write_all(&to_server).await.map_err(|_| gone())?;
            if !shown.is_empty() && to_viewer.send(Ok(Message::Binary(shown))).await.is_err() {
                return Ok(());
            }
        }
    }
}
