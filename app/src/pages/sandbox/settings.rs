use leptos::{prelude::*, server_fn::ServerFn};
use pols_api::{Activity, Sandbox, ScreenSize, UpdateSandbox as Limits, VolumeAttachment};

use super::{
    Shown,
    header::{EPHEMERAL, NO_ROOT, isolation_words},
};
use crate::{
    error::Error,
    format,
    pages::{create, lifecycle, timers},
    paths,
    ui::*,
};

#[server(prefix = "/fn", endpoint = "update_sandbox")]
async fn update_sandbox(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let (sandbox, seen) = (fields.text("sandbox"), fields.seen()?);
        let saved =
            control.sandboxes.update_sandbox(&actor, sandbox, timers::read(&fields)?, seen.as_ref()).await?;
        Ok(Done::saved(&limits(&saved)))
    })
    .await
}

#[server(prefix = "/fn", endpoint = "resize_screen")]
async fn resize_screen(#[server(flatten)] fields: Fields) -> Result<Done, Error> {
    crate::server::submit(fields, |control, actor, fields| async move {
        let size = fields.optional("screen", create::SCREEN_FORM)?.unwrap_or_default();
        let (sandbox, seen) = (fields.text("sandbox"), fields.seen()?);
        let saved = control.sandboxes.update_sandbox(&actor, sandbox, screen_of(size), seen.as_ref()).await?;
        Ok(Done::saved(&screen_of(saved.screen)))
    })
    .await
}

fn screen_of(size: ScreenSize) -> Limits {
    Limits { screen: Some(size), ..Limits::default() }
}

fn limits(&Sandbox { idle_stop_seconds, max_life_seconds, .. }: &Sandbox) -> Limits {
    Limits { idle_stop_seconds, max_life_seconds, screen: None }
}

pub(super) fn settings(shown: Shown) -> AnyView {
    let sandbox = shown.summary.read_untracked().sandbox.clone();
    let unavailable = lifecycle::why_not_change(shown.summary);
    let delete = view! {
        <Button kind=Kind::Danger opens=lifecycle::delete_dialog_id(shown.summary) unavailable>"Delete"</Button>
    };
    let (automatic_stop, machine) = (automatic_stop(shown, sandbox.ephemeral), machine(sandbox));
    view! {
        <div class="grid max-w-3xl grid-cols-1 gap-4">
            {automatic_stop}
            {screen(shown)}
            {machine}
            <Card
                title="Delete this sandbox"
                about="Erases its disk and ends its links and ports. Its timeline, volumes, forks and templates are kept."
                action=delete.into_any()
            />
        </div>
    }
    .into_any()
}

fn automatic_stop(shown: Shown, ephemeral: bool) -> AnyView {
    let unavailable = lifecycle::why_not_change(shown.summary);
    let activity = move || {
        let Activity { what, at, ongoing } = shown.summary.read().last_activity.clone()?;
        Some(if ongoing {
            format!("Active now: {what}").into_any()
        } else {
            view! { "Last active " {relative_time(at)} {format!(": {what}")} }.into_any()
        })
    };
    let (title, about) = if ephemeral {
        ("Automatic deletion", EPHEMERAL)
    } else {
        ("Automatic stop", "A stopped sandbox keeps its disk and is not metered.")
    };
    let fields = move |Limits { idle_stop_seconds, max_life_seconds, .. }| {
        view! {
            <div class="grid gap-4 border-t p-4">
                {hidden("sandbox", shown.id())}
                {timers::fields(idle_stop_seconds, max_life_seconds)}
                <FormError />
            </div>
        }
        .into_any()
    };
    let footer = view! {
        <div class="row flex-nowrap rounded-b-lg bg-subtle">
            <p class="flex-1 text-muted wrap-anywhere">{activity}</p>
            <Button kind=Kind::Primary submit=true unavailable>"Save"</Button>
        </div>
    };
    let stored = move || limits(&shown.summary.read().sandbox);
    view! { <Card title about>{settings_form((UpdateSandbox::PATH, "timers"), stored, fields, footer.into_any(), None)}</Card> }
        .into_any()
}

fn screen(shown: Shown) -> AnyView {
    let unavailable = lifecycle::why_not_change(shown.summary);
    let fields = move |Limits { screen, .. }| {
        view! { <div class="grid gap-4 border-t p-4">{hidden("sandbox", shown.id())} {create::screen_field(screen)} <FormError /></div> }
            .into_any()
    };
    let footer = view! {
        <div class="row justify-end rounded-b-lg bg-subtle"><Button submit=true unavailable>"Resize"</Button></div>
    };
    let stored = move || screen_of(shown.summary.read().sandbox.screen);
    view! {
        <Card title="Screen" about="A new size applies at once, also for an agent that is at work. Zooming in your own view changes nothing here.">
            {settings_form((ResizeScreen::PATH, "screen"), stored, fields, footer.into_any(), None)}
        </Card>
    }
    .into_any()
}

fn machine(
    Sandbox { size, cpus, memory_bytes, disk_bytes, runtime, image, volumes, secrets, no_root, .. }: Sandbox,
) -> AnyView {
    let volume = |VolumeAttachment { volume, path }| {
        view! { <p><a class="link" href=paths::VOLUMES>{volume}</a> " at " <code>{path}</code></p> }
    };
    let volumes = if volumes.is_empty() {
        "None".into_any()
    } else {
        volumes.into_iter().map(volume).collect_view().into_any()
    };
    view! {
        <Card title="Machine" about="Set when the sandbox was made. It takes from the host only what it uses.">
            <dl class="facts">
                {fact("Size", format::capitalized(size.as_str()))}
                {fact("CPU", amount(format::cpus(u64::from(cpus) * 1000)))}
                {fact("Memory", amount(format::bytes(memory_bytes)))}
                {fact("Disk", amount(format::bytes(disk_bytes)))}
                {fact("Image", image)}
                {fact("Volumes", volumes)}
                {fact("Secrets", if secrets.is_empty() { "None".to_owned() } else { secrets.join(", ") })}
                {fact("Isolation", isolation_words(runtime).1)}
                {no_root.then(|| fact("Root", NO_ROOT))}
            </dl>
        </Card>
    }
    .into_any()
}
