//! One terminal on the page.

use leptos::{html, prelude::*};
use pols_api::{TerminalControl, TerminalId};

use super::{
    emulator::{Emulator, Event, Mounted},
    search::{Search, search_bar},
    socket::Socket,
};
use crate::{
    browser,
    screen::{self, ScreenState, State},
    target::Target,
    ui::when,
};

pub fn session(
    target: &Target,
    terminal: &TerminalId,
    control: bool,
    search: Search,
    screen_state: ReadSignal<ScreenState>,
) -> AnyView {
    let path = target.request(&format!("/ws/sandboxes/{}/terminals/{terminal}", target.sandbox));
    let (host, exit) = (NodeRef::<html::Div>::new(), NodeRef::new());
    let state = RwSignal::new(State::Connecting);
    let (symbol, role) =
        if control { ("icon-[keyboard]", "You can type") } else { ("icon-[eye]", "View only") };
    let socket = Socket::default();
    let emulator = StoredValue::new(None::<Emulator>);
    let ctrl = RwSignal::new(false);
    let with_emulator = move |action: &dyn Fn(&Emulator)| emulator.read_value().iter().for_each(action);
    Effect::new(move || {
        let on = ctrl.get();
        with_emulator(&|emulator| emulator.set_ctrl(on));
    });
    let press = move |key| with_emulator(&|emulator| emulator.press_key(key));

    let on_event = move |event| match event {
        Event::Drawn { bytes } => socket.send(&TerminalControl::Ack { bytes }),
        Event::WantsSize(size) if control => socket.send(&TerminalControl::Resize(size)),
        Event::WantsSize(_) => {}
        Event::Found { position, count } => _ = search.found.try_set(Some((position, count))),
        Event::Find => _ = search.open.try_set(true),
        Event::CtrlUsed => _ = ctrl.try_set(false),
        Event::Leave => screen::leave_to(exit),
    };
    Effect::new(move || {
        let Some(host) = host.get() else { return };
        let url = screen::socket_url(&path);
        screen::run_while_mounted(async move {
            let on_input = move |keys: Vec<u8>| socket.send_keys(&keys);
            let Some(mounted) = Mounted::new(&host, control, on_input, on_event).await else {
                state.try_set(State::not_loaded());
                return;
            };
            emulator.try_set_value(Some(Emulator::clone(&mounted)));
            // Among other panes, it takes the keyboard only when its own buttons opened it.
            let is_elsewhere = "input:focus, textarea:focus, dialog[open], .live:not([data-alone]) [aria-label=Terminal]:not(:focus-within)";
            if control && browser::find(is_elsewhere).is_none() {
                mounted.focus();
            }
            screen::stay_connected(state, async || socket.connect(&url, &mounted, state).await).await;
            // The last screen stays readable.
            std::future::pending().await
        });
    });
    let announce_output = move |_| {
        if let Some(emulator) = emulator.get_value() {
            emulator.announce_output();
            emulator.focus();
        }
    };

    view! {
        <div class="relative min-h-0 flex-1 bg-screen">
            <button type="button" class="btn absolute top-2 left-2 z-20 not-focus:sr-only" on:click=announce_output>
                "Read this terminal aloud"
            </button>
            // Another viewer may have made the terminal larger than this page, which then scrolls.
            <div
                class="absolute inset-y-2 right-0 left-3 isolate overflow-auto scheme-dark *:w-max *:min-w-full [&_.xterm-viewport]:bg-screen!"
                data-captures-keys
                node_ref=host
            ></div>
            {screen::veil(state)}
            {when(move || search.open.get(), move || search_bar(search, emulator))}
        </div>
        {control.then(|| screen::key_bar(().into_any(), ctrl, press))}
        <div class="flex h-9 shrink-0 border-t px-2">
            {screen::status("Terminal", state, screen_state, Signal::stored((symbol, role.to_owned())), exit)}
        </div>
    }
    .into_any()
}
