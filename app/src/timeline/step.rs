//! What can be done with the checkpoint that holds a step.

use leptos::prelude::*;
use pols_api::{Event, PREVIOUS, StepCheckpoint};

use crate::{changes::asked, paths, target::Target, ui::icon};

/// What a page offers for a step.
#[derive(Clone)]
pub enum StepActions {
    None,
    DiffOnly(Target),
    /// The page is the sandbox's, and opens the dialogs itself.
    InPlace,
    OnItsPage,
}

pub fn step_actions(event: &Event, offered: &StepActions) -> Option<AnyView> {
    let (StepCheckpoint { id, steps }, sandbox) = (event.checkpoint.as_ref()?, event.sandbox_id.as_ref()?);
    let target = match offered {
        StepActions::None => return None,
        StepActions::DiffOnly(target) => target.clone(),
        _ => Target::of_member(sandbox),
    };
    let link = |href: Signal<String>, symbol, text: &'static str, stays: bool| {
        view! { <a class="flex min-h-6 items-center gap-1 hover:text-accent" href=href data-noscroll=stays>{icon(symbol)} {text}</a> }
    };
    let diff = paths::with_query(&target.tab("changes"), &[("from", PREVIOUS), ("to", id.as_str())]);
    let dialog = |dialog, symbol, text| match offered {
        StepActions::OnItsPage => Some(link(
            paths::with_query(&target.tab("timeline"), &[(dialog, id.as_str())]).into(),
            symbol,
            text,
            false,
        )),
        StepActions::InPlace => Some(link(asked::opening(dialog, id.to_string()), symbol, text, true)),
        _ => None,
    };
    let remark = match steps {
        0 => Some("Wrote nothing".to_owned()),
        1 => None,
        _ => Some(format!("{steps} steps share this checkpoint")),
    };
    let view = view! {
        <p class="flex flex-wrap items-center gap-x-4 text-xs text-muted">
            {(*steps > 0).then(|| link(diff.into(), "icon-[file-diff]", "Diff", false))}
            {dialog(asked::RESTORE, "icon-[undo-2]", "Restore to here")}
            {dialog(asked::FORK, "icon-[git-fork]", "Fork from here")}
            {remark.map(|remark| view! { <span>{remark}</span> })}
        </p>
    };
    Some(view.into_any())
}
