//! Joins an agent's terminal, once it has one.

use std::time::Duration;

use anyhow::{Result, bail};
use pols_api::{AgentNeed, AgentState, Status, TerminalId};
use pols_client::Client;

use crate::{
    attach::{Ending, attend},
    output::say,
    progress::Progress,
    stdio,
};

pub const POLL: Duration = Duration::from_millis(200);

pub async fn attach(client: &Client, sandbox: &str) -> Result<i32> {
    let attached = async {
        let (name, terminal) = terminal_of(client, sandbox).await?;
        anyhow::Ok((attend(client, sandbox, &terminal).await?, name))
    };
    match tokio::select! { biased; code = stdio::termination()? => return Ok(code), attached = attached => attached? }
    {
        (Ending::Signalled(code), _) => Ok(code),
        (Ending::Detached, name) => {
            say(&format!("\nIt goes on. Return to it with `pols agent attach {name}`."));
            Ok(0)
        }
        (Ending::Exited(code), name) => {
            say(&format!(
                "\nIts sandbox {name} is still there. Get the work with `pols agent patch {name}` or `pols agent fetch {name}`."
            ));
            Ok(code)
        }
    }
}

/// With its sandbox's name.
async fn terminal_of(client: &Client, sandbox: &str) -> Result<(String, TerminalId)> {
    let progress = Progress::spinner("Starting the agent; Enter ~ . leaves it running");
    let mut agent = client.get_agent(sandbox, 0).await?;
    // One that is working starts its program by itself.
    if agent.state != AgentState::Working {
        agent = client.open_agent(sandbox).await?;
    }
    loop {
        match (agent.terminal_id, agent.state, agent.needs) {
            (_, _, Some(AgentNeed::Login)) => progress.set_message(&format!("Log in at {}", agent.url)),
            // The guest may report the terminal before its sandbox counts as running.
            (Some(_), ..) if is_starting(client, sandbox).await? => {}
            (Some(terminal), ..) => return Ok((agent.sandbox, terminal)),
            (None, AgentState::Working, _) => {}
            (None, ..) => bail!("The agent in {} has no terminal. {}", agent.sandbox, agent.detail),
        }
        tokio::time::sleep(POLL).await;
        agent = client.get_agent(sandbox, 0).await?;
    }
}

async fn is_starting(client: &Client, sandbox: &str) -> Result<bool> {
    Ok(matches!(client.get_sandbox(sandbox, 0).await?.status, Status::Creating | Status::Starting))
}
