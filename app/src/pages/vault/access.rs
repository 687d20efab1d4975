//! Who may use an entry: in words, and as fields.

use leptos::prelude::*;
use pols_api::{Person, Role, SecretAccess, VaultEntry};

use super::functions::{ALLOW, Vault};
use crate::ui::*;

const LABEL: &str = "Who may use it";

pub fn summary(entry: &VaultEntry) -> AnyView {
    let names: Vec<_> = entry.allowed_users.iter().map(|person| person.name.as_str()).collect();
    let (symbol, text) = match entry.access {
        SecretAccess::Personal => ("icon-[user]", "Only you".to_owned()),
        SecretAccess::Members => ("icon-[users]", "All members".to_owned()),
        SecretAccess::Restricted if names.is_empty() => ("icon-[lock]", "Admins".to_owned()),
        SecretAccess::Restricted => ("icon-[lock]", format!("Admins, {}", names.join(", "))),
    };
    view! {
        <p class="flex gap-1.5"><span class="flex h-5 items-center text-muted">{icon(symbol)}</span> <span>{text}</span></p>
        <p class="text-xs text-muted" hidden=entry.can_use>"You may not use it."</p>
    }
    .into_any()
}

fn choice(access: SecretAccess) -> Choice {
    let (title, detail) = match access {
        SecretAccess::Personal => ("Only me", "Nobody else can attach or change it."),
        SecretAccess::Members => ("All members", "It is the organization's, and admins manage it."),
        SecretAccess::Restricted => ("Restricted", "Admins, and the members whom they name."),
    };
    Choice::new(access.as_str(), title, detail)
}

/// For new entries. Only admins have a choice.
pub fn new_choices(vault: ReadSignal<Vault>) -> AnyView {
    let is_admin = move || vault.read().role >= Role::Admin;
    let fields = move || {
        if is_admin() {
            let choices: Vec<_> = SecretAccess::ALL.iter().copied().map(choice).collect();
            return view! { <Choices label=LABEL name="access" choices value="personal" /> }.into_any();
        }
        view! {
            {hidden("access", SecretAccess::Personal)}
            <Notice>"Only you may use what you store. Admins add entries for the organization."</Notice>
        }
        .into_any()
    };
    keyed(move || is_admin().to_string(), fields)
}

/// Only admins have a choice.
pub fn import_choices(vault: ReadSignal<Vault>) -> AnyView {
    let fields = || {
        let unchanged =
            Choice::new("", "As it is", "An entry keeps its access, and a new one is yours alone.");
        let choices = [unchanged].into_iter().chain(SecretAccess::ALL.iter().copied().map(choice)).collect();
        view! { <Choices label=LABEL name="access" choices value="" /> }.into_any()
    };
    when(move || vault.read().role >= Role::Admin, fields)
}

/// For an entry of the org.
pub fn org_choices(value: SecretAccess) -> AnyView {
    let choices = vec![choice(SecretAccess::Members), choice(SecretAccess::Restricted)];
    view! { <Choices label=LABEL name="access" choices value=value.as_str() /> }.into_any()
}

/// Shown while its form says "Restricted".
pub fn members(vault: ReadSignal<Vault>, allowed: Vec<Person>) -> AnyView {
    let checkbox = move |Person { id, name }: &Person| {
        let (field, name) = (format!("{ALLOW}{id}"), name.clone());
        let checked = kept(&field).map_or(allowed.iter().any(|person| person.id == *id), |on| on == "true");
        view! {
            <label class="flex min-h-8 items-center gap-2 wrap-anywhere">
                <input type="checkbox" name=field value="true" checked=checked />
                {name}
            </label>
        }
        .into_any()
    };
    view! {
        <fieldset class="field [form:not(:has([value=restricted]:checked))_&]:hidden">
            <legend>"Members who may use it"</legend>
            <div class="grid gap-x-4 sm:grid-cols-2">
                {each(vault, |vault| &vault.members, |person| person.id.to_string(), checkbox)}
            </div>
            <p hidden=move || !vault.read().members.is_empty()>"Nobody has the role Member yet, so only admins may."</p>
        </fieldset>
    }
    .into_any()
}
