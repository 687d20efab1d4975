//! Secrets come on stdin, since arguments show in the process list and the shell's history.

use std::io::{IsTerminal, Read, stderr, stdin};

use anyhow::{Context, Result, ensure};
use pols_api::{limits, pasted_value};

/// Exact bytes. `what` starts a sentence.
pub fn bytes(what: &str) -> Result<Vec<u8>> {
    ensure!(!stdin().is_terminal(), "{what} is read from stdin. Redirect a file to it with `< FILE`.");
    let mut bytes = Vec::new();
    // With room for what `text` takes off, the server has the last word on the size.
    let most = limits::SECRET_BYTES + 8;
    stdin().take(most as u64).read_to_end(&mut bytes).context("Cannot read stdin")?;
    ensure!(bytes.len() < most, "{what} is over the limit of {} KiB.", limits::SECRET_BYTES >> 10);
    not_empty(what, bytes)
}

/// Typed unseen, or else piped, without the last line end and the byte order mark that tools add.
pub fn text(what: &str) -> Result<String> {
    if stdin().is_terminal() && stderr().is_terminal() {
        return not_empty(what, typed_unseen(what)?);
    }
    let text = String::from_utf8(bytes(what)?).ok().with_context(|| format!("{what} is not UTF-8 text."))?;
    not_empty(what, pasted_value(&text).to_owned())
}

/// In raw mode a paste of any length fits, and Ctrl-C comes here, so the terminal is always put back.
fn typed_unseen(what: &str) -> Result<String> {
    let raw_mode = crate::tty::RawMode::enter()?;
    eprint!("{what} (not shown): ");
    let typed = read_keys();
    drop(raw_mode);
    eprintln!();
    String::from_utf8(typed?).ok().with_context(|| format!("{what} is not UTF-8 text."))
}

fn read_keys() -> Result<Vec<u8>> {
    const INTERRUPT: u8 = 0x03;
    const END_OF_INPUT: u8 = 0x04;
    const ERASE_LINE: u8 = 0x15;
    let (mut typed, mut buffer) = (Vec::new(), vec![0; limits::SECRET_BYTES]);
    loop {
        let count = stdin().read(&mut buffer)?;
        ensure!(count > 0, "The terminal was closed.");
        for (index, &key) in buffer[..count].iter().enumerate() {
            match key {
                b'\r' | b'\n' | END_OF_INPUT => {
                    let is_last = buffer[index + 1..count].trim_ascii().is_empty();
                    ensure!(is_last, "That has several lines. Redirect it from a file with `< FILE`.");
                    return Ok(typed);
                }
                INTERRUPT => anyhow::bail!("Nothing was changed."),
                ERASE_LINE => typed.clear(),
                // Erases a whole character, whose later bytes all start with the bits 10.
                0x08 | 0x7F => while typed.pop().is_some_and(|byte| byte & 0xC0 == 0x80) {},
                key => typed.push(key),
            }
        }
    }
}

/// A command that fails earlier in a pipeline sends nothing, which must not replace a good value.
fn not_empty<T: AsRef<[u8]>>(what: &str, value: T) -> Result<T> {
    ensure!(!value.as_ref().is_empty(), "{what} is empty. Give it on stdin.");
    Ok(value)
}
