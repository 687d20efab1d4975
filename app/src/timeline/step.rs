//! Links from a step on a timeline to what can be done with its checkpoint.

use leptos::prelude::*;
use pols_api::{Event, PREVIOUS, StepCheckpoint};

use crate::{changes::asked, paths, target::Target, ui::icon};

/// What a page offers for a step.
#[derive(Clone)]
pub enum StepActions {
    None,
    DiffOnly(Target),
    All,
}

pub(super) fn links(event: &Event, offered: &StepActions) -> Option<AnyView> {
    let (StepCheckpoint { id, steps }, sandbox) = (event.checkpoint.as_ref()?, event.sandbox_id.as_ref()?);
    let target = match offered {
        StepActions::None => return None,
        StepActions::DiffOnly(target) => target.clone(),
        StepActions::All => Target::of_member(sandbox),
    };
    let link = |href: String, symbol, text: &'static str| {
        view! { <a class="flex min-h-6 items-center gap-1 hover:text-accent" href=href>{icon(symbol)} {text}</a> }
    };
    let diff = paths::with_query(&target.tab("changes"), &[("from", PREVIOUS), ("to", id.as_str())]);
    let dialog = |dialog, symbol, text| {
        let href = paths::with_query(&paths::moment(sandbox.as_str(), event.id), &[(dialog, id.as_str())]);
        matches!(offered, StepActions::All).then(|| link(href, symbol, text))
    };
    let view = view! {
        <p class="flex flex-wrap items-center gap-x-4 text-xs text-muted">
            {(*steps > 0).then(|| link(diff, "icon-[file-diff]", "Diff"))}
            {dialog(asked::RESTORE, "icon-[undo-2]", "Restore to here")}
            {dialog(asked::FORK, "icon-[git-fork]", "Fork from here")}
            {remark(*steps).map(|remark| view! { <span>{remark}</span> })}
        </p>
    };
    Some(view.into_any())
}

/// For a checkpoint that holds so many steps.
pub fn remark(steps: u32) -> Option<String> {
    match steps {
        0 => Some("Wrote nothing".to_owned()),
        1 => None,
        _ => Some(format!("{steps} steps share this checkpoint")),
    }
}
