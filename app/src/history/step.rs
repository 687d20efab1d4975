//! The step that is shown: its output, what it changed, and the ways back to it.

use leptos::{prelude::*, server_fn::codec::Json};
use pols_api::{Event, PREVIOUS, StepCheckpoint, event_title};

use super::History;
use crate::{
    changes::{Excerpt, asked, file},
    error::Error,
    paths,
    screen::run_while_mounted,
    timeline::{self, is_command},
    ui::*,
};

#[server(prefix = "/fn", endpoint = "read_step_changes", input = Json)]
async fn read_step_changes(sandbox: String, checkpoint: String) -> Result<Excerpt, Error> {
    crate::server::run(|control, actor| async move {
        let query =
            pols_api::DiffQuery { from: Some(PREVIOUS.into()), to: Some(checkpoint), ..Default::default() };
        Excerpt::read(&control, &actor, &sandbox, query).await
    })
    .await
}

pub(super) fn pane(history: History) -> AnyView {
    let past = history.past;
    // Its checkpoint comes later, and must not take away what the reader has selected or opened.
    let step = Memo::new(move |_| past.read().shown.clone().map(|step| Event { checkpoint: None, ..step }));
    let checkpoint = Memo::new(move |_| past.read().shown.as_ref()?.checkpoint.clone());
    let identity = move || step.read().as_ref().map(timeline::key).unwrap_or_default();
    let written =
        Memo::new(move |_| Some(checkpoint.get().filter(|checkpoint| checkpoint.steps > 0)?.id.to_string()));
    view! {
        <section class="grid min-h-0 flex-3 grid-cols-1 content-start gap-3 overflow-y-auto p-3.5 -outline-offset-2 @max-3xl:flex-none" aria-label="Step" tabindex="0">
            {keyed(identity, move || step.get().map(|step| head(step, past.read().is_admin)).into_any())}
            {move || checkpoint.get().map(|checkpoint| actions(history, checkpoint))}
            {move || step.get().map(texts)}
            {keyed(move || written.get().unwrap_or_default(), move || written.get().map(|id| changes(history, id)).into_any())}
        </section>
    }
    .into_any()
}

fn head(step: Event, may_redact: bool) -> AnyView {
    let title = if is_command(&step) { "Command" } else { event_title(&step.operation) }.to_owned();
    let facts =
        Some(timeline::facts(&step)).filter(|facts| !facts.is_empty()).map(|facts| format!(" · {facts}"));
    view! {
        <header class="flex items-start gap-2">
            <div class="min-w-0 flex-1">
                <h2 class="flex flex-wrap items-center gap-x-2 font-semibold">
                    {title}
                    {timeline::exit_badge(&step)}
                    {step.redacted.then(|| view! { <Badge icon="icon-[eraser]">"Redacted"</Badge> })}
                </h2>
                <p class="mt-0.5 text-xs text-muted wrap-anywhere">{clock_time(step.started_at.unwrap_or(step.at))} {facts} " · " {timeline::actor(&step)}</p>
            </div>
            {may_redact.then(|| timeline::redact_button(&step))}
        </header>
    }
    .into_any()
}

fn texts(step: Event) -> AnyView {
    let block = |label: &'static str, text: Option<String>| {
        let text = text.filter(|text| !text.trim().is_empty())?;
        Some(view! {
            <div role="group" aria-label=label>
                <h3 class="mb-1 text-xs font-medium text-muted empty:hidden">{(label != "Text").then_some(label)}</h3>
                <pre class="output"><code>{text}</code></pre>
            </div>
        })
    };
    let notices = (!step.notices.is_empty()).then(|| view! { <div>{timeline::notices(&step)}</div> });
    (
        block("Text", Some(step.detail)),
        notices,
        block("Start of stdin", step.stdin),
        block("Output", step.output),
    )
        .into_any()
}

fn actions(
    History { sandbox, unavailable, .. }: History,
    StepCheckpoint { id, steps }: StepCheckpoint,
) -> AnyView {
    let dialog = |dialog, icon, text: &'static str| {
        match unavailable.get() {
        None => view! { <LinkButton href=asked::opening(dialog, id.to_string()) icon attr:data-noscroll="">{text}</LinkButton> }.into_any(),
        Some(why) => view! { <Button icon unavailable=why>{text}</Button> }.into_any(),
    }
    };
    let changes = paths::sandbox_tab(sandbox.read_value().as_str(), "changes");
    let href = paths::with_query(&changes, &[("from", PREVIOUS), ("to", id.as_str())]);
    view! {
        <div class="flex flex-wrap items-center gap-2">
            {dialog(asked::RESTORE, "icon-[undo-2]", "Restore to here")}
            {dialog(asked::FORK, "icon-[git-fork]", "Fork from here")}
            {(steps > 0).then(|| view! { <LinkButton href icon="icon-[file-diff]">"Diff"</LinkButton> })}
            <span class="text-xs text-muted">{timeline::remark(steps)}</span>
        </div>
    }
    .into_any()
}

fn changes(history: History, checkpoint: String) -> AnyView {
    file::use_highlighting();
    let excerpt = RwSignal::new(Excerpt::none("Comparing…"));
    Effect::new(move || {
        let read = read_step_changes(history.sandbox.read_value().to_string(), checkpoint.clone());
        run_while_mounted(async move {
            excerpt.set(read.await.unwrap_or_else(|error| Excerpt::none(&error.0.detail)))
        });
    });
    view! {
        <h3 class="needs-script -mb-2 text-xs font-medium text-muted">{move || excerpt.read().summary.clone()}</h3>
        {move || excerpt.read().files()}
    }
    .into_any()
}
