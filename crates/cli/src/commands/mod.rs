//! The commands. Each module holds the flags of its commands and what they do.

mod account;
mod agent;
mod agents;
mod background;
mod browser;
mod checkpoints;
mod computer;
mod cp;
mod diff;
mod egress;
mod events;
mod exec;
mod forward;
mod inspect;
mod keys;
mod lifecycle;
mod links;
mod mcp;
mod orgs;
mod policy;
mod ports;
mod power;
mod replay;
mod server;
mod services;
mod shell;
mod ssh;
mod storage;
mod takeover;
mod team;
mod update;
mod usage;
mod vault;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::power::Action;
use crate::{credentials::client, output::Output, stdio::Stream};

/// Linux sandboxes for AI agents
#[derive(Parser)]
#[command(
    name = "pols",
    version,
    after_help = "\
Examples:
  pols login --url https://pols.example.com
  pols agent start claude --dir . \"Fix the failing test\"
  pols new web
  pols exec web -- python3 --version
  pols desktop web

SB is a sandbox's name or id. POLS_URL and POLS_API_KEY override what `pols login` stored."
)]
pub struct Cli {
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    Login(account::Login),
    /// Revoke and forget the stored key
    Logout,
    /// Show the server and the account in use
    Whoami,
    Use(account::Use),
    #[command(subcommand)]
    Agent(agent::Agents),
    New(lifecycle::New),
    #[command(alias = "list")]
    Ls(inspect::Ls),
    Get(inspect::Get),
    Stats(inspect::Stats),
    Stop(power::Stop),
    Pause(power::Pause),
    Resume(power::Resume),
    Fork(lifecycle::Fork),
    Diff(diff::Diff),
    #[command(subcommand)]
    Checkpoint(checkpoints::Checkpoints),
    Restore(checkpoints::Restore),
    Update(update::Update),
    #[command(alias = "delete")]
    Rm(power::Rm),
    Exec(exec::Exec),
    Run(exec::Run),
    #[command(subcommand, name = "command")]
    Background(background::Background),
    #[command(subcommand)]
    Service(services::Services),
    Shell(shell::Shell),
    Ssh(ssh::Ssh),
    SshConfig(ssh::Config),
    #[command(hide = true)]
    SshProxy(ssh::Proxy),
    #[command(hide = true)]
    SshKnownHosts(ssh::KnownHosts),
    Forward(forward::Forward),
    Cp(cp::Cp),
    Desktop(links::Desktop),
    #[command(subcommand)]
    Share(links::Share),
    Host(ports::Host),
    Ports(ports::Listening),
    #[command(subcommand)]
    Computer(computer::Computer),
    #[command(subcommand)]
    Browser(browser::Browser),
    Ask(takeover::Ask),
    Control(takeover::Control),
    /// List what waits for a person: agents' questions, requests for help, this key's calls, and abandoned private entries
    Inbox,
    Mcp(mcp::Mcp),
    /// List the connected MCP clients
    Connections,
    Policy(policy::Policy),
    #[command(subcommand)]
    Template(storage::Templates),
    #[command(subcommand)]
    Volume(storage::Volumes),
    #[command(subcommand)]
    Vault(vault::Vault),
    #[command(subcommand)]
    Egress(egress::Egress),
    #[command(subcommand)]
    Team(team::Team),
    #[command(subcommand)]
    Key(keys::Keys),
    #[command(subcommand)]
    Org(orgs::Orgs),
    #[command(subcommand)]
    Webhook(orgs::Webhook),
    /// Show how much of its quota the org uses
    Quota,
    Events(events::Events),
    Redact(events::Redact),
    #[command(subcommand)]
    Replay(replay::Replay),
    Usage(usage::Usage),
    /// Show the host's capacity and the server's checks (operator only)
    Server,
    /// List what can run sandboxes, or choose what runs new ones (operator only)
    Runtime {
        /// container, vm or kubernetes
        default: Option<pols_api::RuntimeKind>,
    },
    /// Print a completion script for a shell
    #[command(after_help = "\
Examples:
  source <(pols completions bash)
  pols completions fish > ~/.config/fish/completions/pols.fish")]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Cli {
    /// Builds only the subcommand that is named, which saves a twentieth of the time of `pols exec`.
    pub fn from_arguments() -> Result<Self, clap::Error> {
        // The help lists every subcommand's description, and so needs them all.
        Self::try_parse().or_else(|_| Self::from_arg_matches(&Self::whole_command().try_get_matches()?))
    }

    fn whole_command() -> clap::Command {
        let mut command = Self::command();
        command.build();
        command
    }

    /// These start sooner without a second thread.
    pub fn never_prompts(&self) -> bool {
        matches!(self.command, Command::Exec(_) | Command::Run(_))
    }

    /// Returns the exit code.
    pub async fn run(self) -> Result<i32> {
        let out = Output { json: self.json };
        match self.command {
            Command::Agent(command) => return command.run(&client()?, out).await,
            Command::Exec(command) => return command.run(&client()?, out).await,
            Command::Run(command) => return command.run(&client()?, out).await,
            Command::Shell(command) => return command.run(&client()?, out).await,
            Command::Background(command) => return command.run(&client()?, out).await,
            Command::Ssh(command) => return command.run(&client()?).await,
            Command::Cp(command) => return command.run(&client()?, out).await,
            Command::Ask(command) => return command.run(&client()?, out).await,
            Command::Login(command) => command.run(out).await,
            Command::Use(command) => command.run(),
            Command::Logout => account::logout(out).await,
            Command::Whoami => account::whoami(&client()?, out).await,
            Command::New(command) => command.run(&client()?, out).await,
            Command::Ls(command) => command.run(&client()?, out).await,
            Command::Get(command) => command.run(&client()?, out).await,
            Command::Stats(command) => command.run(&client()?, out).await,
            Command::Stop(command) => command.targets.run(Action::Stop, &client()?, out).await,
            Command::Pause(command) => command.targets.run(Action::Pause, &client()?, out).await,
            Command::Resume(command) => command.targets.run(Action::Resume, &client()?, out).await,
            Command::Fork(command) => command.run(&client()?, out).await,
            Command::Diff(command) => command.run(&client()?, out).await,
            Command::Checkpoint(command) => command.run(&client()?, out).await,
            Command::Restore(command) => command.run(&client()?, out).await,
            Command::Update(command) => command.run(&client()?, out).await,
            Command::Rm(command) => {
                command.targets.run(Action::Delete(command.confirmation), &client()?, out).await
            }
            Command::SshConfig(command) => command.run(),
            Command::SshProxy(command) => command.run(&client()?).await,
            Command::SshKnownHosts(command) => command.run(&client()?).await,
            Command::Forward(command) => command.run(&client()?, out).await,
            Command::Desktop(command) => command.run(&client()?, out).await,
            Command::Share(command) => command.run(&client()?, out).await,
            Command::Computer(command) => command.run(&client()?, out).await,
            Command::Browser(command) => command.run(&client()?, out).await,
            Command::Mcp(command) => command.run().await,
            Command::Host(command) => command.run(&client()?, out).await,
            Command::Template(command) => command.run(&client()?, out).await,
            Command::Volume(command) => command.run(&client()?, out).await,
            Command::Vault(command) => command.run(&client()?, out).await,
            Command::Egress(command) => command.run(&client()?, out).await,
            Command::Team(command) => command.run(&client()?, out).await,
            Command::Quota => team::quota(&client()?, out).await,
            Command::Server => server::status(&client()?, out).await,
            Command::Runtime { default } => server::runtimes(&client()?, default, out).await,
            Command::Usage(command) => command.run(&client()?, out).await,
            Command::Events(command) => command.run(&client()?, out).await,
            Command::Redact(command) => command.run(&client()?, out).await,
            Command::Replay(command) => command.run(&client()?, out).await,
            Command::Control(command) => command.run(&client()?, out).await,
            Command::Inbox => agents::inbox(&client()?, out).await,
            Command::Connections => agents::connections(&client()?, out).await,
            Command::Policy(command) => command.run(&client()?, out).await,
            Command::Service(command) => command.run(&client()?, out).await,
            Command::Ports(command) => command.run(&client()?, out).await,
            Command::Key(command) => command.run(&client()?, out).await,
            Command::Org(command) => command.run(&client()?, out).await,
            Command::Webhook(command) => command.run(&client()?, out).await,
            Command::Completions { shell } => {
                // The generator panics if a write fails.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "pols", &mut script);
                Stream::Stdout.write_blocking(&script)
            }
        }?;
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_in_the_help_is_accepted() {
        let mut commands = vec![Cli::whole_command()];
        let mut checked = 0;
        while let Some(command) = commands.pop() {
            commands.extend(command.get_subcommands().cloned());
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            for example in help.lines().filter(|line| line.starts_with("  pols ")) {
                let words = shlex::Shlex::new(example)
                    .take_while(|word| !["|", "<", ">", ">>"].contains(&word.as_str()));
                if let Err(error) = Cli::try_parse_from(words) {
                    panic!("{example}\n{error}");
                }
                checked += 1;
            }
        }
        assert!(checked > 20, "only {checked} examples were found");
    }
}
