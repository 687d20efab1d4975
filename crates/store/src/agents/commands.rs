//! Ties the end of an agent's command to its start on the timeline.

use pols_api::SandboxId;

use crate::{Db, Result, Transaction, events, events::NewEvent, sql::signed};

/// More than a guest has open, so that a hostile one cannot pile them up.
const MAX_OPEN: u32 = 100;

pub async fn start(tx: &mut Transaction, sandbox: &SandboxId, tool_id: &str, event: &NewEvent) -> Result<()> {
    let start_id = events::insert(tx, event).await?;
    let insert = "INSERT OR REPLACE INTO agent_commands (sandbox_id, tool_id, start_id)
                  SELECT $1, $2, $3 WHERE (SELECT COUNT(*) FROM agent_commands WHERE sandbox_id = $1) < $4";
    tx.run(sql!(insert, sandbox, tool_id, signed(start_id), MAX_OPEN)).await.map(drop)
}

/// Does nothing for a command whose start is unknown or has expired.
pub async fn end(tx: &mut Transaction, sandbox: &SandboxId, tool_id: &str, event: NewEvent) -> Result<()> {
    let select = "SELECT e.id, e.redacted FROM agent_commands c JOIN events e ON e.id = c.start_id
                  WHERE c.sandbox_id = $1 AND c.tool_id = $2";
    if let Some((start_id, redacted)) = tx.optional::<(u64, bool)>(sql!(select, sandbox, tool_id)).await? {
        let output = event.output.clone().filter(|_| !redacted);
        events::insert(tx, &NewEvent { start_id: Some(start_id), output, ..event }).await?;
    }
    tx.run(sql!("DELETE FROM agent_commands WHERE sandbox_id = $1 AND tool_id = $2", sandbox, tool_id))
        .await
        .map(drop)
}

/// The tool ids of those that have not ended, oldest first.
pub async fn open(db: &mut Db, sandbox: &SandboxId) -> Result<Vec<String>> {
    db.values(sql!("SELECT tool_id FROM agent_commands WHERE sandbox_id = $1 ORDER BY start_id", sandbox))
        .await
}
