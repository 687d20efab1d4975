//! Runs the migrations, and the one step between them that SQL cannot take because it needs the keys.

use std::collections::HashMap;

use pols_api::SandboxId;
use pols_masking::Masks;
use sqlx::migrate::MigrateError;

use crate::{Error, Result, Store, Transaction, masked_values, sandboxes, sandboxes::Variables, vault};

/// The migration after which that step runs. The next one drops the plain variables.
const BEFORE_SEALING: i64 = 3;
const EVENTS_PER_BATCH: u32 = 1000;

impl Store {
    pub(crate) async fn migrate(&self) -> Result<()> {
        let failed = |error| match error {
            MigrateError::VersionMissing(_) => {
                Error::cannot_open("a newer pols has written it. Upgrade pols-server")
            }
            error => Error::cannot_open(error),
        };
        let migrator = sqlx::migrate!();
        migrator.run_to(BEFORE_SEALING, &self.0.writer).await.map_err(failed)?;
        let mut tx = self.begin().await?;
        let is_due =
            tx.value::<i64>(sql!("SELECT MAX(version) FROM _sqlx_migrations")).await? == BEFORE_SEALING;
        if is_due {
            let masks = seal_variables(&mut tx).await?;
            mask_events(&mut tx, &masks).await?;
            comment_out_empty_rules(&mut tx).await?;
        }
        tx.commit().await?;
        migrator.run(&self.0.writer).await.map_err(failed)?;
        if is_due { self.erase_old_pages().await } else { Ok(()) }
    }
}

/// Returns each sandbox's masks.
async fn seal_variables(tx: &mut Transaction) -> Result<HashMap<SandboxId, Masks>> {
    let rows: Vec<(SandboxId, String)> =
        tx.all(sql!("SELECT id, env_json FROM sandboxes WHERE desired_state <> 'deleted'")).await?;
    let mut masks = HashMap::new();
    for (id, json) in rows {
        let variables: Variables = serde_json::from_str(&json)?;
        let sealed = sandboxes::sealed_variables(tx, &id, &variables)?;
        tx.run(sql!("UPDATE sandboxes SET sealed_env = $1 WHERE id = $2", sealed, &id)).await?;
        // A folder whose vault key was lost must still open.
        let secrets = vault::held_by(tx, &id).await.unwrap_or_default();
        let credentials = masked_values::credentials_among(&variables, &secrets);
        masked_values::add(tx, &id, &credentials).await?;
        masks.insert(id, Masks::new(credentials));
    }
    Ok(masks)
}

/// Masks the timeline of format 2 as if it had been written today.
async fn mask_events(tx: &mut Transaction, masks: &HashMap<SandboxId, Masks>) -> Result<()> {
    let (mut after, patterns_only) = (0, Masks::default());
    loop {
        let select = "SELECT id, sandbox_id, detail, output FROM events WHERE id > $1 ORDER BY id LIMIT $2";
        let batch: Vec<(i64, Option<SandboxId>, String, Option<String>)> =
            tx.all(sql!(select, after, EVENTS_PER_BATCH)).await?;
        let Some((last, ..)) = batch.last() else { return Ok(()) };
        after = *last;
        for (id, sandbox, detail, output) in batch {
            let masks = sandbox.and_then(|sandbox| masks.get(&sandbox)).unwrap_or(&patterns_only);
            let masked = (masks.apply(&detail), output.as_deref().map(|output| masks.apply(output)));
            if masked != (detail, output) {
                tx.run(sql!(
                    "UPDATE events SET detail = $1, output = $2 WHERE id = $3",
                    masked.0,
                    masked.1,
                    id
                ))
                .await?;
            }
        }
    }
}

/// In format 2, a pattern that starts with `#` fitted no command. Now it is a comment, which would leave its
/// rule without a pattern.
async fn comment_out_empty_rules(tx: &mut Transaction) -> Result<()> {
    let migrated = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["allow" | "ask" | "deny", "command", pattern, ..] if pattern.starts_with('#') => format!("# {line}"),
        _ => line.to_owned(),
    };
    for table in ["orgs", "api_keys"] {
        let rows: Vec<(String, String)> =
            tx.all(sql!(["SELECT id, tool_rules FROM ", table, " WHERE tool_rules LIKE '%#%'"])).await?;
        for (id, rules) in rows {
            let rules = rules.lines().map(migrated).collect::<Vec<_>>().join("\n");
            tx.run(sql!(["UPDATE ", table, " SET tool_rules = $1 WHERE id = $2"], rules, id)).await?;
        }
    }
    Ok(())
}
