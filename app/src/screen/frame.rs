use leptos::{ev, html, prelude::*};

use super::{ScreenState, State};
use crate::ui::{Badge, Tone, icon};

/// A toolbar's button that has only an icon. One that switches something says whether it is `pressed`.
pub fn tool(
    symbol: &'static str,
    label: &'static str,
    pressed: Option<Signal<bool>>,
    on_click: impl Fn() + 'static,
) -> AnyView {
    tool_button(symbol, label, pressed, Box::new(on_click))
}

fn tool_button(
    symbol: &'static str,
    label: &'static str,
    pressed: Option<Signal<bool>>,
    on_click: Box<dyn Fn()>,
) -> AnyView {
    view! {
        <button
            type="button"
            class="btn btn-quiet btn-small needs-script"
            data-icon-only
            title=label
            aria-label=label
            aria-pressed=move || pressed.map(|pressed| pressed.get().to_string())
            on:click=move |_| on_click()
        >
            {icon(symbol)}
        </button>
    }
    .into_any()
}

/// While `full` is on, the element that has it as `data-full` covers the page. The whole page goes to the browser's
/// full screen, where there is one, so that toasts and dialogs stay in view.
pub fn full_screen_tool(full: RwSignal<bool>) -> AnyView {
    Effect::new(move || {
        let changed = move |_: ev::Event| {
            if document().fullscreen_element().is_none() {
                full.set(false);
            }
        };
        let listener = window_event_listener_untyped("fullscreenchange", changed);
        on_cleanup(move || listener.remove());
    });
    Effect::new(move |was_full: Option<bool>| {
        if let Some(body) = document().body().filter(|_| was_full.unwrap_or_default() != full.get()) {
            _ = body.toggle_attribute_with_force("data-has-full", full.get());
        }
        if !full.get() && was_full == Some(true) && document().fullscreen_element().is_some() {
            document().exit_fullscreen();
        }
        full.get()
    });
    tool("icon-[maximize]", "Full screen", Some(full.into()), move || {
        full.update(|full| *full = !*full);
        if let Some(page) = document().document_element().filter(|_| full.get_untracked()) {
            _ = page.request_fullscreen();
        }
    })
}

/// Lies over a screen that is not live, so that nobody takes an old picture for the present.
pub fn veil(state: RwSignal<State>) -> AnyView {
    const SPINNER: &str = "icon-[loader-circle] animate-spin";
    let message = move || {
        let (symbol, text) = match state.get() {
            State::Live => return None,
            State::Connecting => (SPINNER, "Connecting…".to_owned()),
            State::Stale => (SPINNER, "The server is not answering. This picture may be out of date.".into()),
            State::Reconnecting(why) if why.is_empty() => {
                (SPINNER, "The connection was lost. Reconnecting…".into())
            }
            State::Reconnecting(why) => (SPINNER, why),
            State::Ended(why) if why.is_empty() => {
                ("icon-[unplug]", "The server ended the connection.".into())
            }
            State::Ended(why) => ("icon-[unplug]", why),
        };
        Some(view! {
            <div class="pointer-events-none absolute inset-0 z-10 grid place-items-center bg-screen/60 p-4">
                <p class="flex max-w-md items-center gap-2 rounded-lg border bg-raised px-3.5 py-2 shadow-float">
                    {icon(symbol)} {text}
                </p>
            </div>
        })
    };
    message.into_any()
}

/// How a screen is connected. `role` is an icon, and words on who is driving. The leave key focuses `exit`, from where Tab goes on down the page.
pub fn status(
    name: &'static str,
    state: RwSignal<State>,
    screen_state: ReadSignal<ScreenState>,
    role: Signal<(&'static str, String)>,
    exit: NodeRef<html::P>,
) -> AnyView {
    let connection = move || {
        let is_private = screen_state.read().control.holder.as_ref().is_some_and(|holder| holder.private);
        let (tone, icon, text) = match *state.read() {
            State::Reconnecting(_) if is_private => (Tone::Neutral, "icon-[eye-off]", "Paused"),
            State::Connecting => (Tone::Neutral, "dot dot-hollow", "Connecting"),
            State::Live => (Tone::Good, "dot", "Live"),
            State::Stale => (Tone::Warn, "dot dot-hollow", "Stale"),
            State::Reconnecting(_) => (Tone::Warn, "dot dot-hollow", "Reconnecting"),
            State::Ended(_) => (Tone::Neutral, "icon-[unplug]", "Ended"),
        };
        view! { <Badge tone icon>{text}</Badge> }
    };
    let recorded = move || {
        let control = &screen_state.read().control;
        let is_private = control.holder.as_ref().is_some_and(|holder| holder.private);
        let (symbol, text) = if is_private {
            ("icon-[eye-off]", "Recording paused")
        } else {
            ("icon-[circle-dot] text-bad", "Recorded")
        };
        control.recorded.then(|| view! {
            <span class="flex shrink-0 items-center gap-1.5" title="What this screen shows is kept for the organization to replay.">
                {icon(symbol)} {text}
            </span>
        })
    };
    view! {
        <div class="screen-status @container flex min-w-0 grow items-center gap-3 text-xs text-muted">
            <span class="flex" role="status" aria-label=format!("{name} connection")>{connection}</span>
            <span class="flex min-w-0 items-center gap-1.5" role="status" aria-label=format!("{name} control")>
                {move || icon(role.read().0)} <span class="truncate">{move || role.get().1}</span>
            </span>
            {recorded}
            <p class="min-w-0 flex-1 truncate text-right rounded px-1 not-focus:@max-lg:sr-only pointer-coarse:opacity-0" tabindex="-1" node_ref=exit>
                <kbd>"Shift"</kbd> " " <kbd>"Esc"</kbd> " frees the keyboard"
            </p>
        </div>
    }
    .into_any()
}

pub fn leave_to(exit: NodeRef<html::P>) {
    if let Some(exit) = exit.try_get_untracked().flatten() {
        _ = exit.focus();
    }
}
