//! One command, with exact bytes on each stream.

use axum::extract::ws::{Message, WebSocket};
use futures::StreamExt;
use pols_api::{
    ExecControl, ExecEnd, ExecRequest, ExecStreamQuery, Problem, RESUMABLE_FLAG, STARTED_TAG, STDERR_TAG,
    STDIN_OFFSET_TAG, STDOUT_TAG, SandboxId,
};
use pols_control::{Actor, Control, ExecInput, ExecOutput, ExecSession, Session};

use super::pump::{Disconnect, Pump, SILENCE, json, refuse};
use crate::{
    api::extract::parse_json,
    problem::{Refusal, Result},
};

pub async fn run(
    mut socket: WebSocket,
    control: Control,
    actor: Actor,
    sandbox: SandboxId,
    query: ExecStreamQuery,
) {
    let started = async {
        Ok(control.commands.exec_stream(&actor, sandbox.as_str(), opening(&mut socket).await?, query).await?)
    };
    let ExecSession { streams: Session { input, output, ended }, is_resumable, attachment } =
        match started.await {
            Ok(session) => session,
            Err(refusal) => return refuse(socket, refusal, error_message).await,
        };
    let output = output.map(|output| {
        Ok(match output? {
            ExecOutput::Stdout(data) => Message::binary([&[STDOUT_TAG], &data[..]].concat()),
            ExecOutput::Stderr(data) => Message::binary([&[STDERR_TAG], &data[..]].concat()),
            ExecOutput::StdinOffset(offset) => {
                Message::binary([&[STDIN_OFFSET_TAG], &offset.to_be_bytes()[..]].concat())
            }
            ExecOutput::Exit { code, timed_out, notices } => {
                json(&ExecEnd::Exit { exit_code: code, timed_out, notices })
            }
        })
    });
    let started = if is_resumable { vec![STARTED_TAG, RESUMABLE_FLAG] } else { vec![STARTED_TAG] };
    let output = futures::stream::iter([Ok(Message::binary(started))]).chain(output);
    let disconnect = Pump { parse, input, output: output.boxed(), ended, heartbeat: None, error_message }
        .run(socket)
        .await;
    if is_resumable && disconnect == Disconnect::Silent {
        attachment.detach();
    }
}

async fn opening(socket: &mut WebSocket) -> Result<ExecRequest> {
    let mut messages = socket
        .filter(|message| std::future::ready(!matches!(message, Ok(Message::Ping(_) | Message::Pong(_)))));
    match tokio::time::timeout(SILENCE, messages.next()).await {
        Ok(Some(Ok(Message::Text(text)))) => parse_json(text.as_bytes()),
        _ => Err(Refusal::invalid("The first message must be an ExecRequest, as text.")),
    }
}

fn parse(message: Message) -> Result<ExecInput> {
    let Message::Text(text) = message else { return Ok(ExecInput::Stdin(message.into_data())) };
    Ok(match parse_json(text.as_bytes())? {
        ExecControl::CloseStdin => ExecInput::CloseStdin,
        ExecControl::Ack { output_offset } => ExecInput::Ack(output_offset),
        ExecControl::Resize(size) => ExecInput::Resize(size),
    })
}

fn error_message(problem: &Problem) -> Option<Message> {
    Some(json(&ExecEnd::Error(problem.clone())))
}
