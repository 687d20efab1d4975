//! Values arrive in fields with `hidden` in their names, which a refused form never fills in again.

use leptos::{prelude::*, server_fn::codec::Json};
#[cfg(feature = "ssr")]
use pols_api::SetSecret;
use pols_api::{Person, Role, SecretAccess, SecretKind, VaultEntry};
use serde::{Deserialize, Serialize};

#[cfg(feature = "ssr")]
use crate::server;
use crate::{error::Error, ui::*};

pub const VALUE: &str = "hidden_value";
/// A file's content in base64, in place of a typed value.
pub const UPLOAD: &str = "hidden_file";
/// Followed by a person's id, it names the field that says whether they may use a restricted entry.
pub const ALLOW: &str = "allow-";
#[cfg(feature = "ssr")]
const ACCESS: &str = "personal, members or restricted";

/// What an import would meet under a name.
#[derive(Serialize, Deserialize)]
pub struct Named {
    pub name: String,
    pub kind: SecretKind,
    pub access: SecretAccess,
    pub can_manage: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Vault {
    /// One page of those that match the search.
    pub entries: Vec<VaultEntry>,
    pub next_cursor: Option<String>,
    /// Of all entries, for the preview of an import.
    pub names: Vec<Named>,
    pub role: Role,
    /// Those whom a restricted entry can name: admins may always use it, and viewers never.
    pub members: Vec<Person>,
}

#[server(prefix = "/fn", endpoint = "vault_page", input = Json)]
pub async fn vault_page(
    #[server(default)] search: String,
    #[server(default)] cursor: String,
) -> Result<Vault, Error> {
    const PAGE_ENTRIES: usize = 50;
    server::run(|control, actor| async move {
        let members = control.team.list_members(&actor).await?.into_iter();
        let mut entries = control.vault.list_secrets(&actor).await?;
        let named = |entry: &VaultEntry| Named {
            name: entry.name.clone(),
            kind: entry.kind,
            access: entry.access,
            can_manage: entry.can_manage,
        };
        let names = entries.iter().map(named).collect();
        let (search, skipped) = (search.trim().to_lowercase(), cursor.parse().unwrap_or(0));
        entries.retain(|entry| entry.name.to_lowercase().contains(&search));
        let next = Some(PAGE_ENTRIES.saturating_add(skipped)).filter(|next| *next < entries.len());
        Ok(Vault {
            entries: entries.into_iter().skip(skipped).take(PAGE_ENTRIES).collect(),
            next_cursor: next.map(|next| next.to_string()),
            names,
            role: control.accounts.identity(&actor).await?.role,
            members: members.filter(|member| member.role == Role::Member).map(|member| member.user).collect(),
        })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "add_secret")]
pub async fn add_secret(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, mut fields| async move {
        let kind: SecretKind = fields.parse("kind", "env, file or bound")?;
        // The form hides the fields of other kinds, but still sends them.
        fields.0.retain(|name, _| match name.as_str() {
            "path" | UPLOAD => kind == SecretKind::File,
            "hosts" => kind == SecretKind::Bound,
            _ => true,
        });
        let (name, access) = (fields.text("name").trim(), access(&fields)?);
        let is_taken = |entry: &VaultEntry| {
            (entry.name == name && entry.is_set_at(Some(access))) || entry.id.as_str() == name
        };
        if control.vault.list_secrets(&actor).await?.iter().any(is_taken) {
            return Err(pols_control::Error::invalid(format!(
                "The vault already has {name}. Replace its value, or choose another name."
            )));
        }
        let allowed_users = Some(allowed_users(&fields));
        let request =
            SetSecret { kind: Some(kind), access: Some(access), allowed_users, ..content(&fields)? };
        let entry = control.vault.set_secret(&actor, name, request).await?;
        Ok(Done::saying(format!("Added {}. Attach it when you create or fork a sandbox.", entry.name)))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "replace_secret")]
pub async fn replace_secret(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let entry = control.vault.set_secret(&actor, entry_id(&fields)?.as_str(), content(&fields)?).await?;
        Ok(Done::saying(format!("Replaced the value of {}.", entry.name)))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "set_secret_access")]
pub async fn set_secret_access(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let (access, allowed_users) = (Some(access(&fields)?), Some(allowed_users(&fields)));
        let request = SetSecret { access, allowed_users, ..SetSecret::default() };
        let entry = control.vault.set_secret(&actor, entry_id(&fields)?.as_str(), request).await?;
        Ok(Done::saying(format!("Changed who may use {}.", entry.name)))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "delete_secret")]
pub async fn delete_secret(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        control.vault.delete_secret(&actor, entry_id(&fields)?.as_str()).await?;
        Ok(Done::saying("Deleted the entry."))
    })
    .await
}

/// Takes the variables that the page read and previewed, as a JSON object.
#[server(prefix = "/fn", endpoint = "import_secrets")]
pub async fn import_secrets(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    server::submit(fields, |control, actor, fields| async move {
        let values = serde_json::from_str(fields.text(VALUE)).map_err(|_| {
            pols_control::Error::invalid("There is nothing to import. Paste or choose a .env file.")
        })?;
        let request = pols_api::ImportSecrets {
            values,
            access: fields.optional("access", ACCESS)?,
            empty: fields.optional("empty", "skip or overwrite")?,
        };
        let count = control.vault.import_secrets(&actor, request).await?.len();
        Ok(Done::saying(format!("Imported {}.", crate::format::count(count, "variable", "variables"))))
    })
    .await
}

#[cfg(feature = "ssr")]
fn entry_id(fields: &Fields) -> Result<pols_api::SecretId, pols_api::Problem> {
    fields.parse("entry", "the id of a vault entry")
}

#[cfg(feature = "ssr")]
fn access(fields: &Fields) -> Result<SecretAccess, pols_api::Problem> {
    fields.parse("access", ACCESS)
}

#[cfg(feature = "ssr")]
fn allowed_users(fields: &Fields) -> Vec<pols_api::UserId> {
    fields.0.keys().filter_map(|name| name.strip_prefix(ALLOW)?.parse().ok()).collect()
}

/// The value, with the path or the hosts if the form has them.
#[cfg(feature = "ssr")]
fn content(fields: &Fields) -> pols_control::Result<SetSecret> {
    let upload = fields.filled(UPLOAD);
    let base64 = upload.is_some();
    // A browser that posts the form itself turns each line end into CRLF.
    let typed = fields.text(VALUE).replace("\r\n", "\n");
    // A file keeps its last line end, without which ssh refuses a key.
    let is_file = fields.0.contains_key("path");
    let value =
        upload.unwrap_or_else(|| if is_file { &typed } else { pols_api::pasted_value(&typed) }.to_owned());
    if value.is_empty() {
        return Err(pols_control::Error::invalid("The value is empty. Type or paste one."));
    }
    let words = |text: &String| text.replace(',', " ").split_whitespace().map(str::to_owned).collect();
    Ok(SetSecret {
        value: Some(pols_api::Hidden(value)),
        base64,
        path: fields.0.get("path").map(|path| path.trim().to_owned()),
        hosts: fields.0.get("hosts").map(words),
        ..SetSecret::default()
    })
}
