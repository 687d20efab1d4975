use anyhow::Result;
use pols_api::{Agent, AgentQuery, ErrorCode, text::shortened};
use pols_client::Client;
use serde_json::json;

use crate::{
    format,
    output::Output,
    table::{Table, cell},
};

pub async fn inbox(client: &Client, out: Output) -> Result<()> {
    let (help, approvals) = (client.list_help().await?, client.list_approvals().await?);
    let mut abandoned = client.list_private_entries().await?;
    abandoned.retain(|entry| entry.abandoned);
    let mut agents = match client.list_agents(&AgentQuery::default()).await {
        // The rest needs another scope.
        Err(error) if error.code() == Some(ErrorCode::Forbidden) => Vec::new(),
        listed => listed?,
    };
    agents.retain(Agent::is_in_inbox);
    if agents.is_empty() && help.is_empty() && approvals.is_empty() && abandoned.is_empty() && !out.json {
        out.note("Nothing is waiting for a person.");
        return Ok(());
    }
    let asked = help.iter().map(|help| {
        [
            cell(&help.id),
            cell(&help.sandbox_name),
            cell(help.status),
            cell(format::ago(help.created_at)),
            cell(&help.reason),
        ]
    });
    let parked = approvals.iter().map(|call| {
        let sandbox = call.sandbox_name.as_deref().unwrap_or("-");
        [
            cell(&call.id),
            cell(sandbox),
            cell(call.status),
            cell(format::ago(call.created_at)),
            cell(format!("{}: {}", call.summary, call.request)),
        ]
    });
    let private = abandoned.iter().map(|entry| {
        [
            cell("-"),
            cell(&entry.sandbox_name),
            cell("private"),
            cell(format::ago(entry.started_at)),
            cell(format!(
                "{} left during private entry. They or an admin can end it in the console.",
                entry.holder
            )),
        ]
    });
    let questions = agents.iter().map(|agent| {
        let detail = shortened(&agent.detail, 200);
        [
            cell("-"),
            cell(&agent.sandbox),
            cell(agent.state),
            cell(format::ago(agent.state_changed_at)),
            cell(detail),
        ]
    });
    let rows = questions.chain(asked).chain(parked).chain(private);
    let table = || Table::new(["ID", "SANDBOX", "STATUS", "ASKED", "FOR"], rows).to_string();
    out.show(&json!({ "agents": agents, "help_requests": help, "approvals": approvals, "private_entries": abandoned }), table)
}

pub async fn connections(client: &Client, out: Output) -> Result<()> {
    let none = "No MCP client is connected. `pols mcp --help` shows how to register one.";
    out.list(
        &client.list_mcp_clients().await?,
        none,
        ["CLIENT", "TRANSPORT", "TOOLSET", "KEY", "LAST CALL"],
        |mcp| {
            let call = mcp
                .last_tool
                .as_ref()
                .zip(mcp.last_call_at)
                .map(|(tool, at)| format!("{tool}, {}", format::ago(at)));
            [
                cell(format!("{} {}", mcp.name, mcp.version)),
                cell(mcp.transport),
                cell(&mcp.toolset),
                cell(format!("{} ({})", mcp.key_name, mcp.owner.name)),
                cell(call.as_deref().unwrap_or("-")),
            ]
        },
    )
}
