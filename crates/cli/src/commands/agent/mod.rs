//! Coding agents that run inside a sandbox.

mod attach;
mod folder;
mod start;
mod work;

use std::{
    io::{IsTerminal, Read, stdin},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Subcommand;
use console::Style;
use pols_api::{Agent, AgentNeed, AgentQuery, AgentState, PromptAgent, limits, text::shortened};
use pols_client::Client;

use crate::{
    format,
    labels::ByLabels,
    output::{Output, inert_lines},
    parse,
    table::{Cell, cell},
};

/// Short enough for proxies that close a quiet connection after a minute.
const POLL_SECONDS: u64 = 45;
const TIMED_OUT: i32 = 124;

/// Run Claude Code or Codex inside a sandbox
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Agents {
    Start(Box<start::Start>),
    /// List the agents, with those that need you first
    #[command(alias = "list")]
    Ls {
        #[command(flatten)]
        labels: ByLabels,
        /// Only those in this state
        #[arg(long, value_parser = parse::one_of(AgentState::ALL, AgentState::as_str))]
        state: Option<AgentState>,
    },
    /// Join an agent's terminal, the same that the console shows. Enter ~ . leaves it running
    Attach {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
    },
    /// Answer an agent's question, or add a prompt, which it takes when its turn ends
    Send {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
        /// The text, or - to read it from standard input
        text: String,
    },
    /// Wait until an agent is no longer working, and print what it said
    #[command(after_help = "\
The exit code is 0 when it is done, 1 when it has failed, 2 when it needs you, 124 after the timeout, and 125 when
pols itself fails.")]
    Wait {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
        /// Give up after this long
        #[arg(long, value_name = "SECONDS", value_parser = parse::seconds)]
        timeout: Option<u64>,
        /// Also wait while it needs a person
        #[arg(long)]
        finished: bool,
    },
    /// End an agent's program. Its conversation goes on with the next prompt
    Stop {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
    },
    /// Print what an agent has changed, with paths relative to the repository
    #[command(after_help = "Example:\n  pols agent patch web | git apply")]
    Patch {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
    },
    /// Fetch an agent's commits and uncommitted work into a branch of this folder's repository
    Fetch {
        /// The sandbox's name or id
        #[arg(value_name = "SB")]
        sandbox: String,
        /// The branch to make or update [default: pols/SB]
        #[arg(long)]
        branch: Option<String>,
    },
}

impl Agents {
    pub async fn run(self, client: &Client, out: Output) -> Result<i32> {
        match self {
            Self::Start(start) => return start.run(client, out).await,
            Self::Attach { sandbox } => {
                ensure!(
                    stdin().is_terminal(),
                    "This needs a terminal. For a script, use `pols agent send` and `pols agent wait`."
                );
                return attach::attach(client, &sandbox).await;
            }
            Self::Wait { sandbox, timeout, finished } => {
                let deadline =
                    timeout.and_then(|seconds| Instant::now().checked_add(Duration::from_secs(seconds)));
                loop {
                    let agent = wait(client, &sandbox, deadline).await?;
                    if !finished || agent.state != AgentState::NeedsYou {
                        return report(&agent, out);
                    }
                    if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                        return report(&agent, out).map(|_| TIMED_OUT);
                    }
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
            Self::Ls { labels, state } => {
                let agents = client.list_agents(&AgentQuery { label: labels.selector()?, state }).await?;
                let none = "There are no agents. Start one with `pols agent start claude PROMPT`.";
                out.list(
                    &agents,
                    labels.when_empty(none),
                    ["SANDBOX", "AGENT", "STATE", "SINCE", "TOKENS", "ABOUT"],
                    row,
                )
            }
            Self::Send { sandbox, text } => {
                let agent = client
                    .prompt_agent(&sandbox, &PromptAgent { text: read_prompt(text)?, question_id: None })
                    .await?;
                out.done(&agent, &format!("Sent to {}.", agent.sandbox))
            }
            Self::Stop { sandbox } => {
                let agent = client.stop_agent(&sandbox).await?;
                out.done(&agent, &format!("Stopped the agent in {}.", agent.sandbox))
            }
            Self::Patch { sandbox } => work::patch(client, &sandbox).await,
            Self::Fetch { sandbox, branch } => work::fetch(client, &sandbox, branch, out).await,
        }?;
        Ok(0)
    }
}

fn read_prompt(text: String) -> Result<String> {
    let mut bytes = Vec::new();
    let text = if text == "-" {
        stdin().take(4 * limits::PROMPT_BYTES as u64).read_to_end(&mut bytes)?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(
            !is_malformed || text.len() > limits::PROMPT_BYTES,
            "The prompt is not text in UTF-8. Save it as that."
        );
        text.into_owned()
    } else {
        text
    };
    ensure!(!text.trim().is_empty(), "The prompt is empty. Say what the agent should do.");
    ensure!(
        text.len() <= limits::PROMPT_BYTES,
        "A prompt can be {} KiB long. Put the rest in a file, and name that.",
        limits::PROMPT_BYTES >> 10
    );
    Ok(text)
}

/// The agent once it is not working, or at the deadline.
async fn wait(client: &Client, sandbox: &str, deadline: Option<Instant>) -> Result<Agent> {
    loop {
        let left = deadline
            .map(|deadline| deadline.saturating_duration_since(Instant::now()).as_secs_f64().ceil() as u64);
        let agent = client.get_agent(sandbox, left.unwrap_or(POLL_SECONDS).min(POLL_SECONDS)).await?;
        if agent.state != AgentState::Working || left == Some(0) {
            return Ok(agent);
        }
    }
}

/// Returns the exit code of its state.
fn report(agent: &Agent, out: Output) -> Result<i32> {
    let options =
        agent.question.iter().flat_map(|question| &question.options).map(|option| format!("\n- {option}"));
    out.show(agent, || inert_lines(&(agent.detail.clone() + &options.collect::<String>())))?;
    let (name, url) = (&agent.sandbox, &agent.url);
    let (code, note) = match (agent.state, agent.needs) {
        (AgentState::Done, _) => (0, format!("{name} is done. Get its work with `pols agent patch {name}`.")),
        (AgentState::Failed, _) => (1, format!("{name} has failed.")),
        (AgentState::NeedsYou, Some(AgentNeed::Answer | AgentNeed::Prompt)) => {
            (2, format!("{name} needs you: `pols agent send {name} TEXT`"))
        }
        (AgentState::NeedsYou, _) => (2, format!("{name} needs you: {url}")),
        (AgentState::Working, _) => (TIMED_OUT, format!("{name} is still working.")),
    };
    out.note(&note);
    Ok(code)
}

fn row(agent: &Agent) -> [Cell; 6] {
    let (style, about) = match agent.state {
        AgentState::Working => (Style::new().cyan(), &agent.task),
        AgentState::NeedsYou => (Style::new().yellow(), &agent.detail),
        AgentState::Done => (Style::new().green(), &agent.task),
        AgentState::Failed => (Style::new().red(), &agent.detail),
    };
    [
        cell(&agent.sandbox),
        cell(agent.kind),
        cell(agent.state).styled(style),
        cell(format::ago(agent.state_changed_at)),
        cell(agent.input_tokens + agent.output_tokens),
        cell(shortened(about, 60)),
    ]
}
