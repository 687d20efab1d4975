//! Stopping, pausing, resuming and deleting: one sandbox, several, or all that have some labels.

use anyhow::{Result, bail};
use clap::Args;
use futures::{StreamExt, stream};
use pols_api::{Sandbox, SandboxQuery, text::shortened};
use pols_client::Client;
use serde::Serialize;

use super::lifecycle::{Confirmation, Waiting, settle_showing, state};
use crate::{labels::ByLabels, output::Output, progress::Progress, table::cell};

const AT_ONCE: usize = 8;
const QUESTION_CHARS: usize = 1000;

/// Shut sandboxes down and keep their disks
#[derive(Args)]
#[command(after_help = "Examples:\n  pols stop web\n  pols stop web api\n  pols stop --label job=42")]
pub struct Stop {
    #[command(flatten)]
    pub targets: Targets,
}

/// Suspend sandboxes and keep their processes; using one wakes it
#[derive(Args)]
#[command(after_help = "Examples:\n  pols pause web\n  pols pause --label team=web")]
pub struct Pause {
    #[command(flatten)]
    pub targets: Targets,
}

/// Let paused sandboxes go on, and start stopped or failed ones again
#[derive(Args)]
#[command(after_help = "Examples:\n  pols resume web\n  pols resume --label job=42")]
pub struct Resume {
    #[command(flatten)]
    pub targets: Targets,
}

/// Delete sandboxes and their disks
#[derive(Args)]
#[command(after_help = "Examples:\n  pols rm web --yes\n  pols rm --label job=42")]
pub struct Rm {
    #[command(flatten)]
    pub targets: Targets,
    #[command(flatten)]
    pub confirmation: Confirmation,
}

#[derive(Args)]
pub struct Targets {
    /// Their names or ids
    #[arg(value_name = "SB", required_unless_present = "label", conflicts_with = "label")]
    sandboxes: Vec<String>,
    #[command(flatten)]
    labels: ByLabels,
    #[command(flatten)]
    waiting: Waiting,
}

pub enum Action {
    Stop,
    Pause,
    Resume,
    Delete(Confirmation),
}

/// What came of one of several.
#[derive(Serialize)]
struct Outcome {
    /// As it is afterwards. Of one that failed, only the name is known.
    #[serde(flatten)]
    sandbox: Subject,
    ok: bool,
    error: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Subject {
    Found(Box<Sandbox>),
    Named { name: String },
}

impl Action {
    async fn request(&self, client: &Client, sandbox: &str) -> Result<Sandbox> {
        Ok(match self {
            Self::Stop => client.stop_sandbox(sandbox, 0).await,
            Self::Pause => client.pause_sandbox(sandbox, 0).await,
            Self::Resume => client.resume_sandbox(sandbox, 0).await,
            Self::Delete(_) => client.delete_sandbox(sandbox, 0).await,
        }?)
    }
}

impl Targets {
    pub async fn run(self, action: Action, client: &Client, out: Output) -> Result<()> {
        match &self.sandboxes[..] {
            [one] => self.run_on_one(one, action, client, out).await,
            _ => self.run_on_several(action, client, out).await,
        }
    }

    async fn run_on_one(&self, sandbox: &str, action: Action, client: &Client, out: Output) -> Result<()> {
        let mut sandbox = sandbox.to_owned();
        if let Action::Delete(confirmation) = &action {
            // By id from here on, so that what was confirmed is what goes.
            let Sandbox { id, name, .. } = client.get_sandbox(&sandbox, 0).await?;
            confirmation.ask(&format!("Delete {name} and everything on its disk?"))?;
            sandbox = id.to_string();
        }
        let sandbox = self.waiting.finish(client, action.request(client, &sandbox).await?).await?;
        out.done(&sandbox, &state(&sandbox))
    }

    /// One that fails keeps none of the others from being done.
    async fn run_on_several(&self, action: Action, client: &Client, out: Output) -> Result<()> {
        let targets = self.find(client).await?;
        let names: Vec<&str> =
            targets.iter().filter(|(_, found)| found.is_ok()).map(|(name, _)| name.as_str()).collect();
        if let (Action::Delete(confirmation), [_, ..]) = (&action, &names[..]) {
            let list = shortened(&names.join(", "), QUESTION_CHARS);
            confirmation
                .ask(&format!("Delete these {} and everything on their disks: {list}?", names.len()))?;
        }
        let progress = Progress::spinner(&format!("Waiting for {} sandboxes", names.len()));
        let act = async |(name, found): (String, Result<Sandbox>)| {
            let done = async {
                let sandbox = action.request(client, found?.id.as_str()).await?;
                if self.waiting.no_wait { Ok(sandbox) } else { settle_showing(client, sandbox, None).await }
            };
            match done.await {
                Ok(sandbox) => Outcome { sandbox: Subject::Found(sandbox.into()), ok: true, error: None },
                Err(error) => {
                    Outcome { sandbox: Subject::Named { name }, ok: false, error: Some(format!("{error:#}")) }
                }
            }
        };
        let outcomes: Vec<Outcome> = stream::iter(targets).map(act).buffered(AT_ONCE).collect().await;
        drop(progress);
        out.list(
            &outcomes,
            "No sandbox has these labels, so nothing was changed.",
            ["NAME", "OUTCOME"],
            |outcome| match &outcome.sandbox {
                Subject::Found(sandbox) => [cell(&sandbox.name), cell(sandbox.status)],
                Subject::Named { name } => {
                    [cell(name), cell(format!("error: {}", outcome.error.as_deref().unwrap_or_default()))]
                }
            },
        )?;
        match outcomes.iter().filter(|outcome| !outcome.ok).count() {
            0 => Ok(()),
            failed => bail!("It did not work for {failed} of {}.", outcomes.len()),
        }
    }

    /// Each with its name.
    async fn find(&self, client: &Client) -> Result<Vec<(String, Result<Sandbox>)>> {
        let named = |sandbox: Sandbox| (sandbox.name.clone(), Ok(sandbox));
        if let Some(selector) = self.labels.selector()? {
            let query = SandboxQuery { label: Some(selector), ..SandboxQuery::default() };
            return Ok(client.all_sandboxes(query).await?.into_iter().map(named).collect());
        }
        let get = async |name: &String| {
            client.get_sandbox(name, 0).await.map_or_else(|error| (name.clone(), Err(error.into())), named)
        };
        Ok(stream::iter(&self.sandboxes).map(get).buffered(AT_ONCE).collect().await)
    }
}
