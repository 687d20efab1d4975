//! Turns a request into the entries to store, or refuses it. No error here repeats any part of a value.

use base64::{Engine, engine::general_purpose::STANDARD};
use pols_api::{
    EmptyValues, ErrorCode, HostPattern, ImportSecrets, SecretAccess, SecretId, SecretKind, SetSecret,
    limits, text::quoted,
};
use pols_store::{
    Store, tokens,
    vault::{EntryRow, EntryWrite},
};

use crate::{
    Actor, Error, Result, validate,
    vault::entry::{Named, setting},
};

const MAX_NAME_BYTES: usize = 128;
const MAX_HOSTS: usize = 32;

#[derive(Default)]
pub(super) struct Plan {
    pub writes: Vec<EntryWrite>,
    /// The places in `writes` of those that change an entry which exists.
    pub overwrites: Vec<usize>,
}

impl Plan {
    pub fn for_one(named: &Named, actor: &Actor, id_or_name: &str, request: &SetSecret) -> Result<Self> {
        let before = find_target(named, actor, id_or_name, request.access)?;
        let mut plan = Self::default();
        plan.add(actor, id_or_name, before, request)?;
        Ok(plan)
    }

    pub fn for_import(
        database: &Store,
        named: &Named,
        actor: &Actor,
        request: &ImportSecrets,
    ) -> Result<Self> {
        let mut plan = Self::default();
        for (name, value) in &request.values {
            validate::variable_name(name)?;
            let before = find_target(named, actor, name, request.access)?;
            if let Some(before) = before.filter(|_| value.0.is_empty())
                && !before.value(database)?.is_empty()
            {
                match request.empty {
                    Some(EmptyValues::Skip) => continue,
                    Some(EmptyValues::Overwrite) => {}
                    None => {
                        return Err(Error::conflict(format!(
                            "{name} is empty in the import, and has a value in the vault. Nothing was imported. \
                             Choose what such a line does: set `empty`, or --empty, to skip or overwrite."
                        )));
                    }
                }
            }
            if before.is_some_and(|entry| entry.kind == SecretKind::File) {
                return Err(Error::conflict(format!(
                    "{name} is a file in the vault. Delete it, or take it out of the import."
                )));
            }
            plan.add(
                actor,
                name,
                before,
                &SetSecret { value: Some(value.clone()), access: request.access, ..SetSecret::default() },
            )?;
        }
        Ok(plan)
    }

    fn add(
        &mut self,
        actor: &Actor,
        id_or_name: &str,
        before: Option<&EntryRow>,
        request: &SetSecret,
    ) -> Result<()> {
        let access = request.access.or(before.map(|entry| entry.access)).unwrap_or_default();
        setting(access == SecretAccess::Personal).check(actor, None)?;
        let kind = request.kind.or(before.map(|entry| entry.kind)).unwrap_or(
            match (&request.path, &request.hosts) {
                (Some(_), _) => SecretKind::File,
                (None, Some(hosts)) if !hosts.is_empty() => SecretKind::Bound,
                (None, _) => SecretKind::Env,
            },
        );
        let name = before.map_or(id_or_name, |entry| &entry.name);
        let same_kind = before.filter(|entry| entry.kind == kind);
        let path = request
            .path
            .clone()
            .or(same_kind.and_then(|entry| entry.path.clone()))
            .filter(|path| !path.is_empty());
        check_shape(name, kind, path.as_deref())?;
        let hosts = request.hosts.as_deref().map(checked_hosts).transpose()?;
        let hosts = hosts.or(same_kind.map(|entry| entry.hosts.clone())).unwrap_or_default();
        if hosts.is_empty() == (kind == SecretKind::Bound) {
            return Err(Error::invalid(
                "An entry of kind bound needs at least one host, and no other kind has any.",
            ));
        }
        let value = match (&request.value, before) {
            (Some(value), _) => Some(checked_value(name, kind, value.0.clone(), request.base64)?),
            (None, Some(entry)) if (entry.kind, &entry.path, &entry.hosts) == (kind, &path, &hosts) => None,
            (None, Some(_)) => {
                return Err(Error::invalid(
                    "Changing an entry's kind, path or hosts needs its value again. Give it.",
                ));
            }
            (None, None) => return Err(Error::invalid("A new entry needs a value. Give one.")),
        };
        self.overwrites.extend(before.map(|_| self.writes.len()));
        let id = before.map_or_else(|| SecretId::from_entropy(tokens::random()), |entry| entry.id.clone());
        self.writes.push(EntryWrite { id, name: name.to_owned(), kind, path, hosts, access, value });
        Ok(())
    }
}

/// The entry that a request changes, or `None` if it makes a new one.
fn find_target<'a>(
    named: &'a Named,
    actor: &Actor,
    id_or_name: &str,
    access: Option<SecretAccess>,
) -> Result<Option<&'a EntryRow>> {
    let fits = |entry: &EntryRow| {
        access.is_none_or(|access| (access == SecretAccess::Personal) == entry.is_personal())
    };
    if id_or_name.parse::<SecretId>().is_ok() {
        let entry = named.first(id_or_name)?;
        if !fits(entry) {
            return Err(Error::conflict(
                "An entry cannot pass between a person and the org. Make a new one with its value.",
            ));
        }
        return Ok(Some(entry));
    }
    // Who cannot manage the org's entry of this name gets one of their own.
    let may_change =
        |entry: &EntryRow| access.is_some() || setting(entry.is_personal()).check(actor, None).is_ok();
    Ok(named.all(id_or_name).iter().find(|entry| fits(entry) && may_change(entry)))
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

fn checked_hosts(hosts: &[String]) -> Result<Vec<HostPattern>> {
    if hosts.len() > MAX_HOSTS {
        return Err(Error::invalid(format!(
            "An entry can be bound to {MAX_HOSTS} hosts. Use a wildcard such as *.example.com."
        )));
    }
    let parse = |host: &String| {
        host.trim().parse::<HostPattern>().map_err(|error| Error::invalid(format!("The host {error}.")))
    };
    hosts.iter().map(parse).collect()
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
