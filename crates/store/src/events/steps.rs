//! Where the work in a sandbox stands, and when there was any.

use pols_api::{LatestStep, OrgId, SandboxId, TimelineSpan, Timestamp, text::shortened};
use sqlx::FromRow;

use crate::{Db, Result};

const TEXT_CHARS: usize = 160;
const SPAN_PARTS: i64 = 120;

/// The start of each command of the sandbox `s` that has not ended, as `start_id` and `background`.
/// An agent's end only when the guest next reports.
pub(crate) const OPEN_COMMANDS: &str = "
    SELECT start_id, background FROM commands WHERE sandbox_id = s.id AND ended_at IS NULL
    UNION ALL SELECT start_id, FALSE FROM agent_commands WHERE sandbox_id = s.id AND s.status NOT IN ('stopped', 'failed')";

/// The id of the last step of the sandbox `s`. What a person causes by opening a page says nothing of the work.
pub(crate) const LAST_STEP: &str = r#"
    SELECT MAX((
        SELECT id FROM events WHERE sandbox_id = s.id AND kind = kinds.value
            AND operation NOT IN ('terminal.attach', 'terminal.watch', 'file.watch', 'file.diff')
        ORDER BY id DESC LIMIT 1))
    FROM json_each('["command", "file", "computer", "agent"]') kinds"#;

#[derive(FromRow)]
struct Row {
    sandbox_id: SandboxId,
    org_id: OrgId,
    as_of: u64,
    operation: String,
    text: String,
    at: Timestamp,
    is_running: bool,
    exit_code: Option<i32>,
}

/// For each that has had one. A background command gives way to any later step, since it may run for days.
pub async fn latest(db: &mut Db, sandboxes: &[&SandboxId]) -> Result<Vec<(OrgId, SandboxId, LatestStep)>> {
    let select = sql!(
        [
            "SELECT s.id AS sandbox_id, s.org_id, e.operation, e.at, e.exit_code,
             substr(COALESCE(started.detail, e.detail), 1, 200) AS text,
             (SELECT MAX(id) FROM events WHERE sandbox_id = s.id) AS as_of,
             e.id IN (SELECT start_id FROM (",
            OPEN_COMMANDS,
            ")) AS is_running
         FROM json_each($1) asked CROSS JOIN sandboxes s ON s.id = asked.value
         JOIN events e ON e.id = COALESCE((SELECT MAX(start_id) FROM (",
            OPEN_COMMANDS,
            ") WHERE NOT background), (",
            LAST_STEP,
            ")) LEFT JOIN events started ON started.id = e.start_id"
        ],
        serde_json::to_string(sandboxes)?
    );
    let rows: Vec<Row> = db.all(select).await?;
    let step = |Row { sandbox_id, org_id, as_of, operation, text, at, is_running, exit_code }| {
        let text = shortened(&text, TEXT_CHARS);
        (org_id, sandbox_id, LatestStep { as_of, operation, text, at, is_running, exit_code })
    };
    Ok(rows.into_iter().map(step).collect())
}

/// The ids of the starts of the sandbox's commands that have not ended.
pub async fn running(db: &mut Db, sandbox: &SandboxId) -> Result<Vec<u64>> {
    let select = "SELECT start_id FROM commands WHERE sandbox_id = $1 AND ended_at IS NULL
                  UNION ALL SELECT start_id FROM agent_commands JOIN sandboxes s ON s.id = sandbox_id
                  WHERE s.id = $1 AND s.status NOT IN ('stopped', 'failed')";
    db.values(sql!(select, sandbox)).await
}

/// The id of the end of the command that began with the event `start`.
pub async fn end_of(db: &mut Db, sandbox: &SandboxId, start: u64) -> Result<Option<u64>> {
    let select = "SELECT id FROM events WHERE start_id = $1 AND +sandbox_id = $2";
    Ok(db.values(sql!(select, start as i64, sandbox)).await?.pop())
}

/// It looks up one event for each part, so its cost does not grow with their number.
pub async fn span(db: &mut Db, sandbox: &SandboxId) -> Result<TimelineSpan> {
    let ends = "SELECT at FROM events WHERE id IN (
                    (SELECT MIN(id) FROM events WHERE sandbox_id = $1), (SELECT MAX(id) FROM events WHERE sandbox_id = $1))";
    let ends: Vec<i64> = db.values(sql!(ends, sandbox)).await?;
    let Some((&start, &end)) = ends.iter().min().zip(ends.iter().max()) else {
        return Ok(TimelineSpan::default());
    };
    let parts =
        "WITH RECURSIVE parts (part) AS (SELECT 0 UNION ALL SELECT part + 1 FROM parts WHERE part + 1 < $4)
                 SELECT COALESCE((
                     SELECT at FROM events WHERE sandbox_id = $1
                         AND id >= (SELECT id FROM events WHERE at >= $2 + part * $3 / $4 ORDER BY at LIMIT 1)
                     ORDER BY id LIMIT 1) <= $2 + (part + 1) * $3 / $4, FALSE)
                 FROM parts";
    Ok(TimelineSpan {
        start,
        end,
        busy: db.values(sql!(parts, sandbox, start, end - start, SPAN_PARTS)).await?,
    })
}
