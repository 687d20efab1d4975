//! An entry's row, and who may see, use and manage it.

use pols_api::{
    HostPattern, OrgId, Person, Role, SecretAccess, SecretId, SecretKind, Timestamp, UserId, VaultEntry,
};
use sqlx::{AssertSqlSafe, FromRow, SqliteExecutor};

use crate::{Actor, Control, Error, Result, access::Operation, store::split_words, validate::quoted};

pub(super) const SELECT: &str = "
    SELECT e.*, u.name AS changed_by_name,
           (SELECT json_group_array(json_object('id', a.id, 'name', a.name))
            FROM vault_users vu JOIN users a ON a.id = vu.user_id WHERE vu.entry_id = e.id) AS allowed_json,
           (SELECT string_agg(s.name, ',') FROM held_secrets ss JOIN sandboxes s ON s.id = ss.sandbox_id
            WHERE ss.entry_id = e.id AND s.desired_state <> 'deleted') AS sandbox_names
    FROM vault_entries e JOIN users u ON u.id = e.changed_by";

#[derive(FromRow)]
pub(super) struct EntryRow {
    #[sqlx(try_from = "String")]
    pub id: SecretId,
    pub owner_id: Option<String>,
    pub name: String,
    #[sqlx(try_from = "String")]
    pub kind: SecretKind,
    pub path: Option<String>,
    pub hosts: String,
    #[sqlx(try_from = "String")]
    pub access: SecretAccess,
    pub sealed_value: String,
    #[sqlx(try_from = "String")]
    changed_by: UserId,
    changed_by_name: String,
    #[sqlx(try_from = "i64")]
    changed_at: Timestamp,
    allowed_json: String,
    sandbox_names: Option<String>,
}

impl EntryRow {
    pub fn is_personal(&self) -> bool {
        self.owner_id.is_some()
    }

    pub fn is_usable_by(&self, user: &UserId, role: Role) -> bool {
        role >= Role::Member
            && match self.access {
                SecretAccess::Personal => self.owner_id.as_deref() == Some(user.as_str()),
                SecretAccess::Members => true,
                SecretAccess::Restricted => {
                    role >= Role::Admin || self.allowed_users().iter().any(|allowed| allowed.id == *user)
                }
            }
    }

    pub fn seen_by(self, actor: &Actor) -> VaultEntry {
        VaultEntry {
            can_use: self.is_usable_by(&actor.user.id, actor.role),
            can_manage: setting(self.is_personal()).check(actor, None).is_ok(),
            allowed_users: self.allowed_users(),
            sandboxes: self.sandbox_names.as_deref().map(split_words).unwrap_or_default(),
            id: self.id,
            name: self.name,
            kind: self.kind,
            path: self.path,
            hosts: split_words::<HostPattern>(&self.hosts).iter().map(ToString::to_string).collect(),
            access: self.access,
            changed_by: Person { id: self.changed_by, name: self.changed_by_name },
            changed_at: self.changed_at,
        }
    }

    fn allowed_users(&self) -> Vec<Person> {
        serde_json::from_str(&self.allowed_json).unwrap_or_default()
    }
}

pub(super) fn setting(personal: bool) -> Operation {
    if personal { Operation::SetOwnSecret } else { Operation::SetOrgSecret }
}

pub(super) fn deleting(personal: bool) -> Operation {
    if personal { Operation::DeleteOwnSecret } else { Operation::DeleteOrgSecret }
}

impl Control {
    /// The org's entries and the actor's own, by name. Nobody sees another's personal entries.
    pub async fn list_secrets(&self, actor: &Actor) -> Result<Vec<VaultEntry>> {
        self.permit(actor, Operation::ListSecrets)?;
        let rows = visible(self.store.read(), &actor.org, &actor.user.id, None).await?;
        Ok(rows.into_iter().map(|row| row.seen_by(actor)).collect())
    }
}

/// Where a person's entry and the org's share a name, the person's comes first.
pub(super) async fn visible(
    database: impl SqliteExecutor<'_>,
    org: &OrgId,
    user: &UserId,
    id_or_name: Option<&str>,
) -> Result<Vec<EntryRow>> {
    let sql = format!(
        "{SELECT} WHERE e.org_id = $1 AND COALESCE(e.owner_id, $2) = $2 AND ($3 IS NULL OR $3 IN (e.id, e.name))
         ORDER BY e.name, e.owner_id NULLS LAST"
    );
    Ok(sqlx::query_as(AssertSqlSafe(sql))
        .bind(org.as_str())
        .bind(user.as_str())
        .bind(id_or_name)
        .fetch_all(database)
        .await?)
}

pub(super) async fn find(
    database: impl SqliteExecutor<'_>,
    actor: &Actor,
    id_or_name: &str,
) -> Result<EntryRow> {
    let found = visible(database, &actor.org, &actor.user.id, Some(id_or_name)).await?.into_iter().next();
    found.ok_or_else(|| {
        Error::not_found(format!(
            "There is no vault entry {}. `pols vault ls` lists them.",
            quoted(id_or_name)
        ))
    })
}
