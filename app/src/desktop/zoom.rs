//! The toolbar's buttons for how large the desktop is drawn.

use leptos::prelude::*;

use super::{Controls, viewer::Zoom};
use crate::screen::tool;

const STEP: f64 = 1.25;

pub fn tools(controls: Controls, zoom: ReadSignal<Option<Zoom>>) -> AnyView {
    let step = |symbol, label, factor| {
        tool(symbol, label, None, move || controls.with(|viewer| viewer.zoom_by(factor)))
    };
    let fits = Signal::derive(move || zoom.get().is_none_or(|zoom| zoom.fits));
    let is_actual = Signal::derive(move || zoom.get() == Some(Zoom { percent: 100, fits: false }));
    let show = move |size| controls.with(|viewer| viewer.zoom(size));
    view! {
        <span class="needs-script flex items-center @max-2xl:hidden">
            {step("icon-[minus]", "Zoom out", 1.0 / STEP)}
            <span class="w-9 text-center text-xs text-muted tabular-nums">
                {move || zoom.get().map(|zoom| format!("{}%", zoom.percent))}
            </span>
            {step("icon-[plus]", "Zoom in", STEP)}
        </span>
        {tool("icon-[shrink]", "Fit", Some(fits), move || show("fit"))}
        {tool("icon-[zoom-in]", "Actual size", Some(is_actual), move || show(if is_actual.get_untracked() { "fit" } else { "actual" }))}
    }
    .into_any()
}
