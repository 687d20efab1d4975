//! One agent: what it needs, its terminal and its latest steps.

use leptos::{
    prelude::*,
    server_fn::{ServerFn, codec::Json},
};
use leptos_router::hooks::use_params_map;
use pols_api::{Agent, AgentNeed, AgentState, Change, Event, Status};
use serde::{Deserialize, Serialize};

use super::{key, patch_link, prompt, state_badge, task_of, tries_link};
use crate::{error::Error, load::load, paths, target::Target, terminal, timeline, ui::*};

pub const TOKEN_NOTICE: &str =
    "The login's token lands on the sandbox's disk, and so in its forks, checkpoints and templates.";

#[derive(Serialize, Deserialize)]
pub struct Detail {
    agent: Agent,
    status: Status,
    can_control: bool,
    /// The visitor holds a private entry, as for a login.
    is_in_private: bool,
    /// Newest first.
    steps: Vec<Event>,
}

#[server(prefix = "/fn", endpoint = "agent_page", input = Json)]
async fn agent_page(sandbox: String) -> Result<Detail, Error> {
    use pols_api::EventKind;
    use pols_control::WaitTime;
    crate::server::run(|control, actor| async move {
        let agent = control.agents.get_agent(&actor, &sandbox, WaitTime::NONE).await?;
        let id = agent.sandbox_id.as_str();
        let summary = control.sandboxes.sandbox_summary(&actor, id).await?;
        let holder = control.takeover.control_state(&actor, id, WaitTime::NONE).await?.holder;
        let query =
            pols_api::EventQuery { sandbox: Some(id.to_owned()), limit: Some(100), ..Default::default() };
        let mut events = control.timeline.list_events(&actor, query).await?.items;
        // A command stands once: as its end, if it has ended.
        let mut ended: Vec<String> = Vec::new();
        events.retain(|event| match event.operation.as_str() {
            "command.exit" if event.reported => {
                ended.push(event.detail.clone());
                true
            }
            "command.run" if event.reported => ended
                .iter()
                .position(|line| *line == event.detail)
                .map(|place| ended.swap_remove(place))
                .is_none(),
            _ => {
                event.reported
                    || matches!(event.kind, EventKind::Agent | EventKind::Approval | EventKind::Takeover)
            }
        });
        events.iter_mut().for_each(|event| event.detail.truncate(event.detail.floor_char_boundary(1000)));
        Ok(Detail {
            status: summary.sandbox.status,
            can_control: summary.can_control,
            is_in_private: holder.is_some_and(|holder| holder.private && holder.person.is_you),
            steps: events,
            agent,
        })
    })
    .await
}

#[server(prefix = "/fn", endpoint = "change_agent")]
async fn change_agent(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let sandbox = fields.text("sandbox");
        match fields.text("intent") {
            "open" => _ = control.agents.open_agent(&actor, sandbox).await?,
            "stop" => _ = control.agents.stop_agent(&actor, sandbox).await?,
            "resume" => _ = control.sandboxes.resume_sandbox(&actor, sandbox).await?,
            "log_in" => control.agents.begin_login(&actor, sandbox).await?,
            "end_login" => {
                control
                    .takeover
                    .move_control(&actor, sandbox, pols_control::Move::HandBack { note: String::new() })
                    .await?
            }
            _ => return Err(pols_control::Error::invalid("This page is out of date. Reload it.")),
        }
        Ok(Done::default())
    })
    .await
}

#[component]
pub fn AgentPage() -> impl IntoView {
    let params = use_params_map();
    let shown = StoredValue::new(None::<pols_api::SandboxId>);
    let is_stale = move |change: &Change| match change {
        Change::Sandbox { id } | Change::Feed { id } => {
            shown.read_value().as_ref().is_none_or(|ours| ours == id)
        }
        _ => false,
    };
    load(
        move || agent_page(params.read().get("sandbox").unwrap_or_default()),
        is_stale,
        move |detail| {
            keyed(
                move || detail.read().agent.sandbox_id.to_string(),
                move || {
                    shown.set_value(Some(detail.read().agent.sandbox_id.clone()));
                    page(detail)
                },
            )
        },
    )
}

fn action(detail: ReadSignal<Detail>, intent: &'static str, kind: Kind, text: &'static str) -> AnyView {
    let (sandbox, unavailable) = (detail.read_untracked().agent.sandbox_id.clone(), why_not(detail));
    view! { <Form action=ChangeAgent::PATH>{hidden("sandbox", sandbox)} <Button kind intent unavailable>{text}</Button></Form> }.into_any()
}

fn why_not(detail: ReadSignal<Detail>) -> Signal<Option<&'static str>> {
    Signal::derive(move || {
        (!detail.read().can_control).then_some("Only its sandbox's owner or an admin can.")
    })
}

fn page(detail: ReadSignal<Detail>) -> AnyView {
    let id = detail.read_untracked().agent.sandbox_id.clone();
    let header_key = move || {
        detail
            .with(|Detail { agent, .. }| format!("{} {} {:?}", key(agent), agent.task, agent.base_checkpoint))
    };
    let state_key = move || {
        detail
            .with(|detail| format!("{} {} {}", key(&detail.agent), detail.agent.detail, detail.is_in_private))
    };
    let screen_key = move || {
        detail
            .with(|detail| format!("{:?} {} {}", detail.agent.terminal_id, detail.status, detail.agent.state))
    };
    let terminal_key =
        move || detail.with(|detail| live_terminal(detail).map_or_else(screen_key, ToString::to_string));
    let step = |event: &Event| {
        view! { <li class="flex gap-2.5 border-t px-4 py-2.5">{timeline::brief(event, relative_time(event.at))}</li> }.into_any()
    };
    // A prompt would be taken for the answer.
    let why_not = why_not(detail);
    let why_no_prompt = Signal::derive(move || {
        why_not.get().or(detail.read().agent.question.as_ref().map(|_| "Answer its question first."))
    });
    let all_steps =
        view! { <a class="link" href=paths::sandbox_tab(id.as_str(), "timeline")>"Whole timeline"</a> };
    view! {
        <PageTitle text=move || detail.with(|Detail { agent, .. }| format!("{} in {}", agent.kind.facts().title, agent.sandbox)) />
        <div class="page max-w-none">
            {keyed(header_key, move || header(detail))}
            {keyed(state_key, move || state(detail))}
            <div class="grid grid-cols-1 items-start gap-4 @5xl:grid-cols-[minmax(0,1fr)_24rem]">
                <div class="grid grid-cols-1 gap-3">
                    {prompt::prompt_form(id.clone(), why_no_prompt)}
                    <div class="h-[max(24rem,100dvh-19rem)]">{keyed(terminal_key, move || screen(detail))}</div>
                </div>
                <Card title="Steps" action=all_steps.into_any()>
                    <ol class="overflow-y-auto @5xl:max-h-[max(23rem,100dvh-20rem)]" tabindex="0" aria-label="Latest steps">
                        {each(detail, |detail| &detail.steps, timeline::key, step)}
                    </ol>
                </Card>
            </div>
        </div>
    }
    .into_any()
}

fn live_terminal(detail: &Detail) -> Option<&pols_api::TerminalId> {
    detail.agent.terminal_id.as_ref().filter(|_| detail.status == Status::Running)
}

fn header(detail: ReadSignal<Detail>) -> AnyView {
    let agent = detail.read_untracked().agent.clone();
    let id = agent.sandbox_id.as_str();
    let tokens = move || {
        detail.with(|Detail { agent, .. }| {
            format!(" · {} tokens in, {} out", agent.input_tokens, agent.output_tokens)
        })
    };
    let is_unfinished =
        agent.state == AgentState::Working || agent.needs.is_some_and(|need| need != AgentNeed::Prompt);
    let (dialog, sandbox, unavailable) =
        ("stop-agent", hidden("sandbox", id), why_not(detail).get_untracked());
    let stop = is_unfinished.then(|| view! {
        <ActionDialog id=dialog text="Stop" title=format!("Stop the agent in {}?", agent.sandbox) action=ChangeAgent::PATH confirm="Stop agent" danger=true unavailable>
            {sandbox}
            {hidden("intent", "stop")}
            <p>"This ends its program and all that it has started. Its files stay, and its conversation goes on with the next prompt."</p>
        </ActionDialog>
    });
    view! {
        <header class="flex flex-wrap items-start justify-between gap-x-6 gap-y-3">
            <div class="min-w-0 flex-1 basis-80">
                <div class="flex items-center gap-3">
                    <h1 class="page-title truncate" title=agent.task.clone()>{task_of(&agent)}</h1>
                    <span class="flex" role="status" aria-label="State">{state_badge(agent.state)}</span>
                </div>
                <p class="mt-1 text-muted wrap-anywhere">
                    {agent.kind.facts().title} " in " <a class="link" href=paths::sandbox(id)>{agent.sandbox.clone()}</a>
                    " · " <code>{agent.folder.clone()}</code> {tokens}
                </p>
            </div>
            <div class="flex flex-wrap items-center gap-2">
                {tries_link(&agent)}
                <LinkButton href=paths::sandbox_tab(id, "changes") icon="icon-[file-diff]">"Changes"</LinkButton>
                {patch_link(&agent)}
                {stop}
            </div>
        </header>
    }
    .into_any()
}

/// What it needs, its last message, or why it failed.
fn state(detail: ReadSignal<Detail>) -> AnyView {
    let (agent, is_in_private) = detail.with_untracked(|detail| (detail.agent.clone(), detail.is_in_private));
    let link = |href: String, text: &'static str| {
        view! { <LinkButton kind=Kind::Primary href>{text}</LinkButton> }.into_any()
    };
    let (text, next) = match agent.needs {
        _ if is_in_private => (
            "This is a private entry: nobody else sees it, and nothing is recorded. End it when you have finished.".to_owned(),
            action(detail, "end_login", Kind::Primary, "End private entry"),
        ),
        Some(AgentNeed::Answer) => {
            return view! {
                <section class="card border-warn/40" aria-label="Question">
                    <p class="max-h-72 overflow-y-auto px-4 py-3 font-medium whitespace-pre-line wrap-anywhere" tabindex="0">{agent.detail.clone()}</p>
                    {detail.read_untracked().can_control.then(|| prompt::answer_form(&agent))}
                </section>
            }
            .into_any();
        }
        Some(AgentNeed::Login) => (format!("It needs a subscription login, which you make in a private entry. {TOKEN_NOTICE}"), action(detail, "log_in", Kind::Primary, "Log in")),
        Some(AgentNeed::Approval) => (agent.detail, link(paths::INBOX.to_owned(), "Open the Inbox")),
        Some(AgentNeed::Help) => (agent.detail, link(paths::sandbox_tab(agent.sandbox_id.as_str(), "desktop"), "Open the desktop")),
        _ if agent.detail.is_empty() => return ().into_any(),
        _ => (agent.detail, ().into_any()),
    };
    let tone = match agent.state {
        AgentState::Done => Tone::Good,
        AgentState::Failed => Tone::Bad,
        AgentState::Working | AgentState::NeedsYou => Tone::Warn,
    };
    view! {
        <Notice tone>
            <div class="flex flex-wrap items-start gap-4 *:not-first:-my-1">
                <p class="max-h-48 min-w-0 flex-1 basis-64 overflow-y-auto whitespace-pre-line" tabindex="0">{text}</p>
                {next}
            </div>
        </Notice>
    }
    .into_any()
}

fn screen(detail: ReadSignal<Detail>) -> AnyView {
    let now = detail.read_untracked();
    if let Some(id) = live_terminal(&now) {
        return terminal::single(&Target::of_member(&now.agent.sandbox_id), id, now.can_control);
    }
    let (title, text, next) = match (now.status, now.agent.state) {
        (Status::Paused | Status::Stopped | Status::Failed, _) => (
            format!("Its sandbox {} {}", if now.status == Status::Failed { "has" } else { "is" }, now.status),
            "Its conversation goes on once that runs again.",
            Some(action(detail, "resume", Kind::Plain, "Resume the sandbox")),
        ),
        (Status::Running, _) if now.agent.needs == Some(AgentNeed::Login) => {
            ("It waits for a login".into(), "The login will show here.", None)
        }
        (Status::Running, AgentState::Working) => {
            ("It is starting".into(), "Its terminal shows here once its code is in place.", None)
        }
        (Status::Running, _) => (
            "Its program is not running".into(),
            "A prompt starts it again, with its conversation.",
            Some(action(detail, "open", Kind::Plain, "Open its terminal")),
        ),
        (status, _) => (format!("Its sandbox is {status}"), "Its terminal shows here once that runs.", None),
    };
    view! { <div class="card grid h-full place-items-center"><EmptyState icon="icon-[square-terminal]" title text>{next}</EmptyState></div> }.into_any()
}
