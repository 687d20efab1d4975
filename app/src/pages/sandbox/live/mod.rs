//! The Live tab: what a sandbox is doing, in panes. The desktop and the terminals stay connected on every tab.

mod data;
mod details;
mod layout;
mod preview;

use leptos::prelude::*;
use pols_api::Status;

#[cfg(feature = "ssr")]
pub use self::data::read;
use self::layout::Pane;
pub use self::{
    data::LiveData,
    layout::{Layout, Panes},
};
use super::{Shown, Tab, not_running};
use crate::{
    desktop::desktop,
    pages::{agents, lifecycle},
    paths,
    screen::{ScreenState, follow_screen_state},
    target::Target,
    terminal::terminals,
    timeline,
    ui::*,
};

pub(super) fn live(shown: Shown, layout: Layout) -> AnyView {
    let is_live = Memo::new(move |_| shown.tab() == Tab::Live);
    let has = move |panes: &'static [Pane]| {
        Memo::new(move |_| is_live.get() && panes.iter().any(|pane| layout.has(*pane)))
    };
    let (has_screens, has_rest) =
        (has(&[Pane::Desktop, Pane::Terminal, Pane::Preview]), has(&[Pane::Steps, Pane::Details]));
    let has_side = move || has_rest.get() || layout.has_agent.get();
    let is_running = move || shown.status() == Status::Running;
    let [has_steps, has_details] = [has(&[Pane::Steps]), has(&[Pane::Details])];
    view! {
        {when(move || is_live.get() && !layout.is_only_desktop(), move || details::strip(shown, layout))}
        <div class="hidden noscript:block" hidden=move || !has_screens.get()>
            <Notice tone=Tone::Warn>"The desktop, terminals and previews need JavaScript."</Notice>
        </div>
        <div class="live" hidden=move || !is_live.get() data-alone=move || layout.is_alone() && !layout.has_agent.get()>
            <div class="live-screens" hidden=move || !has_screens.get()>
                {when(is_running, move || screens(shown, has))}
                {when(move || !is_running() && has_screens.get(), move || not_running::card(shown))}
            </div>
            {when(move || has_screens.get() && has_side(), || splitter("side", "Width of the screens"))}
            <div class="live-side" hidden=move || !has_side()>
                // Hidden and not removed, since a prompt may be half written.
                <div class="contents" hidden=move || !layout.has_agent.get()>
                    {when(move || shown.detail.read().agent.is_some(), move || agent(shown))}
                </div>
                <div class="live-rest" hidden=move || !has_rest.get()>
                    {when(move || has_steps.get(), move || steps(shown, layout))}
                    {when(move || has_steps.get() && has_details.get(), || splitter("details", "Size of the steps"))}
                    {when(move || has_details.get(), move || details::pane(shown))}
                </div>
            </div>
        </div>
    }
    .into_any()
}

fn screens(shown: Shown, has: impl Fn(&'static [Pane]) -> Memo<bool>) -> AnyView {
    let [has_desktop, has_terminal, has_preview] =
        [&[Pane::Desktop], &[Pane::Terminal], &[Pane::Preview]].map(|pane| has(pane));
    let has_lower = has(&[Pane::Terminal, Pane::Preview]);
    let (can_control, target) =
        (shown.summary.read_untracked().can_control, move || Target::of_member(shown.id()));
    let agent = Signal::derive(move || shown.detail.read().agent.clone());
    let first = move || shown.detail.read().live.terminals.clone();
    view! {
        {pane("screen", has_desktop, move || desktop(target(), shown.name(), can_control, None))}
        {when(move || has_desktop.get() && has_lower.get(), || splitter("lower", "Height of the desktop"))}
        <div class="live-lower" hidden=move || !has_lower.get()>
            {pane("screen", has_terminal, move || terminals(target(), shown.id(), can_control, agent, first()))}
            {when(move || has_terminal.get() && has_preview.get(), || splitter("preview", "Width of the terminal"))}
            {pane("screen", has_preview, move || preview::pane(shown))}
        </div>
    }
    .into_any()
}

fn agent(shown: Shown) -> AnyView {
    let Some(first) = shown.detail.read().agent.clone() else { return ().into_any() };
    let agent = follow(shown.detail, &first, |detail, _| detail.agent.as_ref());
    let is_in_private = Signal::derive(move || shown.detail.read().live.is_in_private);
    agents::card(agent, lifecycle::why_not_change(shown.lifecycle), is_in_private)
}

fn steps(shown: Shown, layout: Layout) -> AnyView {
    let first = ScreenState { feed: shown.detail.read().live.feed.clone(), ..Default::default() };
    let state = follow_screen_state(Target::of_member(shown.id()), true, first);
    let empty = move || {
        let open = |pane, icon, text: &'static str| {
            view! { <LinkButton href=Signal::derive(move || layout.address_with(pane)) icon>{text}</LinkButton> }
        };
        let next = lifecycle::cannot_change(&shown.lifecycle.read()).is_none().then(|| {
            let start = Signal::derive(move || agents::start_in(&shown.name()));
            view! {
                <LinkButton href=start icon="icon-[bot]">"Start an agent here"</LinkButton>
                {open(Pane::Terminal, "icon-[square-terminal]", "Open a terminal")}
                {open(Pane::Desktop, "icon-[monitor]", "Open the desktop")}
            }
        });
        view! { <EmptyState icon="icon-[list]" title="No steps yet" text="Commands, edits and clicks appear here as they happen, with their output.">{next}</EmptyState> }.into_any()
    };
    view! {
        <div class="live-pane">
            <section class="card flex flex-col overflow-hidden @max-3xl:max-h-120" aria-label="Steps">
                <header class="flex h-10 shrink-0 items-center justify-between border-b px-3.5">
                    <h2 class="font-medium">"Steps"</h2>
                    <a class="link text-xs/6" href=move || paths::sandbox_tab(&shown.address(), "history")>"All steps"</a>
                </header>
                <div class="min-h-0 flex-1 overflow-y-auto -outline-offset-2" tabindex="0">{timeline::feed(state, true, empty)}</div>
            </section>
        </div>
    }
    .into_any()
}
