//! The step of a migration that SQL cannot take, because it needs the keys.

use std::{collections::HashMap, path::Path};

use pols_api::SandboxId;
use sqlx::AssertSqlSafe;

use crate::{
    Error, Result,
    access::checked_rules,
    keyring::Keyring,
    masking::{self, Masks, remembered},
    sandboxes::{Variables, seal_variables},
    secrets::Signer,
    store::Transaction,
    vault,
};

/// The migration after which this step runs. The next one drops the plain variables.
pub(crate) const AFTER_MIGRATION: i64 = 3;
const EVENTS_PER_BATCH: u32 = 1000;

/// Seals the variables of format 2, and masks its timeline as if it had been written today.
pub(crate) async fn seal_and_mask(transaction: &mut Transaction, state_dir: &Path) -> Result<()> {
    let query = sqlx::query_as("SELECT id, env_json FROM sandboxes WHERE desired_state <> 'deleted'");
    let sandboxes: Vec<(String, String)> = query.fetch_all(&mut **transaction).await?;
    let mut masks = HashMap::new();
    for (id, json) in sandboxes {
        let (keyring, signer) = (Keyring::open(state_dir)?, Signer::open(state_dir)?);
        let sandbox: SandboxId = id.parse().map_err(Error::internal)?;
        let variables: Variables = serde_json::from_str(&json).map_err(Error::internal)?;
        let seal = sqlx::query("UPDATE sandboxes SET sealed_env = $1 WHERE id = $2");
        seal.bind(seal_variables(&keyring, &sandbox, &variables)?)
            .bind(&id)
            .execute(&mut **transaction)
            .await?;

        // A folder whose vault key was lost must still open.
        let secrets = vault::held_by(&mut **transaction, &keyring, &sandbox).await.unwrap_or_default();
        let credentials = masking::credentials_among(&variables, &secrets);
        remembered::add(transaction, &keyring, &signer, &sandbox, &credentials).await?;
        masks.insert(id, Masks::new(credentials));
    }
    mask_events(transaction, &masks).await?;
    comment_out_empty_rules(transaction).await
}

/// A pattern that starts with `#` fitted no command. Now it is a comment, which leaves its rule incomplete.
async fn comment_out_empty_rules(transaction: &mut Transaction) -> Result<()> {
    for table in ["orgs", "api_keys"] {
        let select = format!("SELECT id, tool_rules FROM {table} WHERE tool_rules LIKE '%#%'");
        let rows: Vec<(String, String)> =
            sqlx::query_as(AssertSqlSafe(select)).fetch_all(&mut **transaction).await?;
        for (id, rules) in rows {
            let kept =
                |line: &str| if checked_rules(line).is_ok() { line.to_owned() } else { format!("# {line}") };
            let update =
                sqlx::query(AssertSqlSafe(format!("UPDATE {table} SET tool_rules = $1 WHERE id = $2")));
            update
                .bind(rules.lines().map(kept).collect::<Vec<_>>().join("\n"))
                .bind(id)
                .execute(&mut **transaction)
                .await?;
        }
    }
    Ok(())
}

async fn mask_events(transaction: &mut Transaction, masks: &HashMap<String, Masks>) -> Result<()> {
    let (mut after, patterns_only) = (0, Masks::default());
    loop {
        let query = sqlx::query_as(
            "SELECT id, sandbox_id, detail, output FROM events WHERE id > $1 ORDER BY id LIMIT $2",
        );
        let batch: Vec<(i64, Option<String>, String, Option<String>)> =
            query.bind(after).bind(EVENTS_PER_BATCH).fetch_all(&mut **transaction).await?;
        let Some((last, ..)) = batch.last() else { return Ok(()) };
        after = *last;
        for (id, sandbox, detail, output) in batch {
            let masks = sandbox.and_then(|sandbox| masks.get(&sandbox)).unwrap_or(&patterns_only);
            let masked = (masks.apply(&detail), output.as_deref().map(|output| masks.apply(output)));
            if masked != (detail, output) {
                let update = sqlx::query("UPDATE events SET detail = $1, output = $2 WHERE id = $3");
                update.bind(masked.0).bind(masked.1).bind(id).execute(&mut **transaction).await?;
            }
        }
    }
}
