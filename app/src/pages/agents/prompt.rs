//! The forms that answer an agent's question, and give it a prompt.

use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Agent, SandboxId};

use crate::{error::Error, ui::*};

#[server(prefix = "/fn", endpoint = "prompt_agent")]
async fn prompt_agent(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let question_id = fields.optional("question", "the id of a question")?;
        let request = pols_api::PromptAgent { text: fields.text("text").to_owned(), question_id };
        control.agents.prompt_agent(&actor, fields.text("sandbox"), request).await?;
        Ok(Done::saying(if question_id.is_some() { "The agent has your answer." } else { "Sent." }))
    })
    .await
}

/// A button for each option, and a field for any other answer.
pub fn answer_form(agent: &Agent) -> AnyView {
    let Some(question) = agent.question.clone() else { return ().into_any() };
    let fields = || (hidden("sandbox", &agent.sandbox_id), hidden("question", question.id));
    let option = |text: &String| {
        let (fields, text) = (fields(), text.clone());
        view! {
            <Form action=PromptAgent::PATH class="max-w-full">
                {fields}
                {hidden("text", &text)}
                <button class="btn h-auto! min-h-8 max-w-full py-1 text-left text-sm! whitespace-normal wrap-anywhere">{text}</button>
            </Form>
        }
    };
    let (options, fields) = (question.options.iter().map(option).collect_view(), fields());
    let placeholder = if question.options.is_empty() { "Your answer" } else { "Or answer in words" };
    view! {
        <div class="flex flex-wrap items-center gap-2 border-t bg-subtle px-3.5 py-2.5 [.card>&]:rounded-b-lg">
            {options}
            <Form action=PromptAgent::PATH class="flex min-w-56 flex-1 gap-2">
                {fields}
                <input class="input" name="text" required autocomplete="off" aria-label="Answer" placeholder=placeholder />
                <Button kind=Kind::Primary submit=true>"Answer"</Button>
            </Form>
        </div>
    }
    .into_any()
}

/// It is built once, so that what is half written outlasts any change of the agent.
pub fn prompt_form(sandbox: SandboxId, unavailable: Signal<Option<&'static str>>) -> AnyView {
    view! {
        <Form action=PromptAgent::PATH class="flex items-end gap-2">
            {hidden("sandbox", sandbox)}
            <textarea class="input max-h-48 min-h-8 field-sizing-content" name="text" rows="1" required aria-label="Next prompt" placeholder="Next prompt"></textarea>
            <Button kind=Kind::Primary submit=true icon="icon-[send]" unavailable>"Send"</Button>
        </Form>
    }
    .into_any()
}
