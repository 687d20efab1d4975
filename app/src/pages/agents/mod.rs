//! The coding agents that run inside sandboxes: their list, each one's page, and several tries side by side.

mod one;
mod prompt;
mod start;
mod tries;

use leptos::{prelude::*, server_fn::codec::Json};
pub use one::AgentPage;
use pols_api::{Agent, AgentState, Change, TRIES_LABEL};
pub use prompt::answer_form;
use serde::{Deserialize, Serialize};
pub use tries::TriesPage;

use crate::{error::Error, load::load, paths, ui::*};

#[derive(Serialize, Deserialize)]
pub struct Agents {
    agents: Vec<Agent>,
    choices: start::Choices,
}

#[server(prefix = "/fn", endpoint = "agents_page", input = Json)]
async fn agents_page() -> Result<Agents, Error> {
    crate::server::run(|control, actor| async move {
        let agents = control.agents.list_agents(&actor, Default::default()).await?;
        Ok(Agents { agents, choices: start::choices(&control, &actor).await? })
    })
    .await
}

#[component]
pub fn AgentsPage() -> impl IntoView {
    let is_stale = |change: &Change| matches!(change, Change::Inbox | Change::Sandbox { .. } | Change::Vault);
    load(agents_page, is_stale, |data| {
        let unavailable =
            (!data.read_untracked().choices.may_start).then_some("A viewer cannot start an agent.");
        let none = move || {
            let text = "Give Claude Code or Codex a repository and a task. It works in a sandbox of its own, and asks when it needs you.";
            view! {
                <EmptyState icon="icon-[bot]" title="No agents yet" text>
                    <Button opens=start::DIALOG unavailable>"Start the first"</Button>
                </EmptyState>
            }
            .into_any()
        };
        view! {
            <div class="page">
                <PageHeader title="Agents" about="Claude Code and Codex, at work inside sandboxes.">
                    <Button kind=Kind::Primary icon="icon-[plus]" opens=start::DIALOG palette="Start an agent" unavailable>"Start an agent"</Button>
                </PageHeader>
                <div class="card">
                    <ul class="*:first:border-t-0" aria-label="Agents">{each(data, |data| &data.agents, key, row)}</ul>
                    {when(move || data.read().agents.is_empty(), none)}
                </div>
                {start::dialog(Signal::derive(move || data.read().choices.clone()))}
            </div>
        }
        .into_any()
    })
}

/// A view of an agent lasts as long as this stays the same.
pub fn key(agent: &Agent) -> String {
    format!(
        "{} {} {} {:?} {}",
        agent.sandbox_id, agent.sandbox, agent.state, agent.needs, agent.state_changed_at
    )
}

fn state_badge(state: AgentState) -> AnyView {
    let (tone, icon, text) = match state {
        AgentState::Working => (Tone::Accent, "icon-[loader-circle] animate-spin", "Working"),
        AgentState::NeedsYou => (Tone::Warn, "icon-[hand]", "Needs you"),
        AgentState::Done => (Tone::Good, "icon-[check]", "Done"),
        AgentState::Failed => (Tone::Bad, "icon-[triangle-alert]", "Failed"),
    };
    view! { <Badge tone icon>{text}</Badge> }.into_any()
}

fn task_of(agent: &Agent) -> String {
    agent.task.lines().next().unwrap_or("No prompt yet").to_owned()
}

fn tries_link(agent: &Agent) -> AnyView {
    let link = |value: &String| view! { <LinkButton href=paths::tries(value) icon="icon-[columns-3]">"Compare tries"</LinkButton> };
    agent.labels.get(TRIES_LABEL).map(link).into_any()
}

pub fn row(agent: &Agent) -> AnyView {
    let about = format!("{} in {} · ", agent.kind.facts().title, agent.sandbox);
    view! {
        <li class="row items-start py-3">
            <span class="flex h-6 w-24 items-center">{state_badge(agent.state)}</span>
            <div class="min-w-0 flex-1 basis-56">
                <a class="block truncate leading-6 font-medium hover:underline" href=paths::agent(agent.sandbox_id.as_str())>{task_of(agent)}</a>
                <p class="line-clamp-2 wrap-anywhere empty:hidden">{agent.detail.clone()}</p>
                <p class="mt-0.5 text-xs text-muted">{about} {relative_time(agent.state_changed_at)}</p>
            </div>
            {tries_link(agent)}
        </li>
    }
    .into_any()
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
