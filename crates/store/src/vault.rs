//! The vault's entries, and which sandboxes have them. Each function takes a fixed number of statements,
//! however many entries it is given.

use std::collections::BTreeSet;

use pols_api::{
    HostPattern, OrgId, Person, SandboxId, SecretAccess, SecretId, SecretKind, Timestamp, UserId,
};
use serde_json::json;
use sqlx::{FromRow, types::Json};

use crate::{
    Db, Result, Store, Transaction,
    sql::{CommaList, comma_list},
    tokens,
};

const SELECT: &str = "
    SELECT e.*, u.name AS changed_by_name,
        (SELECT json_group_array(json_object('id', a.id, 'name', a.name))
         FROM vault_users vu JOIN users a ON a.id = vu.user_id WHERE vu.entry_id = e.id) AS allowed_users,
        (SELECT COALESCE(string_agg(s.name, ','), '') FROM held_secrets ss JOIN sandboxes s ON s.id = ss.sandbox_id
         WHERE ss.entry_id = e.id AND s.desired_state <> 'deleted') AS sandbox_names
    FROM vault_entries e JOIN users u ON u.id = e.changed_by";

#[derive(Clone, FromRow)]
pub struct EntryRow {
    pub id: SecretId,
    pub name: String,
    pub kind: SecretKind,
    pub path: Option<String>,
    #[sqlx(try_from = "CommaList<HostPattern>")]
    pub hosts: Vec<HostPattern>,
    pub access: SecretAccess,
    sealed_value: String,
    pub changed_by: UserId,
    pub changed_by_name: String,
    pub changed_at: Timestamp,
    #[sqlx(json)]
    pub allowed_users: Vec<Person>,
    #[sqlx(try_from = "CommaList<String>")]
    pub sandbox_names: Vec<String>,
}

impl EntryRow {
    pub fn is_personal(&self) -> bool {
        self.access == SecretAccess::Personal
    }

    pub fn value(&self, store: &Store) -> Result<Vec<u8>> {
        store.keyring().unseal(self.id.as_str(), &self.sealed_value)
    }
}

/// A new entry, or the new form of one.
pub struct EntryWrite {
    pub id: SecretId,
    pub name: String,
    pub kind: SecretKind,
    pub path: Option<String>,
    pub hosts: Vec<HostPattern>,
    pub access: SecretAccess,
    /// `None` keeps the value that it has.
    pub value: Option<Vec<u8>>,
}

/// An entry on its way into a sandbox.
#[derive(Clone, PartialEq)]
pub struct Secret {
    pub name: String,
    pub kind: SecretKind,
    pub path: Option<String>,
    pub hosts: Vec<HostPattern>,
    /// What the sandbox sees of a bound entry. It outlasts a change of value, and tells nothing of it.
    pub placeholder: String,
    pub value: Vec<u8>,
}

/// The org's entries and the person's own, by name: all of them, or those with these ids or names. Where the
/// person's entry and the org's share a name, the person's comes first.
pub async fn visible(
    db: &mut Db,
    org: &OrgId,
    user: &UserId,
    ids_or_names: Option<&[&str]>,
) -> Result<Vec<EntryRow>> {
    let condition = "
        WHERE e.org_id = $1 AND COALESCE(e.owner_id, $2) = $2
            AND ($3 IS NULL OR e.id IN (SELECT value FROM json_each($3)) OR e.name IN (SELECT value FROM json_each($3)))
        ORDER BY e.name, e.owner_id NULLS LAST";
    db.all(sql!([SELECT, condition], org, user, ids_or_names.map(Json))).await
}

pub async fn count(db: &mut Db, org: &OrgId) -> Result<u32> {
    db.value(sql!("SELECT COUNT(*) FROM vault_entries WHERE org_id = $1", org)).await
}

/// A personal entry is `user`'s. An entry that is not restricted loses its list of users.
pub async fn upsert(tx: &mut Transaction, org: &OrgId, user: &UserId, entries: &[EntryWrite]) -> Result<()> {
    let row = |entry: &EntryWrite| {
        let sealed = entry
            .value
            .as_ref()
            .map(|value| tx.store.keyring().seal(entry.id.as_str(), value))
            .transpose()?;
        Ok(json!([
            entry.id,
            entry.name,
            entry.kind,
            entry.path,
            comma_list(&entry.hosts),
            entry.access,
            sealed
        ]))
    };
    let rows = entries.iter().map(row).collect::<Result<Vec<_>>>()?;
    let upsert = "
        INSERT INTO vault_entries (id, name, kind, path, hosts, access, sealed_value, org_id, owner_id, changed_by, changed_at)
        SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5,
            COALESCE(value ->> 6, (SELECT e.sealed_value FROM vault_entries e WHERE e.id = value ->> 0)),
            $1, CASE value ->> 5 WHEN 'personal' THEN $2 END, $2, $3
        FROM json_each($4) WHERE TRUE
        ON CONFLICT (id) DO UPDATE SET kind = excluded.kind, path = excluded.path, hosts = excluded.hosts,
            access = excluded.access, sealed_value = excluded.sealed_value, changed_by = $2, changed_at = $3";
    tx.run(sql!(upsert, org, user, Timestamp::now(), Json(rows))).await?;
    let delete = "DELETE FROM vault_users WHERE entry_id IN (SELECT id FROM vault_entries WHERE org_id = $1 AND access <> 'restricted')";
    tx.run(sql!(delete, org)).await.map(drop)
}

pub async fn set_allowed_users(tx: &mut Transaction, id: &SecretId, users: &BTreeSet<UserId>) -> Result<()> {
    tx.run(sql!("DELETE FROM vault_users WHERE entry_id = $1", id)).await?;
    tx.run(sql!(
        "INSERT INTO vault_users (entry_id, user_id) SELECT $1, value FROM json_each($2)",
        id,
        Json(users)
    ))
    .await
    .map(drop)
}

pub async fn delete(tx: &mut Transaction, id: &SecretId) -> Result<()> {
    tx.run(sql!("DELETE FROM vault_entries WHERE id = $1", id)).await.map(drop)
}

pub async fn attach(tx: &mut Transaction, sandbox: &SandboxId, entries: &[&SecretId]) -> Result<()> {
    let insert = "INSERT INTO sandbox_secrets (sandbox_id, entry_id) SELECT $1, value FROM json_each($2)";
    tx.run(sql!(insert, sandbox, Json(entries))).await.map(drop)
}

/// False if the sandbox has no entry of this name or id.
pub async fn detach(tx: &mut Transaction, sandbox: &SandboxId, id_or_name: &str) -> Result<bool> {
    let delete = "DELETE FROM sandbox_secrets
                  WHERE sandbox_id = $1 AND EXISTS (SELECT 1 FROM vault_entries e WHERE e.id = entry_id AND $2 IN (e.id, e.name))";
    Ok(tx.run(sql!(delete, sandbox, id_or_name)).await? > 0)
}

/// All of them, whoever may see or use each.
pub async fn attached_to(db: &mut Db, sandbox: &SandboxId) -> Result<Vec<EntryRow>> {
    db.all(sql!(
        [SELECT, " WHERE e.id IN (SELECT entry_id FROM sandbox_secrets WHERE sandbox_id = $1)"],
        sandbox
    ))
    .await
}

/// Also those that the sandbox's owner may no longer use.
pub async fn attached_ids(db: &mut Db, sandbox: &SandboxId) -> Result<Vec<String>> {
    db.values(sql!("SELECT entry_id FROM sandbox_secrets WHERE sandbox_id = $1", sandbox)).await
}

/// The attached entries that the sandbox's owner may still use, by name.
pub async fn held_by(db: &mut Db, sandbox: &SandboxId) -> Result<Vec<Secret>> {
    #[derive(FromRow)]
    struct Held {
        id: String,
        name: String,
        kind: SecretKind,
        path: Option<String>,
        hosts: CommaList<HostPattern>,
        sealed_value: String,
    }
    let select = "SELECT e.* FROM held_secrets held JOIN vault_entries e ON e.id = held.entry_id
                  WHERE held.sandbox_id = $1 ORDER BY e.name";
    let rows: Vec<Held> = db.all(sql!(select, sandbox)).await?;
    let secret = |row: Held| {
        Ok(Secret {
            placeholder: format!("pols-bound-{:.32}", tokens::hash(&row.id)),
            value: db.store.keyring().unseal(&row.id, &row.sealed_value)?,
            name: row.name,
            kind: row.kind,
            path: row.path,
            hosts: row.hosts.0,
        })
    };
    rows.into_iter().map(secret).collect()
}
