//! Runs one piece of code after another in a workspace, and sends what it prints as it comes.

use axum::extract::ws::{Message, WebSocket};
use encoding_rs::{Decoder, UTF_8};
use futures::StreamExt;
use pols_api::{CodeOutput, ErrorCode, ExecRequest, Language, RunCode, SandboxId, limits};
use pols_control::{Actor, Control, Ended, ExecInput, ExecOutput, ExecSession, Session};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::{
    api::extract::parse_json,
    problem::{Refusal, Result},
    sockets::pump::{Pump, json},
};

type Outbox = mpsc::Sender<Result<Message>>;

pub async fn run(socket: WebSocket, control: Control, actor: Actor, sandbox: SandboxId, ended: Ended) {
    let ((input, mut messages), (outbox, output)) = (mpsc::channel(1), mpsc::channel(2));
    let output = ReceiverStream::new(output).boxed();
    let pump = Pump { parse: Ok, input, output, ended, heartbeat: None, error_message: |_| None };
    let work = async {
        while let Some(message) = messages.recv().await {
            let last = run_code(&control, &actor, &sandbox, message, &outbox).await;
            let last =
                last.unwrap_or_else(|refusal| CodeOutput::Error { ok: false, error: refusal.0.detail });
            let _ = outbox.send(Ok(json(&last))).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        _ = pump.run(socket) => {}
        () = work => {}
    }
}

async fn run_code(
    control: &Control,
    actor: &Actor,
    sandbox: &SandboxId,
    message: Message,
    outbox: &Outbox,
) -> Result<CodeOutput> {
    let text = String::from_utf8_lossy(&message.into_data()).into_owned();
    let is_object = serde_json::from_str::<serde_json::Value>(&text).is_ok_and(|value| value.is_object());
    let RunCode { language, code } = if is_object {
        parse_json(text.as_bytes())?
    } else {
        RunCode { language: Language::Bash, code: text }
    };
    let request =
        ExecRequest { timeout_seconds: Some(limits::EXEC_DEFAULT_TIMEOUT_SECONDS), ..language.command(code) };
    // The socket outlasts changes of the key's rights and rules.
    let actor = &control.authz.refreshed(actor).await?;
    let ExecSession { streams, attachment: _killed_on_hang_up, .. } =
        control.commands.exec_stream(actor, sandbox.as_str(), request, Default::default()).await?;
    let Session { input, mut output, mut ended } = streams;
    let _ = input.send(ExecInput::CloseStdin).await;
    let (mut stdout, mut stderr) =
        (UTF_8.new_decoder_without_bom_handling(), UTF_8.new_decoder_without_bom_handling());
    loop {
        let next = tokio::select! {
            next = output.next() => next,
            reason = &mut ended => return Err(reason.into()),
        };
        let said =
            match next.ok_or_else(|| Refusal::new(ErrorCode::GuestFailed, "The workspace has stopped."))?? {
                ExecOutput::Stdout(data) => CodeOutput::Stdout { data: decode(&mut stdout, &data) },
                ExecOutput::Stderr(data) => CodeOutput::Stderr { data: decode(&mut stderr, &data) },
                ExecOutput::StdinOffset(_) => continue,
                ExecOutput::Exit { code, .. } => {
                    let credits_remaining = control.quotas.credits_remaining(actor).await?;
                    return Ok(CodeOutput::Exit { ok: code == 0, exit_code: code, credits_remaining });
                }
            };
        let _ = outbox.send(Ok(json(&said))).await;
    }
}

/// The decoder keeps the start of a character until its end comes.
fn decode(decoder: &mut Decoder, data: &[u8]) -> String {
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length(data.len()).unwrap_or_default());
    let _ = decoder.decode_to_string(data, &mut text, false);
    text
}
