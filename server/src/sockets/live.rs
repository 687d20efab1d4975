//! The one socket of each tab, which says what to read again.

use axum::{
    extract::{State, ws::WebSocket},
    response::Response,
};
use futures::StreamExt;
use pols_api::{Change, LinkId};
use pols_control::{Actor, Control};
use tokio::sync::mpsc;

use super::pump::{Pump, json, refuse};
use crate::api::extract::{Path, Tokens, Upgrade};

pub async fn for_console(
    State(control): State<Control>,
    Tokens(tokens): Tokens,
    Upgrade(upgrade): Upgrade,
) -> Response {
    upgrade.on_upgrade(async move |socket| {
        run(socket, &control, control.authz.console_actor(&tokens).await).await
    })
}

pub async fn for_link(
    State(control): State<Control>,
    Path(link): Path<LinkId>,
    Tokens(tokens): Tokens,
    Upgrade(upgrade): Upgrade,
) -> Response {
    upgrade.on_upgrade(async move |socket| {
        run(socket, &control, control.authz.link_actor(&tokens, &link).await).await
    })
}

async fn run(socket: WebSocket, control: &Control, actor: pols_control::Result<Actor>) {
    let (changes, ended) = match async { control.changes.follow_changes(&actor?).await }.await {
        Ok(following) => following,
        Err(error) => return refuse(socket, error.into(), |_| None).await,
    };
    // A page has nothing to say on this socket.
    let (input, _) = mpsc::channel(1);
    let output = changes.map(|change| Ok(json(&change))).boxed();
    let heartbeat = Some(json(&Change::Heartbeat));
    Pump { parse: |_| Ok(()), input, output, ended, heartbeat, error_message: |_| None }.run(socket).await;
}
