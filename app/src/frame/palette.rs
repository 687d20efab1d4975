//! The command palette. Its commands are the page's own links and buttons that carry `data-palette`,
//! so it offers exactly what the page does, and it finds sandboxes by name.

use leptos::{ev, prelude::*, server_fn::codec::Json, task::spawn_local};
use leptos_router::hooks::use_navigate;
use pols_api::Status;
use wasm_bindgen::JsCast;
use web_sys::HtmlElement;

use crate::{browser, error::Error, paths, ui::*};

const DIALOG: &str = "palette";

#[server(prefix = "/fn", endpoint = "find_sandboxes", input = Json)]
async fn find_sandboxes(search: String) -> Result<Vec<(String, Status)>, Error> {
    crate::server::run(|control, actor| async move {
        let query = pols_api::SandboxQuery { search: Some(search), limit: Some(6), ..Default::default() };
        let found = control.sandboxes.list_sandboxes(&actor, query).await?;
        Ok(found.items.into_iter().map(|sandbox| (sandbox.name, sandbox.status)).collect())
    })
    .await
}

#[derive(Clone)]
struct Entry {
    text: String,
    icon: String,
    /// Only sandboxes have one.
    status: Option<Status>,
}

fn commands() -> Vec<(String, HtmlElement)> {
    let mut commands: Vec<(String, HtmlElement)> = Vec::new();
    // The page's own come first.
    for element in ["main [data-palette]", "[data-palette]"].into_iter().flat_map(browser::find_all) {
        let text = element.get_attribute("data-palette").unwrap_or_default();
        if !element.has_attribute("aria-disabled") && commands.iter().all(|(other, _)| *other != text) {
            commands.push((text, element));
        }
    }
    commands
}

fn matching_commands(search: &str) -> Vec<Entry> {
    let search = search.trim().to_ascii_lowercase();
    let matches = |(text, element): &(String, HtmlElement)| {
        let words =
            text.to_ascii_lowercase() + " " + &element.get_attribute("data-keywords").unwrap_or_default();
        search.split_whitespace().all(|word| words.contains(word))
    };
    let entry = |(text, element): (String, HtmlElement)| {
        let icon = element.first_element_child().map(|icon| icon.class_name()).unwrap_or_default();
        Entry { text, icon, status: None }
    };
    // Until something is typed, links come first, so that a stray Enter changes nothing.
    let (first, rest): (Vec<_>, Vec<_>) = commands()
        .into_iter()
        .filter(matches)
        .partition(|(_, element)| element.has_attribute("href") || !search.is_empty());
    first.into_iter().chain(rest).map(entry).collect()
}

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
        "/" if !command && !within("input:not([type=checkbox]), textarea, select, dialog") => {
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
    let entries = RwSignal::new(Vec::<Entry>::new());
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
        entries.set(matching_commands(&text));
        active.set(0);
        spawn_local(async move {
            let found = find_sandboxes(text).await.unwrap_or_default();
            let entry = |(text, status)| Entry { text, icon: "icon-[box]".to_owned(), status: Some(status) };
            // Added below the commands, so that nothing moves under a finger on its way to Enter.
            if searches.try_get_value() == Some(this_search) {
                entries.update(|entries| entries.extend(found.into_iter().map(entry)));
            }
        });
    };
    let navigate = use_navigate();
    let choose = Callback::new(move |index: usize| {
        let Some(entry) = entries.read_untracked().get(index).cloned() else { return };
        browser::close_dialog(DIALOG);
        if entry.status.is_some() {
            navigate(&paths::sandbox(&entry.text), Default::default());
        } else if let Some((_, element)) = commands().into_iter().find(|(text, _)| *text == entry.text) {
            element.click();
        }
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
    let option = move |(index, Entry { text, icon, status }): (usize, Entry)| {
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
                    placeholder="Type a command or a sandbox's name"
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
        <a href=paths::NEW_SANDBOX data-palette="New sandbox" hidden>{icon("icon-[plus]")}</a>
    }
}
