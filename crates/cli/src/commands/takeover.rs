use anyhow::Result;
use clap::Args;
use pols_api::{ControlState, HelpStatus};
use pols_client::Client;

use crate::{
    format::inert,
    output::{Output, warn},
    stdio,
};

/// Short enough for proxies that close a quiet connection after a minute.
const POLL_SECONDS: u64 = 45;

/// Ask a person to take over a sandbox's desktop, and wait for them
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols ask web 'Please log in to the shop'

It prints the person's note. The exit code is 0 once they are done, 1 if they decline, and 125 if there is
no answer because the request was cancelled or pols failed. Ctrl-C withdraws the request.")]
pub struct Ask {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    /// What the person should do
    reason: String,
    /// Return at once; the same command later waits for that request, or gets its answer
    #[arg(long)]
    no_wait: bool,
}

/// Show who has control of a sandbox's desktop
#[derive(Args)]
#[command(after_help = "\
Examples:
  pols control web --wait")]
pub struct Control {
    /// The sandbox's name or id
    #[arg(value_name = "SB")]
    sandbox: String,
    /// Wait until no person has it
    #[arg(long)]
    wait: bool,
}

impl Ask {
    pub async fn run(self, client: &Client, out: Output) -> Result<i32> {
        let interrupted = stdio::termination()?;
        let help = client.ask_for_help(&self.sandbox, &pols_api::AskForHelp { reason: self.reason }).await?;
        let (id, asked) = (&help.id, format!("Asked. A person can take over at {}", help.desktop_url));
        if help.status.is_open() {
            if self.no_wait {
                return out.done(&help, &asked).map(|()| 0);
            }
            out.note(&asked);
        }
        let answered = poll(async || client.get_help(id, POLL_SECONDS).await, |help| !help.status.is_open());
        let help = tokio::select! {
            help = answered => help?,
            _ = interrupted => client.cancel_help(id).await?,
        };
        out.note(&match &help.helper {
            Some(helper) if help.status == HelpStatus::Done => format!("{helper} is done."),
            Some(helper) => format!("{helper} declined."),
            None => "The request was cancelled.".to_owned(),
        });
        if out.json || help.note.is_some() {
            out.show(&help, || inert(help.note.as_deref().unwrap_or_default()))?;
        }
        Ok(match help.status {
            HelpStatus::Done => 0,
            HelpStatus::Declined => 1,
            _ => 125,
        })
    }
}

impl Control {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let mut state = client.get_control(&self.sandbox, 0).await?;
        if self.wait && state.holder.is_some() {
            let look = async || client.get_control(&self.sandbox, POLL_SECONDS).await;
            state = poll(look, |state| state.holder.is_none()).await?;
        }
        out.show(&state, || inert(&in_words(&state)))
    }
}

/// A person may take hours, so this goes on however long the server is away.
async fn poll<T>(look: impl AsyncFn() -> pols_client::Result<T>, is_over: fn(&T) -> bool) -> Result<T> {
    loop {
        match look().await {
            Ok(seen) if is_over(&seen) => return Ok(seen),
            Ok(_) => {}
            Err(error) if error.is_transient() => warn(&format!("{error} Trying again.")),
            Err(error) => return Err(error.into()),
        }
    }
}

fn in_words(state: &ControlState) -> String {
    match (&state.holder, &state.last_hand_back) {
        (Some(holder), _) if holder.private => {
            format!("{} is entering something in private.", holder.person.name)
        }
        (Some(holder), _) if holder.holds_commands => {
            format!("{} has control, and holds back commands.", holder.person.name)
        }
        (Some(holder), _) => format!("{} has control.", holder.person.name),
        (None, Some(last)) if !last.note.is_empty() => format!("{} handed back: {}", last.by, last.note),
        (None, _) => "No person has control.".to_owned(),
    }
}
