//! A sandbox's desktop, in the console or behind a shared link.

mod feed;
mod lease;
mod panels;
mod viewer;

use leptos::{html, prelude::*};

use self::viewer::{Event, Mounted, Viewer};
use crate::{
    browser,
    screen::{self, State, tool},
    target::Target,
    ui::{icon, use_toasts, when},
};

#[derive(Clone, Copy)]
struct Controls {
    viewer: StoredValue<Option<Viewer>>,
    state: RwSignal<State>,
}

impl Controls {
    fn with(self, action: impl FnOnce(Viewer)) {
        if let Some(viewer) = self.viewer.try_get_value().flatten() {
            action(viewer);
        }
    }

    fn is_live(self) -> bool {
        *self.state.read() == State::Live
    }
}

/// The desktop of the sandbox called `name`. `picture` stands in until it connects, which starts
/// the desktop if it is not running yet.
pub fn desktop(target: Target, name: String, control: bool, picture: Option<String>) -> AnyView {
    let path = match &target.link {
        Some(link) => format!("/ws/links/{link}/desktop"),
        None => format!("/ws/sandboxes/{}/desktop", target.sandbox),
    };
    let (screen_state, feed_open) =
        (screen::follow_screen_state(target.clone(), true), browser::remembered_switch("feed"));
    let (frame, host, exit) = (NodeRef::new(), NodeRef::<html::Div>::new(), NodeRef::new());
    let state = RwSignal::new(State::Connecting);
    let controls = Controls { viewer: StoredValue::new(None), state };
    let toasts = use_toasts();
    let clipboard = RwSignal::new(String::new());
    let [actual_size, keys_open, clipboard_open] = [false; 3].map(RwSignal::new);

    let is_member = target.link.is_none();
    let lease = lease::Lease::new(target, screen_state, control, controls);
    feed::mark_clicks(screen_state, controls);

    let on_event = move |event| match event {
        Event::Live => _ = state.try_set(State::Live),
        Event::Stale => _ = state.try_set(State::Stale),
        Event::Clipboard { text } => _ = clipboard.try_set(text),
        Event::TooLarge => toasts.error(panels::TOO_LARGE),
        Event::Leave => screen::leave_to(exit),
    };
    Effect::new(move || {
        let Some(host) = host.get() else { return };
        let url = screen::socket_url(&path);
        screen::run_while_mounted(async move {
            let Some(mounted) = Mounted::new(&host, control, on_event).await else {
                state.try_set(State::not_loaded());
                return;
            };
            mounted.set_fit(actual_size.try_get_untracked() != Some(true));
            controls.viewer.try_set_value(Some(Viewer::clone(&mounted)));
            screen::stay_connected(state, async || mounted.connect(&url).await).await;
            // The last picture stays, under the reason.
            std::future::pending().await
        });
    });
    Effect::new(move || {
        let fit = !actual_size.get();
        controls.with(|viewer| viewer.set_fit(fit));
    });

    let switch = |symbol, label, on: RwSignal<bool>| {
        tool(symbol, label, Some(on.into()), move || on.update(|on| *on = !*on))
    };
    let input_tools = control.then(|| {
        view! {
            <span class="hidden any-pointer-coarse:contents">
                {tool("icon-[keyboard]", "On-screen keyboard", None, move || controls.with(|viewer| viewer.focus()))}
            </span>
            {switch("icon-[command]", "Special keys", keys_open)}
            {switch("icon-[clipboard]", "Clipboard", clipboard_open)}
        }
    });
    let screenshot = move || controls.with(|viewer| viewer.save_screenshot(&format!("{name}-desktop.png")));

    view! {
        <section class="card @container flex h-full flex-col overflow-hidden" aria-label="Desktop" node_ref=frame>
            <div class="flex h-10 shrink-0 items-center gap-0.5 border-b pr-1.5 pl-3.5">
                <span class="mr-auto flex items-center gap-1.5 font-medium">
                    {icon("icon-[monitor] text-muted")} <span class="@max-lg:sr-only">"Desktop"</span>
                </span>
                {lease.button()}
                {input_tools}
                {tool("icon-[camera]", "Save a screenshot", None, screenshot)}
                {switch("icon-[zoom-in]", "Actual size", actual_size)}
                <span class="contents short:hidden">{switch("icon-[activity]", "Activity", feed_open)}</span>
                {screen::full_screen_tool(frame)}
            </div>
            {lease.bars()}
            {when(move || keys_open.get(), move || panels::keys(controls))}
            {when(move || clipboard_open.get(), move || panels::clipboard(controls, clipboard))}
            <div class="flex min-h-0 flex-1 @max-4xl:flex-col">
                <div
                    class="relative min-h-0 min-w-0 flex-1 border-2 border-screen bg-screen has-[textarea:focus]:border-accent"
                    on:pointerdown=move |_| lease.explain_dropped_input(toasts)
                >
                    {picture.map(|picture| view! {
                        <img
                            class="absolute inset-0 size-full object-contain"
                            src=picture
                            alt="The desktop when this page was opened"
                            hidden=move || *state.read() != State::Connecting
                        />
                    })}
                    <div class="absolute inset-0 scheme-dark" data-captures-keys node_ref=host></div>
                    {screen::veil(state)}
                </div>
                {when(move || feed_open.get(), move || feed::feed(screen_state, is_member))}
            </div>
            {screen::status_bar("Desktop", state, screen_state, lease.role(), exit)}
        </section>
    }
    .into_any()
}
