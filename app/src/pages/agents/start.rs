//! The form that starts an agent.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::AgentKind;
use serde::{Deserialize, Serialize};

use crate::{
    error::Error,
    pages::create::Offer,
    paths,
    ui::{Choices as RadioCards, *},
};

pub const DIALOG: &str = "start-agent";
/// The field `place` is one of these and a name, or empty for a new sandbox.
const SANDBOX: &str = "sandbox:";
#[cfg(feature = "ssr")]
const TEMPLATE: &str = "template:";

#[derive(Serialize, Deserialize)]
pub struct Choices {
    /// The agents for which the vault has no key.
    without_key: Vec<AgentKind>,
    /// Each value of `place`, and its text.
    places: Vec<(String, String)>,
}

#[cfg(feature = "ssr")]
pub async fn choices(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    templates: &[pols_api::Template],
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
    let running = control.sandboxes.list_sandboxes(actor, query).await?.items;
    let new = templates
        .iter()
        .map(|from| (format!("{TEMPLATE}{}", from.name), format!("A new sandbox from {}", from.name)));
    let running =
        running.iter().map(|one| (format!("{SANDBOX}{}", one.name), format!("The sandbox {}", one.name)));
    Ok(Choices {
        without_key: AgentKind::ALL.iter().copied().filter(lacks_key).collect(),
        places: new.chain(running).collect(),
    })
}

/// The address of this form, for an agent in that sandbox.
pub fn start_in(sandbox: &str) -> String {
    paths::with_query(paths::SANDBOXES, &[("agent", &format!("{SANDBOX}{sandbox}"))])
}

/// A key that was typed into the form becomes a personal entry, bound to the model's host.
#[cfg(feature = "ssr")]
async fn store_key(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
    kind: AgentKind,
    key: String,
) -> pols_control::Result<()> {
    use pols_api::{SecretAccess, SecretKind};
    let (name, access) = (kind.facts().key_names[0], Some(SecretAccess::Personal));
    let entries = control.vault.list_secrets(actor).await?;
    if entries
        .iter()
        .any(|entry| entry.name == name && entry.is_set_at(access) && entry.kind != SecretKind::Bound)
    {
        return Err(pols_control::Error::conflict(format!(
            "Your vault has a {name} of another kind, which this would replace. Delete it there first."
        )));
    }
    let request = pols_api::SetSecret {
        value: Some(pols_api::Hidden(key)),
        kind: Some(SecretKind::Bound),
        hosts: Some(vec![kind.facts().api_host.to_owned()]),
        access,
        ..Default::default()
    };
    control.vault.set_secret(actor, name, request).await.map(drop)
}

#[server(prefix = "/fn", endpoint = "start_agent")]
async fn start_agent(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let place = |prefix: &str| fields.text("place").strip_prefix(prefix).map(String::from);
        let new = pols_api::CreateSandbox {
            name: fields.filled("name"),
            template: place(TEMPLATE),
            ..Default::default()
        };
        let request = pols_api::StartAgent {
            prompt: Some(fields.text("prompt").to_owned()),
            sandbox: place(SANDBOX),
            new_sandbox: place(SANDBOX).is_none().then_some(new),
            repository: fields.filled("repository"),
            branch: fields.filled("branch"),
            model: fields.filled("model"),
            login: fields.is_on("login"),
            count: fields.optional("count", "a whole number")?,
            ..pols_api::StartAgent::new(fields.parse("kind", "claude or codex")?)
        };
        if let Some(key) = fields.filled(&format!("hidden_{}", request.kind)) {
            store_key(&control, &actor, request.kind, key).await?;
        }
        let has_tries = request.count > Some(1);
        let agents = control.agents.start_agent(&actor, request, None, pols_control::WaitTime::NONE).await?;
        let page =
            |agent: &pols_api::Agent| match agent.labels.get(pols_api::TRIES_LABEL).filter(|_| has_tries) {
                Some(value) => paths::tries(value),
                None => paths::sandbox(agent.sandbox_id.as_str()),
            };
        Ok(Done::going_to(agents.first().map_or_else(|| paths::SANDBOXES.to_owned(), page)))
    })
    .await
}

/// Shown while its agent is chosen.
fn key_field(kind: AgentKind) -> AnyView {
    let (class, name, label) = match kind {
        AgentKind::Claude => {
            ("[form:not(:has([value=claude]:checked))_&]:hidden", "hidden_claude", "Anthropic API key")
        }
        AgentKind::Codex => {
            ("[form:not(:has([value=codex]:checked))_&]:hidden", "hidden_codex", "OpenAI API key")
        }
    };
    let hint = "It is kept in your vault and added to requests on their way out. The agent never sees it.";
    view! { <div class=class><Field label name kind="password" autocomplete="new-password" hint mono=true /></div> }.into_any()
}

pub fn dialog(offer: ReadSignal<Offer>) -> AnyView {
    let place = asked_by_address(DIALOG, "agent");
    let lacks_key = move |kind| offer.read().agent.without_key.contains(&kind);
    let card = |kind: &AgentKind| {
        Choice::new(kind.as_str(), kind.facts().title, &format!("Calls {}.", kind.facts().api_host))
    };
    let kinds = AgentKind::ALL.iter().map(card).collect::<Vec<_>>();
    let first = AgentKind::ALL
        .iter()
        .find(|kind| !untrack(|| lacks_key(**kind)))
        .unwrap_or(&AgentKind::Claude)
        .as_str();
    let keys = move || {
        AgentKind::ALL
            .iter()
            .map(|&kind| when(move || lacks_key(kind), move || key_field(kind)))
            .collect_view()
    };
    let places = move || {
        each(
            offer,
            |offer| &offer.agent.places,
            |(value, _)| value.clone(),
            move |(value, text)| option((value, text), place.into()),
        )
    };
    // Such as one that is stopped, or someone else's. Without it, the form would make a new sandbox.
    let unlisted = move || {
        let asked = place.get();
        let is_listed = offer.read().agent.places.iter().any(|(value, _)| *value == asked);
        let name = asked.strip_prefix(SANDBOX).filter(|_| !is_listed)?;
        Some(option((&asked, &format!("The sandbox {name}")), place.into()))
    };
    let is_asked = move || !place.read().is_empty();
    view! {
        <FormDialog id=DIALOG title="Start an agent" action=StartAgent::PATH confirm="Start agent" open=cfg!(feature = "ssr") && untrack(is_asked) on:close=move |_: web_sys::Event| place.set(String::new())>
            {kept("place").map(|kept| place.set(kept))}
            <RadioCards label="Agent" name="kind" choices=kinds value=first />
            {keys()}
            <Field label="Repository" name="repository" placeholder="https://github.com/rust-lang/log" hint="Optional. A private one needs a token in the vault." mono=true />
            <TextArea label="Prompt" name="prompt" placeholder="Fix the failing test" hint="It runs with its own permission prompts off, under the org's rules." />
            <details class="disclosure" open=is_asked>
                <summary>{icon("icon-[chevron-right]")} "More"</summary>
                <div class="mt-3 grid grid-cols-1 gap-4 sm:grid-cols-2">
                    <Select label="Where" name="place" options=options(&[("", "A new sandbox")])>{places()} {unlisted}</Select>
                    <Field label="Name of a new sandbox" name="name" mono=true />
                    <Field label="Branch" name="branch" mono=true />
                    <Field label="Model" name="model" mono=true />
                    <Field label="Tries" name="count" kind="number" value="1" hint="Each runs in a fork." />
                    <div class="col-span-full">
                        <Checkbox label="Log in with a subscription" name="login" />
                        <p class="text-xs text-muted">"In place of a key. " {super::TOKEN_NOTICE}</p>
                    </div>
                </div>
            </details>
        </FormDialog>
    }
    .into_any()
}
