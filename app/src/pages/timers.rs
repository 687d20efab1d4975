//! Idle pause, idle stop and maximum life, as the forms for a new sandbox and for its settings ask for them.

use leptos::prelude::*;
use pols_api::UpdateSandbox;

use crate::{format, ui::*};

const MINUTE: u64 = 60;
const HOUR: u64 = 3600;

pub(super) fn fields(timers: &UpdateSandbox) -> AnyView {
    let [idle_pause_seconds, idle_stop_seconds, max_life_seconds] =
        [timers.idle_pause_seconds, timers.idle_stop_seconds, timers.max_life_seconds]
            .map(|seconds| seconds.filter(|seconds| *seconds > 0));
    let pause = choices(&[MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR], idle_pause_seconds);
    let idle = choices(&[5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 4 * HOUR, 24 * HOUR], idle_stop_seconds);
    let life = choices(&[30 * MINUTE, HOUR, 4 * HOUR, 8 * HOUR, 24 * HOUR, 168 * HOUR], max_life_seconds);
    view! {
        <div class="grid gap-4 sm:grid-cols-2">
            <Select
                label="Pause when idle for"
                name="pause"
                options=pause
                value=idle_pause_seconds.unwrap_or(0).to_string()
                hint="Its programs are kept, and using it wakes it."
            />
            <Select
                label="Stop when idle for"
                name="idle"
                options=idle
                value=idle_stop_seconds.unwrap_or(0).to_string()
                hint="With no command running and no connection open."
            />
            <Select
                label="Maximum life"
                name="life"
                options=life
                value=max_life_seconds.unwrap_or(0).to_string()
                hint="From each start, however busy it is."
            />
        </div>
    }
    .into_any()
}

/// The CLI and the API can set any number of seconds, so the present one is always among them.
fn choices(usual: &[u64], present: Option<u64>) -> Vec<(String, String)> {
    let mut seconds = usual.to_vec();
    if let Some(present) = present.filter(|present| !usual.contains(present)) {
        seconds.insert(usual.partition_point(|usual| *usual < present), present);
    }
    let mut all = options(&[("0", "Off")]);
    all.extend(seconds.into_iter().map(|seconds| (seconds.to_string(), format::duration(seconds))));
    all
}

/// Zero is off.
#[cfg(feature = "ssr")]
pub(super) fn read(fields: &Fields) -> Result<UpdateSandbox, pols_api::Problem> {
    let seconds = |name| fields.optional(name, "a number of seconds");
    Ok(UpdateSandbox {
        idle_pause_seconds: seconds("pause")?,
        idle_stop_seconds: seconds("idle")?,
        max_life_seconds: seconds("life")?,
        ..UpdateSandbox::default()
    })
}
