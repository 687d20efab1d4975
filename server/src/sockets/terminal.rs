//! One viewer of a terminal.

use axum::{
    extract::{
        State,
        ws::{Message, WebSocket},
    },
    response::Response,
};
use futures::StreamExt;
use pols_api::{Problem, TerminalEvent, TerminalId};
use pols_control::{Control, Session, TerminalInput, TerminalOutput};

use super::pump::{Pump, json, refuse};
use crate::{
    api::extract::{ByLink, Path, Query, Tokens, Upgrade, parse_json},
    problem::Result,
};

pub async fn for_console(
    State(control): State<Control>,
    Path((sb, terminal)): Path<(String, TerminalId)>,
    Query(by): Query<ByLink>,
    Tokens(tokens): Tokens,
    Upgrade(upgrade): Upgrade,
) -> Response {
    upgrade.on_upgrade(async move |socket| {
        let session = async {
            control
                .terminals
                .attach_terminal(
                    &control.authz.browser_actor(&tokens, by.link.as_ref()).await?.passive(),
                    &sb,
                    &terminal,
                )
                .await
        };
        run(socket, session.await).await;
    })
}

pub async fn run(socket: WebSocket, session: pols_control::Result<Session<TerminalInput, TerminalOutput>>) {
    let Session { input, output, ended } = match session {
        Ok(session) => session,
        Err(error) => return refuse(socket, error.into(), error_message).await,
    };
    let output = output.map(|output| {
        Ok(match output? {
            TerminalOutput::Data(data) => Message::Binary(data),
            TerminalOutput::Event(event) => json(&event),
        })
    });
    let heartbeat = Some(json(&TerminalEvent::Heartbeat));
    Pump { parse, input, output: output.boxed(), ended, heartbeat, error_message }.run(socket).await;
}

fn parse(message: Message) -> Result<TerminalInput> {
    match message {
        Message::Text(text) => parse_json(text.as_bytes()).map(TerminalInput::Control),
        keys => Ok(TerminalInput::Keys(keys.into_data())),
    }
}

fn error_message(problem: &Problem) -> Option<Message> {
    Some(json(&TerminalEvent::Error(problem.clone())))
}
