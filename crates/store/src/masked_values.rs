//! The credentials that a sandbox was given. A program or a file can keep one after it is replaced, so
//! they are stored, sealed, for as long as the disk or a copy of it.

use pols_api::{SandboxId, SecretKind};
use pols_masking::Credential;

use crate::{Db, Result, Transaction, sandboxes::Variables, tokens::Purpose, vault::Secret};

/// For each sandbox. Past either, the oldest are forgotten; present values are masked regardless.
const MAX_VALUES: u32 = 1000;
const MAX_SEALED_BYTES: u32 = 2 << 20;

/// A variable counts if its name or value looks like a credential. A vault entry counts unless it is
/// plainly a setting.
pub fn credentials_among(variables: &Variables, secrets: &[Secret]) -> Vec<Credential> {
    let held = secrets.iter().filter_map(|Secret { name, kind, value, .. }| {
        let credential =
            Credential { name: name.clone(), value: String::from_utf8_lossy(value).into_owned() };
        (*kind != SecretKind::Env || !credential.is_plain_setting()).then_some(credential)
    });
    held.chain(Credential::among(variables)).collect()
}

/// Newest first, without any whose key was lost.
pub async fn list(db: &mut Db, sandbox: &SandboxId) -> Result<Vec<Credential>> {
    let select =
        "SELECT digest, name, sealed_value FROM masked_values WHERE disk_id = $1 ORDER BY serial DESC";
    let rows = db.all(sql!(select, sandbox)).await?;
    let unsealed = |(digest, name, sealed): (String, String, String)| {
        let value = db.store.keyring().try_unseal(&digest, &sealed)?;
        Some(Credential { name, value: String::from_utf8_lossy(&value).into_owned() })
    };
    Ok(rows.into_iter().filter_map(unsealed).collect())
}

/// Does nothing once the sandbox's deletion is wanted.
pub async fn add(tx: &mut Transaction, sandbox: &SandboxId, credentials: &[Credential]) -> Result<()> {
    let insert = "INSERT INTO masked_values (disk_id, digest, name, sealed_value)
                  SELECT id, $2, $3, $4 FROM sandboxes WHERE id = $1 AND desired_state <> 'deleted' ON CONFLICT DO NOTHING";
    for Credential { name, value } in credentials {
        let digest = tx.store.signer().sign(Purpose::MaskedValue, value);
        let sealed = tx.store.keyring().seal(&digest, value.as_bytes())?;
        tx.run(sql!(insert, sandbox, digest, name, sealed)).await?;
    }
    let forget_oldest = "
        DELETE FROM masked_values WHERE serial IN (
            SELECT serial FROM (
                SELECT serial, COUNT(*) OVER newest AS place, SUM(length(sealed_value)) OVER newest AS bytes
                FROM masked_values WHERE disk_id = $1 WINDOW newest AS (ORDER BY serial DESC)
            ) WHERE place > $2 OR bytes > $3
        )";
    tx.run(sql!(forget_oldest, sandbox, MAX_VALUES, MAX_SEALED_BYTES)).await.map(drop)
}

/// For a fork, a template, or a sandbox that starts from one.
pub(crate) async fn copy(tx: &mut Transaction, from_id: &str, to_id: &str) -> Result<()> {
    let copy = "INSERT INTO masked_values (disk_id, digest, name, sealed_value)
                SELECT $2, digest, name, sealed_value FROM masked_values WHERE disk_id = $1 ORDER BY serial";
    tx.run(sql!(copy, from_id, to_id)).await.map(drop)
}

pub(crate) async fn erase(tx: &mut Transaction, disk_id: &str) -> Result<()> {
    tx.run(sql!("DELETE FROM masked_values WHERE disk_id = $1", disk_id)).await.map(drop)
}
