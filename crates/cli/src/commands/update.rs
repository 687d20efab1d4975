use anyhow::Result;
use clap::{ArgGroup, Args, builder::BoolishValueParser};
use pols_api::{ScreenSize, UpdateSandbox, VolumeAttachment};
use pols_client::Client;

use super::lifecycle::{Sizing, Timers};
use crate::{
    environment::Environment,
    labels::ChangeLabels,
    output::{Output, warn},
    parse,
};

/// At least one of these is needed.
const CHANGES: [&str; 19] = [
    "name",
    "label",
    "remove_label",
    "size",
    "cpus",
    "memory",
    "disk",
    "env",
    "env_file",
    "remove_env",
    "secret",
    "remove_secret",
    "volume",
    "remove_volume",
    "idle_pause",
    "idle_stop",
    "max_life",
    "screen",
    "auto_checkpoints",
];

/// Change a sandbox's name, labels, size, variables, secrets, volumes, timers or screen
#[derive(Args)]
#[command(group = ArgGroup::new("change").args(CHANGES).multiple(true).required(true))]
#[command(
    override_usage = "pols update [OPTIONS] <--FLAG <VALUE>>... <SB>",
    after_help = "\
Examples:
  pols update web --name shop --label team=web
  pols update web --cpus 6 --memory 12GiB
  pols update web --secret STRIPE_KEY --env MODE=test --remove-env DEBUG
  pols update web --idle-pause 5m --max-life off
  pols update web --screen 1280x800

What cannot apply at once waits for `pols stop` and `pols resume`, and pols says so. A disk can only grow."
)]
pub struct Update {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    /// Rename it; its links and ports keep their addresses
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    labels: ChangeLabels,
    #[command(flatten)]
    sizing: Sizing,
    #[command(flatten)]
    environment: Environment,
    /// Remove a variable
    #[arg(long, value_name = "NAME")]
    remove_env: Vec<String>,
    /// Attach a vault entry
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// Withdraw a vault entry
    #[arg(long, value_name = "NAME")]
    remove_secret: Vec<String>,
    /// Attach a volume at this path, or move it there
    #[arg(long, value_name = "NAME:PATH", value_parser = parse::attachment)]
    volume: Vec<VolumeAttachment>,
    /// Detach a volume, which keeps its files
    #[arg(long, value_name = "NAME")]
    remove_volume: Vec<String>,
    #[command(flatten)]
    timers: Timers,
    /// Resize its desktop, also while that runs
    #[arg(long, value_name = "WxH")]
    screen: Option<ScreenSize>,
    /// Whether to take a checkpoint after each step that writes
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new())]
    auto_checkpoints: Option<bool>,
}

impl Update {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let request = UpdateSandbox {
            name: self.name,
            labels: self.labels.set.read()?,
            remove_labels: self.labels.remove_label,
            size: self.sizing.size,
            cpus: self.sizing.cpus,
            memory_bytes: self.sizing.memory,
            disk_bytes: self.sizing.disk,
            env: self.environment.read()?,
            remove_env: self.remove_env,
            secrets: self.secret,
            remove_secrets: self.remove_secret,
            volumes: self.volume,
            remove_volumes: self.remove_volume,
            idle_pause_seconds: self.timers.idle_pause,
            idle_stop_seconds: self.timers.idle_stop,
            max_life_seconds: self.timers.max_life,
            screen: self.screen,
            automatic_checkpoints: self.auto_checkpoints,
        };
        let sandbox = client.update_sandbox(&self.sandbox, &request).await?;
        out.done(&sandbox, &format!("{} is updated.", sandbox.name))?;
        if !request.env.is_empty() || !request.secrets.is_empty() {
            out.note(
                "Commands that start from now on get the new variables. A service does once it is restarted.",
            );
        }
        sandbox.restart_notice().inspect(|notice| warn(notice));
        Ok(())
    }
}
