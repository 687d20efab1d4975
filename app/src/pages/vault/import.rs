//! A `.env` file is read in the browser, so nothing leaves it until its names have been shown.

use leptos::{ev::Event, html, prelude::*, server_fn::ServerFn};
use pols_api::{
    EmptyValues, SecretAccess, SecretKind,
    dotenv::{self, References},
};

use super::{
    access,
    functions::{ImportSecrets, Named, VALUE, Vault},
    value::{Source, TextOrFile},
};
use crate::{browser, format, ui::*};

pub const DIALOG: &str = "import-env";
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Default, PartialEq)]
struct Chosen {
    access: Option<SecretAccess>,
    references: Option<References>,
    empty: Option<EmptyValues>,
}

/// Each variable's name, and whether its value is empty.
type Names = Vec<(String, bool)>;

fn meant<'a>(vault: &'a Vault, name: &str, chosen: Chosen) -> Option<&'a Named> {
    vault
        .names
        .iter()
        .find(|entry| entry.name == name && entry.access.is_set_at(chosen.access, entry.can_manage))
}

/// With the browser's own decoder, since a library's tables would be in the download of every page.
fn decode(file: &[u8]) -> String {
    let decoder = web_sys::TextDecoder::new_with_label(dotenv::encoding(file));
    decoder.and_then(|decoder| decoder.decode_with_u8_array(file)).unwrap_or_default()
}

pub fn dialog(vault: ReadSignal<Vault>) -> AnyView {
    let (file, chosen) = (RwSignal::new(Vec::new()), RwSignal::new(Chosen::default()));
    let names = RwSignal::new(Ok::<Names, String>(Vec::new()));
    // The first line that refers to a variable, in words.
    let reference = RwSignal::new(None::<String>);
    let variables = NodeRef::<html::Input>::new();
    Effect::new(move || {
        let (file, references) = (file.read(), chosen.read().references);
        let read = if file.len() > MOST_BYTES {
            Err(format!("This is over {} MiB. Import it in parts.", MOST_BYTES >> 20))
        } else {
            let text = decode(&file);
            let ambiguous = dotenv::parse(&text, References::Refuse).err().filter(|error| error.is_reference);
            reference.set(ambiguous.map(|error| error.to_string()));
            dotenv::parse(&text, references.unwrap_or(References::Keep)).map_err(|error| error.to_string())
        };
        if let Some(field) = variables.get_untracked() {
            let json = read.as_ref().ok().and_then(|values| serde_json::to_string(values).ok());
            field.set_value(&json.unwrap_or_default());
        }
        names.set(
            read.map(|values| values.into_iter().map(|(name, value)| (name, value.is_empty())).collect()),
        );
    });
    let on_change = Callback::new(move |source| {
        file.set(match source {
            Source::Typed(text) => text.into_bytes(),
            Source::File(bytes) => bytes,
        })
    });
    let choose = move |event: Event| {
        let field: web_sys::HtmlInputElement = event_target(&event);
        chosen.update(|chosen| match (field.name().as_str(), field.value().as_str()) {
            ("access", value) => chosen.access = value.parse().ok(),
            ("empty", value) => chosen.empty = value.parse().ok(),
            (_, value) => {
                chosen.references =
                    Some(if value == "expand" { References::Expand } else { References::Keep })
            }
        });
    };
    let closed = move |_: Event| {
        file.set(Vec::new());
        chosen.set(Chosen::default());
    };
    let empties_an_entry = move || {
        let is_emptied = |(name, is_empty): &(String, bool)| {
            *is_empty && meant(&vault.read(), name, chosen.get()).is_some()
        };
        names.read().iter().flatten().any(is_emptied)
    };
    let unavailable = Signal::derive(move || match &*names.read() {
        Err(_) => Some("Correct the file first."),
        Ok(names) if names.is_empty() => Some("Paste or choose a file that sets a variable."),
        _ if reference.read().is_some() && chosen.read().references.is_none() => {
            Some("Choose what a reference means.")
        }
        _ => (empties_an_entry() && chosen.read().empty.is_none())
            .then_some("Choose what an empty value does."),
    });
    let outcome = move || match names.get() {
        Ok(names) if names.is_empty() => ().into_any(),
        Ok(names) => preview(&vault.read(), names, chosen.get()),
        Err(reason) => view! { <Notice tone=Tone::Bad>{reason} " Nothing is imported."</Notice> }.into_any(),
    };
    let references = vec![
        Choice::new("expand", "Expand it", "Put in the value from an earlier line."),
        Choice::new("keep", "Keep it", "Store the text as it is written."),
    ];
    let empties = vec![
        Choice::new("skip", "Skip it", "The vault keeps its value."),
        Choice::new("overwrite", "Overwrite", "The entry becomes empty."),
    ];
    let on_done = Callback::new(|_| browser::close_dialog(DIALOG));
    view! {
        <Dialog id=DIALOG title="Import a .env file" on:close=closed>
            <Form action=ImportSecrets::PATH name="import-env-form" on_done>
                <div class="dialog-body">
                    <TextOrFile label="Paste its contents" placeholder="NAME=value" limit=MOST_BYTES on_change />
                    <input name=VALUE autocomplete="off" hidden node_ref=variables />
                    {outcome}
                    <div class="grid gap-2" hidden=move || reference.read().is_none() on:change=choose>
                        <Notice tone=Tone::Warn>{move || reference.get()}</Notice>
                        <Choices label="A reference such as ${NAME}" name="references" choices=references value="" />
                    </div>
                    <div hidden=move || !empties_an_entry() on:change=choose>
                        <Choices label="An empty value for an entry that the vault has" name="empty" choices=empties value="" />
                    </div>
                    <div class="empty:hidden" on:change=choose>{access::import_choices(vault)}</div>
                </div>
                <div class="dialog-actions">
                    <FormError />
                    <Button closes=DIALOG>"Cancel"</Button>
                    <Button kind=Kind::Primary submit=true unavailable>"Import"</Button>
                </div>
            </Form>
        </Dialog>
    }
    .into_any()
}

fn preview(vault: &Vault, names: Names, chosen: Chosen) -> AnyView {
    let title = format!("{} to import", format::count(names.len(), "variable", "variables"));
    let line = |(name, is_empty): (String, bool)| {
        let is_shadowed = vault.names.iter().any(|entry| entry.name == name);
        let (tone, effect) = match meant(vault, &name, chosen) {
            None if is_shadowed => (Tone::Warn, "A second entry: sandboxes keep the first"),
            None => (Tone::Good, "New"),
            Some(entry) if entry.kind == SecretKind::File => (Tone::Bad, "Taken by a file"),
            Some(_) if is_empty && chosen.empty == Some(EmptyValues::Skip) => (Tone::Neutral, "Skipped"),
            Some(_) if is_empty => (Tone::Bad, "Empties the value"),
            Some(entry) if chosen.access.is_some_and(|access| access != entry.access) => {
                (Tone::Warn, "Replaces value and access")
            }
            Some(_) => (Tone::Warn, "Replaces value"),
        };
        view! {
            <li class="flex items-center justify-between gap-3 px-3 py-1.5">
                <span class="font-mono text-xs wrap-anywhere">{name}</span>
                <Badge tone>{effect}</Badge>
            </li>
        }
    };
    let lines = names.into_iter().map(line).collect_view();
    view! {
        <div>
            <p class="mb-1.5 font-medium" role="status">{title}</p>
            <ul class="max-h-48 divide-y overflow-y-auto rounded-lg border" aria-label="Preview" tabindex="0">{lines}</ul>
        </div>
    }
    .into_any()
}
