use std::{
    io::{IsTerminal, stdin},
    time::Instant,
};

use anyhow::{Context, Result};
use clap::Args;
use pols_api::{ExecRequest, ExecResult, Notice, text::CappedOutput};
use pols_client::{Client, ExecEvent, ExecInput, ExecOutput};

use super::lifecycle::{Blueprint, settle};
use crate::{
    environment::Environment,
    output::{Output, warn},
    parse,
    stdio::{self, Stream},
    tty::{self, RawMode},
};

/// How a command is run.
#[derive(Args)]
struct Manner {
    /// Run as root instead of as `user`
    #[arg(long)]
    root: bool,
    /// The folder to run in [default: /home/user, or an imported image's own]
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// Kill the command and all that it started after this long, and exit with 124
    #[arg(long, value_name = "SECONDS", value_parser = parse::seconds)]
    timeout: Option<u64>,
    /// Run on a terminal, for interactive programs
    #[arg(long, short, conflicts_with = "json")]
    tty: bool,
}

impl Manner {
    fn request(self, command: Vec<String>) -> ExecRequest {
        ExecRequest {
            command,
            cwd: self.cwd,
            root: self.root,
            timeout_seconds: self.timeout,
            tty: self.tty.then(tty::size),
            ..ExecRequest::default()
        }
    }
}

/// Run a command in a sandbox
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols exec web -- ls -la
  pols exec web --timeout 60 -- bash -lc 'make && make test'
  pols exec web -- tar -x < site.tar
  pols exec web --tty -- htop
  pols exec web --background -- npm run dev

No shell reads CMD. Input and output are exact bytes. The exit code is the command's, or 124 after a
timeout, or 125 when pols itself fails.")]
pub struct Exec {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    #[command(flatten)]
    manner: Manner,
    #[command(flatten)]
    environment: Environment,
    /// Print the command's id and leave it running (see `pols command`)
    #[arg(long, short, conflicts_with = "tty")]
    background: bool,
    /// Keep the background command's input open, for `pols command send`
    #[arg(long, requires = "background")]
    open_stdin: bool,
    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl Exec {
    pub async fn run(self, client: &Client, out: Output) -> Result<i32> {
        let request = ExecRequest {
            env: self.environment.read()?,
            open_stdin: self.open_stdin,
            ..self.manner.request(self.command)
        };
        if self.background {
            let command = client.start_command(&self.sandbox, &request).await?;
            return out.show(&command, || command.id.to_string()).map(|()| 0);
        }
        if request.tty.is_none() {
            // There is nothing to put back, so signals keep their meaning, under nohup too.
            return execute(client, &self.sandbox, &request, out).await;
        }
        tokio::select! {
            biased;
            code = stdio::termination()? => Ok(code),
            result = execute(client, &self.sandbox, &request, out) => result,
        }
    }
}

/// Create a sandbox, run a command in it and delete it
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols run -- python3 -c 'print(6*7)'
  pols run --size small --timeout 60 -- bash < script.sh

Streams and exit codes are those of `pols exec`. Ctrl-C also deletes the sandbox.")]
pub struct Run {
    #[command(flatten)]
    blueprint: Blueprint,
    #[command(flatten)]
    manner: Manner,
    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, last = true)]
    command: Vec<String>,
}

impl Run {
    pub async fn run(self, client: &Client, out: Output) -> Result<i32> {
        // A signal during the request waits for the answer, which names what there is to delete.
        let termination = stdio::termination()?;
        let sandbox = self.blueprint.create(client).await?;
        let (id, name) = (sandbox.id.clone(), sandbox.name.clone());
        let work = async {
            settle(client, sandbox).await?;
            execute(client, id.as_str(), &self.manner.request(self.command), out).await
        };
        let result = tokio::select! {
            code = termination => Ok(code),
            result = work => result,
        };
        let deletion = async { settle(client, client.delete_sandbox(id.as_str(), 0).await?).await };
        tokio::select! {
            code = stdio::termination()? => return Ok(code),
            deleted = deletion => if let Err(error) = deleted {
                warn(&format!("{name} is left over. Delete it with `pols rm {name}`.\n{error:#}"));
            },
        }
        result
    }
}

/// Joins a command to our own standard streams, and returns its exit code.
pub async fn execute(client: &Client, sandbox: &str, request: &ExecRequest, out: Output) -> Result<i32> {
    let (input, output) = client.run_command(sandbox, request).await?;
    let raw_mode = (request.tty.is_some() && stdin().is_terminal()).then(RawMode::enter).transpose()?;
    let resizing = async {
        let Some(mut size) = request.tty else { return std::future::pending().await };
        loop {
            size = tty::resized(size).await?;
            input.resize(size).await;
        }
    };
    let finishing =
        async { if out.json { Ok((collect(output, out).await?, Vec::new())) } else { relay(output).await } };
    let (exit_code, notices) = tokio::select! {
        result = finishing => result,
        result = resizing => result,
        Err(error) = feed(&input) => Err(error),
    }?;
    drop(raw_mode);
    show_notices(&notices);
    Ok(exit_code)
}

pub fn show_notices(notices: &[Notice]) {
    notices.iter().for_each(|notice| warn(&notice.message));
}

async fn feed(input: &ExecInput) -> Result<()> {
    let mut stdin = stdio::stdin();
    while let Some(piece) = stdin.recv().await {
        input.write(piece.context("Cannot read the input")?).await;
    }
    input.close_stdin().await;
    Ok(())
}

async fn relay(mut output: ExecOutput) -> Result<(i32, Vec<Notice>)> {
    loop {
        match output.next().await? {
            ExecEvent::Stdout(data) => Stream::Stdout.write(data).await?,
            ExecEvent::Stderr(data) => Stream::Stderr.write(data).await?,
            ExecEvent::Exit { exit_code, notices, .. } => return Ok((exit_code, notices)),
        }
    }
}

/// Prints what the API's buffered exec would return. Streaming gives the command its stdin as it comes.
async fn collect(mut output: ExecOutput, out: Output) -> Result<i32> {
    let started = Instant::now();
    let (mut stdout, mut stderr) = (CappedOutput::default(), CappedOutput::default());
    loop {
        match output.next().await? {
            ExecEvent::Stdout(data) => stdout.push(&data),
            ExecEvent::Stderr(data) => stderr.push(&data),
            ExecEvent::Exit { exit_code, timed_out, notices } => {
                let result = ExecResult::new(exit_code, stdout, stderr, started.elapsed());
                out.show(&ExecResult { timed_out, notices, ..result }, String::new)?;
                return Ok(exit_code);
            }
        }
    }
}
