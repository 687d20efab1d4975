//! What an agent has yet to take up. A prompt is sealed, since it may hold a credential.

use pols_api::SandboxId;

use crate::{Db, Result, Transaction};

#[derive(Debug, Clone, Copy, PartialEq, sqlx::Type)]
#[sqlx(rename_all = "snake_case")]
pub enum InputKind {
    Prompt,
    Open,
    Stop,
}

pub struct Input {
    pub number: u64,
    pub kind: InputKind,
    pub text: String,
    /// Of the question that it answers.
    pub question_id: Option<i64>,
}

/// Every text is bound to its kind alone, so that a fork can have a copy. Only a prompt has any.
const CONTEXT: &str = "prompt";

/// Oldest first, without a prompt whose key was lost.
pub async fn list(db: &mut Db, sandbox: &SandboxId) -> Result<Vec<Input>> {
    let select = "SELECT number, kind, sealed_text, question_id FROM agent_inputs WHERE sandbox_id = $1 ORDER BY number";
    let rows: Vec<(u64, InputKind, String, Option<i64>)> = db.all(sql!(select, sandbox)).await?;
    let unsealed = |(number, kind, sealed, question_id): (_, _, String, _)| {
        let text = if kind == InputKind::Prompt {
            db.store.keyring().try_unseal(CONTEXT, &sealed)?
        } else {
            Vec::new()
        };
        Some(Input { number, kind, text: String::from_utf8(text).ok()?, question_id })
    };
    Ok(rows.into_iter().filter_map(unsealed).collect())
}

/// A stop takes the place of all before it.
pub async fn insert(
    tx: &mut Transaction,
    sandbox: &SandboxId,
    kind: InputKind,
    text: &str,
    question_id: Option<i64>,
) -> Result<()> {
    if kind == InputKind::Stop {
        remove_taken(tx, sandbox, u64::MAX, &[]).await?;
    }
    let sealed = if kind == InputKind::Prompt {
        tx.store.keyring().seal(CONTEXT, text.as_bytes())?
    } else {
        String::new()
    };
    let insert =
        "INSERT INTO agent_inputs (sandbox_id, kind, sealed_text, question_id) VALUES ($1, $2, $3, $4)";
    tx.run(sql!(insert, sandbox, kind, sealed, question_id)).await.map(drop)
}

/// Those up to `last`, but for the `waiting`. Returns how many.
pub async fn remove_taken(
    tx: &mut Transaction,
    sandbox: &SandboxId,
    last: u64,
    waiting: &[u64],
) -> Result<u64> {
    let delete = "DELETE FROM agent_inputs WHERE sandbox_id = $1 AND number <= $2 AND number NOT IN (SELECT value FROM json_each($3))";
    tx.run(sql!(delete, sandbox, crate::sql::signed(last), serde_json::to_string(waiting)?)).await
}

pub(super) async fn copy(tx: &mut Transaction, from: &SandboxId, to: &SandboxId) -> Result<()> {
    let copy = "INSERT INTO agent_inputs (sandbox_id, kind, sealed_text)
                SELECT $2, kind, sealed_text FROM agent_inputs WHERE sandbox_id = $1 AND kind = 'prompt' ORDER BY number";
    tx.run(sql!(copy, from, to)).await.map(drop)
}
