//! Tells a person, on any page, that an agent is waiting for them.

use leptos::{prelude::*, task::spawn_local};
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;

use super::Visitor;
use crate::ui::Button;

#[wasm_bindgen(raw_module = "./glue.js")]
extern "C" {
    #[wasm_bindgen(js_name = notifyPermission)]
    fn permission() -> String;

    #[wasm_bindgen(js_name = askToNotify)]
    async fn ask() -> JsValue;

    fn notify(id: &str, title: &str, body: &str, href: &str);
}

#[derive(Serialize, Deserialize)]
pub struct Waiting {
    id: String,
    title: String,
    text: String,
    href: String,
}

#[cfg(feature = "ssr")]
pub async fn read(
    control: &pols_control::Control,
    actor: &pols_control::Actor,
) -> pols_control::Result<Vec<Waiting>> {
    let help = control.takeover.list_help(actor).await?.into_iter().map(|help| Waiting {
        id: help.id.to_string(),
        title: format!("An agent asks for help in {}", help.sandbox_name),
        text: help.reason,
        href: crate::paths::sandbox_tab(help.sandbox_id.as_str(), "desktop"),
    });
    let approvals = control.policies.list_approvals(actor).await?.into_iter().map(|approval| Waiting {
        id: approval.id.to_string(),
        title: format!("An agent asks for approval: {}", approval.summary),
        text: approval.asked_by,
        href: crate::paths::INBOX.to_owned(),
    });
    let entries = control.takeover.list_private_entries(actor).await?.into_iter();
    let abandoned = entries.filter(|entry| entry.abandoned && entry.can_end).map(|entry| Waiting {
        id: format!("{} {}", entry.sandbox_id, entry.started_at),
        title: format!("Private entry is still on in {}", entry.sandbox_name),
        text: format!("{} left without ending it, and the agent waits.", entry.holder),
        href: crate::paths::INBOX.to_owned(),
    });
    let agents = control.agents.list_agents(actor, Default::default()).await?.into_iter();
    let questions = agents.filter(pols_api::Agent::is_in_inbox).map(|agent| Waiting {
        id: format!("{} {}", agent.sandbox_id, agent.state_changed_at),
        title: format!("{} needs you in {}", agent.kind.facts().title, agent.sandbox),
        text: pols_api::text::shortened(&agent.detail, 200),
        href: crate::paths::sandbox(agent.sandbox_id.as_str()),
    });
    Ok(questions.chain(help).chain(approvals).chain(abandoned).collect())
}

/// How many are waiting. Each that comes while the page is open also gets a notification.
pub fn count(visitor: ReadSignal<Visitor>) -> AnyView {
    Effect::new(move |known: Option<Vec<String>>| {
        let waiting = &visitor.read().waiting;
        for new in waiting.iter().filter(|one| known.as_ref().is_some_and(|known| !known.contains(&one.id))) {
            notify(&new.id, &new.title, &new.text, &new.href);
        }
        waiting.iter().map(|one| one.id.clone()).collect()
    });
    let count = move || visitor.read().waiting.len();
    view! {
        <span class="ml-auto min-w-5 rounded-full bg-accent-solid px-1.5 text-center text-xs/5 font-semibold text-white" hidden=move || count() == 0>
            {move || count().to_string()} <span class="sr-only">" waiting"</span>
        </span>
    }
    .into_any()
}

pub fn notifications_button() -> AnyView {
    let state = RwSignal::new(String::new());
    Effect::new(move || state.set(permission()));
    let unavailable = Signal::derive(move || match state.read().as_str() {
        "default" => None,
        "granted" => Some("To turn them off, use the browser's settings for this site."),
        "denied" => Some("The browser blocks them. Allow them in its settings for this site."),
        _ => Some("The browser allows notifications only over HTTPS or on localhost."),
    });
    let turn_on = move |_| {
        if unavailable.get_untracked().is_none() {
            spawn_local(async move { _ = state.try_set(ask().await.as_string().unwrap_or_default()) });
        }
    };
    let text =
        move || if *state.read() == "granted" { "Notifications are on" } else { "Turn on notifications" };
    view! { <span class="needs-script"><Button icon="icon-[bell]" unavailable on:click=turn_on>{text}</Button></span> }.into_any()
}
