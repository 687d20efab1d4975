//! The command palette, and the keys that open it.

use leptos::{ev, prelude::*, task::spawn_local};
use leptos_router::hooks::use_navigate;
use wasm_bindgen::JsCast;
use web_sys::HtmlElement;

use super::commands::{self, Command};
use crate::{browser, ui::*};

const DIALOG: &str = "palette";

fn open() {
    browser::close_menus();
    browser::open_dialog(DIALOG);
}

fn on_shortcut(event: ev::KeyboardEvent) {
    // Autofill sends key events that have no key.
    if !event.is_instance_of::<ev::KeyboardEvent>() {
        return;
    }
    let mut target = event.target().and_then(|target| target.dyn_into::<HtmlElement>().ok());
    // A dialog that has just closed keeps the focus until the next frame.
    if let Some(hidden) = target.take_if(|target| browser::closest(target, "dialog:not([open])").is_some()) {
        let _ = hidden.blur();
    }
    let within = |selector| target.as_ref().and_then(|target| browser::closest(target, selector)).is_some();
    let command = event.ctrl_key() || event.meta_key();
    match event.key().as_str() {
        _ if within("[data-captures-keys]") => return,
        "k" if command && within("#palette") => browser::close_dialog(DIALOG),
        "k" if command && !within("dialog") => open(),
        "/" if !command
            && !within("input:not([type=checkbox]), textarea, select, [contenteditable], dialog") =>
        {
            match browser::find("main [type=search]") {
                Some(search) => _ = search.focus(),
                None => open(),
            }
        }
        _ => return,
    }
    event.prevent_default();
}

#[component]
pub fn PaletteButton() -> impl IntoView {
    view! {
        <button
            type="button"
            class="btn needs-script font-normal text-muted max-lg:w-8 max-lg:px-0 lg:justify-start lg:gap-2.5 lg:pr-1.5 lg:pl-2.5"
            aria-keyshortcuts="Control+K Meta+K"
            on:click=|_| open()
        >
            {icon("icon-[search]")}
            <span class="max-lg:sr-only">"Search"</span>
            <kbd class="ml-auto max-lg:hidden" aria-hidden="true">{shortcut_label()}</kbd>
        </button>
    }
}

fn shortcut_label() -> AnyView {
    let label = RwSignal::new("Ctrl K");
    Effect::new(move || {
        if window().navigator().user_agent().is_ok_and(|agent| agent.contains("Mac OS")) {
            label.set("⌘ K");
        }
    });
    (move || label.get()).into_any()
}

#[component]
pub fn Palette() -> impl IntoView {
    let entries = RwSignal::new(Vec::<Command>::new());
    let active = RwSignal::new(0);
    let searches = StoredValue::new(0u32);
    Effect::new(|| {
        let listener = window_event_listener(ev::keydown, on_shortcut);
        on_cleanup(move || listener.remove());
    });

    let search = move |event: &web_sys::Event| {
        let text = event_target_value(event);
        searches.update_value(|count| *count += 1);
        let this_search = searches.get_value();
        entries.set(commands::matching(&text));
        active.set(0);
        spawn_local(async move {
            let found = commands::of_sandboxes(text).await;
            // Added below the commands, so that nothing moves under a finger on its way to Enter.
            if searches.try_get_value() == Some(this_search) {
                entries.update(|entries| entries.extend(found));
            }
        });
    };
    let (navigate, toasts) = (use_navigate(), use_toasts());
    let choose = Callback::new(move |index: usize| {
        let Some(command) = entries.read_untracked().get(index).cloned() else { return };
        browser::close_dialog(DIALOG);
        command
            .page
            .iter()
            .filter(|_| command.button().is_none())
            .for_each(|page| navigate(page, Default::default()));
        spawn_local(command.press(toasts));
    });
    let on_key = move |event: ev::KeyboardEvent| {
        let count = entries.read().len().max(1);
        match event.key().as_str() {
            "ArrowDown" => active.set((active.get() + 1) % count),
            "ArrowUp" => active.set((active.get() + count - 1) % count),
            "Enter" if !event.is_composing() => choose.run(active.get()),
            _ => return,
        }
        event.prevent_default();
        if let Some(option) = browser::find(&format!("#palette-{}", active.get())) {
            browser::reveal(&option);
        }
    };
    let option = move |(index, Command { text, icon, status, .. }): (usize, Command)| {
        view! {
            <li
                id=format!("palette-{index}")
                class="flex h-9 cursor-pointer scroll-my-1.5 items-center gap-2.5 rounded-md px-2.5 aria-selected:bg-hover"
                role="option"
                aria-selected=move || if active.get() == index { "true" } else { "false" }
                on:pointermove=move |_| active.set(index)
                on:click=move |_| choose.run(index)
            >
                <span class=format!("{icon} text-base text-muted") aria-hidden="true"></span>
                <span class="flex-1 truncate">{text}</span>
                {status.map(status_badge)}
            </li>
        }
    };
    let is_empty = move || entries.read().is_empty();
    view! {
        <dialog id=DIALOG class="dialog w-xl" aria-label="Command palette" closedby="any">
            <div class="flex items-center gap-2.5 border-b px-4">
                {icon("icon-[search] text-base text-muted")}
                <input
                    class="h-12 min-w-0 flex-1 text-base outline-none"
                    role="combobox"
                    aria-label="Command or sandbox"
                    aria-controls="palette-entries"
                    aria-expanded="true"
                    aria-activedescendant=move || (!is_empty()).then(|| format!("palette-{}", active.get()))
                    placeholder="Type a command, a sandbox, or both: web terminal"
                    autocomplete="off"
                    spellcheck="false"
                    on:focus=move |event| {
                        event_target::<web_sys::HtmlInputElement>(&event).set_value("");
                        search(&event);
                    }
                    on:input=move |event| search(&event)
                    on:keydown=on_key
                />
                <kbd>"Esc"</kbd>
            </div>
            <ul
                id="palette-entries"
                class="max-h-96 overflow-y-auto p-1.5"
                role="listbox"
                aria-label="Results"
                hidden=is_empty
                on:mousedown=|event| event.prevent_default()
            >
                {move || entries.get().into_iter().enumerate().map(option).collect_view()}
            </ul>
            <p class="px-4 py-8 text-center text-muted" hidden=move || !is_empty()>
                "No command or sandbox has that name."
            </p>
        </dialog>
    }
}
