//! The two ways in for what a browser will not pass on by itself: some keys, and the clipboard.

use leptos::{prelude::*, task::spawn_local};

use super::{Controls, lease::Lease};
use crate::{
    browser,
    ui::{Button, Kind, use_toasts},
};

const CTRL: u32 = 0xffe3;
const ALT: u32 = 0xffe9;
const TAB: u32 = 0xff09;

/// Keys that the browser or its system keeps, as X11 keysyms.
const KEYS: &[(&str, &[u32])] = &[
    ("Alt+Tab", &[ALT, TAB]),
    ("Alt+F4", &[ALT, 0xffc1]),
    ("Ctrl+T", &[CTRL, 't' as u32]),
    ("Ctrl+W", &[CTRL, 'w' as u32]),
    ("Ctrl+N", &[CTRL, 'n' as u32]),
    ("Ctrl+Tab", &[CTRL, TAB]),
    // These leave the browser's own clipboard out.
    ("Ctrl+C", &[CTRL, 'c' as u32]),
    ("Ctrl+V", &[CTRL, 'v' as u32]),
    ("Super", &[0xffeb]),
    ("Shift+Esc", &[0xffe1, 0xff1b]),
];

/// The server takes a mebibyte, and ends a connection that sends more. Line ends grow on the way.
const CLIPBOARD_BYTES: usize = 500 << 10;
pub const TOO_LARGE: &str = "The desktop's clipboard takes up to 500 KiB. Send more than that as a file.";

pub fn keys(controls: Controls) -> AnyView {
    let buttons = KEYS.iter().map(|&(name, keysyms)| {
        view! {
            <button
                type="button"
                class="btn btn-small"
                // Leaves the focus, and so a phone's keyboard, where it is.
                on:mousedown=|event| event.prevent_default()
                on:click=move |_| controls.with(|viewer| viewer.press(keysyms))
            >
                {name}
            </button>
        }
    });
    view! {
        <div class="flex shrink-0 gap-1.5 overflow-x-auto border-b px-2 py-1.5" role="group" aria-label="Keys">
            {buttons.collect_view()}
        </div>
    }
    .into_any()
}

pub fn clipboard(controls: Controls, lease: Lease, text: RwSignal<String>) -> AnyView {
    let toasts = use_toasts();
    let unavailable = Signal::derive(move || {
        lease.why_input_is_dropped().or((text.read().len() > CLIPBOARD_BYTES).then_some(TOO_LARGE))
    });
    let send = move |_| {
        if let Some(why) = unavailable.get_untracked() {
            toasts.info(why);
        } else {
            controls.with(|viewer| viewer.set_clipboard(&text.get_untracked()));
            toasts.success("The text is on the desktop's clipboard.");
        }
    };
    let copy = move |_| {
        let text = text.get_untracked();
        spawn_local(async move {
            if browser::copy(&text).await {
                toasts.success("Copied.");
            } else {
                toasts.error("This browser does not let the page copy. Select the text and copy it.");
            }
        });
    };
    view! {
        <div class="grid shrink-0 gap-2 border-b p-2" role="group" aria-label="Clipboard">
            <textarea
                class="input font-mono"
                rows="3"
                aria-label="Desktop clipboard"
                placeholder="What you copy on the desktop appears here. Paste text here to send it there."
                spellcheck="false"
                prop:value=move || text.get()
                on:input=move |event| text.set(event_target_value(&event))
            ></textarea>
            <div class="flex justify-end gap-2">
                <Button on:click=copy>"Copy"</Button>
                <Button kind=Kind::Primary unavailable on:click=send>"Send to desktop"</Button>
            </div>
        </div>
    }
    .into_any()
}
