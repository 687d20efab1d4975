//! Plays a sandbox's recordings in step with its timeline.

mod clock;
mod replay_data;
mod screens;

use leptos::{html, prelude::*, server_fn::ServerFn};
use pols_api::{Event, SandboxId, ScreenSize};

pub use self::replay_data::ReplayData;
#[cfg(feature = "ssr")]
pub use self::replay_data::read;
use self::{
    clock::Clock,
    replay_data::EraseRecordings,
    screens::{Mounted, Screens},
};
use crate::{
    browser, format,
    pages::use_query_value,
    paths, screen,
    timeline::{StepActions, brief, step_actions},
    ui::*,
};

/// How long after an action the screen usually shows it.
const SETTLE_MILLIS: i64 = 800;
const MARKER_MILLIS: i64 = 2000;

pub fn replay(sandbox: SandboxId, replay_data: Memo<ReplayData>, steps: StepActions) -> AnyView {
    let clock = Clock::new(replay_data);
    let (event, at) = (use_query_value("event"), use_query_value("at"));
    let has_event = Memo::new(move |_| {
        event.get().parse().ok().filter(|id| replay_data.read().events.iter().any(|event| event.id == *id))
    });
    let go_to_address = move || match (at.get().parse::<i64>(), has_event.get()) {
        (Ok(at), _) => clock
            .now
            .set(replay_data.with_untracked(|replay_data| at.max(replay_data.start).min(replay_data.end))),
        (_, Some(event)) => clock.show(event),
        _ => {}
    };
    untrack(go_to_address);
    Effect::new(go_to_address);

    let full = RwSignal::new(false);
    let unavailable = (!replay_data.read_untracked().can_erase).then_some("Only an admin or an owner can.");
    view! {
        <div class="hidden noscript:block"><Notice tone=Tone::Warn>"A replay needs JavaScript."</Notice></div>
        <div class="screens">
            <div class="screen max-sm:min-h-150">
                <div>
                    <section class="card @container flex h-full flex-col overflow-hidden" aria-label="Replay" data-full=move || full.get()>
                        <div class="flex h-10 shrink-0 items-center gap-0.5 border-b pr-1.5 pl-3.5">
                            <span class="mr-auto flex items-center gap-1.5 font-medium">{icon("icon-[circle-play] text-muted")} "Replay"</span>
                            <DeleteButton
                                id="erase-recordings"
                                object="the recordings"
                                action=EraseRecordings::PATH
                                field=("sandbox", sandbox.to_string())
                                confirm="Delete recordings"
                                effect="This sandbox's recordings of the desktop and terminals are erased for good. Its timeline stays."
                                unavailable
                            />
                            {screen::full_screen_tool(full)}
                        </div>
                        <div class="flex min-h-0 flex-1 @max-4xl:flex-col">
                            <div class="flex min-h-0 min-w-0 flex-1 flex-col">
                                {recorded_screens(&sandbox, clock)}
                                {clock.controls(sandbox.to_string())}
                                {last_step(clock, steps)}
                            </div>
                            {moments(sandbox.to_string(), clock)}
                        </div>
                    </section>
                </div>
            </div>
        </div>
    }
    .into_any()
}

fn recorded_screens(sandbox: &SandboxId, clock: Clock) -> AnyView {
    let Clock { replay_data, now, current, .. } = clock;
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
        let casts = serde_json::to_string(&replay_data.read().casts).unwrap_or_default();
        screens.get().iter().for_each(|screens| screens.set_casts(&casts));
    });
    Effect::new(move || screens.get().iter().for_each(|screens| screens.seek(now.get() as f64)));

    let is_private = Memo::new(move |_| {
        let is_edge = |event: &&Event| {
            event.operation.starts_with("control.private_") && event.at.millis() <= now.get()
        };
        replay_data
            .read()
            .events
            .iter()
            .rfind(is_edge)
            .is_some_and(|edge| edge.operation == "control.private_start")
    });
    let gap = move || {
        let (symbol, words) = match () {
            () if shown.get() => return None,
            () if is_private.get() => ("icon-[eye-off]", "Private entry. Nothing was recorded."),
            () if replay_data.read().has_desktop => {
                ("icon-[monitor-off]", "The desktop was not recorded at this moment.")
            }
            () => (
                "icon-[monitor-off]",
                "There is no recording of the desktop. It is recorded while it runs, unless the organization has turned that off.",
            ),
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
        let point = current
            .get()
            .filter(|event| shown.get() && now.get() - event.at.millis() < MARKER_MILLIS)?
            .point?;
        let ScreenSize { width, height } = size.get();
        let place = format!("left:calc(100%*{}/{width});top:calc(100%*{}/{height})", point.x, point.y);
        Some(view! { <span class="click-marker" style=place></span> })
    };
    let only_terminals =
        move || replay_data.with(|replay_data| !replay_data.has_desktop && !replay_data.casts.is_empty());
    view! {
        <div class="relative grid min-h-0 flex-2 place-items-center bg-screen [container-type:size]" hidden=only_terminals>
            <div class="relative" style=shape hidden=move || !shown.get()>
                <img class="size-full" alt="The desktop at this moment" on:load=measure node_ref=picture />
                {marker}
            </div>
            {gap}
        </div>
        <div class="flex min-h-0 flex-1 flex-col overflow-hidden border-t bg-screen data-blank:max-h-7" data-blank=move || !only_terminals() && terminal_name.read().is_empty() role="group" aria-label="Recorded terminal" hidden=move || replay_data.read().casts.is_empty()>
            <p class="flex items-center gap-1.5 px-3 py-1 text-xs text-white/70">
                {icon("icon-[square-terminal]")}
                {move || Some(terminal_name.get()).filter(|name| !name.is_empty()).unwrap_or_else(|| "No terminal had printed anything yet".to_owned())}
            </p>
            <div class="isolate min-h-0 flex-1 overflow-auto pl-3 scheme-dark *:w-max [&_.xterm-viewport]:bg-screen!" tabindex="0" node_ref=terminal></div>
        </div>
    }
    .into_any()
}

/// The latest step at the moment that is shown, whose checkpoint holds the disk as it was then.
fn last_step(clock: Clock, offered: StepActions) -> AnyView {
    let step = Memo::new(move |_| {
        let current = clock.current.read().as_ref()?.id;
        let is_done = |event: &&Event| event.checkpoint.is_some() && event.id <= current;
        clock.replay_data.read().events.iter().rfind(is_done).cloned()
    });
    let words = move || {
        step.read().as_ref().map_or_else(|| "No step has ended yet".to_owned(), |event| event.detail.clone())
    };
    view! {
        <div class="flex min-h-9 shrink-0 flex-wrap items-center gap-x-4 border-t px-3.5" role="group" aria-label="Last step">
            <p class="min-w-0 flex-1 basis-32 truncate font-mono text-xs text-muted">{words}</p>
            {move || step_actions(step.read().as_ref()?, &offered)}
        </div>
    }
    .into_any()
}

fn moments(sandbox: String, clock: Clock) -> AnyView {
    let Clock { replay_data, current, .. } = clock;
    let current = Memo::new(move |_| current.get().map(|event| event.id));
    Effect::new(move || {
        current.track();
        request_animation_frame(|| {
            browser::find("#moments [aria-current]").iter().for_each(|row| browser::reveal(row))
        });
    });
    let events = RwSignal::new(replay_data.read_untracked().events.clone());
    Effect::new(move || events.set(replay_data.read().events.clone()));
    let row = move |event: &Event| {
        let (id, time) = (event.id, format::exact(event.at)[11..19].to_owned());
        view! {
            <li>
                <button type="button" class="moment" aria-current=move || (current.get() == Some(id)).then_some("true") on:click=move |_| clock.show(id)>
                    {brief(event, time.into_any())}
                </button>
            </li>
        }
        .into_any()
    };
    let more = |text: &'static str, edge: fn(&ReplayData) -> Option<&Event>| {
        let sandbox = sandbox.clone();
        move || {
            edge(&replay_data.read()).map(|event| view! { <a class="moment link justify-center" href=paths::moment(&sandbox, event.id)>{text}</a> })
        }
    };
    view! {
        <div id="moments" class="shrink-0 overflow-y-auto @max-4xl:h-2/5 @max-4xl:border-t @4xl:w-96 @4xl:border-l">
            {more("Earlier", |replay_data| replay_data.events.first().filter(|_| replay_data.has_earlier))}
            <ol aria-label="Moments">{each(events.read_only(), Vec::as_slice, |event| event.id.to_string(), row)}</ol>
            {more("Later", |replay_data| replay_data.events.last().filter(|_| replay_data.has_later))}
        </div>
    }
    .into_any()
}
