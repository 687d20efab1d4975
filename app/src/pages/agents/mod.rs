//! The coding agents that run inside sandboxes: starting one, its card on Live, and several tries side by side.

mod card;
mod prompt;
mod start;
mod tries;

pub use card::card;
use leptos::prelude::*;
use pols_api::{Agent, AgentState};
pub use prompt::answer_form;
#[cfg(feature = "ssr")]
pub use start::choices;
pub use start::{Choices, DIALOG as START_DIALOG, dialog as start_dialog, start_in};
pub use tries::TriesPage;

use crate::{paths, ui::*};

const TOKEN_NOTICE: &str =
    "The login's token lands on the sandbox's disk, and so in its forks, checkpoints and templates.";

/// A view of an agent lasts as long as this stays the same.
pub fn key(agent: &Agent) -> String {
    format!("{} {} {:?} {}", agent.sandbox_id, agent.state, agent.needs, agent.state_changed_at)
}

pub fn state_badge(state: AgentState) -> AnyView {
    let (tone, icon, text) = match state {
        AgentState::Working => (Tone::Accent, "icon-[loader-circle] animate-spin", "Working"),
        AgentState::NeedsYou => (Tone::Warn, "icon-[hand]", "Needs you"),
        AgentState::Done => (Tone::Good, "icon-[check]", "Done"),
        AgentState::Failed => (Tone::Bad, "icon-[triangle-alert]", "Failed"),
    };
    view! { <Badge tone icon>{text}</Badge> }.into_any()
}

pub fn task_of(agent: &Agent) -> String {
    agent.task.lines().next().unwrap_or("No prompt yet").to_owned()
}

/// What git applies in the repository. Nothing for an agent whose changes have no start.
fn patch_link(agent: &Agent) -> AnyView {
    let link = |base: &pols_api::CheckpointId| {
        let href = paths::with_query(
            &format!("/patches/{}", agent.sandbox_id),
            &[("from", base.as_str()), ("path", &agent.folder)],
        );
        view! { <a class="btn" href=href download>{icon("icon-[download]")} "Patch"</a> }
    };
    agent.base_checkpoint.as_ref().map(link).into_any()
}
