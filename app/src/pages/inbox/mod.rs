//! What agents are waiting for: an answer, help at the desktop, approval of a call, and the end of a private entry.

mod rehearsal;

use leptos::{
    prelude::*,
    server_fn::{ServerFn, codec::Json},
};
use pols_api::{Agent, Approval, ApprovalId, Change, HelpRequest, PrivateEntry, Rehearsal};
use serde::{Deserialize, Serialize};

use crate::{
    error::Error, frame::notifications_button, load::load, pages::agents, paths, timeline::icon_of, ui::*,
};

#[derive(Serialize, Deserialize)]
pub struct Inbox {
    agents: Vec<Agent>,
    help: Vec<HelpRequest>,
    approvals: Vec<Approval>,
    /// For those that the visitor can rehearse.
    rehearsals: Vec<(ApprovalId, Rehearsal)>,
    private: Vec<PrivateEntry>,
}

#[server(prefix = "/fn", endpoint = "inbox_page", input = Json)]
async fn inbox_page() -> Result<Inbox, Error> {
    crate::server::run(|control, actor| async move {
        let (approvals, mut rehearsals) = (control.policies.list_approvals(&actor).await?, Vec::new());
        for Approval { id, .. } in &approvals {
            // One whose sandbox has gone meanwhile can still be answered.
            let rehearsal = control.policies.rehearsal(&actor, id).await.ok().flatten();
            rehearsals.extend(rehearsal.map(|rehearsal| (id.clone(), rehearsal)));
        }
        let mut agents = control.agents.list_agents(&actor, Default::default()).await?;
        agents.retain(Agent::is_in_inbox);
        agents.sort_by_key(|agent| agent.state_changed_at);
        Ok(Inbox {
            agents,
            help: control.takeover.list_help(&actor).await?,
            approvals: approvals.into_iter().map(in_words).collect(),
            rehearsals,
            private: control.takeover.list_private_entries(&actor).await?,
        })
    })
    .await
}

/// Beside a command, its other arguments that are set become lines such as `cwd: /srv`.
#[cfg(feature = "ssr")]
fn in_words(approval: Approval) -> Approval {
    use serde_json::{Map, Value, json};
    let fields = serde_json::from_str::<Map<String, Value>>(&approval.arguments).ok();
    let Some(fields) = fields.filter(|_| approval.command.is_some()) else { return approval };
    let unset = [json!(null), json!(false), json!(""), json!({}), json!([])];
    let line = |(name, value): (&String, &Value)| {
        crate::format::visible(&format!(
            "{name}: {}",
            value.as_str().map_or_else(|| value.to_string(), str::to_owned)
        ))
    };
    let lines = fields.iter().filter(|(name, value)| *name != "command" && !unset.contains(value)).map(line);
    Approval { arguments: lines.collect::<Vec<_>>().join("\n"), ..approval }
}

#[server(prefix = "/fn", endpoint = "answer_approval")]
async fn answer_approval(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let approve = fields.text("intent") == "approve";
        control
            .policies
            .answer_approval(&actor, &fields.parse("approval", "the id of an approval")?, approve)
            .await?;
        Ok(Done::saying(if approve { "Approved, this once." } else { "Denied." }))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "answer_help")]
pub async fn answer_help(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit_by(fields, |control, actor, fields| async move {
        let (id, decline) =
            (fields.parse("request", "the id of a request")?, fields.text("intent") == "decline");
        control.takeover.answer_help(&actor, &id, decline, fields.text("note")).await?;
        Ok(Done::saying("The agent has your answer."))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "end_private_entry")]
async fn end_private_entry(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        control
            .takeover
            .move_control(&actor, fields.text("sandbox"), pols_control::Move::Private(false))
            .await?;
        Ok(Done::saying("Ended the private entry."))
    })
    .await
}

impl Inbox {
    /// Of the cards, in the order in which they stand.
    fn keys(&self) -> Vec<String> {
        let approvals = self.approvals.iter().map(|approval| approval.id.to_string());
        self.agents
            .iter()
            .map(agents::key)
            .chain(self.help.iter().map(help_key))
            .chain(approvals)
            .chain(self.private.iter().map(private_key))
            .collect()
    }
}

fn help_key(help: &HelpRequest) -> String {
    help.id.to_string()
}

fn private_key(entry: &PrivateEntry) -> String {
    format!("{} {} {}", entry.sandbox_id, entry.started_at, entry.abandoned)
}

#[component]
pub fn InboxPage() -> impl IntoView {
    // Any write can outdate a rehearsal.
    let shows_rehearsal = StoredValue::new(false);
    let is_stale = move |change: &Change| match change {
        Change::Work { .. } | Change::Samples => shows_rehearsal.get_value(),
        other => *other == Change::Inbox,
    };
    load(inbox_page, is_stale, move |inbox| {
        Effect::new(move || {
            shows_rehearsal
                .set_value(inbox.read().rehearsals.iter().any(|(_, one)| matches!(one, Rehearsal::Done(_))));
        });
        page(inbox)
    })
}

fn page(inbox: ReadSignal<Inbox>) -> AnyView {
    let none = || {
        let text = "When an agent has a question or asks for help, or a rule has a call wait for approval, it appears here.";
        view! {
            <div class="card">
                <EmptyState icon="icon-[inbox]" title="Nothing is waiting" text>
                    <a class="btn" href=format!("{}#keys", paths::SETTINGS) target="_self">"Choose what needs approval"</a>
                </EmptyState>
            </div>
        }
        .into_any()
    };
    // Flips whenever a card has come into another's place, which starts the pause again.
    let moves = Memo::new(move |before: Option<&(Vec<String>, bool)>| {
        let keys = inbox.read().keys();
        let flip = before.is_some_and(|(before, flip)| *flip == keys.starts_with(before));
        (keys, flip)
    });
    view! {
        <div class="page *:max-w-4xl">
            <PageHeader title="Inbox" about="What agents are waiting for.">{notifications_button()}</PageHeader>
            <div class="click-pause grid grid-cols-1 gap-[inherit]" data-again=move || moves.read().1 hidden=move || moves.read().0.is_empty()>
                {each(inbox, |inbox| &inbox.agents, agents::key, question)}
                {each(inbox, |inbox| &inbox.help, help_key, move |first| help(inbox, first))}
                {each(inbox, |inbox| &inbox.approvals, |approval| approval.id.to_string(), move |first| approval(inbox, first))}
                {each(inbox, |inbox| &inbox.private, private_key, private_entry)}
            </div>
            {when(move || moves.read().0.is_empty(), none)}
        </div>
    }
    .into_any()
}

fn heading(symbol: &'static str, title: String, detail: AnyView) -> AnyView {
    view! {
        <header class="flex gap-3 px-4 pt-3.5">
            <span class="mt-0.5 flex text-lg text-warn">{icon(symbol)}</span>
            <div class="min-w-0 wrap-anywhere">
                <h2 class="font-semibold">{title}</h2>
                <p class="text-xs text-muted">{detail}</p>
            </div>
        </header>
    }
    .into_any()
}

fn question(agent: &Agent) -> AnyView {
    let title = format!("{} needs you in {}", agent.kind.facts().title, agent.sandbox);
    let page = paths::sandbox(agent.sandbox_id.as_str());
    let detail = view! { <a class="link line-clamp-1" href=page.clone()>{agent.task.clone()}</a> {relative_time(agent.state_changed_at)} };
    let action = match agent.question {
        Some(_) => agents::answer_form(agent),
        None => view! { <div class="row justify-end rounded-b-lg bg-subtle"><LinkButton kind=Kind::Primary href=page>"Open the agent"</LinkButton></div> }.into_any(),
    };
    view! {
        <section class="card" aria-label=title.clone()>
            {heading("icon-[message-circle-question-mark]", title.clone(), detail.into_any())}
            <p class="px-4 py-3 whitespace-pre-line wrap-anywhere">{agent.detail.clone()}</p>
            {action}
        </section>
    }
    .into_any()
}

/// It is built once, so that a reply which is half written outlasts any change of the request.
fn help(inbox: ReadSignal<Inbox>, first: &HelpRequest) -> AnyView {
    let HelpRequest { id, sandbox_id, sandbox_name, asked_by, reason, created_at, .. } = first.clone();
    let now = follow(inbox, first, |inbox, first| inbox.help.iter().find(|other| other.id == first.id));
    let helper = move || now.get().helper.map(|name| format!(" · {name} is helping"));
    let title = format!("Help in {sandbox_name}");
    let detail = view! { {asked_by} " · " {relative_time(created_at)} {helper} };
    view! {
        <section class="card" aria-label=title.clone()>
            {heading("icon-[life-buoy]", title.clone(), detail.into_any())}
            <p class="px-4 py-3 whitespace-pre-line wrap-anywhere">{reason}</p>
            <Form action=AnswerHelp::PATH class="row rounded-b-lg bg-subtle gap-x-2">
                {hidden("request", id)}
                <input class="input min-w-48 flex-1" name="note" maxlength="1000" autocomplete="off" aria-label="Note to the agent" placeholder="Or answer in words" />
                <Button intent="reply">"Reply"</Button>
                <Button intent="decline">"Decline"</Button>
                <LinkButton kind=Kind::Primary icon="icon-[monitor]" href=paths::sandbox_tab(sandbox_id.as_str(), "desktop")>"Open the desktop"</LinkButton>
            </Form>
        </section>
    }
    .into_any()
}

fn approval(inbox: ReadSignal<Inbox>, approval: &Approval) -> AnyView {
    let Approval {
        id,
        operation,
        summary: title,
        asked_by,
        rule,
        request,
        arguments,
        command,
        created_at,
        expires_at,
        ..
    } = approval.clone();
    let (title, rehearsal) = (format!("{title}?"), rehearsal::section(inbox, id.clone()));
    let block =
        |class: &'static str, text: String| view! { <pre class=class tabindex="0"><code>{text}</code></pre> };
    let detail = view! { {asked_by} " · " {relative_time(created_at)} " · By " {prose(&rule)} };
    view! {
        <section class="card" aria-label=title.clone()>
            {heading(icon_of(&operation), title.clone(), detail.into_any())}
            <div class="grid grid-cols-1 gap-2 px-4 py-3">
                {command.map(|command| block("output max-h-96 overflow-y-auto text-sm before:text-muted before:content-['$_']", command))}
                {(!arguments.trim().is_empty()).then(|| block("output max-h-96 overflow-y-auto", arguments))}
                <details class="disclosure text-xs"><summary>{icon("icon-[chevron-right]")} "The request"</summary> {block("output mt-1", request)}</details>
            </div>
            <Form action=AnswerApproval::PATH class="row bg-subtle gap-x-2 has-[+[hidden]]:rounded-b-lg">
                {hidden("approval", id)}
                <p class="mr-auto text-muted max-sm:w-full">"With no answer, it is denied " {relative_time(expires_at)}</p>
                <Button intent="deny">"Deny"</Button>
                <Button kind=Kind::Primary intent="approve">"Approve once"</Button>
            </Form>
            {rehearsal}
        </section>
    }
    .into_any()
}

fn private_entry(entry: &PrivateEntry) -> AnyView {
    let PrivateEntry { sandbox_id, sandbox_name, holder, started_at, abandoned, can_end } = entry.clone();
    let title = format!("Private entry in {sandbox_name}");
    let detail = view! { {holder.clone()} " · " {relative_time(started_at)} };
    let text = match abandoned {
        true => format!(
            "{holder} left without ending it. It stays private, and the agent waits, until they or an admin end it."
        ),
        false => format!("{holder} is at the desktop. The agent waits until they have finished."),
    };
    let (dialog, desktop) = (format!("end-{sandbox_id}"), paths::sandbox_tab(sandbox_id.as_str(), "desktop"));
    let (question, unavailable) = (
        format!("End the private entry in {sandbox_name}?"),
        (!can_end).then_some("Only its holder or an admin can."),
    );
    view! {
        <section class="card" aria-label=title.clone()>
            {heading("icon-[eye-off]", title.clone(), detail.into_any())}
            <p class="px-4 py-3 wrap-anywhere">{text}</p>
            <div class="row justify-end gap-x-2 rounded-b-lg bg-subtle">
                <ActionDialog id=dialog text="End it" title=question action=EndPrivateEntry::PATH confirm="End private entry" danger=true unavailable>
                    {hidden("sandbox", sandbox_id)}
                    <p>"The agent, watchers and the recording then see the screen as it was left, with anything that is still typed there."</p>
                </ActionDialog>
                <LinkButton icon="icon-[monitor]" href=desktop>"Open the desktop"</LinkButton>
            </div>
        </section>
    }
    .into_any()
}
