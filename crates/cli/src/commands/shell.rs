use std::{
    io::{IsTerminal, stdin},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Args;
use pols_api::{ErrorCode, ExecRequest, OpenTerminal, Terminal};
use pols_client::{Client, TerminalInput, TerminalOutput, TerminalUpdate};

use super::exec::execute;
use crate::{
    output::{Output, say},
    stdio::{self, Stdin, Stream},
    tty::{self, RawMode},
};

const RECONNECT_FOR: Duration = Duration::from_secs(60);

/// Open a shell in a sandbox
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols shell web
  pols shell web --terminal build

The shell is one of the sandbox's terminals, so the console shows it, and it outlasts a restart of the
server. To leave it running, type Enter ~ . in turn.")]
pub struct Shell {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    /// Join the terminal with this name or id, or open one with this name
    #[arg(long, short, value_name = "NAME")]
    terminal: Option<String>,
}

enum Ending {
    Exited(i32),
    Detached,
    Signalled(i32),
}

impl Shell {
    pub async fn run(self, client: &Client, out: Output) -> Result<i32> {
        if !stdin().is_terminal() {
            ensure!(self.terminal.is_none(), "--terminal needs a terminal. For a script, use `pols exec`.");
            let request = ExecRequest { command: vec!["bash".into(), "-l".into()], ..ExecRequest::default() };
            return execute(client, &self.sandbox, &request, out).await;
        }
        let terminal = self.find_or_open(client).await?;
        let ending = tokio::select! {
            biased;
            code = stdio::termination()? => Ending::Signalled(code),
            ending = self.attend(client, &terminal) => ending?,
        };
        match ending {
            Ending::Exited(code) => Ok(code),
            Ending::Detached => {
                say(&format!(
                    "\nReturn to it with `pols shell {} --terminal {}`.",
                    self.sandbox, terminal.id
                ));
                Ok(0)
            }
            // Closing the window ends the shell, as with ssh, unless it was given a name to return to.
            Ending::Signalled(code) => {
                if self.terminal.is_none() {
                    let closing = client.close_terminal(&self.sandbox, &terminal.id);
                    tokio::time::timeout(Duration::from_secs(3), closing).await.ok();
                }
                Ok(code)
            }
        }
    }

    async fn find_or_open(&self, client: &Client) -> Result<Terminal> {
        if let Some(wanted) = &self.terminal {
            let mut terminals = client.list_terminals(&self.sandbox).await?.into_iter();
            if let Some(found) =
                terminals.find(|terminal| terminal.name == *wanted || terminal.id.as_str() == wanted)
            {
                return Ok(found);
            }
        }
        let name = self.terminal.clone().unwrap_or_else(|| "pols shell".into());
        Ok(client
            .open_terminal(&self.sandbox, &OpenTerminal { name: Some(name), size: Some(tty::size()) })
            .await?)
    }

    async fn attend(&self, client: &Client, terminal: &Terminal) -> Result<Ending> {
        let (mut input, mut output) =
            client.attach_terminal(&self.sandbox, &terminal.id).await?.into_terminal();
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
                attached = self.reattach(client, terminal) => attached?,
                result = keyboard.until_detached(None) => return result,
            };
        }
    }

    async fn reattach(
        &self,
        client: &Client,
        terminal: &Terminal,
    ) -> Result<(TerminalInput, TerminalOutput)> {
        let started = Instant::now();
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            match client.attach_terminal(&self.sandbox, &terminal.id).await {
                Err(error) if may_pass(&error) && started.elapsed() < RECONNECT_FOR => {}
                result => return Ok(result?.into_terminal()),
            }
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
