//! The moment that History shows. It and the address follow each other.

use std::time::Duration;

use leptos::prelude::*;
use leptos_router::{
    NavigateOptions,
    hooks::{use_location, use_navigate},
};
use pols_api::Event;

use super::{Past, SETTLE_MILLIS, screens::Screens};
use crate::{
    browser,
    changes::asked,
    pages::use_query_value,
    paths,
    timeline::{self, step_id},
};

pub const SPEEDS: [i64; 4] = [1, 2, 4, 8];
const TICK_MILLIS: i64 = 100;
/// A longer stretch in which nothing happens is skipped, after a pause on what came before it.
const IDLE_MILLIS: i64 = 2500;
const PAUSE_TICKS: u32 = 12;
/// While the moment moves, the page reads what belongs to it this often at most.
const READ_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub struct Clock {
    past: ReadSignal<Past>,
    /// In milliseconds since the epoch.
    pub now: Memo<i64>,
    /// The step that is marked in the list.
    pub current: Memo<Option<u64>>,
    pub playing: RwSignal<bool>,
    /// An index of `SPEEDS`.
    pub speed: RwSignal<usize>,
    /// Where playing or dragging has led, which the address may not say yet.
    moved: RwSignal<Option<i64>>,
}

/// Just after the step, when the screen shows what it did.
fn after(past: &Past, step: &Event) -> i64 {
    let at = step.at.millis();
    let next =
        past.steps.iter().rfind(|other| other.id > step.id).map_or(i64::MAX, |next| next.at.millis() - 1);
    (at + SETTLE_MILLIS).min(next).max(at)
}

/// The one that last began or ended.
fn step_at(past: &Past, now: i64) -> Option<&Event> {
    let latest =
        |step: &Event| [Some(step.at), step.started_at].into_iter().flatten().find(|at| at.millis() <= now);
    past.steps.iter().rev().filter(|step| latest(step).is_some()).max_by_key(|step| latest(step))
}

impl Clock {
    pub fn new(past: ReadSignal<Past>, path: Memo<String>) -> Self {
        let (event, at, query) = (use_query_value("event"), use_query_value("at"), use_location().search);
        let (moved, playing) = (RwSignal::new(None), RwSignal::new(false));
        let by_time = Memo::new(move |_| moved.get().or(at.read().parse::<i64>().ok()));
        let asked = move |past: &Past| {
            let id = event.read().parse::<u64>().ok();
            let listed = past.steps.iter().find(|step| id == Some(step.id) || id == Some(step_id(step)));
            listed.or(past.shown.as_ref()).cloned()
        };
        let now = Memo::new(move |_| {
            let past = past.read();
            let now = by_time.get().or_else(|| Some(after(&past, &asked(&past)?)));
            now.unwrap_or(past.end).min(past.end).max(past.span.start)
        });
        let current = Memo::new(move |_| {
            let past = past.read();
            match by_time.get().filter(|_| moved.read().is_some() || event.read().is_empty()) {
                Some(now) => step_at(&past, now).map(step_id),
                None => asked(&past).as_ref().map(step_id),
            }
        });

        let (navigate, written, is_due) =
            (use_navigate(), StoredValue::new(String::new()), StoredValue::new(false));
        let write = Callback::new(move |()| {
            is_due.set_value(false);
            let query = query.get_untracked();
            let Some(now) = moved.get_untracked().filter(|_| !asked::is_open(&query)) else { return };
            written.set_value(now.to_string());
            let view = paths::query_value(&query, "view");
            let address = timeline::with_filters(&path.get_untracked(), &query);
            let address = paths::with_query(&address, &[("view", &view), ("at", &now.to_string())]);
            navigate(&address, NavigateOptions { replace: true, scroll: false, ..Default::default() });
        });
        Effect::new(move || {
            // While it plays, only another step needs another read.
            if playing.get() {
                current.track()
            } else {
                moved.track()
            }
            if moved.read_untracked().is_some() && !std::mem::replace(&mut *is_due.write_value(), true) {
                set_timeout(move || _ = write.try_run(()), READ_PAUSE);
            }
        });
        Effect::new(move || {
            if !event.read().is_empty() || at.read().is_empty() || *at.read() != *written.read_value() {
                moved.set(None);
                playing.set(false);
            }
        });
        Effect::new(move || _ = asked::is_open(&query.read()).then(|| playing.set(false)));
        Self { past, now, current, playing, speed: RwSignal::new(0), moved }
    }

    pub fn move_to(self, at: i64) {
        self.moved.set(Some(at));
    }

    /// Never returns.
    pub async fn run(self, screens: &Screens) {
        let mut idle_ticks = 0;
        loop {
            browser::sleep(Duration::from_millis(TICK_MILLIS as u64)).await;
            if !self.playing.get_untracked() {
                continue;
            }
            let (past, now) = (self.past.read_untracked(), self.now.get_untracked());
            let next_step = past.steps.iter().map(|step| step.at.millis()).rfind(|at| *at > now);
            // What follows the page's newest step is not known yet.
            let upcoming = next_step.unwrap_or(if past.has_newer { now } else { past.end });
            let upcoming = upcoming.min(screens.next_change() as i64);
            idle_ticks = if upcoming - now > IDLE_MILLIS { idle_ticks + 1 } else { 0 };
            let step = TICK_MILLIS * SPEEDS[self.speed.get_untracked()];
            let next = if idle_ticks > PAUSE_TICKS { upcoming - SETTLE_MILLIS } else { now + step };
            self.move_to(next.min(past.end));
            if next >= past.end {
                self.playing.set(false);
            }
        }
    }
}
