//! A replay's position, and the controls that move it.

use std::time::Duration;

use leptos::{prelude::*, task::spawn_local};
use pols_api::{Event, Timestamp};

use super::{ReplayData, SETTLE_MILLIS, screens::Screens};
use crate::{browser, format, paths, screen::tool, ui::*};

const TICK_MILLIS: i64 = 100;
/// A longer stretch in which nothing happens is skipped, after a pause on what came before it.
const IDLE_MILLIS: i64 = 2500;
const PAUSE_TICKS: u32 = 12;
const SPEEDS: [i64; 4] = [1, 2, 4, 8];

#[derive(Clone, Copy)]
pub struct Clock {
    pub replay_data: Memo<ReplayData>,
    /// In milliseconds since the epoch.
    pub now: RwSignal<i64>,
    /// The latest event up to now.
    pub current: Memo<Option<Event>>,
    playing: RwSignal<bool>,
    speed: RwSignal<usize>,
}

impl Clock {
    pub fn new(replay_data: Memo<ReplayData>) -> Self {
        let now = RwSignal::new(replay_data.read_untracked().opens_at);
        let current = Memo::new(move |_| {
            replay_data.read().events.iter().rfind(|event| event.at.millis() <= now.get()).cloned()
        });
        Self { replay_data, now, current, playing: RwSignal::new(false), speed: RwSignal::new(0) }
    }

    /// Goes to just after the event, when the screen shows what it did.
    pub fn show(self, event: u64) {
        let replay_data = self.replay_data.read_untracked();
        let mut from_it =
            replay_data.events.iter().skip_while(|other| other.id != event).map(|event| event.at.millis());
        if let Some(at) = from_it.next() {
            self.playing.set(false);
            self.now.set((at + SETTLE_MILLIS).min(from_it.next().map_or(i64::MAX, |next| next - 1)).max(at));
        }
    }

    /// Never returns.
    pub async fn run(self, screens: &Screens) {
        let mut idle_ticks = 0;
        loop {
            browser::sleep(Duration::from_millis(TICK_MILLIS as u64)).await;
            if !self.playing.get_untracked() {
                continue;
            }
            let (replay_data, now) = (self.replay_data.read_untracked(), self.now.get_untracked());
            let next_event = replay_data.events.iter().map(|event| event.at.millis()).find(|at| *at > now);
            let upcoming = next_event.unwrap_or(replay_data.end).min(screens.next_change() as i64);
            idle_ticks = if upcoming - now > IDLE_MILLIS { idle_ticks + 1 } else { 0 };
            let step = TICK_MILLIS * SPEEDS[self.speed.get_untracked()];
            let next = if idle_ticks > PAUSE_TICKS { upcoming - SETTLE_MILLIS } else { now + step };
            self.now.set(next.min(replay_data.end));
            self.playing.set(next < replay_data.end);
        }
    }

    pub fn controls(self, sandbox: String) -> AnyView {
        let Self { replay_data, now, current, playing, speed } = self;
        let toggle = move |_| {
            if now.get_untracked() >= replay_data.read_untracked().end {
                now.set(replay_data.read_untracked().start);
            }
            playing.update(|playing| *playing = !*playing);
        };
        let span = move || replay_data.with(|replay_data| (replay_data.end - replay_data.start).max(1));
        let drag = move |event| {
            let offset =
                event_target_value(&event).split('.').next().and_then(|whole| whole.parse::<i64>().ok());
            now.set(replay_data.read_untracked().start + offset.unwrap_or(0));
        };
        let ticks = move || {
            let replay_data = replay_data.read();
            let tick =
                |event: &Event| format!("M{} 0v1", (event.at.millis() - replay_data.start) * 1000 / span());
            replay_data.events.iter().map(tick).collect::<String>()
        };
        let toasts = use_toasts();
        let copy_link = move || {
            let path = paths::moment(&sandbox, current.get_untracked().map_or(0, |event| event.id));
            let link = format!(
                "{}{path}&at={}",
                window().location().origin().unwrap_or_default(),
                now.get_untracked()
            );
            spawn_local(async move {
                match browser::copy(&link).await {
                    true => toasts.success("Copied a link to this moment."),
                    false => toasts
                        .error(&format!("This browser does not let the page copy. The link is `{link}`")),
                }
            });
        };
        let time = move || format::exact(Timestamp::from(now.get()));
        view! {
            <div class="needs-script flex shrink-0 flex-wrap items-center gap-x-2 border-t px-2 py-1.5">
                <button type="button" class="btn btn-primary" data-icon-only aria-label=move || if playing.get() { "Pause" } else { "Play" } on:click=toggle>
                    {move || icon(if playing.get() { "icon-[pause]" } else { "icon-[play]" })}
                </button>
                <div class="mx-1 grid min-w-40 flex-1">
                    <input
                        class="h-6 w-full accent-accent-solid"
                        type="range"
                        step="any"
                        max=move || span().to_string()
                        prop:value=move || (now.get() - replay_data.read().start).to_string()
                        aria-label="Position"
                        aria-valuetext=time
                        on:input=drag
                    />
                    <svg class="h-1.5 w-full overflow-visible px-2" viewBox="0 0 1000 1" preserveAspectRatio="none" aria-hidden="true">
                        <path class="stroke-faint [vector-effect:non-scaling-stroke]" d=ticks />
                    </svg>
                </div>
                <span class="font-mono text-xs text-muted">{time}</span>
                <button
                    type="button"
                    class="btn btn-quiet btn-small tabular-nums"
                    title="Speed"
                    on:click=move |_| speed.update(|index| *index = (*index + 1) % SPEEDS.len())
                >
                    <span class="sr-only">"Speed "</span> {move || format!("{}×", SPEEDS[speed.get()])}
                </button>
                {tool("icon-[link]", "Copy a link to this moment", None, copy_link)}
            </div>
        }
        .into_any()
    }
}
