//! One form component for every server function that changes something. It is a plain HTML form, which
//! the browser posts itself until the page is hydrated.

use std::collections::BTreeMap;

use leptos::{context::Provider, ev::SubmitEvent, prelude::*, task::spawn_local};
use leptos_router::hooks::use_navigate;
use pols_api::{Change, ErrorCode, Problem};
use serde::{Deserialize, Serialize};
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::JsFuture;
use web_sys::{FormData, HtmlFormElement, RequestInit, Response, UrlSearchParams};

use super::{Notice, Tone, prose, use_toasts};
use crate::{browser, error::Error, live::use_live};

/// The hidden field by which a form finds its own [`Flash`].
pub(crate) const NAME_FIELD: &str = "form";

/// What was typed, by field name.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fields(pub BTreeMap<String, String>);

impl Fields {
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// None for a field that was left blank.
    pub fn filled(&self, name: &str) -> Option<String> {
        Some(self.text(name).trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.text(name) == "true"
    }

    /// What follows `prefix` in the names of a list of ticked checkboxes.
    pub fn ticked<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.keys().filter_map(move |name| name.strip_prefix(prefix))
    }

    /// Like [`Self::parse`], for a field that may be left blank.
    pub fn optional<T: std::str::FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>, Problem> {
        self.filled(name).map(|_| self.parse(name, expected)).transpose()
    }

    /// `expected` completes "The {name} must be …".
    pub fn parse<T: std::str::FromStr>(&self, name: &str, expected: &str) -> Result<T, Problem> {
        let invalid = |_| Problem::new(ErrorCode::InvalidRequest, format!("The {name} must be {expected}."));
        self.text(name).trim().parse().map_err(invalid)
    }
}

/// What a form's server function answers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Done {
    /// Shown as a toast.
    pub message: Option<String>,
    /// Where to go next. A query alone stays on the form's page.
    pub location: Option<String>,
    /// Whether to load `location` afresh, because the login or its org has changed.
    pub afresh: bool,
    /// For the page to show, such as a new key.
    pub value: Option<String>,
    /// Settings as they were saved, in JSON, or the id of what was made.
    pub stored: Option<String>,
}

impl Done {
    pub fn saying(message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..Self::default() }
    }

    pub fn going_to(location: impl Into<String>) -> Self {
        Self { location: Some(location.into()), ..Self::default() }
    }

    pub fn leaving_for(location: impl Into<String>) -> Self {
        Self { afresh: true, ..Self::going_to(location) }
    }

    pub fn with_value(value: impl Into<String>) -> Self {
        Self { value: Some(value.into()), ..Self::default() }
    }
}

/// The result of a form that the browser posted itself, for the page that follows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Flash {
    pub fields: Fields,
    pub result: Result<Done, Problem>,
}

#[derive(Clone, Copy)]
struct FlashContext(StoredValue<Option<Flash>>);

pub fn provide_flash(flash: Option<Flash>) {
    match flash.as_ref().map(|flash| (&flash.result, flash.fields.text(NAME_FIELD))) {
        Some((Ok(Done { message: Some(message), .. }), _)) => use_toasts().success(message),
        Some((Err(problem), "")) => use_toasts().error(&problem.detail),
        _ => {}
    }
    let flash = StoredValue::new(flash);
    provide_context(FlashContext(flash));
    // It belongs to the first page alone.
    Effect::new(move || set_timeout(move || flash.set_value(None), std::time::Duration::from_secs(1)));
}

fn flash_of(form: &str) -> Option<Flash> {
    let flash = use_context::<FlashContext>()?.0.get_value();
    flash.filter(|flash| !form.is_empty() && flash.fields.text(NAME_FIELD) == form)
}

/// How the form of this name ended, if the browser posted it just before this page.
pub fn has_flash(form: &str) -> Option<Result<Done, Problem>> {
    Some(flash_of(form)?.result)
}

#[derive(Clone, Copy)]
struct FormContext {
    error: RwSignal<Option<String>>,
    refused: StoredValue<Option<Fields>>,
}

/// What was in this field of the surrounding form when the server refused it.
pub fn kept(name: &str) -> Option<String> {
    with_context(|form: &FormContext| Some(form.refused.read_value().as_ref()?.text(name).to_owned()))?
}

/// For the surrounding form, whose fields start afresh.
pub(super) fn forget_refusal() {
    if let Some(form) = use_context::<FormContext>() {
        form.error.set(None);
        form.refused.set_value(None);
    }
}

/// Takes the error off the surrounding form, if there is one.
pub(super) fn error_clearer() -> impl Fn() + Copy {
    let error = with_context(|form: &FormContext| form.error);
    move || _ = error.map(|error| error.try_set(None))
}

#[component]
pub fn Form(
    /// The `PATH` of a server function that takes [`Fields`] and returns [`Done`].
    #[prop(into)]
    action: Signal<&'static str>,
    /// Unique on the page, and the form's id. A named form shows its errors in its [`FormError`];
    /// one without a name shows them as toasts.
    #[prop(optional, into)]
    name: String,
    #[prop(optional)] class: &'static str,
    #[prop(optional)] on_done: Option<Callback<Done>>,
    /// For settings: what was saved stays in the fields.
    #[prop(optional)]
    keep: bool,
    children: Children,
) -> impl IntoView {
    let refused = flash_of(&name).and_then(|flash| Some((flash.result.err()?.detail, flash.fields)));
    let (error, refused) = refused.unzip();
    let (error, refused) = (RwSignal::new(error), StoredValue::new(refused));
    let pending = RwSignal::new(false);
    let (toasts, live, navigate) = (use_toasts(), use_live(), use_navigate());
    let named = !name.is_empty();

    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        if pending.get_untracked() {
            return;
        }
        pending.set(true);
        let navigate = navigate.clone();
        let form: HtmlFormElement = event_target(&event);
        spawn_local(async move {
            let result = post(&form, &event).await.unwrap_or_else(|_| Err(Error::unreachable().0));
            pending.try_set(false);
            match result {
                Ok(done) => {
                    error.try_set(None);
                    if let Some(message) = &done.message {
                        toasts.success(message);
                    }
                    if let Some(on_done) = on_done {
                        on_done.try_run(done.clone());
                    }
                    match (done.location, live) {
                        // Outside the frame a login has just begun, and `next` may be no page of this app.
                        (Some(location), None) => return browser::go_to(&location),
                        (Some(location), _) if done.afresh => return browser::go_to(&location),
                        (Some(location), _) => navigate(&location, Default::default()),
                        (None, Some(live)) => live.announce(&Change::Everything),
                        (None, None) => {}
                    }
                    if !keep {
                        form.reset();
                    }
                }
                Err(problem) if problem.code == ErrorCode::Unauthenticated && live.is_some() => {
                    browser::log_in_again();
                }
                Err(problem) if named && !error.is_disposed() => error.set(Some(problem.detail)),
                Err(problem) => toasts.error(&problem.detail),
            }
        });
    };
    let id = named.then(|| name.clone());
    view! {
        <form
            method="post"
            action=move || action.get()
            id=id
            class=class
            aria-busy=move || pending.get().then_some("true")
            on:submit=submit
            on:reset=move |_| _ = error.try_set(None)
        >
            {named.then(|| hidden(NAME_FIELD, name))}
            <Provider value=FormContext { error, refused }>{children()}</Provider>
        </form>
    }
}

async fn post(form: &HtmlFormElement, event: &SubmitEvent) -> Result<Result<Done, Problem>, JsValue> {
    let fields = FormData::new_with_form(form)?;
    if let Some(intent) = event.submitter().and_then(|button| button.get_attribute("value")) {
        fields.append_with_str("intent", &intent)?;
    }
    let request = RequestInit::new();
    request.set_method("POST");
    request.set_body(&UrlSearchParams::new_with_str_sequence_sequence(&fields)?.into());
    let response = JsFuture::from(window().fetch_with_str_and_init(&form.action(), &request)).await?;
    let response: Response = response.unchecked_into();
    let body = JsFuture::from(response.text()?).await?.as_string().unwrap_or_default();
    let result = if response.ok() {
        serde_json::from_str(&body).map(Ok)
    } else {
        serde_json::from_str(&body).map(Err)
    };
    result.map_err(|_| JsValue::NULL)
}

pub fn hidden(name: &'static str, value: impl ToString) -> AnyView {
    hidden_input(name, value.to_string())
}

fn hidden_input(name: &'static str, value: String) -> AnyView {
    view! { <input type="hidden" name=name value=value /> }.into_any()
}

/// Where the surrounding form says why it was refused.
#[component]
pub fn FormError() -> impl IntoView {
    let error = with_context(|form: &FormContext| form.error);
    move || {
        error
            .and_then(|error| error.get())
            .map(|error| view! { <Notice tone=Tone::Bad>{prose(&error)}</Notice> })
    }
}
