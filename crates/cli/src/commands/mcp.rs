use std::{
    env,
    io::{IsTerminal, Write, stderr, stdin},
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use pols_api::McpTransport;
use pols_mcp::{
    Server, Toolset,
    local::{Machine, Skill},
};

use crate::{
    credentials,
    output::{Output, warn},
    stdio,
};

/// Serve tools to an MCP client, on standard input and output
#[derive(Args)]
#[command(after_help = "\
Examples:
  claude mcp add --scope user pols -- pols mcp
  pols mcp --toolset coding
  pols mcp --toolset browser
  pols mcp --toolset local --skills files,web --folder notes")]
pub struct Mcp {
    #[arg(long, default_value = "pols")]
    toolset: ToolsetName,
    /// What the local toolset may do
    #[arg(long, value_delimiter = ',', required_if_eq("toolset", "local"))]
    skills: Vec<SkillName>,
    /// The folder that the local toolset's files are confined to [default: the current one]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum ToolsetName {
    /// Sandboxes, commands, files, the desktop and the browser
    Pols,
    /// Read, search, edit and patch code in a sandbox, and run and answer commands there
    Coding,
    /// Navigate, read, click and fill in a sandbox's browser, without screenshots
    Browser,
    /// The tools of Microsandbox's server, on sandboxes
    Microsandbox,
    /// The tools of Embedenv's cloud server, in a workspace that comes and goes by itself
    Embedenv,
    /// Tools that act on this computer, with no isolation
    Local,
}

#[derive(Clone, Copy, ValueEnum)]
enum SkillName {
    Files,
    Shell,
    Web,
    Screen,
}

impl Mcp {
    pub async fn run(self) -> Result<()> {
        let server = self.server()?;
        if stdin().is_terminal() {
            warn(
                "This waits for an MCP client on standard input. `pols mcp --help` shows how to register it.",
            );
        }
        // Returning drops the calls that still run, which ends their commands.
        let terminated = stdio::termination()?;
        tokio::select! {
            served = server.serve_stdio() => Ok(served?),
            _ = terminated => Ok(()),
        }
    }

    fn server(self) -> Result<Server> {
        let toolset = match self.toolset {
            ToolsetName::Pols => Toolset::Pols,
            ToolsetName::Coding => Toolset::Coding,
            ToolsetName::Browser => Toolset::Browser,
            ToolsetName::Microsandbox => Toolset::Microsandbox,
            ToolsetName::Embedenv => Toolset::Embedenv,
            ToolsetName::Local => return self.local_server(),
        };
        if !self.skills.is_empty() || self.folder.is_some() {
            bail!("--skills and --folder are only for --toolset local.");
        }
        Ok(Server::new(toolset, McpTransport::Stdio, || {
            credentials::client().map_err(|error| format!("{error:#}"))
        }))
    }

    fn local_server(self) -> Result<Server> {
        let folder = match self.folder {
            Some(folder) => folder,
            // Desktop apps start their servers there.
            None => Some(env::current_dir()?)
                .filter(|folder| folder.parent().is_some())
                .context("The current folder is the root of the file system. Choose one with --folder.")?,
        };
        let skills = self.skills.iter().map(|skill| match skill {
            SkillName::Files => Skill::Files,
            SkillName::Shell => Skill::Shell,
            SkillName::Web => Skill::Web,
            SkillName::Screen => Skill::Screen,
        });
        let machine = Machine::new(skills.collect(), &folder)
            .with_context(|| format!("Cannot open the folder {}", folder.display()))?;
        warn(&machine.warning());
        Ok(Server::local(machine))
    }
}

/// Asks only a person, and only if Claude Code is installed and has no server of this name.
pub fn offer_to_claude_code(out: Output) {
    if out.json || !stdin().is_terminal() || !stderr().is_terminal() {
        return;
    }
    let claude = |arguments: &[&str]| {
        let mut command = Command::new("claude");
        command.arg("mcp").args(arguments).stdin(Stdio::null());
        command
    };
    if !claude(&["get", "pols"]).output().is_ok_and(|known| !known.status.success()) {
        return;
    }
    write!(stderr(), "Register pols with Claude Code, so that it can use your sandboxes? [y/N] ").ok();
    let mut answer = String::new();
    if stdin().read_line(&mut answer).is_err()
        || !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    {
        return;
    }
    // Claude Code may not have this shell's PATH.
    let pols = env::current_exe().unwrap_or_else(|_| "pols".into());
    let added =
        claude(&["add", "--scope", "user", "pols", "--"]).arg(pols).arg("mcp").stdout(stderr()).status();
    if !added.is_ok_and(|status| status.success()) {
        warn("That failed. To try again, run `claude mcp add --scope user pols -- pols mcp`.");
    }
}
