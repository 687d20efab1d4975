//! Inputs set the `value` attribute, never the property, so nothing that renders can undo typing.

use leptos::prelude::*;

use super::form::kept;

#[component]
pub fn Field(
    label: &'static str,
    name: &'static str,
    #[prop(default = "text")] kind: &'static str,
    #[prop(optional, into)] value: String,
    #[prop(optional, into)] placeholder: Option<String>,
    #[prop(optional)] hint: Option<&'static str>,
    #[prop(default = "off")] autocomplete: &'static str,
    #[prop(optional)] required: bool,
    #[prop(optional)] autofocus: bool,
    #[prop(optional)] hide_label: bool,
    /// For names, ids and paths.
    #[prop(optional)]
    mono: bool,
) -> impl IntoView {
    view! {
        <div class="field">
            <label>
                <span class=hide_label.then_some("sr-only")>{label}</span>
                <input
                    class=if mono { "input font-mono" } else { "input" }
                    type=kind
                    name=name
                    value=kept(name).unwrap_or(value)
                    placeholder=placeholder
                    autocomplete=autocomplete
                    autocapitalize=mono.then_some("none")
                    spellcheck="false"
                    aria-description=hint
                    required=required
                    autofocus=autofocus
                />
            </label>
            {hint.map(|hint| view! { <p>{hint}</p> })}
        </div>
    }
}

#[component]
pub fn Select(
    label: &'static str,
    name: &'static str,
    /// Each value and its text.
    options: Vec<(String, String)>,
    #[prop(optional, into)] value: String,
    #[prop(optional)] hide_label: bool,
    #[prop(optional)] hint: Option<&'static str>,
    /// Options that come and go, after the fixed ones.
    #[prop(optional)]
    children: Option<Children>,
) -> impl IntoView {
    let chosen = kept(name).unwrap_or(value);
    let options = options.into_iter().map(|(value, text)| {
        let selected = value == chosen;
        view! { <option value=value selected=selected>{text}</option> }
    });
    view! {
        <div class="field">
            <label>
                {(!hide_label).then(|| view! { <span>{label}</span> })}
                <select class="input" name=name aria-label=label aria-description=hint>
                    {options.collect_view()}
                    {children.map(|children| children())}
                </select>
            </label>
            {hint.map(|hint| view! { <p>{hint}</p> })}
        </div>
    }
}

/// For the children of a [`Select`] whose choice is `chosen` until someone makes another.
pub fn option((value, text): (&str, &str), chosen: Signal<String>) -> AnyView {
    let (own, value, text) = (value.to_owned(), value.to_owned(), text.to_owned());
    view! { <option value=value selected=move || *chosen.read() == own>{text}</option> }.into_any()
}

pub fn options(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|&(value, text)| (value.to_owned(), text.to_owned())).collect()
}

pub struct Choice {
    pub value: String,
    pub title: String,
    pub detail: String,
}

impl Choice {
    pub fn new(value: &str, title: &str, detail: &str) -> Self {
        Self { value: value.to_owned(), title: title.to_owned(), detail: detail.to_owned() }
    }
}

/// Radio buttons as cards, for a few choices that each need a line of explanation.
#[component]
pub fn Choices(
    label: &'static str,
    name: &'static str,
    choices: Vec<Choice>,
    #[prop(into)] value: String,
) -> impl IntoView {
    let chosen = kept(name).unwrap_or(value);
    let cards = choices.into_iter().map(|Choice { value, title, detail }| {
        let checked = value == chosen;
        view! {
            <label class="choice">
                <input type="radio" name=name value=value checked=checked />
                <span class="font-medium">{title}</span>
                <span class="col-start-2 text-xs text-muted">{detail}</span>
            </label>
        }
    });
    view! {
        <fieldset class="field @container">
            <legend>{label}</legend>
            <div class="grid gap-2 @sm:grid-cols-2">{cards.collect_view()}</div>
        </fieldset>
    }
}

#[component]
pub fn TextArea(
    label: &'static str,
    name: &'static str,
    placeholder: &'static str,
    hint: &'static str,
    #[prop(optional, into)] value: String,
) -> impl IntoView {
    // Its content is set as markup, since HTML allows no markers for hydration inside it.
    let text = kept(name).unwrap_or(value).replace('&', "&amp;").replace('<', "&lt;");
    view! {
        <div class="field">
            <label>
                <span>{label}</span>
                <textarea
                    class="input font-mono"
                    name=name
                    rows="3"
                    placeholder=placeholder
                    spellcheck="false"
                    autocapitalize="none"
                    aria-label=label
                    aria-description=hint
                    inner_html=text
                ></textarea>
            </label>
            <p>{hint}</p>
        </div>
    }
}

#[component]
pub fn Checkbox(label: &'static str, name: &'static str, #[prop(optional)] checked: bool) -> impl IntoView {
    view! {
        <label class="flex min-h-8 items-center gap-2 whitespace-nowrap">
            <input type="checkbox" name=name value="true" checked=kept(name).map_or(checked, |on| on == "true") />
            {label}
        </label>
    }
}

/// One of a list of checkboxes. [`Fields::ticked`](super::Fields::ticked) reads the list.
pub fn check_item(name: String, title: String, detail: String, checked: bool) -> AnyView {
    let checked = kept(&name).map_or(checked, |on| on == "true");
    view! {
        <label class="flex min-h-7 items-center gap-2">
            <input type="checkbox" name=name value="true" checked=checked />
            <span class="truncate">{title}</span>
            <span class="ml-auto truncate text-xs text-muted">{detail}</span>
        </label>
    }
    .into_any()
}
