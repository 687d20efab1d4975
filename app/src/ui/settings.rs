//! Forms for stored settings, which two people may have open at once. Such a form sends what it was filled
//! in from, so that the server can refuse a save that would undo the other's.

use leptos::prelude::*;
use serde::Serialize;

use super::{Button, Done, Form, Notice, Tone, hidden, kept, keyed, when};

const SEEN: &str = "seen";

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// For fields that are built anew whenever `value` changes.
pub fn seen(value: &impl Serialize) -> AnyView {
    hidden(SEEN, kept(SEEN).unwrap_or_else(|| json(value)))
}

#[cfg(feature = "ssr")]
impl super::Fields {
    /// What the form was filled in from.
    pub fn seen<T: serde::de::DeserializeOwned>(&self) -> Result<Option<T>, pols_api::Problem> {
        self.filled(SEEN).map(|json| serde_json::from_str(&json)).transpose().map_err(|_| {
            pols_api::Problem::new(
                pols_api::ErrorCode::InvalidRequest,
                "This form is out of date. Reload the page.",
            )
        })
    }
}

impl Done {
    /// Answers a [`settings_form`] with what is stored now.
    pub fn saved(value: &impl Serialize) -> Self {
        Self { stored: Some(json(value)), ..Self::saying("Saved.") }
    }
}

/// Its `fields` follow `stored` until someone types in them. `footer` has the buttons.
pub fn settings_form<T: Serialize>(
    (action, name): (&'static str, &'static str),
    stored: impl Fn() -> T + Copy + Send + Sync + 'static,
    fields: impl Fn(T) -> AnyView + Send + Sync + 'static,
    footer: AnyView,
    on_done: Option<Callback<Done>>,
) -> AnyView {
    let fields = Box::new(move || fields(untrack(stored)));
    erased((action, name), Memo::new(move |_| json(&stored())), fields, footer, on_done)
}

fn erased(
    (action, name): (&'static str, &'static str),
    stored: Memo<String>,
    fields: Box<dyn Fn() -> AnyView + Send + Sync>,
    footer: AnyView,
    on_done: Option<Callback<Done>>,
) -> AnyView {
    let (seen, builds) = (RwSignal::new(String::new()), RwSignal::new(0_u32));
    let (is_edited, is_behind) = (StoredValue::new(false), RwSignal::new(false));
    let follow = move || {
        super::forget_refusal();
        seen.set(stored.get_untracked());
        is_edited.set_value(false);
        is_behind.set(false);
        builds.update(|count| *count += 1);
    };
    let on_done = Callback::new(move |done: Done| {
        if let Some(now) = done.stored.clone() {
            seen.set(now);
            is_edited.set_value(false);
            is_behind.set(false);
        }
        on_done.inspect(|on_done| on_done.run(done));
    });
    let content = move || {
        // After a refused post, the fields hold what was typed.
        is_edited.set_value(kept(SEEN).is_some());
        seen.set(kept(SEEN).unwrap_or_else(|| stored.get_untracked()));
        Effect::new(move || match stored.get() == seen.get_untracked() {
            true => is_behind.set(false),
            false if is_edited.get_value() => is_behind.set(true),
            false => follow(),
        });
        let owner = Owner::current().unwrap_or_default();
        let behind = move || {
            let owner = owner.clone();
            view! {
                <div class="px-4 pb-4">
                    <Notice tone=Tone::Warn>
                        <p class="mb-2">"Someone else has changed these settings since you began to edit them."</p>
                        <Button on:click=move |_| owner.with(follow)>"Load their version"</Button>
                    </Notice>
                </div>
            }
            .into_any()
        };
        view! {
            <input type="hidden" name=SEEN value=move || seen.get() />
            <div on:input=move |_| is_edited.set_value(true)>{keyed(move || builds.get().to_string(), fields)}</div>
            {when(move || is_behind.get(), behind)}
        }
    };
    view! { <Form action name keep=true on_done>{content()} {footer}</Form> }.into_any()
}
