use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use pols_api::{ErrorCode, SetKeyRules, SetOrgRules};
use pols_client::Client;

use super::{keys, lifecycle::Confirmation};
use crate::{environment::read_small_file, format::inert, output::Output, parse};

/// Show the rules that bind this key, or change rules (which needs a key for administration)
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols policy
  pols policy set rules.txt
  pols policy set rules.txt --key nightly
  pols policy clear")]
pub struct Policy {
    #[command(subcommand)]
    command: Option<Change>,
}

#[derive(Subcommand)]
enum Change {
    /// Replace the org's rules with those in a file; nothing changes unless every line is a rule
    Set {
        /// One rule to a line
        file: PathBuf,
        #[command(flatten)]
        whose: Whose,
        /// How long a call waits for a person, such as 10m [default: as it is]
        #[arg(long, value_name = "DURATION", value_parser = parse::duration, conflicts_with = "key")]
        approval_wait: Option<u64>,
    },
    /// Remove all of the org's rules
    Clear {
        #[command(flatten)]
        whose: Whose,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

#[derive(Args)]
struct Whose {
    /// Those of this key of yours, by id or name, and not the org's
    #[arg(long)]
    key: Option<String>,
}

impl Policy {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self.command {
            None => show(client, out).await,
            Some(Change::Set { file, whose, approval_wait }) => {
                let wait = approval_wait.map(|seconds| seconds.try_into().unwrap_or(u32::MAX));
                whose.set(client, read_rules(&file)?, wait, out).await.map_err(|error| {
                    match error.downcast_ref().and_then(pols_client::Error::code) {
                        Some(ErrorCode::InvalidRequest) => {
                            error.context(format!("Nothing was changed. In {}", file.display()))
                        }
                        _ => error,
                    }
                })
            }
            Some(Change::Clear { whose, confirmation }) => {
                confirmation.ask("Remove all these rules, which allows every call?")?;
                whose.set(client, String::new(), None, out).await
            }
        }
    }
}

impl Whose {
    async fn set(
        self,
        client: &Client,
        rules: String,
        approval_seconds: Option<u32>,
        out: Output,
    ) -> Result<()> {
        let Some(key) = self.key else {
            let policy = client.set_org_rules(&SetOrgRules { rules, approval_seconds }).await?;
            return out.done(&policy, "The org's rules are replaced.");
        };
        let id = keys::find(client, &key).await?.id;
        client.set_key_rules(&id, &SetKeyRules { rules }).await?;
        out.done(&keys::find(client, id.as_str()).await?, &format!("The rules of {key} are replaced."))
    }
}

/// An empty file is refused, since a step that failed earlier in a script must not lift every rule.
pub fn read_rules(path: &Path) -> Result<String> {
    let read = || {
        let bytes = read_small_file(path)?.context("It is over 1 MiB, which is no list of rules.")?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!is_malformed && !text.contains('\0'), "It is not UTF-8 text. Save it as UTF-8.");
        ensure!(!text.trim().is_empty(), "It is empty. To remove every rule, use `pols policy clear`.");
        Ok(text.into_owned())
    };
    read().with_context(|| format!("Cannot read {}", path.display()))
}

async fn show(client: &Client, out: Output) -> Result<()> {
    let policy = client.get_tool_policy().await?;
    let list = |whose: &str, rules: &str| match rules {
        "" => format!("# {whose} has no rules, which allows all."),
        _ => format!("# {whose}\n{}", rules.lines().map(inert).collect::<Vec<_>>().join("\n")),
    };
    out.show(&policy, || [list("The org", &policy.org_rules), list("This key", &policy.key_rules)].join("\n"))
}
