use std::io::{IsTerminal, Write, stderr, stdin};

use anyhow::{Result, bail};
use clap::Args;
use pols_api::{
    CreateSandbox, DesiredState, EgressPolicy, ForkMany, ForkSandbox, ImageStatus, Sandbox, ScreenSize, Size,
    Status, VolumeAttachment,
};
use pols_client::Client;

use crate::{
    environment::Environment, format::inert, labels::SetLabels, output::Output, parse, progress::Progress,
};

/// How long one request waits: briefly when there is progress to refresh, and never so long that a proxy
/// gives up on it.
const SHOWN_WAIT_SECONDS: u64 = 1;
const HIDDEN_WAIT_SECONDS: u64 = 15;

/// What a new sandbox is made of.
#[derive(Args)]
pub struct Blueprint {
    /// Lowercase letters, digits and dashes [default: a made-up name]
    name: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

/// All of that but its name.
#[derive(Args)]
pub struct Settings {
    #[command(flatten)]
    labels: SetLabels,
    #[command(flatten)]
    sizing: Sizing,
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
    /// Take no checkpoint after each step that writes
    #[arg(long)]
    no_auto_checkpoints: bool,
}

#[derive(Args)]
pub struct Sizing {
    /// 2, 4, 8 or 16 CPUs, with 2 GiB of memory for each
    #[arg(long, value_parser = parse::one_of(Size::ALL, Size::as_str))]
    pub size: Option<Size>,
    /// This many CPUs, in place of the size's
    #[arg(long, value_name = "N")]
    pub cpus: Option<u32>,
    /// This much memory, such as 6GiB
    #[arg(long, value_name = "SIZE", value_parser = parse::bytes)]
    pub memory: Option<u64>,
    /// This much disk, such as 30GiB
    #[arg(long, value_name = "SIZE", value_parser = parse::bytes)]
    pub disk: Option<u64>,
}

#[derive(Args)]
pub struct Timers {
    /// Pause it after this long with no command running, no connection open and no busy CPU, such as 5m
    #[arg(long, value_name = "DURATION", value_parser = parse::duration_or_off)]
    pub idle_pause: Option<u64>,
    /// Stop it after this long with no command running and no connection open, such as 30m
    #[arg(long, value_name = "DURATION", value_parser = parse::duration_or_off)]
    pub idle_stop: Option<u64>,
    /// Stop it this long after each start, however busy it is, such as 8h
    #[arg(long, value_name = "DURATION", value_parser = parse::duration_or_off)]
    pub max_life: Option<u64>,
}

impl Blueprint {
    /// Returns as soon as the server has taken the request.
    pub async fn create(self, client: &Client) -> Result<Sandbox> {
        Ok(client.create_sandbox(&self.settings.request(self.name)?, None, 0).await?)
    }
}

impl Settings {
    pub fn request(self, name: Option<String>) -> Result<CreateSandbox> {
        Ok(CreateSandbox {
            name,
            labels: self.labels.read()?,
            size: self.sizing.size,
            cpus: self.sizing.cpus,
            memory_bytes: self.sizing.memory,
            disk_bytes: self.sizing.disk,
            screen: self.screen,
            env: self.environment.read()?,
            template: self.template,
            image: self.image,
            volumes: self.volume,
            secrets: self.secret,
            egress: self.egress,
            idle_pause_seconds: self.timers.idle_pause.filter(|&seconds| seconds > 0),
            idle_stop_seconds: self.timers.idle_stop.filter(|&seconds| seconds > 0),
            max_life_seconds: self.timers.max_life.filter(|&seconds| seconds > 0),
            ephemeral: self.ephemeral,
            no_root: self.no_root,
            automatic_checkpoints: self.no_auto_checkpoints.then_some(false),
        })
    }
}

#[derive(Args)]
pub struct Waiting {
    /// Return as soon as the server has taken the request
    #[arg(long)]
    pub no_wait: bool,
}

impl Waiting {
    pub async fn finish(&self, client: &Client, sandbox: Sandbox) -> Result<Sandbox> {
        if self.no_wait { Ok(sandbox) } else { settle(client, sandbox).await }
    }
}

/// Waits until the sandbox is in the state that was just asked of it, and fails if it ends in another.
pub async fn settle(client: &Client, sandbox: Sandbox) -> Result<Sandbox> {
    let progress = Progress::spinner(&state(&sandbox));
    settle_showing(client, sandbox, Some(&progress).filter(|progress| progress.is_shown())).await
}

pub async fn settle_showing(
    client: &Client,
    mut sandbox: Sandbox,
    progress: Option<&Progress>,
) -> Result<Sandbox> {
    let goal = match sandbox.desired_state {
        DesiredState::Running => Status::Running,
        DesiredState::Paused => Status::Paused,
        DesiredState::Stopped => Status::Stopped,
        DesiredState::Deleted => Status::Deleted,
    };
    let wait_seconds = if progress.is_some() { SHOWN_WAIT_SECONDS } else { HIDDEN_WAIT_SECONDS };
    while !sandbox.status.is_settled() {
        sandbox = client.get_sandbox(sandbox.id.as_str(), wait_seconds).await?;
        if let Some(progress) = progress {
            progress.set_message(&image_progress(client, &sandbox).await.unwrap_or_else(|| state(&sandbox)));
        }
    }
    match (sandbox.status, &sandbox.last_error) {
        (status, _) if status == goal => Ok(sandbox),
        (Status::Failed, Some(error)) => bail!("{} failed: {error}", sandbox.name),
        (status @ (Status::Paused | Status::Running), Some(error)) => {
            bail!("{} is still {status}. {error}", sandbox.name)
        }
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

pub fn state(sandbox: &Sandbox) -> String {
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
  pols new job-42 --label job=42 --cpus 3 --memory 6GiB --disk 30GiB --idle-pause 5m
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

/// Copy a sandbox's disk into a new sandbox, and print its name
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols fork web
  pols fork web experiment --checkpoint before-upgrade
  pols fork web try --count 5   # try-1 to try-5")]
pub struct Fork {
    /// The source's name or id
    #[arg(value_name = "SB")]
    source: String,
    /// The copy's name [default: a made-up name]
    name: Option<String>,
    /// Copy this checkpoint, by name or id, and not the disk as it is now
    #[arg(long, value_name = "CP")]
    checkpoint: Option<String>,
    /// Make this many copies of one state, and print their names
    #[arg(long, value_name = "N")]
    count: Option<u32>,
    /// Attach a vault entry, besides those of the source
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    #[command(flatten)]
    labels: SetLabels,
    #[command(flatten)]
    waiting: Waiting,
}

impl Fork {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let Self { source, name, checkpoint, count, secret, labels, waiting } = self;
        let fork = ForkSandbox { name, secrets: secret, labels: labels.read()?, checkpoint };
        let Some(count) = count else {
            let fork = client.fork_sandbox(&source, &fork, None, 0).await?;
            return announce(&waiting.finish(client, fork).await?, out);
        };
        let (mut forks, mut failure) =
            (client.fork_many(&source, &ForkMany { count, fork }, None, 0).await?, None);
        for fork in &mut forks {
            match waiting.finish(client, fork.clone()).await {
                Ok(settled) => *fork = settled,
                Err(error) => _ = failure.get_or_insert(error),
            }
        }
        // All of them exist, so all are named even if one has failed.
        out.show(&forks, || forks.iter().map(|fork| inert(&fork.name)).collect::<Vec<_>>().join("\n"))?;
        failure.map_or(Ok(()), Err)
    }
}

fn announce(sandbox: &Sandbox, out: Output) -> Result<()> {
    out.show(sandbox, || inert(&sandbox.name))?;
    if sandbox.status == Status::Running && stderr().is_terminal() {
        out.note(&format!("It is running. Try `pols shell {0}` or `pols desktop {0}`.", sandbox.name));
    }
    Ok(())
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
