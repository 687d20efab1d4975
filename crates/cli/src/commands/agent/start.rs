use std::{
    io::{IsTerminal, stdin, stdout},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use clap::Args;
use pols_api::{Agent, AgentKind, AgentState, CreateSandbox, ForkSandbox, StartAgent};
use pols_client::Client;

use super::{attach, folder::Folder, read_prompt, report, wait};
use crate::{
    commands::lifecycle::{Settings, settle},
    format::inert,
    output::{Output, say},
    parse,
    progress::Progress,
};

const LOGIN_NOTICE: &str = "A subscription login is made in the console, in a private entry. Its token lands on the \
sandbox's disk, and so in its forks, checkpoints and templates.";

/// Make a sandbox, bring the code in, start an agent on a prompt, and attach to it
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols agent start claude --repo https://github.com/rust-lang/log \"Fix the failing test\"
  pols agent start codex --dir . --detach \"Add a test for the parser\"
  pols agent start claude --dir . --count 3 \"Make the build faster\"
  pols agent start claude --sandbox web - < task.md

The model's key comes from the vault, and never enters the sandbox:
  pols vault set ANTHROPIC_API_KEY --kind bound --host api.anthropic.com
  pols vault set OPENAI_API_KEY --kind bound --host api.openai.com

Without a terminal it waits, and exits as `pols agent wait` does.")]
pub struct Start {
    #[arg(value_name = "AGENT", value_parser = parse::one_of(AgentKind::ALL, AgentKind::as_str))]
    kind: AgentKind,
    /// What it should do, or - to read that from standard input
    prompt: String,
    /// Clone this repository. A private one needs a token in the vault
    #[arg(long, value_name = "URL", conflicts_with = "dir")]
    repo: Option<String>,
    /// A branch or a tag of that repository
    #[arg(long, requires = "repo")]
    branch: Option<String>,
    /// Copy this local folder, with uncommitted work and without what git ignores
    #[arg(long, value_name = "PATH")]
    dir: Option<PathBuf>,
    /// Where it works in the sandbox [default: the code's name beneath /home/user]
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// As the agent's own --model takes it
    #[arg(long)]
    model: Option<String>,
    /// Use a subscription in place of a key. Its token lands on the sandbox's disk
    #[arg(long)]
    login: bool,
    /// Try the prompt in this many forks, and print their names
    #[arg(long, value_name = "N")]
    count: Option<u32>,
    /// Print the sandbox's name, and leave the agent running
    #[arg(long, short)]
    detach: bool,
    /// Use this sandbox, and make none
    #[arg(long, value_name = "SB")]
    sandbox: Option<String>,
    /// The new sandbox's name [default: a made-up name]
    #[arg(long, help_heading = "A new sandbox")]
    name: Option<String>,
    #[command(flatten, next_help_heading = "A new sandbox")]
    settings: Settings,
}

impl Start {
    pub async fn run(self, client: &Client, out: Output) -> Result<i32> {
        let prompt = read_prompt(self.prompt)?;
        let new = self.settings.request(self.name)?;
        ensure!(
            self.sandbox.is_none() || new == CreateSandbox::default(),
            "--sandbox uses a sandbox as it is. Leave out the flags for a new one, or change it with `pols update`."
        );
        let count = self.count.unwrap_or(1);
        ensure!(
            (1..=pols_api::limits::TRIES_PER_PROMPT).contains(&count),
            "--count must be from 1 to {}.",
            pols_api::limits::TRIES_PER_PROMPT
        );
        let local = self.dir.as_deref().map(Folder::read).transpose()?;
        if self.login {
            say(LOGIN_NOTICE);
        }
        let request = StartAgent {
            prompt: Some(prompt),
            new_sandbox: self.sandbox.is_none().then_some(new),
            sandbox: self.sandbox,
            repository: self.repo,
            branch: self.branch,
            folder: self.cwd.or(local.as_ref().map(Folder::name)),
            model: self.model,
            login: self.login,
            count: self.count,
            ..StartAgent::new(self.kind)
        };
        let first = start(client, request, local).await?;
        if count > 1 {
            return show_tries(client, first, out).await;
        }
        if self.detach || out.json {
            out.show(&first, || inert(&first.sandbox))?;
            out.note(&format!("Follow it with `pols agent attach {}`, or at {}", first.sandbox, first.url));
            return Ok(0);
        }
        say(&format!("{} starts in {}: {}", first.kind.facts().title, first.sandbox, first.url));
        match stdin().is_terminal() && stdout().is_terminal() {
            true => attach::attach(client, first.sandbox_id.as_str()).await,
            false => report(&wait(client, first.sandbox_id.as_str(), None).await?, out),
        }
    }
}

/// A sandbox or a copy that this makes on the way is deleted again if the agent cannot start.
async fn start(client: &Client, mut request: StartAgent, local: Option<Folder>) -> Result<Agent> {
    let start = async |request: &StartAgent| {
        let first = client.start_agent(request, None, 0).await?.into_iter().next();
        first.ok_or_else(|| anyhow::anyhow!("The server started no agent. Try again."))
    };
    if request.sandbox.is_some() {
        client.start_agent(&StartAgent { dry_run: true, ..request.clone() }, None, 0).await?;
    }
    let made = match &request.sandbox {
        // Every try is a fork, so that the sandbox stays as it is.
        Some(source) if request.count > Some(1) => {
            Some(client.fork_sandbox(source, &ForkSandbox::default(), None, 0).await?.id)
        }
        // This checks the vault and the network policy before the upload.
        None if local.is_some() => {
            Some(start(&StartAgent { prompt: None, count: None, ..request.clone() }).await?.sandbox_id)
        }
        _ => None,
    };
    if let Some(id) = &made {
        (request.sandbox, request.new_sandbox) = (Some(id.to_string()), None);
    }
    let started = async {
        if let Some(id) = &made {
            settle(client, client.get_sandbox(id.as_str(), 0).await?).await?;
        }
        let (Some(local), Some(sandbox), Some(folder)) = (&local, &request.sandbox, &request.folder) else {
            return start(&request).await;
        };
        check_is_free(client, sandbox, folder).await?;
        let started = async {
            local.upload(client, sandbox, folder).await?;
            start(&request).await
        };
        let started = started.await;
        // Without an answer from the server, the agent may be working there.
        let is_refusal = |error: &anyhow::Error| {
            error.downcast_ref::<pols_client::Error>().is_none_or(|error| error.code().is_some())
        };
        if started.as_ref().is_err_and(is_refusal) {
            let copy = pols_api::RemoveFile { path: folder.clone(), root: false, recursive: true };
            client.remove_file(sandbox, &copy).await.ok();
        }
        started
    };
    let started = started.await;
    if let (Err(_), Some(id)) = (&started, &made) {
        client.delete_sandbox(id.as_str(), 0).await.ok();
    }
    started
}

/// The copy would overwrite the work that is there.
async fn check_is_free(client: &Client, sandbox: &str, folder: &str) -> Result<()> {
    let listing = pols_api::ListFiles { path: folder.into(), ..Default::default() };
    match client.list_files(sandbox, &listing).await {
        Ok(page) => ensure!(
            page.items.is_empty(),
            "{folder} in {sandbox} has files in it. Choose another folder with --cwd."
        ),
        Err(error) if error.code() == Some(pols_api::ErrorCode::NotFound) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

async fn show_tries(client: &Client, mut first: Agent, out: Output) -> Result<i32> {
    let query = pols_api::AgentQuery { label: first.tries(), state: None };
    let progress = Progress::spinner("Bringing the code in, and forking");
    let mut tries = Vec::new();
    while tries.len() < 2 && first.state == AgentState::Working {
        tokio::time::sleep(attach::POLL).await;
        first = client.get_agent(first.sandbox_id.as_str(), 0).await?;
        tries = client.list_agents(&query).await?;
    }
    drop(progress);
    if tries.len() < 2 {
        return report(&first, out);
    }
    out.show(&tries, || tries.iter().map(|agent| inert(&agent.sandbox)).collect::<Vec<_>>().join("\n"))?;
    let value = first.labels.get(pols_api::TRIES_LABEL).map_or("", String::as_str);
    let list = first.url.rsplit_once('/').map_or("", |(list, _)| list);
    out.note(&format!("Compare them at {list}/tries/{value}"));
    Ok(0)
}
