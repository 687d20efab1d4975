//! Adding an entry, and what can be done to one.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{SecretAccess, SecretKind, VaultEntry};

use super::{
    access,
    functions::{AddSecret, DeleteSecret, ReplaceSecret, SetSecretAccess, Vault},
    value,
};
use crate::ui::*;

pub const ADD: &str = "new-entry";
/// Classes for the fields of one kind, which then follow the choice without any script.
const FOR_FILE: &str = "[form:not(:has([value=file]:checked))_&]:hidden";
const FOR_BOUND: &str = "[form:not(:has([value=bound]:checked))_&]:hidden";

pub fn add(vault: ReadSignal<Vault>) -> AnyView {
    let choices = vec![
        Choice::new("env", "Variable", "Set for every command, terminal and SSH login."),
        Choice::new("file", "File", "Kept in the sandbox's memory, never on its disk."),
        Choice::new("bound", "Bound to hosts", "The sandbox sees only a placeholder."),
    ];
    view! {
        <FormDialog id=ADD title="New entry" action=AddSecret::PATH confirm="Add entry">
            <Field label="Name" name="name" placeholder="GITHUB_TOKEN" mono=true required=true autofocus=true />
            <Choices label="Kind" name="kind" choices value="env" />
            <div class=FOR_FILE>{path_field(String::new())}</div>
            <div class=FOR_BOUND>{hosts_field(String::new())}</div>
            {value::fields(FOR_FILE)}
            {access::new_choices(vault)}
            {access::members(vault, Vec::new())}
        </FormDialog>
    }
    .into_any()
}

fn path_field(value: String) -> AnyView {
    let hint = "Optional. Without one, it is in /run/pols-guest/secrets under its name.";
    view! { <Field label="Path" name="path" value placeholder="~/.ssh/id_ed25519" hint mono=true /> }
        .into_any()
}

fn hosts_field(value: String) -> AnyView {
    let hint =
        "HTTPS requests to these get the value in their headers. A host that echoes headers reveals it.";
    view! { <Field label="Hosts" name="hosts" value placeholder="github.com, *.github.com" hint mono=true /> }
        .into_any()
}

pub fn actions(vault: ReadSignal<Vault>, entry: Memo<VaultEntry>) -> AnyView {
    let VaultEntry { id, name, access, .. } = entry.get_untracked();
    let is_personal = access == SecretAccess::Personal;
    let refusal = if is_personal {
        "Viewers cannot change entries."
    } else {
        "Only an admin can change the organization's entries."
    };
    let unavailable = Signal::derive(move || (!entry.read().can_manage).then_some(refusal));
    // Whoever sees a personal entry owns it, and may delete it in any role.
    let cannot_delete = Signal::derive(move || unavailable.get().filter(|_| !is_personal));
    let cannot_share = Signal::derive(move || {
        if is_personal {
            Some("A personal entry stays yours. An admin can add one for the organization.")
        } else {
            unavailable.get()
        }
    });
    let [menu, replaces, shares, deletes] =
        ["menu", "replace", "access", "delete"].map(|what| format!("{what}-{id}"));
    let dialogs = move || (replace(entry), (!is_personal).then(|| change_access(vault, entry))).into_any();
    view! {
        <Menu id=menu label=format!("Actions for {name}")>
            <Button kind=Kind::MenuItem icon="icon-[pencil]" opens=replaces unavailable>"Replace value"</Button>
            <Button kind=Kind::MenuItem icon="icon-[users]" opens=shares unavailable=cannot_share>"Change who may use it"</Button>
            <Button kind=Kind::DangerMenuItem icon="icon-[trash-2]" opens=deletes unavailable=cannot_delete>"Delete"</Button>
        </Menu>
        {when(move || entry.read().can_manage, dialogs)}
        {when(move || cannot_delete.get().is_none(), move || delete(entry))}
    }
    .into_any()
}

/// Fields that start again from the entry whenever it changes.
fn current(
    entry: Memo<VaultEntry>,
    fields: impl Fn(VaultEntry) -> AnyView + Send + Sync + 'static,
) -> AnyView {
    keyed(move || entry.read().changed_at.millis().to_string(), move || fields(entry.get_untracked()))
}

fn replace(entry: Memo<VaultEntry>) -> AnyView {
    let VaultEntry { id, name, .. } = entry.get_untracked();
    let dialog = format!("replace-{id}");
    let fields = |VaultEntry { kind, path, hosts, .. }| {
        let (upload_class, place, effect) = match kind {
            SecretKind::Env => {
                ("hidden", None, "Running sandboxes get it at once, for the programs that they start next.")
            }
            SecretKind::File => {
                ("", Some(path_field(path.unwrap_or_default())), "Running sandboxes get it at once.")
            }
            SecretKind::Bound => {
                ("hidden", Some(hosts_field(hosts.join(", "))), "It applies from the next request.")
            }
        };
        view! { {value::fields(upload_class)} {place} <p class="text-muted">{effect}</p> }.into_any()
    };
    view! {
        <FormDialog id=dialog title=format!("Replace {name}") action=ReplaceSecret::PATH confirm="Replace">
            {hidden("entry", id)}
            {current(entry, fields)}
        </FormDialog>
    }
    .into_any()
}

fn change_access(vault: ReadSignal<Vault>, entry: Memo<VaultEntry>) -> AnyView {
    let VaultEntry { id, name, .. } = entry.get_untracked();
    let dialog = format!("access-{id}");
    let fields = move |entry: VaultEntry| {
        (access::org_choices(entry.access), access::members(vault, entry.allowed_users)).into_any()
    };
    view! {
        <FormDialog id=dialog title=format!("Access to {name}") action=SetSecretAccess::PATH confirm="Save">
            {hidden("entry", id)}
            {current(entry, fields)}
            <p class="text-muted">"It is withdrawn from the sandboxes of anyone who may no longer use it."</p>
        </FormDialog>
    }
    .into_any()
}

fn delete(entry: Memo<VaultEntry>) -> AnyView {
    let VaultEntry { id, name, .. } = entry.get_untracked();
    let dialog = format!("delete-{id}");
    let losers = move || match entry.read().sandboxes.join(", ") {
        names if names.is_empty() => "No sandbox has it.".to_owned(),
        names => {
            format!("It is withdrawn at once from {names}. Programs that have read it keep what they read.")
        }
    };
    view! {
        <FormDialog id=dialog title=format!("Delete {name}?") action=DeleteSecret::PATH confirm="Delete entry" kind=Kind::Danger>
            {hidden("entry", id)}
            <p class="wrap-anywhere">{losers} " This cannot be undone."</p>
        </FormDialog>
    }
    .into_any()
}
