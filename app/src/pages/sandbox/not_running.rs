//! Stands in for what only a running sandbox has.

use leptos::prelude::*;
use pols_api::Status;

use super::Shown;
use crate::{pages::lifecycle, ui::*};

pub(super) fn card(shown: Shown) -> AnyView {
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
            Status::Deleting | Status::Deleted => ("icon-[trash-2]", "was deleted", "Its history remains."),
        };
        let resume = match status {
            Status::Stopped | Status::Failed => {
                Some(lifecycle::resume_button(shown.lifecycle, "Start it again"))
            }
            Status::Paused => Some(lifecycle::resume_button(shown.lifecycle, "Wake it")),
            _ => None,
        };
        view! { <EmptyState icon title=format!("{} {title}", shown.name()) text>{resume}</EmptyState> }
            .into_any()
    };
    view! { <div class="card grid flex-1 place-items-center">{keyed(move || format!("{} {}", shown.name(), shown.status()), state)}</div> }.into_any()
}
