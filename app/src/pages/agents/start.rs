//! The form that starts an agent.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::AgentKind;
use serde::{Deserialize, Serialize};

use crate::{
    error::Error,
    paths,
    ui::{Choices as RadioCards, *},
};

pub const DIALOG: &str = "start-agent";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Choices {
    pub may_start: bool,
    /// The agents for which the vault has no key.
    without_key: Vec<AgentKind>,
    templates: Vec<String>,
    /// The running ones that the visitor controls.
    sandboxes: Vec<String>,
}

#[cfg(feature = "ssr")]
pub async fn choices(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
) -> pols_control::Result<Choices> {
    let secrets = control.vault.list_secrets(actor).await?;
    let lacks_key = |kind: &AgentKind| {
        let is_key = |entry: &pols_api::VaultEntry| kind.facts().key_names.contains(&entry.name.as_str());
        !secrets
            .iter()
            .any(|entry| is_key(entry) && entry.can_use && entry.kind == pols_api::SecretKind::Bound)
    };
    let query = pols_api::SandboxQuery {
        mine: Some(true),
        status: Some(pols_api::Status::Running),
        ..Default::default()
    };
    let templates = control.templates.list_templates(actor, Default::default()).await?;
    Ok(Choices {
        may_start: control.accounts.identity(actor).await?.role >= pols_api::Role::Member,
        without_key: AgentKind::ALL.iter().copied().filter(lacks_key).collect(),
        templates: templates.into_iter().map(|template| template.name).collect(),
        sandboxes: control
            .sandboxes
            .list_sandboxes(actor, query)
            .await?
            .items
            .into_iter()
            .map(|sandbox| sandbox.name)
            .collect(),
    })
}

#[server(prefix = "/fn", endpoint = "start_agent")]
async fn start_agent(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let place = |prefix: &str| fields.text("place").strip_prefix(prefix).map(String::from);
        let new = pols_api::CreateSandbox {
            name: fields.filled("name"),
            template: place("template:"),
            ..Default::default()
        };
        let request = pols_api::StartAgent {
            prompt: Some(fields.text("prompt").to_owned()),
            sandbox: place("sandbox:"),
            new_sandbox: place("sandbox:").is_none().then_some(new),
            repository: fields.filled("repository"),
            branch: fields.filled("branch"),
            model: fields.filled("model"),
            login: fields.is_on("login"),
            count: fields.optional("count", "a whole number")?,
            ..pols_api::StartAgent::new(fields.parse("kind", "claude or codex")?)
        };
        let has_tries = request.count > Some(1);
        let agents = control.agents.start_agent(&actor, request, None, pols_control::WaitTime::NONE).await?;
        let page =
            |agent: &pols_api::Agent| match agent.labels.get(pols_api::TRIES_LABEL).filter(|_| has_tries) {
                Some(value) => paths::tries(value),
                None => paths::agent(agent.sandbox_id.as_str()),
            };
        Ok(Done::going_to(agents.first().map_or_else(|| paths::AGENTS.to_owned(), page)))
    })
    .await
}

pub fn dialog(choices: Signal<Choices>) -> AnyView {
    let Choices { without_key, templates, sandboxes, .. } = choices.get_untracked();
    let card = |kind: &AgentKind| {
        let facts = kind.facts();
        let name = facts.key_names[0];
        let detail = match without_key.contains(kind) {
            true => format!("The vault has no {name} bound to {} yet.", facts.api_host),
            false => "Its key stays in the vault.".to_owned(),
        };
        Choice::new(kind.as_str(), facts.title, &detail)
    };
    let kinds = AgentKind::ALL.iter().map(card).collect::<Vec<_>>();
    let first =
        AgentKind::ALL.iter().find(|kind| !without_key.contains(kind)).unwrap_or(&AgentKind::Claude).as_str();
    let mut places = options(&[("", "A new sandbox")]);
    places.extend(
        templates.iter().map(|name| (format!("template:{name}"), format!("A new sandbox from {name}"))),
    );
    places.extend(sandboxes.iter().map(|name| (format!("sandbox:{name}"), format!("The sandbox {name}"))));
    let add_key = (!without_key.is_empty()).then(
        || view! { <a class="link -mt-2 w-fit text-xs" href=paths::VAULT>"Add a key in the vault"</a> },
    );
    view! {
        <FormDialog id=DIALOG title="Start an agent" action=StartAgent::PATH confirm="Start agent">
            <RadioCards label="Agent" name="kind" choices=kinds value=first />
            {add_key}
            <Field label="Repository" name="repository" placeholder="https://github.com/rust-lang/log" hint="Optional. A private one needs a token in the vault." mono=true />
            <TextArea label="Prompt" name="prompt" placeholder="Fix the failing test" hint="It runs with its own permission prompts off, under the org's rules." />
            <details class="disclosure">
                <summary>{icon("icon-[chevron-right]")} "More"</summary>
                <div class="mt-3 grid grid-cols-1 gap-4 sm:grid-cols-2">
                    <Select label="Where" name="place" options=places />
                    <Field label="Name of a new sandbox" name="name" mono=true />
                    <Field label="Branch" name="branch" mono=true />
                    <Field label="Model" name="model" mono=true />
                    <Field label="Tries" name="count" kind="number" value="1" hint="Each runs in a fork." />
                    <div class="col-span-full">
                        <Checkbox label="Log in with a subscription" name="login" />
                        <p class="text-xs text-muted">"In place of a key. " {super::one::TOKEN_NOTICE}</p>
                    </div>
                </div>
            </details>
        </FormDialog>
    }
    .into_any()
}
