//! The recorded desktop and terminal, at the clock's moment.

use leptos::{html, prelude::*};
use pols_api::{Event, ScreenSize};

use super::{
    History,
    screens::{self, Mounted, Screens},
};
use crate::{screen, ui::*};

const MARKER_MILLIS: i64 = 2000;

pub(super) fn recorded_screens(History { sandbox, past, clock, .. }: History) -> AnyView {
    let (now, sandbox) = (clock.now, sandbox.get_value());
    let (picture, terminal) = (NodeRef::<html::Img>::new(), NodeRef::<html::Div>::new());
    let (screens, shown, terminal_name) =
        (RwSignal::new(None::<Screens>), RwSignal::new(false), RwSignal::new(String::new()));
    let (address, toasts) = (format!("/recordings/{sandbox}"), use_toasts());
    let failed = move || toasts.error("A part of the recording could not be loaded. Reload the page.");
    let on_event = move |event| match event {
        screens::Event::Desktop { shown: is } => _ = shown.try_set(is),
        screens::Event::Terminal { name } => _ = terminal_name.try_set(name),
        screens::Event::Failed => failed(),
    };
    Effect::new(move || {
        let (Some(picture), Some(terminal), address) = (picture.get(), terminal.get(), address.clone())
        else {
            return;
        };
        screen::run_while_mounted(async move {
            let Some(mounted) = Mounted::new(&picture, &terminal, &address, on_event).await else {
                return failed();
            };
            screens.try_set(Some(Screens::clone(&mounted)));
            clock.run(&mounted).await;
        });
    });
    Effect::new(move || {
        let casts = serde_json::to_string(&past.read().casts).unwrap_or_default();
        screens.get().iter().for_each(|screens| screens.set_casts(&casts));
    });
    Effect::new(move || screens.get().iter().for_each(|screens| screens.seek(now.get() as f64)));

    let is_private = Memo::new(move |_| {
        let is_edge = |event: &&Event| {
            event.operation.starts_with("control.private_") && event.at.millis() <= now.get()
        };
        past.read().steps.iter().find(is_edge).is_some_and(|edge| edge.operation == "control.private_start")
    });
    let gap = move || {
        let (symbol, words) = match () {
            () if shown.get() => return None,
            () if is_private.get() => ("icon-[eye-off]", "Private entry. Nothing was recorded."),
            () => ("icon-[monitor-off]", "The desktop was not recorded at this moment."),
        };
        Some(
            view! { <p class="absolute inset-0 flex items-center justify-center gap-2 p-6 text-white/70">{icon(symbol)} {words}</p> },
        )
    };
    // A desktop can be resized while it is recorded.
    let size = RwSignal::new(ScreenSize::default());
    let measure = move |_| {
        let now = picture
            .get_untracked()
            .map(|image| ScreenSize { width: image.natural_width(), height: image.natural_height() });
        now.filter(|now| *now != size.get_untracked()).into_iter().for_each(|now| size.set(now));
    };
    let shape = move || {
        let ScreenSize { width, height } = size.get();
        format!("aspect-ratio:{width}/{height};width:min(100cqw,100cqh*{width}/{height})")
    };
    let marker = move || {
        let past = past.read();
        let latest = past.steps.iter().find(|step| step.at.millis() <= now.get());
        let point =
            latest.filter(|step| shown.get() && now.get() - step.at.millis() < MARKER_MILLIS)?.point?;
        let ScreenSize { width, height } = size.get();
        let place = format!("left:calc(100%*{}/{width});top:calc(100%*{}/{height})", point.x, point.y);
        Some(view! { <span class="click-marker" style=place></span> })
    };
    let has_desktop = Memo::new(move |_| past.read().has_desktop);
    view! {
        <div class="relative grid min-h-0 flex-4 place-items-center bg-screen [container-type:size] @max-3xl:min-h-56" hidden=move || !has_desktop.get()>
            <div class="relative" style=shape hidden=move || !shown.get()>
                <img class="size-full" alt="The desktop at this moment" on:load=measure node_ref=picture />
                {marker}
            </div>
            {gap}
        </div>
        <div class="flex min-h-0 flex-2 flex-col overflow-hidden bg-screen data-blank:max-h-7 not-data-blank:@max-3xl:min-h-48" data-blank=move || terminal_name.read().is_empty() role="group" aria-label="Recorded terminal" hidden=move || past.read().casts.is_empty()>
            <p class="flex items-center gap-1.5 px-3 py-1 text-xs text-white/70">
                {icon("icon-[square-terminal]")}
                {move || Some(terminal_name.get()).filter(|name| !name.is_empty()).unwrap_or_else(|| "No terminal had printed anything yet".to_owned())}
            </p>
            <div class="isolate min-h-0 flex-1 overflow-auto pl-3 scheme-dark *:w-max [&_.xterm-viewport]:bg-screen!" tabindex="0" node_ref=terminal></div>
        </div>
    }
    .into_any()
}
