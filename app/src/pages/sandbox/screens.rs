//! The desktop, the terminals and the files, alone or together. The first two stay connected on every tab.

use leptos::prelude::*;
use pols_api::Status;

use super::{Shown, Tab};
use crate::{
    desktop::desktop,
    pages::{lifecycle, use_query_value},
    target::Target,
    terminal::terminals,
    ui::*,
};

pub(super) fn screens(shown: Shown) -> AnyView {
    let running = move || shown.status() == Status::Running;
    let needs_it = move || shown.tab().has_screens() || shown.tab() == Tab::Files;
    view! {
        <div class="hidden noscript:block" hidden=move || !shown.tab().has_screens()>
            <Notice tone=Tone::Warn>"The desktop and terminals need JavaScript."</Notice>
        </div>
        {when(running, move || panes(shown))}
        {when(move || running() && shown.tab() == Tab::Files, move || files(shown))}
        {when(move || !running() && needs_it(), move || not_running(shown))}
    }
    .into_any()
}

fn panes(shown: Shown) -> AnyView {
    let can_control = shown.summary.read_untracked().can_control;
    let shows = move |tab| Memo::new(move |_| [tab, Tab::Workbench].contains(&shown.tab()));
    let [shows_desktop, shows_terminals, shows_all] =
        [Tab::Desktop, Tab::Terminal, Tab::Workbench].map(shows);
    let target = move || Target::of_member(shown.id());
    let files = move || {
        view! {
            {splitter("files", "Height of the terminal")}
            <div class="screen"><div class="flex flex-col overflow-y-auto rounded-lg">{files(shown)}</div></div>
        }
        .into_any()
    };
    view! {
        <div class=move || if shows_all.get() { "screens workbench" } else { "screens" } hidden=move || !shown.tab().has_screens()>
            {pane("screen", shows_desktop, move || desktop(target(), shown.name(), can_control, None))}
            {when(move || shows_all.get(), || splitter("side", "Width of the desktop"))}
            <div class="side" hidden=move || !shows_terminals.get()>
                {pane("screen", shows_terminals, move || terminals(target(), shown.id(), can_control))}
                {when(move || shows_all.get(), files)}
            </div>
        </div>
    }
    .into_any()
}

fn files(shown: Shown) -> AnyView {
    let place = Memo::new(move |_| shown.detail.read().files.clone());
    let can_control = shown.summary.read_untracked().can_control;
    let cursor = use_query_value("cursor");
    keyed(
        move || shown.name(),
        move || crate::files::files(Target::of_member(shown.name()), can_control, place, cursor),
    )
}

/// Stands in for what only a running sandbox has.
fn not_running(shown: Shown) -> AnyView {
    let state = move || {
        const WAITING: &str = "icon-[loader-circle] animate-spin";
        let status = shown.status();
        let (icon, title, text) = match status {
            Status::Creating | Status::Starting | Status::Running => {
                (WAITING, "is starting", "This opens by itself in a moment.")
            }
            Status::Pausing => (WAITING, "is pausing", "Its programs are kept."),
            Status::Paused => ("icon-[pause]", "is paused", "Its programs go on when you resume it."),
            Status::Resuming => (WAITING, "is resuming", "This opens by itself in a moment."),
            Status::Stopping => (WAITING, "is stopping", "Its disk is kept."),
            Status::Stopped => ("icon-[power]", "is stopped", "Its disk is kept. Resume it to go on."),
            Status::Failed => {
                ("icon-[triangle-alert]", "has failed", "Its disk is kept. Resume it to try again.")
            }
            Status::Deleting | Status::Deleted => {
                ("icon-[trash-2]", "was deleted", "Its timeline and its replay remain.")
            }
        };
        let resume = match status {
            Status::Stopped | Status::Failed => {
                Some(lifecycle::resume_button(shown.summary, "Start it again"))
            }
            Status::Paused => Some(lifecycle::resume_button(shown.summary, "Wake it")),
            _ => None,
        };
        view! { <EmptyState icon title=format!("{} {title}", shown.name()) text>{resume}</EmptyState> }
            .into_any()
    };
    view! { <div class="card grid flex-1 place-items-center">{keyed(move || format!("{} {}", shown.name(), shown.status()), state)}</div> }.into_any()
}
