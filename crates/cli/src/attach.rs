//! Joins the user's terminal to one in a sandbox.

use std::time::{Duration, Instant};

use anyhow::Result;
use pols_api::{ErrorCode, TerminalId};
use pols_client::{Client, TerminalInput, TerminalOutput, TerminalUpdate};

use crate::{
    stdio::{self, Stdin, Stream},
    tty::{self, RawMode},
};

const RECONNECT_FOR: Duration = Duration::from_secs(60);

pub enum Ending {
    Exited(i32),
    Detached,
    Signalled(i32),
}

pub async fn attend(client: &Client, sandbox: &str, terminal: &TerminalId) -> Result<Ending> {
    let (mut input, mut output) = client.attach_terminal(sandbox, terminal).await?.into_terminal();
    let _raw_mode = RawMode::enter()?;
    let mut keyboard = Keyboard { stdin: stdio::stdin(), escape: Escape::LineStart };
    loop {
        let error = tokio::select! {
            result = draw(&mut output) => match result {
                Ok(code) => return Ok(Ending::Exited(code)),
                Err(error) => error,
            },
            result = keyboard.until_detached(Some(&input)) => return result,
            result = follow_size(&input) => return result,
        };
        if !error.downcast_ref().is_some_and(may_pass) {
            return Err(error);
        }
        Stream::Stderr.write("\r\n[pols: reconnecting; Enter ~ . gives up]\r\n".into()).await?;
        (input, output) = tokio::select! {
            attached = reattach(client, sandbox, terminal) => attached?,
            result = keyboard.until_detached(None) => return result,
        };
    }
}

async fn reattach(
    client: &Client,
    sandbox: &str,
    terminal: &TerminalId,
) -> Result<(TerminalInput, TerminalOutput)> {
    let started = Instant::now();
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        match client.attach_terminal(sandbox, terminal).await {
            Err(error) if may_pass(&error) && started.elapsed() < RECONNECT_FOR => {}
            result => return Ok(result?.into_terminal()),
        }
    }
}

/// A server that has just restarted takes a moment to hear from its guests.
fn may_pass(error: &pols_client::Error) -> bool {
    error.is_transient() || error.code() == Some(ErrorCode::GuestFailed)
}

async fn draw(output: &mut TerminalOutput) -> Result<i32> {
    loop {
        match output.next().await? {
            TerminalUpdate::Data(data) => Stream::Stdout.write(data).await?,
            // Scrolling the screen away keeps it in the scrollback, which a real reset would wipe.
            TerminalUpdate::Reset(_) => {
                let scroll = "\n".repeat(usize::from(tty::size().rows));
                Stream::Stdout.write(format!("{}{scroll}\x1b[H\x1b[J", tty::PLAIN_MODES).into()).await?;
            }
            TerminalUpdate::Resized(_) => {}
            TerminalUpdate::Exit { exit_code } => return Ok(exit_code),
        }
    }
}

async fn follow_size(input: &TerminalInput) -> Result<Ending> {
    let mut size = tty::size();
    loop {
        input.resize(size).await;
        size = tty::resized(size).await?;
    }
}

struct Keyboard {
    stdin: Stdin,
    escape: Escape,
}

impl Keyboard {
    /// Keys typed with no terminal to take them are dropped, since their effect could not be seen.
    async fn until_detached(&mut self, input: Option<&TerminalInput>) -> Result<Ending> {
        const HANGUP: i32 = 129;
        while let Some(Ok(typed)) = self.stdin.recv().await {
            let (keys, detached) = self.escape.filter(&typed);
            if let Some(input) = input {
                input.write(keys.into()).await;
            }
            if detached {
                return Ok(Ending::Detached);
            }
        }
        Ok(Ending::Signalled(HANGUP))
    }
}

/// Finds ssh's escape, `~.` at the start of a line. There, `~~` stands for one tilde.
#[derive(Clone, Copy)]
enum Escape {
    LineStart,
    Tilde,
    MidLine,
}

impl Escape {
    /// The keys to pass on, and whether the escape followed them.
    fn filter(&mut self, typed: &[u8]) -> (Vec<u8>, bool) {
        let mut keys = Vec::with_capacity(typed.len() + 1);
        for &key in typed {
            match (*self, key) {
                (Self::LineStart, b'~') => {
                    *self = Self::Tilde;
                    continue;
                }
                (Self::Tilde, b'.') => return (keys, true),
                (Self::Tilde, key) if key != b'~' => keys.push(b'~'),
                _ => {}
            }
            keys.push(key);
            *self = if key == b'\r' { Self::LineStart } else { Self::MidLine };
        }
        (keys, false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tilde_and_dot_at_the_start_of_a_line_detach() {
        let mut escape = Escape::LineStart;
        assert_eq!(escape.filter(b"~/bin a~.\r~~.\r~"), (b"~/bin a~.\r~.\r".to_vec(), false));
        assert_eq!(escape.filter(b".ls"), (Vec::new(), true));
    }
}
