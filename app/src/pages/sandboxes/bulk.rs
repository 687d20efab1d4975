//! Pausing, resuming, stopping and deleting several sandboxes. The checkboxes are the selection; nothing
//! mirrors it but a list of names for the person to check.

use leptos::{ev, prelude::*, server_fn::ServerFn};
use wasm_bindgen::JsCast;
use web_sys::HtmlInputElement;

use super::Listing;
use crate::{browser, error::Error, format, ui::*};

const FORM: &str = "bulk";
const PICKED: &str = "pick-";
const INTENTS: [(&str, &str); 4] =
    [("pause", "Paused"), ("resume", "Resumed"), ("stop", "Stopped"), ("delete", "Deleted")];

#[server(prefix = "/fn", endpoint = "change_sandboxes")]
async fn change_sandboxes(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    use pols_control::Error;
    crate::server::submit(fields, |control, actor, fields| async move {
        let (intent, sandboxes) = (fields.text("intent"), &control.sandboxes);
        let (_, verb) = INTENTS
            .iter()
            .find(|(known, _)| *known == intent)
            .ok_or_else(|| Error::invalid("Choose what to do with them."))?;
        let (mut changed, mut refusals) = (0, Vec::new());
        for (field, name) in &fields.0 {
            let Some(id) = field.strip_prefix(PICKED) else { continue };
            let result = match intent {
                "pause" => sandboxes.pause_sandbox(&actor, id).await,
                "resume" => sandboxes.resume_sandbox(&actor, id).await,
                "stop" => sandboxes.stop_sandbox(&actor, id).await,
                _ => sandboxes.delete_sandbox(&actor, id).await,
            };
            match result {
                Ok(_) => changed += 1,
                Err(refusal) => refusals.push((name.as_str(), refusal)),
            }
        }
        let summary = format!("{verb} {}", format::count(changed, "sandbox", "sandboxes"));
        let Some((_, first)) = refusals.first() else {
            return if changed == 0 {
                Err(Error::invalid("Select a sandbox first."))
            } else {
                Ok(Done::saying(summary + "."))
            };
        };
        let names: Vec<&str> = refusals.iter().map(|(name, _)| *name).collect();
        let reasons = if refusals.iter().all(|(_, refusal)| refusal.detail == first.detail) {
            first.to_string()
        } else {
            refusals
                .iter()
                .map(|(name, refusal)| format!("`{name}`: {refusal}"))
                .collect::<Vec<_>>()
                .join(" ")
        };
        Err(Error::new(first.code, format!("{summary}, but not {}. {reasons}", names.join(", "))))
    })
    .await
}

pub(super) fn checkbox(id: &str, name: &str) -> AnyView {
    let (field, label, name) = (format!("{PICKED}{id}"), format!("Select {name}"), name.to_owned());
    view! { <input type="checkbox" class="pick block" form=FORM name=field value=name aria-label=label /> }
        .into_any()
}

fn inputs(selector: &str) -> impl Iterator<Item = HtmlInputElement> {
    browser::find_all(selector).into_iter().map(JsCast::unchecked_into)
}

pub(super) fn select_all() -> AnyView {
    let toggle = |event| inputs(".pick").for_each(|input| input.set_checked(event_target_checked(&event)));
    view! {
        <input id="pick-all" type="checkbox" class="needs-script block" form=FORM aria-label="Select all" on:change=toggle />
    }
    .into_any()
}

pub(super) fn bar(data: ReadSignal<Listing>) -> AnyView {
    let names = RwSignal::new(Vec::<String>::new());
    let recount = move || {
        let picked: Vec<String> = inputs(".pick:checked").map(|input| input.value()).collect();
        for all in inputs("#pick-all") {
            let everything = picked.len() == inputs(".pick").count();
            all.set_checked(everything && !picked.is_empty());
            all.set_indeterminate(!everything && !picked.is_empty());
        }
        names.try_set(picked);
    };
    Effect::new(move || {
        data.track();
        request_animation_frame(recount);
        let listener = window_event_listener(ev::change, move |_| recount());
        on_cleanup(move || listener.remove());
    });
    let done = Callback::new(|_| {
        INTENTS.iter().for_each(|(intent, _)| browser::close_dialog(&format!("bulk-{intent}")))
    });
    let count = move || match names.read().len() {
        0 => "Selected".to_owned(),
        count => format!("{count} selected"),
    };
    let refusal = has_flash(FORM).and_then(Result::err);
    view! {
        {refusal.map(|problem| view! { <Notice tone=Tone::Bad>{prose(&problem.detail)}</Notice> })}
        <Form action=ChangeSandboxes::PATH name=FORM on_done=done class="contents">
            // A disabled first button keeps Enter on a checkbox from submitting.
            <button disabled hidden></button>
            <div
                class="sticky bottom-4 z-10 mx-auto hidden flex-wrap items-center gap-2 rounded-xl border border-line-strong bg-raised py-2 pr-2 pl-4 shadow-float data-shown:flex noscript:group-has-[.pick:checked]/list:flex"
                data-shown=move || !names.read().is_empty()
                role="group"
                aria-label="Selection"
            >
                <span class="mr-2 font-medium tabular-nums">{count}</span>
                <Button icon="icon-[pause]" opens="bulk-pause">"Pause"</Button>
                <Button icon="icon-[play]" opens="bulk-resume">"Resume"</Button>
                <Button icon="icon-[circle-stop]" opens="bulk-stop">"Stop"</Button>
                <Button icon="icon-[trash-2]" opens="bulk-delete">"Delete"</Button>
                <button type="reset" class="btn btn-quiet" data-icon-only aria-label="Clear selection" on:click=move |_| request_animation_frame(recount)>
                    {icon("icon-[x]")}
                </button>
            </div>
            {confirm(names, "pause", Kind::Primary, "Their programs are kept. No agent can wake them until a person resumes them.")}
            {confirm(names, "resume", Kind::Primary, "Paused ones go on, and stopped ones start.")}
            {confirm(names, "stop", Kind::Primary, "Their programs end. Their disks are kept.")}
            {confirm(names, "delete", Kind::Danger, "Their disks are erased, and their links and published ports end. This cannot be undone.")}
        </Form>
    }
    .into_any()
}

fn confirm(names: RwSignal<Vec<String>>, intent: &'static str, kind: Kind, effect: &'static str) -> AnyView {
    let (id, verb) = (format!("bulk-{intent}"), format::capitalized(intent));
    let (closes, button) = (id.clone(), format!("{verb} sandboxes"));
    let title = Signal::derive(move || match names.read().len() {
        0 => format!("{verb} the selected sandboxes?"),
        count => format!("{verb} {}?", format::count(count, "sandbox", "sandboxes")),
    });
    view! {
        <Dialog id title>
            <div class="dialog-body">
                <p class="rounded-md border bg-subtle px-3 py-2 font-mono text-xs/5 noscript:hidden">
                    {move || names.read().join(", ")}
                </p>
                <p>{effect}</p>
                <FormError />
            </div>
            <div class="dialog-actions">
                <Button closes>"Cancel"</Button>
                <Button kind intent>{button}</Button>
            </div>
        </Dialog>
    }
    .into_any()
}
