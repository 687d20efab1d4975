//! An agent beside its terminal: its task, what it needs, and its next prompt.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Agent, AgentNeed, AgentState, TRIES_LABEL};

use super::{TOKEN_NOTICE, key, patch_link, prompt, state_badge, task_of};
use crate::{error::Error, paths, ui::*};

#[server(prefix = "/fn", endpoint = "change_agent")]
async fn change_agent(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let sandbox = fields.text("sandbox");
        match fields.text("intent") {
            "open" => _ = control.agents.open_agent(&actor, sandbox).await?,
            "stop" => _ = control.agents.stop_agent(&actor, sandbox).await?,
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

#[derive(Clone, Copy)]
struct Card {
    agent: Memo<Agent>,
    unavailable: Signal<Option<&'static str>>,
    is_in_private: Signal<bool>,
}

/// `is_in_private` says that the visitor holds a private entry, as for a login.
pub fn card(
    agent: Memo<Agent>,
    unavailable: Signal<Option<&'static str>>,
    is_in_private: Signal<bool>,
) -> AnyView {
    let card = Card { agent, unavailable, is_in_private };
    let actions_key = move || {
        agent.with(|now| {
            format!("{} {} {:?} {:?}", key(now), now.sandbox, now.base_checkpoint, now.terminal_id)
        })
    };
    let state_key = move || agent.with(|now| format!("{} {} {}", key(now), now.detail, is_in_private.get()));
    let about = move || {
        agent.with(|now| {
            format!("{} · {} tokens in, {} out", now.kind.facts().title, now.input_tokens, now.output_tokens)
        })
    };
    // A prompt would be taken for the answer.
    let why_no_prompt = Signal::derive(move || {
        unavailable.get().or(agent.read().question.as_ref().map(|_| "Answer its question first."))
    });
    view! {
        <section class="card agent-card shrink-0" aria-label="Agent">
            <header class="px-3.5 py-3">
                <div class="flex items-start gap-3">
                    <h2 class="line-clamp-2 flex-1 font-semibold wrap-anywhere" title=move || agent.read().task.clone()>{move || task_of(&agent.read())}</h2>
                    <span class="flex" role="status" aria-label="Agent's state">{move || state_badge(agent.read().state)}</span>
                </div>
                <p class="mt-0.5 text-xs text-muted tabular-nums">{about}</p>
            </header>
            {keyed(state_key, move || card.state())}
            <div class="border-t p-2.5">{prompt::prompt_form(agent.read_untracked().sandbox_id.clone(), why_no_prompt)}</div>
            <div class="row min-h-0 gap-x-2 px-2.5">{keyed(actions_key, move || card.actions())}</div>
        </section>
    }
    .into_any()
}

impl Card {
    fn button(self, intent: &'static str, kind: Kind, text: &'static str) -> AnyView {
        let (sandbox, unavailable) =
            (hidden("sandbox", &self.agent.read_untracked().sandbox_id), self.unavailable);
        view! { <Form action=ChangeAgent::PATH>{sandbox} <Button kind intent unavailable>{text}</Button></Form> }.into_any()
    }

    fn actions(self) -> AnyView {
        let agent = self.agent.get_untracked();
        let is_unfinished =
            agent.state == AgentState::Working || agent.needs.is_some_and(|need| need != AgentNeed::Prompt);
        let (sandbox, title) =
            (hidden("sandbox", &agent.sandbox_id), format!("Stop the agent in {}?", agent.sandbox));
        let stop = is_unfinished.then(|| view! {
            <ActionDialog id="stop-agent" text="Stop the agent" title action=ChangeAgent::PATH confirm="Stop agent" danger=true unavailable=self.unavailable>
                {sandbox}
                {hidden("intent", "stop")}
                <p>"This ends its program and all that it has started. Its files stay, and its conversation goes on with the next prompt."</p>
            </ActionDialog>
        });
        let open = (agent.terminal_id.is_none() && !is_unfinished)
            .then(|| self.button("open", Kind::Plain, "Open its terminal"));
        let tries = agent.labels.get(TRIES_LABEL).map(|value| paths::tries(value));
        let tries =
            tries.map(|href| view! { <LinkButton href icon="icon-[columns-3]">"Compare tries"</LinkButton> });
        (patch_link(&agent), tries, open, stop).into_any()
    }

    /// What it needs, its last message, or why it failed.
    fn state(self) -> AnyView {
        let agent = self.agent.get_untracked();
        let link = |href: String, text: &'static str| {
            view! { <LinkButton kind=Kind::Primary href>{text}</LinkButton> }.into_any()
        };
        let below = |next: AnyView| view! { <div class="flex px-3.5 pb-3">{next}</div> }.into_any();
        let (text, next) = match agent.needs {
            _ if self.is_in_private.get_untracked() => (
                "This is a private entry: nobody else sees it, and nothing is recorded. End it when you have finished.".to_owned(),
                below(self.button("end_login", Kind::Primary, "End private entry")),
            ),
            Some(AgentNeed::Answer) => {
                (agent.detail.clone(), self.unavailable.get_untracked().is_none().then(|| prompt::answer_form(&agent)).into_any())
            }
            Some(AgentNeed::Login) => (
                format!("It needs a subscription login, which you make in a private entry. {TOKEN_NOTICE}"),
                below(self.button("log_in", Kind::Primary, "Log in")),
            ),
            Some(AgentNeed::Approval) => (agent.detail, below(link(paths::INBOX.to_owned(), "Open the Inbox"))),
            Some(AgentNeed::Help) => {
                (agent.detail, below(link(paths::sandbox_tab(agent.sandbox_id.as_str(), "desktop"), "Open the desktop")))
            }
            _ if agent.detail.is_empty() => return ().into_any(),
            _ => (agent.detail, ().into_any()),
        };
        let class = match agent.state {
            AgentState::Done | AgentState::Working => "border-t",
            AgentState::Failed => "border-t bg-bad/6",
            AgentState::NeedsYou => "border-t bg-warn/8",
        };
        view! {
            <div class=class>
                <p class="max-h-40 overflow-y-auto px-3.5 py-3 whitespace-pre-line wrap-anywhere" tabindex="0">{text}</p>
                {next}
            </div>
        }
        .into_any()
    }
}
