//! Labels as they are shown, typed and filtered by.

use leptos::prelude::*;
use leptos_router::hooks::use_location;
use pols_api::{Labels, Selector};
use web_sys::HtmlInputElement;

use super::{Button, EmptyState, FilterForm, FormDialog, Kind, LinkButton, TextArea, hidden, icon, seen};
use crate::paths;

/// Each leads to the list at `path`, filtered by it.
pub fn label_links(labels: &Labels, path: &'static str) -> AnyView {
    let link = |(key, value): (&String, &String)| {
        let selector = Selector::new([(key.clone(), value.clone())].into()).map(String::from);
        let href = paths::with_query(path, &[("label", &selector.unwrap_or_default())]);
        let text = format!("{key}={value}");
        let title = text.clone();
        view! {
            <a class="max-w-56 truncate rounded-sm border bg-subtle px-1.5 font-mono text-xs/5.5 font-normal text-muted hover:text-ink" href=href title=title>
                {text}
            </a>
        }
    };
    let links = labels.iter().map(link).collect_view();
    (!labels.is_empty())
        .then(|| view! { <span class="flex min-w-0 flex-wrap gap-1">{links}</span> })
        .into_any()
}

pub fn labels_field(labels: &Labels) -> AnyView {
    let value: String = labels.iter().map(|(key, value)| format!("{key}={value}\n")).collect();
    view! { <TextArea label="Labels" name="labels" value placeholder="job=42" hint="One on each line. Lists, events and usage can be filtered by them." /> }
        .into_any()
}

/// The field `label` of a [`FilterForm`](super::FilterForm), which waits until it holds whole labels.
pub fn label_filter() -> AnyView {
    let check = |event| {
        let input: HtmlInputElement = event_target(&event);
        input.set_custom_validity(&selector(&input.value()).err().unwrap_or_default());
    };
    view! {
        <div class="relative flex items-center sm:w-48">
            {icon("icon-[tag] pointer-events-none absolute left-2.5 text-faint")}
            <input
                class="input pl-8 invalid:border-warn"
                name="label"
                value=paths::query_value(&use_location().search.read_untracked(), "label")
                aria-label="Filter by label"
                placeholder="Label: job=42"
                autocomplete="off"
                autocapitalize="none"
                spellcheck="false"
                on:input=check
            />
        </div>
    }
    .into_any()
}

fn selector(text: &str) -> Result<Option<Selector>, String> {
    (!text.trim().is_empty()).then(|| text.parse()).transpose()
}

/// What was typed into a [`label_filter`].
#[cfg(feature = "ssr")]
pub fn read_selector(text: &str) -> pols_control::Result<Option<Selector>> {
    selector(text).map_err(pols_control::Error::invalid)
}

#[cfg(feature = "ssr")]
impl super::Fields {
    /// What was typed into a [`labels_field`].
    pub fn labels(&self) -> pols_control::Result<Labels> {
        let lines = self.text("labels").lines().filter(|line| !line.trim().is_empty());
        let pairs: Result<Vec<_>, _> = lines.map(pols_api::parse_label).collect();
        pairs.and_then(pols_api::collect_labels).map_err(pols_control::Error::invalid)
    }

    /// The labels to set and the keys to remove, so that those which others have set since `seen` stay.
    pub fn label_changes(&self, seen: &Labels) -> pols_control::Result<(Labels, Vec<String>)> {
        let mut typed = self.labels()?;
        let removed = seen.keys().filter(|key| !typed.contains_key(*key)).cloned().collect();
        typed.retain(|key, value| seen.get(key) != Some(value));
        Ok((typed, removed))
    }
}

/// A button and its dialog. `action` gets `field`, the labels, and those that were seen.
pub fn labels_button(
    (action, field): (&'static str, &'static str),
    (id, name): (&str, &str),
    labels: &Labels,
    unavailable: Option<&'static str>,
) -> AnyView {
    let (dialog, title) = (format!("labels-{id}"), format!("Labels of {name}"));
    let (opens, label, id, labels) = (dialog.clone(), title.clone(), id.to_owned(), labels.clone());
    view! {
        <Button kind=Kind::Quiet icon="icon-[tag]" label opens unavailable />
        <FormDialog id=dialog title action confirm="Save labels">{hidden(field, id)} {seen(&labels)} {labels_field(&labels)}</FormDialog>
    }
    .into_any()
}

/// The filter of a list that has no other.
pub fn label_form(path: &'static str) -> AnyView {
    view! { <FilterForm path names=&["label"]>{label_filter()}</FilterForm> }.into_any()
}

pub fn none_labelled(path: &'static str) -> AnyView {
    view! {
        <EmptyState icon="icon-[search-x]" title="Nothing has these labels" text="Try fewer, or check their spelling.">
            <LinkButton href=path>"Show all"</LinkButton>
        </EmptyState>
    }
    .into_any()
}
