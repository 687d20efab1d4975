//! The tries of one prompt, side by side with what each has changed.

use leptos::{prelude::*, server_fn::codec::Json};
use leptos_router::hooks::use_params_map;
use pols_api::{Agent, AgentState, Change, SandboxId};
use serde::{Deserialize, Serialize};

use super::{key, patch_link, prompt, state_badge, task_of};
use crate::{
    changes::{Excerpt, file},
    error::Error,
    load::load,
    paths,
    ui::*,
};

#[derive(Serialize, Deserialize)]
pub struct Try {
    agent: Agent,
    changes: Excerpt,
}

#[server(prefix = "/fn", endpoint = "tries_page", input = Json)]
async fn tries_page(tries: String) -> Result<Vec<Try>, Error> {
    crate::server::run(|control, actor| async move {
        let label = pols_api::Selector::new([(pols_api::TRIES_LABEL.to_owned(), tries)].into());
        let mut agents =
            control.agents.list_agents(&actor, pols_api::AgentQuery { label, state: None }).await?;
        // A column keeps its place, whatever its state.
        agents.sort_by_key(|agent| (agent.sandbox.len(), agent.sandbox.clone()));
        agents.truncate(pols_api::limits::TRIES_PER_PROMPT as usize);
        Ok(futures::future::join_all(agents.into_iter().map(|agent| read(&control, &actor, agent))).await)
    })
    .await
}

#[cfg(feature = "ssr")]
async fn read(control: &pols_control::Control, actor: &pols_control::Actor, agent: Agent) -> Try {
    // A comparison at every step of every try would cost more than the tries do.
    if agent.state == AgentState::Working {
        return Try { agent, changes: Excerpt::none("Its changes show when it stops working.") };
    }
    let query = pols_api::DiffQuery { path: Some(agent.folder.clone()), ..Default::default() };
    let changes = Excerpt::read(control, actor, agent.sandbox_id.as_str(), query).await;
    Try { agent, changes: changes.unwrap_or_else(|error| Excerpt::none(&error.detail)) }
}

#[component]
pub fn TriesPage() -> impl IntoView {
    let params = use_params_map();
    let shown = StoredValue::new(Vec::<SandboxId>::new());
    // The first try announces the others.
    let is_stale =
        move |change: &Change| matches!(change, Change::Sandbox { id } if shown.read_value().contains(id));
    load(
        move || tries_page(params.read().get("tries").unwrap_or_default()),
        is_stale,
        move |tries| {
            file::use_highlighting();
            Effect::new(move || {
                shown.set_value(tries.read().iter().map(|one| one.agent.sandbox_id.clone()).collect())
            });
            let none = || {
                view! {
            <EmptyState icon="icon-[search-x]" title="These tries are gone" text="Their sandboxes were deleted, or no longer have the label.">
                <LinkButton href=paths::SANDBOXES>"Go to sandboxes"</LinkButton>
            </EmptyState>
        }
        .into_any()
            };
            view! {
            <div class="page max-w-none">
                <PageHeader title="Tries" />
                <p class="-mt-4 text-muted wrap-anywhere">{move || tries.read().first().map(|first| task_of(&first.agent))}</p>
                <div class="grid grid-cols-[repeat(auto-fit,minmax(min(22rem,100%),1fr))] items-start gap-4">
                    {each(tries, |tries| tries, |one| format!("{} {} {}", key(&one.agent), one.agent.sandbox, one.changes.summary), column)}
                </div>
                {when(move || tries.read().is_empty(), none)}
            </div>
        }
        .into_any()
        },
    )
}

fn column(Try { agent, changes }: &Try) -> AnyView {
    let id = agent.sandbox_id.as_str();
    let links = (agent.state != AgentState::Working).then(|| {
        view! {
            <LinkButton href=paths::sandbox_tab(id, "changes") icon="icon-[file-diff]">"Changes"</LinkButton>
            {patch_link(agent)}
        }
    });
    view! {
        <section class="grid grid-cols-1 gap-3" aria-label=agent.sandbox.clone()>
            <div class="card">
                <header class="flex items-center gap-3 px-4 py-3">
                    <h2 class="mr-auto truncate font-semibold"><a class="hover:underline" href=paths::sandbox(id)>{agent.sandbox.clone()}</a></h2>
                    {state_badge(agent.state)}
                </header>
                <p class="mx-4 mb-3 line-clamp-6 whitespace-pre-line wrap-anywhere empty:hidden">{agent.detail.clone()}</p>
                <div class="row gap-x-2"><p class="mr-auto text-muted">{changes.summary.clone()}</p> {links}</div>
                {prompt::answer_form(agent)}
            </div>
            {changes.files()}
        </section>
    }
    .into_any()
}
