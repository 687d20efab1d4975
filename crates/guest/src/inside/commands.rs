//! `pols` and the hooks: this same binary, as a client of the local socket.

use std::io::{Read, Write, stderr, stdin, stdout};
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use pols_channel::proto::AgentHook;
use pols_channel::proto::guest_call::Call;
use serde_json::Value;

use super::{Client, MAX_CALL_BYTES, mcp};

const USAGE: &str = "\
Acts on this sandbox alone, with no key.

Usage: pols ask REASON              ask for a person, wait, and print their note
       pols checkpoint new [NAME]   keep the disk as it is now, and print the checkpoint's id
       pols mcp                     serve MCP for this sandbox's desktop and browser

--json prints the API's object. `ask` exits with 0 when the person is done, 1 when they decline or the request is
withdrawn, and 125 when pols fails.";
/// As the CLI has it, apart from a person's answer.
const ASK_FAILED: u8 = 125;

pub fn pols_command(arguments: &[&str]) -> ExitCode {
    let as_json = arguments.contains(&"--json");
    let words: Vec<&str> = arguments.iter().copied().filter(|word| *word != "--json").collect();
    run(&words, as_json).unwrap_or_else(|error| {
        let _ = writeln!(stderr(), "{error:#}");
        if words.first() == Some(&"ask") { ASK_FAILED.into() } else { ExitCode::FAILURE }
    })
}

fn run(words: &[&str], as_json: bool) -> Result<ExitCode> {
    let print = |call: Call, field: &str| {
        let object: Value = serde_json::from_slice(&send(call)?)?;
        match object[field].as_str() {
            _ if as_json => writeln!(stdout(), "{object:#}")?,
            Some(text) => writeln!(stdout(), "{text}")?,
            None => {}
        }
        anyhow::Ok(object)
    };
    match *words {
        ["help"] | [.., "-h" | "--help"] => writeln!(stdout(), "{USAGE}")?,
        ["ask", ref reason @ ..] => {
            let request = print(Call::Ask(reason.join(" ")), "note")?;
            if let Some(status) = request["status"].as_str().filter(|status| *status != "done") {
                writeln!(stderr(), "The request was {status}.")?;
                return Ok(ExitCode::FAILURE);
            }
        }
        ["checkpoint", "new"] => _ = print(Call::Checkpoint(String::new()), "id")?,
        ["checkpoint", "new", name] => _ = print(Call::Checkpoint(name.into()), "id")?,
        ["mcp"] => mcp::relay()?,
        _ => bail!(USAGE),
    }
    Ok(ExitCode::SUCCESS)
}

/// The managed settings turn a failure before a tool into the exit code that denies it.
pub fn hook_command(agent: &str, event: &str, process: &str) -> Result<()> {
    let mut input = Vec::new();
    stdin().take(MAX_CALL_BYTES as u64).read_to_end(&mut input)?;
    let hook = AgentHook {
        agent: agent.into(),
        event: event.into(),
        process: process.parse()?,
        input: input.into(),
    };
    Ok(stdout().write_all(&send(Call::Hook(hook))?)?)
}

fn send(call: Call) -> Result<Vec<u8>> {
    Client::send(call).and_then(|client| client.reply()).map_err(|error| anyhow!(error))
}
