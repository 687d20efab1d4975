//! `pols mcp`: passes each request to the host by itself, so that a session outlasts a restart of the server.

use std::collections::HashMap;
use std::io::{self, BufRead, Write, stdin, stdout};
use std::sync::{Arc, Mutex};

use pols_channel::proto::guest_call::Call;
use serde_json::{Value, json};

use super::{Client, Outcome};
use crate::lock;

const PARSE_ERROR: i32 = -32700;
const INTERNAL_ERROR: i32 = -32603;

/// Until standard input ends, and every request has its answer.
pub fn relay() -> io::Result<()> {
    let running = &Mutex::new(HashMap::<String, Arc<Client>>::new());
    std::thread::scope(|scope| {
        for line in stdin().lock().split(b'\n') {
            let line = line?;
            let message = match serde_json::from_slice::<Value>(&line) {
                Ok(message) => message,
                Err(_) if line.trim_ascii().is_empty() => continue,
                Err(error) => {
                    respond(&Value::Null, Err(error.to_string()), PARSE_ERROR)?;
                    continue;
                }
            };
            if message["method"] == "notifications/cancelled" {
                lock(running)
                    .remove(&message["params"]["requestId"].to_string())
                    .inspect(|call| call.hang_up());
            }
            let Some(id) = message.get("method").and(message.get("id")).cloned() else { continue };
            match Client::send(Call::Mcp(line.into())).map(Arc::new) {
                Err(error) => respond(&id, Err(error), INTERNAL_ERROR)?,
                Ok(call) => {
                    lock(running).insert(id.to_string(), call.clone());
                    std::thread::Builder::new().spawn_scoped(scope, move || {
                        let outcome = call.reply();
                        let is_awaited = lock(running).remove(&id.to_string()).is_some();
                        is_awaited.then(|| respond(&id, outcome, INTERNAL_ERROR))
                    })?;
                }
            }
        }
        Ok(())
    })
}

fn respond(id: &Value, outcome: Outcome, code: i32) -> io::Result<()> {
    let failure =
        |message| json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } });
    let response = outcome.unwrap_or_else(|message| failure(message).to_string().into());
    stdout().lock().write_all(&[&response[..], b"\n"].concat())
}
