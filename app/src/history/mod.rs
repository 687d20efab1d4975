//! The History tab: a sandbox's steps, recordings and checkpoints on one axis of time.

mod axis;
mod checkpoints;
mod clock;
mod data;
mod replay;
mod screens;
mod step;
mod steps;

use leptos::prelude::*;
use pols_api::SandboxId;

use self::clock::Clock;
pub use self::data::Past;
#[cfg(feature = "ssr")]
pub use self::data::read;
use crate::{changes::take_button, pages::use_query_value, paths, target::Target, timeline, ui::*};

/// How long after an action the screen usually shows it.
const SETTLE_MILLIS: i64 = 800;

/// What every part of the tab reads.
#[derive(Clone, Copy)]
struct History {
    sandbox: StoredValue<SandboxId>,
    /// The tab's own address, without a query.
    path: Memo<String>,
    past: ReadSignal<Past>,
    clock: Clock,
    /// Why the sandbox cannot be restored or forked.
    unavailable: Signal<Option<&'static str>>,
}

pub fn history(
    sandbox: SandboxId,
    path: Memo<String>,
    latest: Memo<Option<Past>>,
    unavailable: Signal<Option<&'static str>>,
) -> AnyView {
    let (past, set_past) = signal(latest.get_untracked().unwrap_or_default());
    Effect::new(move |before: Option<()>| {
        latest.get().filter(|_| before.is_some()).into_iter().for_each(|now| set_past.set(now))
    });
    let (target, take) = (Target::of_member(&sandbox), take_button(sandbox.as_str(), unavailable));
    let history = History {
        sandbox: StoredValue::new(sandbox),
        path,
        past,
        clock: Clock::new(past, path),
        unavailable,
    };
    let view = use_query_value("view");
    let lists_checkpoints = move || !view.read().is_empty();
    let full = RwSignal::new(false);
    view! {
        <div class="flex flex-wrap items-start gap-2 [&>form]:flex-1 [&>form]:basis-96">
            <nav class="segments" aria-label="History">
                <a href=path aria-current=move || (!lists_checkpoints()).then_some("true") data-noscroll>"Steps"</a>
                <a href=move || paths::with_query(&path.read(), &[("view", "checkpoints")]) aria-current=move || lists_checkpoints().then_some("true") data-noscroll>
                    "Checkpoints " <span class="text-xs text-muted tabular-nums">{move || past.read().checkpoints.len()}</span>
                </a>
            </nav>
            {keyed(move || path.get(), move || timeline::filter_form(path.get(), Some(&target)))}
            {take}
        </div>
        <div class="history">
            <section class="card @container" aria-label="History" data-full=move || full.get()>
                {axis::axis(history, full)}
                <div class="history-panes">
                    <div id="steps" class="history-list">
                        {when(move || !lists_checkpoints(), move || steps::list(history))}
                        {when(lists_checkpoints, move || checkpoints::list(history))}
                    </div>
                    {splitter("step", "Width of the list")}
                    <div class="history-step">{replay::recorded_screens(history)} {step::pane(history)}</div>
                </div>
            </section>
        </div>
    }
    .into_any()
}
