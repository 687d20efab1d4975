//! Seals everything again under a new key.

use sqlx::AssertSqlSafe;

use crate::{Error, Result, Store, Transaction, events, events::NewEvent};

const ROWS_PER_BATCH: u32 = 500;

/// A column that holds sealed values.
struct Sealed {
    table: &'static str,
    /// The column that each value is bound to.
    context: &'static str,
    column: &'static str,
    filter: &'static str,
    /// Nobody can replace these after the loss of a key, so they do not hold up a rotation.
    may_be_lost: bool,
}

#[rustfmt::skip]
const SEALED: [Sealed; 15] = [
    Sealed { table: "agent_inputs", context: "kind", column: "sealed_text", filter: "TRUE", may_be_lost: true },
    Sealed { table: "commands", context: "id", column: "sealed_command", filter: "TRUE", may_be_lost: true },
    Sealed { table: "commands", context: "id", column: "sealed_stdout", filter: "TRUE", may_be_lost: true },
    Sealed { table: "commands", context: "id", column: "sealed_stderr", filter: "TRUE", may_be_lost: true },
    Sealed { table: "sandboxes", context: "id", column: "sealed_env", filter: "TRUE", may_be_lost: true },
    Sealed { table: "services", context: "name", column: "sealed_program", filter: "TRUE", may_be_lost: true },
    Sealed { table: "masked_values", context: "digest", column: "sealed_value", filter: "TRUE", may_be_lost: true },
    Sealed { table: "restricted_texts", context: "event_id", column: "sealed_text", filter: "TRUE", may_be_lost: true },
    Sealed { table: "approvals", context: "id", column: "sealed_arguments", filter: "TRUE", may_be_lost: true },
    Sealed { table: "approvals", context: "id", column: "sealed_command", filter: "TRUE", may_be_lost: true },
    Sealed { table: "approvals", context: "id", column: "sealed_rehearsal", filter: "TRUE", may_be_lost: true },
    Sealed { table: "vault_entries", context: "id", column: "sealed_value", filter: "TRUE", may_be_lost: false },
    Sealed { table: "users", context: "id", column: "totp_secret", filter: "TRUE", may_be_lost: false },
    Sealed { table: "orgs", context: "id", column: "webhook_secret", filter: "TRUE", may_be_lost: false },
    Sealed { table: "settings", context: "name", column: "value", filter: "name = 'sso_client_secret'", may_be_lost: false },
];

impl Store {
    /// Commits `event` with the new values, and retires the old keys. At every step the file has each key
    /// that the database needs, so a crash loses nothing. It ends even if the caller hangs up.
    pub async fn rotate_key(&self, event: NewEvent) -> Result<()> {
        let store = self.clone();
        let rotation = tokio::spawn(async move {
            let _alone = store.keyring().rotating.lock().await;
            let mut tx = store.begin().await?;
            store.keyring().add_key()?;
            for place in &SEALED {
                reseal(&mut tx, place).await?;
            }
            events::insert(&mut tx, &event).await?;
            tx.commit().await?;
            store.keyring().retire_old_keys()?;
            store.erase_old_pages().await
        });
        rotation.await.map_err(Error::failed)?
    }
}

async fn reseal(tx: &mut Transaction, place: &Sealed) -> Result<()> {
    let Sealed { table, context, column, filter, may_be_lost } = *place;
    let mut after = 0;
    loop {
        let select = format!(
            "SELECT rowid, CAST({context} AS TEXT), {column} FROM {table}
             WHERE {column} IS NOT NULL AND {filter} AND rowid > $1 ORDER BY rowid LIMIT {ROWS_PER_BATCH}"
        );
        let batch: Vec<(i64, String, String)> = tx.all(sql!(AssertSqlSafe(select), after)).await?;
        if batch.is_empty() {
            return Ok(());
        }
        for (row, context, sealed) in batch {
            after = row;
            let resealed = match tx.store.keyring().unseal(&context, &sealed) {
                Err(_) if may_be_lost => continue,
                value => tx.store.keyring().seal(&context, &value?)?,
            };
            tx.run(sql!(["UPDATE ", table, " SET ", column, " = $1 WHERE rowid = $2"], resealed, row))
                .await?;
        }
    }
}
