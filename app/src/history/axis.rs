//! The axis of a sandbox's whole life: when there was work, its checkpoints, and the controls of the replay.

use leptos::{prelude::*, server_fn::ServerFn, task::spawn_local};
use pols_api::{CheckpointKind, Timestamp};

use super::{
    History, Past,
    clock::{Clock, SPEEDS},
};
use crate::{
    browser,
    error::Error,
    paths,
    screen::{full_screen_tool, tool},
    ui::*,
    zone::use_zone,
};

const WIDTH: i64 = 10_000;

#[server(prefix = "/fn", endpoint = "erase_recordings")]
async fn erase_recordings(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        control.recordings.erase_recordings(&actor, fields.text("sandbox")).await?;
        Ok(Done::saying("Erased the recordings."))
    })
    .await
}

fn length(past: &Past) -> i64 {
    (past.end - past.span.start).max(1)
}

/// SVG paths: the stretches with events, the automatic checkpoints, and the others.
fn marks(past: &Past) -> [String; 3] {
    let x = |millis: i64| millis.saturating_mul(WIDTH) / length(past);
    let edge = |part: usize| x((past.span.end - past.span.start) * part as i64 / past.span.busy.len() as i64);
    let busy = past.span.busy.iter().enumerate().filter(|(_, is_busy)| **is_busy);
    let checkpoints = |automatic: bool| {
        let chosen =
            past.checkpoints.iter().filter(|one| (one.kind == CheckpointKind::Automatic) == automatic);
        chosen
            .map(|one| format!("M{} 3h0", x(one.created_at.millis() - past.span.start).clamp(0, WIDTH)))
            .collect()
    };
    [
        busy.map(|(part, _)| format!("M{} 16H{}", edge(part), edge(part + 1))).collect(),
        checkpoints(true),
        checkpoints(false),
    ]
}

pub(super) fn axis(history: History, full: RwSignal<bool>) -> AnyView {
    let History { past, clock, sandbox, .. } = history;
    let Clock { now, playing, speed, .. } = clock;
    let toggle = move |_| {
        // From the latest step there would be nothing to see.
        if !playing.get_untracked()
            && past.with_untracked(|past| now.get_untracked() >= past.span.end.min(past.end - 1))
        {
            clock.move_to(past.read_untracked().span.start);
        }
        playing.update(|playing| *playing = !*playing);
    };
    let drag = move |event| {
        let offset = event_target_value(&event).split('.').next().and_then(|whole| whole.parse::<i64>().ok());
        clock.move_to(past.read_untracked().span.start + offset.unwrap_or(0));
    };
    let (toasts, zone) = (use_toasts(), use_zone());
    let copy_link = move || {
        let path = paths::sandbox_tab(sandbox.read_value().as_str(), "history");
        let link =
            format!("{}{path}?at={}", window().location().origin().unwrap_or_default(), now.get_untracked());
        spawn_local(async move {
            match browser::copy(&link).await {
                true => toasts.success("Copied a link to this moment."),
                false => {
                    toasts.error(&format!("This browser does not let the page copy. The link is `{link}`"))
                }
            }
        });
    };
    let time = move || zone.exact(Timestamp::from(now.get()));
    let marks = Memo::new(move |_| marks(&past.read()));
    let mark = move |class: &'static str, which: usize| view! { <path class=class d=move || marks.read()[which].clone() /> };
    let unavailable = (!past.read_untracked().is_admin).then_some("Only an admin or an owner can.");
    view! {
        <div class="flex shrink-0 flex-wrap items-center justify-end gap-x-1 border-b px-2 py-1.5">
            <button type="button" class="btn needs-script" data-icon-only aria-label=move || if playing.get() { "Pause the replay" } else { "Play" } on:click=toggle>
                {move || icon(if playing.get() { "icon-[pause]" } else { "icon-[play]" })}
            </button>
            <div class="axis">
                <svg viewBox="0 0 10000 24" preserveAspectRatio="none" aria-hidden="true">
                    <path class="stroke-line stroke-8" d="M0 16H10000" />
                    {mark("stroke-accent/60 stroke-8", 0)}
                    {mark("stroke-faint stroke-4 [stroke-linecap:round]", 1)}
                    {mark("stroke-accent stroke-7 [stroke-linecap:round]", 2)}
                </svg>
                <input
                    class="needs-script"
                    type="range"
                    step="any"
                    max=move || length(&past.read()).to_string()
                    prop:value=move || (now.get() - past.read().span.start).to_string()
                    title="Bars are work, and dots are checkpoints"
                    aria-label="Position"
                    aria-valuetext=time
                    on:input=drag
                />
            </div>
            <span class="mr-auto font-mono text-xs text-muted">{time}</span>
            <button type="button" class="btn btn-quiet btn-small needs-script tabular-nums" title="Speed" on:click=move |_| speed.update(|index| *index = (*index + 1) % SPEEDS.len())>
                <span class="sr-only">"Speed "</span> {move || format!("{}×", SPEEDS[speed.get()])}
            </button>
            {tool("icon-[link]", "Copy a link to this moment", None, copy_link)}
            <DeleteButton
                id="erase-recordings"
                object="the recordings"
                action=EraseRecordings::PATH
                field=("sandbox", sandbox.read_value().to_string())
                confirm="Delete recordings"
                effect="This sandbox's recordings of the desktop and terminals are erased for good. Its steps stay."
                unavailable
            />
            {full_screen_tool(full)}
        </div>
    }
    .into_any()
}
