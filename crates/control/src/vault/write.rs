//! Setting, importing and deleting entries. No error here repeats any part of a value.

use base64::{Engine, engine::general_purpose::STANDARD};
use pols_api::{
    EmptyValues, ErrorCode, HostPattern, ImportSecrets, SecretAccess, SecretId, SecretKind, SetSecret,
    Timestamp, VaultEntry, limits,
};

use super::entry::{self, EntryRow, deleting, setting};
use crate::{
    Actor, Control, Error, Result,
    access::Operation,
    secrets,
    store::{Transaction, join_words, run_each},
    team::members,
    validate::{self, quoted},
};

const MAX_NAME_BYTES: usize = 128;
const MAX_HOSTS: usize = 32;

impl Control {
    /// Running sandboxes that have the entry get its new value at once, for what they start next.
    pub async fn set_secret(
        &self,
        actor: &Actor,
        id_or_name: &str,
        request: SetSecret,
    ) -> Result<VaultEntry> {
        Operation::SetOwnSecret.check(actor, None)?;
        let mut transaction = self.store.begin().await?;
        let before = meant(&mut transaction, actor, id_or_name, request.access).await?;
        let overwritten = before.as_ref().map(|entry| deleting(entry.is_personal()));
        let entry = self.store_secret(&mut transaction, actor, id_or_name, before, request).await?;
        let actor = &actor.amounting_to(overwritten).about(in_words(&entry));
        self.permit(actor, setting(entry.is_personal()))?.commit(transaction, told(&entry)).await?;
        Ok(entry.seen_by(actor))
    }

    /// Returns the entries that it set.
    pub async fn import_secrets(&self, actor: &Actor, request: ImportSecrets) -> Result<Vec<VaultEntry>> {
        Operation::SetOwnSecret.check(actor, None)?;
        if !(1..=limits::SECRETS_PER_ORG).contains(&request.values.len()) {
            return Err(Error::invalid(format!(
                "An import must set from 1 to {} variables.",
                limits::SECRETS_PER_ORG
            )));
        }
        let (mut transaction, mut entries) = (self.store.begin().await?, Vec::new());
        let mut overwritten = Vec::new();
        for (name, value) in request.values {
            validate::variable_name(&name)?;
            let before = meant(&mut transaction, actor, &name, request.access).await?;
            if let Some(before) = &before {
                let loses_value = value.0.is_empty()
                    && !self.keyring.unseal(before.id.as_str(), &before.sealed_value)?.is_empty();
                match request.empty.filter(|_| loses_value) {
                    Some(EmptyValues::Skip) => continue,
                    None if loses_value => {
                        return Err(Error::conflict(format!(
                            "{name} is empty in the import, and has a value in the vault. Nothing was imported. \
                             Choose what such a line does: set `empty`, or --empty, to skip or overwrite."
                        )));
                    }
                    _ => overwritten.push((in_words(before), deleting(before.is_personal()))),
                }
            }
            let set = SetSecret { value: Some(value), access: request.access, ..SetSecret::default() };
            let entry = self.store_secret(&mut transaction, actor, &name, before, set).await?;
            if entry.kind == SecretKind::File {
                return Err(Error::conflict(format!(
                    "{name} is a file in the vault. Delete it, or take it out of the import."
                )));
            }
            entries.push(entry);
        }
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let (mut objects, mut effects): (Vec<_>, Vec<_>) = overwritten.into_iter().unzip();
        if objects.is_empty() {
            objects = entries.iter().map(in_words).collect();
        }
        effects.dedup();
        let actor = &actor.amounting_to(effects).about(objects.join(", "));
        let permit = self.permit(actor, setting(entries.iter().all(EntryRow::is_personal)))?;
        let mut names: Vec<_> = entries.iter().map(told).collect();
        names.dedup();
        permit.commit(transaction, &format!("{} ({} in all)", names.join(", "), entries.len())).await?;
        Ok(entries.into_iter().map(|entry| entry.seen_by(actor)).collect())
    }

    /// It is withdrawn from the sandboxes that have it. Programs that have read it keep what they read.
    pub async fn delete_secret(&self, actor: &Actor, id_or_name: &str) -> Result<()> {
        self.permit(actor, Operation::ListSecrets)?;
        let mut transaction = self.store.begin().await?;
        let entry = entry::find(&mut *transaction, actor, id_or_name).await?;
        let actor = &actor.about(in_words(&entry));
        let permit = self.permit(actor, deleting(entry.is_personal()))?;
        run_each(&mut transaction, &["DELETE FROM vault_entries WHERE id = $1"], &[entry.id.as_str()])
            .await?;
        permit.commit(transaction, told(&entry)).await
    }

    async fn store_secret(
        &self,
        transaction: &mut Transaction,
        actor: &Actor,
        id_or_name: &str,
        before: Option<EntryRow>,
        request: SetSecret,
    ) -> Result<EntryRow> {
        let access = request.access.or(before.as_ref().map(|entry| entry.access)).unwrap_or_default();
        let personal = access == SecretAccess::Personal;
        setting(personal).check(actor, None)?;
        let kind = request.kind.or(before.as_ref().map(|entry| entry.kind));
        let kind = kind.unwrap_or(match (&request.path, &request.hosts) {
            (Some(_), _) => SecretKind::File,
            (None, Some(hosts)) if !hosts.is_empty() => SecretKind::Bound,
            (None, _) => SecretKind::Env,
        });
        let name = before.as_ref().map_or(id_or_name, |entry| &entry.name);
        let kept_path =
            before.as_ref().filter(|entry| entry.kind == kind).and_then(|entry| entry.path.clone());
        let path = request.path.or(kept_path).filter(|path| !path.is_empty());
        check_shape(name, kind, path.as_deref())?;
        let kept_hosts = before.as_ref().filter(|entry| entry.kind == kind).map(|entry| entry.hosts.clone());
        let hosts =
            request.hosts.as_deref().map(joined_hosts).transpose()?.or(kept_hosts).unwrap_or_default();
        if hosts.is_empty() == (kind == SecretKind::Bound) {
            return Err(Error::invalid(
                "An entry of kind bound needs at least one host, and no other kind has any.",
            ));
        }

        let id = before
            .as_ref()
            .map_or(secrets::random().map(SecretId::from_entropy), |entry| Ok(entry.id.clone()))?;
        let sealed = match (request.value, &before) {
            (Some(value), _) => {
                self.keyring.seal(id.as_str(), &checked_value(name, kind, value.0, request.base64)?)?
            }
            (None, Some(entry)) if (entry.kind, &entry.path, &entry.hosts) == (kind, &path, &hosts) => {
                entry.sealed_value.clone()
            }
            (None, Some(_)) => {
                return Err(Error::invalid(
                    "Changing an entry's kind, path or hosts needs its value again. Give it.",
                ));
            }
            (None, None) => return Err(Error::invalid("A new entry needs a value. Give one.")),
        };
        sqlx::query(
            "INSERT INTO vault_entries (id, org_id, owner_id, name, kind, path, access, sealed_value, changed_by, changed_at, hosts)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
             ON CONFLICT (id) DO UPDATE SET kind = $5, path = $6, access = $7, sealed_value = $8, changed_by = $9, changed_at = $10,
                                            hosts = $11",
        )
        .bind(id.as_str())
        .bind(actor.org.as_str())
        .bind(personal.then(|| actor.user.id.as_str()))
        .bind(name)
        .bind(kind.as_str())
        .bind(path)
        .bind(access.as_str())
        .bind(sealed)
        .bind(actor.user.id.as_str())
        .bind(Timestamp::now().millis())
        .bind(hosts)
        .execute(&mut **transaction)
        .await?;

        let allowed =
            if access == SecretAccess::Restricted { request.allowed_users } else { Some(Vec::new()) };
        if let Some(allowed) = allowed {
            run_each(transaction, &["DELETE FROM vault_users WHERE entry_id = $1"], &[id.as_str()]).await?;
            for user in allowed {
                if members::role_of(&mut **transaction, &actor.org, &user).await?.is_none() {
                    return Err(Error::invalid(format!(
                        "The org has no member {user}. The Team page lists them."
                    )));
                }
                let insert =
                    ["INSERT INTO vault_users (entry_id, user_id) VALUES ($1, $2) ON CONFLICT DO NOTHING"];
                run_each(transaction, &insert, &[id.as_str(), user.as_str()]).await?;
            }
        }
        let count = sqlx::query_scalar::<_, u32>("SELECT COUNT(*) FROM vault_entries WHERE org_id = $1")
            .bind(actor.org.as_str());
        if count.fetch_one(&mut **transaction).await? as usize > limits::SECRETS_PER_ORG {
            let detail =
                format!("An org's vault holds {} entries. Delete some first.", limits::SECRETS_PER_ORG);
            return Err(Error::new(ErrorCode::LimitExceeded, detail));
        }
        entry::find(&mut **transaction, actor, id.as_str()).await
    }
}

/// The entry that a request changes, or `None` if it makes a new one.
async fn meant(
    transaction: &mut Transaction,
    actor: &Actor,
    id_or_name: &str,
    access: Option<SecretAccess>,
) -> Result<Option<EntryRow>> {
    let fits = |entry: &EntryRow| {
        access.is_none_or(|access| (access == SecretAccess::Personal) == entry.is_personal())
    };
    if id_or_name.parse::<SecretId>().is_ok() {
        let entry = entry::find(&mut **transaction, actor, id_or_name).await?;
        if !fits(&entry) {
            return Err(Error::conflict(
                "An entry cannot pass between a person and the org. Make a new one with its value.",
            ));
        }
        return Ok(Some(entry));
    }
    let named = entry::visible(&mut **transaction, &actor.org, &actor.user.id, Some(id_or_name)).await?;
    // Who cannot manage the org's entry of this name gets one of their own.
    Ok(named.into_iter().find(|entry| {
        fits(entry) && (access.is_some() || setting(entry.is_personal()).check(actor, None).is_ok())
    }))
}

/// What the org's timeline may say of an entry.
fn told(entry: &EntryRow) -> &str {
    if entry.is_personal() { "a personal entry" } else { &entry.name }
}

/// For whoever is asked to approve a change.
fn in_words(entry: &EntryRow) -> String {
    format!("the {} secret {}", if entry.is_personal() { "personal" } else { "org's" }, entry.name)
}

fn check_shape(name: &str, kind: SecretKind, path: Option<&str>) -> Result<()> {
    let is_file_name = !name.starts_with(['.', '-'])
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b));
    if kind != SecretKind::File {
        validate::variable_name(name)?;
    }
    if name.is_empty() || name.len() > MAX_NAME_BYTES || !is_file_name {
        let rule =
            format!("Use up to {MAX_NAME_BYTES} letters, digits, underscores, and inner dots and dashes");
        return Err(Error::invalid(format!("{} cannot name a vault entry. {rule}.", quoted(name))));
    }
    let Some(path) = path else { return Ok(()) };
    if kind != SecretKind::File {
        return Err(Error::invalid(
            "Only an entry of kind file has a path. Leave it out, or choose that kind.",
        ));
    }
    let is_plain = |rest: &str| {
        rest.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.contains(char::is_control))
    };
    if !path.strip_prefix("~/").or(path.strip_prefix('/')).is_some_and(is_plain) {
        return Err(Error::invalid(format!(
            "{} is not a file's whole path. Give one such as ~/.ssh/id_ed25519.",
            quoted(path)
        )));
    }
    validate::path("The path", path)
}

fn joined_hosts(hosts: &[String]) -> Result<String> {
    if hosts.len() > MAX_HOSTS {
        return Err(Error::invalid(format!(
            "An entry can be bound to {MAX_HOSTS} hosts. Use a wildcard such as *.example.com."
        )));
    }
    let parse = |host: &String| {
        host.trim().parse::<HostPattern>().map_err(|error| Error::invalid(format!("The host {error}.")))
    };
    Ok(join_words(&hosts.iter().map(parse).collect::<Result<Vec<_>>>()?))
}

fn checked_value(name: &str, kind: SecretKind, value: String, base64: bool) -> Result<Vec<u8>> {
    let bytes = if base64 {
        STANDARD.decode(value).map_err(|_| Error::invalid("The value is not valid base64."))?
    } else {
        value.into_bytes()
    };
    if bytes.len() > limits::SECRET_BYTES {
        return Err(Error::new(
            ErrorCode::TooLarge,
            format!("The value of {name} is over the limit of {} KiB.", limits::SECRET_BYTES >> 10),
        ));
    }
    if kind != SecretKind::File && (bytes.contains(&0) || std::str::from_utf8(&bytes).is_err()) {
        return Err(Error::invalid(format!(
            "The value of {name} is not text, which a variable must be. Store it with kind file."
        )));
    }
    if kind == SecretKind::Bound && (bytes.is_empty() || bytes.iter().any(u8::is_ascii_control)) {
        return Err(Error::invalid(format!(
            "The value of {name} goes into an HTTP header, so it must be one line of text."
        )));
    }
    Ok(bytes)
}
