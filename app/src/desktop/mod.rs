//! A sandbox's desktop, in the console or behind a shared link.

mod lease;
mod panels;
mod viewer;
mod zoom;

use leptos::{html, prelude::*};

use self::viewer::{Event, Mounted, Viewer, Zoom};
use crate::{
    browser,
    files::{DropZone, Uploads, upload_status},
    screen::{self, ScreenState, State, tool},
    target::Target,
    timeline::feed,
    ui::{splitter, use_toasts, when},
};

/// Where dropped files go.
const DESKTOP_FOLDER: &str = "/home/user/Desktop";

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

    /// Tells the viewer of each change of `switch`.
    fn follow(self, switch: RwSignal<bool>, tell: fn(&Viewer, bool)) {
        Effect::new(move || {
            let on = switch.get();
            self.with(|viewer| tell(&viewer, on));
        });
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
    let (screen_state, feed_open) = (
        screen::follow_screen_state(target.clone(), true, Default::default()),
        browser::remembered_switch("activity"),
    );
    let (host, exit) = (NodeRef::<html::Div>::new(), NodeRef::new());
    let state = RwSignal::new(State::Connecting);
    let controls = Controls { viewer: StoredValue::new(None), state };
    let toasts = use_toasts();
    let clipboard = RwSignal::new(String::new());
    let [keys_open, clipboard_open, full, trackpad, ctrl] = [false; 5].map(RwSignal::new);
    let zoom = RwSignal::new(None::<Zoom>);
    let uploads = StoredValue::new(Uploads::of(target.clone()));
    let zone = DropZone::new(uploads);
    let drop_folder = move || control.then(|| DESKTOP_FOLDER.to_owned());

    // A member has the Steps pane instead.
    let has_feed = target.link.is_some();
    let lease = lease::Lease::new(target, screen_state, control, controls);
    mark_clicks(screen_state, controls);

    let on_event = move |event| match event {
        Event::Live => _ = state.try_set(State::Live),
        Event::Stale => _ = state.try_set(State::Stale),
        Event::Clipboard { text } => _ = clipboard.try_set(text),
        Event::TooLarge => toasts.error(panels::TOO_LARGE),
        Event::Input => untrack(|| lease.why_input_is_dropped()).into_iter().for_each(|why| toasts.info(why)),
        Event::CtrlUsed => _ = ctrl.try_set(false),
        Event::Zoom(now) => _ = zoom.try_set(Some(now)),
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
            controls.viewer.try_set_value(Some(Viewer::clone(&mounted)));
            screen::stay_connected(state, async || mounted.connect(&url).await).await;
            // The last picture stays, under the reason.
            std::future::pending().await
        });
    });
    controls.follow(trackpad, Viewer::set_trackpad);
    controls.follow(ctrl, Viewer::set_ctrl);
    // On a phone, helping takes the whole screen.
    let is_helping = Memo::new(move |_| lease.is_mine() && zoom.read().is_some());
    Effect::new(move |was_filled: Option<bool>| {
        let fills = is_helping.get() && browser::is_small();
        if fills != (was_filled == Some(true)) {
            full.set(fills);
            controls.with(|viewer| viewer.zoom(if fills { "fill" } else { "fit" }));
        }
        fills
    });

    let switch = |symbol, label, on: RwSignal<bool>| {
        tool(symbol, label, Some(on.into()), move || on.update(|on| *on = !*on))
    };
    let panel_tools = control.then(|| {
        (
            switch("icon-[command]", "Special keys", keys_open),
            switch("icon-[clipboard]", "Clipboard", clipboard_open),
        )
    });
    let key_bar = control.then(|| {
        let keyboard = tool("icon-[keyboard]", "On-screen keyboard", None, move || {
            controls.with(|viewer| viewer.focus())
        });
        let tools = (keyboard, switch("icon-[touchpad]", "Trackpad", trackpad)).into_any();
        screen::key_bar(tools, ctrl, move |key| controls.with(|viewer| viewer.press_key(key)))
    });
    let screenshot = move || controls.with(|viewer| viewer.save_screenshot(&format!("{name}-desktop.png")));

    view! {
        <section class="card @container flex h-full flex-col overflow-hidden" aria-label="Desktop" data-full=move || full.get()>
            <div class="desktop-bar">
                {screen::status("Desktop", state, screen_state, lease.role(), NodeRef::new())}
                {lease.button()}
                {panel_tools}
                {tool("icon-[camera]", "Save a screenshot", None, screenshot)}
                {zoom::tools(controls, zoom.read_only())}
                <span class="contents short:hidden">{has_feed.then(|| switch("icon-[activity]", "Activity", feed_open))}</span>
                {screen::full_screen_tool(full)}
            </div>
            {lease.bars()}
            {when(move || keys_open.get(), move || panels::keys(controls))}
            {when(move || clipboard_open.get(), move || panels::clipboard(controls, lease, clipboard))}
            {upload_status(uploads)}
            <div class="flex min-h-0 flex-1 @max-4xl:flex-col">
                <div
                    class="relative min-h-0 min-w-0 flex-1 border-2 border-screen bg-screen has-[textarea:focus]:border-accent"
                    on:dragover=move |event| zone.drag_over(&event, drop_folder())
                    on:dragleave=move |_| zone.is_dragging.set(false)
                    on:drop=move |event| zone.drop(&event, drop_folder())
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
                    // After the screen, or Tab would lead straight back into it.
                    <p class="exit-hint" tabindex="-1" node_ref=exit>"Tab goes on from here"</p>
                    <p class="drop-hint" hidden=move || !zone.is_dragging.get()>"Drop to upload to ~/Desktop"</p>
                    {screen::veil(state)}
                </div>
                {when(move || has_feed && feed_open.get(), move || activity(screen_state))}
            </div>
            {key_bar}
        </section>
    }
    .into_any()
}

/// Marks each click that comes after the page has opened.
fn mark_clicks(screen_state: ReadSignal<ScreenState>, controls: Controls) {
    Effect::new(move |seen: Option<Option<u64>>| {
        let screen_state = screen_state.read();
        let events = &screen_state.feed.as_ref()?.events;
        let fresh = events.iter().take_while(|event| seen.flatten().is_some_and(|seen| event.id > seen));
        for point in fresh.filter_map(|event| event.point) {
            controls.with(|viewer| viewer.mark(point.x, point.y));
        }
        Some(events.first().map_or(0, |newest| newest.id))
    });
}

fn activity(screen_state: ReadSignal<ScreenState>) -> AnyView {
    let empty = || {
        view! { <p class="p-4 text-center text-muted">"What an agent does here appears as it happens."</p> }
            .into_any()
    };
    view! {
        {splitter("feed", "Size of the picture")}
        <div class="min-h-0 min-w-0 flex-[var(--pane-feed,0.4)_1_0] overflow-y-auto short:hidden" role="group" aria-label="Activity" tabindex="0">
            {feed(screen_state, false, empty)}
        </div>
    }
    .into_any()
}
