use std::io::{IsTerminal, Write, stderr, stdin};

use anyhow::{Result, bail};
use clap::Args;
use pols_api::{
    CreateSandbox, DesiredState, EgressPolicy, ForkSandbox, ImageStatus, Sandbox, ScreenSize, Size, Status,
    UpdateSandbox, VolumeAttachment,
};
use pols_client::Client;

use crate::{environment::Environment, format::inert, output::Output, parse, progress::Progress};

/// How long one request waits: briefly when there is progress to refresh, and never so long that a proxy
/// gives up on it.
const SHOWN_WAIT_SECONDS: u64 = 1;
const HIDDEN_WAIT_SECONDS: u64 = 15;

/// What a new sandbox is made of.
#[derive(Args)]
pub struct Blueprint {
    /// Lowercase letters, digits and dashes [default: a made-up name]
    name: Option<String>,
    /// 2, 4, 8 or 16 CPUs, with 2 GiB of memory for each
    #[arg(long, value_parser = parse::one_of(Size::ALL, Size::as_str))]
    size: Option<Size>,
    /// Start from a copy of this template's disk
    #[arg(long, conflicts_with = "image")]
    template: Option<String>,
    /// Start from this image on the server, or from a registry that its operator allows
    #[arg(long)]
    image: Option<String>,
    /// The size of its desktop [default: 1920x1080]
    #[arg(long, value_name = "WxH")]
    screen: Option<ScreenSize>,
    #[command(flatten)]
    environment: Environment,
    /// Attach a vault entry
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// What it may reach: open, none, or hosts such as example.com,*.example.org:443,@npm [default: the org's]
    #[arg(long, value_name = "POLICY")]
    egress: Option<EgressPolicy>,
    /// Attach a volume at this path
    #[arg(long, value_name = "NAME:PATH", value_parser = parse::attachment)]
    volume: Vec<VolumeAttachment>,
    #[command(flatten)]
    timers: Timers,
    /// Delete it rather than stop it at either limit; with neither given, after 30 idle minutes
    #[arg(long)]
    ephemeral: bool,
    /// Leave no way to root, in it or in its forks: no sudo, no Docker and no --root
    #[arg(long)]
    no_root: bool,
}

#[derive(Args)]
struct Timers {
    /// Stop it after this long with no command running and no connection open, such as 30m
    #[arg(long, value_name = "DURATION", value_parser = parse::duration_or_off)]
    idle_stop: Option<u64>,
    /// Stop it this long after each start, however busy it is, such as 8h
    #[arg(long, value_name = "DURATION", value_parser = parse::duration_or_off)]
    max_life: Option<u64>,
}

impl Blueprint {
    /// Returns as soon as the server has taken the request.
    pub async fn create(self, client: &Client) -> Result<Sandbox> {
        let request = CreateSandbox {
            name: self.name,
            size: self.size,
            screen: self.screen,
            env: self.environment.read()?,
            template: self.template,
            image: self.image,
            volumes: self.volume,
            secrets: self.secret,
            egress: self.egress,
            idle_stop_seconds: self.timers.idle_stop.filter(|&seconds| seconds > 0),
            max_life_seconds: self.timers.max_life.filter(|&seconds| seconds > 0),
            ephemeral: self.ephemeral,
            no_root: self.no_root,
        };
        Ok(client.create_sandbox(&request, None, 0).await?)
    }
}

#[derive(Args)]
pub struct Waiting {
    /// Return as soon as the server has taken the request
    #[arg(long)]
    no_wait: bool,
}

impl Waiting {
    async fn finish(&self, client: &Client, sandbox: Sandbox) -> Result<Sandbox> {
        if self.no_wait { Ok(sandbox) } else { settle(client, sandbox).await }
    }
}

/// Waits until the sandbox is in the state that was just asked of it, and fails if it ends in another.
pub async fn settle(client: &Client, mut sandbox: Sandbox) -> Result<Sandbox> {
    let goal = match sandbox.desired_state {
        DesiredState::Running => Status::Running,
        DesiredState::Stopped => Status::Stopped,
        DesiredState::Deleted => Status::Deleted,
    };
    let progress = Progress::spinner(&state(&sandbox));
    let wait_seconds = if progress.is_shown() { SHOWN_WAIT_SECONDS } else { HIDDEN_WAIT_SECONDS };
    while !sandbox.status.is_settled() {
        sandbox = client.get_sandbox(sandbox.id.as_str(), wait_seconds).await?;
        if progress.is_shown() {
            progress.set_message(&image_progress(client, &sandbox).await.unwrap_or_else(|| state(&sandbox)));
        }
    }
    match (sandbox.status, &sandbox.last_error) {
        (status, _) if status == goal => Ok(sandbox),
        (Status::Failed, Some(error)) => bail!("{} failed: {error}", sandbox.name),
        (status, _) => {
            bail!("{} is {status}, not {goal}. `pols events {}` shows why.", sandbox.name, sandbox.id)
        }
    }
}

/// What the build or download of the sandbox's image is doing, if the sandbox waits for that.
async fn image_progress(client: &Client, sandbox: &Sandbox) -> Option<String> {
    if sandbox.status != Status::Creating || sandbox.origin.is_some() {
        return None;
    }
    let image = client.list_images().await.ok()?.into_iter().find(|image| image.name == sandbox.image)?;
    let ImageStatus::Building { step, percent, last_line } = image.status else { return None };
    Some(format!("Preparing the image {}, {percent}%: {step}  {last_line}", image.name))
}

fn state(sandbox: &Sandbox) -> String {
    format!("{} is {}.", sandbox.name, sandbox.status)
}

/// Create a sandbox and print its name
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols new
  pols new web --size small --env PORT=3000
  pols new agent --template base --env-file .env --volume cache:/mnt/cache --idle-stop 30m
  pols new coder --secret ANTHROPIC_API_KEY --egress api.anthropic.com,@npm
  pols new scratch --ephemeral --no-root
  pols new --json | jq -r .id")]
pub struct New {
    #[command(flatten)]
    blueprint: Blueprint,
    #[command(flatten)]
    waiting: Waiting,
}

impl New {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let sandbox = self.waiting.finish(client, self.blueprint.create(client).await?).await?;
        announce(&sandbox, out)
    }
}

/// Copy a running or stopped sandbox's disk into a new sandbox, and print its name
#[derive(Args)]
#[command(after_help = "Examples:\n  pols fork web\n  pols fork web experiment")]
pub struct Fork {
    /// The source's name or id
    #[arg(value_name = "SB")]
    source: String,
    /// The copy's name [default: a made-up name]
    name: Option<String>,
    /// Attach a vault entry, besides those of the source
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    #[command(flatten)]
    waiting: Waiting,
}

impl Fork {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let fork = client
            .fork_sandbox(&self.source, &ForkSandbox { name: self.name, secrets: self.secret }, None, 0)
            .await?;
        announce(&self.waiting.finish(client, fork).await?, out)
    }
}

fn announce(sandbox: &Sandbox, out: Output) -> Result<()> {
    out.show(sandbox, || inert(&sandbox.name))?;
    if sandbox.status == Status::Running && stderr().is_terminal() {
        out.note(&format!("It is running. Try `pols shell {0}` or `pols desktop {0}`.", sandbox.name));
    }
    Ok(())
}

/// Change when a sandbox stops by itself, or the size of its desktop
#[derive(Args)]
#[command(group = clap::ArgGroup::new("change").args(["idle_stop", "max_life", "screen"]).multiple(true).required(true), after_help = "\
Examples:
  pols update web --idle-stop 30m
  pols update web --max-life off
  pols update web --screen 1280x800")]
pub struct Update {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    #[command(flatten)]
    timers: Timers,
    /// Resize its desktop, also while that runs
    #[arg(long, value_name = "WxH")]
    screen: Option<ScreenSize>,
}

impl Update {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let request = UpdateSandbox {
            idle_stop_seconds: self.timers.idle_stop,
            max_life_seconds: self.timers.max_life,
            screen: self.screen,
        };
        let sandbox = client.update_sandbox(&self.sandbox, &request).await?;
        out.done(&sandbox, &format!("{} is updated.", sandbox.name))
    }
}

/// Shut a sandbox down and keep its disk
#[derive(Args)]
#[command(after_help = "Examples:\n  pols stop web")]
pub struct Stop {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    #[command(flatten)]
    waiting: Waiting,
}

impl Stop {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let sandbox = self.waiting.finish(client, client.stop_sandbox(&self.sandbox, 0).await?).await?;
        out.done(&sandbox, &state(&sandbox))
    }
}

/// Start a stopped or failed sandbox again
#[derive(Args)]
#[command(after_help = "Examples:\n  pols resume web")]
pub struct Resume {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    #[command(flatten)]
    waiting: Waiting,
}

impl Resume {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let sandbox = self.waiting.finish(client, client.resume_sandbox(&self.sandbox, 0).await?).await?;
        out.done(&sandbox, &state(&sandbox))
    }
}

/// Delete a sandbox and its disk
#[derive(Args)]
#[command(after_help = "Examples:\n  pols rm web --yes")]
pub struct Rm {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    waiting: Waiting,
}

impl Rm {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        // By id from here on, so that what was confirmed is what goes.
        let Sandbox { id, name, .. } = client.get_sandbox(&self.sandbox, 0).await?;
        self.confirmation.ask(&format!("Delete {name} and everything on its disk?"))?;
        let sandbox = self.waiting.finish(client, client.delete_sandbox(id.as_str(), 0).await?).await?;
        out.done(&sandbox, &state(&sandbox))
    }
}

#[derive(Args)]
pub struct Confirmation {
    /// Do not ask first (pols asks only on a terminal)
    #[arg(long, short)]
    yes: bool,
}

impl Confirmation {
    pub fn ask(&self, question: &str) -> Result<()> {
        if self.yes || !stdin().is_terminal() || !stderr().is_terminal() {
            return Ok(());
        }
        write!(stderr(), "{} [y/N] ", inert(question))?;
        let mut answer = String::new();
        stdin().read_line(&mut answer)?;
        if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            bail!("Nothing was changed.");
        }
        Ok(())
    }
}
