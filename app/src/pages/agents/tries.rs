//! The tries of one prompt, side by side with what each has changed.

use leptos::{prelude::*, server_fn::codec::Json};
use leptos_router::hooks::use_params_map;
use pols_api::{Agent, AgentState, Change, FileChange, SandboxId};
use serde::{Deserialize, Serialize};

use super::{key, patch_link, prompt, state_badge, task_of};
#[cfg(feature = "ssr")]
use crate::format;
use crate::{changes::file, error::Error, load::load, paths, ui::*};

#[derive(Serialize, Deserialize)]
pub struct Try {
    agent: Agent,
    /// The first few, by their paths in the repository.
    files: Vec<FileChange>,
    /// Such as "3 files, +20 −4", or why there is no comparison.
    summary: String,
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
    const SHOWN_FILES: usize = 20;
    const SHOWN_LINES: usize = 1000;
    // A comparison at every step of every try would cost more than the tries do.
    if agent.state == AgentState::Working {
        return Try { agent, files: Vec::new(), summary: "Its changes show when it stops working.".into() };
    }
    let query =
        pols_api::DiffQuery { path: Some(agent.folder.clone()), hunks: Some(true), ..Default::default() };
    let mut files = match control.checkpoints.diff(actor, agent.sandbox_id.as_str(), query).await {
        Ok(diff) => diff.items,
        Err(error) => return Try { agent, files: Vec::new(), summary: error.detail.clone() },
    };
    files.retain(|change| change.folded.is_none());
    let sum =
        |lines: fn(&FileChange) -> Option<u32>| files.iter().filter_map(lines).map(u64::from).sum::<u64>();
    let (added, removed) = (sum(|change| change.added_lines), sum(|change| change.removed_lines));
    let mut summary = format!("{} changed, +{added} −{removed}", format::count(files.len(), "file", "files"));
    if files.len() > SHOWN_FILES {
        summary += &format!(". The first {SHOWN_FILES} are shown.");
    }
    files.truncate(SHOWN_FILES);
    let (prefix, mut lines) = (format!("{}/", agent.folder), 0);
    for change in &mut files {
        for path in change.old_path.iter_mut().chain([&mut change.path]) {
            *path = path.strip_prefix(&prefix).unwrap_or(path).to_owned();
        }
        lines += change.hunks.iter().map(|hunk| hunk.lines.len()).sum::<usize>();
        change.hunks.retain(|_| lines <= SHOWN_LINES);
    }
    Try { agent, files, summary }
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
                <LinkButton href=paths::AGENTS>"Go to agents"</LinkButton>
            </EmptyState>
        }
        .into_any()
            };
            view! {
            <div class="page max-w-none">
                <PageHeader title="Tries" />
                <p class="-mt-4 text-muted wrap-anywhere">{move || tries.read().first().map(|first| task_of(&first.agent))}</p>
                <div class="grid grid-cols-[repeat(auto-fit,minmax(min(22rem,100%),1fr))] items-start gap-4">
                    {each(tries, |tries| tries, |one| format!("{} {}", key(&one.agent), one.summary), column)}
                </div>
                {when(move || tries.read().is_empty(), none)}
            </div>
        }
        .into_any()
        },
    )
}

fn column(Try { agent, files, summary }: &Try) -> AnyView {
    let id = agent.sandbox_id.as_str();
    let files =
        files.iter().map(|change| file::file(change, None, ().into_any(), ().into_any())).collect_view();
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
                    <h2 class="mr-auto truncate font-semibold"><a class="hover:underline" href=paths::agent(id)>{agent.sandbox.clone()}</a></h2>
                    {state_badge(agent.state)}
                </header>
                <p class="mx-4 mb-3 line-clamp-6 whitespace-pre-line wrap-anywhere empty:hidden">{agent.detail.clone()}</p>
                <div class="row gap-x-2"><p class="mr-auto text-muted">{summary.clone()}</p> {links}</div>
                {prompt::answer_form(agent)}
            </div>
            {files}
        </section>
    }
    .into_any()
}
