//! Charts are SVG that the server draws, so they are in the first response and need no library.

use std::fmt::Write;

use leptos::{ev, prelude::*};
use pols_api::{SAMPLE_SECONDS, Sample, Timestamp};
use serde::{Deserialize, Serialize};
use wasm_bindgen::JsCast;

use super::amount;
use crate::{
    format::{self, Amount},
    zone::use_zone,
};

/// The side of the square that a chart is drawn in, before CSS stretches it.
const SIDE: u64 = 1000;
/// Samples further apart than this are not joined: the sandbox was not running in between.
const GAP_SECONDS: u64 = 4 * SAMPLE_SECONDS;

#[derive(Clone, Copy, PartialEq)]
pub enum Metric {
    Cpu,
    Memory,
    Disk,
}

impl Metric {
    pub fn title(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Memory => "Memory",
            Self::Disk => "Disk",
        }
    }

    pub fn of(self, sample: &Sample) -> u64 {
        match self {
            Self::Cpu => sample.cpu_millicores.into(),
            Self::Memory => sample.memory_bytes,
            Self::Disk => sample.disk_bytes,
        }
    }

    pub fn amount(self, value: u64) -> Amount {
        if self == Self::Cpu { format::cpus(value) } else { format::bytes(value) }
    }
}

/// The last hour, in a fifth of the bytes that its samples take as JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    end_millis: i64,
    /// Oldest first: the age in seconds, then each [`Metric`].
    points: Vec<[u64; 4]>,
}

impl History {
    pub fn new(samples: &[Sample], end: Timestamp) -> Self {
        let point = |s: &Sample| [end.since(s.at).as_secs(), Metric::Cpu.of(s), s.memory_bytes, s.disk_bytes];
        Self { end_millis: end.millis(), points: samples.iter().map(point).collect() }
    }

    fn series(&self, metric: Metric) -> Vec<(u64, u64)> {
        self.points.iter().map(|point| (point[0], point[1 + metric as usize])).collect()
    }

    /// A young sandbox gets a shorter axis, so that its line is more than a speck.
    fn window_seconds(&self) -> u64 {
        let oldest = self.points.first().map_or(u64::MAX, |point| point[0]);
        [120, 300, 900, 1800].into_iter().find(|window| oldest <= *window).unwrap_or(3600)
    }
}

/// On a square-root scale: the limit is always in view, yet the small share of it that most sandboxes
/// use still has a shape. Half the height is a quarter of `top`.
fn height(value: u64, top: u64) -> u64 {
    (value.min(top).saturating_mul(SIDE * SIDE) / top.max(1)).isqrt()
}

/// The SVG paths of a line and of the area beneath it.
fn trace(series: &[(u64, u64)], window_seconds: u64, top: u64) -> (String, String) {
    let x = |age: u64| SIDE - age.min(window_seconds) * SIDE / window_seconds;
    let y = |value: u64| SIDE - height(value, top);
    let (mut line, mut area) = (String::new(), String::new());
    for run in series.chunk_by(|older, newer| older.0.abs_diff(newer.0) <= GAP_SECONDS) {
        let mut points = String::new();
        for &(age, value) in run {
            _ = write!(points, "{} {} ", x(age), y(value));
        }
        // `h0` makes a lone sample a dot.
        _ = write!(line, "M{points}h0");
        _ = write!(area, "M{} {SIDE} {points}V{SIDE}z", x(run[0].0));
    }
    (line, area)
}

fn plot(class: &'static str, (line, area): (String, String)) -> AnyView {
    view! {
        <svg class=class viewBox="0 0 1000 1000" preserveAspectRatio="none" aria-hidden="true">
            <path class="plot-area" d=area />
            <path class="plot-line" d=line />
        </svg>
    }
    .into_any()
}

/// The shape of the last two minutes, and the present figure.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Sparkline {
    paths: (String, String),
    value: u64,
}

impl Sparkline {
    /// None without a sample.
    pub fn new(metric: Metric, recent: &[Sample]) -> Option<Self> {
        let last = recent.last()?;
        let series = History::new(recent, last.at).series(metric);
        let peak = series.iter().map(|point| point.1).max().unwrap_or(0);
        // Scaled to the peak alone, an idle sandbox's noise would look like work.
        let floor = if metric == Metric::Cpu { 1000 } else { 256 << 20 };
        Some(Self { paths: trace(&series, 115, peak.max(floor)), value: metric.of(last) })
    }
}

pub fn sparkline(metric: Metric, line: Option<Sparkline>) -> AnyView {
    let Some(Sparkline { paths, value }) = line else { return no_figure() };
    view! {
        <span class="flex items-center gap-2">
            {plot("h-4 w-10 shrink-0 overflow-visible border-b", paths)}
            {amount(metric.amount(value))}
        </span>
    }
    .into_any()
}

pub fn no_figure() -> AnyView {
    view! { <span class="text-muted">"–"</span> }.into_any()
}

/// `pointed` is how many seconds ago the read-out is of. Charts that share it move together.
#[component]
pub fn Chart(
    metric: Metric,
    history: Signal<History>,
    limit: u64,
    pointed: RwSignal<Option<u64>>,
) -> impl IntoView {
    let zone = use_zone();
    let window = move || history.read().window_seconds();
    let shown = move || {
        let age = pointed.get().unwrap_or(0);
        let nearest = history.read().series(metric).into_iter().min_by_key(|point| point.0.abs_diff(age));
        nearest.filter(|point| point.0.abs_diff(age) <= GAP_SECONDS)
    };
    let caption = move || {
        let history = history.read();
        match pointed.get() {
            Some(age) => {
                let age = shown().map_or(age, |point| point.0);
                zone.clock(Timestamp::from(history.end_millis).minus_seconds(age))
            }
            None => match history.series(metric).iter().map(|point| point.1).max() {
                Some(peak) => format!("Peak {}", metric.amount(peak)),
                None => "No samples".to_owned(),
            },
        }
    };
    let cursor = move || {
        let (age, value) = pointed.get().and_then(|_| shown())?;
        let (left, bottom) = (1000 - age.min(window()) * 1000 / window(), height(value, limit) / 10);
        let place = format!("left:{}.{}%;--at:{bottom}%", left / 10, left % 10);
        Some(view! { <div class="plot-cursor" style=place></div> })
    };
    let point = move |event: ev::PointerEvent| {
        let Some(area) = event.current_target() else { return };
        let area = area.unchecked_into::<web_sys::Element>().get_bounding_client_rect();
        let from_right = (area.right() - f64::from(event.client_x())) / area.width();
        pointed.set(Some(((from_right * window() as f64) as u64).min(window())));
    };
    let step = move |event: ev::KeyboardEvent| {
        let (age, stride) = (pointed.get().unwrap_or(0), SAMPLE_SECONDS.max(window() / 60));
        match event.key().as_str() {
            "ArrowLeft" => pointed.set(Some(window().min(age + stride))),
            "ArrowRight" => pointed.set(Some(age.saturating_sub(stride))),
            _ => {}
        }
    };
    view! {
        <section class="card p-4" aria-label=metric.title()>
            <div class="flex items-baseline justify-between gap-2">
                <h2 class="font-medium text-muted">{metric.title()}</h2>
                <p class="text-xs text-muted tabular-nums">{caption}</p>
            </div>
            <p class="mt-0.5 -mb-4 text-xl font-semibold tracking-tight">
                {move || shown().map_or_else(no_figure, |point| amount(metric.amount(point.1)))}
            </p>
            <p class="mb-0.5 text-right text-xs text-muted">{format!("Limit {}", metric.amount(limit))}</p>
            <div
                class="plot"
                role="img"
                tabindex="0"
                aria-label=move || format!("{} over the last {}", metric.title(), format::span(window()))
                on:pointermove=point
                on:pointerleave=move |_| pointed.set(None)
                on:keydown=step
                on:blur=move |_| pointed.set(None)
            >
                {move || plot("size-full overflow-visible", trace(&history.read().series(metric), window(), limit))}
                <span class="absolute right-0 bottom-1/2 mb-0.5 text-xs text-muted">{metric.amount(limit / 4).to_string()}</span>
                {cursor}
            </div>
            <div class="mt-1.5 flex justify-between text-xs text-muted" aria-hidden="true">
                <span>{move || format!("{} ago", format::span(window()))}</span>
                <span>"Now"</span>
            </div>
        </section>
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_breaks_where_the_sandbox_was_stopped() {
        let (line, _) = trace(&[(100, 0), (95, 5), (0, 20)], 100, 20);
        assert_eq!(line, "M0 1000 50 500 h0M1000 0 h0");
    }

    #[test]
    fn a_line_stays_inside_its_chart() {
        assert_eq!(trace(&[(9999, u64::MAX)], 100, 10).0, "M0 0 h0");
    }
}
