//! The vault: what it holds, and never a value.

mod access;
mod dialogs;
mod functions;
mod import;
mod value;

use functions::{Vault, vault_page};
use leptos::prelude::*;
use pols_api::{Change, Role, SecretKind, VaultEntry};

use super::use_query_value;
use crate::{load::load, paths, ui::*};

/// Up to this many are taken in at a glance.
const SEARCHABLE_ENTRIES: usize = 10;

#[component]
pub fn VaultPage() -> impl IntoView {
    let [search, cursor] = ["search", "cursor"].map(use_query_value);
    load(
        move || vault_page(search.get(), cursor.get()),
        |change| matches!(change, Change::Vault | Change::Sandbox { .. }),
        move |vault| page(vault, search, cursor),
    )
}

fn page(vault: ReadSignal<Vault>, search: Memo<String>, cursor: Memo<String>) -> AnyView {
    const COLUMNS: &[(&str, &str)] = &[
        ("Name", ""),
        ("Who may use it", "w-1/5 @max-2xl:hidden"),
        ("Used by", "w-1/5 @max-2xl:hidden"),
        ("Changed", "w-40 @max-2xl:hidden"),
        (" Actions", "w-10"),
    ];
    let is_empty = move || vault.read().names.is_empty();
    let shows_none = move || vault.read().entries.is_empty();
    let is_searchable = move || vault.read().names.len() > SEARCHABLE_ENTRIES || !search.read().is_empty();
    let search_form = || {
        view! { <FilterForm path=paths::VAULT names=&["search"] label="Search the vault" placeholder="Search by name" /> }.into_any()
    };
    let no_match = || {
        view! {
            <EmptyState icon="icon-[search]" title="No entry matches" text="Try another part of its name.">
                <LinkButton href=paths::VAULT>"Show all"</LinkButton>
            </EmptyState>
        }
        .into_any()
    };
    let pages = move || {
        let first = paths::with_query(paths::VAULT, &[("search", &search.read())]);
        let next =
            vault.read().next_cursor.as_ref().map(|next| paths::with_query(&first, &[("cursor", next)]));
        pager((!cursor.read().is_empty()).then_some(first), next)
    };
    let unavailable =
        Signal::derive(move || (vault.read().role < Role::Member).then_some("Viewers cannot add entries."));
    let none = move || {
        view! {
            <EmptyState
                icon="icon-[key-round]"
                title="The vault is empty"
                text="Store an API key, a token or a key file once, and attach it to each sandbox that needs it."
            >
                <Button opens=dialogs::ADD unavailable>"Add your first entry"</Button>
            </EmptyState>
        }
        .into_any()
    };
    let rows = each(
        vault,
        |vault| &vault.entries,
        |entry| entry.id.to_string(),
        move |first| {
            let entry =
                follow(vault, first, |vault, first| vault.entries.iter().find(|entry| entry.id == first.id));
            row(vault, entry)
        },
    );
    view! {
        <div class="page">
            <PageHeader title="Vault" about="Secrets for sandboxes. A value can be replaced, but is never shown again.">
                <span class="needs-script flex">
                    <Button icon="icon-[file-input]" opens=import::DIALOG palette="Import a .env file" unavailable>"Import .env"</Button>
                </span>
                <Button kind=Kind::Primary icon="icon-[plus]" opens=dialogs::ADD palette="New vault entry" unavailable>"New entry"</Button>
            </PageHeader>
            {when(is_searchable, search_form)}
            <div class="card">
                <table class="table" aria-label="Vault entries" hidden=shows_none>{table_head(COLUMNS)} <tbody>{rows}</tbody></table>
                {when(is_empty, none)}
                {when(move || shows_none() && !is_empty(), no_match)}
            </div>
            {pages}
            {dialogs::add(vault)}
            {import::dialog(vault)}
        </div>
    }
    .into_any()
}

fn row(vault: ReadSignal<Vault>, entry: Memo<VaultEntry>) -> AnyView {
    let name = entry.read_untracked().name.clone();
    let kind = move || {
        let entry = entry.read();
        let (symbol, text) = match (entry.kind, &entry.path) {
            (SecretKind::Env, _) => ("icon-[variable]", "Variable".to_owned()),
            (SecretKind::File, Some(path)) => ("icon-[file-key]", format!("File at {path}")),
            (SecretKind::File, None) => ("icon-[file-key]", "File in /run/pols-guest/secrets".to_owned()),
            (SecretKind::Bound, _) => ("icon-[shield-check]", format!("Bound to {}", entry.hosts.join(", "))),
        };
        view! { <span class="flex h-4 items-center">{icon(symbol)}</span> <span>{text}</span> }
    };
    let users = move || access::summary(&entry.read());
    let sandboxes = move || {
        let link = |name: String| {
            let href = paths::sandbox(&name);
            view! { <a class="leading-6 hover:underline" href=href>{name}</a> }
        };
        let names = entry.read().sandboxes.clone();
        if names.is_empty() { no_figure() } else { names.into_iter().map(link).collect_view().into_any() }
    };
    let changed_by = move || entry.read().changed_by.name.clone();
    let changed_at = move || relative_time(entry.read().changed_at);
    view! {
        <tr>
            <td class="py-2! wrap-anywhere">
                <p class="font-mono text-[0.8125rem]/6 font-medium">{name}</p>
                <p class="flex gap-1.5 text-xs text-muted">{kind}</p>
                <div class="mt-1.5 @2xl:hidden">
                    {users}
                    <p class="flex flex-wrap items-baseline gap-x-2 text-xs" hidden=move || entry.read().sandboxes.is_empty()>
                        <span class="text-muted">"Used by"</span>
                        {sandboxes}
                    </p>
                    <p class="text-xs text-muted">"Changed by " {changed_by} " " {changed_at}</p>
                </div>
            </td>
            <td class="wrap-anywhere @max-2xl:hidden">{users}</td>
            <td class="wrap-anywhere @max-2xl:hidden"><div class="flex flex-wrap gap-x-4">{sandboxes}</div></td>
            <td class="wrap-anywhere @max-2xl:hidden">
                <p>{changed_at}</p>
                <p class="text-xs text-muted">{changed_by}</p>
            </td>
            <td class="pl-0!">{dialogs::actions(vault, entry)}</td>
        </tr>
    }
    .into_any()
}
