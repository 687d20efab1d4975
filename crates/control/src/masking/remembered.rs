//! The credentials that a sandbox was given. A program or a file can keep one after it is replaced, so
//! they are stored, sealed, for as long as the disk or a copy of it.

use pols_api::SandboxId;
use sqlx::SqliteExecutor;

use super::Credential;
use crate::{
    Result,
    keyring::Keyring,
    secrets::{Purpose, Signer},
    store::{Transaction, run_each},
};

/// For each sandbox. Past either, the oldest are forgotten; present values are masked regardless.
const MAX_VALUES: u32 = 1000;
const MAX_SEALED_BYTES: u32 = 2 << 20;

/// Newest first, without any whose key was lost.
pub(super) async fn of(
    database: impl SqliteExecutor<'_>,
    keyring: &Keyring,
    sandbox: &SandboxId,
) -> Result<Vec<Credential>> {
    let query = sqlx::query_as(
        "SELECT digest, name, sealed_value FROM masked_values WHERE disk_id = $1 ORDER BY serial DESC",
    );
    let rows: Vec<(String, String, String)> = query.bind(sandbox.as_str()).fetch_all(database).await?;
    let unsealed = |(digest, name, sealed): (String, String, String)| {
        let value = keyring.try_unseal(&digest, &sealed)?;
        Some(Credential { name, value: String::from_utf8_lossy(&value).into_owned() })
    };
    Ok(rows.into_iter().filter_map(unsealed).collect())
}

pub(crate) async fn add(
    transaction: &mut Transaction,
    keyring: &Keyring,
    signer: &Signer,
    sandbox: &SandboxId,
    credentials: &[Credential],
) -> Result<()> {
    let insert = ["INSERT INTO masked_values (disk_id, digest, name, sealed_value) VALUES ($1, $2, $3, $4)
                   ON CONFLICT DO NOTHING"];
    for Credential { name, value } in credentials {
        let digest = signer.sign(Purpose::MaskedValue, value);
        let sealed = keyring.seal(&digest, value.as_bytes())?;
        run_each(transaction, &insert, &[sandbox.as_str(), &digest, name, &sealed]).await?;
    }
    let forget_oldest = sqlx::query(
        "DELETE FROM masked_values WHERE serial IN (
             SELECT serial FROM (
                 SELECT serial, COUNT(*) OVER newest AS place, SUM(length(sealed_value)) OVER newest AS bytes
                 FROM masked_values WHERE disk_id = $1 WINDOW newest AS (ORDER BY serial DESC)
             ) WHERE place > $2 OR bytes > $3
         )",
    );
    forget_oldest
        .bind(sandbox.as_str())
        .bind(MAX_VALUES)
        .bind(MAX_SEALED_BYTES)
        .execute(&mut **transaction)
        .await?;
    Ok(())
}

/// For a fork, a template, or a sandbox that starts from one.
pub(crate) async fn copy(transaction: &mut Transaction, from_id: &str, to_id: &str) -> Result<()> {
    let copy = [
        "INSERT INTO masked_values (disk_id, digest, name, sealed_value)
                 SELECT $2, digest, name, sealed_value FROM masked_values WHERE disk_id = $1 ORDER BY serial",
    ];
    run_each(transaction, &copy, &[from_id, to_id]).await
}

pub(crate) async fn erase(transaction: &mut Transaction, disk_id: &str) -> Result<()> {
    run_each(transaction, &["DELETE FROM masked_values WHERE disk_id = $1"], &[disk_id]).await
}
