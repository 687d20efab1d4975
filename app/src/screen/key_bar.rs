//! The keys that a phone's keyboard lacks.

use leptos::prelude::*;

use crate::ui::icon;

/// Each with its name in the DOM, its label and perhaps an icon.
const KEYS: [(&str, &str, &str); 8] = [
    ("Escape", "Esc", ""),
    ("Tab", "Tab", ""),
    ("ArrowLeft", "Left", "icon-[arrow-left]"),
    ("ArrowUp", "Up", "icon-[arrow-up]"),
    ("ArrowDown", "Down", "icon-[arrow-down]"),
    ("ArrowRight", "Right", "icon-[arrow-right]"),
    ("PageUp", "PgUp", ""),
    ("PageDown", "PgDn", ""),
];

/// Shown only where there is a touch screen. `ctrl` is on until the next key.
pub fn key_bar(
    tools: AnyView,
    ctrl: RwSignal<bool>,
    press: impl Fn(&'static str) + Copy + 'static,
) -> AnyView {
    let key = |&(name, label, symbol): &(&'static str, &'static str, &'static str)| {
        let face = if symbol.is_empty() { label.into_any() } else { icon(symbol) };
        view! { <button type="button" class="btn" aria-label=label on:click=move |_| press(name)>{face}</button> }
    };
    let (first, rest) = KEYS.split_at(2);
    view! {
        // The focus, and so the phone's own keyboard, stays where it is.
        <div class="key-bar" role="group" aria-label="Key bar" on:mousedown=|event| event.prevent_default()>
            {tools}
            {first.iter().map(key).collect_view()}
            <button type="button" class="btn" aria-pressed=move || ctrl.get().to_string() on:click=move |_| ctrl.update(|on| *on = !*on)>
                "Ctrl"
            </button>
            {rest.iter().map(key).collect_view()}
        </div>
    }
    .into_any()
}
