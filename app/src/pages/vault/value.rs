//! Where values are typed or chosen. They live in the inputs' properties alone, so they are never
//! markup, and resetting the form forgets them.

use leptos::{ev::Event, html, prelude::*, task::spawn_local};
use pols_api::limits::SECRET_BYTES;
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, HtmlInputElement};

use super::functions::{UPLOAD, VALUE};
use crate::ui::use_toasts;

pub fn fields(upload_class: &'static str) -> AnyView {
    let upload = NodeRef::<html::Input>::new();
    let on_change = Callback::new(move |source| {
        let encoded = match source {
            Source::Typed(_) => String::new(),
            Source::File(bytes) => {
                window().btoa(&bytes.into_iter().map(char::from).collect::<String>()).unwrap_or_default()
            }
        };
        if let Some(upload) = upload.try_get_untracked().flatten() {
            upload.set_value(&encoded);
        }
    });
    view! {
        <TextOrFile label="Value" name=VALUE limit=SECRET_BYTES upload_class on_change />
        <input name=UPLOAD autocomplete="off" hidden node_ref=upload />
    }
    .into_any()
}

pub enum Source {
    Typed(String),
    /// Cut off one byte past the limit, which is enough for it to be refused.
    File(Vec<u8>),
}

/// A text area and a file picker. Using one empties the other.
#[component]
pub fn TextOrFile(
    label: &'static str,
    /// Of the text area, if the form is to send it.
    #[prop(optional)]
    name: Option<&'static str>,
    #[prop(optional)] placeholder: Option<&'static str>,
    limit: usize,
    #[prop(optional)] upload_class: &'static str,
    on_change: Callback<Source>,
) -> impl IntoView {
    let (area, picker) = (NodeRef::<html::Textarea>::new(), NodeRef::<html::Input>::new());
    let toasts = use_toasts();
    let typed = move |event: Event| {
        if let Some(picker) = picker.get_untracked() {
            picker.set_value("");
        }
        on_change.run(Source::Typed(event_target_value(&event)));
    };
    let picked = move |event: Event| {
        let picker: HtmlInputElement = event_target(&event);
        if let Some(area) = area.get_untracked() {
            area.set_value("");
        }
        on_change.run(Source::Typed(String::new()));
        let Some(file) = first_file(&picker) else { return };
        spawn_local(async move {
            let bytes = read(&file, limit + 1).await;
            match bytes {
                _ if first_file(&picker).as_ref() != Some(&file) => {}
                Some(bytes) => _ = on_change.try_run(Source::File(bytes)),
                None => {
                    picker.set_value("");
                    toasts.error("The file could not be read. Choose it again.");
                }
            }
        });
    };
    view! {
        <div class="field">
            <label>
                <span>{label}</span>
                <textarea
                    class="input font-mono"
                    name=name
                    rows="3"
                    placeholder=placeholder
                    autocomplete="off"
                    autocapitalize="none"
                    spellcheck="false"
                    aria-label=label
                    node_ref=area
                    on:input=typed
                ></textarea>
            </label>
            <div class=upload_class>
                <input
                    type="file"
                    class="needs-script mt-2 w-full text-xs text-muted file:mr-2.5 file:h-7 file:cursor-pointer file:rounded-md file:border file:border-line-strong file:bg-raised file:px-2.5 file:font-medium file:text-ink"
                    aria-label="Or choose a file"
                    node_ref=picker
                    on:change=picked
                />
            </div>
        </div>
    }
}

fn first_file(picker: &HtmlInputElement) -> Option<Blob> {
    let files = js_sys::Reflect::get(picker, &"files".into()).ok()?;
    js_sys::Reflect::get_u32(&files, 0).ok()?.dyn_into().ok()
}

async fn read(file: &Blob, most_bytes: usize) -> Option<Vec<u8>> {
    let start = file.slice_with_f64_and_f64(0.0, most_bytes as f64).ok()?;
    Some(js_sys::Uint8Array::new(&JsFuture::from(start.array_buffer()).await.ok()?).to_vec())
}
