//! The pols command line.

mod advice;
mod attach;
mod browser;
mod commands;
mod copy;
mod credentials;
mod environment;
mod format;
mod git;
mod labels;
mod output;
mod parse;
mod progress;
mod secret_input;
mod stdio;
mod table;
mod tty;

use tokio::runtime::Builder;

use crate::{commands::Cli, output::ClosedPipe};

fn main() {
    // Commands whose exit code is another program's, or a person's answer, fail with one that stands apart.
    let mut words = std::env::args_os().skip(1).filter(|word| !word.as_encoded_bytes().starts_with(b"-"));
    let subcommand = words.next();
    let own_failure = match subcommand.as_ref().and_then(|word| word.to_str()) {
        Some("exec" | "run" | "shell" | "ask") => Some(125),
        Some("command") if std::env::args_os().any(|word| word == "--follow" || word == "-f") => Some(125),
        Some("agent")
            if words.next().is_some_and(|word| word == "start" || word == "wait" || word == "attach") =>
        {
            Some(125)
        }
        Some("ssh") => Some(255),
        _ => None,
    };
    let cli = Cli::from_arguments().unwrap_or_else(|error| {
        error.print().ok();
        std::process::exit(own_failure.filter(|_| error.use_stderr()).unwrap_or(error.exit_code()))
    });
    let code = run(cli).unwrap_or_else(|error| {
        if error.is::<ClosedPipe>() {
            // What a shell reports for a program that SIGPIPE ended.
            return if own_failure.is_some() { 141 } else { 0 };
        }
        output::report(&error);
        own_failure.unwrap_or(1)
    });
    std::process::exit(code)
}

fn run(cli: Cli) -> anyhow::Result<i32> {
    let runtime = if cli.never_prompts() {
        Builder::new_current_thread().enable_all().build()?
    } else {
        // While a prompt blocks this thread, the worker notices that the server has closed an idle connection.
        Builder::new_multi_thread().worker_threads(1).enable_all().build()?
    };
    let result = runtime.block_on(cli.run());
    // A write to a pipe that nobody reads may never return.
    runtime.shutdown_background();
    result
}
